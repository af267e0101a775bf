"""Rank codes: each value's position among its column's distinct values. Trees never see the floats."""

from typing import NamedTuple

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from ..compiler.machine import leading_zeros, trailing_zeros
from .codes import NO_MODE
from .lanes import MOST_BUCKETS
from .sorting import LOW_HALF, Sorter
from .table import Table

READ_TOGETHER = 4

_MAGNITUDE = 2**63 - 1
_INFINITY = 2047 << 52
_KEY_BITS = 31


class Ranker(NamedTuple):
    """Scratch for ranking a few columns."""

    keys: Ints  # One row a column.
    words: Ints
    sorter: Sorter

    @classmethod
    def allocate(cls, n_rows: int) -> "Ranker":
        keys = np.empty((READ_TOGETHER, n_rows), np.int64)
        return cls(keys, np.empty(n_rows, np.int64), Sorter.allocate(n_rows))

    @subroutine
    def read(self, table: Table, first: int, last: int) -> None:
        """Turn these features' values into integers in the same order. In C order, they share cache lines."""
        for row in range(table.n_rows):
            for i in range(READ_TOGETHER):
                pattern = np.float64(table.at(row, min(first + i, last - 1))).view(np.int64)
                self.keys[i, row] = (pattern & _MAGNITUDE ^ pattern >> 63) - (pattern >> 63)

    @subroutine
    def rank(self, keys: Ints, ranks: Array) -> tuple[int, bool]:
        """Write the ranks of one row of `keys`. Returns the highest, and whether it stands for missing values."""
        words = self.words
        n_present, n_missing = 0, 0
        for row in range(len(keys)):
            if abs(keys[row]) < _INFINITY:
                words[uint64(n_present)] = row
                n_present += 1
            else:
                n_missing += 1
                words[len(keys) - n_missing] = row

        # Sort on the leading bits alone, then again within each run of rows that those leave tied.
        start, rank = 0, -1
        while start < n_present:
            if start + 1 < n_present and words[uint64(start)] ^ words[uint64(start + 1)] > LOW_HALF:
                start, rank = start + 1, rank + 1
                ranks[uint64(words[uint64(start - 1)] & LOW_HALF)] = rank
                continue
            stop = start + 1
            while stop < n_present and (words[uint64(stop)] ^ words[uint64(start)]) <= LOW_HALF:
                stop += 1
            if stop - start > 1 and not self._sort_run(keys, words[start:stop]):
                continue
            previous = -1
            for i in range(start, stop):
                rank += words[uint64(i)] >> 32 != previous
                previous = words[uint64(i)] >> 32
                ranks[words[uint64(i)] & LOW_HALF] = rank
            start = stop
        for i in range(n_present, len(keys)):
            ranks[words[i]] = rank + 1
        return rank + (n_missing > 0), n_missing > 0

    @subroutine
    def find_mode(self, ranks: Array, highest: int) -> int:
        """After `rank`: a rank that so many rows share that the search should skip them, or NO_MODE."""
        median, n_shared = ranks[self.words[len(ranks) // 2] & LOW_HALF], 0
        for row in range(len(ranks)):
            n_shared += ranks[row] == median
        # Buckets are exact on few values, so there the mode must spare more rows to be worth a sort.
        return (
            int64(median) if n_shared >= len(ranks) * (0.6 if highest >= MOST_BUCKETS else 0.9) else NO_MODE
        )

    @subroutine
    def _sort_run(self, keys: Ints, words: Ints) -> bool:
        """Sort rows on the leading bits in which their keys differ. Returns whether that was all such bits."""
        first = keys[words[0] & LOW_HALF]
        lowest, highest, differing = first, first, 0
        for i in range(len(words)):
            key = keys[words[i] & LOW_HALF]
            lowest, highest, differing = min(lowest, key), max(highest, key), differing | (key ^ first)
        if differing == 0:
            return True
        n_bits, n_constant = 64 - leading_zeros(highest - lowest), trailing_zeros(differing)
        shift = max(n_bits - _KEY_BITS, n_constant)
        for i in range(len(words)):
            row = words[i] & LOW_HALF
            words[i] = int64(uint64(keys[row] - lowest) >> uint64(shift)) << 32 | row
        self.sorter.sort(words, n_bits - shift)
        if shift == n_constant:
            return True
        # Name each run after its last row, so that none can merge with a run outside these words.
        end, previous = 0, -1
        for i in range(len(words) - 1, -1, -1):
            end = end if words[i] >> 32 == previous else words[i] & LOW_HALF
            previous = words[i] >> 32
            words[i] = end << 32 | words[i] & LOW_HALF
        return False
