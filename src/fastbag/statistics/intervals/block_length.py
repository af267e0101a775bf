"""The series from which a bootstrap chooses the length of its blocks.

To first order a statistic is the mean of its rows' influences, so their dependence is what a block must hold. It
can differ much from that of the data: returns may be uncorrelated while their squares are not.
"""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ...inputs.labels import encode_labels
from ...inputs.rows import as_floats, find_missing
from ...sampling.block_length import (
    FEWEST_TO_CHOOSE,
    Choice,
    choose_length,
    flag_classes,
    round_length,
    total_deviations,
)
from ...sampling.schemes import Blocks, Scheme, is_automatic
from ...sampling.units import Units
from ..data.samples import Sample
from ..plan.plan import BootstrapPlan
from ..segments.each import EachSegment, take_segment
from ..terms.term import Term
from .jackknife import leave_cells_out, list_parts

SHARE_SERVED = 0.9  # Of the rows. One length serves all segments, so a rare one must not set it.
LONG_SERIES = 400  # In units. The blocks of a shorter one are lengthened.


def without_length(scheme: Scheme | None) -> Scheme | None:
    """The scheme with which to make the plan that `settle_blocks` takes."""
    return Blocks(1, scheme.kind) if is_automatic(scheme) else scheme


@np.errstate(all="ignore")
def settle_blocks(plan: BootstrapPlan, scheme: Scheme | None) -> BootstrapPlan:
    """Under "auto", the plan with the longest blocks that any output needs, if the shortest sample has room."""
    if not is_automatic(scheme):
        return plan
    plan.require_defined()
    choices = [_choose(plan, sample, scheme.kind) for sample in plan.samples]
    room = min(int(sample.units.stratum_sizes.min()) for sample in plan.samples) // 2
    length = min(max(choice.length for choice in choices), room)
    if any(choice.is_persistent for choice in choices):
        warnings.warn(
            f'Blocks("auto") chose a length of {length}, but the series is still correlated far apart, so the '
            "interval may be much too narrow. Remove any trend or season first, or take differences",
            RuntimeWarning,
            stacklevel=4,
        )
    for sample in plan.samples:
        sample.design.set_block_length(length)
    return plan.remake()


def _choose(plan: BootstrapPlan, sample: Sample, kind: str) -> Choice:
    if sample.segments is None:
        influences = (_find_influences(plan, entry, sample) for entry in plan.entries)
        return _choose_for_interval(_list_series(influences, sample), sample.units, kind)
    if not (found := list(_choose_by_segment(plan, sample, kind))):
        return _choose_for_interval(_list_columns(sample), sample.units, kind)
    lengths, are_persistent, sizes = np.array(sorted(found)).T
    length = lengths[sizes.cumsum().searchsorted(SHARE_SERVED * sizes.sum())]
    is_persistent = sizes[are_persistent > 0].sum() > (1 - SHARE_SERVED) * sizes.sum()
    return Choice(round_length(float(length), kind), bool(is_persistent))


def _choose_for_interval(series: Iterable[Floats], units: Units, kind: str) -> Choice:
    """The rule's length, up to doubled in a short series.

    The rule accepts a variance that is too small for the sake of a steady one, the more so the shorter the series.
    An interval allows for an unsteady variance by Student's t, but not for one that is too small.
    """
    length, is_persistent = choose_length(series, units, kind)
    longer = min(length * min(math.sqrt(LONG_SERIES / units.n_units), 2), units.stratum_sizes.min() // 3)
    return Choice(round_length(float(longer), kind) if longer > length > 1 else length, is_persistent)


def _choose_by_segment(plan: BootstrapPlan, sample: Sample, kind: str) -> Iterator[tuple[float, bool, int]]:
    """For each segment that is long enough, its own choice and its size.

    Other segments' rows may lie between its own, as in a panel, so the length is what such a block usually spans.
    """
    cells, in_parts, by_cell = sample.cells, [], []
    for entry in plan.entries:
        if isinstance(entry[0], EachSegment):
            in_parts.append(entry)
        else:
            estimates = plan.combine([plan.estimates[term] for term in entry]).reshape(-1, cells.n_segments)
            by_cell.append(estimates[:, cells.segment_of_cell] - leave_cells_out(plan, entry, sample))
    for segment in np.flatnonzero(np.diff(cells.bounds) >= FEWEST_TO_CHOOSE).tolist():
        part, rows = take_segment(sample, segment)
        if part.units.stratum_sizes.min() < FEWEST_TO_CHOOSE:
            continue
        own = part.units.of_units("by", cells.numbers[rows])
        influences = [np.nan_to_num(changes[:, own], posinf=0, neginf=0) for changes in by_cell]
        influences += [_find_influences(*p) for e in in_parts for p in list_parts(plan, e, sample, segment)]
        length, is_persistent = _choose_for_interval(_list_series(influences, part), part.units, kind)
        if length > 1:
            places, n_steps = np.sort(cells.unit_of_cell[own]), math.ceil(length)
            length *= float(np.median(places[n_steps:] - places[:-n_steps])) / n_steps
        yield length, is_persistent, len(own)


def _list_series(of_entries: Iterable[Floats], sample: Sample) -> Iterator[Floats]:
    """Each output's influences. The data's own columns stand in for any that are unknown or constant."""
    needs_columns = False
    for influences in of_entries:
        is_constant = np.ptp(influences, axis=1) == 0
        needs_columns |= bool(is_constant.any())
        yield from influences[~is_constant]
    if needs_columns:
        yield from _list_columns(sample)


def _find_influences(plan: BootstrapPlan, entry: Sequence[Term], sample: Sample) -> Floats:
    values = []
    for term in entry:
        if (
            own := term.leave_units_out() if sample in term.samples else plan.estimates[term][:, None]
        ) is None:
            return np.zeros((1, 1))
        values.append(own)
    changes = plan.combine([plan.estimates[term] for term in entry])[:, None] - plan.combine(values)
    return np.where(np.isfinite(changes), changes, 0)


def _list_columns(sample: Sample) -> Iterator[Floats]:
    """A table's dates, counters and labels seldom enter a statistic, so they count only if there is nothing else."""
    tables = (column.with_values().values.reshape(-1, sample.units.n_rows) for column in sample.columns)
    columns = [values for table in tables for values in table]
    numbers = [own for own in map(_as_numbers, columns) if own is not None]
    measured = [own for own in numbers if (own[1:] < own[:-1]).any() and (own[1:] > own[:-1]).any()]
    for values in measured or numbers or (flags for own in columns for flags in _flag_labels(own)):
        if (weight := np.isfinite(values) * (1.0 if sample.weight is None else sample.weight)).any():
            values = np.where(weight > 0, values, values[weight.argmax()]).astype(float)
            yield total_deviations(_within_segments(sample, values, weight), sample.units, weight)


def _as_numbers(values: Array) -> Floats | None:
    try:
        return as_floats("data", values)
    except (TypeError, ValueError):
        return None


def _flag_labels(values: Array) -> Iterator[Array]:
    is_present, codes = ~find_missing(values), np.zeros(len(values), np.intp)
    codes[is_present] = 1 + encode_labels("data", values[is_present], is_present.sum())[1]
    return flag_classes(codes)


def _within_segments(sample: Sample, values: Floats, weight: Floats) -> Floats:
    """Differences between the segments' means are no part of any one's error."""
    if sample.segments is None:
        return values
    segments, values = sample.segments.segment_of_row, values - values[0]
    return (
        values
        - np.nan_to_num(np.bincount(segments, weight * values) / np.bincount(segments, weight))[segments]
    )
