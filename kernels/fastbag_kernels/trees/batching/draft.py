"""A tree while it grows. Its nodes are numbered as they are made, and are put in order at the end."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, subroutine
from ...compiler.dtypes import Array, Ints, int64, uint64
from ..nodes import NODE, child_pair, copy_node, is_inner, move_node, pack_pair, set_children

# For a pair of siblings: the pairs in their subtrees with their own, the levels of those, and its final number.
_PAIR = np.dtype([("size", "i4"), ("height", "i4"), ("number", "i4")])


class Draft(NamedTuple):
    nodes: Array
    n_nodes: Ints
    pairs: Array

    @classmethod
    def allocate(cls, max_nodes: int) -> "Draft":
        return cls(np.empty(max_nodes, NODE), scratch(1, np.int64), np.zeros(max_nodes // 2 + 1, _PAIR))

    @subroutine
    def start(self) -> None:
        """Make it a tree that is only a root."""
        self.n_nodes[0] = 1

    @subroutine
    def add_split(self, position: int, feature: int, rows: tuple[int, int], missing_go_left: bool) -> int:
        """`rows` are those next to the cut. Returns the left child's position. Both children are yet to be written."""
        left, written = self.n_nodes[0], self.nodes[uint64(position)]
        self.n_nodes[0] = left + 2
        written["value"], written["feature"] = pack_pair(rows[0], rows[1]), feature
        set_children(written, left, int64(missing_go_left))
        return left

    @subroutine
    def copy_depth_first(self, nodes: Array) -> int:
        """Number the nodes as `TreeBuilder` would have. Returns the depth.

        Children come after their parents, so two passes in order do it, and a walk would wait for memory.
        """
        n_pairs, pairs = self.n_nodes[0] >> 1, self.pairs
        for k in range(n_pairs, 0, -1):
            own = pairs[uint64(k)]
            left, right = self._pairs_below(k)
            own["size"] = 1 + pairs[left]["size"] + pairs[right]["size"]
            own["height"] = 1 + max(pairs[left]["height"], pairs[right]["height"])
        copy_node(nodes[0], self.nodes[0])
        if n_pairs == 0:
            return 0
        pairs[1]["number"] = 1
        for k in range(1, n_pairs + 1):
            number = pairs[k]["number"]
            left, right = self._pairs_below(k)
            later = number + 1 + pairs[left]["size"]
            move_node(nodes[uint64(2 * number - 1)], self.nodes[uint64(2 * k - 1)], 2 * number + 1)
            move_node(nodes[uint64(2 * number)], self.nodes[uint64(2 * k)], 2 * later - 1)
            pairs[left]["number"], pairs[right]["number"] = number + 1, later
        return pairs[1]["height"]

    @subroutine
    def _pairs_below(self, k: int) -> tuple[int, int]:
        """The pairs of children of the two nodes in pair `k`. Pair 0 stands for none."""
        left, right = self.nodes[uint64(2 * k - 1)], self.nodes[uint64(2 * k)]
        return child_pair(left) * uint64(is_inner(left)), child_pair(right) * uint64(is_inner(right))
