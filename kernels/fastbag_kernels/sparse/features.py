"""Draws the features that a node tries, and passes quickly over those in which it has no entry."""

from typing import NamedTuple

import numpy as np

from ..compiler import scratch, subroutine
from ..compiler.dtypes import Array, int64, uint64
from ..sampling.streams import Word
from ..trees.coding.codes import NO_SECOND_COLUMN
from ..trees.search.features import draw_position
from .entries import NodeEntries, SparseColumns


class SparseFeatureSampler(NamedTuple):
    """The shuffle of `FeatureSampler`, without the swaps between two features that are empty in the node.

    Such features give no split, so it does not matter which of them is where. A position that may hold any other
    has a mark on the feature that started there.
    """

    pool: Array  # Positions among the tree's features.
    swaps: Array
    columns: Array  # The columns drawn so far. A feature is followed by its second column, if any.

    @classmethod
    def allocate(cls, n_features: int) -> "SparseFeatureSampler":
        pool = scratch(n_features, np.uint32)
        pool[:] = np.arange(n_features)
        return cls(pool, scratch(n_features, np.uint32), scratch(2 * n_features, np.uint32))

    @subroutine
    def skip_empty(
        self, entries: NodeEntries, features: Array, key: Word, n_drawn: int, limit: int
    ) -> tuple[Word, int]:
        """Advance `key` and `n_drawn`, up to `limit`, past the draws that need no swap."""
        while n_drawn < limit:
            following, there = draw_position(key, n_drawn, len(features))
            if entries.is_marked(features[there]) | entries.is_marked(features[uint64(n_drawn)]):
                break
            key, n_drawn = following, n_drawn + 1
        return key, n_drawn

    @subroutine
    def next(
        self,
        columns: SparseColumns,
        entries: NodeEntries,
        features: Array,
        key: Word,
        n_drawn: int,
        n_swaps: int,
        n_columns: int,
    ) -> tuple[Word, int]:
        """Draw one more feature. Returns the advanced key and the new number of columns."""
        key, there = draw_position(key, n_drawn, len(features))
        feature = features[self.pool[there]]
        self.pool[there], self.swaps[uint64(n_swaps)] = self.pool[uint64(n_drawn)], there
        entries.mark(features[there])
        if entries.is_marked(feature):
            self.columns[uint64(n_columns)] = feature
            n_columns += 1
            if (
                len(columns.features) > len(columns.second_columns)
                and columns.second_columns[feature] != NO_SECOND_COLUMN
            ):
                self.columns[uint64(n_columns)] = columns.second_columns[feature]
                n_columns += 1
        return key, n_columns

    @subroutine
    def undo(self, n_swaps: int) -> None:
        for i in range(n_swaps):
            self.pool[self.swaps[i]] = self.swaps[i]

    @subroutine
    def column(self, lane: int) -> int:
        return int64(self.columns[uint64(lane)])
