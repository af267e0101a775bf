"""Criteria on a vector of outputs a row: squared error, or the Poisson deviance.

On one-hot classes they are the Gini index and entropy, which is how several sets of classes are fitted.
"""

from typing import Any, NamedTuple

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, int64, uint64
from ...compiler.simd import Vector
from ..bag import PADDING, Bag
from ..lanes import (
    LANES,
    MOST_BUCKETS,
    NO_GAIN,
    SMALLEST_SHARE,
    goes_left,
    repeated,
    slot,
    slots_of,
    transposed,
    zeros,
)
from ..nodes import close_list
from .impurities import logarithm
from .squared_error import ROWS_A_BUCKET, tolerance

# A row's channels are its weight, what a leaf of its own would gain, two unused, and then one an output.
HEADER = 4


class Squares(NamedTuple):
    """A side with weighted residual S gains S² / W."""

    least_share: float = 0.0  # Of an output's total, for each row, on each side of a split. 0 for no limit.

    @subroutine
    def amount(self, target: Vector, residual: Vector) -> Vector:
        return residual

    @subroutine
    def gain(self, amount: Vector, per_weight: Any, per_mean: Any) -> Vector:
        return amount * amount * per_weight

    @subroutine
    def cancellation(self, total: float) -> float:
        """The rounding in a gain that does not shrink with the impurity."""
        return 0.0


class Deviance(NamedTuple):
    """A side with weighted target S gains S log(S / (W mean)). Trusts that no target is negative."""

    least_share: float

    @subroutine
    def amount(self, target: Vector, residual: Vector) -> Vector:
        return target

    @subroutine
    def gain(self, amount: Vector, per_weight: Any, per_mean: Any) -> Vector:
        return simd.maximum(amount, 0.0) * logarithm(simd.maximum(amount * per_weight * per_mean, 2.0**-1000))

    @subroutine
    def cancellation(self, total: float) -> float:
        return 2.0**-48 * total


class Node(NamedTuple):
    start: int
    stop: int
    weight: float
    is_pure: bool
    impurity: float
    tolerance: float


class Scan(NamedTuple):
    stride: int  # From one group of four channels to the next.
    left_gain: Vector


