"""Categorical columns in a single tree. Each node ranks their categories, and then cuts them as it cuts numbers.

With one channel of response the order is by its mean, which puts the best subset on one side of a cut
(Fisher 1958). With more, it is along the first principal component of the categories' means.
"""

import math
from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Int32s, Ints, uint64
from ...compiler.machine import trailing_zeros
from ...compiler.simd import Vector
from ..bag import Bag
from ..coding.codes import Codes
from ..criteria import Criterion, NodeSummary
from ..lanes import LANES, lane_indices
from ..nodes import SET_BITS, close_list, pack_set
from .tile import Tile

_SHELL_GAPS = (1, 10, 23, 57, 132, 301, 701, 1750, 4376, 10941, 27353, 68383, 170958, 427396)
MAX_ITERATIONS = 200


class CategoryRanker(NamedTuple):
    """Scratch for ranking. A column with k categories gives missing values the code k."""

    sizes: Int32s  # For each column, k; or 0 if it is numeric.
    present: Ints  # The node's categories, in order once they are ranked.
    weights: Floats  # For each category; zero between uses.
    scores: Floats
    ranks: Int32s
    cell_categories: Ints  # With `cell_sums`, each channel's sums by category, where they are not zero.
    cell_sums: Floats
    cell_ends: Ints  # For each channel, where its cells end.
    axis: Floats
    blocks: Ints  # The bits of a set; zero between uses.
    is_used: bool  # Whether any column has categories.

    @classmethod
    def allocate(cls, sizes: Int32s, n_channels: int, n_cells: int) -> "CategoryRanker":
        size = int(sizes.max()) + 2
        by_category = scratch(size, np.int64), scratch(size), scratch(size), scratch(size, np.int32)
        cells = (
            scratch(n_cells, np.int64),
            scratch(n_cells),
            scratch(n_channels, np.int64),
            scratch(n_channels),
        )
        return cls(sizes, *by_category, *cells, scratch(size // SET_BITS + 1, np.int64), bool(sizes.any()))

    @subroutine
    def rank(self, criterion: Criterion, node: NodeSummary, bag: Bag, codes: Int32s) -> int:
        """Replace each code in a tile's lane by its category's rank. Returns how many are present."""
        n_rows, n_present = node.stop - node.start, 0
        for row in range(n_rows):
            category = uint64(codes[uint64(LANES * row)])
            if self.weights[category] == 0:
                self.present[uint64(n_present)], self.scores[category] = category, 0.0
                n_present += 1
            self.weights[category] += bag.weights[uint64(node.start + row)]
        if n_present > 2:
            self._score(criterion, node, bag, codes, n_present)
        self._sort(n_present)
        for rank in range(n_present):
            self.ranks[uint64(self.present[rank])] = rank
        for row in range(n_rows):
            codes[uint64(LANES * row)] = self.ranks[uint64(codes[uint64(LANES * row)])]
        for i in range(n_present):
            self.weights[uint64(self.present[i])] = 0.0
        return n_present

    @subroutine
    def _score(
        self, criterion: Criterion, node: NodeSummary, bag: Bag, codes: Int32s, n_present: int
    ) -> None:
        n_channels, n_cells = criterion.count_channels(node), 0
        for channel in range(n_channels):
            first, last = criterion.rows_of(node, channel)
            for row in range(first, last):
                self.scores[uint64(codes[uint64(LANES * row)])] += criterion.amount(node, bag, channel, row)
            if n_channels > 1:
                for row in range(first, last):
                    category = uint64(codes[uint64(LANES * row)])
                    if self.scores[category] != 0:
                        self.cell_categories[n_cells], self.cell_sums[n_cells] = (
                            category,
                            self.scores[category],
                        )
                        self.scores[category], n_cells = 0.0, n_cells + 1
                self.cell_ends[channel] = n_cells
        if n_channels > 1:
            # This many iterations cost about as much as reading the rows did.
            self._project(
                node,
                n_channels,
                n_present,
                min(4 + 4 * (node.stop - node.start) // (n_cells + 1), MAX_ITERATIONS),
            )
        else:
            for i in range(n_present):
                self.scores[uint64(self.present[i])] /= self.weights[uint64(self.present[i])]

    @subroutine
    def _project(self, node: NodeSummary, n_channels: int, n_present: int, n_iterations: int) -> None:
        """Score the categories along their first principal component, found by power iteration."""
        for channel in range(n_channels):
            self.axis[channel] = 1 / math.sqrt(channel + 2)  # This start is unlikely to be orthogonal to it.
        for _ in range(n_iterations):
            for i in range(n_present):
                self.scores[uint64(self.present[i])] = 0.0
            cell, total = 0, 0.0
            for channel in range(n_channels):
                while cell < self.cell_ends[channel]:
                    part = self.cell_sums[uint64(cell)] * self.axis[channel]
                    self.scores[uint64(self.cell_categories[uint64(cell)])] += part
                    cell, total = cell + 1, total + part
            for i in range(n_present):
                category = uint64(self.present[i])
                self.scores[category] = self.scores[category] / self.weights[category] - total / node.weight

            cell, largest = 0, 0.0
            for channel in range(n_channels):
                total = 0.0
                while cell < self.cell_ends[channel]:
                    total += (
                        self.cell_sums[uint64(cell)] * self.scores[uint64(self.cell_categories[uint64(cell)])]
                    )
                    cell += 1
                self.axis[channel], largest = total, max(largest, abs(total))
            if largest == 0:
                return
            for channel in range(n_channels):
                self.axis[channel] /= largest

    @subroutine
    def _sort(self, n_present: int) -> None:
        """Shellsort by score, then code."""
        present, n_gaps = self.present, 1
        while n_gaps < len(_SHELL_GAPS) and 2 * _SHELL_GAPS[n_gaps] < n_present:
            n_gaps += 1
        for k in range(n_gaps):
            gap = _SHELL_GAPS[n_gaps - 1 - k]
            for i in range(gap, n_present):
                category = present[uint64(i)]
                key = self.scores[uint64(category)], category
                while i >= gap and key < (
                    self.scores[uint64(present[uint64(i - gap)])],
                    present[uint64(i - gap)],
                ):
                    present[uint64(i)] = present[uint64(i - gap)]
                    i -= gap
                present[uint64(i)] = category

    @subroutine
    def encode_split(
        self, codes: Codes, node: NodeSummary, bag: Bag, column: int, cut: int, items: Array, n_items: int
    ) -> tuple[float, bool, int]:
        """Encode the split of `bag.codes` at `cut`.

        Returns the node's value, whether missing values go left, and the number of items in use.
        """
        size, left_weight, missing_at = self.sizes[uint64(column)], 0.0, -1
        for i in range(node.stop - node.start):
            left_weight += bag.weights[uint64(node.start + i)] * (bag.codes[i] <= cut)
            missing_at = i if codes.at(bag.row(node.start + i), column) == size else missing_at
        missing_go_left = bag.codes[missing_at] <= cut if missing_at >= 0 else 2 * left_weight > node.weight
        for i in range(node.stop - node.start):
            category = codes.at(bag.row(node.start + i), column)
            in_set = (bag.codes[i] <= cut) != missing_go_left
            self.blocks[uint64(category // SET_BITS)] |= in_set << category % SET_BITS
        if size <= SET_BITS:
            value, self.blocks[0] = pack_set(self.blocks[0]), 0
            return value, missing_go_left, n_items
        first = n_items
        for block in range(size // SET_BITS + 1):
            if self.blocks[block]:
                items[n_items]["value"] = pack_set(self.blocks[block])
                items[n_items]["index"], self.blocks[block], n_items = block, 0, n_items + 1
        return close_list(items, first, n_items), missing_go_left, n_items

    @subroutine
    def rank_lanes(
        self,
        criterion: Criterion,
        node: NodeSummary,
        bag: Bag,
        tile: Tile,
        columns: Array,
        n_lanes: int,
        lowest: Vector,
        highest: Vector,
    ) -> tuple[Vector, Vector]:
        """Rank the tile's categorical columns. Returns each lane's new range; spare lanes become constant."""
        if not self.is_used:
            return lowest, highest
        are_categorical = simd.gather(self.sizes, simd.load(columns, 0, LANES)) > 0
        wanted = simd.bits(are_categorical & (lowest < highest))
        while wanted:
            lane, wanted, n_present = trailing_zeros(wanted), wanted & wanted - 1, 1
            if lane < n_lanes:
                n_present = self.rank(criterion, node, bag, tile.codes[lane:])
            else:
                for row in range(node.stop - node.start):
                    tile.codes[LANES * row + lane] = 0
            lowest = simd.where(lane_indices() == lane, 0, lowest)
            highest = simd.where(lane_indices() == lane, n_present - 1, highest)
        return lowest, highest
