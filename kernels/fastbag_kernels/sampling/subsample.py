"""Draws without replacement."""

from typing import NamedTuple

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from ..compiler.machine import leading_zeros
from .streams import COUNTS, Stream, below, next_word, open_stream, widen

LANES = 16
MIN_UNITS_FOR_BERNOULLI = 64


@subroutine
def _fill_bernoulli(counts: Array, size: int, stream: Stream) -> tuple[int, Stream]:
    """Keep each unit independently, with a chance close to `size / len(counts)`. Returns the number kept."""
    vector_stream, stream = widen(stream)
    end = size * (2**16 - 1) // len(counts) - 2**15
    n_kept = 0
    for first in range(0, len(counts), LANES):
        words, vector_stream = next_word(vector_stream)
        kept = simd.convert(simd.reinterpret(words, np.int16) < end, np.int16)
        if first + LANES <= len(counts):
            simd.store(counts, first, kept)
            n_kept += simd.total(kept)
        else:
            for lane in range(len(counts) - first):
                counts[first + lane] = kept[lane]
                n_kept += kept[lane]
    return n_kept, stream


@subroutine
def _fill_subsample(counts: Array, size: int, stream: Stream) -> Stream:
    """Start near `size`, then add or drop random units. No step favours a unit, so no subset is favoured."""
    if min(size, len(counts) - size) >= MIN_UNITS_FOR_BERNOULLI // 2:
        n_kept, stream = _fill_bernoulli(counts, size, stream)
    else:
        starts_full = 2 * size > len(counts)
        for unit in range(len(counts)):
            counts[unit] = starts_full
        n_kept = starts_full * len(counts)
    wanted, n_changes = int64(size > n_kept), abs(size - n_kept)
    while n_changes > 0:
        unit, stream = below(stream, len(counts))
        n_changes -= counts[uint64(unit)] != wanted
        counts[uint64(unit)] = wanted
    return stream


class SubsampleSampler(NamedTuple):
    seed: int
    bounds: Ints
    sizes: Ints

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        stream = open_stream(self.seed, replicate, COUNTS)
        for h in range(len(self.sizes)):
            stream = _fill_subsample(counts[self.bounds[h] : self.bounds[h + 1]], self.sizes[h], stream)


@subroutine
def _draw_successively(counts: Array, size: int, integer_weights: Ints, tree: Ints, stream: Stream) -> Stream:
    """Draw from the units that are left, using a binary tree of sums whose node k has children 2k and 2k + 1."""
    n_leaves = 1 << (64 - leading_zeros(int64((len(counts) - 1) | 1)))
    for unit in range(n_leaves):
        tree[n_leaves + unit] = integer_weights[unit] if unit < len(counts) else 0
    for node in range(n_leaves - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]
    for _ in range(size):
        point, stream = below(stream, tree[1])
        node = 1
        while node < n_leaves:
            left = tree[uint64(2 * node)]
            node, point = 2 * node + (point >= left), point - left * (point >= left)
        drawn_weight = tree[node]
        while node > 0:
            tree[uint64(node)] -= drawn_weight
            node >>= 1
    for unit in range(len(counts)):
        counts[unit] = tree[n_leaves + unit] != integer_weights[unit]
    return stream


class SuccessiveSampler(NamedTuple):
    """Each draw takes one of the units left, in proportion to its weight. It needs 4 words of scratch per unit."""

    seed: int
    bounds: Ints
    sizes: Ints
    integer_weights: Ints

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        stream = open_stream(self.seed, replicate, COUNTS)
        for h in range(len(self.sizes)):
            first, last = self.bounds[h], self.bounds[h + 1]
            stream = _draw_successively(
                counts[first:last], self.sizes[h], self.integer_weights[first:last], scratch, stream
            )
