"""Squared error. On a 0/1 target it ranks splits exactly as the Gini index does, so it serves that too.

With residuals from the node's mean, a left side of weight W and weighted residual S, out of a total weight
T, gains S²/W + S²/(T - W).
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, int64, uint64
from ...compiler.simd import Vector
from ..bag import PADDING, Bag
from ..cuts import Cuts
from ..lanes import (
    LANES,
    MAX_BUCKETS,
    lane_indices,
    repeated,
    slot,
    slots_of,
    transposed,
    zeros,
)
from ..weights import find_origin, right_weight

ROWS_PER_BUCKET = 2


class MeanSummary(NamedTuple):
    start: int
    stop: int
    weight: float
    is_pure: bool
    impurity: float
    tolerance: float
    mean: float


class MeanScan(NamedTuple):
    """The split after the last bucket passed."""

    weight: Vector
    residual: Vector
    scale: Vector  # 1 / (W (T - W))
    left_gain: Vector  # S² / W


@subroutine
def _gain(node: MeanSummary, weight: Vector, residual: Vector) -> Vector:
    return residual * residual * node.weight / (weight * right_weight(node.weight, weight))


@subroutine
def _sum_offsets(bag: Bag, start: int, stop: int, origin: float) -> tuple[float, float, bool]:
    """A node's weight, its weighted sum of targets measured from `origin`, and whether any differs from that."""
    weights, sums, differing = zeros(), zeros(), 0
    for first in range(start, stop, LANES):
        inside = lane_indices() < stop - first
        weight = simd.where(inside, simd.load(bag.weights, first, LANES), 0.0)
        offset = simd.load(bag.targets, first, LANES) - origin
        weights += weight
        sums += weight * offset
        differing |= simd.bits(inside & (offset != 0.0))
    return simd.total(weights), simd.total(sums), differing != 0


@subroutine
def tolerance(squares: float, weight: float, largest_square: float) -> float:
    """A bound on the rounding error of a gain.

    The second term allows for a light row that is alone on the right, whose weight is found by subtraction.
    """
    return 2.0**-42 * squares + min(2.0**-49 * weight * largest_square, 2.0**-30 * squares)


