"""The criteria for several outputs: squared error and the Poisson deviance.

On one-hot classes they are the Gini index and entropy, which is how several class targets are fitted.
"""

from typing import Any, NamedTuple

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, int64, uint64
from ...compiler.simd import Vector
from ..bag import PADDING, Bag
from ..cuts import Cuts
from ..lanes import (
    LANES,
    MAX_BUCKETS,
    NO_GAIN,
    slot,
    slots_of,
    transposed,
    zeros,
)
from ..nodes import write_outputs
from ..weights import find_origin, right_weight
from .impurities import logarithm
from .squared_error import ROWS_PER_BUCKET, tolerance

# A row's channels start with a header: its weight, its gain as a leaf of its own, and two unused entries. One
# channel for each output follows.
HEADER = 4


class SquaredLoss(NamedTuple):
    """A side with weighted residual S gains S² / W."""

    # Each child must have this share of an output's total for each row in the node. 0 means no limit.
    min_share: float = 0.0

    @subroutine
    def amount(self, target: Vector, residual: Vector) -> Vector:
        return residual

    @subroutine
    def gain(self, amount: Vector, inverse_weight: Any, inverse_mean: Any) -> Vector:
        return amount * amount * inverse_weight

    @subroutine
    def cancellation(self, total: float) -> float:
        """The part of a gain's rounding error that does not shrink with the impurity."""
        return 0.0


class PoissonDeviance(NamedTuple):
    """A side with weighted target S gains S log(S / (W mean)). Trusts that no target is negative."""

    min_share: float

    @subroutine
    def amount(self, target: Vector, residual: Vector) -> Vector:
        return target

    @subroutine
    def gain(self, amount: Vector, inverse_weight: Any, inverse_mean: Any) -> Vector:
        return simd.maximum(amount, 0.0) * logarithm(
            simd.maximum(amount * inverse_weight * inverse_mean, 2.0**-1000)
        )

    @subroutine
    def cancellation(self, total: float) -> float:
        return 2.0**-48 * total


class OutputSummary(NamedTuple):
    start: int
    stop: int
    weight: float
    is_pure: bool
    impurity: float
    tolerance: float


class OutputScan(NamedTuple):
    weight: Vector
    left: Vector  # The left child's sum of the last output's channel.
    stride: int  # The distance from one group of four channels to the next.
    left_gain: Vector


