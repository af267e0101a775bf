"""The last step for a grown tree, whose splits so far hold the two rows that are next to each cut."""

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import Array, Int32s, int64, uint64
from .nodes import ABSENT, SET_BITS, Tree, cut_of_order
from .sorting import LOW_HALF
from .table import Table, count_categories


@subroutine
def finish(tree: Tree, table: Table, starts: Int32s, impurities: Array) -> bool:
    """Give each split its threshold or set, and move out the leaves' impurities.

    Feature f has its ranks from `starts[f]`. A tree without ranks has its sets already. Returns whether any
    split refers to the ranks.
    """
    n_leaves, needs_ranks = 0, False
    for position in range(len(tree.nodes)):
        node = tree.nodes[position]
        feature = int64(node["feature"])
        if node["child"] < 0:
            impurities[n_leaves], node["feature"] = np.uint32(feature).view(np.float32), 0
            n_leaves += 1
            continue
        size = count_categories(table.n_categories, feature)
        if size == 0 or len(tree.ranks):
            neighbours = int64(np.float64(node["value"]).view(np.int64))
            left, right = table.at(neighbours >> 32, feature), table.at(neighbours & LOW_HALF, feature)
            if size == 0:
                node["value"] = _threshold(left, right)
            else:
                _write_set(tree, position, starts[feature], size, left, right)
                needs_ranks |= size > SET_BITS
    return needs_ranks


@subroutine
def _threshold(left: float, right: float) -> float:
    midpoint = left / 2 + right / 2  # Halved first, since the sum could overflow.
    if left <= midpoint < right:
        return midpoint
    # Adjacent doubles, or missing against present.
    return -np.inf if left != left else np.inf if right != right else left


@subroutine
def _write_set(tree: Tree, position: int, start: int, size: int, left: float, right: float) -> None:
    """Cut the tree's order midway between two categories. Missing values keep their side if it has none."""
    node, ranks = tree.nodes[position], tree.ranks[uint64(start) :]
    below, above = (
        ranks[int64(left) if left == left else size],
        ranks[int64(right) if right == right else size],
    )
    cut = (int64(below) + above) // 2
    if ranks[size] != ABSENT:
        node["child"] = (node["child"] | 1) - 1 + (ranks[size] <= cut)
    if size > SET_BITS:
        node["value"] = cut_of_order(start, cut)
        return
    bits, missing_go_left = 0, node["child"] & 1
    for category in range(size):
        bits |= int64((ranks[category] != ABSENT) & ((ranks[category] <= cut) != missing_go_left)) << category
    node["value"] = int64(bits).view(np.float64)
