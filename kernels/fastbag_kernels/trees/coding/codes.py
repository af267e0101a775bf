"""The rank codes of the features, which the search reads for a list of rows in four columns at once."""

from typing import NamedTuple

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ...compiler.simd import Vector
from ..lanes import LANES

NO_SECOND_COLUMN = 0
NO_MODE = -1


@subroutine
def _load_four(values: Array, places: tuple[int, int, int, int], offset: int) -> Vector:
    a, b, c, d = places[0] + offset, places[1] + offset, places[2] + offset, places[3] + offset
    four = values[uint64(a)], values[uint64(b)], values[uint64(c)], values[uint64(d)]
    return simd.convert(simd.lanes(four), np.int32)


@subroutine
def _apply_ranks(rank_starts: Vector, ranks: Int32s, codes: Vector) -> Vector:
    if not simd.bits(rank_starts > 0):  # The same for all of a node's rows, so this branch is nearly free.
        return codes
    places = simd.where(rank_starts > 0, rank_starts + codes, 0)
    return simd.where(rank_starts > 0, simd.gather(ranks, simd.reinterpret(places, np.uint32)), codes)


class Codes(NamedTuple):
    """The codes in one flat array: row by row and then, unless rows are short, again column by column."""

    values: Array
    n_rows: int
    n_columns: int
    min_rows_by_column: int  # A node with fewer rows reads less memory row by row.

    def by_row(self) -> Array:
        """A matrix, for Python."""
        return self.values[: self.n_rows * self.n_columns].reshape(self.n_rows, self.n_columns)

    @subroutine
    def layout(self, n_in_node: int) -> tuple[int, int, int]:
        """Where the copy that suits a node starts, and its steps from row to row and column to column."""
        if n_in_node >= self.min_rows_by_column:
            return self.n_rows * self.n_columns, 1, self.n_rows
        return 0, self.n_columns, 1

    @subroutine
    def at(self, row: int, column: int) -> int:
        return int64(self.values[uint64(row * self.n_columns + column)])

    @subroutine
    def locate(self, column: int) -> tuple[int, int]:
        """Where a whole column starts in `values`, and its step from row to row."""
        first, step, column_step = self.layout(self.n_rows)
        return first + column * column_step, step

    @subroutine
    def gather(
        self, rows: Array, n_rows: int, columns: Array, starts: Int32s, ranks: Int32s, out: Int32s
    ) -> tuple[Vector, Vector]:
        """The codes of the first four `columns`, side by side. Returns each one's lowest and highest.

        In a column whose start is above 0, `ranks[start + code]` takes the place of the code.
        """
        first, step, column_step = self.layout(n_rows)
        a, b, c, d = int64(columns[0]), int64(columns[1]), int64(columns[2]), int64(columns[3])
        places = (
            first + a * column_step,
            first + b * column_step,
            first + c * column_step,
            first + d * column_step,
        )
        rank_starts = simd.splat(np.int32(0), LANES)
        if len(ranks):
            rank_starts = simd.gather(starts, simd.load(columns, 0, LANES))
        last = _load_four(self.values, places, int64(rows[uint64(n_rows - 1)]) * step)
        lowest = highest = _apply_ranks(rank_starts, ranks, last)
        simd.store(out, LANES * (n_rows - 1), lowest)
        for i in range(0, n_rows - 1, 2):
            one = _load_four(self.values, places, int64(rows[uint64(i)]) * step)
            other = _load_four(self.values, places, int64(rows[uint64(i + 1)]) * step)
            one, other = _apply_ranks(rank_starts, ranks, one), _apply_ranks(rank_starts, ranks, other)
            simd.store(out, LANES * i, one)
            simd.store(out, LANES * (i + 1), other)
            lowest = simd.minimum(lowest, simd.minimum(one, other))
            highest = simd.maximum(highest, simd.maximum(one, other))
        return lowest, highest


class Columns(NamedTuple):
    """The columns that a split can cut.

    Column f is feature f, with missing values ranked last. A numeric feature with missing values also has a
    second column, in which they rank first. Searching both columns tries the missing values on each side of
    every cut, and also alone against all other values.
    """

    codes: Codes
    second_columns: Int32s  # For each feature, its second column or NO_SECOND_COLUMN.
    features: Int32s  # For each column, its feature.
    modes: Int32s  # For each column, a code that many rows share, or NO_MODE.
    highest: Ints  # For each column, a code that none exceeds. A first column has it for missing values.
    missing: Array  # For each second column, whether each row's value is missing.

    @subroutine
    def is_missing(self, feature: int, row: int, code: int) -> bool:
        """Trusts that the feature has a second column."""
        return self.missing[
            uint64(self.second_columns[uint64(feature)] - len(self.second_columns)), uint64(row)
        ]
