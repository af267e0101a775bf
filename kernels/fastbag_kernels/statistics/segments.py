"""Statistics of many segments, each of which reads a few units from anywhere in a tile of counts.

The tile is first transposed into `columns`, where one vector holds a unit's counts in `WIDTH` replicates. A segment
then costs one load for each of its units, however they are scattered, and no sum runs across lanes.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from .least_squares import solve
from .order import copies_to_cut

WIDTH = 16
_LEAST_LEFT = 2.0**-10  # Of a sum of squares, after a subtraction that still keeps enough digits.
_STEP = 16  # Units that are transposed at once.
_ZIP_2, _ZIP_4, _ZIP_8, _ZIP_16 = (
    tuple(k // 2 + k % 2 * n for k in range(2 * n)) for n in (_STEP, 2 * _STEP, 4 * _STEP, 8 * _STEP)
)


@subroutine
def _zip_two(tile: Array, row: int, last: int, unit: int) -> simd.Vector:
    one = simd.load(tile, min(row, last) * tile.shape[1] + unit, _STEP)
    return simd.shuffle(one, simd.load(tile, min(row + 8, last) * tile.shape[1] + unit, _STEP), _ZIP_2)


@subroutine
def _zip_four(tile: Array, row: int, last: int, unit: int) -> simd.Vector:
    return simd.shuffle(_zip_two(tile, row, last, unit), _zip_two(tile, row + 4, last, unit), _ZIP_4)


@subroutine
def _zip_eight(tile: Array, row: int, last: int, unit: int) -> simd.Vector:
    return simd.shuffle(_zip_four(tile, row, last, unit), _zip_four(tile, row + 2, last, unit), _ZIP_8)


@subroutine
def transpose(columns: Array, tile: Array, row: int, last: int) -> None:
    """Lay out `WIDTH` rows of the tile from `row`, unit by unit. Row `last` stands for any after it."""
    n_whole = tile.shape[1] // _STEP * _STEP
    for unit in range(0, n_whole, _STEP):
        even, odd = _zip_eight(tile, row, last, unit), _zip_eight(tile, row + 1, last, unit)
        simd.store(columns, unit * WIDTH, simd.shuffle(even, odd, _ZIP_16))
    for unit in range(n_whole, tile.shape[1]):
        for lane in range(WIDTH):
            columns[unit * WIDTH + lane] = tile[min(row + lane, last), unit]


@subroutine
def counts_of(columns: Array, unit: int) -> simd.Vector:
    return simd.convert(simd.load(columns, int64(unit) * WIDTH, WIDTH), np.float64)


@subroutine
def store_lanes(line: Floats, column: int, values: simd.Vector, n_lanes: int) -> None:
    if n_lanes >= WIDTH:
        simd.store(line, column, values)
    else:
        for lane in range(n_lanes):
            line[column + lane] = values[lane]


@subroutine
def sum_three(
    columns: Array, units: Int32s, summands: Floats, k: int, first: int, last: int
) -> tuple[simd.Vector, simd.Vector, simd.Vector]:
    """Three summands' sums over a range of subunits, from summand k. The compiler drops those that are not used."""
    one, two, three = (
        summands[k],
        summands[min(k + 1, len(summands) - 1)],
        summands[min(k + 2, len(summands) - 1)],
    )
    a = b = c = simd.splat(0.0, WIDTH)
    for position in range(first, last):
        subunit = uint64(position)
        counts = counts_of(columns, units[subunit])
        a, b, c = a + counts * one[subunit], b + counts * two[subunit], c + counts * three[subunit]
    return a, b, c


class Runs(NamedTuple):
    """Runs of subunits that share a segment and a stratum."""

    units: Int32s  # Of each subunit.
    summands: Floats
    bounds: Ints  # Of the runs' subunits.
    strata: Ints  # Of each run.
    first_runs: Ints  # Segment s has those from `first_runs[s]` to `first_runs[s + 1]`.
    stratum_bounds: Ints  # Of the strata's units.
    sizes: Floats  # Scratch, for the draws from each stratum.

    @subroutine
    def count_draws(self, columns: Array) -> None:
        for stratum in range(len(self.stratum_bounds) - 1):
            size = simd.splat(0.0, WIDTH)
            for unit in range(self.stratum_bounds[stratum], self.stratum_bounds[stratum + 1]):
                size += counts_of(columns, unit)
            simd.store(self.sizes, stratum * WIDTH, size)

    @subroutine
    def _sum_about(
        self, columns: Array, run: int, gradient: Floats, centre: simd.Vector
    ) -> tuple[simd.Vector, simd.Vector, simd.Vector]:
        """The draws from a run, and the sums of their influences and of those squared, measured from `centre`."""
        n_drawn = total = squares = simd.splat(0.0, WIDTH)
        for position in range(self.bounds[run], self.bounds[run + 1]):
            subunit, influence = uint64(position), simd.splat(0.0, WIDTH)
            for k in range(len(self.summands)):
                influence += simd.load(gradient, k * WIDTH, WIDTH) * self.summands[k, subunit]
            counts, deviation = counts_of(columns, self.units[subunit]), influence - centre
            weighted = counts * deviation
            n_drawn, total, squares = n_drawn + counts, total + weighted, squares + weighted * deviation
        return n_drawn, total, squares

    @subroutine
    def sum_squares(self, columns: Array, segment: int, gradient: Floats) -> simd.Vector:
        """What `sum_squares_in_strata` gives, for all lanes. A stratum's other units have no influence on a segment."""
        variance = zero = simd.splat(0.0, WIDTH)
        for run in range(self.first_runs[segment], self.first_runs[segment + 1]):
            n_drawn, total, squares = self._sum_about(columns, run, gradient, zero)
            size = simd.load(self.sizes, self.strata[run] * WIDTH, WIDTH)
            mean = simd.where(size > 0.0, total / size, zero)
            about_mean = squares - total * mean
            is_rounded = about_mean < _LEAST_LEFT * squares
            if simd.bits(is_rounded):
                inside = self._sum_about(columns, run, gradient, mean)[2]
                about_mean = simd.where(is_rounded, inside + (size - n_drawn) * mean * mean, about_mean)
            variance += about_mean
        return variance


