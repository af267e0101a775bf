"""Finds the leaves of many rows at once.

Each row takes one step in turn, without a branch, so the processor overlaps their waits for memory.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from .nodes import Tree
from .table import Table

BLOCK = 256
STEPS_BETWEEN_DROPS = 4


@subroutine
def step(nodes: Array, position: int, table: Table, row_start: int, has_missing: bool) -> int:
    """The child that a row goes to. A leaf's negative `child` leaves it where it is."""
    node = nodes[uint64(position)]
    x = table.values[uint64(row_start + int64(node["feature"]) * table.feature_step)]
    child = int64(node["child"])
    goes_right = x > node["value"]
    if has_missing:
        goes_right |= (x != x) & (child & 1 == 0)
    return max(position, (child | 1) + goes_right)


class Walker(NamedTuple):
    """Scratch for a block of rows."""

    rows: Ints  # Which rows to walk.
    leaves: Ints  # Where each of them ends.
    places: Ints  # For each row still walking: its place in `rows`,
    starts: Ints  # where its values start,
    positions: Ints  # and its node.

    @classmethod
    def allocate(cls) -> "Walker":
        return cls(*np.empty((5, BLOCK + 8), np.int64))

    @subroutine
    def walk(self, tree: Tree, table: Table, n_rows: int) -> None:
        """Find the leaves of the first `n_rows` of `rows`."""
        places, starts, positions = self.places, self.starts, self.positions
        for i in range(n_rows):
            places[i], starts[i], positions[i] = i, self.rows[i] * table.row_step, 0
        steps_left = tree.depth
        while n_rows > 0:
            for _ in range(min(steps_left, STEPS_BETWEEN_DROPS)):
                if table.has_missing:
                    for i in range(n_rows):
                        positions[i] = step(tree.nodes, positions[i], table, starts[i], True)
                else:
                    for i in range(n_rows):
                        positions[i] = step(tree.nodes, positions[i], table, starts[i], False)
            steps_left -= STEPS_BETWEEN_DROPS
            n_walking = 0
            for i in range(n_rows):
                place, position, kept = places[i], positions[i], uint64(n_walking)
                self.leaves[uint64(place)] = position
                places[kept], starts[kept], positions[kept] = place, starts[i], position
                n_walking += tree.nodes[uint64(position)]["child"] >= 0
            n_rows = n_walking
