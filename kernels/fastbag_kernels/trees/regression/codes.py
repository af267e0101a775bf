"""The codes of a table, row by row, which are read eight columns at a time.

Eight columns are a *chunk*. A *selection* has an int32 for each chunk. Its low byte has a bit for each column that a
node tries. Those columns get lanes in turn, and the rest of the int32 is the lane of the chunk's first.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ...compiler.machine import ones_in, prefetch, tail
from ...compiler.simd import Vector
from ..batching.entries import append_chosen, chosen_first, eight_lanes

CHUNK = 8
NO_MISSING = -1
_CACHED_ROWS = 2048  # The rows of a smaller node stay in the cache.
_RANKED_TOGETHER = 256  # Rows that stay in the cache while all their columns get ranks.


@subroutine
def is_selected(selection: Int32s, column: int) -> bool:
    return selection[uint64(column >> 3)] >> (column & 7) & 1 > 0


@subroutine
def lanes_of_chunk(selection: Int32s, chunk: int) -> tuple[int, Vector]:
    """The chunk's first lane, and the permutation that puts its selected columns first."""
    return int64(selection[chunk]) >> 8, chosen_first(selection[chunk] & 255)


@subroutine
def lane_of(selection: Int32s, column: int) -> int:
    """The lane of a column if it is selected, and otherwise the next lane."""
    word = int64(selection[uint64(column >> 3)])
    return (word >> 8) + ones_in(word & (1 << (column & 7)) - 1)


class RowCodes(NamedTuple):
    """The columns are those of `Columns`, in order of their numbers of codes, and filled up to whole chunks."""

    values: Array  # With the ranks of the tree at hand in place of categories.
    originals: (
        Array  # The same array, if no column has ranks. In both, the last row holds the columns' modes.
    )
    by_column: Array  # A copy of those, column by column.
    n_chunks: int
    n_rows: int
    columns: Int32s  # For each feature, its first column and its second, or its first twice.
    features: Int32s  # For each column.
    missing: Int32s  # For each column, the code of missing values: 0 in a second column. Or NO_MISSING.
    spans: Ints  # For each column that has ranks: its number, and where they start.

    @subroutine
    def start_of(self, row: int) -> int:
        return int64(row) * (CHUNK * self.n_chunks)

    @subroutine
    def chunk_of(self, row: int, chunk: int) -> Vector:
        return simd.convert(simd.load(tail(self.values, CHUNK * chunk), self.start_of(row), CHUNK), np.int32)

    @subroutine
    def apply_ranks(self, rows: Int32s, n_rows: int, ranks: Int32s) -> None:
        for first in range(0, n_rows, _RANKED_TOGETHER):
            for span in range(len(self.spans)):
                column, own_ranks = self.spans[span, 0], tail(ranks, self.spans[span, 1])
                for i in range(first, min(first + _RANKED_TOGETHER, n_rows)):
                    place = uint64(self.start_of(rows[uint64(i)]) + column)
                    self.values[place] = own_ranks[self.originals[place]]

    @subroutine
    def at(self, row: int, column: int) -> int:
        return int64(self.values[uint64(self.start_of(row) + column)])

    @subroutine
    def prefetch(self, rows: Int32s, first: int, n_wanted: int, n_rows: int) -> None:
        """Start fetching some of the rows of a node."""
        if n_rows > _CACHED_ROWS:
            for i in range(first, min(first + n_wanted, n_rows)):
                for chunk in range(0, self.n_chunks, 2):
                    prefetch(self.values, self.start_of(rows[uint64(i)]) + CHUNK * chunk)

    @subroutine
    def read_column(self, rows: Int32s, n_rows: int, column: int, ranks: Int32s, out: Int32s) -> None:
        if n_rows < max(_CACHED_ROWS, self.n_rows // 32):
            for i in range(n_rows):
                out[i] = self.at(rows[i], column)
            return
        codes = tail(self.by_column, column * self.n_rows)
        for i in range(n_rows):
            out[i] = codes[uint64(rows[i])]
        for span in range(len(self.spans)):
            if self.spans[span, 0] == column:
                own_ranks = tail(ranks, self.spans[span, 1])
                for i in range(n_rows):
                    out[i] = own_ranks[uint64(out[i])]

    @subroutine
    def find_ranges(self, rows: Int32s, n_rows: int, chunk: int) -> tuple[Vector, Vector]:
        lowest = highest = self.chunk_of(rows[0], chunk)
        for i in range(1, n_rows):
            codes = self.chunk_of(rows[uint64(i)], chunk)
            lowest, highest = simd.minimum(lowest, codes), simd.maximum(highest, codes)
        return lowest, highest

    @subroutine
    def worth_trying(self, chunk: int, lowest: Vector, highest: Vector) -> int:
        """A bit for each column that varies, unless it is a second column and no value is missing."""
        is_first = simd.load(self.missing, CHUNK * chunk, CHUNK) != 0
        return simd.bits((lowest < highest) & (is_first | (lowest == 0)))

    @subroutine
    def give_lanes(self, selection: Int32s, columns: Int32s, n_lanes: int) -> int:
        """Complete a selection that has only its bits, and append it to `columns`. Returns the new `n_lanes`."""
        for chunk in range(self.n_chunks):
            chosen = int64(selection[chunk])
            selection[chunk] = n_lanes << 8 | chosen
            n_lanes = append_chosen(columns, n_lanes, eight_lanes() + CHUNK * chunk, chosen)
        return n_lanes

    @subroutine
    def sends_missing_left(self, column: int, lowest: int, highest: int, is_left_heavier: bool) -> bool:
        """Given a node's range in the column that it cuts. Unseen missing values go to the heavier child."""
        missing = self.missing[uint64(column)]
        return (lowest == missing) | (is_left_heavier & (highest != missing))
