"""The search in a large node.

A histogram gives the gain at each bucket's edge, and a bound on the gains inside it. Only the entries of buckets
that could still hold the best cut are sorted and swept, so the result is exact.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Floats, Int32s, Ints, int64, uint64
from ...compiler.machine import leading_zeros, tail
from ...compiler.simd import Vector
from ..batching.entries import PADDING, append_chosen, eight_lanes, partition
from ..buckets import are_among
from ..lanes import LANES, MAX_BUCKETS, NO_GAIN, lane_indices, transposed, zeros
from ..sorting import LOW_HALF, Sorter
from ..weights import SMALLEST_SHARE
from .features import find_at_least, largest_of
from .histograms import BUCKET, CELL, Histograms
from .pending import Division, GrowingTree, PendingNode
from .samples import COUNT, RESIDUAL, SQUARES, WEIGHT, Summary

NO_COLUMN = -1


class NodeSums(NamedTuple):
    """A node whose histograms hold moments about the mean of `basis`, which is its own or an ancestor's."""

    basis: Summary
    weight: float
    n_samples: float
    drift: float  # The node's mean, measured from that one.
    squares: float  # About its own mean.
    tolerance: float
    min_leaf: float

    @subroutine
    def sides(self, weight: Vector) -> tuple[Vector, Vector]:
        """The children's weights, given the left one's. They are positive even where subtraction gives zero."""
        least = self.weight * SMALLEST_SHARE
        return simd.maximum(weight, least), simd.maximum(self.weight - weight, least)


@subroutine
def sum_up(basis: Summary, moments: Vector, min_leaf: int) -> NodeSums:
    weight = moments[WEIGHT]
    drift = moments[RESIDUAL] / weight
    squares = moments[SQUARES] - drift * moments[RESIDUAL]
    tolerance = basis.tolerance(max(squares, 0.0), weight)
    return NodeSums(basis, weight, moments[COUNT], drift, squares, tolerance, np.float64(min_leaf))


class ColumnCodes(NamedTuple):
    """A copy of one column, for the entries of a node."""

    codes: Int32s

    @subroutine
    def read(self, tree: GrowingTree, rows: Int32s, n_rows: int, column: int) -> tuple[int, int]:
        """Returns the lowest and the highest code."""
        tree.codes.read_column(rows, n_rows, column, tree.ranks, self.codes)
        lowest = highest = simd.splat(self.codes[0], 8)
        simd.store(self.codes, n_rows, lowest)
        for first in range(0, n_rows, 8):
            lowest, highest = (
                simd.minimum(lowest, self.eight_from(first)),
                simd.maximum(highest, self.eight_from(first)),
            )
        return int64(simd.smallest(lowest)), int64(simd.largest(highest))

    @subroutine
    def eight_from(self, first: int) -> Vector:
        return simd.load(self.codes, first, 8)