class MultiOutputCriterion(NamedTuple):
    """Trusts the targets' range as `SquaredError` does."""

    loss: SquaredLoss | PoissonDeviance
    targets: Floats  # One row for each training row, padded with zeros to whole vectors.
    n_outputs: int
    is_scalar: bool  # Whether a leaf holds only the last output.
    unit: float
    channels: Floats  # One row for each row of the node.
    means: Floats  # For each output, its mean.
    inverse_means: Floats  # For each output, the reciprocal of its mean.
    totals: Floats  # For each output, the sum of its channel.
    lefts: Floats  # For each output, the part of that sum in the left child during a sweep.
    # Sums by group of channels, bucket and lane, after a bucket of zeros. A scan transposes and accumulates them.
    cells: Floats

    @classmethod
    def allocate(
        cls,
        loss: SquaredLoss | PoissonDeviance,
        targets: Floats,
        n_outputs: int,
        is_scalar: bool,
        unit: float,
    ) -> "MultiOutputCriterion":
        n_rows, width = targets.shape
        channels = scratch((n_rows + PADDING) * (HEADER + width)).reshape(-1, HEADER + width)
        means, inverse_means, totals, lefts = (scratch(width) for _ in range(4))
        cells = scratch((HEADER + width) * LANES * (min(n_rows + 8, MAX_BUCKETS) + 1))
        return cls(
            loss, targets, n_outputs, is_scalar, unit, channels, means, inverse_means, totals, lefts, cells
        )

    @subroutine
    def summarise(self, bag: Bag, start: int, stop: int) -> OutputSummary:
        width, weight, differing = len(self.means), 0.0, 0
        for row in range(stop - start):
            weight += bag.weights[uint64(start + row)]
            simd.store(self.channels[row], 0, simd.lanes((bag.weights[uint64(start + row)], 0.0, 0.0, 0.0)))
        impurity, total, largest = 0.0, 0.0, 0.0
        origin_row = bag.row(find_origin(bag, start, stop, weight))
        for first in range(0, width, 4):
            origin, offsets, sums = simd.load(self.targets, origin_row * width + first, 4), zeros(), zeros()
            for position in range(start, stop):
                target = simd.load(self.targets, bag.row(position) * width + first, 4)
                offsets += (target - origin) * bag.weights[uint64(position)]
                sums += target * bag.weights[uint64(position)]
                differing |= simd.bits(target != origin)
            shift = offsets / weight
            # These share the rounding error of the totals, which then cancels in a gain.
            inverse_means = simd.where(sums > weight * 2.0**-1000, weight / sums, 0.0)
            sums = zeros()
            for row in range(stop - start):
                target = simd.load(self.targets, bag.row(start + row) * width + first, 4)
                amount = self.loss.amount(target, target - origin - shift)
                own_gain = simd.total(self.loss.gain(amount, 1.0, inverse_means))
                own_gain, largest = own_gain * self.channels[row, 0], max(largest, own_gain)
                simd.store(self.channels[row], HEADER + first, amount * self.channels[row, 0])
                self.channels[row, 1] += own_gain
                sums, impurity = sums + amount * self.channels[row, 0], impurity + own_gain
            simd.store(self.means, first, origin + shift)
            simd.store(self.inverse_means, first, inverse_means)
            simd.store(self.totals, first, sums)
            total += simd.total(sums)
        impurity = max(impurity, 0.0) if differing else 0.0
        rounding = tolerance(impurity, weight, largest) + self.loss.cancellation(total)
        return OutputSummary(start, stop, weight, not differing, impurity, rounding)

    @subroutine
    def leaf_value(self, node: OutputSummary, items: Array, n_items: int) -> tuple[float, int]:
        if self.is_scalar:
            return self.means[self.n_outputs - 1] * self.unit, n_items
        return write_outputs(self.means[: self.n_outputs], self.unit, items, n_items)

    @subroutine
    def _inverse_weights(self, node: OutputSummary, weight: Vector) -> tuple[Vector, Vector]:
        return 1.0 / weight, 1.0 / right_weight(node.weight, weight)

    @subroutine
    def _gains(
        self, node: OutputSummary, left: Vector, total: Any, inverse_mean: Any, inverse_weights: Any
    ) -> Any:
        """Each child's gain in one output, and a penalty that is NO_GAIN if the output forbids the split."""
        right = total - left
        least = total * (self.loss.min_share * (node.stop - node.start))  # Less than this is rounding.
        is_forbidden = simd.minimum(left, right) < least
        left_gain, right_gain = (
            self.loss.gain(left, inverse_weights[0], inverse_mean),
            self.loss.gain(right, inverse_weights[1], inverse_mean),
        )
        return left_gain, right_gain, simd.where(is_forbidden, NO_GAIN if self.loss.min_share else 0.0, 0.0)

    @subroutine
    def _sum_left(self, node: OutputSummary, cuts: Cuts, channel: int) -> Vector:
        left = cuts.zeros()
        for row in range(node.stop - node.start):
            left = simd.exact_multiply_add(cuts.goes_left(row), self.channels[row, uint64(channel)], left)
        return left

    @subroutine
    def max_gain(self, node: OutputSummary, bag: Bag) -> float:
        return node.impurity

    @subroutine
    def gains_at(self, node: OutputSummary, bag: Bag, cuts: Cuts) -> tuple[Any, Vector, Vector]:
        weight, left, gains = self._sum_left(node, cuts, 0), cuts.zeros(), cuts.zeros()
        inverse_weights = self._inverse_weights(node, weight)
        for output in range(self.n_outputs):
            left = self._sum_left(node, cuts, HEADER + output)
            left_gain, right_gain, penalty = self._gains(
                node, left, self.totals[output], self.inverse_means[output], inverse_weights
            )
            gains += left_gain + right_gain + penalty
        return (weight, left), weight, gains

    @subroutine
    def count_buckets(self, node: OutputSummary) -> int:
        return (node.stop - node.start) // ROWS_PER_BUCKET

    @subroutine
    def fill_buckets(self, node: OutputSummary, bag: Bag, slots: Array, n_buckets: int) -> OutputScan:
        stride = 4 * LANES * (n_buckets + 1)
        for group in range(self.channels.shape[1] // 4):
            cells = self.cells[group * stride :]
            for cell in range(stride):
                cells[cell] = 0.0
            next_slots = slots_of(slots, 0)
            for row in range(node.stop - node.start):
                word, next_slots = next_slots, slots_of(slots, row + 1)
                amounts = simd.load(self.channels[row], 4 * group, 4)
                for lane in range(LANES):
                    place = 4 * (LANES + int64(slot(word, lane)))
                    simd.store(cells, place, simd.load(cells, place, 4) + amounts)
        return OutputScan(zeros(), zeros(), stride, zeros())

    @subroutine
    def move_bucket_left(
        self, node: OutputSummary, last: OutputScan, bucket: int
    ) -> tuple[OutputScan, Vector, Vector, Vector]:
        cells = self.cells[4 * LANES * bucket :]
        for place in range(16, len(self.channels[0]) // 4 * last.stride, last.stride):
            a, b = simd.load(cells, place, 4), simd.load(cells, place + 4, 4)
            sums = transposed(a, b, simd.load(cells, place + 8, 4), simd.load(cells, place + 12, 4))
            for k in range(4):
                simd.store(cells, place + 4 * k, simd.load(cells, place + 4 * k - 16, 4) + sums[k])
        weight, own_gain = simd.load(cells, 16, 4), simd.load(cells, 20, 4) - simd.load(cells, 4, 4)
        inverse_weights = self._inverse_weights(node, weight)
        left = lefts = rights = penalties = zeros()
        for output in range(self.n_outputs):
            left = simd.load(cells, _place(last, output) + 16, 4)
            left_gain, right_gain, penalty = self._gains(
                node, left, self.totals[output], self.inverse_means[output], inverse_weights
            )
            lefts, rights, penalties = lefts + left_gain, rights + right_gain, penalties + penalty
        return (
            OutputScan(weight, left, last.stride, lefts),
            weight,
            lefts + rights + penalties,
            last.left_gain + own_gain + rights,
        )

    @subroutine
    def start_sweep(self, node: OutputSummary) -> Any:
        # A stride of 0 makes every output read the bucket of zeros.
        return self.resume_sweep(node, OutputScan(zeros(), zeros(), 0, zeros()), 0, 0)

    @subroutine
    def resume_sweep(self, node: OutputSummary, state: OutputScan, lane: int, bucket: int) -> float:
        cells = self.cells[4 * LANES * bucket + lane :]
        for output in range(len(self.lefts)):
            self.lefts[output] = cells[_place(state, output)]
        return cells[0]

    @subroutine
    def move_row_left(
        self, node: OutputSummary, bag: Bag, state: float, position: int
    ) -> tuple[float, float, float]:
        row = self.channels[uint64(position)]
        weight, gains = state + row[0], zeros()
        inverse_weights = self._inverse_weights(node, zeros() + weight)
        for first in range(0, len(self.lefts), 4):
            left = simd.load(self.lefts, first, 4) + simd.load(row, HEADER + first, 4)
            simd.store(self.lefts, first, left)
            totals, inverse_means = simd.load(self.totals, first, 4), simd.load(self.inverse_means, first, 4)
            left_gain, right_gain, penalty = self._gains(node, left, totals, inverse_means, inverse_weights)
            gains += left_gain + right_gain + penalty
        return weight, weight, simd.total(gains)

    @subroutine
    def child_values(self, node: OutputSummary, state: Any) -> tuple[Any, Any]:
        """Trusts that the loss is `PoissonDeviance`, whose channels hold weighted targets."""
        right = self.totals[self.n_outputs - 1] - state[1]
        return state[1] / state[0] * self.unit, right / (node.weight - state[0]) * self.unit

    @subroutine
    def swept_values(self, node: OutputSummary, state: float) -> tuple[float, float]:
        return self.child_values(node, (state, self.lefts[self.n_outputs - 1]))

    @subroutine
    def count_channels(self, node: OutputSummary) -> int:
        return self.n_outputs

    @subroutine
    def rows_of(self, node: OutputSummary, channel: int) -> tuple[int, int]:
        return 0, node.stop - node.start

    @subroutine
    def amount(self, node: OutputSummary, bag: Bag, channel: int, row: int) -> float:
        return self.channels[uint64(row), uint64(HEADER + channel)]


@subroutine
def _place(scan: OutputScan, output: int) -> int:
    """Where a scanned bucket holds an output's four lanes."""
    return (1 + (output >> 2)) * scan.stride + 4 * (output & 3)
