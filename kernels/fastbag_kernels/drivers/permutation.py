"""The task that finds how much each tree's out-of-bag loss rises when one set of features is permuted.

A tree's out-of-bag rows are shuffled, and each takes those features from the next. The last takes them from
the first.
"""

import math
from typing import NamedTuple

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, uint64
from ..compiler.machine import local
from ..inspection.permuted_paths import BLOCK, PermutedPaths
from ..sampling.order import list_draws
from ..sampling.streams import PERMUTATION, open_stream
from ..trees.nodes import MEAN, Tree, Trees
from ..trees.table import Table
from ..voting.losses import LOG, SMALLEST_PROBABILITY, SQUARED, ZERO_ONE, loss_of
from ..voting.votes import Totals, add_vote


class _ClassVote(NamedTuple):
    """A substitute for `Totals` that keeps one class's vote, and the sum of the squares of the others."""

    label: float
    votes: Floats

    @subroutine
    def add(self, row: int, output: int, amount: float) -> None:
        self.votes[0, 0] += amount * (output == self.label)
        self.votes[0, 1] += amount * amount * (output != self.label)


class LeafTargets(NamedTuple):
    """What a leaf is scored against. Several targets are averaged, but a row is wrong if any class is."""

    kind: int  # The kind of loss.
    targets: Floats  # One row for each training row.
    weights: Floats
    bounds: Ints  # Target t has the outputs from `bounds[t]` to `bounds[t + 1]`.
    outputs: Floats  # One row of scratch, with at least two columns.

    @subroutine
    def loss(self, tree: Tree, leaf: int, leaf_kind: int, row: int) -> float:
        targets, outputs = self.targets[uint64(row)], self.outputs[0]
        if leaf_kind == MEAN:
            error = tree.nodes[uint64(leaf)]["value"] - targets[0]
            return error**2 if self.kind == SQUARED else abs(error)
        if len(targets) == 1:  # This costs the same for any number of classes.
            outputs[0] = outputs[1] = 0.0
            add_vote(tree, leaf, leaf_kind, self.kind == ZERO_ONE, _ClassVote(targets[0], self.outputs), 0)
            if self.kind == LOG:
                return -math.log(max(outputs[0], SMALLEST_PROBABILITY))
            if self.kind == ZERO_ONE:
                return 1 - outputs[0]
            return ((1 - outputs[0]) ** 2 + outputs[1]) * (0.5 if self.bounds[1] == 2 else 1.0)
        for output in range(len(outputs)):
            outputs[output] = 0.0
        add_vote(tree, leaf, leaf_kind, False, Totals(self.outputs), 0)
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
    out_of_bag: Array  # For each tree and row, a byte that is not zero if the row is out of bag.
    folds: Int32s  # For each row.
    fold_weights: Floats  # By tree and fold: zeros, to which each out-of-bag row's weight is added.
    rises: Floats  # By tree, fold and set: zeros, to which each row's weighted rise in loss is added.
    order: Ints
    paths: PermutedPaths
    losses: Floats  # The losses of a block's rows before any feature is permuted.


@kernel
def shuffle_out_of_bag(order: Ints, out_of_bag: Array, seed: int, replicate: int) -> int:
    """List the out-of-bag rows in random order, and then the first of them again. Returns their number."""
    return _shuffle_out_of_bag(order, out_of_bag, seed, replicate)


@subroutine
def _shuffle_out_of_bag(order: Ints, out_of_bag: Array, seed: int, replicate: int) -> int:
    size, _ = list_draws(order, out_of_bag, 0, open_stream(seed, replicate, PERMUTATION))
    order[size] = order[0]
    return size


@kernel
def permute_features(job: PermutationJob, start: int, stop: int) -> None:
    leaves, paths, leaf_kind = local(BLOCK), job.paths, job.trees.leaf_kind
    for member in range(start, stop):
        tree, rises = job.trees.get(member), job.rises[member]
        size = _shuffle_out_of_bag(job.order, job.out_of_bag[member], job.seed, job.first_replicate + member)
        for first in range(0, size, BLOCK):
            rows, n_rows = job.order[first:], min(BLOCK, size - first)
            n_paths = paths.find_leaves(tree, job.table, rows, n_rows, leaves)
            for i in range(n_rows):
                job.losses[i] = job.leaf_targets.loss(tree, leaves[i], leaf_kind, rows[i])
                row = uint64(rows[i])
                job.fold_weights[member, uint64(job.folds[row])] += job.leaf_targets.weights[row]
            for k in range(n_paths):
                i = uint64(paths.places[k])
                rise = job.leaf_targets.loss(tree, paths.positions[k], leaf_kind, rows[i]) - job.losses[i]
                row = uint64(rows[i])
                rises[uint64(job.folds[row]), uint64(paths.sets[k])] += job.leaf_targets.weights[row] * rise
