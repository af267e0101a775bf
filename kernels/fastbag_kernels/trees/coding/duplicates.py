"""Rows with the same codes and target always stay together, so a tree needs only one, with their total count."""

from typing import NamedTuple

from ...compiler import kernel, subroutine
from ...compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from ...sampling.streams import GOLDEN, mix


class DistinctRows(NamedTuple):
    """`order` and `targets` are as in `TreeSample`, for the first row of each kind."""

    order: Array
    targets: Floats
    firsts: Int32s  # For each row, the first one like it. Empty if too few rows are duplicates.

    @subroutine
    def merge_counts(self, counts: Int32s, merged: Int32s) -> None:
        for row in self.order:
            merged[row] = 0
        for row in range(len(counts)):
            merged[uint64(self.firsts[row])] += counts[row]


@kernel
def find_duplicates(codes: Array, keys: Ints, table: Int32s, firsts: Int32s, start: int, stop: int) -> None:
    """For a range of rows, find the first row with the same `codes` and `keys`.

    `table` is a hash table of rows. It starts as -1, and its size is a power of two above their number.
    """
    mask = uint64(len(table) - 1)
    for row in range(start, stop):
        word = mix(uint64(keys[row]))
        for column in range(codes.shape[1]):
            word = word * GOLDEN + uint64(codes[row, column])
        place = mix(word) & mask
        while table[place] >= 0 and not _are_equal(codes, keys, row, int64(table[place])):
            place = place + uint64(1) & mask
        if table[place] < 0:
            table[place] = row
        firsts[row] = table[place]


@subroutine
def _are_equal(codes: Array, keys: Ints, row: int, other: int) -> bool:
    is_equal = keys[row] == keys[other]
    for column in range(codes.shape[1]):
        is_equal &= codes[row, column] == codes[other, column]
    return is_equal
