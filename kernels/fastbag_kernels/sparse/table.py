"""A sparse matrix of features, which answers the same questions as a `Table`."""

from typing import NamedTuple

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Floats, Int32s, Ints, uint64
from ..compiler.machine import choose

BAND_BITS = 6
BAND = 2**BAND_BITS  # Rows that share a word of marks.


class SparseTable(NamedTuple):
    """The entries that are not zero, row by row, in rising order of feature. None is infinite."""

    values: Floats
    features: Int32s
    starts: Ints  # Of each row's entries, and then the end.
    # By band, and by feature modulo a power of two: a mark for each row that has an entry there.
    bands: Ints
    n_rows: int
    n_features: int
    has_missing: bool
    n_categories: None = None

    @subroutine
    def marked(self, band: int, feature: int) -> int:
        """The rows of a band that may have an entry for a feature."""
        return self.bands[uint64(band), uint64(feature & self.bands.shape[1] - 1)]

    @subroutine
    def at(self, row: int, feature: int) -> float:
        return (
            self.look_up(row, feature)
            if self.marked(row >> BAND_BITS, feature) >> (row & BAND - 1) & 1
            else 0.0
        )

    @subroutine
    def look_up(self, row: int, feature: int) -> float:
        """For a row that has any entry."""
        first = self.starts[uint64(row)]
        n_left = self.starts[uint64(row + 1)] - first
        while n_left > 1:
            half = n_left >> 1
            first = choose(self.features[uint64(first + half)] <= feature, first + half, first)
            n_left -= half
        return self.values[uint64(first)] if self.features[uint64(first)] == feature else 0.0

    @subroutine
    def is_plain(self) -> bool:
        return False

    @subroutine
    def read(self, row: int, feature: int, is_plain: bool) -> float:
        return self.at(row, feature)


@kernel
def set_marks(table: SparseTable) -> None:
    for row in range(table.n_rows):
        marks = table.bands[uint64(row >> BAND_BITS)]
        for i in range(table.starts[row], table.starts[row + 1]):
            marks[uint64(table.features[uint64(i)] & len(marks) - 1)] |= 1 << (row & BAND - 1)
