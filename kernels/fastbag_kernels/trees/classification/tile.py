"""The codes of a large node in four columns, side by side, and the division of its entries by one of those."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Int32s, int64, uint64
from ...compiler.simd import Vector
from ..batching.entries import PADDING, partition
from ..lanes import LANES, four_from, lane_indices, repeated
from .codes import ByteCodes


def allocate_tile(capacity: int) -> Array:
    return scratch(LANES * (capacity + PADDING), np.uint16, zeros=False)


class TileLane(NamedTuple):
    tile: Array
    lane: int

    @subroutine
    def eight_from(self, first: int) -> Vector:
        pairs = simd.reinterpret(simd.load(self.tile, LANES * first + self.lane, 32), np.int32)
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
        return partition(entries, n_entries, TileLane(self.codes, lane), cut, self.rights)
