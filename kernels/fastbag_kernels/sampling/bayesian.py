"""Rubin's Bayesian bootstrap: flat Dirichlet weights, which are normalised exponentials."""

from typing import NamedTuple

from ..compiler import simd, subroutine
from ..compiler.dtypes import Floats, Ints
from .elementary import exponentials
from .streams import COUNTS, Stream, next_word, open_stream, widen

LANES = 4


@subroutine
def _next_eight(vector_stream: Stream) -> tuple[simd.Vector, Stream]:
    words, vector_stream = next_word(vector_stream)
    more, vector_stream = next_word(vector_stream)
    return simd.shuffle(words, more, (0, 1, 2, 3, 4, 5, 6, 7)), vector_stream


@subroutine
def _fill_dirichlet(weights: Floats, vector_stream: Stream) -> Stream:
    """Fill `weights` with a flat Dirichlet draw, scaled to a mean of 1."""
    totals, total, n_paired = simd.splat(0.0, LANES), 0.0, len(weights) & -2 * LANES
    for first in range(0, n_paired, 2 * LANES):  # A logarithm has a long latency, so two run at once.
        words, vector_stream = _next_eight(vector_stream)
        drawn = exponentials(words)
        simd.store(weights, first, drawn)
        totals = totals + simd.shuffle(drawn, drawn, (0, 1, 2, 3)) + simd.shuffle(drawn, drawn, (4, 5, 6, 7))
    for first in range(n_paired, len(weights), LANES):
        words, vector_stream = next_word(vector_stream)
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
    return vector_stream


class BayesianSampler(NamedTuple):
    seed: int
    bounds: Ints

    @subroutine
    def fill_counts(self, counts: Floats, scratch: Ints, replicate: int) -> None:
        vector_stream, _ = widen(open_stream(self.seed, replicate, COUNTS))
        for h in range(len(self.bounds) - 1):
            vector_stream = _fill_dirichlet(counts[self.bounds[h] : self.bounds[h + 1]], vector_stream)
