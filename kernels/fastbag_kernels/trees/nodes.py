"""How a fitted tree is stored: 16 bytes a node, the root first, children after their parent.

In a split, the left child is at the odd position `child | 1`, and the right one follows it. Missing values
go left if `child` is itself odd. On a numeric feature, rows with `x[feature] <= value` go left. On a
categorical one, a set holds the categories that do not go with the missing values. Up to 64 categories,
the bits of `value` are the set. Beyond, a negative `value` points to a list: each item holds the bits for one
block of 64 categories, whose number is its `index`, in increasing order. Any other cuts an order that the tree
keeps in `ranks`. Its high 32 bits say where the feature's ranks start, and its low 32 are the last rank that
goes left. A category whose rank is ABSENT goes with the missing values.

In a leaf, `feature` is 0 and `child` is negative: it holds the bits of minus the leaf's weight, as a
float32. What `value` means depends on the kind of leaf.

A list is a run of the tree's items, and the `value` that points to it is -1 minus its first position.
"""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ..compiler.machine import array_at

NODE = np.dtype([("value", "<f8"), ("feature", "<u4"), ("child", "<i4")], align=True)
ITEM = np.dtype([("value", "<f8"), ("index", "<u4"), ("n_more", "<i4")], align=True)
SET_BITS = 64
RANK = np.dtype(np.int32)
ABSENT = -1  # The rank of a category that a tree's bag lacks.
HOLE = 0  # The `child` of a node that another thread is growing. Only a root could have it otherwise.

# Kinds of leaf.
MEAN = 0  # The mean target.
SECOND_CLASS = 1  # The share of the second of two classes.
OUTPUTS = 2  # A pure leaf's class, or a list of outputs with their values. A majority class comes first.

# The columns of `Trees.entries`.
ENTRY_SIZE = 7
NODES_AT, N_NODES, ITEMS_AT, N_ITEMS, RANKS_AT, N_RANKS, DEPTH = range(ENTRY_SIZE)


class Tree(NamedTuple):
    nodes: Array
    items: Array
    ranks: Int32s
    depth: int

    @subroutine
    def get(self, member: int) -> "Tree":
        """So that one tree can stand for `Trees` that are all the same."""
        return self


class Trees(NamedTuple):
    """A list of trees that each have arrays of their own, so that a forest is never copied."""

    entries: Ints
    leaf_kind: int

    @subroutine
    def get(self, member: int) -> Tree:
        entry = self.entries[uint64(member)]
        nodes = array_at(entry[NODES_AT], entry[N_NODES], NODE)
        items = array_at(entry[ITEMS_AT], entry[N_ITEMS], ITEM)
        return Tree(nodes, items, array_at(entry[RANKS_AT], entry[N_RANKS], RANK), entry[DEPTH])


@subroutine
def first_item(value: float) -> int:
    return -1 - int64(value)


@subroutine
def has_list(node: Any, leaf_kind: int, n_categories: Int32s) -> bool:
    """In a tree that is not finished. `n_categories` is 0 for a feature whose ranks it cuts."""
    if node["child"] >= 0:
        return n_categories[node["feature"]] > SET_BITS
    return leaf_kind == OUTPUTS and node["value"] < 0


@subroutine
def close_list(items: Array, start: int, stop: int) -> float:
    """Make the items from `start` to `stop` a list. Returns the value that points to it."""
    for i in range(start, stop):
        items[i]["n_more"] = stop - 1 - i
    return -1.0 - start


@subroutine
def write_leaf(nodes: Array, position: int, value: float, weight: float, impurity: float) -> None:
    """Until the tree is finished, `feature` holds the bits of the impurity."""
    leaf = nodes[uint64(position)]
    leaf["value"], leaf["child"] = value, np.float32(-weight).view(np.int32)
    leaf["feature"] = np.float32(impurity).view(np.uint32)


@subroutine
def cut_of_order(start: int, cut: int) -> float:
    """The value of a split that cuts the order whose ranks begin at `start`."""
    return int64(int64(start) << 32 | cut).view(np.float64)


@subroutine
def start_and_cut(value: float) -> tuple[int, int]:
    """Undoes `cut_of_order`. The start is negative if `value` points to a list."""
    word = int64(np.float64(value).view(np.int64))
    return word >> 32, word & 2**32 - 1


@subroutine
def is_in_set(tree: Tree, position: int, n_categories: int, category: int) -> bool:
    """Whether the set of the split at `position` holds `category`."""
    node, items = tree.nodes[uint64(position)], tree.items
    value = node["value"]
    if n_categories > SET_BITS:
        start, cut = start_and_cut(value)
        if start >= 0:
            rank = tree.ranks[uint64(start + category)]
            return (rank != ABSENT) & ((rank <= cut) != node["child"] & 1)
        first = first_item(value)
        n_left = items[first]["n_more"] + 1
        while n_left > 1:
            half = n_left // 2
            first += half * (items[first + half]["index"] <= category // SET_BITS)
            n_left -= half
        value = items[first]["value"] if items[first]["index"] == category // SET_BITS else 0.0
    return bool(np.float64(value).view(np.int64) >> category % SET_BITS & 1)
