"""Computes rank codes: each value's position among its column's distinct values. The search reads only these."""

from typing import NamedTuple

import numpy as np

from ...compiler import subroutine
from ...compiler.dtypes import Array, Floats, Ints, int64, uint64
from ...compiler.machine import leading_zeros, prefetch, trailing_zeros
from ..sorting import LOW_HALF, Sorter
from ..table import Table
from .codes import NO_MODE

READ_TOGETHER = 4

_MAGNITUDE = 2**63 - 1
_KEY_BITS = 31
# An approximate key has this many more bits than the number of rows. About one row in 40 then ties by chance.
_SPARE_BITS = 7
_N_SAMPLED = 16
_N_SAMPLED_FOR_MODE = 64


@subroutine
def _key(value: float) -> int:
    """An integer that has the same order as the float."""
    pattern = np.float64(value).view(np.int64)
    return int64((pattern & _MAGNITUDE ^ pattern >> 63) - (pattern >> 63))


@subroutine
def _centre_and_spread(values: Floats) -> tuple[float, float]:
    """A rough centre and spread, from a few of the values."""
    step, centre, spread = len(values) // _N_SAMPLED + 1, 0.0, 0.0
    for row in range(0, len(values), step):
        centre += values[row] / _N_SAMPLED if values[row] == values[row] else centre / _N_SAMPLED
    for row in range(0, len(values), step):
        spread += abs(values[row] - centre) / _N_SAMPLED if values[row] == values[row] else 0.0
    return centre, spread


class Ranker(NamedTuple):
    """Scratch for ranking a few columns."""

    values: Floats  # The values of each column being ranked.
    words: Ints
    sorter: Sorter

    @classmethod
    def allocate(cls, n_rows: int) -> "Ranker":
        return cls(np.empty((READ_TOGETHER, n_rows)), np.empty(n_rows + 1, np.int64), Sorter.allocate(n_rows))

    @subroutine
    def read(self, table: Table, first: int, last: int) -> None:
        """Copy the values of several features at once, since in C order they share cache lines."""
        for row in range(table.n_rows):
            prefetch(table.values, (row + 16) * table.row_step + first * table.feature_step)
            for i in range(READ_TOGETHER):
                self.values[i, row] = table.at(row, min(first + i, last - 1))

    @subroutine
    def rank(self, values: Floats, ranks: Array) -> tuple[int, bool]:
        """Write one column's ranks. Returns the highest, and whether it stands for missing values."""
        highest = self._rank_integers(values, ranks)
        if highest >= 0:
            return highest, False
        words, n_present = self.words, self._sort_approximately(values)
        start, rank = 0, -1
        while start < n_present:
            if words[uint64(start)] >> 32 != words[uint64(start + 1)] >> 32:
                start, rank = start + 1, rank + 1
                ranks[uint64(words[uint64(start - 1)] & LOW_HALF)] = rank
                continue
            stop = start + 2
            while words[uint64(stop)] >> 32 == words[uint64(start)] >> 32:
                stop += 1
            if self._sort_run(values, words[start:stop]):
                previous = 2**32
                for i in range(start, stop):
                    rank += words[uint64(i)] >> 32 != previous
                    previous = words[uint64(i)] >> 32
                    ranks[uint64(words[uint64(i)] & LOW_HALF)] = rank
                start = stop
        for i in range(n_present, len(values)):
            ranks[words[i] & LOW_HALF] = rank + 1
        return rank + (n_present < len(values)), n_present < len(values)

    @subroutine
    def _rank_integers(self, values: Floats, ranks: Array) -> int:
        """Rank a column of integers in a narrow range through a lookup table, with no sort.

        Returns the highest rank, or -1 if the column is not of that kind.
        """
        size, table = len(values), self.words
        origin, lowest, highest = values[0] - size // 2, size, 0
        if not abs(origin) < 2.0**52:
            return -1
        for row in range(size):
            offset = values[row] - origin
            place = int64(offset if 0 <= offset <= size else 0.0)
            if origin + place != values[row]:
                return -1
            ranks[row], lowest, highest = place, min(lowest, place), max(highest, place)
        for place in range(lowest, highest + 1):
            table[place] = 0
        for row in range(size):
            table[ranks[row]] = 1
        rank = -1
        for place in range(lowest, highest + 1):
            table[place] = rank = rank + table[place]
        for row in range(size):
            ranks[row] = table[ranks[row]]
        return rank

    @subroutine
    def _sort_approximately(self, values: Floats) -> int:
        """Sort the rows by a short key that never reverses their order. Returns how many are not missing.

        Missing values come last. The key is linear near the centre and logarithmic for four doublings beyond
        it, so most data spreads well over its range.
        """
        n_rows, (centre, spread) = len(values), _centre_and_spread(values)
        n_bits = min(64 - leading_zeros(n_rows) + _SPARE_BITS, _KEY_BITS - 1)
        half, origin, n_missing = 1 << n_bits - 1, np.float64(spread).view(np.int64), 0
        for row in range(n_rows):
            offset = values[row] - centre
            distance = int64(np.float64(abs(offset) + spread).view(np.int64) - origin)
            distance = min(int64(uint64(distance) >> uint64(55 - n_bits)), half - 2)
            key = half - distance if offset < 0 else half + distance
            self.words[row] = (key if values[row] == values[row] else 2 * half - 1) << 32 | row
            n_missing += values[row] != values[row]
        self.sorter.sort(self.words[:n_rows], n_bits)
        self.words[n_rows] = 2**62
        return n_rows - n_missing

    @subroutine
    def _sort_run(self, values: Floats, words: Ints) -> bool:
        """Sort rows on the leading bits in which their keys differ. Returns whether that was all such bits."""
        first = _key(values[words[0] & LOW_HALF])
        lowest, highest, differing = first, first, 0
        for i in range(len(words)):
            key = _key(values[uint64(words[i] & LOW_HALF)])
            lowest, highest, differing = min(lowest, key), max(highest, key), differing | (key ^ first)
        if differing == 0:
            return True
        n_bits, n_constant = 64 - leading_zeros(highest - lowest), trailing_zeros(differing)
        shift = max(n_bits - _KEY_BITS, n_constant)
        for i in range(len(words)):
            row = words[i] & LOW_HALF
            words[i] = int64(uint64(_key(values[uint64(row)]) - lowest) >> uint64(shift)) << 32 | row
        self.sorter.sort(words, n_bits - shift)
        if shift == n_constant:
            return True
        # Give each run the key of its last row, so that no two merge. No approximate key is negative.
        end, previous = 0, -1
        for i in range(len(words) - 1, -1, -1):
            end = end if words[i] >> 32 == previous else words[i] & LOW_HALF
            previous = words[i] >> 32
            words[i] = ~end << 32 | words[i] & LOW_HALF
        return False


@subroutine
def find_mode(ranks: Array) -> int:
    """The commonest rank in a sample of the rows, or NO_MODE if it is not common."""
    step, mode, most = len(ranks) // _N_SAMPLED_FOR_MODE + 1, NO_MODE, _N_SAMPLED_FOR_MODE // 8 - 1
    for row in range(0, len(ranks), step):
        n_shared = 0
        for other in range(row, len(ranks), step):
            n_shared += ranks[other] == ranks[row]
        if n_shared > most:
            mode, most = int64(ranks[row]), n_shared
    return mode
