"""The weight, outputs and gain of every node, which follow from the leaves."""

from typing import NamedTuple

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Floats, Ints
from ..trees.criteria.impurities import logarithm
from ..trees.nodes import Tree, Trees, is_leaf, leaf_weight, left_child
from ..voting.votes import Totals, add_vote


class NodeStatistics(NamedTuple):
    """One entry for each node of a tree."""

    weights: Floats
    gains: Floats  # The decrease in weight times impurity, summed over outputs. It is zero in a leaf.
    outputs: Floats  # One row for each node, or no rows if they are not wanted.


class _LargestVote(NamedTuple):
    """Takes the place of `Totals`, to find the largest magnitude among the votes."""

    magnitude: Floats

    @subroutine
    def add(self, row: int, output: int, amount: float) -> None:
        self.magnitude[0] = max(self.magnitude[0], abs(amount))


@subroutine
def _merge(left: Floats, right: Floats, share: float, is_deviance: bool, unit: float) -> float:
    """Turn `left` into the parent's outputs, given the right child's share. Returns the gain per weight."""
    gain = 0.0
    for output in range(len(left)):
        a, b = left[output], right[output]
        if a != b:
            left[output] = mean = (1 - share) * a + share * b
            if not is_deviance:
                gain += share * (1 - share) * (a / unit - b / unit) ** 2
            elif mean > 0:
                logs = logarithm(simd.maximum(simd.lanes((a, b)) / mean, 2.0**-1000))
                gain += ((1 - share) * a * logs[0] + share * b * logs[1]) / unit
    return max(gain, 0.0)


@subroutine
def _largest_output(tree: Tree, leaf_kind: int, largest: Floats) -> float:
    largest[0] = 2.0**-1000
    for position in range(len(tree.nodes)):
        if is_leaf(tree.nodes[position]):
            add_vote(tree, position, leaf_kind, False, _LargestVote(largest), 0)
    return largest[0]


@kernel
def describe_nodes(
    trees: Trees, member: int, is_deviance: bool, path: Ints, stack: Floats, out: NodeStatistics
) -> float:
    """Visit children before their parent. `path` and `stack` have a row for each level of the tree.

    Returns the unit in which outputs were taken for the gains, so that their squares stay in range.
    """
    tree = trees.get(member)
    unit = _largest_output(tree, trees.leaf_kind, stack[0])
    position, level, top = 0, 0, -1
    while True:
        while not is_leaf(tree.nodes[position]):
            path[level], level = position, level + 1
            position = left_child(tree.nodes[position])
        top += 1
        for output in range(stack.shape[1]):
            stack[top, output] = 0.0
        add_vote(tree, position, trees.leaf_kind, False, Totals(stack), top)
        out.weights[position] = leaf_weight(tree.nodes[position])
        out.gains[position] = 0.0
        while True:
            for output in range(stack.shape[1] if len(out.outputs) else 0):
                out.outputs[position, output] = stack[top, output]
            if position == 0:
                return unit
            if position == left_child(tree.nodes[path[level - 1]]):  # Its sibling is visited next.
                break
            left, right, position = position - 1, position, path[level - 1]
            level, top = level - 1, top - 1
            out.weights[position] = weight = out.weights[left] + out.weights[right]
            share = out.weights[right] / weight if weight > 0 else 0.5
            out.gains[position] = weight * _merge(stack[top], stack[top + 1], share, is_deviance, unit)
        position += 1


@kernel
def add_subtrees(lefts: Ints, amounts: Floats) -> None:
    """Add to each split's amount all those below it. A leaf's left child is negative."""
    for position in range(len(lefts) - 1, -1, -1):
        if lefts[position] >= 0:
            amounts[position] += amounts[lefts[position]] + amounts[lefts[position] + 1]
