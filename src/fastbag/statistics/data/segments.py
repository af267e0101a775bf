"""The segments that `by` divides a sample into, and the subunits in which they meet its units."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints

from ...inputs.labels import as_labels, encode_labels, levels_of, list_labels, with_levels
from ...inputs.rows import as_native
from ...sampling.design import Design
from ...sampling.units import Units, stable_order
from ...tables import is_frame, library_of, series_names_of
from .columns import take_rows
from .layout import FIGURES, OUTPUT, SEGMENT, STATISTIC, Axis
from .schemes import rules_for, unit_length

NO_SEGMENT = "no segment has an interval: each needs at least 2 rows, groups or blocks"


def encode_segments(given: Sequence[Any], lengths: Sequence[int]) -> tuple[Axis, list[Int32s]]:
    """The segments of all the samples, and the number of each row's. A frame makes one of each combination."""
    if any(labels is None for labels in given):
        raise ValueError("by must have labels for every sample")
    given = list(map(as_native, given))
    if not all(map(is_frame, given)):
        labels, numbers = _encode_key(given, lengths)
        return Axis(_choose_title(getattr(given[0], "name", None), SEGMENT), labels), numbers
    names = series_names_of(given[0]) or []
    places: list[tuple[Hashable, ...]] = [()]
    codes = np.zeros(sum(lengths), np.int32)
    for name in names:
        labels, numbers = _encode_key([frame[name] for frame in given], lengths)
        found, codes = encode_labels(
            "by", codes * np.int64(len(labels)) + np.concatenate(numbers), len(codes)
        )
        places = [(*places[key // len(labels)], labels[key % len(labels)]) for key in found.tolist()]
    titles = tuple(_choose_title(name, f"{SEGMENT}_{k}") for k, name in enumerate(names))
    return Axis(titles, places), np.split(codes, np.cumsum(lengths[:-1]))


def _encode_key(given: Sequence[Any], lengths: Sequence[int]) -> tuple[list[Hashable], list[Int32s]]:
    """The labels are sorted, or in the order of their type's categories."""
    encoded = [encode_labels("by", series, n_rows) for series, n_rows in zip(given, lengths, strict=True)]
    labels = list_labels(encoded[0][0])
    number_of_each = [np.arange(len(labels), dtype=np.int32)]
    if len(encoded) > 1:
        joined = as_labels("by", [label for found, _ in encoded for label in list_labels(found)])
        found, numbers = encode_labels("by", with_levels(joined, levels_of(encoded[0][0])), len(joined))
        labels = list_labels(found)
        number_of_each = np.split(numbers, np.cumsum([len(each) for each, _ in encoded[:-1]]))
    of_rows = [numbers[codes] for numbers, (_, codes) in zip(number_of_each, encoded, strict=True)]
    categories: Any = getattr(getattr(given[0], "dtype", None), "categories", None)
    if hasattr(categories, "to_list") and set(labels) <= set(categories.to_list()):
        place_of = {label: place for place, label in enumerate(categories.to_list())}
        order = np.argsort([place_of[label] for label in labels])
        labels, new_numbers = [labels[k] for k in order], order.argsort().astype(np.int32)
        of_rows = [new_numbers[each] for each in of_rows]
    for series, numbers in zip(given, of_rows, strict=True):
        if _has_zone(series):  # NumPy's times have none.
            present, rows = np.unique(numbers, return_index=True)
            times = take_rows(series, rows)
            for number, time in zip(
                present, times.to_pylist() if library_of(series) == "pyarrow" else times, strict=True
            ):
                labels[number] = time
    return labels, of_rows


def _has_zone(series: Any) -> bool:
    if library_of(series) == "pyarrow":
        return getattr(series.type, "tz", None) is not None
    return library_of(series) == "polars" and getattr(series.dtype, "time_zone", None) is not None


def _choose_title(name: object, default: str) -> str:
    """A column's own name, unless the result's frame may need it for another."""
    is_taken = name in ("", OUTPUT, STATISTIC, *FIGURES) or str(name).startswith("axis_")
    return name if isinstance(name, str) and not is_taken else default


class OneSegment:
    """The units of a call without `by`, as the jackknife and its kin read `Subunits`."""

    n_segments = 1

    def __init__(self, units: Units) -> None:
        self.stratum_bounds = units.bounds
        self.first_strata = np.array([0, len(units.bounds) - 1])

    def from_units(self, values: Array) -> Array:
        return values

    def from_segments(self, values: Array) -> Array:
        return values


class Subunits(Units):
    """The rows that one unit has in one segment, as a unit for sums. They are numbered segment by segment.

    Attributes
    ----------
    axis : the segments' labels
    segment_of_row, segment_of_subunit : numbers along that axis
    bounds : segment s has the subunits from `bounds[s]` to `bounds[s + 1]`, which may be none
    unit_of_subunit : the unit of the design whose count each subunit takes
    """

    def __init__(self, design: Design, axis: Axis, segment_of_row: Int32s) -> None:
        units = design.units
        vars(self).update(n_rows=units.n_rows, groups=units.groups, frequency=units.frequency, strata=None)
        self.design, self.axis = design, axis
        self.segment_of_row, self.n_segments = segment_of_row, len(axis.labels)
        rows = self.sort_by_segment(np.arange(units.n_rows) if units.of_row is None else units.members)
        segments, numbers, is_first = segment_of_row[rows], units.numbers[rows], np.ones(len(rows), bool)
        is_first[1:] = (segments[1:] != segments[:-1]) | (numbers[1:] != numbers[:-1])
        self.segment_of_subunit, self.unit_of_subunit = segments[is_first], numbers[is_first]
        self.members, self.n_units = rows, len(self.unit_of_subunit)
        self.of_row = np.empty(units.n_rows, np.int32)
        self.of_row[rows] = is_first.cumsum(dtype=np.int32) - 1
        self.bounds = self.segment_of_subunit.searchsorted(np.arange(self.n_segments + 1, dtype=np.int32))
        self.row_bounds = segments.searchsorted(np.arange(self.n_segments + 1, dtype=np.int32))
        self.copies = None if units.copies is None else units.copies[self.unit_of_subunit]
        self.n_copies = units.n_copies

    def from_units(self, values: Array) -> Array:
        """Values for each unit of the design, as values for each subunit."""
        return values[self.unit_of_subunit]

    def from_segments(self, values: Array) -> Array:
        """Values for each segment, along the last axis, as values for each subunit."""
        return values.take(self.segment_of_subunit, axis=-1)

    def sort_by_segment(self, rows: Ints) -> Ints:
        segments = self.segment_of_row[rows]
        return rows[stable_order(segments)] if (segments[1:] < segments[:-1]).any() else rows

    def rows_of(self, segment: int) -> Ints:
        return np.sort(self.members[self.row_bounds[segment] : self.row_bounds[segment + 1]])

    def sum_by_segment(self, of_subunits: Array) -> Floats:
        return self.reduce_subunits(np.add, np.asarray(of_subunits, float))

    def reduce_subunits(self, operation: np.ufunc, of_subunits: Floats) -> Floats:
        return _reduce(operation, of_subunits, self.bounds)

    def find_largest(self, of_rows: Floats) -> Floats:
        return self.reduce_members(np.maximum, of_rows[self.members])

    def reduce_members(self, operation: np.ufunc, of_members: Floats) -> Floats:
        """Over each segment's rows, which are in the order of `members`."""
        return _reduce(operation, of_members, self.row_bounds)

    def spread_rows(self, n_observations: Array, n_wanted: int) -> Ints:
        """For each segment, rows that are evenly spaced among its observations."""
        ends = np.append(0, n_observations[self.members].cumsum())
        first, last = ends[self.row_bounds[:-1], None], ends[self.row_bounds[1:], None]
        places = first + ((last - first) * (np.arange(0.5, n_wanted) / n_wanted)).astype(np.int64)
        return self.members[np.minimum(ends.searchsorted(places, "right") - 1, self.n_rows - 1)]

    @functools.cached_property
    def stratum_of_subunit(self) -> Ints:
        units = self.design.units
        return units.of_strata(np.arange(len(units.stratum_sizes)))[self.unit_of_subunit]

    @functools.cached_property
    def stratum_bounds(self) -> Ints:
        """Those of the runs of subunits that share a segment and a stratum."""
        return self._find_runs(self.stratum_of_subunit)

    @property
    def stratum_of_run(self) -> Ints:
        return self.stratum_of_subunit[self.stratum_bounds[:-1]]

    @property
    def first_strata(self) -> Ints:
        """Segment s has those runs from `first_strata[s]` to `first_strata[s + 1]`."""
        return self.stratum_bounds.searchsorted(self.bounds)

    def find_lone_strata(self) -> Array:
        """Which strata hold nothing but the one subunit of some segment."""
        is_shared = np.diff(self.bounds)[self.segment_of_subunit] > 1
        return np.bincount(self.stratum_of_subunit, is_shared) == 0

    def _find_runs(self, of_subunits: Array) -> Ints:
        is_bound = np.zeros(self.n_units + 1, bool)
        is_bound[1:-1] = of_subunits[1:] != of_subunits[:-1]
        is_bound[self.bounds] = True
        return np.flatnonzero(is_bound)

    def count_units(self, weights: Array) -> tuple[Floats, Floats]:
        """The units that have weight in each segment, and Kish's effective number of them. A block is one unit.

        `weights` has that of one copy of each subunit.
        """
        copies, bounds = 1 if self.copies is None else self.copies, self.bounds
        weights, most = weights / weights.max(), np.full(self.n_segments, np.inf)
        if rules_for(self.design.scheme).draws_blocks:
            length = unit_length(self.design.scheme)
            runs = self._find_runs(self.unit_of_subunit // length)
            weights, bounds = np.add.reduceat(weights, runs[:-1]), runs.searchsorted(bounds)
            first = self.unit_of_subunit.take(self.bounds[:-1], mode="clip")
            last = self.unit_of_subunit.take(self.bounds[1:] - 1, mode="clip")
            most = np.maximum(last - first + 1, 0) / length
        n_units = _reduce(np.add, copies * np.sign(weights), bounds)
        total = _reduce(np.add, copies * weights, bounds)
        squares = _reduce(np.add, copies * weights**2, bounds)
        return np.minimum(n_units, most), np.minimum(total**2 / np.where(squares > 0, squares, 1), most)


def _reduce(operation: np.ufunc, values: Floats, bounds: Ints) -> Floats:
    """Over each range of the values, with 0 for one that is empty."""
    reduced, has_any = np.zeros(len(bounds) - 1), bounds[:-1] < bounds[1:]
    reduced[has_any] = operation.reduceat(values, bounds[:-1][has_any])
    return reduced
