"""The search for few cuts, which compares every row with every cut in registers and sorts nothing.

Cuts are few in small nodes, where the rows' own codes serve as the cuts, and in columns with few values.
"""

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.dtypes import int64
from ..bag import Bag
from ..criteria import Criterion, NodeSummary
from ..cuts import TileCuts
from ..lanes import LANES, NO_GAIN, WIDE, lane_indices, repeated, zeros
from ..monotonic import constrain, directions_of
from .splits import Candidates, ColumnGroup, Split, is_heavy_enough
from .tile import Tile


@subroutine
def count_cuts(node: NodeSummary, group: ColumnGroup) -> int:
    return min(node.stop - node.start, int64(simd.largest(group.highest - group.lowest)))


@subroutine
def search_directly(
    criterion: Criterion,
    node: NodeSummary,
    bag: Bag,
    tile: Tile,
    group: ColumnGroup,
    candidates: Candidates,
    best: Split,
) -> Split:
    """Improve on `best`, four cuts in each lane at a time."""
    n_rows, n_cuts = node.stop - node.start, count_cuts(node, group)
    # Pad the last block with cuts that are not allowed.
    simd.store(tile.codes, LANES * n_rows, repeated(group.highest))
    steps = simd.shuffle(lane_indices(), lane_indices(), (0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3))
    values = repeated(group.lowest) + simd.convert(steps, np.int32)
    highest = repeated(simd.convert(group.highest, np.float64))
    directions = repeated(directions_of(group.constraints, simd.load(group.columns, 0, LANES)))

    top_gains = zeros() + NO_GAIN
    for first in range(0, n_cuts, 4):
        cuts = simd.convert(
            values + first if n_cuts < n_rows else simd.load(tile.codes, LANES * first, WIDE), np.float64
        )
        state, weight, gains = criterion.gains_at(node, bag, TileCuts(tile.codes, cuts))
        gains = constrain(group.constraints, directions, criterion, node, state, weight, gains)
        gains = simd.where((cuts < highest) & is_heavy_enough(node, group, weight, weight), gains, NO_GAIN)
        simd.store(candidates.cuts, LANES * first, cuts)
        simd.store(candidates.gains, LANES * first, gains)
        for entry in range(4):
            top_gains = simd.maximum(simd.load(candidates.gains, LANES * (first + entry), LANES), top_gains)
    return candidates.improve(node, group, n_cuts, top_gains, best)
