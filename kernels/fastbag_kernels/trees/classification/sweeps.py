"""Scores every cut in the lanes of a batch. A lane is one column of one node.

`keys` is a matrix with a column for each lane. A key holds an entry's code, its number in the node and its low byte,
so sorting the keys puts the entries in order. The criterion then sweeps down the matrix, and moves one entry left in
eight lanes at once.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Int32s, int64, uint64
from ...compiler.machine import choose, tail, trailing_zeros
from ...compiler.simd import Vector
from ..batching.entries import eight_lanes
from ..batching.networks import MAX_ROWS, WIDTH, BatchShape, sort_columns
from ..lanes import LANES, four_from
from .codes import ByteCodes
from .entries import ClassCounts

NO_CUT = -1.0
_NO_ENTRY = -1 << 16  # The key that fills up a lane. It has the highest code, and a count of 0.


class LaneSweeps(NamedTuple):
    # For each lane:
    columns: Array
    totals: Int32s  # The node's count.
    classes: Int32s  # Its `ClassCounts.classes`.
    top_gains: Array
    # For each lane and row:
    keys: Array
    gains: Array  # Of the cut after the key, or NO_CUT.
    lefts: Int32s  # The `ClassCounts` to the left of that cut, with the total in the low 16 bits.
    low_keys: Int32s  # For each entry of one node, its key without a code.

    @classmethod
    def allocate(cls, n_lanes: int, n_keys: int, gain_type: type) -> "LaneSweeps":
        size = n_lanes + 2 * WIDTH
        by_node = scratch(size, np.int32), scratch(size, np.int32)
        by_lane = scratch(size, np.uint8), *by_node, scratch(size, gain_type)
        by_key = scratch(n_keys, np.uint32), scratch(n_keys, gain_type), scratch(n_keys, np.int32)
        return cls(*by_lane, *by_key, scratch(MAX_ROWS, np.int32))

    @subroutine
    def write_keys(
        self,
        codes: ByteCodes,
        entries: Int32s,
        n_entries: int,
        counts: ClassCounts,
        lanes: tuple[int, int],
        shape: BatchShape,
    ) -> None:
        """Fill a node's range of lanes, and perhaps a few after it."""
        for first in range(0, shape.size, WIDTH):
            numbers = eight_lanes() + first
            low_keys = numbers << 8 | simd.load(entries, first, WIDTH) & 255
            simd.store(self.low_keys, first, simd.where(numbers < n_entries, low_keys, _NO_ENTRY))
        for lane in range(lanes[0], lanes[1], LANES):
            simd.store(self.totals, lane, simd.splat(np.int32(counts.total), LANES))
            simd.store(self.classes, lane, simd.splat(np.int32(counts.classes), LANES))
            columns = four_from(self.columns, lane)
            masks = simd.convert(codes.masks(simd.load(self.columns, lane, LANES)), np.int32) << 16
            for i in range(shape.size):
                own = simd.convert(codes.read_four(entries[uint64(i)], columns), np.int32) << 16 & masks
                simd.store(self.keys, i * shape.step + lane, own | self.low_keys[uint64(i)])

    @subroutine
    def score_cuts(self, criterion: Any, n_lanes: int, min_leaf: int, shape: BatchShape) -> None:
        simd.store(self.classes, n_lanes, simd.splat(0, WIDTH))
        for lane in range(0, n_lanes, WIDTH):
            sort_columns(self.keys, lane, shape.step, shape.size)
            criterion.sweep(self, lane, min_leaf, shape)

    @subroutine
    def best_cut(
        self, criterion: Any, lanes: tuple[int, int], counts: ClassCounts, shape: BatchShape
    ) -> tuple[int, int]:
        """The lane and the rank of the key before the best cut of a node, or a rank of -1 if it has none.

        Among equal gains the first lane wins, and then the lowest cut. If none gains, the most even cut does.
        """
        tops = self._own_top_gains(lanes[0], lanes[1])
        for first in range(lanes[0] + WIDTH, lanes[1], WIDTH):
            tops = simd.maximum(self._own_top_gains(first, lanes[1]), tops)
        top = simd.largest(tops)
        if top > 0:
            return criterion.best_cut(self, lanes, top, counts, shape)
        if top == NO_CUT:
            return 0, -1
        lane = self._next_lane(lanes[0], top)
        return lane, self._most_even_cut(lane, counts, shape)

    @subroutine
    def _own_top_gains(self, first: int, stop: int) -> Vector:
        return simd.where(eight_lanes() < stop - first, simd.load(self.top_gains, first, WIDTH), NO_CUT)

    @subroutine
    def first_cut(self, first_lane: int, gain: float, shape: BatchShape) -> tuple[int, int]:
        """The first lane that has such a gain, and the lowest rank there that does."""
        lane, best = self._next_lane(first_lane, gain), 0
        for rank in range(shape.size - 2, -1, -1):
            best = choose(self.gains[uint64(rank * shape.step + lane)] >= gain, rank, best)
        return lane, best

    @subroutine
    def _next_lane(self, first: int, enough: float) -> int:
        """Trusts that a lane from `first` on has such a gain."""
        while True:
            found = simd.bits(simd.load(self.top_gains, first, WIDTH) >= enough)
            if found:
                return first + trailing_zeros(found)
            first += WIDTH

    @subroutine
    def _most_even_cut(self, lane: int, counts: ClassCounts, shape: BatchShape) -> int:
        best, least = 0, counts.total
        for rank in range(shape.size - 1):
            excess = abs(2 * self.left_of(lane, rank, shape).total - counts.total)
            if excess < least and self.gains[uint64(rank * shape.step + lane)] != NO_CUT:
                best, least = rank, excess
        return best

    @subroutine
    def left_of(self, lane: int, rank: int, shape: BatchShape) -> ClassCounts:
        left = int64(self.lefts[uint64(rank * shape.step + lane)])
        return ClassCounts(left & 0xFFFF, left >> 16)

    @subroutine
    def copy_in_order(
        self, lane: int, source: Int32s, target: Int32s, n_entries: int, shape: BatchShape
    ) -> None:
        keys = tail(self.keys, lane)
        for row in range(shape.size):  # The loop has the same length for all the nodes of a batch.
            rank = min(row, n_entries - 1)
            target[uint64(rank)] = source[uint64(keys[uint64(rank * shape.step)] >> 8 & 255)]
