"""A sparse matrix of features, which answers the same questions as a `Table`."""

from typing import NamedTuple

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Floats, Int32s, Ints, uint64
from ..compiler.machine import choose, prefetch, trailing_zeros

MASK_SHIFT = 6
ROWS_PER_MASK = 2**MASK_SHIFT  # The rows are in groups of this size, so that a mask has a bit for each.
_COMPARED = 64  # Features that are compared at once.


class SparseTable(NamedTuple):
    """The entries that are not zero, row by row, in rising order of feature. None is infinite."""

    values: Floats
    features: Int32s
    starts: Ints  # Where each row's entries start, and then where the last row's end.
    # By group of rows, and by feature modulo a power of two: a bit for each row that has an entry there.
    row_masks: Ints
    n_rows: int
    n_features: int
    has_missing: bool
    n_categories: None = None

    @subroutine
    def row_mask(self, group: int, feature: int) -> int:
        """A mask of the rows in a group that may have an entry for a feature."""
        return self.row_masks[uint64(group), uint64(feature & self.row_masks.shape[1] - 1)]

    @subroutine
    def prefetch(self, row: int, feature: int) -> None:
        prefetch(self.starts, row)

    @subroutine
    def at(self, row: int, feature: int) -> float:
        return (
            self.look_up(row, feature)
            if self.row_mask(row >> MASK_SHIFT, feature) >> (row & ROWS_PER_MASK - 1) & 1
            else 0.0
        )

    @subroutine
    def look_up(self, row: int, feature: int) -> float:
        """Find a value by halving the row's entries until one vector holds them. Trusts that it has any."""
        first = self.starts[uint64(row)]
        n_left, last_start = self.starts[uint64(row + 1)] - first, len(self.features) - _COMPARED
        while n_left > (_COMPARED if first <= last_start else 1):
            half = n_left >> 1
            first = choose(self.features[uint64(first + half)] <= feature, first + half, first)
            n_left -= half
        if first <= last_start:
            matches = simd.bits(simd.load(self.features, first, _COMPARED) == feature)
            first += min(trailing_zeros(matches), n_left - 1)
        return self.values[uint64(first)] if self.features[uint64(first)] == feature else 0.0

    @subroutine
    def is_plain(self) -> bool:
        return False

    @subroutine
    def read(self, row: int, feature: int, is_plain: bool) -> float:
        return self.at(row, feature)


@kernel
def fill_row_masks(table: SparseTable) -> None:
    for row in range(table.n_rows):
        masks = table.row_masks[uint64(row >> MASK_SHIFT)]
        for i in range(table.starts[row], table.starts[row + 1]):
            masks[uint64(table.features[uint64(i)] & len(masks) - 1)] |= 1 << (row & ROWS_PER_MASK - 1)
