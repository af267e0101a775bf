"""Checks every index in a tree, trusting only the lengths of its arrays."""

import math

import numpy as np

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Int32s, int64, uint64
from ..compiler.machine import choose
from ..trees.nodes import MEAN, OUTPUTS, SET_BITS, Tree, Trees, first_item

SOUND, BAD_LINK, BAD_FEATURE, BAD_DEPTH, BAD_VALUE, BAD_LIST = range(6)

_LAST_LEAF = int(np.float32(-np.inf).view(np.int32))  # A larger negative `child` would be a weight of NaN.


@subroutine
def _check_links(tree: Tree, n_features: int, levels: Int32s) -> int:
    """Each node but the root must have one parent, which comes before it. `levels` has one for two siblings."""
    n_nodes = len(tree.nodes)
    spare = n_nodes // 2 + 1  # Where leaves write, since a branch on them cannot be predicted.
    for pair in range(spare):
        levels[pair] = -1
    levels[0], n_splits, deepest, is_broken, last_feature = 0, 0, 0, n_nodes & 1 == 0, 0
    for position in range(n_nodes):
        child, feature = int64(tree.nodes[position]["child"]), int64(tree.nodes[position]["feature"])
        level, is_leaf = int64(levels[(position + 1) >> 1]), child < 0
        is_broken |= (level < 0) | (is_leaf & ((child > _LAST_LEAF) | (feature != 0)))
        is_broken |= (not is_leaf) & ((child | 1 <= position) | ((child | 1) + 1 >= n_nodes))
        levels[uint64(choose(is_leaf, spare, min((child >> 1) + 1, spare)))] = level + 1
        n_splits, deepest, last_feature = (
            n_splits + (not is_leaf),
            max(deepest, level),
            max(last_feature, feature),
        )
    # Every pair has a parent. With only as many splits as pairs, none has two.
    if is_broken or n_splits != n_nodes // 2:
        return BAD_LINK
    return BAD_FEATURE if last_feature >= n_features else BAD_DEPTH if deepest != tree.depth else SOUND


@subroutine
def _is_list(items: Array, value: float, n_indices: int, is_set: bool) -> bool:
    if not (-len(items) <= value <= -1 and value == math.floor(value)):
        return False
    first = first_item(value)
    last, previous = first + int64(items[first]["n_more"]), -1
    if not first <= last < min(len(items), first + n_indices):
        return False
    for i in range(first, last + 1):
        index = int64(items[i]["index"])
        if index >= n_indices or (index <= previous if is_set else not math.isfinite(items[i]["value"])):
            return False
        previous = index
    return True


@subroutine
def _check_values(tree: Tree, leaf_kind: int, n_outputs: int, n_categories: Int32s) -> int:
    low, high = (-np.finfo(np.float64).max, np.finfo(np.float64).max) if leaf_kind == MEAN else (0.0, 1.0)
    if leaf_kind == OUTPUTS:
        high = n_outputs - 1.0
    for position in range(len(tree.nodes)):
        node = tree.nodes[position]
        value, is_leaf = node["value"], node["child"] < 0
        size = int64(n_categories[node["feature"]]) if len(n_categories) else 0
        if (size > SET_BITS) & (not is_leaf):
            if not _is_list(tree.items, value, -(-size // SET_BITS), True):
                return BAD_LIST
        elif (leaf_kind == OUTPUTS) & is_leaf & (value < 0):
            if not _is_list(tree.items, value, n_outputs, False):
                return BAD_LIST
        elif choose(is_leaf, not ((low <= value) & (value <= high)), (size == 0) & (value != value)):
            return BAD_VALUE
    return SOUND


@kernel
def audit(
    trees: Trees, n_features: int, n_outputs: int, n_categories: Int32s, levels: Int32s
) -> tuple[int, int]:
    """The first fault and the tree that has it. `n_categories` is empty if all features are numeric."""
    for member in range(len(trees.entries)):
        fault = _check_links(trees.get(member), n_features, levels)
        if fault == SOUND:
            fault = _check_values(trees.get(member), trees.leaf_kind, n_outputs, n_categories)
        if fault != SOUND:
            return fault, member
    return SOUND, 0