class HistogramSearch(NamedTuple):
    """Scratch for one thread."""

    histograms: Histograms
    bounds: Floats  # For each cell, on the gains inside its bucket.
    # For each lane:
    top_bounds: Floats
    gains: Floats  # Of its best cut so far.
    cuts: Int32s
    left_weights: Floats
    # For each entry of the node:
    column: ColumnCodes
    words: Ints  # If it is to be swept, its code above its number in the node.
    buckets: Int32s  # Its bucket in one lane. A partition uses this as scratch.
    sorter: Sorter
    closed_before: Floats  # For each bucket of one lane, the moments of the earlier ones that are not swept.

    @classmethod
    def allocate(cls, n_rows: int, n_chunks: int, n_tried: int) -> "HistogramSearch":
        histograms, size = Histograms.allocate(n_rows, n_chunks, n_tried), n_tried + LANES
        return cls(
            histograms,
            scratch(len(histograms.cells) // CELL, zeros=False),
            scratch(size),
            scratch(size),
            scratch(size, np.int32),
            scratch(size),
            ColumnCodes(scratch(n_rows + PADDING, np.int32, zeros=False)),
            scratch(n_rows + PADDING, np.int64, zeros=False),
            scratch(n_rows + PADDING, np.int32, zeros=False),
            Sorter.allocate(n_rows),
            scratch(CELL * MAX_BUCKETS),
        )

    @subroutine
    def divide(self, tree: GrowingTree, node: PendingNode, sums: NodeSums, n_lanes: int) -> Division:
        """Partition a node's entries at its best cut. The column is NO_COLUMN if no cut is allowed."""
        histograms, rows, n_rows = self.histograms, tail(tree.entries, node.start), node.size()
        for lane in range(0, n_lanes, LANES):
            if simd.bits((histograms.four_lanes(lane).shifts > 0) & (lane_indices() < n_lanes - lane)):
                self._scan(sums, lane, True)
            else:
                self._scan(sums, lane, False)
        # The lane with the highest bound is searched first, since its result may rule out the others.
        top, lane_read, lowest, highest = largest_of(self.gains, 0, n_lanes), -1, 0, 0
        bound = largest_of(self.top_bounds, 0, n_lanes)
        while bound > top - 2 * sums.tolerance:
            lane_read = find_at_least(self.top_bounds, 0, n_lanes, bound)[1]
            lowest, highest = self.column.read(tree, rows, n_rows, int64(histograms.columns[lane_read]))
            n_words = self._collect(n_rows, lane_read, lowest, top - 2 * sums.tolerance)
            self.sorter.sort(self.words[:n_words], 64 - leading_zeros(highest - lowest))
            self._sweep(tree, rows, sums, lane_read, lowest, n_words)
            top, self.top_bounds[lane_read] = max(top, self.gains[lane_read]), NO_GAIN
            bound = largest_of(self.top_bounds, 0, n_lanes)
        if top == NO_GAIN:
            return Division(NO_COLUMN, 0, (0, 0), 0, 0, 0.0, 0.0)

        enough = top - sums.tolerance
        lane = tree.sampler.first_drawn(
            tree.codes, tree.features, node.key, histograms.selection, self.gains, n_lanes, enough
        )
        column = int64(histograms.columns[lane])
        if lane != lane_read:
            lowest, highest = self.column.read(tree, rows, n_rows, column)
        if enough <= 0:
            self._cut_most_evenly(tree, rows, n_rows, sums, lane)
        n_left, below, above = partition(rows, n_rows, self.column, int64(self.cuts[lane]), self.buckets)
        return Division(column, n_left, (below, above), lowest, highest, self.left_weights[lane], sums.weight)

    @subroutine
    def _scan(self, sums: NodeSums, lane: int, has_insides: bool) -> None:
        """Find the best edge in each of four lanes, and bound the buckets' insides if the constant says so."""
        histograms, buckets = self.histograms, self.histograms.four_lanes(lane)
        first, mode_buckets = (
            int64(histograms.starts[lane]),
            simd.convert(buckets.find(buckets.modes), np.int64),
        )
        weight = residual = count = left_gain = best_weight = zeros()
        top_gains = top_bounds = zeros() + NO_GAIN
        best_buckets, scale = simd.splat(0, LANES), zeros() + 1 / (sums.weight * sums.weight * SMALLEST_SHARE)
        for bucket in range(histograms.count_buckets(lane)):
            place, cells = first + BUCKET * bucket, histograms.cells
            own_weight, offsets, squares, own_count = transposed(
                simd.load(cells, place, CELL),
                simd.load(cells, place + CELL, CELL),
                simd.load(cells, place + 2 * CELL, CELL),
                simd.load(cells, place + 3 * CELL, CELL),
            )
            own_residual, last_residual, last_scale = offsets - own_weight * sums.drift, residual, scale
            weight, residual, count = weight + own_weight, residual + own_residual, count + own_count
            left, right = sums.sides(weight)
            scale = 1.0 / (left * right)
            gains = residual * residual * scale
            if has_insides:
                squares += sums.tolerance * sums.weight  # This covers the rounding of the differences below.
                # S strays no further than this from the line between the edges, and the gain is convex.
                furthest = 0.5 * simd.sqrt(simd.maximum(squares * own_weight - offsets * offsets, 0.0))
                before, after = abs(last_residual) + furthest, abs(residual) + furthest
                by_edges = simd.maximum(before * before * last_scale, after * after * scale)
                # Nor does a cut gain more than giving each of the bucket's rows a leaf, and each side of it one.
                squares -= (offsets + own_residual) * sums.drift
                bounds = simd.minimum(by_edges, (left_gain + squares + gains * left) * (1 / sums.weight))
                bounds = simd.where((own_count > 1.0) & (mode_buckets != bucket), bounds, NO_GAIN)
                simd.store(self.bounds, place >> 2, bounds)
                top_bounds, left_gain = simd.maximum(bounds, top_bounds), gains * right
            gains = simd.where(simd.minimum(count, sums.n_samples - count) >= sums.min_leaf, gains, NO_GAIN)
            is_better = gains > top_gains + sums.tolerance
            best_buckets, best_weight = (
                simd.where(is_better, bucket, best_buckets),
                simd.where(is_better, weight, best_weight),
            )
            top_gains = simd.maximum(gains, top_gains)
        simd.store(self.gains, lane, top_gains)
        simd.store(self.cuts, lane, buckets.last_codes(simd.convert(best_buckets, np.int32)))
        simd.store(self.left_weights, lane, best_weight)
        simd.store(self.top_bounds, lane, simd.where(buckets.shifts > 0, top_bounds, NO_GAIN))

    @subroutine
    def _collect(self, n_entries: int, lane: int, lowest: int, enough: float) -> int:
        """Make a word for each entry in a bucket of the lane whose bound is above `enough`. Returns their number."""
        histograms, closed = self.histograms, zeros()
        bounds, open_buckets = (
            tail(self.bounds, int64(histograms.starts[lane]) >> 2),
            simd.splat(np.int32(0), 8),
        )
        n_buckets = histograms.count_buckets(lane)
        for first in range(0, n_buckets, 32):
            word = 0
            for bucket in range(first, min(first + 32, n_buckets)):
                is_open = simd.splat(bounds[uint64(LANES * bucket)], CELL) > enough
                word |= (simd.bits(is_open) & 1) << bucket - first
                simd.store(self.closed_before, CELL * bucket, closed)
                closed += simd.where(is_open, 0.0, histograms.cell(lane, bucket))
            open_buckets = simd.where(eight_lanes() == first >> 5, word, open_buckets)
        buckets, n_words = histograms.one_lane(lane), 0
        for first in range(0, n_entries, 8):
            numbers = buckets.find(self.column.eight_from(first))
            simd.store(self.buckets, first, numbers)
            chosen = simd.bits(are_among(numbers, open_buckets) & (eight_lanes() < n_entries - first))
            n_words = append_chosen(self.words, n_words, eight_lanes() + first, chosen)
        for i in range(n_words):
            self.words[i] |= int64(self.column.codes[uint64(self.words[i])]) - lowest << 32
        return n_words

    @subroutine
    def _sweep(
        self, tree: GrowingTree, rows: Int32s, sums: NodeSums, lane: int, lowest: int, n_words: int
    ) -> None:
        """Improve on a lane's best cut with any between two of the sorted words."""
        words, top, cut, swept = self.words, self.gains[lane], int64(self.cuts[lane]), zeros()
        for i in range(n_words - 1):
            number = uint64(words[i] & LOW_HALF)
            swept += tree.samples.moments_of(int64(rows[number]), sums.basis)
            if words[i] ^ words[i + 1] <= LOW_HALF:
                continue
            moments = swept + simd.load(self.closed_before, CELL * int64(self.buckets[number]), CELL)
            residual, (left, right) = moments[RESIDUAL] - moments[WEIGHT] * sums.drift, sums.sides(moments)
            gain, code = residual * residual / (left[WEIGHT] * right[WEIGHT]), lowest + (words[i] >> 32)
            if (
                gain >= top - sums.tolerance
                and (gain > top + sums.tolerance or code < cut)
                and sums.min_leaf <= moments[COUNT] <= sums.n_samples - sums.min_leaf
            ):
                top, cut, self.left_weights[lane] = gain, code, moments[WEIGHT]
        self.gains[lane], self.cuts[lane] = top, cut

    @subroutine
    def _cut_most_evenly(
        self, tree: GrowingTree, rows: Int32s, n_rows: int, sums: NodeSums, lane: int
    ) -> None:
        """Move a lane's cut to where `halve_if_no_gain` would. The lane's column must have been read."""
        words, moments, least = self.words, zeros(), np.inf
        for number in range(n_rows):
            words[number] = int64(self.column.codes[number]) << 32 | number
        self.sorter.sort(words[:n_rows], 31)
        for i in range(n_rows - 1):
            moments += tree.samples.moments_of(int64(rows[uint64(words[i] & LOW_HALF)]), sums.basis)
            excess = abs(2 * moments[COUNT] - sums.n_samples)
            if excess < least and words[i] ^ words[i + 1] > LOW_HALF:
                least, self.cuts[lane], self.left_weights[lane] = excess, words[i] >> 32, moments[WEIGHT]
