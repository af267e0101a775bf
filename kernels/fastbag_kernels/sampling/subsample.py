"""Draws without replacement."""

from typing import NamedTuple

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from ..compiler.machine import ones_in
from .sampler import clear
from .streams import COUNTS, Stream, below, next_word, open_stream, widen

LANES = 16
MIN_UNITS_FOR_BERNOULLI = 64
BRANCHES = 16
_BRANCH_NUMBERS = np.arange(BRANCHES)
_TOTAL, _TREE = 4, 8  # Places in a replicate's scratch, which starts with its stream.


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
def fill_subsample(counts: Array, size: int, stream: Stream) -> Stream:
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
            stream = fill_subsample(counts[self.bounds[h] : self.bounds[h + 1]], self.sizes[h], stream)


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
def _take_unit(tree: Ints, first_unit: int, point: int, integer_weights: Ints) -> int:
    """Find the unit whose weight covers `point`, and take it out of the tree."""
    node, branches = 0, simd.load(_BRANCH_NUMBERS, 0, BRANCHES)
    while node < first_unit:
        node = node * BRANCHES + ones_in(simd.bits(simd.load(tree, node * BRANCHES, BRANCHES) <= point))
        point -= tree[uint64(node - 1)]
    unit = node - first_unit
    while node > 0:
        node, branch = (node - 1) // BRANCHES, (node - 1) % BRANCHES
        before = simd.load(tree, node * BRANCHES, BRANCHES)
        after = simd.where(branches > branch, before - integer_weights[uint64(unit)], before)
        simd.store(tree, node * BRANCHES, after)
    return unit


@subroutine
def _draw_successively(counts: Array, size: int, integer_weights: Ints, scratch: Ints, room: int) -> None:
    """For each row, draw from the units that are left. The rows take turns, since a draw waits for the last."""
    first_unit = 0
    for row in range(len(counts)):
        own = scratch[row * room :]
        first_unit, own[_TOTAL] = _build_tree(own[_TREE:], integer_weights)
        clear(counts[row])
    for _ in range(size):
        for row in range(len(counts)):
            own = scratch[row * room :]
            stream = uint64(own[0]), uint64(own[1]), uint64(own[2]), uint64(own[3])
            point, (own[0], own[1], own[2], own[3]) = below(stream, own[_TOTAL])
            unit = uint64(_take_unit(own[_TREE:], first_unit, point, integer_weights))
            counts[row, unit] = 1
            own[_TOTAL] -= integer_weights[unit]


class SuccessiveSampler(NamedTuple):
    """Each draw takes one of the units left, in proportion to its weight.

    It works on as many replicates at once as its scratch has `room` for.
    """

    seed: int
    bounds: Ints
    sizes: Ints
    integer_weights: Ints
    room: int  # From `room_for`.

    @subroutine
    def fill_batch(self, counts: Array, scratch: Ints, first_replicate: int) -> None:
        n_at_once = len(scratch) // self.room
        for start in range(0, len(counts), n_at_once):
            batch = counts[start : start + n_at_once]
            for row in range(len(batch)):
                own = scratch[row * self.room :]
                own[0], own[1], own[2], own[3] = open_stream(self.seed, first_replicate + start + row, COUNTS)
            for h in range(len(self.sizes)):
                first, last = self.bounds[h], self.bounds[h + 1]
                weights = self.integer_weights[first:last]
                _draw_successively(batch[:, first:last], self.sizes[h], weights, scratch, self.room)

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        self.fill_batch(counts[None, :], scratch, replicate)


def room_for(n_units: int) -> int:
    """The words of scratch for one replicate. A tree has a place for each unit, and at most 16/15 as many above."""
    return _TREE + (n_units * 31 // (15 * BRANCHES) + 3) * BRANCHES
