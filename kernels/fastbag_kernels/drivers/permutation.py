"""The task that finds how each tree's out-of-bag loss rises when one feature is shuffled.

A tree's out-of-bag rows are put in a random ring, and each takes the feature from the next.
"""

import math
from typing import NamedTuple

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Ints, uint64
from ..compiler.machine import local
from ..inspection.permuted_paths import BLOCK, PermutedPaths
from ..sampling.order import list_draws
from ..sampling.streams import PERMUTATION, open_stream
from ..trees.nodes import MEAN, Tree, Trees
from ..trees.table import Table
from ..voting.losses import LOG, SMALLEST_PROBABILITY, SQUARED, ZERO_ONE, loss_of
from ..voting.votes import Totals, cast


class _Hit(NamedTuple):
    """Keeps the vote for one class, and the sum of the squares of all the others."""

    label: float
    votes: Floats

    @subroutine
    def add(self, row: int, output: int, amount: float) -> None:
        self.votes[0, 0] += amount * (output == self.label)
        self.votes[0, 1] += amount * amount * (output != self.label)


class LeafTargets(NamedTuple):
    """What a leaf is scored against. Several targets are averaged, but a row is wrong if any class is."""

    kind: int  # Of loss.
    targets: Floats  # One row a row.
    weights: Floats
    bounds: Ints  # Target t has the outputs from `bounds[t]` to `bounds[t + 1]`.
    outputs: Floats  # One row of scratch, two wide at least.

    @subroutine
    def loss(self, tree: Tree, leaf: int, leaf_kind: int, row: int) -> float:
        targets, outputs = self.targets[uint64(row)], self.outputs[0]
        if leaf_kind == MEAN:
            error = tree.nodes[uint64(leaf)]["value"] - targets[0]
            return error**2 if self.kind == SQUARED else abs(error)
        if len(targets) == 1:  # Costs the same for any number of classes.
            outputs[0] = outputs[1] = 0.0
            cast(tree, leaf, leaf_kind, self.kind == ZERO_ONE, _Hit(targets[0], self.outputs), 0)
            if self.kind == LOG:
                return -math.log(max(outputs[0], SMALLEST_PROBABILITY))
            if self.kind == ZERO_ONE:
                return 1 - outputs[0]
            return ((1 - outputs[0]) ** 2 + outputs[1]) * (0.5 if self.bounds[1] == 2 else 1.0)
        for output in range(len(outputs)):
            outputs[output] = 0.0
        cast(tree, leaf, leaf_kind, False, Totals(self.outputs), 0)
        total = 0.0
        for t in range(len(targets)):
            total += loss_of(self.kind, outputs[self.bounds[t] : self.bounds[t + 1]], targets[t])
        return min(total, 1.0) if self.kind == ZERO_ONE else total / len(targets)


class PermutationJob(NamedTuple):
    trees: Trees
    table: Table
    leaf_targets: LeafTargets
    seed: int
    first_replicate: int
    out_of_bag: Array  # One row a tree, as bytes.
    rises: Floats  # By tree and feature: zeros, to which each row's weighted rise in loss is added.
    ring: Ints
    detours: PermutedPaths
    losses: Floats  # Of a block's rows as they are.


@kernel
def form_ring(ring: Ints, out_of_bag: Array, seed: int, replicate: int) -> int:
    """List the flagged rows in random order, and the first of them again. Returns how many are flagged."""
    return _form_ring(ring, out_of_bag, seed, replicate)


@subroutine
def _form_ring(ring: Ints, out_of_bag: Array, seed: int, replicate: int) -> int:
    size, _ = list_draws(ring, out_of_bag, 0, open_stream(seed, replicate, PERMUTATION))
    ring[size] = ring[0]
    return size


@kernel
def permute_features(job: PermutationJob, start: int, stop: int) -> None:
    leaves, detours, leaf_kind = local(BLOCK), job.detours, job.trees.leaf_kind
    for member in range(start, stop):
        tree, rises = job.trees.get(member), job.rises[member]
        size = _form_ring(job.ring, job.out_of_bag[member], job.seed, job.first_replicate + member)
        for first in range(0, size, BLOCK):
            rows, n_rows = job.ring[first:], min(BLOCK, size - first)
            n_detours = detours.take(tree, job.table, rows, n_rows, leaves)
            for i in range(n_rows):
                job.losses[i] = job.leaf_targets.loss(tree, leaves[i], leaf_kind, rows[i])
            for k in range(n_detours):
                i = uint64(detours.places[k])
                rise = job.leaf_targets.loss(tree, detours.positions[k], leaf_kind, rows[i]) - job.losses[i]
                rises[uint64(detours.features[k])] += job.leaf_targets.weights[uint64(rows[i])] * rise