class SquaredError(NamedTuple):
    """Trusts that squares of sums of the targets neither overflow nor vanish."""

    moments: Floats  # For each row of the node, with weight w and residual r: w, wr, |wr| and wr².
    buckets: Floats  # Their sums for each slot. Zero between uses.
    before: Floats  # W and S before each bucket.
    unit: float  # What a leaf's mean is multiplied by.
    has_classes: bool

    @classmethod
    def allocate(cls, capacity: int, unit: float, has_classes: bool) -> "SquaredError":
        n_slots = LANES * MAX_BUCKETS
        return cls(
            scratch(4 * (capacity + PADDING), zeros=False),
            scratch(4 * n_slots),
            scratch(2 * n_slots),
            unit,
            has_classes,
        )

    @subroutine
    def summarise(self, bag: Bag, start: int, stop: int) -> MeanSummary:
        # Measuring from one of the node's own targets keeps their precision however far they are from zero.
        origin = bag.targets[uint64(start)]
        if stop - start == 1:
            return MeanSummary(start, stop, bag.weights[uint64(start)], True, 0.0, 0.0, origin)
        total, offsets, differs = _sum_offsets(bag, start, stop, origin)
        if not differs:
            return MeanSummary(start, stop, total, True, 0.0, 0.0, origin)
        position = find_origin(bag, start, stop, total)
        if position > start:
            origin = bag.targets[uint64(position)]
            offsets = _sum_offsets(bag, start, stop, origin)[1]

        mean, squares, largest = offsets / total, zeros(), zeros()
        for first in range(start, stop, LANES):
            weight, offset = (
                simd.load(bag.weights, first, LANES),
                simd.load(bag.targets, first, LANES) - origin,
            )
            residual = simd.where(lane_indices() < stop - first, offset - mean, 0.0)
            weighted = weight * residual
            square = weighted * residual
            squares, largest = squares + square, simd.maximum(residual * residual, largest)
            rows = transposed(weight, weighted, abs(weighted), square)
            for row in range(LANES):
                simd.store(self.moments, 4 * (first - start + row), rows[row])
        impurity = simd.total(squares)
        rounding = tolerance(impurity, total, simd.largest(largest))
        # A class's share is one division of two counts, so it does not depend on which row comes first.
        mean = (origin * total + offsets) / total if self.has_classes else origin + mean
        return MeanSummary(start, stop, total, False, impurity, rounding, mean)

    @subroutine
    def leaf_value(self, node: MeanSummary, items: Array, n_items: int) -> tuple[float, int]:
        return node.mean * self.unit, n_items

    @subroutine
    def max_gain(self, node: MeanSummary, bag: Bag) -> float:
        if node.stop - node.start > 8:
            return node.impurity
        # No column orders the rows better than their targets do. With few rows, some column often does as well.
        cuts = simd.load(bag.targets, node.start, 8)
        weight = residual = simd.splat(0.0, 8)
        for row in range(node.stop - node.start):
            left = simd.where(cuts >= bag.targets[uint64(node.start + row)], 1.0, 0.0)
            weight = simd.exact_multiply_add(left, self.moments[4 * row], weight)
            residual = simd.exact_multiply_add(left, self.moments[4 * row + 1], residual)
        return simd.largest(simd.where(weight > 0.0, _gain(node, weight, residual), 0.0))

    @subroutine
    def gains_at(self, node: MeanSummary, bag: Bag, cuts: Cuts) -> tuple[Any, Vector, Vector]:
        weight = residual = cuts.zeros()
        for row in range(node.stop - node.start):
            left = cuts.goes_left(row)
            weight = simd.exact_multiply_add(left, self.moments[4 * row], weight)
            residual = simd.exact_multiply_add(left, self.moments[4 * row + 1], residual)
        return (weight, residual), weight, _gain(node, weight, residual)

    @subroutine
    def count_buckets(self, node: MeanSummary) -> int:
        return (node.stop - node.start) // ROWS_PER_BUCKET

    @subroutine
    def fill_buckets(self, node: MeanSummary, bag: Bag, slots: Array, n_buckets: int) -> MeanScan:
        next_slots = slots_of(slots, 0)
        for row in range(node.stop - node.start):
            word, next_slots = next_slots, slots_of(slots, row + 1)
            moments = simd.load(self.moments, 4 * row, 4)
            for lane in range(LANES):
                place = 4 * int64(slot(word, lane))
                simd.store(self.buckets, place, simd.load(self.buckets, place, 4) + moments)
        return MeanScan(zeros(), zeros(), zeros() + np.inf, zeros())

    @subroutine
    def move_bucket_left(
        self, node: MeanSummary, last: MeanScan, bucket: int
    ) -> tuple[MeanScan, Vector, Vector, Vector]:
        place, sums = 4 * LANES * bucket, self.buckets
        weight, residual, absolute_sum, squares = transposed(
            simd.load(sums, place, 4),
            simd.load(sums, place + 4, 4),
            simd.load(sums, place + 8, 4),
            simd.load(sums, place + 12, 4),
        )
        simd.store(sums, place, repeated(zeros()))
        simd.store(self.before, 2 * LANES * bucket, last.weight)
        simd.store(self.before, 2 * LANES * bucket + LANES, last.residual)

        weight, residual = weight + last.weight, residual + last.residual
        right = right_weight(node.weight, weight)
        scale = 1.0 / (weight * right)
        shared = residual * residual * scale

        # No split inside the bucket gains more than giving each of its rows a leaf, and each side of it one.
        by_squares = last.left_gain + squares + shared * weight
        # |S| is largest if all the rows of one sign come first, and W (T - W) is smallest at an end.
        twice_furthest = abs(residual + last.residual) + absolute_sum
        by_residuals = twice_furthest * twice_furthest * simd.maximum(scale, last.scale) * (node.weight / 4)
        bound = simd.minimum(by_residuals, by_squares)
        return MeanScan(weight, residual, scale, shared * right), weight, shared * node.weight, bound

    @subroutine
    def start_sweep(self, node: MeanSummary) -> tuple[float, float]:
        return 0.0, 0.0

    @subroutine
    def resume_sweep(self, node: MeanSummary, state: Any, lane: int, bucket: int) -> tuple[float, float]:
        place = 2 * LANES * bucket + lane
        return self.before[uint64(place)], self.before[uint64(place + LANES)]

    @subroutine
    def move_row_left(
        self, node: MeanSummary, bag: Bag, state: Any, position: int
    ) -> tuple[Any, float, float]:
        weight = state[0] + self.moments[uint64(4 * position)]
        residual = state[1] + self.moments[uint64(4 * position + 1)]
        right = right_weight(node.weight, simd.splat(weight, 2))[0]
        return (weight, residual), weight, residual * residual * node.weight / (weight * right)

    @subroutine
    def child_values(self, node: MeanSummary, state: Any) -> tuple[Any, Any]:
        """Every state starts with W and S."""
        left, right = node.mean + state[1] / state[0], node.mean - state[1] / (node.weight - state[0])
        return left * self.unit, right * self.unit

    @subroutine
    def swept_values(self, node: MeanSummary, state: Any) -> tuple[float, float]:
        return self.child_values(node, state)

    @subroutine
    def count_channels(self, node: MeanSummary) -> int:
        return 1

    @subroutine
    def rows_of(self, node: MeanSummary, channel: int) -> tuple[int, int]:
        return 0, node.stop - node.start

    @subroutine
    def amount(self, node: MeanSummary, bag: Bag, channel: int, row: int) -> float:
        return self.moments[uint64(4 * row + 1)]
