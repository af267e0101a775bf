"""How a fitted tree is stored: 16 bytes a node, the root first, children after their parent.

In a split, `value` is the threshold: rows with `x[feature] <= value` go left. The left child is at the odd
position `child | 1`, and the right one follows it. Missing values go left if `child` is itself odd.

In a leaf, `feature` is 0 and `child` is negative: it holds the bits of minus the leaf's weight, as a
float32. What `value` means depends on the kind of leaf.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import Array, Ints
from ..compiler.machine import array_at

NODE = np.dtype([("value", "<f8"), ("feature", "<u4"), ("child", "<i4")], align=True)
# One class of a mixed leaf. The majority comes first, and `n_more` others of that leaf follow.
SHARE = np.dtype([("share", "<f8"), ("label", "<u4"), ("n_more", "<i4")], align=True)

# Kinds of leaf.
MEAN = 0  # The mean target.
SECOND_CLASS = 1  # The share of the second of two classes.
LABEL = 2  # A pure leaf's class, or -1 minus the position of a mixed leaf's first share.

# The columns of `Trees.entries`.
NODES_AT, N_NODES, SHARES_AT, N_SHARES, DEPTH = range(5)


class Tree(NamedTuple):
    nodes: Array
    shares: Array
    depth: int


class Trees(NamedTuple):
    """A list of trees that each have arrays of their own, so that a forest is never copied."""

    entries: Ints
    leaf_kind: int

    @subroutine
    def get(self, member: int) -> Tree:
        entry = self.entries[np.uint64(member)]
        nodes = array_at(entry[NODES_AT], entry[N_NODES], NODE)
        return Tree(nodes, array_at(entry[SHARES_AT], entry[N_SHARES], SHARE), entry[DEPTH])


@subroutine
def write_leaf(nodes: Array, position: int, value: float, weight: float) -> None:
    leaf = nodes[np.uint64(position)]
    leaf["value"], leaf["feature"], leaf["child"] = value, 0, np.float32(-weight).view(np.int32)
