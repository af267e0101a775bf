"""Draws from units that each stand for many copies, at the cost of one random variate for each unit.

A unit's count is the total that its copies would get as rows of their own. `copies` is positive, and `totals`
holds its sum in each stratum.
"""

from typing import NamedTuple

from ..compiler import subroutine
from ..compiler.dtypes import Array, Floats, Ints, int64
from .streams import COUNTS, Stream, open_stream
from .variates import binomial, gamma, hypergeometric, poisson


@subroutine
def fill_by_binomials(counts: Array, copies: Array, total: int, size: int, stream: Stream) -> Stream:
    """A multinomial: each unit takes its share of the draws that are left. `copies` may be `counts`."""
    for unit in range(len(counts)):
        own = int64(copies[unit])
        count, stream = binomial(size, own, total, stream)
        counts[unit], size, total = count, size - count, total - own
    return stream


class _FrequencyTable(NamedTuple):
    seed: int
    bounds: Ints
    sizes: Ints
    copies: Ints
    totals: Ints


class BinomialSampler(_FrequencyTable):
    """Draws copies with replacement."""

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        stream = open_stream(self.seed, replicate, COUNTS)
        for h in range(len(self.sizes)):
            first, last = self.bounds[h], self.bounds[h + 1]
            stream = fill_by_binomials(
                counts[first:last], self.copies[first:last], self.totals[h], self.sizes[h], stream
            )


class HypergeometricSampler(_FrequencyTable):
    """Draws copies without replacement."""

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        stream = open_stream(self.seed, replicate, COUNTS)
        for h in range(len(self.sizes)):
            n_wanted, n_left = self.sizes[h], self.totals[h]
            for unit in range(self.bounds[h], self.bounds[h + 1]):
                count, stream = hypergeometric(n_wanted, self.copies[unit], n_left, stream)
                counts[unit], n_wanted, n_left = count, n_wanted - count, n_left - self.copies[unit]


class PoissonSumSampler(NamedTuple):
    """A Poisson(1) count for each copy."""

    seed: int
    copies: Ints

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        stream = open_stream(self.seed, replicate, COUNTS)
        for unit in range(len(counts)):
            counts[unit], stream = poisson(self.copies[unit], stream)


class GammaSampler(NamedTuple):
    """A flat Dirichlet weight for each copy."""

    seed: int
    bounds: Ints
    copies: Ints
    totals: Ints

    @subroutine
    def fill_counts(self, counts: Floats, scratch: Ints, replicate: int) -> None:
        stream = open_stream(self.seed, replicate, COUNTS)
        for h in range(len(self.totals)):
            drawn = 0.0
            for unit in range(self.bounds[h], self.bounds[h + 1]):
                counts[unit], stream = gamma(self.copies[unit], stream)
                drawn += counts[unit]
            for unit in range(self.bounds[h], self.bounds[h + 1]):
                counts[unit] *= self.totals[h] / drawn
