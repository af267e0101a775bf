"""Draws from units that each stand for many copies, at the cost of one random variate for each unit.

A unit's count is the total that its copies would get as rows of their own. `copies` is positive, and `totals`
holds its sum in each stratum.
"""

from typing import NamedTuple

from ..compiler import simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, int64, uint64
from .binomials import LANES, binomials, lane_numbers
from .streams import COUNTS, Stream, open_stream
from .variates import gamma, hypergeometric, poisson


@subroutine
def open_streams(seed: int, first_replicate: int, purpose: int) -> Stream:
    """The streams of consecutive replicates, in the lanes of vectors."""
    a = b = c = counter = simd.splat(uint64(1), LANES)
    for lane in range(LANES):
        own, is_own = open_stream(seed, first_replicate + lane, purpose), lane_numbers() == lane
        a, b, c = simd.where(is_own, own[0], a), simd.where(is_own, own[1], b), simd.where(is_own, own[2], c)
    return a, b, c, counter


@subroutine
def fill_by_binomials(counts: Array, copies: Array, total: int, size: int, streams: Stream) -> Stream:
    """A multinomial in each of up to `LANES` rows: each unit takes its share of the draws that are left.

    `copies` may be a row of `counts`.
    """
    n_left = simd.where(lane_numbers() < len(counts), float(size), 0.0)
    for unit in range(len(copies)):
        own = int64(copies[unit])
        drawn, streams = binomials(n_left, own, total, streams)
        for lane in range(len(counts)):
            counts[lane, unit] = drawn[lane]
        n_left, total = n_left - drawn, total - own
    return streams


class _FrequencyTable(NamedTuple):
    seed: int
    bounds: Ints
    sizes: Ints
    copies: Ints
    totals: Ints


class BinomialSampler(_FrequencyTable):
    """Draws copies with replacement."""

    @subroutine
    def fill_batch(self, counts: Array, scratch: Ints, first_replicate: int) -> None:
        for row in range(0, len(counts), LANES):
            streams = open_streams(self.seed, first_replicate + row, COUNTS)
            for h in range(len(self.sizes)):
                first, last = self.bounds[h], self.bounds[h + 1]
                part, copies = counts[row : row + LANES, first:last], self.copies[first:last]
                streams = fill_by_binomials(part, copies, self.totals[h], self.sizes[h], streams)

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        self.fill_batch(counts[None, :], scratch, replicate)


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
