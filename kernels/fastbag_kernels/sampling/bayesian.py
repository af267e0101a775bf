"""Rubin's Bayesian bootstrap: flat Dirichlet weights, which are normalised exponentials."""

from typing import NamedTuple

from ..compiler import simd, subroutine
from ..compiler.dtypes import Floats, Ints
from .elementary import exponentials
from .streams import COUNTS, Stream, next_word, open_stream, widen

LANES = 4


@subroutine
def _next_eight(wide: Stream) -> tuple[simd.Vector, Stream]:
    words, wide = next_word(wide)
    more, wide = next_word(wide)
    return simd.shuffle(words, more, (0, 1, 2, 3, 4, 5, 6, 7)), wide


@subroutine
def _fill_dirichlet(weights: Floats, wide: Stream) -> Stream:
    """Weights with a mean of 1."""
    totals, total, n_paired = simd.splat(0.0, LANES), 0.0, len(weights) & -2 * LANES
    for first in range(0, n_paired, 2 * LANES):  # A logarithm is a long chain, so two run side by side.
        words, wide = _next_eight(wide)
        drawn = exponentials(words)
        simd.store(weights, first, drawn)
        totals = totals + simd.shuffle(drawn, drawn, (0, 1, 2, 3)) + simd.shuffle(drawn, drawn, (4, 5, 6, 7))
    for first in range(n_paired, len(weights), LANES):
        words, wide = next_word(wide)
        drawn = exponentials(words)
        if first + LANES <= len(weights):
            simd.store(weights, first, drawn)
            totals += drawn
        else:
            for lane in range(len(weights) - first):
                weights[first + lane] = drawn[lane]
                total += drawn[lane]
    scale = len(weights) / (total + simd.total(totals))
    for unit in range(len(weights)):
        weights[unit] *= scale
    return wide


class BayesianSampler(NamedTuple):
    seed: int
    bounds: Ints

    @subroutine
    def fill_counts(self, counts: Floats, scratch: Ints, replicate: int) -> None:
        wide, _ = widen(open_stream(self.seed, replicate, COUNTS))
        for h in range(len(self.bounds) - 1):
            wide = _fill_dirichlet(counts[self.bounds[h] : self.bounds[h + 1]], wide)
