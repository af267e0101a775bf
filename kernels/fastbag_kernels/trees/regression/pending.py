"""The nodes that wait to be split, and their division into children."""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import subroutine
from ...compiler.dtypes import Array, Int32s, int64
from ...sampling.streams import GOLDEN, Word, mix
from ..batching.draft import Draft
from ..growth.builder import OVER_HALF
from ..rules import Rules
from .codes import RowCodes
from .features import ColumnSampler
from .samples import Samples

PENDING = np.dtype(
    [(name, "i4") for name in ("start", "stop", "position", "depth")] + [("key", "u8")], align=True
)


class PendingNode(NamedTuple):
    start: int
    stop: int
    position: int
    depth: int
    key: Word

    @subroutine
    def size(self) -> int:
        return self.stop - self.start

    @subroutine
    def may_split(self, count: float, rules: Rules) -> bool:
        return (count >= rules.min_samples_split) & (self.depth < rules.max_depth)

    @subroutine
    def store(self, record: Any) -> None:
        record["start"], record["stop"] = self.start, self.stop
        record["position"], record["depth"], record["key"] = self.position, self.depth, self.key


@subroutine
def load_pending(record: Any) -> PendingNode:
    start, stop = int64(record["start"]), int64(record["stop"])
    return PendingNode(start, stop, int64(record["position"]), int64(record["depth"]), record["key"])


class Division(NamedTuple):
    """How a split has divided a node's entries."""

    column: int
    n_left: int  # The left child's entries come first.
    rows: tuple[int, int]  # Those next to the cut.
    lowest: int  # The node's range in the column.
    highest: int
    left_weight: float
    weight: float


class GrowingTree(NamedTuple):
    """What the searches of large and of small nodes both need."""

    draft: Draft
    entries: Int32s
    codes: RowCodes
    samples: Samples
    sampler: ColumnSampler
    features: Array
    ranks: Int32s
    rules: Rules

    @subroutine
    def split(self, node: PendingNode, division: Division) -> tuple[PendingNode, PendingNode]:
        column, is_left_heavier = division.column, division.left_weight > division.weight * OVER_HALF
        missing_go_left = self.codes.sends_missing_left(
            column, division.lowest, division.highest, is_left_heavier
        )
        left = self.draft.add_split(
            node.position, self.codes.features[np.uint64(column)], division.rows, missing_go_left
        )
        middle, depth = node.start + division.n_left, node.depth + 1
        return (
            PendingNode(node.start, middle, left, depth, mix(node.key + GOLDEN)),
            PendingNode(middle, node.stop, left + 1, depth, mix(node.key - GOLDEN)),
        )
