"""The Gini index of two classes. The low byte of an entry is its count, which is negative in the first class.

Each class may have a weight. A gain is the decrease in the Gini index, times a factor that depends only on the node.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from ...compiler.machine import choose, trailing_zeros
from ...compiler.simd import Vector
from ..bag import TreeSample
from ..batching.draft import Draft
from ..batching.entries import eight_lanes
from ..batching.networks import WIDTH, BatchShape
from ..growth.builder import OVER_HALF
from ..lanes import LANES, four_from
from ..nodes import write_leaf
from ..sorting import LOW_HALF
from .entries import ClassCounts
from .histograms import N_COPIES, N_SLOTS, accumulate_cells, add_to_slots
from .pending import PendingNode
from .sweeps import NO_CUT, LaneSweeps

EXACT_TOTAL = 32  # Up to this, float32 gives two gains the same value only if they are equal.
_NEARLY_ONE = np.float32(1 - 2.0**-19)  # Rounding cannot take the best gain below this share of the highest.

# A cell holds the count of the second class above the total. This is what an entry adds, by its low byte.
_COUNTS = np.arange(256).astype(np.int8).astype(np.int64)
_CELLS = _COUNTS.clip(0) << 32 | abs(_COUNTS)


@subroutine
def _cell_of(entry: int) -> int:
    return _CELLS[uint64(entry & 255)]


@subroutine
def _counts_of(cell: int) -> ClassCounts:
    return ClassCounts(cell & LOW_HALF, cell >> 32)


@subroutine
def _signed_counts(entries: Vector) -> Vector:
    return simd.reinterpret(entries << 24, np.int32) >> 24


@subroutine
def _floats(counts: Vector) -> Vector:
    return simd.convert(counts, np.float32)


@subroutine
def _weigh(weights: Floats | None, totals: Vector, seconds: Vector) -> Vector:
    """The weight of these counts, which are floats or vectors of them."""
    if weights is None:
        return totals
    return (totals - seconds) * weights[0] + seconds * weights[1]


@subroutine
def _are_equal(weights: Floats | None) -> bool:
    return weights is None


@subroutine
def _read_weights(weights: Floats | None, sample: TreeSample) -> None:
    if weights is None:
        return
    n_missing, weights[0], weights[1] = 2, 0.0, 0.0
    for row in range(len(sample.weights)):
        label = uint64(sample.targets[row] > 0)
        if sample.counts[row] and not weights[label]:
            n_missing, weights[label] = n_missing - 1, sample.weights[row]
            if not n_missing:
                return


class TwoClasses(NamedTuple):
    cells: Ints  # For each copy of the histograms and each slot. Zero between uses.
    before: Ints  # For each slot, the sum of the cells before it.
    weights: Floats | None  # Of the classes in the tree at hand.
    max_count: int = 127  # In one entry.

    @classmethod
    def allocate(cls, is_weighted: bool) -> "TwoClasses":
        return cls(
            scratch(N_COPIES * N_SLOTS, np.int64),
            scratch(N_SLOTS + LANES, np.int64),
            scratch(2) if is_weighted else None,
        )

    @subroutine
    def _weight_of(self, counts: ClassCounts) -> float:
        return _weigh(self.weights, np.float64(counts.total), np.float64(counts.classes))

    @subroutine
    def _fractions(self, counts: ClassCounts, totals: Vector, seconds: Vector) -> tuple[Vector, Vector]:
        """The numerators and denominators of gains, from the counts on the left."""
        excess = seconds * counts.total - totals * counts.classes
        right = _weigh(self.weights, counts.total - totals, counts.classes - seconds)
        return excess * excess, _weigh(self.weights, totals, seconds) * right

    @subroutine
    def _gain(self, counts: ClassCounts, left: ClassCounts) -> float:
        numerator, denominator = self._fractions(counts, np.float64(left.total), np.float64(left.classes))
        return numerator / denominator

    # Entries and leaves.

    @subroutine
    def low_bytes(self, classes: Vector, counts: Vector) -> Vector:
        return simd.where(classes > 0, counts, 0 - counts) & 255

    @subroutine
    def count_root(self, sample: TreeSample, entries: Int32s, n_entries: int) -> ClassCounts:
        _read_weights(self.weights, sample)
        totals = seconds = simd.splat(np.int32(0), 8)
        for first in range(0, n_entries, 8):
            counts = simd.where(
                eight_lanes() < n_entries - first, _signed_counts(simd.load(entries, first, 8)), 0
            )
            totals, seconds = totals + simd.maximum(counts, 0 - counts), seconds + simd.maximum(counts, 0)
        return ClassCounts(int64(simd.total(totals)), int64(simd.total(seconds)))

    @subroutine
    def count_children(
        self, entries: Int32s, node: PendingNode, left: ClassCounts, n_left: int
    ) -> tuple[ClassCounts, ClassCounts]:
        return left, ClassCounts(node.counts.total - left.total, node.counts.classes - left.classes)

    @subroutine
    def is_mixed(self, counts: ClassCounts) -> bool:
        return (counts.classes > 0) & (counts.classes < counts.total)

    @subroutine
    def write_leaf(self, draft: Draft, node: PendingNode) -> None:
        weight = self._weight_of(node.counts)
        share = self._weight_of(ClassCounts(node.counts.classes, node.counts.classes)) / weight
        write_leaf(draft.nodes, node.position, share, weight, 2 * share * (1 - share))

    @subroutine
    def is_heavier(self, left: ClassCounts, counts: ClassCounts) -> bool:
        return self._weight_of(left) > self._weight_of(counts) * OVER_HALF

    @subroutine
    def write_lists(self, draft: Draft, entries: Int32s, n_entries: int, first: int, items: Array) -> int:
        return 0

    @subroutine
    def tolerance(self, counts: ClassCounts) -> float:
        """Gains this close count as equal, as they do in `SquaredError`."""
        return 2.0**-42 * self._gain(counts, ClassCounts(counts.classes, counts.classes))

    # Small nodes. Cuts are scored in float32, and any that it cannot tell apart are scored again in float64.

    @subroutine
    def sweep(self, sweeps: LaneSweeps, lane: int, min_leaf: int, shape: BatchShape) -> None:
        total = simd.load(sweeps.totals, lane, WIDTH)
        seconds = simd.load(sweeps.classes, lane, WIDTH)
        keys, top_gains = simd.load(sweeps.keys, lane, WIDTH), simd.splat(np.float32(NO_CUT), WIDTH)
        left_total = left_seconds = simd.splat(np.int32(0), WIDTH)
        for rank in range(shape.size - 1):
            at, counts = rank * shape.step + lane, _signed_counts(keys)
            left_total += simd.maximum(counts, 0 - counts)
            left_seconds += simd.maximum(counts, 0)
            right_total = total - left_total
            excess = _floats(left_seconds * total - left_total * seconds)
            left = _weigh(self.weights, _floats(left_total), _floats(left_seconds))
            right = _weigh(self.weights, _floats(right_total), _floats(seconds - left_seconds))
            gains = excess * excess / (left * right)
            following = simd.load(sweeps.keys, at + shape.step, WIDTH)
            is_cut = ((following ^ keys) >> 16 != 0) & (simd.minimum(left_total, right_total) >= min_leaf)
            gains = simd.where(is_cut, gains, NO_CUT)
            simd.store(sweeps.gains, at, gains)
            simd.store(sweeps.lefts, at, left_seconds << 16 | left_total)
            keys, top_gains = following, simd.maximum(gains, top_gains)
        simd.store(sweeps.top_gains, lane, top_gains)

    @subroutine
    def best_cut(
        self, sweeps: LaneSweeps, lanes: tuple[int, int], top: float, counts: ClassCounts, shape: BatchShape
    ) -> tuple[int, int]:
        """The lane and the rank of a node's best cut, given the highest gain in its lanes, which is positive."""
        if counts.total <= EXACT_TOTAL and _are_equal(self.weights):
            return sweeps.first_cut(lanes[0], top, shape)
        best, to_beat, enough = (0, 0), 0.0, top * _NEARLY_ONE
        for first in range(lanes[0], lanes[1], WIDTH):
            are_near = simd.load(sweeps.top_gains, first, WIDTH) >= enough
            near = simd.bits(are_near & (eight_lanes() < lanes[1] - first))
            while near:
                lane, near = first + trailing_zeros(near), near & near - 1
                for rank in range(shape.size - 1):
                    if sweeps.gains[uint64(rank * shape.step + lane)] >= enough:
                        gain = self._gain(counts, sweeps.left_of(lane, rank, shape))
                        if gain > to_beat:
                            best, to_beat = (lane, rank), gain + self.tolerance(counts)
        return best

    # Large nodes.

    @subroutine
    def size_for_buckets(self, n_entries: int, counts: ClassCounts) -> int:
        return n_entries

    @subroutine
    def add_entries(self, slots: Array, entries: Int32s, n_lanes: int) -> None:
        """`n_lanes` must be a constant. Two entries are read before either is added, so that no load waits."""
        for row in range(0, len(entries) - 1, 2):
            one, other = four_from(slots, LANES * row), four_from(slots, LANES * (row + 1))
            one_cell, other_cell = _cell_of(entries[uint64(row)]), _cell_of(entries[uint64(row + 1)])
            add_to_slots(self.cells, one, one_cell, n_lanes)
            add_to_slots(self.cells, other, other_cell, n_lanes)
        if len(entries) & 1:
            last = len(entries) - 1
            add_to_slots(self.cells, four_from(slots, LANES * last), _cell_of(entries[uint64(last)]), n_lanes)

    @subroutine
    def accumulate(self, counts: ClassCounts, n_buckets: int, n_copies: int) -> None:
        accumulate_cells(self.cells, self.before, n_buckets, n_copies)

    @subroutine
    def _before(self, bucket: int) -> tuple[Vector, Vector]:
        """The totals and the counts of the second class before a bucket, as floats."""
        halves = simd.reinterpret(simd.load(self.before, LANES * bucket, LANES), np.int32)
        totals, seconds = (
            simd.shuffle(halves, halves, (0, 2, 4, 6)),
            simd.shuffle(halves, halves, (1, 3, 5, 7)),
        )
        return simd.convert(totals, np.float64), simd.convert(seconds, np.float64)

    @subroutine
    def gains_before(self, counts: ClassCounts, bucket: int) -> tuple[Vector, Vector]:
        """The totals before a bucket, and the gains of cutting there."""
        totals, seconds = self._before(bucket)
        numerators, denominators = self._fractions(counts, totals, seconds)
        return totals, numerators / denominators

    @subroutine
    def counts_before(self, slot: int) -> ClassCounts:
        return _counts_of(self.before[uint64(slot)])

    @subroutine
    def may_gain(self, counts: ClassCounts, bucket: int, enough: float) -> Vector:
        """Whether a cut inside a bucket could gain more than `enough`.

        The gain is convex, so it is at most what it would be if one class came before the other.
        """
        (totals, seconds), (next_totals, next_seconds) = self._before(bucket), self._before(bucket + 1)
        inside = next_seconds - seconds
        first, last = (
            self._fractions(counts, totals + inside, next_seconds),
            self._fractions(counts, next_totals - inside, seconds),
        )
        return ((first[0] > enough * first[1]) | (last[0] > enough * last[1])) & (next_totals > totals + 1.0)

    @subroutine
    def start_sweep(self) -> int:
        return 0

    @subroutine
    def move_left(
        self, counts: ClassCounts, cell: int, entry: int, slot: int, is_first: bool
    ) -> tuple[int, ClassCounts, float]:
        """Move an entry left, after all before its slot if it is the first there. Returns the state, left and gain."""
        cell = choose(is_first, self.before[uint64(slot)], cell) + _cell_of(entry)
        return cell, _counts_of(cell), self._gain(counts, _counts_of(cell))
