"""Where each row of a block ends if one feature's value is replaced by the next row's, for every feature.

A row ends in its own leaf unless the new value turns it aside. So one walk down its path finds the first such
turn for each feature, and only what lies beyond those is walked as well. The rows that have not arrived are
bits in a register and take a step in turn, so that their waits for memory overlap.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import scratch, subroutine
from ..compiler.dtypes import Int32s, Ints, int64, uint64
from ..compiler.machine import local, trailing_zeros
from ..trees.nodes import Tree
from ..trees.table import Table
from ..trees.traversal import next_node

BLOCK = 64  # The bits of a word.


@subroutine
def _first_bits(n_bits: int) -> int:
    return ~(int64(-2) << n_bits - 1)


class PermutedPaths(NamedTuple):
    turned: Ints  # For each feature, a bit for each row that it has turned aside.
    places: Int32s  # For each detour: its row's place in the block,
    features: Int32s  # the feature,
    positions: Int32s  # and the node that it has reached.

    @classmethod
    def allocate(cls, n_features: int, depth: int) -> "PermutedPaths":
        room = BLOCK * (min(n_features, depth) + 1)
        return cls(scratch(n_features, np.int64), *(scratch(room, np.int32) for _ in range(3)))

    @subroutine
    def take(self, tree: Tree, table: Table, rows: Ints, n_rows: int, leaves: Ints) -> int:
        """Find the leaf of each row and of each detour. Returns how many detours there are."""
        if table.is_plain():  # Each branch is compiled for its own constant.
            return self._follow(tree, table, rows, self._find(tree, table, rows, n_rows, leaves, True), True)
        return self._follow(tree, table, rows, self._find(tree, table, rows, n_rows, leaves, False), False)

    @subroutine
    def _find(self, tree: Tree, table: Table, rows: Ints, n_rows: int, leaves: Ints, is_plain: bool) -> int:
        """Find the rows' own leaves, and the start of each detour. Returns how many of those there are."""
        splits, walking, n_detours = local(BLOCK), _first_bits(n_rows), 0
        for i in range(n_rows):
            leaves[i] = 0
        while walking:
            waiting, turning = walking, 0
            while waiting:
                i, waiting = trailing_zeros(waiting), waiting & waiting - 1
                position = leaves[uint64(i)]
                own = next_node(tree, table, position, rows[uint64(i)], is_plain)
                turning |= int64(own != next_node(tree, table, position, rows[uint64(i + 1)], is_plain)) << i
                splits[uint64(i)], leaves[uint64(i)] = position, own
                walking ^= int64(own == position) << i
            while turning:
                i, turning, k = trailing_zeros(turning), turning & turning - 1, uint64(n_detours)
                feature, own = tree.nodes[uint64(splits[uint64(i)])]["feature"], leaves[uint64(i)]
                n_detours += ~self.turned[feature] >> i & 1
                self.turned[feature] |= int64(1) << i
                sibling = (own - 1 ^ 1) + 1
                self.places[k], self.features[k], self.positions[k] = i, feature, sibling
        return n_detours

    @subroutine
    def _follow(self, tree: Tree, table: Table, rows: Ints, n_detours: int, is_plain: bool) -> int:
        """Move each detour on to its leaf."""
        for k in range(n_detours):
            self.turned[uint64(self.features[k])] = 0
        for first in range(0, n_detours, BLOCK):
            walking = _first_bits(min(n_detours - first, BLOCK))
            while walking:
                waiting = walking
                while waiting:
                    i, waiting = trailing_zeros(waiting), waiting & waiting - 1
                    k = uint64(first + i)
                    position = int64(self.positions[k])
                    is_replaced = tree.nodes[uint64(position)]["feature"] == self.features[k]
                    row = rows[uint64(self.places[k] + is_replaced)]
                    self.positions[k] = reached = next_node(tree, table, position, row, is_plain)
                    walking ^= int64(tree.nodes[uint64(reached)]["child"] < 0) << i
        return n_detours