class SortedSegments(NamedTuple):
    """The `SortedRows` of each segment, end to end. Few resamples have their window before a segment's `starts`."""

    values: Floats
    units: Int32s
    weights: Floats
    bounds: Ints
    starts: Ints

    @subroutine
    def _weights(self, columns: Array, position: int) -> simd.Vector:
        return counts_of(columns, self.units[uint64(position)]) * self.weights[uint64(position)]

    @subroutine
    def window_means(
        self,
        columns: Array,
        segment: int,
        total: simd.Vector,
        below: simd.Vector,
        proportion: float,
        is_trimmed: bool,
        cuts: Floats,
    ) -> simd.Vector:
        """The quantiles or trimmed means of `order.py`, for all lanes in one walk.

        `below` is the weight before the segment's start, and `cuts` is scratch.
        """
        first, start, last = self.bounds[segment], self.starts[segment], self.bounds[segment + 1]
        zero = simd.splat(0.0, WIDTH)
        if is_trimmed:
            simd.store(cuts, 0, total)
            for lane in range(WIDTH):
                cuts[lane] = copies_to_cut(proportion, cuts[lane])
            low = simd.load(cuts, 0, WIDTH)
            width = total - 2 * low
        else:
            width = simd.minimum(total, 1.0)
            low = proportion * (total - width)
        if simd.bits(below > low):
            start, below = first, zero
        # Values are measured from the window's first, so that a window of equal values gives that very value.
        origin, rise, passed = zero, zero, below - low
        for position in range(start, last):
            value, reached = self.values[uint64(position)], passed + self._weights(columns, position)
            origin = simd.where(passed <= 0.0, value, origin)
            rise += simd.maximum(simd.minimum(reached, width) - passed, 0.0) * (value - origin)
            passed = reached
            if not simd.bits(passed < width):
                break
        return origin + rise / width


class RankedSegments(NamedTuple):
    """The rows of each segment from the highest score down, end to end. A row's weight in the other class is 0."""

    units: Int32s
    positives: Floats
    negatives: Floats
    is_last: Array  # Of the rows that tie.
    bounds: Ints
    is_precision: bool

    @subroutine
    def scores(self, columns: Array, segment: int) -> simd.Vector:
        """The AUC or the average precision of `ranking.py`, for all lanes in one walk."""
        true = false = true_above = false_above = total = simd.splat(0.0, WIDTH)
        for position in range(self.bounds[segment], self.bounds[segment + 1]):
            row = uint64(position)
            counts = counts_of(columns, self.units[row])
            true, false = true + counts * self.positives[row], false + counts * self.negatives[row]
            if self.is_last[row]:
                if self.is_precision:
                    total += (true - true_above) * (true / simd.maximum(true + false, 1e-300))
                else:
                    total += (false - false_above) * (true + true_above)
                true_above, false_above = true, false
        scores = total / (true if self.is_precision else 2.0 * true * false)
        return simd.where(scores > 1.0, 1.0, scores)


class SegmentSolver(NamedTuple):
    """Solves normal equations in a segment's own basis, a multiple of `WIDTH` at once.

    The arguments of `solve` are its scratch.
    """

    # By segment: for each new column of X, and then for y, its share of each old one of X.
    transforms: Floats
    y_scales: Floats  # The new y's share of the old.
    sums: Floats
    coefficients: Floats
    is_dropped: Array
    work: Floats

    @subroutine
    def fit(self, out: Floats, line: int, step: int, column: int, n_lanes: int, segment: int) -> None:
        """Solve `sums`, and write coefficient j from `out[line + j * step, column]` on."""
        transform = self.transforms[segment]
        solve(self.sums, transform[:-1], self.coefficients, self.is_dropped, self.work)
        for j in range(len(self.coefficients)):
            for lane in range(0, min(n_lanes, self.sums.shape[1]), WIDTH):
                scaled = simd.load(self.coefficients[j], lane, WIDTH) - transform[-1, j]
                fitted = scaled / self.y_scales[segment]
                store_lanes(out[line + j * step], column + lane, fitted, n_lanes - lane)
