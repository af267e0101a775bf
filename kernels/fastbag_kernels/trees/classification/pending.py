"""The nodes that wait to be split, and their division into children."""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import subroutine
from ...compiler.dtypes import Array, Int32s, int64
from ...sampling.streams import GOLDEN, Word, mix
from ..batching.draft import Draft
from ..batching.queues import NodeQueues
from ..rules import Rules
from ..search.features import FeatureSampler
from .codes import ByteCodes
from .entries import ClassCounts

PENDING = np.dtype(
    [
        ("start", "i4"),
        ("stop", "i4"),
        ("total", "i4"),
        ("classes", "u4"),
        ("position", "i4"),
        ("depth", "i4"),
        ("key", "u8"),
    ],
    align=True,
)


class PendingNode(NamedTuple):
    """A node that has its entries and its place in the tree, and is a leaf unless it gets split."""

    start: int
    stop: int
    counts: ClassCounts
    position: int
    depth: int
    key: Word  # Its random numbers come from this alone, so the order in which nodes are grown changes nothing.

    @subroutine
    def may_split(self, criterion: Any, rules: Rules) -> bool:
        is_large_enough = self.counts.total >= rules.min_samples_split
        return criterion.is_mixed(self.counts) & is_large_enough & (self.depth < rules.max_depth)

    @subroutine
    def join(self, queues: NodeQueues, criterion: Any, rules: Rules) -> None:
        store_pending(queues.push(self.stop - self.start, self.may_split(criterion, rules)), self)


@subroutine
def store_pending(record: Any, node: PendingNode) -> None:
    record["start"], record["stop"] = node.start, node.stop
    record["total"], record["classes"] = node.counts
    record["position"], record["depth"], record["key"] = node.position, node.depth, node.key


@subroutine
def load_pending(record: Any) -> PendingNode:
    counts = ClassCounts(int64(record["total"]), int64(record["classes"]))
    start, stop = int64(record["start"]), int64(record["stop"])
    return PendingNode(start, stop, counts, int64(record["position"]), int64(record["depth"]), record["key"])


class Division(NamedTuple):
    """How a split has divided a node's entries."""

    column: int
    left: ClassCounts
    n_left: int  # The left child's entries come first.
    below: int  # The entries next to the cut.
    above: int


class GrowingTree(NamedTuple):
    """What the searches of large and of small nodes both need."""

    draft: Draft
    entries: Int32s
    codes: ByteCodes
    criterion: Any  # `TwoClasses` or `SeveralClasses`.
    sampler: FeatureSampler
    features: Array
    rules: Rules

    @subroutine
    def draw_columns(self, key: Word, n_wanted: int, varying: Array, out: Array, start: int) -> int:
        return self.codes.draw_columns(self.sampler, self.features, key, n_wanted, varying, out, start)

    @subroutine
    def split(self, node: PendingNode, division: Division, varying: Array) -> tuple[PendingNode, PendingNode]:
        """Write a split, and its children as leaves. If it saw no missing value, those go to the heavier child."""
        feature, has_missing, missing_first = self.codes.describe(division.column, varying)
        missing_go_left = missing_first | (
            self.criterion.is_heavier(division.left, node.counts) & (not has_missing)
        )
        rows = self.codes.row_of(division.below), self.codes.row_of(division.above)
        position = self.draft.add_split(node.position, feature, rows, missing_go_left)
        counts = self.criterion.count_children(self.entries, node, division.left, division.n_left)
        middle, depth = node.start + division.n_left, node.depth + 1
        left = PendingNode(node.start, middle, counts[0], position, depth, mix(node.key + GOLDEN))
        right = PendingNode(middle, node.stop, counts[1], position + 1, depth, mix(node.key - GOLDEN))
        self.criterion.write_leaf(self.draft, left)
        self.criterion.write_leaf(self.draft, right)
        return left, right
