"""Draws the features that a node tries, in random order."""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, subroutine
from ...compiler.dtypes import Array, Ints, int64, uint64
from ...compiler.machine import trailing_zeros
from ...sampling.streams import Word, take
from ..coding.codes import NO_SECOND_COLUMN
from ..lanes import LANES

_MULTIPLIER, _INCREMENT = (
    uint64(6364136223846793005),
    uint64(1442695040888963407),
)  # Knuth's constants for MMIX.


@subroutine
def draw_position(key: Word, n_drawn: int, n_features: int) -> tuple[Word, int]:
    """The advanced key, and the position that a shuffle swaps with position `n_drawn`."""
    key = key * _MULTIPLIER + _INCREMENT
    return key, uint64(n_drawn + take(key, n_features - n_drawn)[0])


class FeatureSampler(NamedTuple):
    """A Fisher-Yates shuffle that stops early, and is undone after each node.

    A node's features therefore depend only on its own random key, and not on how earlier nodes were searched.
    """

    pool: Array  # Positions among the tree's features.
    swaps: Array
    columns: Array  # The columns drawn so far. A feature is followed by its second column, if any.
    constant_until: Ints  # For each feature, the end of the last node in which it was constant.

    @classmethod
    def allocate(cls, n_features: int) -> "FeatureSampler":
        pool = scratch(n_features, np.uint32)
        pool[:] = np.arange(n_features)
        columns = scratch(2 * n_features + 2 * LANES, np.uint32)
        return cls(pool, scratch(n_features, np.uint32), columns, scratch(n_features, np.int64))

    @subroutine
    def reset(self) -> None:
        """Forget which features were constant, before a new tree."""
        for feature in range(len(self.constant_until)):
            self.constant_until[feature] = 0

    @subroutine
    def draw(self, features: Array, key: Word, n_drawn: int) -> tuple[Word, int]:
        """The advanced key, and the next of a tree's `features`."""
        key, there = draw_position(key, n_drawn, len(features))
        here = uint64(n_drawn)
        feature = features[self.pool[there]]
        self.pool[there], self.swaps[here] = self.pool[here], there
        return key, feature

    @subroutine
    def next(
        self, columns: Any, features: Array, key: Word, start: int, n_drawn: int, n_columns: int
    ) -> tuple[Word, int]:
        """Draw one more feature for the node at `start`. Returns the advanced key and the new number of columns.

        Nodes are visited from left to right, so one that starts before an earlier one's end lies inside it.
        """
        key, feature = self.draw(features, key, n_drawn)
        if start >= self.constant_until[feature]:
            self.columns[uint64(n_columns)] = feature
            n_columns += 1
            if columns.second_columns[feature] != NO_SECOND_COLUMN:
                self.columns[uint64(n_columns)] = columns.second_columns[feature]
                n_columns += 1
        return key, n_columns

    @subroutine
    def mark_constant(self, columns: Any, first_lane: int, lanes: int, stop: int) -> None:
        """Let the node's descendants skip the columns whose bits are set in `lanes`."""
        while lanes:
            self.constant_until[
                uint64(columns.features[uint64(self.column(first_lane + trailing_zeros(lanes)))])
            ] = stop
            lanes &= lanes - 1

    @subroutine
    def undo(self, n_drawn: int) -> None:
        for i in range(n_drawn):
            self.pool[self.swaps[i]] = self.swaps[i]

    @subroutine
    def column(self, lane: int) -> int:
        return int64(self.columns[uint64(lane)])
