"""The search in a column where most rows share one value, such as zero: sort and sweep only the others.

Buckets would do badly here, since the one that holds the mode can never be ruled out.
"""

from ...compiler import simd, subroutine
from ...compiler.dtypes import Ints, int64, uint64
from ...compiler.machine import leading_zeros, trailing_zeros
from ..bag import Bag
from ..criteria import Criterion, NodeSummary
from ..lanes import LANES
from ..monotonic import allows_sweep
from ..sorting import LOW_HALF, Sorter
from .splits import ColumnGroup, Split, is_better, is_heavy_enough
from .tile import Tile

_ROWS_PER_MASK = 16
_CODES_PER_MASK = LANES * _ROWS_PER_MASK
_FIRST_LANES = 0x1111_1111_1111_1111


@subroutine
def search_around_mode(
    criterion: Criterion,
    node: NodeSummary,
    bag: Bag,
    tile: Tile,
    group: ColumnGroup,
    lane: int,
    mode: int,
    words: Ints,
    sorter: Sorter,
    best: Split,
) -> Split:
    """Improve on `best` with any cut in one lane, by sweeping from each end towards the mode.

    This works because a split's gain does not depend on which child is called left.
    """
    lowest, highest = int64(group.lowest[lane]), int64(group.highest[lane])
    mode, n_rows, n_words = min(max(mode, lowest), highest), node.stop - node.start, 0
    # Keys run up from the lowest code to the mode, and then down from the highest.
    n_below = mode - lowest
    for block in range(0, n_rows, _ROWS_PER_MASK):
        mask = simd.bits(simd.load(tile.codes, LANES * block, _CODES_PER_MASK) != mode) >> lane & _FIRST_LANES
        mask &= _FIRST_LANES >> LANES * max(block + _ROWS_PER_MASK - n_rows, 0)
        while mask:
            row = block + (trailing_zeros(mask) >> 2)
            code = int64(tile.codes[uint64(LANES * row + lane)])
            words[uint64(n_words)] = (code - lowest if code < mode else n_below + highest - code) << 32 | row
            n_words, mask = n_words + 1, mask & mask - 1
    sorter.sort(words[:n_words], 64 - leading_zeros(highest - lowest))

    i, words[n_words] = 0, highest - lowest << 32
    for end in range(2):
        state = criterion.start_sweep(node)
        while words[uint64(i)] >> 32 < (highest - lowest if end else n_below):
            key = words[uint64(i)] >> 32
            state, weight, gain = criterion.move_row_left(node, bag, state, words[uint64(i)] & LOW_HALF)
            i += 1
            split = Split(gain, group.first_lane + lane, highest + n_below - key - 1 if end else lowest + key)
            if (
                is_better(split, best, node.tolerance)
                and words[uint64(i)] >> 32 > key
                and is_heavy_enough(node, group, weight, weight)
                and allows_sweep(
                    group.constraints, group.columns[lane], 1 - 2 * end, criterion, node, state, weight
                )
            ):
                best = split
    return best
