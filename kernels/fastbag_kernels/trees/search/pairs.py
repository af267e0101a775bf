"""The search in small nodes: compare every row with every other, in registers, and sort nothing."""

import numpy as np

from ...compiler import simd, subroutine
from ..bag import Bag
from ..criteria import Criterion, Summary
from ..lanes import LANES, NO_GAIN, WIDE, repeated, zeros
from .splits import Candidates, Quad, Split, is_heavy_enough
from .tile import Tile

MOST_ROWS = 20


@subroutine
def search_pairs(
    criterion: Criterion, node: Summary, bag: Bag, tile: Tile, quad: Quad, candidates: Candidates, best: Split
) -> Split:
    """Improve on `best` with a cut at one of the rows' own codes."""
    n_rows, points = node.stop - node.start, candidates.cuts
    highest = repeated(simd.convert(quad.highest, np.float64))
    for row in range(n_rows):
        simd.store(points, LANES * row, tile.row(row))
    simd.store(points, LANES * n_rows, highest)  # Fills the last block with cuts that are not allowed.

    tops = repeated(zeros() + NO_GAIN)
    for row in range(0, n_rows, 4):
        cuts = simd.load(points, LANES * row, WIDE)
        weight, gains = criterion.gains_at(node, bag, points, cuts)
        gains = simd.where((cuts < highest) & is_heavy_enough(node, quad, weight, weight), gains, NO_GAIN)
        simd.store(candidates.gains, LANES * row, gains)
        tops = simd.maximum(gains, tops)
    tops = simd.maximum(
        tops, simd.shuffle(tops, tops, (8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4, 5, 6, 7))
    )
    by_lane = simd.maximum(simd.shuffle(tops, tops, (0, 1, 2, 3)), simd.shuffle(tops, tops, (4, 5, 6, 7)))
    return candidates.improve(node, quad, n_rows, by_lane, best)
