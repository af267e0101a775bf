"""How much a tree's squared error on its out-of-bag rows rises if they are shuffled at one split at a time.

The rows that reach a split trade values of its feature, and each is then given the mean of the child that it goes
to. Averaged over all such trades, the error rises by twice the covariance of the rows' targets and those means. No
row is sent where none like it was seen, as happens when a feature is shuffled among all the rows and parted from
those that it is correlated with.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import kernel, scratch, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from ..trees.nodes import Tree, Trees, is_leaf, leaf_weight, left_child
from ..voting.votes import Totals, add_vote

NO_ROW = -1


class ScoredRows(NamedTuple):
    targets: Floats  # By row and target: values from an origin near them, or the output of the row's class.
    are_classes: bool
    scales: Floats  # For each target, what a covariance adds to the loss.
    weights: Floats
    folds: Int32s

    @subroutine
    def project(self, row: int, differences: Floats) -> float:
        """The product of a row's perfect outputs and the differences of two children's."""
        total = 0.0
        for t in range(len(self.scales)):
            target = self.targets[uint64(row), t]
            term = differences[uint64(int64(target))] if self.are_classes else target * differences[t]
            total += self.scales[t] * term
        return total


class SplitBuffers(NamedTuple):
    # For each node, and for each row.
    first_rows: Ints
    next_rows: Ints
    order: Ints  # The out-of-bag rows of the leaves that have been visited, so that a node's lie together.
    products: Floats
    # For each level: the splits on the way down, and the subtrees whose parents are not finished.
    path: Ints
    starts: Ints  # In `order`.
    weights: Floats
    means: Floats  # With one more row, for the differences of two of them.

    @classmethod
    def allocate(cls, n_nodes: int, n_rows: int, depth: int, n_outputs: int) -> "SplitBuffers":
        first_rows, next_rows, order, path, starts = (
            scratch(size, np.int64) for size in (n_nodes, n_rows, n_rows, depth + 1, depth + 1)
        )
        means = scratch((depth + 2) * n_outputs).reshape(-1, n_outputs)
        return cls(first_rows, next_rows, order, scratch(n_rows), path, starts, scratch(depth + 1), means)


class SplitsJob(NamedTuple):
    trees: Trees
    leaves: Ints  # By tree and row.
    out_of_bag: Array  # By tree and row, a byte that is not zero if the row is out of bag.
    rows: ScoredRows
    fold_weights: Floats  # By tree and fold: zeros, to which each out-of-bag row's weight is added.
    rises: Floats  # By tree, fold and feature: zeros, to which each row's weighted rise is added.
    buffers: SplitBuffers


@subroutine
def _list_rows_of_leaves(job: SplitsJob, member: int, n_nodes: int) -> None:
    buffers = job.buffers
    for position in range(n_nodes):
        buffers.first_rows[position] = NO_ROW
    for row in range(len(buffers.next_rows)):
        if job.out_of_bag[member, row]:
            leaf = uint64(job.leaves[member, row])
            buffers.next_rows[row], buffers.first_rows[leaf] = buffers.first_rows[leaf], row
            job.fold_weights[member, uint64(job.rows.folds[row])] += job.rows.weights[row]


@subroutine
def _credit_split(job: SplitsJob, rises: Floats, feature: int, start: int, middle: int, stop: int) -> None:
    """The rows of `buffers.order` up to `middle` go left."""
    rows, buffers = job.rows, job.buffers
    total = weight = left_weight = 0.0
    for i in range(start, stop):
        row = buffers.order[uint64(i)]
        buffers.products[uint64(i)] = product = rows.project(row, buffers.means[-1])
        total += rows.weights[uint64(row)] * product
        weight += rows.weights[uint64(row)]
        left_weight = weight if i < middle else left_weight
    if weight == 0:
        return
    mean, left_share = total / weight, left_weight / weight
    for i in range(start, stop):
        row, side = uint64(buffers.order[uint64(i)]), (i < middle) - left_share
        rises[uint64(rows.folds[row]), uint64(feature)] += (
            rows.weights[row] * side * (buffers.products[uint64(i)] - mean)
        )


@subroutine
def _join_children(buffers: SplitBuffers, left: int) -> None:
    """Put a split in the place of its children, and keep the differences of their means."""
    means, weight = buffers.means, buffers.weights[left] + buffers.weights[left + 1]
    right_share = buffers.weights[left + 1] / weight if weight > 0 else 0.5
    for output in range(means.shape[1]):
        means[-1, output] = difference = means[left, output] - means[left + 1, output]
        means[left, output] -= right_share * difference
    buffers.weights[left] = weight


@subroutine
def _credit_tree(job: SplitsJob, tree: Tree, rises: Floats) -> None:
    """Visit children before their parent."""
    buffers = job.buffers
    position, level, top, n_rows = 0, 0, -1, 0
    while True:
        while not is_leaf(tree.nodes[position]):
            buffers.path[level], level = position, level + 1
            position = left_child(tree.nodes[position])
        top += 1
        buffers.starts[top], buffers.weights[top] = n_rows, leaf_weight(tree.nodes[position])
        for output in range(buffers.means.shape[1]):
            buffers.means[top, output] = 0.0
        add_vote(tree, position, job.trees.leaf_kind, False, Totals(buffers.means), top)
        row = buffers.first_rows[position]
        while row != NO_ROW:
            buffers.order[n_rows], n_rows = row, n_rows + 1
            row = buffers.next_rows[row]
        while position and position != left_child(tree.nodes[buffers.path[level - 1]]):
            level, top = level - 1, top - 1
            position, start, middle = buffers.path[level], buffers.starts[top], buffers.starts[top + 1]
            _join_children(buffers, top)
            if start < middle < n_rows:
                _credit_split(job, rises, tree.nodes[position]["feature"], start, middle, n_rows)
        if position == 0:
            return
        position += 1


@kernel
def shuffle_at_splits(job: SplitsJob, start: int, stop: int) -> None:
    for member in range(start, stop):
        tree = job.trees.get(member)
        _list_rows_of_leaves(job, member, len(tree.nodes))
        _credit_tree(job, tree, job.rises[member])
