"""The samplers of permutation tests. Each can draw at random, or list all its permutations in turn.

A listed permutation is a number, `replicate // stride`, with a digit for each choice. A `stride` of 0 asks for
random ones.
"""

from typing import NamedTuple

from ..compiler import subroutine
from ..compiler.dtypes import Array, Ints, uint64
from .streams import COUNTS, ORDER, Stream, below, fair_word, next_word, open_stream, take
from .subsample import fill_subsample


@subroutine
def _fill_listed(counts: Array, size: int, rank: int, n_subsets: int) -> None:
    """The subset at `rank`, in an order that puts those with the first unit first."""
    for unit in range(len(counts)):
        n_with_unit = n_subsets * size // (len(counts) - unit)
        is_chosen = rank < n_with_unit
        counts[unit] = is_chosen
        size -= is_chosen
        rank = rank if is_chosen else rank - n_with_unit
        n_subsets = n_with_unit if is_chosen else n_subsets - n_with_unit


@subroutine
def _fill_few(counts: Array, size: int, stream: Stream) -> Stream:
    """Floyd's algorithm, with the set in the bits of one word. It has no branch to mispredict."""
    chosen, one = uint64(0), uint64(1)
    for last in range(len(counts) - size, len(counts)):
        unit, stream = below(stream, last + 1)
        bit = one << uint64(unit)
        chosen |= one << uint64(last) if chosen & bit else bit
    for unit in range(len(counts)):
        counts[uint64(unit)] = (chosen >> uint64(unit)) & one
    return stream


@subroutine
def _fill_pairs(counts: Array, stream: Stream) -> None:
    """One unit of each pair, by one bit each."""
    for first in range(0, len(counts), 128):
        word, stream = next_word(stream)
        pairs = counts[first : first + 128]
        for pair in range(len(pairs) // 2):
            bit = (word >> uint64(pair)) & uint64(1)
            pairs[uint64(2 * pair)], pairs[uint64(2 * pair + 1)] = bit, bit ^ uint64(1)


class SplitSampler(NamedTuple):
    """Chooses `sizes[h]` units of each stratum, and counts either those or the rest."""

    seed: int
    stride: int
    bounds: Ints
    sizes: Ints
    n_subsets: Ints  # Of each stratum, if they are listed.
    are_pairs: bool  # Whether every stratum gives one of two.
    counts_rest: bool

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        stream = open_stream(self.seed, replicate, COUNTS)
        if self.stride:
            rank = replicate // self.stride
            for h in range(len(self.sizes)):
                stratum = counts[self.bounds[h] : self.bounds[h + 1]]
                _fill_listed(stratum, self.sizes[h], rank % self.n_subsets[h], self.n_subsets[h])
                rank //= self.n_subsets[h]
        elif self.are_pairs:
            _fill_pairs(counts, stream)
        else:
            for h in range(len(self.sizes)):
                stratum = counts[self.bounds[h] : self.bounds[h + 1]]
                if len(stratum) <= 64:
                    stream = _fill_few(stratum, self.sizes[h], stream)
                else:
                    stream = fill_subsample(stratum, self.sizes[h], stream)
        for unit in range(len(counts) * self.counts_rest):
            counts[uint64(unit)] = 1 - counts[uint64(unit)]


@subroutine
def _insert(order: Array, place: int, other: int, unit: int) -> None:
    """A step of Fisher and Yates's shuffle, in the form that fills `order` as it goes."""
    order[uint64(place)] = order[uint64(other)]
    order[uint64(other)] = unit


class OrderSampler(NamedTuple):
    """In place of each unit's count, it writes the unit of the same stratum that takes its place."""

    seed: int
    stride: int
    bounds: Ints

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        stream, rank = open_stream(self.seed, replicate, ORDER), replicate // max(self.stride, 1)
        for h in range(len(self.bounds) - 1):
            first, order = self.bounds[h], counts[self.bounds[h] : self.bounds[h + 1]]
            if self.stride:
                for place in range(len(order)):
                    _insert(order, place, rank % (place + 1), first + place)
                    rank //= place + 1
                continue
            order[0] = first
            for place in range(len(order) % 2, len(order), 2):  # One word serves two places.
                word, stream = fair_word(stream, uint64((place + 1) * (place + 2)))
                one, word = take(word, place + 1)
                _insert(order, place, one, first + place)
                _insert(order, place + 1, take(word, place + 2)[0], first + place + 1)
