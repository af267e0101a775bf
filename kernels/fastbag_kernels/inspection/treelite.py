"""Writes trees into the arrays that Treelite keeps them in."""

from typing import NamedTuple

import numpy as np

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from ..compiler.machine import choose
from ..trees.nodes import NO_CHILD, Tree, Trees, is_leaf, leaf_weight, left_child, missing_goes_left
from ..voting.votes import add_vote
from .categories import write_left_categories

_LEAF, _NUMERIC, CATEGORICAL = range(3)
_BELOW, _AT_MOST = 2, 3
_LARGEST = float(np.finfo(np.float64).max)


class LeafValues(NamedTuple):
    """Takes the place of `Totals`. A row is a leaf, or a node if it has only one value."""

    values: Floats
    columns: Ints  # Of each output, since every target has room for as many classes as the largest.

    @subroutine
    def add(self, row: int, output: int, amount: float) -> None:
        self.values[uint64(row), uint64(self.columns[uint64(output)])] = amount


class TreeliteNodes(NamedTuple):
    """An entry for each node of each tree, under Treelite's names. Positions count from a tree's own start."""

    node_type: Array
    cleft: Int32s
    cright: Int32s
    split_index: Int32s
    default_left: Array
    threshold: Floats
    cmp: Array
    leaf_vector_begin: Ints
    leaf_vector_end: Ints
    category_list_begin: Ints
    category_list_end: Ints
    sum_hess: Floats


class TreeliteWriter(NamedTuple):
    nodes: TreeliteNodes
    leaves: LeafValues
    categories: Array
    # For each tree and then for the end: its first node, its first leaf and the first of its `categories`.
    starts: Ints
    n_categories: Int32s
    hard: bool
    missing_is_zero: bool

    @subroutine
    def write_splits(self, tree: Tree, first: int) -> None:
        """Leaves and splits alternate at random, so this has no branch. It goes from children to parents."""
        out = self.nodes
        for position in range(len(tree.nodes) - 1, -1, -1):
            node, i = tree.nodes[uint64(position)], uint64(first + position)
            is_split, left = not is_leaf(node), choose(is_leaf(node), NO_CHILD, left_child(node))
            is_numeric = is_split & (self.n_categories[node["feature"]] == 0)
            out.node_type[i] = CATEGORICAL * is_split + (_NUMERIC - CATEGORICAL) * is_numeric
            out.cleft[i], out.cright[i] = left, left + is_split
            out.split_index[i] = choose(is_split, int64(node["feature"]), -1)
            out.default_left[i] = is_split & (
                node["value"] >= 0 if self.missing_is_zero else missing_goes_left(node) != 0
            )
            # Missing against present has an infinite threshold, which JSON cannot hold.
            out.threshold[i] = _either(is_numeric, min(max(node["value"], -_LARGEST), _LARGEST), 0.0)
            out.cmp[i] = is_numeric * (_BELOW if node["value"] == -np.inf else _AT_MOST)
            below = (
                out.sum_hess[uint64(first + max(left, 0))] + out.sum_hess[uint64(first + max(left + 1, 0))]
            )
            out.sum_hess[i] = _either(is_split, below, np.float64(leaf_weight(node)))

    @subroutine
    def write_lists(self, tree: Tree, member: int, leaf_kind: int) -> None:
        """The values of the leaves, and the categories of the splits."""
        out, width, n_leaves, n_listed = self.nodes, self.leaves.values.shape[1], 0, 0
        first, first_leaf, first_listed = (
            self.starts[member, 0],
            self.starts[member, 1],
            self.starts[member, 2],
        )
        for position in range(len(tree.nodes)):
            i, listed_before = uint64(first + position), n_listed
            kind = out.node_type[i]
            if kind == _LEAF:
                row = first_leaf + n_leaves if width > 1 else first + position
                add_vote(tree, position, leaf_kind, self.hard, self.leaves, row)
            elif kind == CATEGORICAL:
                start, size = first_listed + n_listed, self.n_categories[out.split_index[i]]
                n_listed += write_left_categories(tree, position, self.categories[start : start + size])
            if width > 1:
                out.leaf_vector_begin[i], out.leaf_vector_end[i] = (
                    width * n_leaves,
                    width * (n_leaves + (kind == _LEAF)),
                )
            if n_listed:
                out.category_list_begin[i], out.category_list_end[i] = listed_before, n_listed
            n_leaves += kind == _LEAF
        self.starts[member + 1, 2] = first_listed + n_listed


@subroutine
def _either(condition: bool, yes: float, no: float) -> float:
    return int64(choose(condition, np.float64(yes).view(np.int64), np.float64(no).view(np.int64))).view(
        np.float64
    )


@kernel
def write_trees(trees: Trees, writer: TreeliteWriter) -> None:
    """The arrays must start as zeros."""
    for member in range(len(trees.entries)):
        writer.write_splits(trees.get(member), writer.starts[member, 0])
        writer.write_lists(trees.get(member), member, trees.leaf_kind)
