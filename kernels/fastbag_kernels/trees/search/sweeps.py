"""The plain search, which sorts a column and tries each of its cuts in turn.

It serves small nodes, and all the nodes of a criterion that has no histograms.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, subroutine
from ...compiler.dtypes import Ints, int64, uint64
from ...compiler.machine import leading_zeros, trailing_zeros
from ..bag import Bag
from ..criteria import Criterion, NodeSummary
from ..lanes import LANES
from ..monotonic import allows_sweep
from ..sorting import LOW_HALF, Sorter
from .splits import ColumnGroup, Split, is_better, is_heavy_enough
from .tile import Tile


class SweepSearch(NamedTuple):
    words: Ints  # For each row to sweep, its code, counted from the lowest, above its number in the node.
    sorter: Sorter

    @classmethod
    def allocate(cls, capacity: int) -> "SweepSearch":
        return cls(scratch(capacity + 1, np.int64, zeros=False), Sorter.allocate(capacity))

    @subroutine
    def search(
        self,
        criterion: Criterion,
        node: NodeSummary,
        bag: Bag,
        tile: Tile,
        group: ColumnGroup,
        wanted: int,
        best: Split,
    ) -> Split:
        """Improve on `best` with any cut in the lanes whose bits are set in `wanted`."""
        while wanted:
            lane, wanted = trailing_zeros(wanted), wanted & wanted - 1
            lowest, highest, n_words = int64(group.lowest[lane]), int64(group.highest[lane]), 0
            for row in range(node.stop - node.start):
                code = int64(tile.codes[uint64(LANES * row + lane)])
                self.words[uint64(n_words)] = code - lowest << 32 | row
                n_words += code < highest  # The others never go left.
            self.sort(group, lane, n_words)
            best = self.sweep(
                criterion, node, bag, criterion.start_sweep(node), group, lane, (0, n_words), best
            )
        return best

    @subroutine
    def sort(self, group: ColumnGroup, lane: int, n_words: int) -> None:
        """Sort the words, and end them with one for the lane's highest code."""
        span = int64(group.highest[lane] - group.lowest[lane])
        self.sorter.sort(self.words[:n_words], 64 - leading_zeros(span))
        self.words[n_words] = span << 32

    @subroutine
    def sweep(
        self,
        criterion: Criterion,
        node: NodeSummary,
        bag: Bag,
        state: Any,
        group: ColumnGroup,
        lane: int,
        places: tuple[int, int],
        best: Split,
    ) -> Split:
        """From the state before a range of the words, try the cut after each."""
        for i in range(places[0], places[1]):
            word = self.words[uint64(i)]
            state, weight, gain = criterion.move_row_left(node, bag, state, word & LOW_HALF)
            split = Split(gain, group.first_lane + lane, int64(group.lowest[lane]) + (word >> 32))
            if (
                is_better(split, best, node.tolerance)
                and word ^ self.words[uint64(i + 1)] > LOW_HALF
                and is_heavy_enough(node, group, weight, weight)
                and allows_sweep(group.constraints, group.columns[lane], 1, criterion, node, state, weight)
            ):
                best = split
        return best
