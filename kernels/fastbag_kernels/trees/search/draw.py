"""The columns that a node tries, in random order."""

from typing import NamedTuple

import numpy as np

from ...compiler import subroutine
from ...compiler.dtypes import Array, int64, uint64
from ...sampling.streams import Word, take
from ..lanes import LANES
from ..ranks import NO_TWIN, Columns

_MULTIPLIER, _INCREMENT = uint64(6364136223846793005), uint64(1442695040888963407)  # Knuth's, for MMIX.


class Draw(NamedTuple):
    """A Fisher-Yates shuffle that stops early, and is undone after each node.

    So a node's order depends on its own key alone, and not on how earlier nodes were searched.
    """

    pool: Array  # Positions among the tree's features.
    swaps: Array
    columns: Array  # Those drawn so far, each feature followed by its twin.

    @classmethod
    def allocate(cls, n_features: int) -> "Draw":
        pool, swaps = np.tile(np.arange(n_features, dtype=np.uint32), (2, 1))
        return cls(pool, swaps, np.zeros(2 * n_features + LANES, np.uint32))

    @subroutine
    def next(
        self, columns: Columns, features: Array, key: Word, n_drawn: int, n_columns: int
    ) -> tuple[Word, int]:
        """Draw one more feature. Returns the advanced key and the new number of columns."""
        key = key * _MULTIPLIER + _INCREMENT
        here, there = uint64(n_drawn), uint64(n_drawn + take(key, len(features) - n_drawn)[0])
        feature = features[self.pool[there]]
        self.pool[there], self.swaps[here] = self.pool[here], there
        twin = columns.twins[feature]
        self.columns[uint64(n_columns)], self.columns[uint64(n_columns + 1)] = feature, twin
        return key, n_columns + 1 + (twin != NO_TWIN)

    @subroutine
    def undo(self, n_drawn: int) -> None:
        for i in range(n_drawn):
            self.pool[self.swaps[i]] = self.swaps[i]

    @subroutine
    def column(self, lane: int) -> int:
        return int64(self.columns[uint64(lane)])
