"""How a fitted tree is stored. Only this module knows how the fields of a node are packed.

A tree is an array of 16-byte nodes. The root is first, children come after their parent, and siblings are
next to each other: pair k is the left child at position 2k - 1 and the right child at 2k.

In a split, the left child is at `child | 1`, and missing values go left if `child` is itself odd. What `value`
holds depends on the feature:

- For a numeric feature it is the threshold. Rows with `x[feature] <= value` go left.
- For up to 64 categories, its bits are the set of the categories that do not go with the missing values.
- For more categories, a negative value points to a list that holds that set. Each item has the bits for one
  block of 64 categories, and its `index` is the number of the block. The blocks are in increasing order.
- Any other value for so many categories is a pair of integers: where the feature's ranks start in the tree's
  `ranks`, and the last rank that goes left. A category whose rank is ABSENT goes with the missing values.

In a leaf, `feature` is 0, and `child` holds the bits of minus the leaf's weight as a float32, which makes it
negative. What `value` means depends on the kind of leaf.

A list is a range of the tree's `items`, and the value that points to it is -1 minus its first position.

Until a tree is finished, a leaf's `feature` holds the bits of its impurity, and the `value` of a split that
still needs its threshold or set is the pair of rows on either side of the cut.
"""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ..compiler.machine import array_at, choose
from ..compiler.simd import Vector

NODE = np.dtype([("value", "<f8"), ("feature", "<u4"), ("child", "<i4")], align=True)
ITEM = np.dtype([("value", "<f8"), ("index", "<u4"), ("n_more", "<i4")], align=True)
# Few trees keep a row for each split, in the order of their children: these two figures, and then the split's
# outputs as a leaf. The gain is in the criterion's own units.
GAIN, IMPURITY, FIRST_OUTPUT = range(3)
SET_BITS = 64
RANK = np.dtype(np.int32)
ABSENT = -1  # The rank of a category that is not in a tree's bag.
FIRST_RANK = 3  # Where the ranks of the first feature with more than SET_BITS categories start.
NO_CHILD = -1  # A leaf's child in `children_left`, as in scikit-learn.
_PLACEHOLDER = 0  # Among real nodes, only a root can have this `child`.

# The kinds of leaf, by what their value holds.
MEAN = 0  # The mean target.
SECOND_CLASS = 1  # The share of the second of two classes.
OUTPUTS = 2  # A pure leaf's class, or a list of outputs with their values. A majority class comes first.

# The columns of `Trees.entries`. A name that ends in _AT is that of an address.
ENTRY_SIZE = 7
NODES_AT, N_NODES, ITEMS_AT, N_ITEMS, RANKS_AT, N_RANKS, DEPTH = range(ENTRY_SIZE)


class Tree(NamedTuple):
    nodes: Array
    items: Array
    ranks: Int32s
    depth: int

    @subroutine
    def get(self, member: int) -> "Tree":
        """Lets a single tree be passed where `Trees` are expected."""
        return self


class Trees(NamedTuple):
    """A list of trees, held by the addresses of their arrays so that a forest is never copied."""

    entries: Ints
    leaf_kind: int

    @subroutine
    def get(self, member: int) -> Tree:
        entry = self.entries[uint64(member)]
        nodes = array_at(entry[NODES_AT], entry[N_NODES], NODE)
        items = array_at(entry[ITEMS_AT], entry[N_ITEMS], ITEM)
        return Tree(nodes, items, array_at(entry[RANKS_AT], entry[N_RANKS], RANK), entry[DEPTH])


# Reading nodes in kernels.


@subroutine
def is_leaf(node: Any) -> bool:
    return node["child"] < 0


@subroutine
def leaf_sign(node: Any) -> int:
    """Negative only for a leaf. The bitwise and of several tests them all, in fewer steps than `is_leaf`."""
    return node["child"]


@subroutine
def left_child(node: Any) -> int:
    """The position of a split's left child. The right child is at the next one."""
    return node["child"] | 1


