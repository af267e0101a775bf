"""Checks every index in a tree, trusting only the lengths of its arrays."""

import math

import numpy as np

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Int32s, int64, uint64
from ..compiler.machine import choose
from ..trees.nodes import MEAN, OUTPUTS, SET_BITS, Tree, Trees, first_item, start_and_cut

SOUND, BAD_LINK, BAD_FEATURE, BAD_DEPTH, BAD_VALUE, BAD_LIST = range(6)

_LAST_LEAF = int(np.float32(-np.inf).view(np.int32))  # A larger negative `child` would be a weight of NaN.


@subroutine
def _check_indices(nodes: Array, n_features: int) -> int:
    """Children must follow their parent, and there must be a split for each two siblings. Runs in vectors."""
    is_broken, is_stray, n_splits = len(nodes) & 1 == 0, False, 0
    for position in range(len(nodes)):
        child, feature = nodes[position]["child"], nodes[position]["feature"]
        is_broken |= (child < 0) & ((child > _LAST_LEAF) | (feature != 0))
        is_broken |= (child >= 0) & ((child | 1 <= position) | ((child | 1) + 1 >= len(nodes)))
        is_stray |= feature >= n_features
        n_splits += child >= 0
    return BAD_LINK if is_broken or n_splits != len(nodes) // 2 else BAD_FEATURE if is_stray else SOUND


@subroutine
def _check_shape(tree: Tree, levels: Int32s) -> int:
    """Each two siblings must have a parent. With only as many splits as pairs, none then has two."""
    nodes, n_pairs = tree.nodes, len(tree.nodes) // 2
    for pair in range(n_pairs + 1):
        levels[pair] = 0
    levels[_pair_below(nodes[0]["child"])] = 1
    shallowest, deepest = 1, 0
    for pair in range(1, n_pairs + 1):
        left, right = _pair_below(nodes[uint64(2 * pair - 1)]["child"]), _pair_below(nodes[2 * pair]["child"])
        level = levels[pair]
        levels[left] = levels[right] = level + 1
        shallowest, deepest = min(shallowest, level), max(deepest, level)
    return BAD_LINK if shallowest == 0 else BAD_DEPTH if deepest != tree.depth else SOUND


@subroutine
def _pair_below(child: int) -> int:
    """Pair k is the nodes 2k - 1 and 2k. A leaf gives 0, since a branch on it could not be predicted."""
    return uint64(choose(child < 0, 0, (int64(child) >> 1) + 1))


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
def _check_values(tree: Tree, leaf_kind: int, n_outputs: int, n_categories: Int32s, has_lists: bool) -> int:
    low, high = (-np.finfo(np.float64).max, np.finfo(np.float64).max) if leaf_kind == MEAN else (0.0, 1.0)
    if leaf_kind == OUTPUTS:
        high = n_outputs - 1.0
    is_broken = False
    for position in range(len(tree.nodes)):
        node = tree.nodes[position]
        value, is_leaf = node["value"], node["child"] < 0
        size = int64(n_categories[node["feature"]]) if has_lists and len(n_categories) else 0
        if (size > SET_BITS) & (not is_leaf):
            start, _ = start_and_cut(value)
            is_cut = 0 <= start <= len(tree.ranks) - size
            if not (is_cut or _is_list(tree.items, value, -(-size // SET_BITS), True)):
                return BAD_LIST
        elif has_lists & (leaf_kind == OUTPUTS) & is_leaf & (value < 0):
            if not _is_list(tree.items, value, n_outputs, False):
                return BAD_LIST
        else:
            is_broken |= is_leaf & ((value < low) | (value > high))
            is_broken |= (is_leaf | (size == 0)) & (value != value)
    return BAD_VALUE if is_broken else SOUND


@kernel
def audit(
    trees: Trees, n_features: int, n_outputs: int, n_categories: Int32s, levels: Int32s
) -> tuple[int, int]:
    """The first fault and the tree that has it. `n_categories` is empty if all features are numeric."""
    for member in range(len(trees.entries)):
        tree, kind = trees.get(member), trees.leaf_kind
        fault = _check_indices(tree.nodes, n_features)
        if fault == SOUND:
            fault = _check_shape(tree, levels)
        if fault == SOUND and (kind == OUTPUTS or len(n_categories)):
            fault = _check_values(tree, kind, n_outputs, n_categories, True)
        elif fault == SOUND:  # Compiled apart, this case runs in vectors.
            fault = _check_values(tree, kind, n_outputs, n_categories, False)
        if fault != SOUND:
            return fault, member
    return SOUND, 0
