"""Scores every cut in the lanes of a batch. A lane is one column of one node.

`keys` is a matrix with a column for each lane. A key holds an entry's code, its number in the node and its signed
count, so sorting the keys puts the entries in order. A sweep down the matrix then moves one entry left in eight
lanes at once. It scores the cuts in float32, and any that float32 cannot tell apart are scored again in float64.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Int32s, int64, uint64
from ...compiler.machine import choose, tail, trailing_zeros
from ..lanes import LANES, four_from
from .codes import ByteCodes
from .entries import ClassCounts, eight_lanes
from .networks import MAX_ROWS, WIDTH, sort_columns

NO_CUT = -1.0
_NO_ENTRY = -1 << 16  # The key that fills up a lane. It has the highest code, and a count of 0.
EXACT_TOTAL = 32  # Up to this, float32 gives two gains the same value only if they are equal.
_NEARLY_ONE = np.float32(1 - 2.0**-20)  # Rounding cannot take the best gain below this share of the highest.


class BatchShape(NamedTuple):
    size: int  # The rows of keys.
    step: int  # The distance between two rows.


@subroutine
def shape_batch(size: int, n_lanes: int) -> BatchShape:
    """The step is an odd number of vectors, so that a lane spreads over the cache."""
    return BatchShape(size, (n_lanes + LANES + WIDTH - 1 >> 3 | 1) * WIDTH)


class LaneSweeps(NamedTuple):
    # For each lane:
    columns: Array
    totals: Int32s  # The node's count.
    balances: Int32s  # Its count of the second class, less that of the first.
    top_gains: Array
    # For each lane and row:
    keys: Array
    gains: Array  # Of the cut after the key, or NO_CUT.
    sums: Int32s  # To the left of that cut: the balance, above the total.
    low_keys: Int32s  # For each entry of one node, its key without a code.

    @classmethod
    def allocate(cls, n_lanes: int, n_keys: int) -> "LaneSweeps":
        size = n_lanes + 2 * WIDTH
        by_node = scratch(size, np.int32), scratch(size, np.int32)
        by_lane = scratch(size, np.uint8), *by_node, scratch(size, np.float32)
        by_key = scratch(n_keys, np.uint32), scratch(n_keys, np.float32), scratch(n_keys, np.int32)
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
            simd.store(self.balances, lane, simd.splat(np.int32(2 * counts.second - counts.total), LANES))
            columns = four_from(self.columns, lane)
            masks = simd.convert(codes.masks(simd.load(self.columns, lane, LANES)), np.int32) << 16
            for i in range(shape.size):
                own = simd.convert(codes.read_four(entries[uint64(i)], columns), np.int32) << 16 & masks
                simd.store(self.keys, i * shape.step + lane, own | self.low_keys[uint64(i)])

    @subroutine
    def score_cuts(self, n_lanes: int, min_leaf: int, shape: BatchShape) -> None:
        for lane in range(0, n_lanes, WIDTH):
            sort_columns(self.keys, lane, shape.step, shape.size)
            self._sweep(lane, min_leaf, shape)

    @subroutine
    def _sweep(self, lane: int, min_leaf: int, shape: BatchShape) -> None:
        total, balance = simd.load(self.totals, lane, WIDTH), simd.load(self.balances, lane, WIDTH)
        keys, top_gains = simd.load(self.keys, lane, WIDTH), simd.splat(np.float32(NO_CUT), WIDTH)
        left_total = left_balance = simd.splat(np.int32(0), WIDTH)
        for rank in range(shape.size - 1):
            at = rank * shape.step + lane
            counts = simd.reinterpret(keys << 24, np.int32) >> 24
            left_total, left_balance = left_total + simd.maximum(counts, 0 - counts), left_balance + counts
            right_total = total - left_total
            excess = simd.convert(left_balance * total - left_total * balance, np.float32)
            gains = excess * excess / simd.convert(left_total * right_total, np.float32)
            following = simd.load(self.keys, at + shape.step, WIDTH)
            is_cut = ((following ^ keys) >> 16 != 0) & (simd.minimum(left_total, right_total) >= min_leaf)
            gains = simd.where(is_cut, gains, NO_CUT)
            simd.store(self.gains, at, gains)
            simd.store(self.sums, at, left_balance << 16 | left_total)
            keys, top_gains = following, simd.maximum(gains, top_gains)
        simd.store(self.top_gains, lane, top_gains)

    @subroutine
    def best_cut(self, lanes: tuple[int, int], counts: ClassCounts, shape: BatchShape) -> tuple[int, int]:
        """The lane and the rank of the key before the best cut of a node, or a rank of -1 if it has none.

        Among equal gains the first lane wins, and then the lowest cut. If none gains, the most even cut does.
        """
        tops = simd.splat(np.float32(NO_CUT), WIDTH)
        for first in range(lanes[0], lanes[1], WIDTH):
            own = simd.where(
                eight_lanes() < lanes[1] - first, simd.load(self.top_gains, first, WIDTH), NO_CUT
            )
            tops = simd.maximum(own, tops)
        top = simd.largest(tops)
        if top == NO_CUT:
            return 0, -1
        if counts.total > EXACT_TOTAL and top > 0:
            return self._best_in_float64(lanes, top * _NEARLY_ONE, counts, shape)
        lane, best = self._next_lane(lanes[0], top), 0
        if top == 0:
            return lane, self._most_even_cut(lane, counts, shape)
        for rank in range(shape.size - 2, -1, -1):
            best = choose(self.gains[uint64(rank * shape.step + lane)] >= top, rank, best)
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
    def _best_in_float64(
        self, lanes: tuple[int, int], enough: float, counts: ClassCounts, shape: BatchShape
    ) -> tuple[int, int]:
        best, to_beat = (0, 0), 0.0
        for first in range(lanes[0], lanes[1], WIDTH):
            near = simd.bits(
                (simd.load(self.top_gains, first, WIDTH) >= enough) & (eight_lanes() < lanes[1] - first)
            )
            while near:
                lane, near = first + trailing_zeros(near), near & near - 1
                for rank in range(shape.size - 1):
                    if self.gains[uint64(rank * shape.step + lane)] >= enough:
                        gain = counts.gain(self.left_of(lane, rank, shape))
                        if gain > to_beat:
                            best, to_beat = (lane, rank), gain + counts.tolerance()
        return best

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
        sums = int64(self.sums[uint64(rank * shape.step + lane)])
        return ClassCounts(sums & 0xFFFF, (sums & 0xFFFF) + (sums >> 16) >> 1)

    @subroutine
    def copy_in_order(
        self, lane: int, source: Int32s, target: Int32s, n_entries: int, shape: BatchShape
    ) -> None:
        keys = tail(self.keys, lane)
        for row in range(shape.size):  # The loop has the same length for all the nodes of a batch.
            rank = min(row, n_entries - 1)
            target[uint64(rank)] = source[uint64(keys[uint64(rank * shape.step)] >> 8 & 255)]
