"""Scores every cut in the lanes of a batch. A lane is one column of one node.

`keys` is a matrix with a column for each lane. A key holds an entry's code above its number in the batch, so sorting
the keys puts the entries in order. A sweep down the matrix then moves one entry left in four lanes at once.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Int32s, int64, uint64
from ...compiler.machine import choose, tail
from ...compiler.simd import Vector
from ..batching.entries import eight_lanes
from ..batching.networks import MAX_ROWS, WIDTH, BatchShape, sort_columns
from ..lanes import LANES, NO_GAIN, four_from, zeros
from ..weights import right_weight
from .codes import RowCodes, lanes_of_chunk
from .samples import Samples, Summary, load_pairs

TAG_BITS = 10  # A tag says where an entry's pair of doubles is.
NO_ENTRY = (
    2**TAG_BITS - 1
)  # The tag of a key that fills up a lane. All its bits are set, so it is negative too.
MAX_ENTRIES = NO_ENTRY // 2 - LANES
MAX_CODE = 2 ** (31 - TAG_BITS) - 1


class LaneSweeps(NamedTuple):
    # For each entry:
    pairs: Floats  # Its weight, and that times its residual. Those of NO_ENTRY are zero.
    counts: Floats  # Its count, where `pairs` has its weight.
    tags: Int32s  # For each entry of one node, its key without a code.
    # For each lane:
    columns: Int32s
    total_weights: Floats
    total_counts: Floats
    top_gains: Floats
    # For each lane and row:
    keys: Array
    gains: Floats  # Of the cut after the key, or NO_GAIN.
    left_weights: Floats

    @classmethod
    def allocate(cls, n_lanes: int, n_keys: int) -> "LaneSweeps":
        size = n_lanes + 2 * WIDTH
        by_lane = scratch(size, np.int32), scratch(size), scratch(size), scratch(size)
        by_key = scratch(n_keys, np.uint32), scratch(n_keys, zeros=False), scratch(n_keys, zeros=False)
        return cls(
            scratch(NO_ENTRY + 2), scratch(NO_ENTRY + 2), scratch(MAX_ROWS, np.int32), *by_lane, *by_key
        )

    @subroutine
    def write_entries(
        self, samples: Samples, rows: Int32s, n_rows: int, size: int, summary: Summary, number: int
    ) -> float:
        """Write a node's entries from `number` on. Returns their sum of squares."""
        squares = zeros()
        for first in range(0, size, LANES):
            weights, residuals, own_squares, counts = samples.four_moments(rows, first, n_rows, summary)
            simd.store(
                self.pairs, 2 * (number + first), simd.shuffle(weights, residuals, (0, 4, 1, 5, 2, 6, 3, 7))
            )
            simd.store(
                self.counts, 2 * (number + first), simd.shuffle(counts, counts, (0, 0, 1, 1, 2, 2, 3, 3))
            )
            squares += own_squares
        return simd.total(squares)

    @subroutine
    def write_keys(
        self, codes: RowCodes, rows: Int32s, number: int, n_entries: int, selection: Int32s, shape: BatchShape
    ) -> None:
        """Fill the lanes of the node whose entries start at `number`, and perhaps a few after them."""
        for first in range(0, shape.size, WIDTH):
            places = eight_lanes() + first
            simd.store(self.tags, first, simd.where(places < n_entries, 2 * (places + number), -1))
        for chunk in range(codes.n_chunks):
            lane, picks = lanes_of_chunk(selection, chunk)
            for i in range(shape.size):
                own = simd.permute(codes.chunk_of(rows[uint64(i)], chunk), picks)
                simd.store(self.keys, i * shape.step + lane, own << TAG_BITS | self.tags[uint64(i)])

    @subroutine
    def write_totals(self, first_lane: int, stop: int, weight: float, count: float) -> None:
        for lane in range(first_lane, stop, WIDTH):
            simd.store(self.total_weights, lane, simd.splat(weight, WIDTH))
            simd.store(self.total_counts, lane, simd.splat(count, WIDTH))

    @subroutine
    def score_cuts(self, n_lanes: int, min_leaf: int, shape: BatchShape) -> None:
        for lane in range(0, n_lanes, WIDTH):
            sort_columns(self.keys, lane, shape.step, shape.size)
        for lane in range(0, n_lanes, LANES):
            if min_leaf > 1:
                self._sweep(lane, min_leaf, shape)
            else:
                self._sweep(lane, 1, shape)  # The constant removes the counts from this copy of the loop.

    @subroutine
    def _sweep(self, lane: int, min_leaf: int, shape: BatchShape) -> None:
        total, total_count = (
            simd.load(self.total_weights, lane, LANES),
            simd.load(self.total_counts, lane, LANES),
        )
        weight = residual = count = zeros()
        keys, top_gains = self._four_keys(lane), zeros() + NO_GAIN
        for rank in range(shape.size - 1):
            at = rank * shape.step + lane
            a, b, c, d = four_from(self.keys, at)
            tags = a & NO_ENTRY, b & NO_ENTRY, c & NO_ENTRY, d & NO_ENTRY
            weights, residuals = load_pairs(self.pairs, tags)
            weight, residual = weight + weights, residual + residuals
            following = self._four_keys(at + shape.step)
            is_cut = following > keys | NO_ENTRY
            if min_leaf > 1:
                count += load_pairs(self.counts, tags)[0]
                is_cut &= simd.minimum(count, total_count - count) >= min_leaf
            gains = simd.where(is_cut, residual * residual / (weight * right_weight(total, weight)), NO_GAIN)
            simd.store(self.gains, at, gains)
            simd.store(self.left_weights, at, weight)
            keys, top_gains = following, simd.maximum(gains, top_gains)
        simd.store(self.top_gains, lane, top_gains)

    @subroutine
    def _four_keys(self, first: int) -> Vector:
        return simd.convert(simd.reinterpret(simd.load(self.keys, first, LANES), np.int32), np.int64)

    @subroutine
    def lowest_cut(self, lane: int, enough: float, shape: BatchShape) -> int:
        """The rank of the key before the first cut of a lane that has such a gain."""
        best = 0
        for rank in range(shape.size - 2, -1, -1):
            best = choose(self.gains[uint64(rank * shape.step + lane)] >= enough, rank, best)
        return best

    @subroutine
    def most_even_cut(self, lane: int, shape: BatchShape) -> int:
        best, least, count = 0, np.inf, 0.0
        for rank in range(shape.size - 1):
            at = uint64(rank * shape.step + lane)
            count += self.counts[uint64(self.keys[at] & NO_ENTRY)]
            excess = abs(2 * count - self.total_counts[uint64(lane)])
            if excess < least and self.gains[at] > NO_GAIN:
                best, least = rank, excess
        return best

    @subroutine
    def code_at(self, lane: int, rank: int, shape: BatchShape) -> int:
        return int64(self.keys[uint64(rank * shape.step + lane)]) >> TAG_BITS

    @subroutine
    def copy_in_order(
        self, lane: int, source: Int32s, target: Int32s, n_entries: int, shape: BatchShape
    ) -> None:
        keys = tail(self.keys, lane)
        for row in range(shape.size):  # The loop has the same length for all the nodes of a batch.
            rank = min(row, n_entries - 1)
            target[uint64(rank)] = source[uint64(keys[uint64(rank * shape.step)] & NO_ENTRY) >> uint64(1)]
