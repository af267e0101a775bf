"""A sparse matrix of features, which answers the same questions as a `Table`."""

from typing import NamedTuple

from ..compiler import subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, uint64
from ..compiler.machine import choose


class SparseTable(NamedTuple):
    """The entries that are not zero, row by row, in rising order of feature. None is infinite."""

    values: Floats
    features: Int32s
    starts: Ints  # Of each row's entries, and then the end.
    # For each row, a power of two of bits, set at its features modulo that. Most reads find a clear one.
    marks: Array
    n_rows: int
    n_features: int
    has_missing: bool
    n_categories: None = None

    @subroutine
    def at(self, row: int, feature: int) -> float:
        if not self.marks[uint64(row), uint64(feature >> 3 & self.marks.shape[1] - 1)] >> (feature & 7) & 1:
            return 0.0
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
