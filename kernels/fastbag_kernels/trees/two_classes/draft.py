"""A tree while it grows. Its nodes are numbered as they are made, and are put in order at the end."""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, subroutine
from ...compiler.dtypes import Array, Ints, int64, uint64
from ...sampling.streams import GOLDEN, Word, mix
from ..nodes import NODE, child_pair, copy_node, is_inner, move_node, pack_pair, set_children, write_leaf
from ..rules import Rules
from .codes import ByteCodes
from .entries import ClassCounts

PENDING = np.dtype(
    [
        ("start", "i4"),
        ("stop", "i4"),
        ("total", "i4"),
        ("second", "i4"),
        ("position", "i4"),
        ("depth", "i4"),
        ("key", "u8"),
    ],
    align=True,
)

# For a pair of siblings: the pairs in their subtrees with their own, the levels of those, and its final number.
_PAIR = np.dtype([("size", "i4"), ("height", "i4"), ("number", "i4")])


class PendingNode(NamedTuple):
    """A node that has its entries and its place in the tree, and is a leaf unless it gets split."""

    start: int
    stop: int
    counts: ClassCounts
    position: int
    depth: int
    key: Word  # Its random numbers come from this alone, so the order in which nodes are grown changes nothing.

    @subroutine
    def may_split(self, rules: Rules) -> bool:
        total, second = self.counts
        return (
            (second > 0)
            & (second < total)
            & (total >= rules.min_samples_split)
            & (self.depth < rules.max_depth)
        )


@subroutine
def store_pending(record: Any, node: PendingNode) -> None:
    record["start"], record["stop"] = node.start, node.stop
    record["total"], record["second"] = node.counts
    record["position"], record["depth"], record["key"] = node.position, node.depth, node.key


@subroutine
def load_pending(record: Any) -> PendingNode:
    counts = ClassCounts(int64(record["total"]), int64(record["second"]))
    start, stop = int64(record["start"]), int64(record["stop"])
    return PendingNode(start, stop, counts, int64(record["position"]), int64(record["depth"]), record["key"])


class Division(NamedTuple):
    """How a split has divided a node's entries."""

    column: int
    left: ClassCounts
    n_left: int  # The left child's entries come first.
    below: int  # The entries next to the cut.
    above: int


class Draft(NamedTuple):
    nodes: Array
    n_nodes: Ints
    pairs: Array

    @classmethod
    def allocate(cls, max_nodes: int) -> "Draft":
        return cls(np.empty(max_nodes, NODE), scratch(1, np.int64), np.zeros(max_nodes // 2 + 1, _PAIR))

    @subroutine
    def start(self, counts: ClassCounts) -> None:
        """Make it a tree that is only a root."""
        self.n_nodes[0] = 1
        self._write_leaf(0, counts)

    @subroutine
    def _write_leaf(self, position: int, counts: ClassCounts) -> None:
        share = counts.second / counts.total
        write_leaf(self.nodes, position, share, np.float64(counts.total), 2 * share * (1 - share))

    @subroutine
    def split(
        self, node: PendingNode, division: Division, codes: ByteCodes, varying: Array
    ) -> tuple[PendingNode, PendingNode]:
        """Write a split, and its children as leaves. If it saw no missing value, those go to the larger child."""
        left, written = self.n_nodes[0], self.nodes[uint64(node.position)]
        self.n_nodes[0] = left + 2
        feature, has_missing, missing_first = codes.describe(division.column, varying)
        is_left_larger = 2 * division.left.total > node.counts.total
        written["value"] = pack_pair(codes.row_of(division.below), codes.row_of(division.above))
        written["feature"] = feature
        set_children(written, left, int64(missing_first | (is_left_larger & (not has_missing))))
        right_counts = node.counts.without(division.left)
        middle, depth = node.start + division.n_left, node.depth + 1
        self._write_leaf(left, division.left)
        self._write_leaf(left + 1, right_counts)
        return (
            PendingNode(node.start, middle, division.left, left, depth, mix(node.key + GOLDEN)),
            PendingNode(middle, node.stop, right_counts, left + 1, depth, mix(node.key - GOLDEN)),
        )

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
