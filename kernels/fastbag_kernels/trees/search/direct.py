"""The search where cuts are few: compare every row with every cut, in registers, and sort nothing.

That is so in small nodes, whose rows' own codes are the cuts, and in columns with few values.
"""

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.dtypes import int64
from ..bag import Bag
from ..criteria import Criterion, Summary
from ..lanes import LANES, NO_GAIN, WIDE, numbered, repeated, zeros
from .splits import Candidates, Quad, Split, is_heavy_enough
from .tile import Tile


@subroutine
def count_cuts(node: Summary, quad: Quad) -> int:
    return min(node.stop - node.start, int64(simd.largest(quad.highest - quad.lowest)))


@subroutine
def search_directly(
    criterion: Criterion, node: Summary, bag: Bag, tile: Tile, quad: Quad, candidates: Candidates, best: Split
) -> Split:
    """Improve on `best`, four cuts in each lane at a time."""
    n_rows, n_cuts = node.stop - node.start, count_cuts(node, quad)
    # Cuts that are not allowed fill the last block.
    simd.store(tile.codes, LANES * n_rows, repeated(quad.highest))
    steps = simd.shuffle(numbered(), numbered(), (0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3))
    values = repeated(quad.lowest) + simd.convert(steps, np.int32)
    highest = repeated(simd.convert(quad.highest, np.float64))

    tops = zeros() + NO_GAIN
    for first in range(0, n_cuts, 4):
        cuts = simd.convert(
            values + first if n_cuts < n_rows else simd.load(tile.codes, LANES * first, WIDE), np.float64
        )
        weight, gains = criterion.gains_at(node, bag, tile.codes, cuts)
        gains = simd.where((cuts < highest) & is_heavy_enough(node, quad, weight, weight), gains, NO_GAIN)
        simd.store(candidates.cuts, LANES * first, cuts)
        simd.store(candidates.gains, LANES * first, gains)
        for entry in range(4):
            tops = simd.maximum(simd.load(candidates.gains, LANES * (first + entry), LANES), tops)
    return candidates.improve(node, quad, n_cuts, tops, best)
