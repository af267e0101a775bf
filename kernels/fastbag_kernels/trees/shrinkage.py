"""Hierarchical shrinkage (Agarwal et al. 2022).

With the strength λ, a child's value becomes parent' + (child - parent) / (1 + λ / n), where n is the parent's
weight and parent' is its shrunk value. That is a weighted mean of the nodes on the way to the child.

Each pass goes over a list of the splits or of the leaves, so that it has no branch to mispredict.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import kernel, scratch, simd, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from ..compiler.machine import array_at, choose
from ..voting.votes import add_vote
from .nodes import FIRST_OUTPUT, OUTPUTS, Tree, Trees, close_list, is_leaf, leaf_weight, left_child

N_STRENGTHS = 8  # That are tried at once, each in a lane of a vector.
LEAST_WEIGHT = 1e-300  # Of a node, since a leaf's weight can round to zero.
FLOAT = np.dtype(np.float64)


class NodeValues(NamedTuple):
    """The weight and the unshrunk outputs of each node of one tree."""

    weights: Floats
    values: Floats  # A row for each output. Two classes have only that of the second.
    order: Int32s  # The positions of the splits from the root down, and then those of the leaves.

    @classmethod
    def allocate(cls, n_nodes: int, n_outputs: int) -> "NodeValues":
        return cls(np.empty(n_nodes), np.empty((n_outputs, n_nodes)), np.empty(n_nodes, np.int32))

    @subroutine
    def add(self, row: int, output: int, amount: float) -> None:
        """Take part of a leaf's vote."""
        self.values[uint64(output), uint64(row)] = amount

    @subroutine
    def measure(self, tree: Tree, leaf_kind: int, splits: Floats) -> None:
        """`splits` are the rows that the tree keeps for its splits, if any."""
        self._read_leaves(tree, leaf_kind)
        n_splits, n_outputs = len(tree.nodes) // 2, len(self.values)
        for i in range(n_splits - 1, -1, -1):
            position = uint64(self.order[i])
            left = uint64(left_child(tree.nodes[position]))
            right = left + uint64(1)
            self.weights[position] = weight = self.weights[left] + self.weights[right]
            share = self.weights[right] / weight
            for output in range(n_outputs):
                low, high = self.values[output, left], self.values[output, right]
                mean = low + (high - low) * share
                kept = _place_in_splits(left, output, n_outputs)
                self.values[output, position] = splits[kept] if len(splits) else mean

    @subroutine
    def _read_leaves(self, tree: Tree, leaf_kind: int) -> None:
        n_nodes, n_splits, n_leaves = len(tree.nodes), 0, 0
        for position in range(n_nodes):
            node = tree.nodes[position]
            self.order[uint64(choose(is_leaf(node), n_nodes // 2 + n_leaves, n_splits))] = position
            n_leaves += is_leaf(node)
            n_splits += not is_leaf(node)
            self.weights[position] = max(np.float64(leaf_weight(node)), LEAST_WEIGHT)
            self.values[0, position] = node["value"]
        if leaf_kind == OUTPUTS:
            for output in range(len(self.values)):
                for position in range(n_nodes):
                    self.values[output, position] = 0.0
            for i in range(n_splits, n_nodes):
                add_vote(tree, self.order[i], OUTPUTS, False, self, self.order[i])


@subroutine
def _place_in_splits(left: int, output: int, n_outputs: int) -> int:
    """Where a tree keeps an output of the split that has this left child."""
    return (int64(left) >> 1) * (FIRST_OUTPUT + n_outputs) + FIRST_OUTPUT + output


class ShrinkageJob(NamedTuple):
    trees: Trees
    shrunk: Trees  # With the same nodes. If leaves are lists, with new items: one for each output of each.
    splits: Ints  # For each tree, the address and the length of the rows that it keeps for its splits.
    strength: float
    low: float  # The range of an output, which rounding could otherwise leave.
    high: float
    nodes: NodeValues
    results: Floats  # Scratch for one output of each node.


@subroutine
def _shrink_output(job: ShrinkageJob, tree: Tree, output: int, splits: Floats) -> None:
    values, results = job.nodes.values[output], job.results
    results[0] = values[0]
    for i in range(len(tree.nodes) // 2):
        position = uint64(job.nodes.order[i])
        left, weight = uint64(left_child(tree.nodes[position])), job.nodes.weights[position]
        changes = simd.load(values, left, 2) - values[position]
        simd.store(results, left, changes * (weight / (weight + job.strength)) + results[position])
        if len(splits):
            splits[_place_in_splits(left, output, len(job.nodes.values))] = results[position]


@subroutine
def _put_largest_first(items: Array, first: int, stop: int) -> None:
    largest = first
    for i in range(first + 1, stop):
        largest = choose(items[i]["value"] > items[largest]["value"], i, largest)
    items[first]["value"], items[largest]["value"] = items[largest]["value"], items[first]["value"]
    items[first]["index"], items[largest]["index"] = items[largest]["index"], items[first]["index"]


@kernel
def shrink_trees(job: ShrinkageJob, start: int, stop: int) -> None:
    n_outputs, has_lists = len(job.nodes.values), job.trees.leaf_kind == OUTPUTS
    for member in range(start, stop):
        tree, shrunk = job.trees.get(member), job.shrunk.get(member)
        splits = array_at(job.splits[member, 0], job.splits[member, 1], FLOAT)
        job.nodes.measure(tree, job.trees.leaf_kind, splits)
        leaves = job.nodes.order[len(tree.nodes) // 2 : len(tree.nodes)]
        for output in range(n_outputs):
            _shrink_output(job, tree, output, splits)
            for i in range(len(leaves)):
                value = min(max(job.results[uint64(leaves[i])], job.low), job.high)
                if has_lists:
                    item = shrunk.items[uint64(i * n_outputs + output)]
                    item["value"], item["index"] = value, output
                else:
                    shrunk.nodes[uint64(leaves[i])]["value"] = value
        for i in range(len(leaves) if has_lists else 0):
            first, end = i * n_outputs, (i + 1) * n_outputs
            _put_largest_first(shrunk.items, first, end)
            shrunk.nodes[uint64(leaves[i])]["value"] = close_list(shrunk.items, first, end)


class ShrunkVotes(NamedTuple):
    """Some rows' out-of-bag votes under each of N_STRENGTHS, as distances from their targets."""

    strengths: Floats
    rows: Ints
    targets: Floats  # By output and row.
    unit: float  # Of the distances, which keeps their squares in range.
    sums: Floats  # By output, row and strength.
    squares: Floats  # By row and strength, added over the outputs.
    nodes: NodeValues
    results: Floats  # Scratch for one output of each node, under each strength.
    voted: Ints  # Scratch for the places in `rows` of those that one tree left out.

    @classmethod
    def allocate(
        cls, strengths: Floats, rows: Ints, targets: Floats, unit: float, n_nodes: int
    ) -> "ShrunkVotes":
        sums, squares = np.zeros((*targets.shape, N_STRENGTHS)), np.zeros((len(rows), N_STRENGTHS))
        nodes, results = (
            NodeValues.allocate(n_nodes, len(targets)),
            scratch(n_nodes * N_STRENGTHS, zeros=False),
        )
        return cls(strengths, rows, targets, unit, sums, squares, nodes, results, np.empty_like(rows))


@kernel
def add_shrunk_votes(
    votes: ShrunkVotes,
    trees: Trees,
    member: int,
    splits: Floats,
    leaves: Ints,
    out_of_bag: Array,
    n_votes: Ints,
) -> None:
    """`leaves` and `out_of_bag` have an entry for every training row, and `n_votes` for each of `votes.rows`."""
    n_voted = 0
    for row in range(len(votes.rows)):
        is_out = out_of_bag[uint64(votes.rows[row])]
        votes.voted[uint64(n_voted)] = row
        n_votes[row] += is_out
        n_voted += is_out
    tree, nodes, results = trees.get(member), votes.nodes, votes.results
    nodes.measure(tree, trees.leaf_kind, splits)
    strengths, scale = simd.load(votes.strengths, 0, N_STRENGTHS), 1 / votes.unit
    for output in range(len(nodes.values)):
        values, sums = nodes.values[output], votes.sums[output]
        simd.store(results, 0, simd.splat(values[0], N_STRENGTHS))
        for i in range(len(tree.nodes) // 2):
            position = nodes.order[i]
            left, weight = left_child(tree.nodes[uint64(position)]), nodes.weights[uint64(position)]
            factors = simd.splat(weight, N_STRENGTHS) / (strengths + weight)
            parent = simd.load(results, position * N_STRENGTHS, N_STRENGTHS)
            for child in range(left, left + 2):
                change = values[uint64(child)] - values[uint64(position)]
                simd.store(results, child * N_STRENGTHS, factors * change + parent)
        for row in votes.voted[:n_voted]:
            leaf, place = leaves[uint64(votes.rows[uint64(row)])], row * N_STRENGTHS
            vote = simd.load(results, leaf * N_STRENGTHS, N_STRENGTHS)
            distances = (vote - votes.targets[output, uint64(row)]) * scale
            simd.store(sums, place, simd.load(sums, place, N_STRENGTHS) + distances)
            simd.store(
                votes.squares, place, simd.load(votes.squares, place, N_STRENGTHS) + distances * distances
            )


@kernel
def weigh_tree(trees: Trees, member: int) -> float:
    weight = 0.0
    for node in trees.get(member).nodes:
        weight += float(leaf_weight(node)) if is_leaf(node) else 0.0
    return weight
