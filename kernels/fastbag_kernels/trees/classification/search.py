"""The search in a large node.

A histogram gives the gain at each bucket's edge, and a bound on the gains inside it. Only the entries of buckets
that could still hold the best cut are sorted and swept, so the result is exact.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ...compiler.machine import leading_zeros, tail, trailing_zeros
from ..batching.entries import eight_lanes
from ..buckets import buckets_for
from ..lanes import LANES, NO_GAIN
from ..search.splits import is_better
from ..sorting import LOW_HALF, Sorter
from .entries import ClassCounts, Cut
from .histograms import Histograms
from .pending import GrowingTree
from .tile import Tile


class HistogramSearch(NamedTuple):
    """Scratch for the search. A lane is a column's place in the order drawn."""

    columns: Array  # For each lane.
    tile: Tile
    histograms: Histograms
    words: Ints  # For each entry to sweep, its code above its number in the node.
    sorter: Sorter

    @classmethod
    def allocate(cls, capacity: int, n_tried: int) -> "HistogramSearch":
        """`n_tried` is the most columns that one node tries."""
        columns, words = scratch(n_tried + 8, np.uint8), scratch(capacity + 1, np.int64, zeros=False)
        return cls(
            columns, Tile.allocate(capacity), Histograms.allocate(capacity), words, Sorter.allocate(capacity)
        )

    @subroutine
    def best_cut(
        self, tree: GrowingTree, entries: Int32s, counts: ClassCounts, n_lanes: int, varying: Array
    ) -> Cut:
        """The best cut of the `columns`. Any that prove useless are taken out of `varying`.

        Unless the cut has NO_GAIN, the tile then holds its column. The first four lanes come last for that reason.
        """
        best = Cut(NO_GAIN, 0, 0, counts)
        for first_lane in range((n_lanes - 1) & -LANES, -1, -LANES):
            best = self._search_group(
                tree, entries, counts, first_lane, min(n_lanes - first_lane, LANES), varying, best
            )
        if best.lane >= LANES:
            self.tile.gather(tree.codes, entries, tail(self.columns, best.lane & -LANES), LANES)
        if NO_GAIN < best.gain <= tree.criterion.tolerance(counts):
            return self._most_even_cut(tree.criterion, entries, counts, best.lane)
        return best

    @subroutine
    def _search_group(
        self,
        tree: GrowingTree,
        entries: Int32s,
        counts: ClassCounts,
        first_lane: int,
        n_lanes: int,
        varying: Array,
        best: Cut,
    ) -> Cut:
        """Improve on `best` with up to four columns."""
        codes, criterion, min_leaf = tree.codes, tree.criterion, tree.rules.min_samples_leaf
        columns, histograms = tail(self.columns, first_lane), self.histograms
        lowest, highest = self.tile.gather(codes, entries, columns, n_lanes)
        for lane in range(n_lanes):
            codes.rule_out(columns[lane], lowest[lane], highest[lane], varying)
        modes = simd.gather(codes.modes, simd.load(columns, 0, LANES))
        buckets = buckets_for(criterion.size_for_buckets(len(entries), counts), lowest, highest, modes)
        n_buckets = int64(simd.largest(buckets.find(highest))) + 1
        histograms.fill(criterion, counts, self.tile, entries, buckets, n_buckets, n_lanes)
        edge = histograms.best_edge(criterion, counts, buckets, n_buckets, first_lane, min_leaf)
        if is_better(edge, best, criterion.tolerance(counts)):
            best = edge
        if not simd.bits(buckets.shifts > 0):
            return best
        open_lanes = histograms.find_open_buckets(criterion, counts, buckets, n_buckets, best.gain)
        while open_lanes:
            lane, open_lanes = trailing_zeros(open_lanes), open_lanes & open_lanes - 1
            n_words = self._collect(len(entries), lane)
            self.sorter.sort(self.words[:n_words], 64 - leading_zeros(int64(highest[lane])))
            best = self._sweep(criterion, entries, counts, first_lane + lane, n_words, min_leaf, best)
        return best

    @subroutine
    def _collect(self, n_entries: int, lane: int) -> int:
        """Make a word for each entry that is in an open bucket of a lane of the tile. Returns their number."""
        n_words = 0
        for block in range(0, n_entries, 64):
            chosen = 0
            for first in range(block, min(block + 64, n_entries), 8):
                are_inside = eight_lanes() < n_entries - first
                chosen |= simd.bits(self.histograms.are_open(first, lane) & are_inside) << first - block
            while chosen:
                row, chosen = block + trailing_zeros(chosen), chosen & chosen - 1
                self.words[uint64(n_words)] = self.tile.at(row, lane) << 32 | row
                n_words += 1
        return n_words

    @subroutine
    def _sweep(
        self,
        criterion: Any,
        entries: Int32s,
        counts: ClassCounts,
        lane: int,
        n_words: int,
        min_leaf: int,
        best: Cut,
    ) -> Cut:
        """Improve on `best` with any cut between two of the sorted words."""
        words, state, last_slot = self.words, criterion.start_sweep(), -1
        for i in range(n_words - 1):
            row = words[i] & LOW_HALF
            slot = self.histograms.slot_at(row, lane % LANES)
            state, left, gain = criterion.move_left(
                counts, state, entries[uint64(row)], slot, slot != last_slot
            )
            cut, last_slot = Cut(gain, lane, words[i] >> 32, left), slot
            if (
                is_better(cut, best, criterion.tolerance(counts))
                and words[i] ^ words[i + 1] > LOW_HALF
                and min_leaf <= left.total <= counts.total - min_leaf
            ):
                best = cut
        return best

    @subroutine
    def _most_even_cut(self, criterion: Any, entries: Int32s, counts: ClassCounts, lane: int) -> Cut:
        """What `halve_if_no_gain` finds."""
        words, state, best, least = (
            self.words,
            criterion.start_sweep(),
            Cut(0.0, lane, 0, counts),
            counts.total,
        )
        for row in range(len(entries)):
            words[row] = self.tile.at(row, lane % LANES) << 32 | row
        self.sorter.sort(words[: len(entries)], 16)
        for i in range(len(entries) - 1):
            state, left, _ = criterion.move_left(
                counts, state, entries[uint64(words[i] & LOW_HALF)], 0, i == 0
            )
            excess = abs(2 * left.total - counts.total)
            if excess < least and words[i] ^ words[i + 1] > LOW_HALF:
                best, least = Cut(0.0, lane, words[i] >> 32, left), excess
        return best
