"""The sums of `sums.py` for many summands, as a blocked matrix product.

Each sum is added up in the same order as there, so the bits depend neither on the number of summands nor on
the processor. Only the number of sums that are kept in registers does.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, uint64
from ..compiler.target import cpu_features
from .sums import CHUNK, LANES

# A panel is the counts of this many replicates. Six summands' sums for them take up most of the registers.
# Code from a build with the smaller panel may run beside the larger, whose scratch is enough for it.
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
def _values_at(summands: Floats, k: int, unit: int) -> simd.Vector:
    values = simd.load(summands, min(k, len(summands) - 1) * summands.shape[1] + unit, LANES)
    return simd.shuffle(values, values, _FOR_EACH_REPLICATE)


class _Totals(NamedTuple):
    """Where the sums of one panel go. The first chunk's overwrite what is there."""

    sums: Floats
    lines: Ints
    column: int
    n_replicates: int
    is_first: bool

    @subroutine
    def add(self, k: int, lanes: simd.Vector) -> None:
        if k >= len(self.lines):
            return
        pairs = simd.shuffle(lanes, lanes, _EVEN) + simd.shuffle(lanes, lanes, _ODD)
        totals = simd.shuffle(pairs, pairs, _EVEN_PAIRS) + simd.shuffle(pairs, pairs, _ODD_PAIRS)
        line = self.sums[uint64(self.lines[uint64(k)])]
        if self.n_replicates >= PANEL:
            simd.store(
                line, self.column, totals if self.is_first else totals + simd.load(line, self.column, PANEL)
            )
        else:
            for lane in range(self.n_replicates):
                line[self.column + lane] = totals[lane] + (0.0 if self.is_first else line[self.column + lane])


@subroutine
def sum_wide_tile(
    sums: Floats, lines: Ints, column: int, tile: Array, n_replicates: int, summands: Floats, panels: Floats
) -> None:
    """Set `sums[lines[k], column + b]` to the sum of `tile[b] * summands[k]`. `panels` is scratch."""
    for first in range(0, tile.shape[1], CHUNK):
        n_steps = min(CHUNK, tile.shape[1] - first) // LANES
        _pack(panels, tile, n_replicates, first, n_steps)
        for k in range(0, len(summands), 6):
            for row in range(0, n_replicates, PANEL):
                s0 = s1 = s2 = s3 = s4 = s5 = simd.splat(0.0, _WIDTH)
                for step in range(n_steps):
                    unit = first + step * LANES
                    counts = simd.load(panels, row * n_steps * LANES + step * _WIDTH, _WIDTH)
                    s0 += counts * _values_at(summands, k, unit)
                    s1 += counts * _values_at(summands, k + 1, unit)
                    s2 += counts * _values_at(summands, k + 2, unit)
                    s3 += counts * _values_at(summands, k + 3, unit)
                    s4 += counts * _values_at(summands, k + 4, unit)
                    s5 += counts * _values_at(summands, k + 5, unit)
                totals = _Totals(sums, lines, column + row, n_replicates - row, first == 0)
                totals.add(k, s0)
                totals.add(k + 1, s1)
                totals.add(k + 2, s2)
                totals.add(k + 3, s3)
                totals.add(k + 4, s4)
                totals.add(k + 5, s5)