@subroutine
def missing_goes_left(node: Any) -> int:
    """1 if a split sends missing values left, and 0 if it sends them right."""
    return node["child"] & 1


@subroutine
def child_pair(node: Any) -> int:
    """The number of the pair that are the node's children. A leaf gives 0, so callers need no branch."""
    return uint64(choose(node["child"] < 0, 0, (int64(node["child"]) >> 1) + 1))


@subroutine
def sibling(position: int) -> int:
    return (position - 1 ^ 1) + 1


@subroutine
def leaf_weight(node: Any) -> np.float32:
    return -np.int32(node["child"]).view(np.float32)


@subroutine
def unpack_eight(words: Vector) -> tuple[Vector, Vector, Vector, Vector, Vector]:
    """Decode eight nodes from their sixteen 64-bit words.

    Returns the bits of their values, their features, and their `is_leaf`, `left_child` and `missing_goes_left`.
    """
    fields = simd.reinterpret(words, np.int32)
    values = simd.shuffle(words, words, (0, 2, 4, 6, 8, 10, 12, 14))
    features = simd.shuffle(fields, fields, (2, 6, 10, 14, 18, 22, 26, 30))
    children = simd.shuffle(fields, fields, (3, 7, 11, 15, 19, 23, 27, 31))
    return values, features, children < 0, children | 1, children & 1


# Writing nodes, and reading those of a tree that is not finished.


@subroutine
def set_children(node: Any, left: int, missing_go_left: int) -> None:
    node["child"] = left - 1 + missing_go_left


@subroutine
def send_missing_left_if(node: Any, condition: bool) -> None:
    """Trusts that `condition` is true only for a split that so far sends missing values right."""
    node["child"] += condition


@subroutine
def write_leaf(nodes: Array, position: int, value: float, weight: float, impurity: float) -> None:
    leaf = nodes[uint64(position)]
    leaf["value"], leaf["child"] = value, np.float32(-weight).view(np.int32)
    leaf["feature"] = np.float32(impurity).view(np.uint32)


@subroutine
def pop_impurity(leaf: Any) -> np.float32:
    """Finish a leaf by taking its impurity out of it."""
    impurity, leaf["feature"] = np.uint32(leaf["feature"]).view(np.float32), 0
    return impurity


@subroutine
def copy_node(target: Any, source: Any) -> None:
    """`source` may be any record that has the fields of a node."""
    target["value"], target["feature"], target["child"] = source["value"], source["feature"], source["child"]


@subroutine
def write_placeholder(node: Any) -> None:
    """Mark a node as one that another thread is growing."""
    node["child"] = _PLACEHOLDER


@subroutine
def is_placeholder(node: Any) -> bool:
    """Trusts that the node is not a root."""
    return node["child"] == _PLACEHOLDER


@subroutine
def is_inner(node: Any) -> bool:
    """Whether the node is neither a leaf nor a placeholder. Trusts that it is not a root."""
    return node["child"] > _PLACEHOLDER


@subroutine
def move_node(target: Any, source: Any, left: int) -> None:
    """Copy a node that is not a root. If it has children, the left one is now at `left`."""
    child = choose(is_inner(source), left - 1 + missing_goes_left(source), source["child"])
    target["value"], target["feature"], target["child"] = source["value"], source["feature"], child


# Values that hold a pair of integers, a set, or a pointer to a list.


@subroutine
def pack_pair(first: int, second: int) -> float:
    """The value that holds two integers from 0 to 2**31 - 1."""
    return int64(int64(first) << 32 | second).view(np.float64)


@subroutine
def unpack_pair(value: float) -> tuple[int, int]:
    """Undoes `pack_pair`. The first integer is negative if `value` points to a list instead."""
    word = int64(np.float64(value).view(np.int64))
    return word >> 32, word & 2**32 - 1


@subroutine
def unpack_pairs(values: Vector) -> tuple[Vector, Vector]:
    """`unpack_pair` for the bits of several values."""
    return simd.convert(values >> 32, np.int32), simd.convert(values, np.int32)


