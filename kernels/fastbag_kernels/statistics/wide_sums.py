"""The sums of `sums.py` for many features, as a blocked matrix product.

Each sum is added up in the same order as there, so the bits depend neither on the number of features nor on
the processor. Only the number of sums that are kept in registers does.
"""

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, uint64
from ..compiler.target import cpu_features
from ..sampling.sampler import clear
from .sums import CHUNK, LANES

# A panel is the counts of this many replicates. Six features' sums for them take up most of the registers.
PANEL = 8 if "avx512f" in cpu_features() else 2
_WIDTH = PANEL * LANES
_FOR_EACH_REPLICATE = tuple(range(LANES)) * PANEL
_EVEN, _ODD = tuple(range(0, _WIDTH, 2)), tuple(range(1, _WIDTH, 2))
_EVEN_PAIRS, _ODD_PAIRS = _EVEN[:PANEL], _ODD[:PANEL]


def size_of_panels(tile: Array) -> int:
    return -(-len(tile) // PANEL) * PANEL * min(tile.shape[1], CHUNK)


@subroutine
def _pack(panels: Floats, tile: Array, n_replicates: int, first: int, n_steps: int) -> None:
    """Lay out a chunk's counts as floats, in the order in which they are read."""
    for row in range(n_replicates):
        source, target = row * tile.shape[1] + first, row // PANEL * n_steps * _WIDTH + row % PANEL * LANES
        for step in range(n_steps):
            counts = simd.convert(simd.load(tile, source + step * LANES, LANES), np.float64)
            simd.store(panels, target + step * _WIDTH, counts)


@subroutine
def _values_at(features: Floats, k: int, unit: int) -> simd.Vector:
    values = simd.load(features, min(k, len(features) - 1) * features.shape[1] + unit, LANES)
    return simd.shuffle(values, values, _FOR_EACH_REPLICATE)


@subroutine
def _add_panel(sums: Floats, lines: Ints, k: int, column: int, stop: int, lanes: simd.Vector) -> None:
    if k >= len(lines):
        return
    pairs = simd.shuffle(lanes, lanes, _EVEN) + simd.shuffle(lanes, lanes, _ODD)
    totals = simd.shuffle(pairs, pairs, _EVEN_PAIRS) + simd.shuffle(pairs, pairs, _ODD_PAIRS)
    if column + PANEL <= stop:
        place = lines[uint64(k)] * sums.shape[1] + column
        simd.store(sums, place, totals + simd.load(sums, place, PANEL))
    else:
        for lane in range(stop - column):
            sums[lines[k], column + lane] += totals[lane]


@subroutine
def sum_wide_tile(
    sums: Floats, lines: Ints, column: int, tile: Array, n_replicates: int, features: Floats, panels: Floats
) -> None:
    """Set `sums[lines[k], column + b]` to the sum of `tile[b] * features[k]`. `panels` is scratch."""
    stop = column + n_replicates
    for line in lines:
        clear(sums[line][column:stop])
    for first in range(0, tile.shape[1], CHUNK):
        n_steps = min(CHUNK, tile.shape[1] - first) // LANES
        _pack(panels, tile, n_replicates, first, n_steps)
        for k in range(0, len(features), 6):
            for row in range(0, n_replicates, PANEL):
                s0 = s1 = s2 = s3 = s4 = s5 = simd.splat(0.0, _WIDTH)
                for step in range(n_steps):
                    unit = first + step * LANES
                    counts = simd.load(panels, row * n_steps * LANES + step * _WIDTH, _WIDTH)
                    s0 += counts * _values_at(features, k, unit)
                    s1 += counts * _values_at(features, k + 1, unit)
                    s2 += counts * _values_at(features, k + 2, unit)
                    s3 += counts * _values_at(features, k + 3, unit)
                    s4 += counts * _values_at(features, k + 4, unit)
                    s5 += counts * _values_at(features, k + 5, unit)
                _add_panel(sums, lines, k, column + row, stop, s0)
                _add_panel(sums, lines, k + 1, column + row, stop, s1)
                _add_panel(sums, lines, k + 2, column + row, stop, s2)
                _add_panel(sums, lines, k + 3, column + row, stop, s3)
                _add_panel(sums, lines, k + 4, column + row, stop, s4)
                _add_panel(sums, lines, k + 5, column + row, stop, s5)
