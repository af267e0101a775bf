"""Draws without replacement."""

from typing import NamedTuple

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from ..compiler.machine import ones_in, prefetch
from .sampler import clear
from .streams import COUNTS, Stream, below, next_word, open_stream, widen

LANES = 16
MIN_UNITS_FOR_BERNOULLI = 64
BRANCHES = 16
_BRANCH_NUMBERS = np.arange(BRANCHES)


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
def _build_tree(tree: Ints, integer_weights: Ints) -> tuple[int, int]:
    """Returns the number of the first unit's node, and the total weight.

    Node k has the `BRANCHES` places from `k * BRANCHES`, and the child at place i is node i + 1. A place holds
    the weight under the node's earlier children.
    """
    first_unit, n_leaves = 1, BRANCHES
    while n_leaves < len(integer_weights):
        first_unit, n_leaves = first_unit + n_leaves, n_leaves * BRANCHES
    n_nodes, total = (first_unit + len(integer_weights) - 2) // BRANCHES + 1, 0
    clear(tree[: n_nodes * BRANCHES])
    for unit in range(len(integer_weights)):
        tree[uint64(first_unit - 1 + unit)] = integer_weights[unit]
    for node in range(n_nodes - 1, -1, -1):
        total = 0
        for branch in range(BRANCHES):
            place = uint64(node * BRANCHES + branch)
            tree[place], total = total, total + tree[place]
        if node:
            tree[node - 1] = total
    return first_unit, total


@subroutine
def _draw_successively(counts: Array, size: int, integer_weights: Ints, tree: Ints, stream: Stream) -> Stream:
    """Draw from the units that are left, using a tree of sums."""
    first_unit, total = _build_tree(tree, integer_weights)
    branches = simd.load(_BRANCH_NUMBERS, 0, BRANCHES)
    clear(counts)
    for _ in range(size):
        point, stream = below(stream, total)
        node = 0
        while node < first_unit:
            for branch in range(0, BRANCHES + 1, BRANCHES // 2):  # In case the children are units.
                prefetch(integer_weights, max(node * BRANCHES + 1 - first_unit, 0) + branch)
            node = node * BRANCHES + ones_in(simd.bits(simd.load(tree, node * BRANCHES, BRANCHES) <= point))
            point -= tree[uint64(node - 1)]
        weight = integer_weights[uint64(node - first_unit)]
        counts[uint64(node - first_unit)], total = 1, total - weight
        while node > 0:
            node, branch = (node - 1) // BRANCHES, (node - 1) % BRANCHES
            before = simd.load(tree, node * BRANCHES, BRANCHES)
            simd.store(tree, node * BRANCHES, simd.where(branches > branch, before - weight, before))
    return stream


class SuccessiveSampler(NamedTuple):
    """Each draw takes one of the units left, in proportion to its weight.

    It needs 3 words of scratch for each unit, and for each of `BRANCHES` more.
    """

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
