"""Checks every index in a tree, trusting only the lengths of its arrays.

A prediction is never used as an index, so it may be any number. A file with an infinite one must still open.
"""

import math

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Int32s, int64, uint64
from ..trees.nodes import (
    OUTPUTS,
    SET_BITS,
    Tree,
    Trees,
    child_pair,
    first_item,
    is_leaf,
    leaf_weight,
    left_child,
    points_to_list,
    unpack_pair,
)

VALID, BAD_LINK, BAD_FEATURE, BAD_DEPTH, BAD_VALUE, BAD_LIST = range(6)


@subroutine
def _check_indices(nodes: Array, n_features: int) -> int:
    """Check that children follow their parent, and that there is one split for each pair of siblings.

    The loop has no branches, so that it is vectorised.
    """
    is_broken, has_bad_feature, n_splits = len(nodes) & 1 == 0, False, 0
    for position in range(len(nodes)):
        node = nodes[position]
        feature, left, is_split = node["feature"], left_child(node), not is_leaf(node)
        is_broken |= is_leaf(node) & (math.isnan(leaf_weight(node)) | (feature != 0))
        is_broken |= is_split & ((left <= position) | (left + 1 >= len(nodes)))
        has_bad_feature |= feature >= n_features
        n_splits += is_split
    return BAD_LINK if is_broken or n_splits != len(nodes) // 2 else BAD_FEATURE if has_bad_feature else VALID


@subroutine
def _check_shape(tree: Tree, levels: Int32s) -> int:
    """Check the depth, and that each pair of siblings has a parent.

    There are only as many splits as pairs, so no pair can then have two parents.
    """
    nodes, n_pairs = tree.nodes, len(tree.nodes) // 2
    for pair in range(n_pairs + 1):
        levels[pair] = 0
    levels[child_pair(nodes[0])] = 1
    shallowest, deepest = 1, 0
    for pair in range(1, n_pairs + 1):
        left, right = child_pair(nodes[uint64(2 * pair - 1)]), child_pair(nodes[2 * pair])
        level = levels[pair]
        levels[left] = levels[right] = level + 1
        shallowest, deepest = min(shallowest, level), max(deepest, level)
    return BAD_LINK if shallowest == 0 else BAD_DEPTH if deepest != tree.depth else VALID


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
        if index >= n_indices or (is_set and index <= previous):
            return False
        previous = index
    return True


@subroutine
def _check_values(tree: Tree, leaf_kind: int, n_outputs: int, n_categories: Int32s, has_lists: bool) -> int:
    is_broken = False
    for position in range(len(tree.nodes)):
        node = tree.nodes[position]
        value, at_leaf = node["value"], is_leaf(node)
        size = int64(n_categories[node["feature"]]) if has_lists and len(n_categories) else 0
        if (size > SET_BITS) & (not at_leaf):
            start, _ = unpack_pair(value)
            is_cut = 0 <= start <= len(tree.ranks) - size
            if not (is_cut or _is_list(tree.items, value, -(-size // SET_BITS), True)):
                return BAD_LIST
        elif has_lists & (leaf_kind == OUTPUTS) & at_leaf & points_to_list(value):
            if not _is_list(tree.items, value, n_outputs, False):
                return BAD_LIST
        else:
            is_broken |= at_leaf & (leaf_kind == OUTPUTS) & (not value <= n_outputs - 1.0)
            is_broken |= (not at_leaf) & (size == 0) & (value != value)
    return BAD_VALUE if is_broken else VALID


@kernel
def find_fault(
    trees: Trees, n_features: int, n_outputs: int, n_categories: Int32s, levels: Int32s
) -> tuple[int, int]:
    """The first fault and the tree that has it. `n_categories` is empty if all features are numeric."""
    for member in range(len(trees.entries)):
        tree, kind = trees.get(member), trees.leaf_kind
        fault = _check_indices(tree.nodes, n_features)
        if fault == VALID:
            fault = _check_shape(tree, levels)
        if fault == VALID and (kind == OUTPUTS or len(n_categories)):
            fault = _check_values(tree, kind, n_outputs, n_categories, True)
        elif fault == VALID:  # This call is compiled separately, so that its loop is vectorised.
            fault = _check_values(tree, kind, n_outputs, n_categories, False)
        if fault != VALID:
            return fault, member
    return VALID, 0
