"""Candidate splits, which of them are allowed, and which of two is better.

Among equal gains the column drawn first wins, then the lowest cut. No strategy changes that. Only if the
gain is zero does `halve_if_no_gain` then move the cut.
"""

from typing import Any, NamedTuple

from ...compiler import subroutine
from ...compiler.dtypes import Array, uint64
from ...compiler.simd import Vector
from ..bag import Bag
from ..coding.codes import NO_SECOND_COLUMN
from ..criteria import NodeSummary
from ..monotonic import Constraints


class Split(NamedTuple):
    gain: float
    lane: int  # The column's place in the order drawn.
    cut: int  # Codes up to this go left.


class SplitRule(NamedTuple):
    """What a search can say of how its split divides new rows. The rest is settled when the tree is finished."""

    has_value: bool
    value: float  # The node's threshold or set.
    has_missing_side: bool
    missing_go_left: bool


@subroutine
def read_missing_side(columns: Any, node: NodeSummary, bag: Bag, column: int, cut: int) -> SplitRule:
    """The rule for a numeric column: missing values go where those in the node did."""
    feature = columns.features[uint64(column)]
    if columns.second_columns[uint64(feature)] != NO_SECOND_COLUMN:
        for i in range(node.stop - node.start):
            if columns.is_missing(feature, bag.row(node.start + i), bag.codes[i]):
                return SplitRule(False, 0.0, True, bag.codes[i] <= cut)
    return SplitRule(False, 0.0, False, False)


class ColumnGroup(NamedTuple):
    """Four columns that are searched together, with the range of each one's codes in the node."""

    first_lane: int
    lowest: Vector
    highest: Vector
    modes: Vector
    min_weight: float  # The least weight that a child may have.
    columns: Array
    constraints: Constraints | None


@subroutine
def is_better(split: Any, best: Any, tolerance: float) -> bool:
    """For any records that have the fields of a `Split`."""
    if split.gain < best.gain - tolerance:
        return False
    return split.gain > best.gain + tolerance or (split.lane, split.cut) < (best.lane, best.cut)


@subroutine
def is_heavy_enough(node: NodeSummary, group: ColumnGroup, min_left: Vector, max_left: Vector) -> Vector:
    """Whether some left weight in this range could leave both children their minimum."""
    return (max_left >= group.min_weight) & (min_left <= node.weight - group.min_weight)
