"""The Gini index of up to MAX_CLASSES classes. The low byte of an entry holds its class above its count.

With A the sum of the squares of a node's class counts and T their total, its *score* is A / T. The gain of a cut is
the children's scores less the node's. Only the classes that are present in a node cost any time there.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Int32s, int64, uint64
from ...compiler.machine import ones_in, tail, trailing_zeros
from ...compiler.simd import Vector
from ..bag import TreeSample
from ..batching.draft import Draft
from ..batching.entries import eight_lanes
from ..batching.networks import MAX_ROWS, WIDTH, BatchShape
from ..lanes import LANES, four_from, zeros
from ..nodes import close_list, is_leaf, write_leaf
from .entries import ClassCounts
from .histograms import N_COPIES, N_SLOTS, accumulate_cells, add_to_slots
from .pending import PendingNode
from .sweeps import NO_CUT, LaneSweeps

COUNT_BITS = 3
MAX_COUNT, MAX_CLASSES = 2**COUNT_BITS - 1, 2 ** (8 - COUNT_BITS)
# From one class's histograms or sums to the next. The odd cache line keeps them out of each other's sets.
_CELLS_STEP, _SUMS_STEP = N_COPIES * N_SLOTS + 16, N_SLOTS + 8
_ALL = MAX_CLASSES  # The sums of all classes come after those of the last.
_BITS, _COUNTS, _LEFT_SQUARES, _RIGHT_SQUARES, _STEP = range(0, 5 * WIDTH, WIDTH)
_LEAF = np.dtype([("position", "i4"), ("stop", "i4"), ("classes", "u4")])


@subroutine
def _class_of(entries: Vector) -> Vector:
    """Of one entry, or of a vector."""
    return entries >> COUNT_BITS & MAX_CLASSES - 1


@subroutine
def _each_class(classes: int) -> tuple[int, int]:
    """The first class in a set, and the rest."""
    return trailing_zeros(classes), classes & classes - 1


class SeveralClasses(NamedTuple):
    leaves: Array  # For each entry that a leaf starts with.
    sums: (
        Int32s  # For each rank of eight lanes: its class as a bit, its count, and A on each side of its cut.
    )
    cells: Int32s  # For each class, copy of its histograms and slot. Zero between uses.
    before: Floats  # For each class and slot, the sum of the cells before it.
    totals: Floats  # For each class in the node, and then the node's score.
    lefts: Floats  # For each class, its count on the left in a sweep.
    max_count: int = MAX_COUNT

    @classmethod
    def allocate(cls, capacity: int) -> "SeveralClasses":
        histograms = scratch(MAX_CLASSES * _CELLS_STEP, np.int32), scratch((_ALL + 1) * _SUMS_STEP)
        by_class = scratch(_ALL + 1), scratch(MAX_CLASSES)
        return cls(np.empty(capacity, _LEAF), scratch(_STEP * MAX_ROWS, np.int32), *histograms, *by_class)

    # Entries and leaves.

    @subroutine
    def low_bytes(self, classes: Vector, counts: Vector) -> Vector:
        return classes << COUNT_BITS | counts

    @subroutine
    def count_root(self, sample: TreeSample, entries: Int32s, n_entries: int) -> ClassCounts:
        total = 0
        for i in range(n_entries):
            total += entries[i] & MAX_COUNT
        return ClassCounts(total, self._find_classes(entries, n_entries, n_entries)[0])

    @subroutine
    def _find_classes(self, entries: Int32s, n_entries: int, n_left: int) -> tuple[int, int]:
        """The sets of the classes among the first `n_left` entries, and among the others."""
        left = right = simd.splat(np.int32(0), 8)
        for first in range(0, n_entries, 8):
            bits = simd.where(
                eight_lanes() < n_entries - first, 1 << _class_of(simd.load(entries, first, 8)), 0
            )
            is_left = eight_lanes() < n_left - first
            left, right = left | simd.where(is_left, bits, 0), right | simd.where(is_left, 0, bits)
        return int64(np.uint32(simd.union(left))), int64(np.uint32(simd.union(right)))

    @subroutine
    def count_children(
        self, entries: Int32s, node: PendingNode, left: ClassCounts, n_left: int
    ) -> tuple[ClassCounts, ClassCounts]:
        classes = self._find_classes(tail(entries, node.start), node.stop - node.start, n_left)
        return ClassCounts(left.total, classes[0]), ClassCounts(node.counts.total - left.total, classes[1])

    @subroutine
    def is_heavier(self, left: ClassCounts, counts: ClassCounts) -> bool:
        return 2 * left.total > counts.total

    @subroutine
    def is_mixed(self, counts: ClassCounts) -> bool:
        return counts.classes & counts.classes - 1 != 0

    @subroutine
    def write_leaf(self, draft: Draft, node: PendingNode) -> None:
        """Write it as if it were pure. `write_lists` corrects those that are not."""
        label, record = np.float64(trailing_zeros(node.counts.classes)), self.leaves[uint64(node.start)]
        write_leaf(draft.nodes, node.position, label, np.float64(node.counts.total), 0.0)
        record["position"], record["stop"], record["classes"] = node.position, node.stop, node.counts.classes

    @subroutine
    def write_lists(self, draft: Draft, entries: Int32s, n_entries: int, first: int, items: Array) -> int:
        """Give each mixed leaf from the `first` entry on its list, from left to right. Returns the number of items."""
        start, n_items = 0, 0
        while start < n_entries:
            leaf = self.leaves[uint64(start)]
            position, stop, classes = int64(leaf["position"]), int64(leaf["stop"]), int64(leaf["classes"])
            if ones_in(classes) > 1 and start >= first and is_leaf(draft.nodes[uint64(position)]):
                total, score = self._write_list(entries[start:stop], classes, tail(items, n_items))
                value = close_list(items, n_items, n_items + ones_in(classes))
                write_leaf(draft.nodes, position, value, total, (total - score) / total)
                n_items += ones_in(classes)
            start = stop
        return n_items

    @subroutine
    def _write_list(self, entries: Int32s, classes: int, items: Array) -> tuple[float, float]:
        """The classes' shares in order, but with the majority first. Returns the total and the score."""
        counts, total, squares = self.lefts, 0.0, 0.0
        simd.store(counts, 0, simd.splat(0.0, MAX_CLASSES))
        for entry in entries:
            counts[uint64(_class_of(entry))] += entry & MAX_COUNT
            total += entry & MAX_COUNT
        majority, rest = _each_class(classes)
        while rest:
            label, rest = _each_class(rest)
            majority = label if counts[uint64(label)] > counts[uint64(majority)] else majority
        label, rest = majority, classes ^ 1 << majority
        for i in range(ones_in(classes)):
            items[i]["value"], items[i]["index"] = counts[uint64(label)] / total, label
            squares += counts[uint64(label)] * counts[uint64(label)]
            label, rest = _each_class(rest)
        return total, squares / total

    @subroutine
    def tolerance(self, counts: ClassCounts) -> float:
        """Gains this close count as equal, as they do in `Gini`."""
        return 2.0**-49 * counts.total

    # Small nodes. A gain is one division of exact integers, and is T times as large as in a large node.

    @subroutine
    def sweep(self, sweeps: LaneSweeps, lane: int, min_leaf: int, shape: BatchShape) -> None:
        total = simd.convert(simd.load(sweeps.totals, lane, WIDTH), np.float64)
        squares = simd.convert(self._sum_squares(sweeps, lane, shape), np.float64)
        left_total, top_gains = simd.splat(np.int32(0), WIDTH), simd.splat(NO_CUT, WIDTH)
        for rank in range(shape.size - 1):
            at, sums = rank * shape.step + lane, tail(self.sums, _STEP * rank)
            left_total += simd.load(sums, _COUNTS, WIDTH)
            left = simd.convert(left_total, np.float64)
            right = total - left
            scores = simd.convert(simd.load(sums, _LEFT_SQUARES, WIDTH), np.float64) * right
            scores += simd.convert(simd.load(sums, _RIGHT_SQUARES, WIDTH), np.float64) * left
            changes = simd.load(sweeps.keys, at + shape.step, WIDTH) ^ simd.load(sweeps.keys, at, WIDTH)
            is_cut = (changes >> 16 != 0) & (simd.minimum(left, right) >= min_leaf)
            gains = simd.where(is_cut, (scores * total - squares * (left * right)) / (left * right), NO_CUT)
            simd.store(sweeps.gains, at, gains)
            simd.store(sweeps.lefts, at, left_total)
            top_gains = simd.maximum(gains, top_gains)
        simd.store(sweeps.top_gains, lane, top_gains)

    @subroutine
    def _sum_squares(self, sweeps: LaneSweeps, lane: int, shape: BatchShape) -> Vector:
        """Fill `sums`, and return each lane's A. A pass takes the next class of each lane's own node."""
        sums, squares = self.sums, simd.splat(np.int32(0), WIDTH)
        for rank in range(shape.size):
            keys = simd.reinterpret(simd.load(sweeps.keys, rank * shape.step + lane, WIDTH), np.int32)
            simd.store(sums, _STEP * rank + _BITS, 1 << _class_of(keys))
            simd.store(sums, _STEP * rank + _COUNTS, keys & MAX_COUNT)
            simd.store(sums, _STEP * rank + _LEFT_SQUARES, squares)
            simd.store(sums, _STEP * rank + _RIGHT_SQUARES, squares)
        classes = simd.load(sweeps.classes, lane, WIDTH)
        while simd.bits(classes != 0):
            bit = classes & 0 - classes
            left = total = simd.splat(np.int32(0), WIDTH)
            for at in range(0, _STEP * shape.size, _STEP):
                total += self._counts_of_class(at, bit)
            for at in range(0, _STEP * (shape.size - 1), _STEP):
                left += self._counts_of_class(at, bit)
                right = total - left
                simd.store(sums, at + _LEFT_SQUARES, simd.load(sums, at + _LEFT_SQUARES, WIDTH) + left * left)
                simd.store(
                    sums, at + _RIGHT_SQUARES, simd.load(sums, at + _RIGHT_SQUARES, WIDTH) + right * right
                )
            classes, squares = classes ^ bit, squares + total * total
        return squares

    @subroutine
    def _counts_of_class(self, at: int, bit: Vector) -> Vector:
        return simd.where(
            simd.load(self.sums, at + _BITS, WIDTH) == bit, simd.load(self.sums, at + _COUNTS, WIDTH), 0
        )

    @subroutine
    def best_cut(
        self, sweeps: LaneSweeps, lanes: tuple[int, int], top: float, counts: ClassCounts, shape: BatchShape
    ) -> tuple[int, int]:
        return sweeps.first_cut(lanes[0], top, shape)

    # Large nodes.

    @subroutine
    def size_for_buckets(self, n_entries: int, counts: ClassCounts) -> int:
        """A bucket costs more for each class, so the node gets as many as a smaller node of two classes."""
        return 6 * n_entries // (4 + ones_in(counts.classes))

    @subroutine
    def add_entries(self, slots: Array, entries: Int32s, n_lanes: int) -> None:
        for row in range(len(entries)):
            cells = tail(self.cells, _CELLS_STEP * int64(_class_of(entries[row])))
            add_to_slots(cells, four_from(slots, LANES * row), entries[row] & MAX_COUNT, n_lanes)

    @subroutine
    def accumulate(self, counts: ClassCounts, n_buckets: int, n_copies: int) -> None:
        all_before, rest, squares = tail(self.before, _ALL * _SUMS_STEP), counts.classes, 0.0
        for slot in range(0, LANES * (n_buckets + 1), LANES):
            simd.store(all_before, slot, zeros())
        while rest:
            label, rest = _each_class(rest)
            before = tail(self.before, label * _SUMS_STEP)
            accumulate_cells(tail(self.cells, label * _CELLS_STEP), before, n_buckets, n_copies)
            for slot in range(0, LANES * (n_buckets + 1), LANES):
                simd.store(
                    all_before, slot, simd.load(all_before, slot, LANES) + simd.load(before, slot, LANES)
                )
            self.totals[uint64(label)] = total = before[uint64(LANES * n_buckets)]
            squares += total * total
        self.totals[_ALL] = squares / counts.total

    @subroutine
    def _before(self, label: int, bucket: int) -> Vector:
        return simd.load(self.before, label * _SUMS_STEP + LANES * bucket, LANES)

    @subroutine
    def gains_before(self, counts: ClassCounts, bucket: int) -> tuple[Vector, Vector]:
        left_squares, right_squares, rest = zeros(), zeros(), counts.classes
        while rest:
            label, rest = _each_class(rest)
            left = self._before(label, bucket)
            right = self.totals[uint64(label)] - left
            left_squares, right_squares = left_squares + left * left, right_squares + right * right
        left = self._before(_ALL, bucket)
        right = counts.total - left
        return left, (left_squares * right + right_squares * left) / (left * right) - self.totals[_ALL]

    @subroutine
    def counts_before(self, slot: int) -> ClassCounts:
        return ClassCounts(int64(self.before[uint64(_ALL * _SUMS_STEP + slot)]), 0)

    @subroutine
    def may_gain(self, counts: ClassCounts, bucket: int, enough: float) -> Vector:
        """Whether a cut inside a bucket could gain more than `enough`, by the bounds of `ClassificationCriterion`."""
        first, last, rest = self._before(_ALL, bucket), self._before(_ALL, bucket + 1), counts.classes
        left_squares, right_squares, excesses, per_row = zeros(), zeros(), zeros(), 1 / counts.total
        while rest:
            label, rest = _each_class(rest)
            before, after, total = (
                self._before(label, bucket),
                self._before(label, bucket + 1),
                self.totals[label],
            )
            inside, share = after - before, total * per_row
            excess = simd.maximum(after - share * (first + inside), share * (last - inside) - before)
            left_squares, right_squares = (
                left_squares + before * before,
                right_squares + (total - after) * (total - after),
            )
            excesses += excess * excess
        balance = simd.minimum(first * (counts.total - first), last * (counts.total - last))
        left, right = simd.maximum(first, 1.0), simd.maximum(counts.total - last, 1.0)
        by_leaves = (
            (left_squares * right + right_squares * left) / (left * right)
            + (last - first)
            - self.totals[_ALL]
        )
        return (excesses * counts.total > enough * balance) & (by_leaves > enough) & (last > first + 1.0)

    @subroutine
    def start_sweep(self) -> tuple[float, float, float]:
        """The state is the total on the left, and A on each side."""
        return 0.0, 0.0, 0.0

    @subroutine
    def move_left(
        self, counts: ClassCounts, state: tuple[float, float, float], entry: int, slot: int, is_first: bool
    ) -> tuple[tuple[float, float, float], ClassCounts, float]:
        total, left_squares, right_squares = self._resume(counts, slot) if is_first else state
        label, count = uint64(_class_of(entry)), np.float64(entry & MAX_COUNT)
        left = self.lefts[label]
        self.lefts[label], total = left + count, total + count
        left_squares += count * (2 * left + count)
        right_squares -= count * (2 * (self.totals[label] - left) - count)
        gain = left_squares / total + right_squares / (counts.total - total) - self.totals[_ALL]
        return (total, left_squares, right_squares), ClassCounts(int64(total), 0), gain

    @subroutine
    def _resume(self, counts: ClassCounts, slot: int) -> tuple[float, float, float]:
        total, left_squares, right_squares, rest = 0.0, 0.0, 0.0, counts.classes
        while rest:
            label, rest = _each_class(rest)
            self.lefts[uint64(label)] = left = self.before[uint64(label * _SUMS_STEP + slot)]
            right = self.totals[uint64(label)] - left
            total, left_squares, right_squares = (
                total + left,
                left_squares + left * left,
                right_squares + right * right,
            )
        return total, left_squares, right_squares
