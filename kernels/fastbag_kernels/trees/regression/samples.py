"""The weights and targets of one tree's rows, and their sums over a node."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Int32s, int64, uint64
from ...compiler.simd import Vector
from ..bag import TreeSample
from ..criteria.squared_error import tolerance
from ..lanes import LANES, four_from, lane_indices, transposed, zeros
from ..nodes import write_leaf

# The moments of a row with weight w and residual r, or their sums: w, wr, wr² and the count.
WEIGHT, RESIDUAL, SQUARES, COUNT = range(4)


@subroutine
def load_pairs(pairs: Floats, places: tuple[int, int, int, int]) -> tuple[Vector, Vector]:
    """The first and the second double from each of four places."""
    a, b = simd.load(pairs, places[0], 2), simd.load(pairs, places[1], 2)
    c, d = simd.load(pairs, places[2], 2), simd.load(pairs, places[3], 2)
    ac, bd = simd.shuffle(a, c, (0, 1, 2, 3)), simd.shuffle(b, d, (0, 1, 2, 3))
    return simd.shuffle(ac, bd, (0, 4, 2, 6)), simd.shuffle(ac, bd, (1, 5, 3, 7))


@subroutine
def _totals(a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    a, b, c, d = transposed(a, b, c, d)
    return (a + b) + (c + d)


class Summary(NamedTuple):
    """Measuring from one of a node's own targets keeps their precision, however far they are from zero."""

    weight: float
    n_samples: float
    origin: float
    offsets: float  # The weighted sum of the targets, measured from the origin.
    mean: float  # Likewise.
    farthest: float  # The largest distance from the origin.
    within: float  # The sum of squares within merged rows.

    @subroutine
    def is_pure(self) -> bool:
        return (self.farthest == 0) & (self.within == 0)

    @subroutine
    def tolerance(self, squares: float, weight: float) -> float:
        """Gains this close count as equal, in this node or a descendant with these sums."""
        return tolerance(squares, weight, self.farthest * self.farthest) / weight


@subroutine
def _weight_of(sample: TreeSample, row: int) -> float:
    count = np.float64(sample.counts[uint64(row)])
    return count * sample.weights[uint64(row)] if len(sample.weights) else count


