"""Where each row of a block ends if one feature's value is replaced by the next row's, for every feature.

A row ends in its own leaf unless the new value turns it aside. So one walk down its path finds the first such
turn for each feature, and only what lies beyond those is walked as well. Each walk takes one step of all the
rows that have not arrived, without a branch, so that their waits for memory overlap.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import scratch, subroutine
from ..compiler.dtypes import Int32s, Ints, int64, uint64
from ..compiler.machine import choose
from ..trees.nodes import Tree
from ..trees.table import Table
from ..trees.traversal import _by_category

BLOCK = 64  # The bits of a word.


@subroutine
def _next_node(tree: Tree, table: Table, position: int, row: int) -> int:
    """The child to which a row goes. A leaf leads to itself."""
    node = tree.nodes[uint64(position)]
    child, x = int64(node["child"]), table.at(row, int64(node["feature"]))
    goes_right = (x > node["value"]) | ((x != x) & (child & 1 == 0))
    goes_right = _by_category(table.n_categories, tree, position, x, goes_right)
    return choose(child < 0, position, (child | 1) + goes_right)


class Detours(NamedTuple):
    turned: Ints  # For each feature, a bit for each row that it has turned aside.
    places: Int32s  # For each detour: its row's place in the block,
    features: Int32s  # the feature,
    positions: Int32s  # and the node that it has reached.
    walking: Int32s

    @classmethod
    def allocate(cls, n_features: int, depth: int) -> "Detours":
        room = BLOCK * (min(n_features, depth) + 1)
        return cls(scratch(n_features, np.int64), *(scratch(room, np.int32) for _ in range(4)))

    @subroutine
    def find(self, tree: Tree, table: Table, rows: Ints, n_rows: int, leaves: Ints) -> int:
        """Find the rows' own leaves, and the start of each detour. Returns how many of those there are."""
        for i in range(n_rows):
            self.walking[i], leaves[i] = i, 0
        n_walking, n_detours = n_rows, 0
        while n_walking:
            n_left = 0
            for slot in range(n_walking):
                i = int64(self.walking[slot])
                position, k = leaves[uint64(i)], uint64(n_detours)
                feature = tree.nodes[uint64(position)]["feature"]
                own = _next_node(tree, table, position, rows[uint64(i)])
                other = _next_node(tree, table, position, rows[uint64(i + 1)])
                turn = int64(own != other) << i & ~self.turned[feature]
                self.turned[feature] |= turn
                self.places[k], self.features[k], self.positions[k] = i, feature, other
                self.walking[uint64(n_left)], leaves[uint64(i)] = i, own
                n_left, n_detours = n_left + (own != position), n_detours + (turn != 0)
            n_walking = n_left
        return n_detours

    @subroutine
    def follow(self, tree: Tree, table: Table, rows: Ints, n_detours: int) -> None:
        """Move each detour on to its leaf."""
        for k in range(n_detours):
            self.walking[k], self.turned[uint64(self.features[k])] = k, 0
        n_walking = n_detours
        while n_walking:
            n_left = 0
            for slot in range(n_walking):
                k = uint64(self.walking[slot])
                position = int64(self.positions[k])
                is_replaced = tree.nodes[uint64(position)]["feature"] == self.features[k]
                reached = _next_node(tree, table, position, rows[uint64(self.places[k] + is_replaced)])
                self.walking[uint64(n_left)], self.positions[k] = k, reached
                n_left += reached != position
            n_walking = n_left
