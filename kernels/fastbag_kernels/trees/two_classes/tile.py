"""The codes of a large node in four columns, side by side, and the division of its entries by one of those."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Int32s, int64, uint64
from ...compiler.machine import trailing_zeros
from ...compiler.simd import Vector
from ..lanes import LANES, four_from, lane_indices, repeated
from .codes import ByteCodes
from .entries import PADDING, append_chosen, eight_lanes


def allocate_tile(capacity: int) -> Array:
    return scratch(LANES * (capacity + PADDING), np.uint16, zeros=False)


@subroutine
def read_lane(tile: Array, first: int, lane: int) -> Vector:
    """One lane of eight rows."""
    pairs = simd.reinterpret(simd.load(tile, LANES * first + lane, 32), np.int32)
    return simd.shuffle(pairs, pairs, (0, 2, 4, 6, 8, 10, 12, 14)) & 0xFFFF


@subroutine
def _join(a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    ab, cd = simd.shuffle(a, b, (0, 1, 2, 3, 4, 5, 6, 7)), simd.shuffle(c, d, (0, 1, 2, 3, 4, 5, 6, 7))
    return simd.shuffle(ab, cd, (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))


@subroutine
def _lowest_by_lane(rows: Vector) -> Vector:
    """Of four rows."""
    first_two = simd.shuffle(rows, rows, (0, 1, 2, 3, 4, 5, 6, 7))
    two = simd.minimum(first_two, simd.shuffle(rows, rows, (8, 9, 10, 11, 12, 13, 14, 15)))
    one = simd.minimum(simd.shuffle(two, two, (0, 1, 2, 3)), simd.shuffle(two, two, (4, 5, 6, 7)))
    return simd.convert(one, np.int32)


class Tile(NamedTuple):
    codes: Array
    rights: Int32s  # The right child's entries, during a division.

    @classmethod
    def allocate(cls, capacity: int) -> "Tile":
        return cls(allocate_tile(capacity), scratch(capacity + PADDING, np.int32, zeros=False))

    @subroutine
    def at(self, row: int, lane: int) -> int:
        return int64(self.codes[uint64(LANES * row + lane)])

    @subroutine
    def gather(
        self, codes: ByteCodes, entries: Int32s, columns: Array, n_lanes: int
    ) -> tuple[Vector, Vector]:
        """Read the first columns, and give any other lanes zeros. Returns each lane's lowest and highest code."""
        four = four_from(columns, 0)
        masks = repeated(simd.where(lane_indices() < n_lanes, codes.masks(simd.load(columns, 0, LANES)), 0))
        lowest, highest = masks, masks ^ masks
        for first in range(0, len(entries), 4):
            row = min(
                first, len(entries) - 4
            )  # The last four overlap the others, so every code is the node's.
            a = codes.read_four(entries[uint64(row)], four)
            b = codes.read_four(entries[uint64(row + 1)], four)
            c = codes.read_four(entries[uint64(row + 2)], four)
            d = codes.read_four(entries[uint64(row + 3)], four)
            rows = _join(a, b, c, d) & masks
            simd.store(self.codes, LANES * row, rows)
            lowest, highest = simd.minimum(lowest, rows), simd.maximum(highest, rows)
        return _lowest_by_lane(lowest), 0xFFFF - _lowest_by_lane(0xFFFF - highest)

    @subroutine
    def partition(self, entries: Int32s, n_entries: int, lane: int, cut: int) -> tuple[int, int, int]:
        """Put the entries with codes up to `cut` first. Returns their number, and the entries next to the cut."""
        following, n_left, n_right = simd.load(entries, n_entries, 8), 0, 0
        # An offset is negative on the left. Read as unsigned, the largest and the smallest are next to the cut.
        largest, smallest = simd.splat(np.uint32(0), 8), simd.splat(np.uint32(2**32 - 1), 8)
        below = above = following
        for first in range(0, n_entries, 8):
            eight, are_inside = simd.load(entries, first, 8), eight_lanes() < n_entries - first
            offsets = read_lane(self.codes, first, lane) - (cut + 1)
            unsigned = simd.reinterpret(offsets, np.uint32)
            is_below, is_above = are_inside & (unsigned > largest), are_inside & (unsigned < smallest)
            largest, below = simd.where(is_below, unsigned, largest), simd.where(is_below, eight, below)
            smallest, above = simd.where(is_above, unsigned, smallest), simd.where(is_above, eight, above)
            inside, go_left = simd.bits(are_inside), simd.bits(offsets < 0)
            n_left = append_chosen(entries, n_left, eight, inside & go_left)
            n_right = append_chosen(self.rights, n_right, eight, inside & ~go_left)
        for first in range(0, n_right, 8):
            simd.store(entries, n_left + first, simd.load(self.rights, first, 8))
        simd.store(entries, n_entries, following)  # Whole vectors have overwritten these.
        nearest_left = trailing_zeros(simd.bits(largest == simd.largest(largest)))
        nearest_right = trailing_zeros(simd.bits(smallest == simd.smallest(smallest)))
        return n_left, int64(below[nearest_left]), int64(above[nearest_right])