class Samples(NamedTuple):
    """Rows with the same codes always stay together, so one of them stands for all, with their mean."""

    pairs: Floats  # For each row, its weight and its target.
    extras: (
        Floats  # Its count, and the variance of the targets merged into it. Only rows with weights need them.
    )
    firsts: Int32s  # For each row, the first one like it. Empty if too few rows are duplicates.
    sources: Int32s  # For each of those, a row like it that is in the bag.
    unit: float  # What a leaf's mean is multiplied by.
    impurity_unit: float
    has_classes: bool

    @classmethod
    def allocate(
        cls,
        n_rows: int,
        firsts: Int32s,
        is_weighted: bool,
        unit: float,
        impurity_unit: float,
        has_classes: bool,
    ) -> "Samples":
        extras = scratch(2 * n_rows if is_weighted or len(firsts) else 0, zeros=False)
        sources = scratch(len(firsts), np.int32)
        return cls(
            scratch(2 * n_rows, zeros=False), extras, firsts, sources, unit, impurity_unit, has_classes
        )

    @subroutine
    def weight_of(self, row: int) -> float:
        return self.pairs[uint64(2 * row)]

    @subroutine
    def target_of(self, row: int) -> float:
        return self.pairs[uint64(2 * row + 1)]

    @subroutine
    def fill(self, sample: TreeSample, entries: Int32s) -> int:
        """List the bag, and return the number of entries."""
        n_entries = 0
        for row in range(len(sample.counts)):
            weight = _weight_of(sample, row)
            simd.store(self.pairs, 2 * row, simd.lanes((weight, sample.targets[row])))
            if len(self.extras):
                simd.store(self.extras, 2 * row, simd.lanes((np.float64(sample.counts[row]), 0.0)))
            entries[uint64(n_entries)] = row
            n_entries += weight > 0
        return self._merge(sample, entries, n_entries) if len(self.firsts) else n_entries

    @subroutine
    def _merge(self, sample: TreeSample, entries: Int32s, n_in_bag: int) -> int:
        """Keep the first row of each kind in the bag, and add the others to it."""
        n_entries = 0
        for i in range(n_in_bag - 1, -1, -1):
            self.sources[uint64(self.firsts[uint64(entries[i])])] = entries[i]
            self.pairs[uint64(2 * entries[i] + 1)] = 0.0
        for i in range(n_in_bag):
            row = int64(entries[i])
            kept = int64(self.sources[uint64(self.firsts[uint64(row)])])
            weight, count = self.pairs[uint64(2 * row)], self.extras[uint64(2 * row)]
            offset, is_other = (
                sample.targets[uint64(row)] - sample.targets[uint64(kept)],
                np.float64(row != kept),
            )
            own = simd.lanes((weight, weight * offset)) * is_other
            simd.store(self.pairs, 2 * kept, simd.load(self.pairs, 2 * kept, 2) + own)
            own = simd.lanes((count, weight * offset * offset)) * is_other
            simd.store(self.extras, 2 * kept, simd.load(self.extras, 2 * kept, 2) + own)
            entries[uint64(n_entries)] = row
            n_entries += row == kept
        for i in range(n_entries):
            row = int64(entries[i])
            weight, second = self.pairs[uint64(2 * row)], uint64(2 * row + 1)
            mean = self.pairs[second] / weight
            self.pairs[second] = sample.targets[uint64(row)] + mean
            self.extras[second] = max(self.extras[second] / weight - mean * mean, 0.0)
        return n_entries

    @subroutine
    def read_four(self, rows: Int32s, first: int, n_rows: int, origin: float) -> tuple[Vector, ...]:
        """The weights, offsets, counts and variances of four rows. Any from `n_rows` on must be rows, but get zeros."""
        a, b, c, d = four_from(rows, first)
        places, are_inside = (2 * a, 2 * b, 2 * c, 2 * d), lane_indices() < n_rows - first
        weights, targets = load_pairs(self.pairs, places)
        weights, offsets = simd.where(are_inside, weights, 0.0), simd.where(are_inside, targets - origin, 0.0)
        if not len(self.extras):
            return weights, offsets, weights, zeros()
        counts, variances = load_pairs(self.extras, places)
        return weights, offsets, simd.where(are_inside, counts, 0.0), simd.where(are_inside, variances, 0.0)

    @subroutine
    def summarise(self, rows: Int32s, n_rows: int, size: int) -> Summary:
        """The loop runs to `size`, which is at least `n_rows`."""
        origin = self.target_of(rows[0])
        weight = count = total = within = farthest = zeros()
        for first in range(0, size, LANES):
            weights, offsets, counts, variances = self.read_four(rows, first, n_rows, origin)
            weight, count = weight + weights, count + counts
            total, within = total + weights * offsets, within + weights * variances
            farthest = simd.maximum(abs(offsets), farthest)
        sums = _totals(weight, count, total, within)
        return Summary(sums[0], sums[1], origin, sums[2], sums[2] / sums[0], simd.largest(farthest), sums[3])

    @subroutine
    def four_moments(self, rows: Int32s, first: int, n_rows: int, summary: Summary) -> tuple[Vector, ...]:
        """Each moment of four rows, about the mean of `summary`."""
        weights, offsets, counts, _ = self.read_four(rows, first, n_rows, summary.origin)
        residuals = offsets - summary.mean
        return weights, weights * residuals, weights * residuals * residuals, counts

    @subroutine
    def write_moments(self, rows: Int32s, n_rows: int, summary: Summary, sign: float, out: Floats) -> Vector:
        """Write each row's moments times `sign`, and return their sums."""
        sums = zeros()
        for first in range(0, n_rows, LANES):
            a, b, c, d = self.four_moments(rows, first, n_rows, summary)
            four = transposed(a * sign, b * sign, c * sign, d * sign)
            for i in range(LANES):
                simd.store(out, 4 * (first + i), four[i])
            sums += (four[0] + four[1]) + (four[2] + four[3])
        return sums

    @subroutine
    def moments_of(self, row: int, summary: Summary) -> Vector:
        """All but the squares."""
        weight, target = self.weight_of(row), self.target_of(row)
        count = self.extras[uint64(2 * row)] if len(self.extras) else weight
        return simd.lanes((weight, weight * (target - summary.origin - summary.mean), 0.0, count))

    @subroutine
    def sum_squares(self, rows: Int32s, n_rows: int, summary: Summary) -> float:
        squares = zeros()
        for first in range(0, n_rows, LANES):
            squares += self.four_moments(rows, first, n_rows, summary)[SQUARES]
        return simd.total(squares)

    @subroutine
    def write_leaf(self, nodes: Array, position: int, summary: Summary, squares: float) -> None:
        mean, weight = summary.origin + summary.mean, summary.weight
        if (
            self.has_classes
        ):  # A share is one division of two counts, so it does not depend on which row comes first.
            mean = (summary.origin * weight + summary.offsets) / weight
        impurity = (squares + summary.within) / weight * self.impurity_unit
        write_leaf(nodes, position, mean * self.unit, weight, impurity)

    @subroutine
    def write_row(self, nodes: Array, position: int, row: int) -> None:
        """Write the leaf that holds only this row."""
        weight, target = self.weight_of(row), self.target_of(row)
        impurity = self.extras[uint64(2 * row + 1)] * self.impurity_unit if len(self.firsts) else 0.0
        write_leaf(nodes, position, target * self.unit, weight, impurity)
