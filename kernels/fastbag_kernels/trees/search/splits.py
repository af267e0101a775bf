"""Candidate splits, which of them are allowed, and which of two is better.

Among equal gains the column drawn first wins, then the lowest cut. No strategy changes that.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.dtypes import Floats, int64
from ...compiler.machine import trailing_zeros
from ...compiler.simd import Vector
from ..criteria import Summary
from ..lanes import LANES, zeros


class Split(NamedTuple):
    gain: float
    lane: int  # The column's place in the order drawn.
    cut: int  # Codes up to this go left.


class Quad(NamedTuple):
    """Four columns of a node."""

    first_lane: int
    lowest: Vector
    highest: Vector
    min_weight: float  # Of a child.


@subroutine
def is_better(node: Summary, split: Split, best: Split) -> bool:
    if split.gain < best.gain - node.tolerance:
        return False
    return split.gain > best.gain + node.tolerance or (split.lane, split.cut) < (best.lane, best.cut)


@subroutine
def is_heavy_enough(node: Summary, quad: Quad, least_left: Vector, most_left: Vector) -> Vector:
    """Whether some left weight in this range could leave both children their minimum."""
    return (most_left >= quad.min_weight) & (least_left <= node.weight - quad.min_weight)


class Candidates(NamedTuple):
    """Cuts and their gains, four lanes to an entry. A cut that is not allowed has NO_GAIN."""

    cuts: Floats
    gains: Floats

    @subroutine
    def improve(self, node: Summary, quad: Quad, n_entries: int, tops: Vector, best: Split) -> Split:
        """The better of `best`, from an earlier quad, and these, whose largest gains by lane are `tops`."""
        top = simd.largest(tops)
        if not top > best.gain + node.tolerance:
            return best
        enough = top - node.tolerance
        cuts = zeros() + np.inf
        for entry in range(n_entries):
            ties = simd.load(self.gains, LANES * entry, LANES) >= enough
            cuts = simd.minimum(cuts, simd.where(ties, simd.load(self.cuts, LANES * entry, LANES), np.inf))
        lane = trailing_zeros(simd.bits(tops >= enough))
        return Split(top, quad.first_lane + lane, int64(cuts[lane]))
