"""Candidate splits, which of them are allowed, and which of two is better.

Among equal gains the column drawn first wins, then the lowest cut. No strategy changes that. Only if the
gain is zero does `halve_if_no_gain` then move the cut.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.dtypes import Array, Floats, int64, uint64
from ...compiler.machine import trailing_zeros
from ...compiler.simd import Vector
from ..bag import Bag
from ..coding.codes import NO_SECOND_COLUMN
from ..criteria import NodeSummary
from ..lanes import LANES, zeros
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


class Candidates(NamedTuple):
    """Cuts and their gains, four lanes to an entry. A cut that is not allowed has NO_GAIN."""

    cuts: Floats
    gains: Floats

    @subroutine
    def improve(
        self, node: NodeSummary, group: ColumnGroup, n_entries: int, top_gains: Vector, best: Split
    ) -> Split:
        """The better of `best`, which is from earlier columns, and these. `top_gains` is each lane's largest gain."""
        top = simd.largest(top_gains)
        if not top > best.gain + node.tolerance:
            return best
        enough = top - node.tolerance
        cuts = zeros() + np.inf
        for entry in range(n_entries):
            ties = simd.load(self.gains, LANES * entry, LANES) >= enough
            cuts = simd.minimum(cuts, simd.where(ties, simd.load(self.cuts, LANES * entry, LANES), np.inf))
        lane = trailing_zeros(simd.bits(top_gains >= enough))
        return Split(top, group.first_lane + lane, int64(cuts[lane]))
