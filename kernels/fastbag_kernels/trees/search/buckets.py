"""The search in large nodes, which uses a histogram to rule out most cuts.

A histogram over ranges of codes gives the gain at each bucket's edge, and a bound on the gains inside it. Only
the rows of buckets that could still hold the best cut are sorted and swept, so the result is exact.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Ints, int64, uint64
from ...compiler.machine import leading_zeros, trailing_zeros
from ...compiler.simd import Vector
from ..bag import PADDING, Bag
from ..criteria import HistogramCriterion, NodeSummary
from ..lanes import LANES, MAX_BUCKETS, NO_GAIN, WIDE, lane_indices, repeated, zeros
from ..monotonic import allows_sweep, constrain, directions_of
from ..sorting import LOW_HALF, Sorter
from .splits import Candidates, ColumnGroup, Split, is_better, is_heavy_enough
from .tile import Tile

MIN_BUCKETS = 8
# Buckets cost about as much as two direct passes over the node's rows, and 70 rows more.
PASSES_FOR_BUCKETS, ROWS_FOR_BUCKETS = 2, 70


@subroutine
def shifts_to_fit(spans: Vector, n_buckets: int) -> Vector:
    """For each lane, the least shift that brings its span under `n_buckets`."""
    exponents = simd.reinterpret(simd.convert(spans | 1, np.float64), np.int64) >> 52
    shifts = simd.maximum(simd.convert(exponents, np.int32) - (1023 + 63 - leading_zeros(n_buckets)), 0)
    return shifts + simd.convert(spans >> shifts >= n_buckets, np.int32)


class BucketSearch(NamedTuple):
    """Scratch for the search."""

    slots: Array  # For each entry of the tile, `4 * bucket + lane`.
    bounds: Floats  # For each slot, the bound on the gains inside its bucket.
    words: Ints
    sorter: Sorter

    @classmethod
    def allocate(cls, capacity: int) -> "BucketSearch":
        slots = scratch(LANES * (capacity + PADDING), np.uint16, zeros=False)
        words = scratch(capacity + 1, np.int64, zeros=False)
        return cls(slots, scratch(LANES * MAX_BUCKETS), words, Sorter.allocate(capacity))

    @subroutine
    def is_faster(self, n_passes: int, n_rows: int, n_columns: int) -> bool:
        """Whether it beats a direct search that takes `n_passes`."""
        return n_passes * n_rows > PASSES_FOR_BUCKETS * n_rows + ROWS_FOR_BUCKETS

    @subroutine
    def search(
        self,
        criterion: HistogramCriterion,
        node: NodeSummary,
        bag: Bag,
        tile: Tile,
        group: ColumnGroup,
        wanted: int,
        edges: Candidates,
        best: Split,
    ) -> Split:
        """Improve on `best` with any cut in the lanes whose bits are set in `wanted`."""
        spans = group.highest - group.lowest
        shifts = shifts_to_fit(spans, min(max(criterion.count_buckets(node), MIN_BUCKETS), MAX_BUCKETS))
        n_buckets = int64(simd.largest(spans >> shifts)) + 1
        simd.store(tile.codes, LANES * (node.stop - node.start), repeated(group.lowest))
        for row in range(0, node.stop - node.start, 4):
            buckets = (simd.load(tile.codes, LANES * row, WIDE) - repeated(group.lowest)) >> repeated(shifts)
            simd.store(
                self.slots, LANES * row, buckets * LANES + simd.convert(repeated(lane_indices()), np.int32)
            )
        state = criterion.fill_buckets(node, bag, self.slots, n_buckets)

        widths, highest = simd.convert(1 << shifts, np.float64), simd.convert(group.highest, np.float64)
        cuts, last_weight = simd.convert(group.lowest - 1, np.float64), zeros()
        top_gains = top_bounds = zeros() + NO_GAIN
        directions = directions_of(group.constraints, simd.load(group.columns, 0, LANES))
        for bucket in range(n_buckets):
            state, weight, gains, bounds = criterion.move_bucket_left(node, state, bucket)
            gains = constrain(group.constraints, directions, criterion, node, state, weight, gains)
            cuts += widths
            gains = simd.where(
                (cuts < highest) & is_heavy_enough(node, group, weight, weight), gains, NO_GAIN
            )
            bounds = simd.where(is_heavy_enough(node, group, last_weight, weight), bounds, NO_GAIN)
            simd.store(edges.cuts, LANES * bucket, cuts)
            simd.store(edges.gains, LANES * bucket, gains)
            simd.store(self.bounds, LANES * bucket, bounds)
            top_gains, top_bounds, last_weight = (
                simd.maximum(gains, top_gains),
                simd.maximum(bounds, top_bounds),
                weight,
            )
        best = edges.improve(node, group, n_buckets, top_gains, best)

        # A bucket that is one code wide has no cut inside it. The lane with the highest bound is searched first,
        # since its result may rule out the others.
        top_bounds = simd.where((shifts > 0) & ((wanted >> lane_indices() & 1) > 0), top_bounds, NO_GAIN)
        while simd.largest(top_bounds) > best.gain - 2 * node.tolerance:
            lane = trailing_zeros(simd.bits(top_bounds == simd.largest(top_bounds)))
            top_bounds = simd.where(lane_indices() == lane, NO_GAIN, top_bounds)
            n_words = self._collect(node, tile, group, lane, best.gain - 2 * node.tolerance)
            self.sorter.sort(self.words[:n_words], 64 - leading_zeros(int64(spans[lane])))
            best = self._sweep(criterion, node, bag, state, group, lane, int64(shifts[lane]), n_words, best)
        return best

    @subroutine
    def _collect(self, node: NodeSummary, tile: Tile, group: ColumnGroup, lane: int, min_bound: float) -> int:
        """List the rows in buckets whose bound is above `min_bound`, with their codes counted from the lowest."""
        n_rows, n_words, slots, lowest = node.stop - node.start, 0, self.slots[lane:], group.lowest[lane]
        for block in range(0, n_rows, 60):
            n_in_block, mask = min(n_rows - block, 60), 0
            for row in range(0, n_in_block, 4):
                at = LANES * (block + row)
                a, b, c, d = (
                    slots[uint64(at)],
                    slots[uint64(at + 4)],
                    slots[uint64(at + 8)],
                    slots[uint64(at + 12)],
                )
                mask |= (
                    simd.bits(
                        simd.lanes((self.bounds[a], self.bounds[b], self.bounds[c], self.bounds[d]))
                        > min_bound
                    )
                    << row
                )
            mask &= (1 << n_in_block) - 1
            while mask:
                row = block + trailing_zeros(mask)
                self.words[uint64(n_words)] = (
                    int64(tile.codes[uint64(LANES * row + lane)] - lowest) << 32 | row
                )
                n_words, mask = n_words + 1, mask & mask - 1
        return n_words

    @subroutine
    def _sweep(
        self,
        criterion: HistogramCriterion,
        node: NodeSummary,
        bag: Bag,
        scan: Any,
        group: ColumnGroup,
        lane: int,
        shift: int,
        n_words: int,
        best: Split,
    ) -> Split:
        """Try each cut between two collected rows of one bucket."""
        words, lowest = self.words, int64(group.lowest[lane])
        words[n_words] = -1
        i = 0
        while i < n_words:
            bucket = words[uint64(i)] >> 32 + shift
            state = criterion.resume_sweep(node, scan, lane, bucket)
            while words[uint64(i + 1)] >> 32 + shift == bucket:
                word = words[uint64(i)]
                i += 1
                state, weight, gain = criterion.move_row_left(node, bag, state, word & LOW_HALF)
                split = Split(gain, group.first_lane + lane, lowest + (word >> 32))
                if (
                    is_better(split, best, node.tolerance)
                    and word ^ words[uint64(i)] > LOW_HALF
                    and is_heavy_enough(node, group, weight, weight)
                    and allows_sweep(
                        group.constraints, group.columns[lane], 1, criterion, node, state, weight
                    )
                ):
                    best = split
            i += 1
        return best