class Outputs(NamedTuple):
    """Trusts the targets' range as `SquaredError` does."""

    loss: Squares | Deviance
    targets: Floats  # One row a row of the data, padded with zeros to whole vectors.
    n_outputs: int
    unit: float
    channels: Floats  # One row for each row of the node.
    means: Floats  # For each output: its mean,
    per_means: Floats  # the reciprocal of that,
    totals: Floats  # the sum of its channel,
    lefts: Floats  # and the part of that on the left, in a sweep.
    cells: Floats  # By group of channels, bucket and lane, after a bucket of zeros. A scan transposes and adds up.

    @classmethod
    def allocate(cls, loss: Squares | Deviance, targets: Floats, n_outputs: int, unit: float) -> "Outputs":
        n_rows, width = targets.shape
        channels = scratch((n_rows + PADDING) * (HEADER + width)).reshape(-1, HEADER + width)
        means, per_means, totals, lefts = (scratch(width) for _ in range(4))
        cells = scratch((HEADER + width) * LANES * (min(n_rows + 8, MOST_BUCKETS) + 1))
        return cls(loss, targets, n_outputs, unit, channels, means, per_means, totals, lefts, cells)

    @subroutine
    def summarise(self, bag: Bag, start: int, stop: int) -> Node:
        width, weight, differing = len(self.means), 0.0, 0
        for row in range(stop - start):
            weight += bag.weights[uint64(start + row)]
            simd.store(self.channels[row], 0, simd.lanes((bag.weights[uint64(start + row)], 0.0, 0.0, 0.0)))
        impurity, total, largest = 0.0, 0.0, 0.0
        for first in range(0, width, 4):
            origin, sums = simd.load(self.targets, bag.row(start) * width + first, 4), zeros()
            for position in range(start, stop):
                offset = simd.load(self.targets, bag.row(position) * width + first, 4) - origin
                sums, differing = (
                    sums + offset * bag.weights[uint64(position)],
                    differing | simd.bits(offset != 0.0),
                )
            shift = sums / weight
            per_means = simd.where(origin + shift > 0.0, 1.0 / (origin + shift), 0.0)
            sums = zeros()
            for row in range(stop - start):
                target = simd.load(self.targets, bag.row(start + row) * width + first, 4)
                amount = self.loss.amount(target, target - origin - shift)
                alone = simd.total(self.loss.gain(amount, 1.0, per_means))
                alone, largest = alone * self.channels[row, 0], max(largest, alone)
                simd.store(self.channels[row], HEADER + first, amount * self.channels[row, 0])
                self.channels[row, 1] += alone
                sums, impurity = sums + amount * self.channels[row, 0], impurity + alone
            simd.store(self.means, first, origin + shift)
            simd.store(self.per_means, first, per_means)
            simd.store(self.totals, first, sums)
            total += simd.total(sums)
        impurity = max(impurity, 0.0) if differing else 0.0
        rounding = tolerance(impurity, weight, largest) + self.loss.cancellation(total)
        return Node(start, stop, weight, not differing, impurity, rounding)

    @subroutine
    def leaf_value(self, node: Node, items: Array, n_items: int) -> tuple[float, int]:
        if self.n_outputs == 1:
            return self.means[0] * self.unit, n_items
        first = n_items
        for output in range(self.n_outputs):
            items[n_items]["value"], items[n_items]["index"] = self.means[output] * self.unit, output
            n_items += self.means[output] != 0
        n_items = max(n_items, first + 1)
        return close_list(items, first, n_items), n_items

    @subroutine
    def _per_weights(self, node: Node, weight: Vector) -> tuple[Vector, Vector]:
        return 1.0 / weight, 1.0 / simd.maximum(node.weight - weight, node.weight * SMALLEST_SHARE)

    @subroutine
    def _gains(self, node: Node, left: Vector, total: Any, per_mean: Any, per_weights: Any) -> Any:
        """What each side gains in one output, and NO_GAIN or zero for whether that output forbids the split."""
        right = total - left
        least = total * (self.loss.least_share * (node.stop - node.start))  # Less than this is rounding.
        is_forbidden = simd.minimum(left, right) < least
        left_gain, right_gain = (
            self.loss.gain(left, per_weights[0], per_mean),
            self.loss.gain(right, per_weights[1], per_mean),
        )
        return left_gain, right_gain, simd.where(is_forbidden, NO_GAIN if self.loss.least_share else 0.0, 0.0)

    @subroutine
    def _sum_left(self, node: Node, codes: Array, cuts: Vector, channel: int) -> Vector:
        left = repeated(zeros())
        for row in range(node.stop - node.start):
            left = simd.exact_multiply_add(
                goes_left(codes, row, cuts), self.channels[row, uint64(channel)], left
            )
        return left

    @subroutine
    def ceiling(self, node: Node, bag: Bag) -> float:
        return node.impurity

    @subroutine
    def gains_at(self, node: Node, bag: Bag, codes: Array, cuts: Vector) -> tuple[Vector, Vector]:
        weight, gains = self._sum_left(node, codes, cuts, 0), repeated(zeros())
        per_weights = self._per_weights(node, weight)
        for output in range(self.n_outputs):
            left = self._sum_left(node, codes, cuts, HEADER + output)
            left_gain, right_gain, penalty = self._gains(
                node, left, self.totals[output], self.per_means[output], per_weights
            )
            gains += left_gain + right_gain + penalty
        return weight, gains

    @subroutine
    def count_buckets(self, node: Node) -> int:
        return (node.stop - node.start) // ROWS_A_BUCKET

    @subroutine
    def fill_buckets(self, node: Node, bag: Bag, slots: Array, n_buckets: int) -> Scan:
        stride = 4 * LANES * (n_buckets + 1)
        for group in range(self.channels.shape[1] // 4):
            cells = self.cells[group * stride :]
            for cell in range(stride):
                cells[cell] = 0.0
            ahead = slots_of(slots, 0)
            for row in range(node.stop - node.start):
                word, ahead = ahead, slots_of(slots, row + 1)
                amounts = simd.load(self.channels[row], 4 * group, 4)
                for lane in range(LANES):
                    place = 4 * (LANES + int64(slot(word, lane)))
                    simd.store(cells, place, simd.load(cells, place, 4) + amounts)
        return Scan(stride, zeros())

    @subroutine
    def pass_bucket(self, node: Node, last: Scan, bucket: int) -> tuple[Scan, Vector, Vector, Vector]:
        cells = self.cells[4 * LANES * bucket :]
        for place in range(16, len(self.channels[0]) // 4 * last.stride, last.stride):
            a, b = simd.load(cells, place, 4), simd.load(cells, place + 4, 4)
            sums = transposed(a, b, simd.load(cells, place + 8, 4), simd.load(cells, place + 12, 4))
            for k in range(4):
                simd.store(cells, place + 4 * k, simd.load(cells, place + 4 * k - 16, 4) + sums[k])
        weight, alone = simd.load(cells, 16, 4), simd.load(cells, 20, 4) - simd.load(cells, 4, 4)
        per_weights = self._per_weights(node, weight)
        lefts = rights = penalties = zeros()
        for output in range(self.n_outputs):
            left = simd.load(cells, _place(last, output) + 16, 4)
            left_gain, right_gain, penalty = self._gains(
                node, left, self.totals[output], self.per_means[output], per_weights
            )
            lefts, rights, penalties = lefts + left_gain, rights + right_gain, penalties + penalty
        return Scan(last.stride, lefts), weight, lefts + rights + penalties, last.left_gain + alone + rights

    @subroutine
    def begin(self, node: Node) -> Any:
        # With no stride, all is read from the bucket of zeros.
        return self.resume(node, Scan(0, zeros()), 0, 0)

    @subroutine
    def resume(self, node: Node, state: Scan, lane: int, bucket: int) -> float:
        cells = self.cells[4 * LANES * bucket + lane :]
        for output in range(len(self.lefts)):
            self.lefts[output] = cells[_place(state, output)]
        return cells[0]

    @subroutine
    def pass_row(self, node: Node, bag: Bag, state: float, position: int) -> tuple[float, float, float]:
        row = self.channels[uint64(position)]
        weight, gains = state + row[0], zeros()
        per_weights = self._per_weights(node, zeros() + weight)
        for first in range(0, len(self.lefts), 4):
            left = simd.load(self.lefts, first, 4) + simd.load(row, HEADER + first, 4)
            simd.store(self.lefts, first, left)
            totals, per_means = simd.load(self.totals, first, 4), simd.load(self.per_means, first, 4)
            left_gain, right_gain, penalty = self._gains(node, left, totals, per_means, per_weights)
            gains += left_gain + right_gain + penalty
        return weight, weight, simd.total(gains)

    @subroutine
    def count_channels(self, node: Node) -> int:
        return self.n_outputs

    @subroutine
    def rows_of(self, node: Node, channel: int) -> tuple[int, int]:
        return 0, node.stop - node.start

    @subroutine
    def amount(self, node: Node, bag: Bag, channel: int, row: int) -> float:
        return self.channels[uint64(row), uint64(HEADER + channel)]


@subroutine
def _place(scan: Scan, output: int) -> int:
    """Where a scanned bucket holds an output's four lanes."""
    return (1 + (output >> 2)) * scan.stride + 4 * (output & 3)
