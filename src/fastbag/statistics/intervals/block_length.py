"""The series from which a bootstrap chooses the length of its blocks, or sees that it needs some.

To first order a statistic is the mean of its rows' influences, so their dependence is what a block must hold. It
can differ much from that of the data: returns may be uncorrelated while their squares are not.
"""

import collections
import contextlib
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ...inputs.factorising import factorise_objects
from ...inputs.labels import list_labels
from ...inputs.rows import as_array, as_floats, find_missing
from ...sampling.block_length import (
    FEWEST_TO_CHOOSE,
    Choice,
    Kind,
    centre_in_strata,
    choose_length,
    flag_classes,
    round_length,
    total_deviations,
)
from ...sampling.schemes import Blocks, Multinomial
from ...sampling.units import Units
from ..data.samples import Sample
from ..plan.expression import Expression
from ..plan.plan import Plan, require_defined
from ..segments.each import take_segment
from .jackknife import leave_folds_out

SHARE_SERVED = 0.9  # Of the rows. One length serves all segments, so a rare one must not set it.
MOST_MISSED = 0.02
FEWEST_RUNS = 12  # From which a variance ratio is taken.
MOST_RUNS = 1000  # That a statistic is run without, in turn, if it has no quick jackknife.
LEAST_CORRELATION = 0.11  # Of neighbours, at which a 95% interval from single rows covers 92%.
LEAST_SCORE = 4  # Standard errors, by which it must exceed 0. Independent rows do so once in 30,000 times.


@np.errstate(all="ignore")
def choose_blocks(plan: Plan, kind: Kind) -> Blocks:
    """The longest that any output of a plan with blocks of 1 needs, if the shortest sample has room for them."""
    require_defined(plan.estimate, plan.layout, plan.resampling)
    choices = [_choose(plan, position, kind) for position in range(len(plan.samples))]
    room = min(int(sample.units.stratum_sizes.min()) for sample in plan.samples) // 2
    length = min(max(choice.length for choice in choices), room)
    if any(choice.is_persistent for choice in choices):
        warnings.warn(
            f'Blocks("auto") chose a length of {length}, but the series is still correlated far apart, so the '
            "interval may be much too narrow. Remove any trend or season first, or take differences",
            RuntimeWarning,
            stacklevel=5,
        )
    return Blocks(length, kind)


def refuse_dependent_rows(plan: Plan) -> None:
    """Rows that are labelled by time, and resemble their neighbours, must not be drawn one by one.

    Without such labels nothing tells a series from independent rows that were sorted.
    """
    for sample in plan.samples:
        if not (sample.is_in_time_order and isinstance(plan.resampling.scheme, Multinomial)):
            continue
        units = sample.units
        is_plain = units.groups is units.strata is units.copies is sample.design.given is None
        if is_plain and _shows_dependence(plan, sample):
            raise ValueError(
                f"the rows of {sample.columns[0].name} are in time order and are correlated with their neighbours, so "
                "the interval would be too narrow. Pass scheme=fastbag.Blocks(). To treat them as independent, drop "
                "the index or name a method"
            )


@np.errstate(all="ignore")
def _shows_dependence(plan: Plan, sample: Sample) -> bool:
    """In some output's influences. If those are costly, a lone column stands in for them."""
    for expression in plan.expressions:
        series: Iterable[Floats] | None = _find_quick_influences(expression, sample)
        if series is None:
            columns = list(itertools.islice(_list_columns(sample), 2))
            series = columns if len(columns) == len(sample.columns) == 1 else ()
        elif expression.is_by_segment:  # A quantile's influences do not add up to 0 in each.
            subunits, sizes = sample.subunits, np.diff(sample.subunits.bounds)
            series = [x - subunits.from_segments(subunits.sum_by_segment(x) / sizes) for x in series]
        if any(map(_is_autocorrelated, series)):
            return True
    return False


def _is_autocorrelated(x: Floats) -> bool:
    """By a test at lag 1 that allows for unequal variances."""
    x = (x - x.mean()) / np.ptp(x)
    products = x[1:] * x[:-1]
    by_chance = LEAST_SCORE * np.sqrt((products * products).sum())
    return bool(products.sum() > max(by_chance, LEAST_CORRELATION * (x * x).sum()))