@subroutine
def pack_set(bits: int) -> float:
    """The value of a node or an item that holds a set, given one bit for each category."""
    return int64(bits).view(np.float64)


@subroutine
def points_to_list(value: float) -> bool:
    """Trusts that `value` is that of a leaf of the kind OUTPUTS."""
    return value < 0


@subroutine
def first_item(value: float) -> int:
    return -1 - int64(value)


@subroutine
def has_list(node: Any, leaf_kind: int, n_categories: Int32s) -> bool:
    """Whether a node of an unfinished tree has a list. `n_categories` is 0 for a feature that has ranks."""
    if node["child"] >= 0:
        return n_categories[node["feature"]] > SET_BITS
    return leaf_kind == OUTPUTS and points_to_list(node["value"])


@subroutine
def shift_list(node: Any, shift: int) -> None:
    """Point a node at its list after the items have moved `shift` positions on."""
    node["value"] -= shift


@subroutine
def close_list(items: Array, start: int, stop: int) -> float:
    """Make the items from `start` to `stop` a list. Returns the value that points to it."""
    for i in range(start, stop):
        items[i]["n_more"] = stop - 1 - i
    return -1.0 - start


@subroutine
def write_outputs(values: Array, unit: float, items: Array, n_items: int) -> tuple[float, int]:
    """List the values that are not zero, each times `unit`. Returns the leaf's value and the items in use."""
    first = n_items
    for output in range(len(values)):
        items[n_items]["value"], items[n_items]["index"] = values[output] * unit, output
        n_items += values[output] != 0
    n_items = max(n_items, first + 1)
    return close_list(items, first, n_items), n_items


@subroutine
def is_in_set(tree: Tree, position: int, n_categories: int, category: int) -> bool:
    """Whether the split at `position` sends `category` the other way from missing values."""
    node, items = tree.nodes[uint64(position)], tree.items
    value = node["value"]
    if n_categories > SET_BITS:
        start, cut = unpack_pair(value)
        if start >= 0:
            rank = tree.ranks[uint64(start + category)]
            return (rank != ABSENT) & ((rank <= cut) != missing_goes_left(node))
        first = first_item(value)
        n_left = items[first]["n_more"] + 1
        while n_left > 1:
            half = n_left // 2
            first += half * (items[first + half]["index"] <= category // SET_BITS)
            n_left -= half
        value = items[first]["value"] if items[first]["index"] == category // SET_BITS else 0.0
    return bool(np.float64(value).view(np.int64) >> category % SET_BITS & 1)


# Reading whole arrays of finished nodes, in NumPy.


def leaf_mask(nodes: Array) -> Array:
    return nodes["child"] < 0


def children_left(nodes: Array) -> Ints:
    """Each node's left child, or NO_CHILD for a leaf. The right child is at the next position."""
    return np.where(leaf_mask(nodes), NO_CHILD, nodes["child"].astype(np.int64) | 1)


def missing_go_to_left(nodes: Array) -> Array:
    """1 for each split that sends missing values left and 0 for all other nodes, as uint8."""
    return (nodes["child"] & ~leaf_mask(nodes)).astype(np.uint8)


def find_ranks_start(nodes: Array, feature: int) -> int | None:
    """Where the ranks of a feature with many categories start, if it has splits and all are cuts in those ranks."""
    starts = nodes["value"][(nodes["feature"] == feature) & ~leaf_mask(nodes)].view(np.int64) >> 32
    return int(starts[0]) if len(starts) and starts[0] >= 0 and (starts == starts[0]).all() else None


def majority_classes(nodes: Array, items: Array, leaves: Ints, leaf_kind: int) -> Ints:
    """The majority class at each of the positions `leaves`, in a classification tree with one target."""
    values = nodes["value"][leaves]
    if leaf_kind == SECOND_CLASS:
        return (values > 0.5).astype(np.int64)
    classes = values.astype(np.int64)
    classes[values < 0] = items["index"][-1 - classes[values < 0]]
    return classes
