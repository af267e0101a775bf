"""The jackknife over the resampled units, each sample and stratum apart. It gives BCa's acceleration."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.statistics.summaries import influence_moments, influence_moments_by_segment

from ...sampling.draws import counts, indices
from ...sampling.schemes import Subsample
from ...sampling.units import Units
from ..data.samples import Sample
from ..plan.plan import BootstrapPlan
from ..segments.each import EachSegment, SegmentTerm
from ..terms.term import Term

# A term with no quick jackknife leaves out folds of units, where leaving out each would cost more than a
# small part of the bootstrap. F folds add a noise of about 0.4 / F: less than the replicates' own.
FEWEST_FOLDS = 100
RESAMPLES_A_FOLD = 20
ROWS_AT_ONCE = 2**12
MOST_FOR_A_FUNCTION = 2**20  # Jackknife values that a user's function of the outputs may be called on.

DeviationAndSkewness = tuple[float, float]  # A standard deviation and a skewness.


class CollapsedStrata(NamedTuple):
    """Strata of one size that share their folds. Each fold takes as much from each, so their means cancel."""

    first: Ints  # The first stratum of each set.
    n_strata: Ints
    n_folds: Ints


class Influence(NamedTuple):
    """What one sample adds to one output."""

    deviation: float
    skewness: float
    shares: Floats = np.empty(0)  # Of the variance, by stratum or by collapsed stratum. Segments need none.
    collapsed: CollapsedStrata | None = None


@np.errstate(all="ignore")
def find_influences(plan: BootstrapPlan, n_resamples: int) -> list[Sequence[Influence]]:
    """For each output, that of each sample."""
    n_folds = max(FEWEST_FOLDS, n_resamples // RESAMPLES_A_FOLD)
    found: list[Sequence[Influence]] = []
    find = _influences_by_segment if plan.has_segment_axis else _influences
    for entry in plan.entries:
        found += zip(*[find(plan, entry, sample, n_folds) for sample in plan.samples], strict=True)
    return found


def find_acceleration(influences: Sequence[Influence]) -> float:
    if len(influences) == 1:
        return influences[0].skewness / 6
    return functools.reduce(_add_independent, [each[:2] for each in influences])[1] / 6


def _add_independent(one: DeviationAndSkewness, other: DeviationAndSkewness) -> DeviationAndSkewness:
    deviation = math.hypot(one[0], other[0])
    return deviation, sum(skewness * (part / deviation) ** 3 for part, skewness in (one, other) if part)


def _influences(plan: BootstrapPlan, entry: Sequence[Term], sample: Sample, n_folds: int) -> list[Influence]:
    """One for each of the entry's outputs."""
    units, copies, bounds, collapsed = sample.units, sample.population, sample.units.bounds, None
    fold_sizes = copies if units.copies is None else np.ones(len(copies))
    n_held = units.n_units * sum(len(plan.estimates[term]) for term in entry)
    is_too_many = plan.is_derived and n_held > MOST_FOR_A_FUNCTION
    values = [
        plan.estimates[t][:, None]
        if sample not in t.samples
        else None
        if is_too_many
        else t.leave_units_out()
        for t in entry
    ]
    if any(value is None for value in values):
        slow = [k for k, term in enumerate(entry) if sample in term.samples]
        if units.n_units <= n_folds:
            folds: Iterator[Array] = map(np.arange(units.n_units).__eq__, range(units.n_units))
        else:
            members, sizes = zip(*_collapse_strata(units, n_folds), strict=True)
            collapsed = CollapsedStrata(*np.array([[own[0] for own in members], [*map(len, members)], sizes]))
            folds, bounds = _assign_folds(units, members, sizes), np.append(0, collapsed.n_folds.cumsum())
            copies = np.ones(bounds[-1])
        fold_sizes, results = _leave_folds_out([entry[k] for k in slow], sample, folds)
        for k, result in zip(slow, results, strict=True):
            values[k] = result
    left_out = plan.combine(values)  # type: ignore[arg-type]
    influences = []
    for k, estimate in enumerate(plan.combine([plan.estimates[term] for term in entry]).tolist()):
        shares = np.empty(len(bounds) - 1)
        deviation, skewness = influence_moments(left_out[k], estimate, fold_sizes, copies, bounds, shares)
        influences.append(Influence(deviation, skewness, shares, collapsed))
    return influences


