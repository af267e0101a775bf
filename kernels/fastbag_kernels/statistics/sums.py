"""Count-weighted sums of features, from which most statistics follow. A feature has one value a unit."""

import numpy as np

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, uint64

LANES = 4  # A tile's sides, and a feature's length, are padded to a multiple of this.
_CHUNK = 1024  # Units whose features stay in the first cache while a tile's replicates pass over them.


@subroutine
def _counts_at(tile: Array, position: int) -> simd.Vector:
    return simd.convert(simd.load(tile, position, LANES), np.float64)


@subroutine
def _pair_sums(a: simd.Vector, b: simd.Vector) -> simd.Vector:
    return simd.shuffle(a, b, (0, 4, 2, 6)) + simd.shuffle(a, b, (1, 5, 3, 7))


@subroutine
def _sum_four(tile: Array, row: int, feature: Floats, first: int, last: int) -> simd.Vector:
    """A range's sum for each of four replicates."""
    stride = tile.shape[1]
    a = b = c = d = simd.splat(0.0, LANES)
    for unit in range(first, last, LANES):
        values, position = simd.load(feature, unit, LANES), row * stride + unit
        a += values * _counts_at(tile, position)
        b += values * _counts_at(tile, position + stride)
        c += values * _counts_at(tile, position + 2 * stride)
        d += values * _counts_at(tile, position + 3 * stride)
    ab, cd = _pair_sums(a, b), _pair_sums(c, d)
    return simd.shuffle(ab, cd, (0, 1, 4, 5)) + simd.shuffle(ab, cd, (2, 3, 6, 7))


@subroutine
def sum_tile(sums: Floats, column: int, tile: Array, n_replicates: int, features: Floats) -> None:
    """Set `sums[k, column + b]` to the sum of `tile[b] * features[k]`, for b up to a multiple of four."""
    for first in range(0, tile.shape[1], _CHUNK):
        last = min(first + _CHUNK, tile.shape[1])
        for k in range(len(features)):
            for row in range(0, n_replicates, LANES):
                four = _sum_four(tile, row, features[k], first, last)
                if first > 0:
                    four += simd.load(sums[k], column + row, LANES)
                simd.store(sums[k], column + row, four)


@subroutine
def sum_runs(cumulative: Floats, runs: Ints) -> float:
    """A feature's sum over runs, given as starts and stops, from its running total."""
    total = 0.0
    for word in range(0, len(runs), 2):
        total += cumulative[uint64(runs[word + 1])] - cumulative[uint64(runs[word])]
    return total


@subroutine
def spread_of_influence(counts: Array, influence: Floats, bounds: Ints) -> float:
    """The count-weighted squares of `influence` about each stratum's mean: the delta method's variance."""
    variance = 0.0
    for h in range(len(bounds) - 1):
        size = total = 0.0
        for unit in range(bounds[h], bounds[h + 1]):
            size += counts[uint64(unit)]
            total += counts[uint64(unit)] * influence[uint64(unit)]
        mean = total / size if size > 0 else 0.0
        for unit in range(bounds[h], bounds[h + 1]):
            variance += counts[uint64(unit)] * (influence[uint64(unit)] - mean) ** 2
    return variance


@kernel
def sum_the_others(others: Floats, features: Floats, population: Floats) -> None:
    """Each feature's sum without each unit. Subtracting a large unit from the total would lose the rest."""
    for k in range(len(features)):
        before = after = 0.0
        for unit in range(len(population)):
            others[k, unit] = before
            before += population[unit] * features[k, unit]
        for unit in range(len(population) - 1, -1, -1):
            others[k, unit] += after
            after += population[unit] * features[k, unit]
