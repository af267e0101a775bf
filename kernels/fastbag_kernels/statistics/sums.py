"""Count-weighted sums, from which most statistics follow. A summand holds what one copy of each unit adds to one."""

from typing import NamedTuple

import numpy as np

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, uint64

LANES = 4  # A tile's sides, and a summand's length, are padded to a multiple of this.
CHUNK = 1024  # Units whose summands stay in the first cache while a tile's replicates pass over them.


@subroutine
def _counts_at(tile: Array, position: int) -> simd.Vector:
    return simd.convert(simd.load(tile, position, LANES), np.float64)


@subroutine
def _pair_sums(a: simd.Vector, b: simd.Vector) -> simd.Vector:
    return simd.shuffle(a, b, (0, 4, 2, 6)) + simd.shuffle(a, b, (1, 5, 3, 7))


@subroutine
def _totals(a: simd.Vector, b: simd.Vector, c: simd.Vector, d: simd.Vector) -> simd.Vector:
    ab, cd = _pair_sums(a, b), _pair_sums(c, d)
    return simd.shuffle(ab, cd, (0, 1, 4, 5)) + simd.shuffle(ab, cd, (2, 3, 6, 7))


@subroutine
def _sum_four(
    tile: Array, row: int, one: Floats, other: Floats, first: int, last: int
) -> tuple[simd.Vector, simd.Vector]:
    """Two summands' sums over a range, for each of four replicates. They share the counts' conversion."""
    stride = tile.shape[1]
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = simd.splat(0.0, LANES)
    for step in range((last - first) // LANES):
        unit = first + step * LANES
        a, b, place = simd.load(one, unit, LANES), simd.load(other, unit, LANES), row * stride + unit
        c0, c1 = _counts_at(tile, place), _counts_at(tile, place + stride)
        c2, c3 = _counts_at(tile, place + 2 * stride), _counts_at(tile, place + 3 * stride)
        a0, a1, a2, a3 = a0 + a * c0, a1 + a * c1, a2 + a * c2, a3 + a * c3
        b0, b1, b2, b3 = b0 + b * c0, b1 + b * c1, b2 + b * c2, b3 + b * c3
    return _totals(a0, a1, a2, a3), _totals(b0, b1, b2, b3)


@subroutine
def _add_four(sums: Floats, column: int, four: simd.Vector, is_first: bool) -> None:
    simd.store(sums, column, four if is_first else four + simd.load(sums, column, LANES))


@subroutine
def sum_tile(sums: Floats, column: int, tile: Array, n_replicates: int, summands: Floats) -> None:
    """Set `sums[k, column + b]` to the sum of `tile[b] * summands[k]`, for b up to a multiple of four."""
    for first in range(0, tile.shape[1], CHUNK):
        last = min(first + CHUNK, tile.shape[1])
        for k in range(0, len(summands), 2):
            for row in range(0, n_replicates, LANES):
                if k + 1 < len(summands):
                    one, other = _sum_four(tile, row, summands[k], summands[k + 1], first, last)
                    _add_four(sums[k + 1], column + row, other, first == 0)
                else:  # The compiler drops the unused half.
                    one, _ = _sum_four(tile, row, summands[k], summands[k], first, last)
                _add_four(sums[k], column + row, one, first == 0)


class Runs(NamedTuple):
    """Runs of subunits that share a segment and a stratum. Without segments, the subunits are the units."""

    unit_of_subunit: Int32s
    bounds: Ints  # Of the runs' subunits.
    strata: Ints  # Of each run.
    first_runs: Ints  # Segment s has those from `first_runs[s]` to `first_runs[s + 1]`.
    stratum_bounds: Ints  # Of the strata's units.
    sizes: Floats  # Scratch, for the draws from each stratum.

    @subroutine
    def count_draws(self, counts: Array) -> None:
        """Only a stratum that several segments share needs its size."""
        for h in range(len(self.sizes)):
            size = 0.0
            if len(self.first_runs) > 2:
                for unit in range(self.stratum_bounds[h], self.stratum_bounds[h + 1]):
                    size += counts[uint64(unit)]
            self.sizes[h] = size

    @subroutine
    def spread(self, segment: int, counts: Array, influence: Floats) -> float:
        """The count-weighted squares of a segment's `influence` about each stratum's mean: the delta method's variance.

        The stratum's other units have no influence on this segment.
        """
        variance = 0.0
        for run in range(self.first_runs[segment], self.first_runs[segment + 1]):
            n_inside = total = 0.0
            for subunit in range(self.bounds[run], self.bounds[run + 1]):
                count = counts[uint64(self.unit_of_subunit[uint64(subunit)])]
                n_inside, total = n_inside + count, total + count * influence[uint64(subunit)]
            size = max(self.sizes[self.strata[run]], n_inside)
            mean = total / size if size > 0 else 0.0
            for subunit in range(self.bounds[run], self.bounds[run + 1]):
                variance += (
                    counts[uint64(self.unit_of_subunit[uint64(subunit)])]
                    * (influence[uint64(subunit)] - mean) ** 2
                )
            variance += (size - n_inside) * mean * mean
        return variance


@kernel
def sum_the_others(others: Floats, summands: Floats, population: Floats) -> None:
    """Each summand's sum without one copy of each unit. Subtracting a large one from the total would lose the rest."""
    for k in range(len(summands)):
        before = after = 0.0
        for unit in range(len(population)):
            others[k, unit] = before + (population[unit] - 1) * summands[k, unit]
            before += population[unit] * summands[k, unit]
        for unit in range(len(population) - 1, -1, -1):
            others[k, unit] += after
            after += population[unit] * summands[k, unit]