def _influences_by_segment(
    plan: BootstrapPlan, entry: Sequence[Term], sample: Sample, n_folds: int
) -> list[Influence]:
    """The same, with each segment's from its own units alone."""
    cells, estimates = sample.cells, [plan.estimates[term] for term in entry]
    if any(isinstance(term, EachSegment) for term in entry):
        influences = [Influence(0.0, 0.0)] * len(estimates[0])
        for segment in range(cells.n_segments):
            found = (_influences(*part, n_folds) for part in list_parts(plan, entry, sample, segment))
            for output, influence in enumerate(itertools.chain(*found)):
                influences[output * cells.n_segments + segment] = influence
        return influences
    left_out, runs = leave_cells_out(plan, entry, sample), cells.stratum_bounds
    sizes, copies, shares = np.ones(cells.n_units), sample.population[cells.unit_of_cell], np.empty(len(runs))
    moments, bounds = np.empty((len(left_out), cells.n_segments, 2)), runs.searchsorted(cells.bounds)
    for k, own in enumerate(plan.combine(estimates).reshape(len(left_out), -1)):
        influence_moments_by_segment(moments[k], left_out[k], own, sizes, copies, runs, bounds, shares)
    return list(itertools.starmap(Influence, moments.reshape(-1, 2).tolist()))


def leave_cells_out(plan: BootstrapPlan, entry: Sequence[Term], sample: Sample) -> Floats:
    """A segment's outputs in rows, without one copy of each cell. The entry's terms serve all segments at once."""
    cells = sample.cells
    values = [
        term.leave_cells_out()
        if isinstance(term, SegmentTerm) and sample in term.samples
        else plan.estimates[term].reshape(-1, cells.n_segments).take(cells.segment_of_cell, axis=1)
        for term in entry
    ]
    return plan.combine(values)


def list_parts(
    plan: BootstrapPlan, entry: Sequence[Term], sample: Sample, segment: int
) -> Iterator[tuple[BootstrapPlan, Sequence[Term], Sample]]:
    """The first three arguments again, for each entry of one segment, if the terms are bound to each alone."""
    terms = [term for term in entry if isinstance(term, EachSegment)]
    if any(segment not in term.parts or term.is_too_small[segment] for term in terms):
        return
    parts = [term.parts[segment] for term in terms]
    own = next(
        part.samples[t.samples.index(sample)]
        for t, part in zip(terms, parts, strict=True)
        if sample in t.samples
    )
    for part_entry in zip(*(part.terms for part in parts), strict=True):
        yield plan.for_terms(part_entry), part_entry, own


def _collapse_strata(units: Units, n_folds: int) -> Iterator[tuple[Ints, int]]:
    """Sets of strata that share folds, and how many. A small stratum may add much, so it gets more than its share."""
    sizes = np.unique(units.stratum_totals).tolist()
    fewest = max(n_folds // (2 * len(sizes)), 2)
    for size in sizes:
        n = min(size, max(size * n_folds // units.n_copies, fewest))
        alike, together = np.flatnonzero(units.stratum_totals == size), n * units.n_copies // (n_folds * size)
        for strata in np.array_split(alike, -(-len(alike) // max(together, 1))):
            yield strata, n


def _assign_folds(units: Units, collapsed: Sequence[Ints], n_folds: Sequence[int]) -> Iterator[Array]:
    """The copies of each unit in each fold: at random, with each of the collapsed strata spread evenly."""
    n, strata = units.n_units, units.of_strata(np.arange(len(units.stratum_sizes)))
    places = indices(n, 1, scheme=Subsample(1.0), strata=strata, random_state=0, n_jobs=1)[0]
    for members, size in zip(collapsed, n_folds, strict=True):
        is_member = np.isin(strata, members)
        if units.copies is None:
            fold_of_unit = np.where(is_member, places % size, -1)
            yield from (fold_of_unit == fold for fold in range(size))
            continue
        left = units.copies * is_member
        for n_left in range(size, 0, -1):
            scheme = Subsample(1 / n_left)
            assigned = counts(
                n, 1, dtype=np.int64, scheme=scheme, strata=strata, frequency=left, random_state=n_left
            )[0]
            left = left - assigned
            yield assigned


def _leave_folds_out(
    terms: Sequence[Term], sample: Sample, folds: Iterator[Array]
) -> tuple[Floats, list[Floats]]:
    """Each fold's size, and each term's outputs without it."""
    sizes, values = [], []
    n_rows = sum(s.units.n_rows for s in {s for term in terms for s in term.samples})
    while len(batch := np.array(list(itertools.islice(folds, ROWS_AT_ONCE // n_rows + 1)))):
        sizes.append(batch.sum(axis=1))
        values.append([term.at_each(sample, sample.population - batch) for term in terms])
    return np.concatenate(sizes, dtype=float), [np.hstack(own) for own in zip(*values, strict=True)]
