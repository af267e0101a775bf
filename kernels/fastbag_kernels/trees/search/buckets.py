"""The search in large nodes, which uses a histogram to rule out most cuts.

A histogram over ranges of codes gives the gain at each bucket's edge, and a bound on the gains inside it. Only
the rows of buckets that could still hold the best cut are sorted and swept, so the result is exact.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, int64, uint64
from ...compiler.machine import trailing_zeros
from ...compiler.simd import Vector
from ..bag import PADDING, Bag
from ..buckets import Buckets, fit_buckets
from ..criteria import HistogramCriterion, NodeSummary
from ..lanes import LANES, MAX_BUCKETS, NO_GAIN, WIDE, lane_indices, repeated, zeros
from ..monotonic import constrain, directions_of
from ..sorting import LOW_HALF
from .splits import ColumnGroup, Split, is_heavy_enough
from .sweeps import SweepSearch
from .tile import Tile

MIN_BUCKETS = 8
MOST_SWEPT = 12  # The rows of a node that is swept whole.


class BucketSearch(NamedTuple):
    """Takes the place of a `SweepSearch`."""

    slots: Array  # For each entry of the tile, `4 * bucket + lane`.
    bounds: Floats  # For each slot, the bound on the gains inside its bucket.
    sweeps: SweepSearch

    @classmethod
    def allocate(cls, capacity: int) -> "BucketSearch":
        slots = scratch(LANES * (capacity + PADDING), np.uint16, zeros=False)
        return cls(slots, scratch(LANES * MAX_BUCKETS), SweepSearch.allocate(capacity))

    @subroutine
    def search(
        self,
        criterion: HistogramCriterion,
        node: NodeSummary,
        bag: Bag,
        tile: Tile,
        group: ColumnGroup,
        wanted: int,
        best: Split,
    ) -> Split:
        """Improve on `best` with any cut in the lanes whose bits are set in `wanted`."""
        n_rows, most = node.stop - node.start, max(criterion.count_buckets(node), MIN_BUCKETS)
        if n_rows <= MOST_SWEPT:
            return self.sweeps.search(criterion, node, bag, tile, group, wanted, best)
        buckets = fit_buckets(group.lowest, group.highest, group.modes, most, most)
        n_buckets = int64(simd.largest(buckets.find(group.highest))) + 1
        simd.store(tile.codes, LANES * n_rows, repeated(group.lowest))
        for place in range(0, LANES * n_rows, WIDE):
            numbers = buckets.repeated().find(simd.load(tile.codes, place, WIDE))
            simd.store(self.slots, place, numbers * LANES + simd.convert(repeated(lane_indices()), np.int32))
        state = criterion.fill_buckets(node, bag, self.slots, n_buckets)
        state, edge, top_bounds = self._scan(criterion, node, state, group, buckets, n_buckets)
        if edge.gain > best.gain + node.tolerance:
            best = edge

        # A bucket that is one code wide has no cut inside it. The lane with the highest bound is searched first,
        # since its result may rule out the others.
        top_bounds = simd.where(
            (buckets.shifts > 0) & ((wanted >> lane_indices() & 1) > 0), top_bounds, NO_GAIN
        )
        while simd.largest(top_bounds) > best.gain - 2 * node.tolerance:
            lane = trailing_zeros(simd.bits(top_bounds == simd.largest(top_bounds)))
            top_bounds = simd.where(lane_indices() == lane, NO_GAIN, top_bounds)
            n_words = self._collect(node, tile, group, lane, best.gain - 2 * node.tolerance)
            self.sweeps.sort(group, lane, n_words)
            best = self._sweep(criterion, node, bag, state, group, lane, n_words, best)
        return best

    @subroutine
    def _scan(
        self,
        criterion: HistogramCriterion,
        node: NodeSummary,
        state: Any,
        group: ColumnGroup,
        buckets: Buckets,
        n_buckets: int,
    ) -> tuple[Any, Split, Vector]:
        """Fill `bounds`. Returns the scan's last state, the best cut between two buckets, and each lane's top bound."""
        first, last = (
            simd.convert(buckets.find(group.lowest), np.int64),
            simd.convert(buckets.find(group.highest), np.int64),
        )
        mode_buckets = simd.convert(buckets.find(buckets.modes), np.int64)
        directions = directions_of(group.constraints, simd.load(group.columns, 0, LANES))
        top_gains = top_bounds = zeros() + NO_GAIN
        last_weight, best_buckets = zeros(), first
        for bucket in range(n_buckets):
            state, weight, gains, bounds = criterion.move_bucket_left(node, state, bucket)
            gains = constrain(group.constraints, directions, criterion, node, state, weight, gains)
            is_cut = (first <= bucket) & (last > bucket) & is_heavy_enough(node, group, weight, weight)
            gains = simd.where(is_cut, gains, NO_GAIN)
            has_cuts = (mode_buckets != bucket) & is_heavy_enough(node, group, last_weight, weight)
            bounds = simd.where(has_cuts, bounds, NO_GAIN)
            simd.store(self.bounds, LANES * bucket, bounds)
            best_buckets = simd.where(gains > top_gains + node.tolerance, bucket, best_buckets)
            top_gains, top_bounds, last_weight = (
                simd.maximum(gains, top_gains),
                simd.maximum(bounds, top_bounds),
                weight,
            )
        top = simd.largest(top_gains)
        lane = trailing_zeros(simd.bits(top_gains >= top - node.tolerance))
        cut = buckets.last_codes(simd.convert(best_buckets, np.int32))[lane]
        return state, Split(top, group.first_lane + lane, int64(cut)), top_bounds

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
                self.sweeps.words[uint64(n_words)] = (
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
        n_words: int,
        best: Split,
    ) -> Split:
        """Try each cut between two collected rows of one bucket."""
        first = 0
        while first < n_words:
            bucket, last = self._bucket_of(first, lane), first
            while last + 1 < n_words and self._bucket_of(last + 1, lane) == bucket:
                last += 1
            state = criterion.resume_sweep(node, scan, lane, bucket)
            best, first = (
                self.sweeps.sweep(criterion, node, bag, state, group, lane, (first, last), best),
                last + 1,
            )
        return best

    @subroutine
    def _bucket_of(self, word: int, lane: int) -> int:
        row = self.sweeps.words[uint64(word)] & LOW_HALF
        return int64(self.slots[uint64(LANES * row + lane)]) >> 2
