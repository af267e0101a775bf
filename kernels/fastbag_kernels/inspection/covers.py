"""What TreeSHAP needs to know of a tree before it sees any row: how each split shares out the training weight."""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, int64
from ..trees.nodes import Tree, Trees, child_pair, is_leaf, leaf_weight, left_child, sibling
from ..voting.votes import Totals, add_vote

# One for each pair of children. The first child is the one with more nodes.
BRANCH = np.dtype(
    [
        ("share", "<f8"),  # The first child's part of the split's weight.
        ("earlier", "<i4"),  # The child by which the path left the last split on the same feature, or 0.
        ("is_right_first", "u1"),
    ]
)


class _WeightedTotals(NamedTuple):
    totals: Totals
    weight: float

    @subroutine
    def add(self, row: int, output: int, amount: float) -> None:
        self.totals.add(row, output, self.weight * amount)


class CoversJob(NamedTuple):
    trees: Trees
    owners: Int32s  # For each encoded column, its feature. A date and its parts are one.
    starts: Ints  # Where each tree's part of `branches` starts.
    branches: Array
    orders: Int32s  # In the same parts, the splits' positions. Each follows its first subtree and its second.
    means: Floats  # Zeros by tree, for soft and then hard votes, by output.
    n_distinct: Ints  # For each tree, the most features that one path splits on.
    # Scratch, for each node and for each feature.
    weights: Floats
    sizes: Ints
    parents: Ints
    last_children: Ints


@subroutine
def _share_weights(job: CoversJob, tree: Tree, branches: Array) -> None:
    weights, sizes = job.weights, job.sizes
    for position in range(len(tree.nodes) - 1, -1, -1):
        node = tree.nodes[position]
        if is_leaf(node):
            weights[position], sizes[position] = leaf_weight(node), 1
            continue
        left, branch = left_child(node), branches[child_pair(node)]
        job.parents[left] = job.parents[left + 1] = position
        weights[position] = weight = weights[left] + weights[left + 1]
        sizes[position] = sizes[left] + sizes[left + 1]
        is_right_first = int64(sizes[left + 1] > sizes[left])
        branch["is_right_first"] = is_right_first
        branch["share"] = weights[left + is_right_first] / weight if weight > 0 else 0.5


@subroutine
def _average_leaves(job: CoversJob, tree: Tree, branches: Array, means: Totals) -> None:
    covers = job.weights
    covers[0] = 1.0
    for position in range(len(tree.nodes)):
        node, cover = tree.nodes[position], covers[position]
        if is_leaf(node):
            for hard in range(2):
                add_vote(tree, position, job.trees.leaf_kind, hard == 1, _WeightedTotals(means, cover), hard)
            continue
        first, share = first_child(node, branches), branches[child_pair(node)]["share"]
        covers[first], covers[sibling(first)] = cover * share, cover * (1 - share)


@subroutine
def first_child(node: Any, branches: Array) -> int:
    return left_child(node) + int64(branches[child_pair(node)]["is_right_first"])


@subroutine
def _trace_paths(job: CoversJob, tree: Tree, branches: Array, order: Int32s) -> int:
    """Link the splits on each feature, and list them all. Returns the most features on one path."""
    nodes, owners, last_children = tree.nodes, job.owners, job.last_children
    position, n_listed, n_distinct, most = 0, 0, 0, 0
    while True:
        while not is_leaf(nodes[position]):
            node, feature = nodes[position], owners[nodes[position]["feature"]]
            branches[child_pair(node)]["earlier"] = earlier = last_children[feature]
            last_children[feature] = position = first_child(node, branches)
            n_distinct += earlier == 0
        most = max(most, n_distinct)
        while position and position != first_child(nodes[job.parents[position]], branches):
            order[n_listed] = position = job.parents[position]
            node, n_listed = nodes[position], n_listed + 1
            last_children[owners[node["feature"]]] = earlier = branches[child_pair(node)]["earlier"]
            n_distinct -= earlier == 0
        if position == 0:
            return most
        position = sibling(position)
        last_children[owners[nodes[job.parents[position]]["feature"]]] = position


@kernel
def measure_covers(job: CoversJob, start: int, stop: int) -> None:
    for member in range(start, stop):
        tree, branches = job.trees.get(member), job.branches[job.starts[member] :]
        _share_weights(job, tree, branches)
        _average_leaves(job, tree, branches, Totals(job.means[member]))
        job.n_distinct[member] = _trace_paths(job, tree, branches, job.orders[job.starts[member] :])
