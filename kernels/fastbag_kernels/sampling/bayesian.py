"""Rubin's Bayesian bootstrap: flat Dirichlet weights, which are normalised exponentials."""

from typing import NamedTuple

from ..compiler import simd, subroutine
from ..compiler.dtypes import Floats, Ints
from .elementary import exponentials
from .streams import COUNTS, Stream, next_word, open_stream, widen

LANES = 4


@subroutine
def _fill_dirichlet(weights: Floats, wide: Stream) -> Stream:
    """Weights with a mean of 1."""
    totals, total = simd.splat(0.0, LANES), 0.0
    for first in range(0, len(weights), LANES):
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
