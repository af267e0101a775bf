"""Finds the leaf that each row of a block reaches if it takes one set of features from the next row, for every set.

A row reaches its usual leaf unless a new value sends it the other way at some split. So one pass down its
usual path finds the first such split for each set, and only the permuted paths from those splits are
followed. The rows that have not reached a leaf are bits in a register. They take their steps in turn, so that
their waits for memory overlap.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import scratch, subroutine
from ..compiler.dtypes import Int32s, Ints, int64, uint64
from ..compiler.machine import local, trailing_zeros
from ..trees.nodes import Tree, is_leaf, sibling
from ..trees.table import Table
from ..trees.traversal.in_place import next_node

BLOCK = 64  # One row for each bit of a word.


@subroutine
def _first_bits(n_bits: int) -> int:
    return ~(int64(-2) << n_bits - 1)


@subroutine
def _find_set(set_of: Int32s | None, feature: int) -> int:
    if set_of is None:
        return feature
    return set_of[feature]


class PermutedPaths(NamedTuple):
    # For each feature, the one set that it is in, or the number of sets if it is in none. None if each is its own.
    set_of: Int32s | None
    diverged: Ints  # For each set, a bit for each row whose permuted path has left its usual one.
    places: Int32s  # For each permuted path, its row's place in the block.
    sets: Int32s  # For each permuted path, the set that is permuted.
    positions: Int32s  # For each permuted path, the node that it has reached.

    @classmethod
    def allocate(cls, set_of: Int32s | None, n_sets: int, depth: int) -> "PermutedPaths":
        capacity, diverged = BLOCK * (min(n_sets, depth) + 1), scratch(n_sets + 1, np.int64)
        diverged[n_sets] = -1  # So that a feature in no set starts no path.
        return cls(set_of, diverged, *(scratch(capacity, np.int32) for _ in range(3)))

    @subroutine
    def find_leaves(self, tree: Tree, table: Table, rows: Ints, n_rows: int, leaves: Ints) -> int:
        """Find the leaf of each row and of each permuted path. Returns the number of those paths."""
        if table.is_plain():  # Each branch is compiled for its own constant.
            return self._follow(
                tree, table, rows, self._find_starts(tree, table, rows, n_rows, leaves, True), True
            )
        return self._follow(
            tree, table, rows, self._find_starts(tree, table, rows, n_rows, leaves, False), False
        )

    @subroutine
    def _find_starts(
        self, tree: Tree, table: Table, rows: Ints, n_rows: int, leaves: Ints, is_plain: bool
    ) -> int:
        """Find the rows' usual leaves, and the start of each permuted path. Returns the number of those paths."""
        splits, active, n_paths = local(BLOCK), _first_bits(n_rows), 0
        for i in range(n_rows):
            leaves[i] = 0
        while active:
            remaining, diverging = active, 0
            while remaining:
                i, remaining = trailing_zeros(remaining), remaining & remaining - 1
                position = leaves[uint64(i)]
                usual = next_node(tree, table, position, rows[uint64(i)], is_plain)
                diverging |= (
                    int64(usual != next_node(tree, table, position, rows[uint64(i + 1)], is_plain)) << i
                )
                splits[uint64(i)], leaves[uint64(i)] = position, usual
                active ^= int64(usual == position) << i
            while diverging:
                i, diverging, k = trailing_zeros(diverging), diverging & diverging - 1, uint64(n_paths)
                permuted = uint64(_find_set(self.set_of, tree.nodes[uint64(splits[uint64(i)])]["feature"]))
                n_paths += ~self.diverged[permuted] >> i & 1
                self.diverged[permuted] |= int64(1) << i
                self.places[k], self.sets[k], self.positions[k] = i, permuted, sibling(leaves[uint64(i)])
        return n_paths

    @subroutine
    def _follow(self, tree: Tree, table: Table, rows: Ints, n_paths: int, is_plain: bool) -> int:
        """Follow each permuted path to its leaf."""
        for k in range(n_paths):
            self.diverged[uint64(self.sets[k])] = 0
        for first in range(0, n_paths, BLOCK):
            active = _first_bits(min(n_paths - first, BLOCK))
            while active:
                remaining = active
                while remaining:
                    i, remaining = trailing_zeros(remaining), remaining & remaining - 1
                    k = uint64(first + i)
                    position = int64(self.positions[k])
                    is_replaced = (
                        _find_set(self.set_of, tree.nodes[uint64(position)]["feature"]) == self.sets[k]
                    )
                    row = rows[uint64(self.places[k] + is_replaced)]
                    self.positions[k] = reached = next_node(tree, table, position, row, is_plain)
                    active ^= int64(is_leaf(tree.nodes[uint64(reached)])) << i
        return n_paths
