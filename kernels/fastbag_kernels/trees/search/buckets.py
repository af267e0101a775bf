"""The search in large nodes: bound and refine.

A histogram over ranges of codes gives the gain at each bucket's edge, and a bound on the gains inside it.
Only the rows of buckets that could still win are sorted and swept, so the result is exact.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Ints, int64, uint64
from ...compiler.machine import leading_zeros, trailing_zeros
from ...compiler.simd import Vector
from ..bag import PADDING, Bag
from ..criteria import Criterion, Summary
from ..lanes import LANES, MOST_BUCKETS, NO_GAIN, WIDE, numbered, repeated, zeros
from ..sorting import LOW_HALF, Sorter
from .splits import Candidates, Quad, Split, is_better, is_heavy_enough
from .tile import Tile

FEWEST_BUCKETS = 8


@subroutine
def _shifts_to_fit(spans: Vector, n_buckets: int) -> Vector:
    """For each lane, the least shift that brings its span under `n_buckets`."""
    exponents = simd.reinterpret(simd.convert(spans | 1, np.float64), np.int64) >> 52
    shifts = simd.maximum(simd.convert(exponents, np.int32) - (1023 + 63 - leading_zeros(n_buckets)), 0)
    return shifts + simd.convert(spans >> shifts >= n_buckets, np.int32)


class Buckets(NamedTuple):
    """Scratch for the search."""

    slots: Array  # For each entry of the tile, `4 * bucket + lane`.
    bounds: Floats  # For each slot.
    words: Ints
    sorter: Sorter

    @classmethod
    def allocate(cls, capacity: int) -> "Buckets":
        slots = scratch(LANES * (capacity + PADDING), np.uint16, zeros=False)
        words = scratch(capacity + 1, np.int64, zeros=False)
        return cls(slots, scratch(LANES * MOST_BUCKETS), words, Sorter.allocate(capacity))

    @subroutine
    def search(
        self,
        criterion: Criterion,
        node: Summary,
        bag: Bag,
        tile: Tile,
        quad: Quad,
        wanted: int,
        edges: Candidates,
        best: Split,
    ) -> Split:
        """Improve on `best` with any cut in the lanes whose bits are set in `wanted`."""
        spans = quad.highest - quad.lowest
        shifts = _shifts_to_fit(spans, min(max(criterion.count_buckets(node), FEWEST_BUCKETS), MOST_BUCKETS))
        n_buckets = int64(simd.largest(spans >> shifts)) + 1
        simd.store(tile.codes, LANES * (node.stop - node.start), repeated(quad.lowest))
        for row in range(0, node.stop - node.start, 4):
            buckets = (simd.load(tile.codes, LANES * row, WIDE) - repeated(quad.lowest)) >> repeated(shifts)
            simd.store(
                self.slots, LANES * row, buckets * LANES + simd.convert(repeated(numbered()), np.int32)
            )
        state = criterion.fill_buckets(node, bag, self.slots, n_buckets)

        widths, highest = simd.convert(1 << shifts, np.float64), simd.convert(quad.highest, np.float64)
        cuts, last_weight = simd.convert(quad.lowest - 1, np.float64), zeros()
        tops = top_bounds = zeros() + NO_GAIN
        for bucket in range(n_buckets):
            state, weight, gains, bounds = criterion.pass_bucket(node, state, bucket)
            cuts += widths
            gains = simd.where((cuts < highest) & is_heavy_enough(node, quad, weight, weight), gains, NO_GAIN)
            bounds = simd.where(is_heavy_enough(node, quad, last_weight, weight), bounds, NO_GAIN)
            simd.store(edges.cuts, LANES * bucket, cuts)
            simd.store(edges.gains, LANES * bucket, gains)
            simd.store(self.bounds, LANES * bucket, bounds)
            tops, top_bounds, last_weight = (
                simd.maximum(gains, tops),
                simd.maximum(bounds, top_bounds),
                weight,
            )
        best = edges.improve(node, quad, n_buckets, tops, best)

        # A bucket one code wide has no inside. The likeliest lane goes first, to rule out the others.
        top_bounds = simd.where((shifts > 0) & ((wanted >> numbered() & 1) > 0), top_bounds, NO_GAIN)
        while simd.largest(top_bounds) > best.gain - 2 * node.tolerance:
            lane = trailing_zeros(simd.bits(top_bounds == simd.largest(top_bounds)))
            top_bounds = simd.where(numbered() == lane, NO_GAIN, top_bounds)
            n_words = self._collect(node, tile, quad, lane, best.gain - 2 * node.tolerance)
            self.sorter.sort(self.words[:n_words], 64 - leading_zeros(int64(spans[lane])))
            best = self._sweep(criterion, node, bag, state, quad, lane, int64(shifts[lane]), n_words, best)
        return best

    @subroutine
    def _collect(self, node: Summary, tile: Tile, quad: Quad, lane: int, bar: float) -> int:
        """List the rows in buckets whose bound is above `bar`, with their codes from the lowest."""
        n_rows, n_words, slots, lowest = node.stop - node.start, 0, self.slots[lane:], quad.lowest[lane]
        for block in range(0, n_rows, 60):
            n_in_block, marked = min(n_rows - block, 60), 0
            for row in range(0, n_in_block, 4):
                at = LANES * (block + row)
                a, b, c, d = (
                    slots[uint64(at)],
                    slots[uint64(at + 4)],
                    slots[uint64(at + 8)],
                    slots[uint64(at + 12)],
                )
                marked |= (
                    simd.bits(
                        simd.lanes((self.bounds[a], self.bounds[b], self.bounds[c], self.bounds[d])) > bar
                    )
                    << row
                )
            marked &= (1 << n_in_block) - 1
            while marked:
                row = block + trailing_zeros(marked)
                self.words[uint64(n_words)] = (
                    int64(tile.codes[uint64(LANES * row + lane)] - lowest) << 32 | row
                )
                n_words, marked = n_words + 1, marked & marked - 1
        return n_words

    @subroutine
    def _sweep(
        self,
        criterion: Criterion,
        node: Summary,
        bag: Bag,
        scan: Any,
        quad: Quad,
        lane: int,
        shift: int,
        n_words: int,
        best: Split,
    ) -> Split:
        """Try each cut between two collected rows of one bucket."""
        words, lowest = self.words, int64(quad.lowest[lane])
        words[n_words] = -1
        i = 0
        while i < n_words:
            bucket = words[uint64(i)] >> 32 + shift
            state = criterion.resume(node, scan, lane, bucket)
            while words[uint64(i + 1)] >> 32 + shift == bucket:
                word = words[uint64(i)]
                i += 1
                state, weight, gain = criterion.pass_row(node, bag, state, word & LOW_HALF)
                split = Split(gain, quad.first_lane + lane, lowest + (word >> 32))
                if (
                    is_better(node, split, best)
                    and word ^ words[uint64(i)] > LOW_HALF
                    and is_heavy_enough(node, quad, weight, weight)
                ):
                    best = split
            i += 1
        return best
