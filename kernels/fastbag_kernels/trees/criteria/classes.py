"""Gini or entropy over any number of classes.

The rows of each class are one contiguous run within a node, so classes that are absent from it cost nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Ints, int64, uint64
from ...compiler.machine import trailing_zeros
from ...compiler.simd import Vector
from ..bag import Bag
from ..cuts import Cuts
from ..lanes import (
    LANES,
    MAX_BUCKETS,
    lane_indices,
    slot,
    slots_of,
    zeros,
)
from ..nodes import close_list
from ..weights import right_weight
from .impurities import Entropy, Gini

MIN_BUCKETS = 32
MAX_CELLS = 2**13  # The limit on classes times buckets, unless that would leave under MIN_BUCKETS.


class ClassSummary(NamedTuple):
    start: int
    stop: int
    weight: float
    is_pure: bool
    impurity: float
    tolerance: float
    n_runs: int
    score: float


class ClassScan(NamedTuple):
    """The split after the last bucket passed."""

    stride: int  # The distance from one run's cells to the next run's.
    weight: Vector
    left_score: Vector


@subroutine
def _exponent(value: float) -> int:
    return int64(np.float64(value).view(np.int64) >> 52)


@subroutine
def _add_to_slots(cells: Floats, word: int, weight: float) -> None:
    for lane in range(LANES):
        cells[slot(word, lane)] += weight


class ClassificationCriterion(NamedTuple):
    """Trusts that targets are class numbers, and that the root's rows are sorted by them.

    It takes no constraints. Two classes that have some are fitted by one of the other criteria.
    """

    impurity: Gini | Entropy
    labels: Floats  # For each run, its class.
    ends: Ints  # For each run, where it ends, counted from the start of the node.
    totals: Floats  # For each run, its weight.
    lefts: Floats  # For each run, its weight in the left child during a sweep.
    runs: Ints  # For each class in the node, its run.
    cells: Floats  # Weight by run, bucket and lane, after one bucket of zeros. A scan makes it cumulative.
    spare: Floats  # Cells for one more run. Zero between uses.

    @classmethod
    def allocate(cls, impurity: Gini | Entropy, n_classes: int) -> "ClassificationCriterion":
        labels, totals, lefts = (scratch(n_classes) for _ in range(3))
        ends, runs = (scratch(n_classes, np.int64) for _ in range(2))
        n_cells = min(max(MAX_CELLS, n_classes * MIN_BUCKETS), n_classes * MAX_BUCKETS) + n_classes
        return cls(
            impurity,
            labels,
            ends,
            totals,
            lefts,
            runs,
            scratch(LANES * n_cells),
            scratch(LANES * MAX_BUCKETS),
        )

    @subroutine
    def summarise(self, bag: Bag, start: int, stop: int) -> ClassSummary:
        n_runs, weight, terms, first = 0, 0.0, zeros(), start
        while first < stop:
            label, weights, in_run = bag.targets[uint64(first)], zeros(), 0b1111
            while in_run == 0b1111:
                same = (simd.load(bag.targets, first, LANES) == label) & (lane_indices() < stop - first)
                weights += simd.where(same, simd.load(bag.weights, first, LANES), 0.0)
                in_run = simd.bits(same)
                first += LANES
            first += trailing_zeros(~in_run) - LANES
            run, total = uint64(n_runs), simd.total(weights)
            self.labels[run], self.ends[run], self.totals[run] = label, first - start, total
            self.runs[uint64(np.int64(label))] = n_runs
            n_runs, weight, terms = n_runs + 1, weight + total, terms + self.impurity.term(zeros() + total)
        score = self.impurity.score(terms, zeros() + weight)[0]
        impurity = max(weight * self.impurity.pure_score - score, 0.0) * (n_runs > 1)
        return ClassSummary(
            start, stop, weight, n_runs == 1, impurity, self.impurity.tolerance(weight), n_runs, score
        )

    @subroutine
    def leaf_value(self, node: ClassSummary, items: Array, n_items: int) -> tuple[float, int]:
        if node.is_pure:
            return self.labels[0], n_items
        majority = 0
        for run in range(1, node.n_runs):
            margin = self.totals[run] - self.totals[majority]
            if margin > 0 or (margin == 0 and self.labels[run] < self.labels[majority]):
                majority = run
        # The others follow in order of class. The runs of a right child are in reverse.
        first, step = (0, 1) if self.labels[0] < self.labels[1] else (node.n_runs - 1, -1)
        for i in range(node.n_runs):
            run = majority if i == 0 else first + step * (i - (i <= abs(majority - first)))
            entry = items[n_items + i]
            entry["value"], entry["index"] = self.totals[run] / node.weight, self.labels[run]
        return close_list(items, n_items, n_items + node.n_runs), n_items + node.n_runs

    @subroutine
    def _scores(self, node: ClassSummary, weight: Vector, left_terms: Vector, right_terms: Vector) -> Any:
        right = right_weight(node.weight, weight)
        return self.impurity.score(left_terms, weight), self.impurity.score(right_terms, right)

    @subroutine
    def max_gain(self, node: ClassSummary, bag: Bag) -> float:
        return node.impurity

    @subroutine
    def gains_at(self, node: ClassSummary, bag: Bag, cuts: Cuts) -> tuple[Any, Vector, Vector]:
        weight = left_terms = right_terms = cuts.zeros()
        row = 0
        for run in range(node.n_runs):
            left = cuts.zeros()
            while row < self.ends[run]:
                row_weight = bag.weights[uint64(node.start + row)]
                left = simd.exact_multiply_add(cuts.goes_left(row), row_weight, left)
                row += 1
            weight += left
            left_terms += self.impurity.term(left)
            right_terms += self.impurity.term(self.totals[run] - left)
        left_score, right_score = self._scores(node, weight, left_terms, right_terms)
        return weight, weight, left_score + right_score - node.score

    @subroutine
    def count_buckets(self, node: ClassSummary) -> int:
        return max(min(node.stop - node.start, MAX_CELLS) // node.n_runs, MIN_BUCKETS)

    @subroutine
    def fill_buckets(self, node: ClassSummary, bag: Bag, slots: Array, n_buckets: int) -> ClassScan:
        stride = LANES * (n_buckets + 1)
        for cell in range(node.n_runs * stride):
            self.cells[cell] = 0.0
        row = 0
        for run in range(node.n_runs):
            cells, end = self.cells[run * stride + LANES :], self.ends[run]
            if end - row > 4 * stride:
                # An addition waits for the previous one to its cell, so every other row uses spare cells.
                next_slots, later_slots = slots_of(slots, row), slots_of(slots, row + 1)
                while row < end - 1:
                    word, other, next_slots, later_slots = (
                        next_slots,
                        later_slots,
                        slots_of(slots, row + 2),
                        slots_of(slots, row + 3),
                    )
                    weights = simd.load(bag.weights, node.start + row, 2)
                    _add_to_slots(cells, word, weights[0])
                    _add_to_slots(self.spare, other, weights[1])
                    row += 2
                for cell in range(LANES * n_buckets):
                    cells[cell], self.spare[cell] = cells[cell] + self.spare[cell], 0.0
            next_slots = slots_of(slots, row)
            while row < end:
                word, next_slots = next_slots, slots_of(slots, row + 1)
                _add_to_slots(cells, word, bag.weights[uint64(node.start + row)])
                row += 1
        return ClassScan(stride, zeros(), zeros())

    @subroutine
    def move_bucket_left(
        self, node: ClassSummary, last: ClassScan, bucket: int
    ) -> tuple[ClassScan, Vector, Vector, Vector]:
        weight = left_terms = right_terms = squares = zeros()
        for run in range(node.n_runs):
            place = run * last.stride + LANES * bucket
            weight += simd.load(self.cells, place, LANES) + simd.load(self.cells, place + LANES, LANES)
        for run in range(node.n_runs):
            place, share = run * last.stride + LANES * bucket, self.totals[run] * (1.0 / node.weight)
            before, inside = simd.load(self.cells, place, LANES), simd.load(self.cells, place + LANES, LANES)
            left = before + inside
            simd.store(self.cells, place + LANES, left)
            left_terms += self.impurity.term(left)
            right_terms += self.impurity.term(self.totals[run] - left)
            # A class gets furthest from its share of the left if its rows in the bucket come first, or last.
            furthest = simd.maximum(left - share * (last.weight + inside), share * (weight - inside) - before)
            squares += furthest * furthest * self.impurity.curvature(share)
        left_score, right_score = self._scores(node, weight, left_terms, right_terms)

        # No split inside the bucket gains more than giving each of its rows a leaf, and each side of it one.
        by_leaves = last.left_score + (weight - last.weight) * self.impurity.pure_score + right_score
        # Nor does it gain more than Σ S² T / (W (T - W)), where T is the node's weight, W is the left child's and
        # S is each class's largest excess. W (T - W) is smallest at one end of the bucket.
        balance = simd.minimum(weight * (node.weight - weight), last.weight * (node.weight - last.weight))
        bound = simd.minimum(squares * node.weight / simd.maximum(balance, 0.0), by_leaves - node.score)
        return (
            ClassScan(last.stride, weight, left_score),
            weight,
            left_score + right_score - node.score,
            bound,
        )

    @subroutine
    def _both_terms(self, run: int) -> Vector:
        """A run's terms on the left and the right, in the first two lanes."""
        left = self.lefts[uint64(run)]
        return self.impurity.term(simd.lanes((left, self.totals[uint64(run)] - left)))

    @subroutine
    def start_sweep(self, node: ClassSummary) -> Any:
        # A stride of 0 makes every run read the bucket of zeros.
        return self.resume_sweep(node, ClassScan(0, zeros(), zeros()), 0, 0)

    @subroutine
    def resume_sweep(
        self, node: ClassSummary, state: ClassScan, lane: int, bucket: int
    ) -> tuple[float, Vector]:
        weight, terms = 0.0, simd.splat(0.0, 2)
        for run in range(node.n_runs):
            self.lefts[run] = self.cells[uint64(run * state.stride + LANES * bucket + lane)]
            weight, terms = weight + self.lefts[run], terms + self._both_terms(run)
        return weight, terms

    @subroutine
    def move_row_left(
        self, node: ClassSummary, bag: Bag, state: Any, position: int
    ) -> tuple[Any, float, float]:
        place = uint64(node.start + position)
        run = self.runs[uint64(np.int64(bag.targets[place]))]
        before = self._both_terms(run)
        self.lefts[uint64(run)] += bag.weights[place]
        weight, terms = state[0] + bag.weights[place], state[1] + (self._both_terms(run) - before)
        if _exponent(node.weight - weight) != _exponent(node.weight - state[0]):
            # The right child's running term keeps its largest rounding error, so redo it as it halves.
            terms = simd.splat(0.0, 2)
            for other in range(node.n_runs):
                terms += self._both_terms(other)
        sides = simd.lanes((weight, right_weight(node.weight, simd.splat(weight, 2))[0]))
        return (weight, terms), weight, simd.total(self.impurity.score(terms, sides)) - node.score

    @subroutine
    def count_channels(self, node: ClassSummary) -> int:
        return node.n_runs if node.n_runs > 2 else 1  # With two classes, one determines the other.

    @subroutine
    def rows_of(self, node: ClassSummary, channel: int) -> tuple[int, int]:
        run = channel if self.labels[0] < self.labels[1] else node.n_runs - 1 - channel  # In order of class.
        return self.ends[run - 1] if run else 0, self.ends[run]

    @subroutine
    def amount(self, node: ClassSummary, bag: Bag, channel: int, row: int) -> float:
        return bag.weights[uint64(node.start + row)]
