"""The segments that `by` divides a sample into, and the cells in which they meet its units."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints

from ...inputs.labels import as_labels, encode_labels, list_labels
from ...inputs.rows import as_native
from ...sampling.design import Design
from ...sampling.schemes import Blocks
from ...sampling.units import Units, stable_order
from ...tables import is_frame, series_names_of
from .names import FIGURES, OUTPUT, SEGMENT, STATISTIC, Axis

NO_SEGMENT = "no segment has an interval: each needs at least 2 rows, groups or blocks"


def encode_segments(given: Sequence[Any], lengths: Sequence[int]) -> tuple[Axis, list[Int32s]]:
    """The segments of all the samples, and the number of each row's. A frame makes one of each combination."""
    if any(own is None for own in given):
        raise ValueError("by must have labels for every sample")
    given = list(map(as_native, given))
    if not all(map(is_frame, given)):
        labels, numbers = _encode_key(given, lengths)
        return Axis(_choose_title(getattr(given[0], "name", None), SEGMENT), labels), numbers
    names = series_names_of(given[0]) or []
    places: list[tuple[Any, ...]] = [()]
    codes = np.zeros(sum(lengths), np.int32)
    for name in names:
        labels, numbers = _encode_key([own[name] for own in given], lengths)
        found, codes = encode_labels(
            "by", codes * np.int64(len(labels)) + np.concatenate(numbers), len(codes)
        )
        places = [(*places[key // len(labels)], labels[key % len(labels)]) for key in found.tolist()]
    titles = tuple(_choose_title(name, f"{SEGMENT}_{k}") for k, name in enumerate(names))
    return Axis(titles, places), np.split(codes, np.cumsum(lengths[:-1]))


def _encode_key(given: Sequence[Any], lengths: Sequence[int]) -> tuple[list[Any], list[Int32s]]:
    """The labels are sorted, or in the order of their type's categories."""
    encoded = [encode_labels("by", own, n_rows) for own, n_rows in zip(given, lengths, strict=True)]
    labels = list_labels(encoded[0][0])
    if len(encoded) > 1:
        joined = as_labels("by", [label for own, _ in encoded for label in list_labels(own)])
        labels = list_labels(encode_labels("by", joined, len(joined))[0])
    categories: Any = getattr(getattr(given[0], "dtype", None), "categories", None)
    if hasattr(categories, "to_list") and set(labels) <= set(ordered := categories.to_list()):
        labels = list(filter(set(labels).__contains__, ordered))
    number_of = {label: number for number, label in enumerate(labels)}
    return labels, [
        np.array([number_of[k] for k in list_labels(own)], np.int32)[codes] for own, codes in encoded
    ]


def _choose_title(name: Any, default: str) -> str:
    """A column's own name, unless the result's frame may need it for another."""
    is_free = isinstance(name, str) and name not in ("", OUTPUT, STATISTIC, *FIGURES)
    return name if is_free and not name.startswith("axis_") else default


def divide_design(design: Design, axis: Axis, segment_of_row: Int32s) -> "Cells":
    """The cells of a design that has not drawn yet.

    It will then draw as if its rows were sorted by segment, unless their order matters.
    """
    if not isinstance(design.scheme, Blocks):
        design.units = design.units.sorted_by(segment_of_row)
    return Cells(design, axis, segment_of_row)


class Cells(Units):
    """The rows that one unit has in one segment, as a unit for sums. They are numbered segment by segment.

    Attributes
    ----------
    axis : the segments' labels
    segment_of_row, segment_of_cell : numbers along that axis
    bounds : segment s has the cells from `bounds[s]` to `bounds[s + 1]`, which may be none
    unit_of_cell : the unit of the design whose count each cell takes
    """

    def __init__(self, design: Design, axis: Axis, segment_of_row: Int32s) -> None:
        units = design.units
        vars(self).update(n_rows=units.n_rows, groups=units.groups, frequency=units.frequency, strata=None)
        self.design, self.axis = design, axis
        self.segment_of_row, self.n_segments = segment_of_row, len(axis.labels)
        rows = self.sort_by_segment(np.arange(units.n_rows) if units.of_row is None else units.members)
        segments, numbers, is_first = segment_of_row[rows], units.numbers[rows], np.ones(len(rows), bool)
        is_first[1:] = (segments[1:] != segments[:-1]) | (numbers[1:] != numbers[:-1])
        self.segment_of_cell, self.unit_of_cell = segments[is_first], numbers[is_first]
        self.members, self.n_units = rows, len(self.unit_of_cell)
        self.of_row = np.empty(units.n_rows, np.int32)
        self.of_row[rows] = is_first.cumsum(dtype=np.int32) - 1
        self.bounds = self.segment_of_cell.searchsorted(np.arange(self.n_segments + 1, dtype=np.int32))
        self.row_bounds = segments.searchsorted(np.arange(self.n_segments + 1, dtype=np.int32))
        self.copies = None if units.copies is None else units.copies[self.unit_of_cell]
        self.n_copies = units.n_copies

    def sort_by_segment(self, rows: Ints) -> Ints:
        segments = self.segment_of_row[rows]
        return rows[stable_order(segments)] if (segments[1:] < segments[:-1]).any() else rows

    def rows_of(self, segment: int) -> Ints:
        return np.sort(self.members[self.row_bounds[segment] : self.row_bounds[segment + 1]])

    def sum_by_segment(self, of_cells: Array) -> Floats:
        return _reduce(np.add, np.asarray(of_cells, float), self.bounds)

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
    def stratum_of_cell(self) -> Ints:
        units = self.design.units
        return units.of_strata(np.arange(len(units.stratum_sizes)))[self.unit_of_cell]

    @functools.cached_property
    def stratum_bounds(self) -> Ints:
        """Those of the runs of cells that share a segment and a stratum."""
        return self._find_runs(self.stratum_of_cell)

    def find_lone_strata(self) -> Array:
        """Which strata hold nothing but the one cell of some segment."""
        is_shared = np.diff(self.bounds)[self.segment_of_cell] > 1
        return np.bincount(self.stratum_of_cell, is_shared) == 0

    def _find_runs(self, of_cells: Array) -> Ints:
        is_bound = np.zeros(self.n_units + 1, bool)
        is_bound[1:-1] = of_cells[1:] != of_cells[:-1]
        is_bound[self.bounds] = True
        return np.flatnonzero(is_bound)

    def count_units(self, weights: Array) -> tuple[Floats, Floats]:
        """The units that have weight in each segment, and Kish's effective number of them. A block is one unit.

        `weights` has that of one copy of each cell.
        """
        copies, bounds = 1 if self.copies is None else self.copies, self.bounds
        weights, most = weights / weights.max(), np.full(self.n_segments, np.inf)
        if isinstance(scheme := self.design.scheme, Blocks):
            runs = self._find_runs(self.unit_of_cell // scheme.length)
            weights, bounds = np.add.reduceat(weights, runs[:-1]), runs.searchsorted(bounds)
            first, last = (
                self.unit_of_cell.take(own, mode="clip") for own in (self.bounds[:-1], self.bounds[1:] - 1)
            )
            most = np.maximum(last - first + 1, 0) / scheme.length
        n, total, squares = (
            _reduce(np.add, copies * own, bounds) for own in (np.sign(weights), weights, weights**2)
        )
        return np.minimum(n, most), np.minimum(total**2 / np.where(squares > 0, squares, 1), most)


def _reduce(operation: np.ufunc, values: Floats, bounds: Ints) -> Floats:
    """Over each range of the values, with 0 for one that is empty."""
    reduced, has_any = np.zeros(len(bounds) - 1), bounds[:-1] < bounds[1:]
    reduced[has_any] = operation.reduceat(values, bounds[:-1][has_any])
    return reduced