def _choose(plan: Plan, position: int, kind: str) -> Choice:
    """For the sample at `position`: the length that serves most of its segments' rows."""
    sample = plan.samples[position]
    found = list(_choose_by_segment(plan, position, kind))
    if not found:
        return _choose_for_interval(_list_columns(sample), sample.units, kind)
    if len(found) == 1:
        return Choice(round_length(found[0][0], kind), found[0][1])
    lengths, are_persistent, sizes = np.array(sorted(found)).T
    length = lengths[sizes.cumsum().searchsorted(SHARE_SERVED * sizes.sum())]
    is_persistent = sizes[are_persistent > 0].sum() > (1 - SHARE_SERVED) * sizes.sum()
    return Choice(round_length(float(length), kind), bool(is_persistent))


def _choose_for_interval(series: Iterable[Floats], units: Units, kind: str) -> Choice:
    """Twice the rule's length, or more for a skewed series.

    The rule accepts a variance that is too small for the sake of a steady one. An interval allows for an unsteady
    variance by Student's t, but not for one that is too small.
    """
    length, is_persistent = 1.0, False
    for values in series:
        own = choose_length([values], units, kind)
        longer = max(2 * own.length if own.length > 1 else 1, _span_skewed(centre_in_strata(values, units)))
        length = max(length, own.length, min(longer, units.stratum_sizes.min() // 3))
        is_persistent |= own.is_persistent
    return Choice(round_length(float(length), kind), is_persistent)


def _span_skewed(x: Floats) -> float:
    """The length that holds all but `MOST_MISSED` of the variance of the mean, or 0 unless x is highly skewed.

    Such a mean depends on rare spells, as a variance does on volatile ones, and a sample that lacks them shows only
    a trace of their dependence. The variance ratios of Lo and MacKinlay (1988) find that at each scale.
    """
    n, squares = len(x), x * x
    if not abs((squares * x).mean()) > squares.mean() ** 1.5:
        return 0.0
    totals, reach, m = np.concatenate([[0], x, x]).cumsum(), 0.0, 1
    shorter = of_one = squares.mean() / (1 - 1 / n)
    while FEWEST_RUNS * m <= n and shorter > 0:
        longer = ((totals[2 * m : 2 * m + n] - totals[:n]) ** 2).mean() / (2 * m * (1 - 2 * m / n))
        correlation = min(longer / shorter - 1, 0.9)  # Of neighbouring runs of m.
        is_dependent = longer / of_one - 1 > 3 * math.sqrt((4 * m - 1) * (2 * m - 1) / (3 * m * n))
        if is_dependent and correlation > 2 * math.sqrt((2 * m * m + 1) / (3 * m * n)):
            reach = max(reach, m * correlation / (1 - correlation**2))
        shorter, m = longer, 2 * m
    return reach / MOST_MISSED


def _choose_by_segment(plan: Plan, position: int, kind: str) -> Iterator[tuple[float, bool, int]]:
    """For each segment that is long enough, its own choice and its size.

    Other segments' rows may lie between its own, as in a panel, so the length is what such a block usually spans.
    """
    sample = plan.samples[position]
    n_segments = plan.layout.n_segments
    parts: dict[int | None, list[Expression]] = collections.defaultdict(list)
    for expression in plan.expressions:
        for found in expression.list_parts():
            parts[found.segment].append(found.expression)
    of_all: Iterable[Floats] = map(partial(_find_influences, position), parts[None])
    if n_segments > 1:  # Otherwise one expression's are held at a time.
        of_all = list(of_all)
    for segment, part, subunit_of_unit in _list_segments(sample, plan.layout.has_segment_axis):
        influences = itertools.chain(
            (found[:, subunit_of_unit] for found in of_all),
            map(partial(_find_influences, position), parts[segment]),
        )
        length, is_persistent = _choose_for_interval(_list_series(influences, part), part.units, kind)
        if length > 1 and n_segments > 1:
            places, n_steps = np.sort(sample.subunits.unit_of_subunit[subunit_of_unit]), math.ceil(length)
            length *= float(np.median(places[n_steps:] - places[:-n_steps])) / n_steps
        yield length, is_persistent, part.units.n_units


def _list_segments(sample: Sample, is_by_segment: bool) -> Iterator[tuple[int, Sample, Array | slice]]:
    """Those that are long enough, each as a sample of its own, with the subunit that each of its units is."""
    if not is_by_segment:
        yield 0, sample, slice(None)
        return
    for segment in np.flatnonzero(np.diff(sample.subunits.bounds) >= FEWEST_TO_CHOOSE).tolist():
        part, rows = take_segment(sample, segment)
        if part.units.stratum_sizes.min() >= FEWEST_TO_CHOOSE:
            yield segment, part, part.units.of_units("by", sample.subunits.numbers[rows])


def _list_series(of_entries: Iterable[Floats], sample: Sample) -> Iterator[Floats]:
    """Each output's influences. The data's own columns stand in for any that are unknown or constant."""
    needs_columns = False
    for influences in of_entries:
        is_constant = np.ptp(influences, axis=1) == 0
        needs_columns |= bool(is_constant.any())
        yield from influences[~is_constant]
    if needs_columns:
        yield from _list_columns(sample)


def _find_influences(position: int, expression: Expression) -> Floats:
    """What each subunit of the sample at `position` adds to its segment's outputs: 0 where that is unknown."""
    sample = expression.samples[position]
    changes = _find_quick_influences(expression, sample)
    if changes is not None:
        return changes
    return (
        np.zeros((1, 1)) if expression.is_by_segment else _zero_unknown(_leave_runs_out(expression, sample))
    )


def _find_quick_influences(expression: Expression, sample: Sample) -> Floats | None:
    subunits = expression.divide(sample)
    left_out = expression.leave_subunits_out(sample, subunits)
    if left_out is None:
        return None
    return _zero_unknown(
        subunits.from_segments(expression.estimate.reshape(-1, subunits.n_segments)) - left_out
    )


def _zero_unknown(changes: Floats) -> Floats:
    return np.where(np.isfinite(changes), changes, 0)


def _leave_runs_out(expression: Expression, sample: Sample) -> Floats:
    """Each unit's share of what its run adds. A last row of zeros has the data's columns read as well."""
    n_units = sample.units.n_units
    run_of_unit = np.arange(n_units) * min(n_units, MOST_RUNS) // n_units
    changes = np.zeros((len(expression.estimate) + 1, n_units))
    with contextlib.suppress(Exception):  # A function may need every row, which all resamples of blocks have.
        runs = (run_of_unit == run for run in range(run_of_unit[-1] + 1))
        sizes, left_out = leave_folds_out(expression, sample, runs)
        changes[:-1] = ((expression.estimate[:, None] - left_out) / sizes)[:, run_of_unit]
    return changes


def _list_columns(sample: Sample) -> Iterator[Floats]:
    """A table's dates, counters and labels seldom enter a statistic, so they count only if there is nothing else."""
    tables = (as_array(c.name, c.source).T if c.is_unread else c.values for c in sample.columns)
    columns = [values for table in tables for values in table.reshape(-1, sample.units.n_rows)]
    numbers = [values for values in map(_as_numbers, columns) if values is not None]
    measured = [x for x in numbers if (x[1:] < x[:-1]).any() and (x[1:] > x[:-1]).any()]
    for values in measured or numbers or (flags for labels in columns for flags in _flag_labels(labels)):
        weight = np.isfinite(values) * (1.0 if sample.weight is None else sample.weight)
        if weight.any():
            values = np.where(weight > 0, values, values[weight.argmax()]).astype(float)
            yield total_deviations(_within_segments(sample, values, weight), sample.units, weight)


def _as_numbers(values: Array) -> Floats | None:
    try:
        return as_floats("data", values)
    except (TypeError, ValueError):
        return None


def _flag_labels(values: Array) -> Iterator[Array]:
    is_present, codes = ~find_missing(values), np.zeros(len(values), np.intp)
    codes[is_present] = 1 + factorise_objects(list_labels(values[is_present])).codes
    return flag_classes(codes)


def _within_segments(sample: Sample, values: Floats, weight: Floats) -> Floats:
    """Differences between the segments' means are no part of any one's error."""
    segments = sample.segment_of_row
    if segments is None:
        return values
    values = values - values[0]
    means = np.nan_to_num(np.bincount(segments, weight * values) / np.bincount(segments, weight))
    return values - means[segments]
