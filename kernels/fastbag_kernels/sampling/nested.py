"""Resamples of resamples, which give each replicate a standard error of its own."""

from typing import NamedTuple

from ..compiler import subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from .frequencies import fill_by_binomials, open_streams
from .order import list_draws
from .sampler import Sampler, clear
from .streams import NESTED, below, open_stream


class NestedSampler(NamedTuple):
    """Replicate r resamples replicate `r // n_inner` of `outer`. It needs one word of scratch for each draw."""

    outer: Sampler
    seed: int
    bounds: Ints
    n_inner: int

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        self.outer.fill_counts(counts, scratch, replicate // self.n_inner)
        stream = open_stream(self.seed, replicate, NESTED)
        for h in range(len(self.bounds) - 1):
            stratum = counts[self.bounds[h] : self.bounds[h + 1]]
            size, stream = list_draws(scratch, stratum, 0, stream)
            clear(stratum)
            for _ in range(size):
                position, stream = below(stream, size)
                stratum[uint64(scratch[position])] += 1


class NestedBinomialSampler(NestedSampler):
    """A `NestedSampler` for counts that are too large to list draw by draw. It needs no scratch."""

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        self.outer.fill_counts(counts, scratch, replicate // self.n_inner)
        streams = open_streams(self.seed, replicate, NESTED)
        for h in range(len(self.bounds) - 1):
            stratum, size = counts[self.bounds[h] : self.bounds[h + 1]], 0
            for unit in range(len(stratum)):
                size += int64(stratum[unit])
            streams = fill_by_binomials(stratum[None, :], stratum, size, size, streams)
