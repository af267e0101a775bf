"""Count-weighted sums, from which most statistics follow. A summand holds what one copy of each unit adds to one."""

import numpy as np

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, uint64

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


@subroutine
def sum_squares_in_strata(counts: Array, influence: Floats, bounds: Ints) -> float:
    """The count-weighted squares of `influence` about each stratum's mean: the delta method's variance."""
    variance = 0.0
    for stratum in range(len(bounds) - 1):
        size = total = 0.0
        for unit in range(bounds[stratum], bounds[stratum + 1]):
            count = counts[uint64(unit)]
            size, total = size + count, total + count * influence[uint64(unit)]
        mean = total / size if size > 0 else 0.0
        for unit in range(bounds[stratum], bounds[stratum + 1]):
            variance += counts[uint64(unit)] * (influence[uint64(unit)] - mean) ** 2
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
