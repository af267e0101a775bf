"""The jackknife over the resampled units, each sample, segment and stratum apart. It gives BCa's acceleration."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.statistics.summaries import write_influences

from ...sampling.draws import counts, indices
from ...sampling.schemes import Subsample
from ...sampling.units import Units
from ..data.samples import Sample
from ..plan.expression import Expression
from ..terms.term import Term

# A term with no quick jackknife leaves out folds of units, where leaving out each would cost more than a
# small part of the bootstrap. F folds add a noise of about 0.4 / F: less than the replicates' own.
FEWEST_FOLDS = 100
RESAMPLES_A_FOLD = 20
ROWS_AT_ONCE = 2**12


class CollapsedStrata(NamedTuple):
    """Strata of one size that share their folds. Each fold takes as much from each, so their means cancel."""

    first: Ints  # The first stratum of each set.
    n_strata: Ints
    n_folds: Ints


class Influence(NamedTuple):
    """What one sample adds to each output of an expression."""

    deviation: Floats
    skewness: Floats
    shares: Floats  # Of each output's variance, by stratum or collapsed stratum. A segment counts as one.
    collapsed: CollapsedStrata | None = None


@np.errstate(all="ignore")
def find_influences(expression: Expression, n_resamples: int) -> list[Influence]:
    """That of each sample."""
    n_folds = max(FEWEST_FOLDS, n_resamples // RESAMPLES_A_FOLD)
    if not expression.is_by_segment:
        return [_find_influence(expression, sample, n_folds) for sample in expression.samples]
    moments = np.zeros((len(expression.samples), 2, len(expression.estimate)))
    for part, outputs, _ in expression.list_parts():
        for k, sample in enumerate(part.samples):
            moments[k, :, outputs] = _find_influence(part, sample, n_folds)[:2]
    return [Influence(deviation, skewness, np.ones((len(deviation), 1))) for deviation, skewness in moments]


def find_acceleration(influences: Sequence[Influence]) -> Floats:
    """The samples are independent, so their variances add up, and so do their third moments."""
    deviations, skewnesses = influences[0].deviation, influences[0].skewness
    for other in influences[1:]:
        pairs = zip(*(each.tolist() for each in (deviations, skewnesses, *other[:2])), strict=True)
        deviations, skewnesses = np.array(list(itertools.starmap(_add_independent, pairs))).T
    return skewnesses / 6


def _add_independent(
    one: float, one_skewness: float, other: float, other_skewness: float
) -> tuple[float, float]:
    deviation = math.hypot(one, other)
    if deviation == 0:
        return 0.0, 0.0
    return deviation, one_skewness * (one / deviation) ** 3 + other_skewness * (other / deviation) ** 3


def _find_influence(expression: Expression, sample: Sample, n_folds: int) -> Influence:
    units, subunits = sample.units, expression.divide(sample)
    copies = subunits.from_units(sample.population)
    bounds, first_strata = subunits.stratum_bounds, subunits.first_strata
    fold_sizes, collapsed = copies if units.copies is None else np.ones(len(copies)), None
    left_out = expression.leave_subunits_out(sample, subunits)
    if left_out is None:
        folds: Iterator[Array]
        if units.n_units <= n_folds:
            numbers = np.arange(units.n_units)
            folds = (numbers == unit for unit in range(units.n_units))
        else:
            members, sizes = zip(*_collapse_strata(units, n_folds), strict=True)
            collapsed = CollapsedStrata(
                *np.array([[each[0] for each in members], list(map(len, members)), sizes])
            )
            folds, bounds = _assign_folds(units, members, sizes), np.append(0, collapsed.n_folds.cumsum())
            copies, first_strata = np.ones(bounds[-1]), np.array([0, len(sizes)])
        fold_sizes, left_out = leave_folds_out(expression, sample, folds)
    estimate, left_out = np.ascontiguousarray(expression.estimate), np.ascontiguousarray(left_out)
    moments, shares = np.empty((2, len(estimate))), np.empty((len(left_out), len(bounds) - 1))
    write_influences(moments, shares, left_out, estimate, fold_sizes, copies, bounds, first_strata)
    return Influence(moments[0], moments[1], shares, collapsed)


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


def leave_folds_out(expression: Expression, sample: Sample, folds: Iterator[Array]) -> tuple[Floats, Floats]:
    """Each fold's size, and the outputs without it."""
    left_out: dict[Term, list[Floats]] = {term: [] for term in expression.terms if sample in term.samples}
    n_rows = sum(each.units.n_rows for each in {each for term in left_out for each in term.samples})
    sizes = []
    for first in folds:
        batch = np.array([first, *itertools.islice(folds, ROWS_AT_ONCE // n_rows)])
        sizes.append(batch.sum(axis=1))
        for term, values in left_out.items():
            values.append(term.at_each(sample, sample.population - batch))
    of_terms = zip(expression.terms, expression.estimates, strict=True)
    outputs = [
        np.hstack(left_out[term]) if term in left_out else estimate[:, None] for term, estimate in of_terms
    ]
    return np.concatenate(sizes, dtype=float), expression.combine(outputs)
