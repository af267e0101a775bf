"""The split of a node in which no cut gains anything.

All the cuts then tie. The lowest would take off one row at a time, and make the tree as deep as the node is long.
"""

from typing import Any

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.dtypes import Int32s, int64, uint64
from ..bag import Bag
from ..criteria import NodeSummary
from ..cuts import ChosenCut
from ..lanes import NO_GAIN
from ..monotonic import Constraints, constrain, directions_of
from .splits import Split

_HIGHEST_CODE = 2**31 - 1


@subroutine
def halve_if_no_gain(
    criterion: Any,
    node: NodeSummary,
    bag: Bag,
    counts: Int32s,
    min_weight: float,
    constraints: Constraints | None,
    column: int,
    best: Split,
) -> Split:
    """If `best` gains nothing, the most even cut of its column, provided that is allowed. `bag.codes` has the column.

    Where any cut leaves both children `min_samples_leaf`, the most even one does.
    """
    n_rows = node.stop - node.start
    if best.gain > node.tolerance * n_rows or n_rows == 2:
        return best
    # The rounding error of a sweep can grow with each row, so a gain this small is found again in one pass.
    if criterion.gains_at(node, bag, ChosenCut(bag.codes, best.cut))[2][0] > node.tolerance:
        return best
    cut = _most_even_cut(node, bag, counts)
    state, weight, gains = criterion.gains_at(node, bag, ChosenCut(bag.codes, cut))
    directions = directions_of(constraints, simd.splat(np.uint32(column), 2))
    gains = constrain(constraints, directions, criterion, node, state, weight, gains)
    if gains[0] > NO_GAIN and min_weight <= weight[0] <= node.weight - min_weight:
        return Split(best.gain, best.lane, cut)
    return best


@subroutine
def _most_even_cut(node: NodeSummary, bag: Bag, counts: Int32s) -> int:
    """The code that divides the node's samples most evenly, found by bisection. Of two, it is the lower."""
    low, high, best = 0, _HIGHEST_CODE, (2**62, 0)
    while low < high:
        middle, below, above, excess = (low + high) >> 1, low, high, 0
        for i in range(node.stop - node.start):
            code, count = int64(bag.codes[i]), int64(counts[uint64(bag.row(node.start + i))])
            if code <= middle:
                below, excess = max(below, code), excess + count
            else:
                above, excess = min(above, code), excess - count
        if (abs(excess), below) < best:
            best = abs(excess), below
        low, high = (above, high) if excess < 0 else (low, below)
    return best[1]
