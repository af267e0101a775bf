"""The last step of growing a tree: turn the two rows on either side of each cut into a threshold or a set."""

from typing import Any

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.dtypes import Array, Int32s, int64, uint64
from ...compiler.machine import trailing_zeros
from ..nodes import (
    ABSENT,
    SET_BITS,
    Tree,
    is_leaf,
    left_child,
    missing_goes_left,
    pack_pair,
    pack_set,
    pop_impurity,
    set_children,
    unpack_pair,
)
from ..table import Table, count_categories

RANK_PADDING = 16  # The ranks of a growing tree are read this many at a time.


@subroutine
def finish(tree: Tree, table: Table, starts: Int32s, has_thresholds: bool, impurities: Array) -> bool:
    """Give each split its threshold or set, and move out the leaves' impurities.

    Feature f has its ranks from `starts[f]`. A tree without ranks has its sets already. Returns whether any
    split refers to the ranks.
    """
    n_leaves, needs_ranks = 0, False
    for first in range(0, len(tree.nodes), 64):
        nodes = tree.nodes[first : first + 64]
        leaves, by_number, by_category = _sort_out(nodes, table)
        while leaves:
            impurities[uint64(n_leaves)] = pop_impurity(nodes[uint64(trailing_zeros(leaves))])
            n_leaves, leaves = n_leaves + 1, leaves & leaves - 1
        if has_thresholds:
            by_number = 0
        if not len(tree.ranks):
            by_category = 0
        _fetch_values(nodes, table, by_number | by_category)
        while by_number:
            node, by_number = nodes[uint64(trailing_zeros(by_number))], by_number & by_number - 1
            node["value"] = _threshold(*_values_at_cut(node, table))
        while by_category:
            node, by_category = nodes[uint64(trailing_zeros(by_category))], by_category & by_category - 1
            size, start = count_categories(table.n_categories, node["feature"]), starts[node["feature"]]
            _write_set(node, tree.ranks[uint64(start) :], start, size, _values_at_cut(node, table))
            needs_ranks |= size > SET_BITS
    return needs_ranks


@subroutine
def _sort_out(nodes: Array, table: Table) -> tuple[int, int, int]:
    """A bit for each leaf, for each split of a number and for each of a category. Branches would be mispredicted."""
    leaves, splits, categorical = 0, 0, 0
    for i in range(len(nodes)):
        is_split = int64(not is_leaf(nodes[i]))
        size = count_categories(table.n_categories, nodes[i]["feature"] * is_split)
        leaves |= (1 - is_split) << i
        splits |= is_split << i
        categorical |= int64(size > 0) << i
    return leaves, splits & ~categorical, splits & categorical


@subroutine
def _fetch_values(nodes: Array, table: Table, splits: int) -> None:
    while splits:
        node, splits = nodes[uint64(trailing_zeros(splits))], splits & splits - 1
        for row in unpack_pair(node["value"]):
            table.prefetch(row, int64(node["feature"]))


@subroutine
def _values_at_cut(node: Any, table: Table) -> tuple[float, float]:
    left_row, right_row = unpack_pair(node["value"])
    return table.at(left_row, int64(node["feature"])), table.at(right_row, int64(node["feature"]))


@subroutine
def _threshold(left: float, right: float) -> float:
    midpoint = left / 2 + right / 2  # Halve first, since the sum could overflow.
    if left <= midpoint < right:
        return midpoint
    # The two values are adjacent doubles, or one of them is missing.
    return -np.inf if left != left else np.inf if right != right else left


@subroutine
def _write_set(node: Any, ranks: Int32s, start: int, size: int, values: tuple[float, float]) -> None:
    """Cut the tree's order of categories midway between the two categories in `values`.

    Missing values keep their side unless the order has a rank for them.
    """
    left, right = values
    below = ranks[int64(left) if left == left else size]
    above = ranks[int64(right) if right == right else size]
    cut = (int64(below) + above) // 2
    if ranks[size] != ABSENT:
        set_children(node, left_child(node), int64(ranks[size] <= cut))
    if size > SET_BITS:
        node["value"] = pack_pair(int64(start), cut)
        return
    present, go_left = 0, 0
    for first in range(0, size, RANK_PADDING):
        some = simd.load(ranks, first, RANK_PADDING)
        present |= simd.bits(some != ABSENT) << first
        go_left |= simd.bits(some <= cut) << first
    categories = int64(~uint64(0) >> uint64(SET_BITS - size))
    node["value"] = pack_set(categories & present & (go_left ^ -missing_goes_left(node)))
