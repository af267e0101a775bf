"""The search of extremely randomised trees, which tries one random threshold in each feature.

A threshold is uniform between values and not between ranks, so this search reads the values themselves.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from ...compiler.machine import ones_in, trailing_zeros
from ...compiler.simd import Vector
from ...sampling.streams import Word
from ..bag import Bag, TreeSample
from ..coding.codes import Columns
from ..criteria import Criterion, NodeSummary
from ..lanes import NO_GAIN
from ..monotonic import Constraints, constrain, directions_of
from ..rules import Rules
from .features import FeatureSampler
from .splits import Split, SplitRule
from .thresholds import draw_thresholds
from .values import WIDTH, FeatureValues, lane_numbers


class _Thresholds(NamedTuple):
    """The `Cuts` in a tile of values."""

    values: Floats
    thresholds: Vector
    missing_go_left: Vector

    @subroutine
    def zeros(self) -> Vector:
        return simd.splat(0.0, WIDTH)

    @subroutine
    def goes_left(self, row: int) -> Vector:
        values = simd.load(self.values, WIDTH * row, WIDTH)
        return simd.where(
            values == values, simd.where(values <= self.thresholds, 1.0, 0.0), self.missing_go_left
        )


class RandomSearch(NamedTuple):
    """Scratch for the search. Its `Columns` have values in place of codes, and no second columns."""

    sampler: FeatureSampler
    values: FeatureValues
    tries_all: bool  # Whether each node tries every feature, once.
    # For each lane that has been tried, the gain, the threshold, and 1.0 if missing values go left.
    gains: Floats
    thresholds: Floats
    missing_go_left: Floats
    found: Ints  # The lane of the last split, and whether its node had missing values.

    @classmethod
    def allocate(cls, values: FeatureValues, tries_all: bool) -> "RandomSearch":
        n_features = len(values.starts)
        gains, thresholds, sides = (scratch(n_features + WIDTH) for _ in range(3))
        return cls(
            FeatureSampler.allocate(n_features),
            values,
            tries_all,
            gains,
            thresholds,
            sides,
            scratch(2, np.int64),
        )

    @subroutine
    def reset(self, columns: Columns, ranks: Int32s) -> None:
        self.sampler.reset()
        self.values.write_ranks(columns.codes, ranks)

    @subroutine
    def best_split(
        self,
        criterion: Criterion,
        node: NodeSummary,
        bag: Bag,
        columns: Columns,
        sample: TreeSample,
        rules: Rules,
        min_weight: float,
        constraints: Constraints | None,
        key: Word,
    ) -> Split:
        """As `DenseSearch.best_split`. If all features are tried, they are drawn only to break ties."""
        sampler, n_rows, n_features = self.sampler, node.stop - node.start, len(sample.features)
        start, rows = node.start - bag.half_of(node.start), bag.rows[uint64(node.start) : uint64(node.stop)]
        in_order = self.tries_all and (n_rows > 2 or n_features <= WIDTH)
        n_wanted, n_drawn, n_columns = rules.max_features * (not in_order), 0, n_features * in_order
        first, any_varies, top, draws = 0, in_order, NO_GAIN, key
        while not top >= node.impurity - node.tolerance / 2 or (in_order and first < n_columns):
            while n_drawn < n_wanted and n_columns < first + WIDTH:
                draws, n_columns = sampler.next(columns, sample.features, draws, start, n_drawn, n_columns)
                n_drawn += 1
            if first == n_columns:
                if any_varies or n_drawn == n_features:
                    break
                n_wanted += 1
                continue
            n_lanes = min(n_columns - first, WIDTH)
            features = lane_numbers() + first if in_order else simd.load(sampler.columns, first, WIDTH)
            features = simd.where(lane_numbers() < n_lanes, features, features[0])
            lowest, highest, is_complete = self.values.gather(features, n_lanes, in_order, sample.ranks, rows)
            varies = simd.where(is_complete, lowest < highest, lowest <= highest) & (lane_numbers() < n_lanes)
            if n_rows > WIDTH and not in_order:
                sampler.mark_constant(columns, first, simd.bits(varies) ^ (1 << n_lanes) - 1, start + n_rows)

            gains = simd.splat(NO_GAIN, WIDTH)
            if simd.bits(varies):
                thresholds, missing_go_left = draw_thresholds(key, features, lowest, highest)
                cuts = _Thresholds(self.values.tile, thresholds, missing_go_left)
                state, weight, gains = criterion.gains_at(node, bag, cuts)
                gains = constrain(
                    constraints, directions_of(constraints, features), criterion, node, state, weight, gains
                )
                is_allowed = varies & _are_large_enough(cuts, weight, node, sample, rows, rules, min_weight)
                gains, any_varies = simd.where(is_allowed, gains, NO_GAIN), True
                simd.store(self.thresholds, first, thresholds)
                simd.store(self.missing_go_left, first, missing_go_left)
            simd.store(self.gains, first, gains)
            first, top = first + n_lanes, max(top, simd.largest(gains))
        sampler.undo(n_drawn)
        if top == NO_GAIN:
            return Split(NO_GAIN, 0, 0)

        lane, n_tied = self._find_best(n_columns, top - node.tolerance)
        if in_order and n_tied > 1:
            lane = self._draw_best(columns, sample.features, key, start, top - node.tolerance)
        sampler.columns[0] = feature = lane if in_order else sampler.column(lane)
        threshold, side = self.thresholds[uint64(lane)], self.missing_go_left[uint64(lane)]
        self.found[0] = lane
        self.found[1] = self.values.write_codes(
            feature, threshold, side, sample.ranks, bag, node.start, node.stop
        )
        return Split(top, 0, int64(threshold) if self.values.are_categorical[uint64(feature)] else 0)

    @subroutine
    def _find_best(self, n_lanes: int, enough: float) -> tuple[int, int]:
        """The first lane whose gain is `enough`, and the number of such lanes."""
        lane, n_tied = 0, 0
        for first in range(0, n_lanes, WIDTH):
            tied = simd.bits(
                (simd.load(self.gains, first, WIDTH) >= enough) & (lane_numbers() < n_lanes - first)
            )
            lane, n_tied = lane if n_tied else first + trailing_zeros(tied), n_tied + ones_in(tied)
        return lane, n_tied

    @subroutine
    def _draw_best(self, columns: Columns, features: Array, key: Word, start: int, enough: float) -> int:
        """The first feature to be drawn whose gain is `enough`."""
        n_drawn, n_columns = 0, 0
        while n_columns == 0 or not self.gains[uint64(self.sampler.column(0))] >= enough:
            key, n_columns = self.sampler.next(columns, features, key, start, n_drawn, 0)
            n_drawn += 1
        self.sampler.undo(n_drawn)
        return self.sampler.column(0)

    @subroutine
    def rule(
        self, columns: Columns, node: NodeSummary, bag: Bag, column: int, cut: int, items: Array, n_items: int
    ) -> tuple[SplitRule, int]:
        lane, has_missing = uint64(self.found[0]), self.found[1] > 0
        is_numeric, missing_go_left = (
            not self.values.are_categorical[uint64(column)],
            self.missing_go_left[lane] > 0,
        )
        return SplitRule(
            is_numeric, self.thresholds[lane], has_missing, has_missing & missing_go_left
        ), n_items


@subroutine
def _are_large_enough(
    cuts: _Thresholds,
    weight: Vector,
    node: NodeSummary,
    sample: TreeSample,
    rows: Array,
    rules: Rules,
    min_weight: float,
) -> Vector:
    """Whether both children of each cut are, given the left one's `weight`."""
    is_allowed = (weight >= min_weight) & (weight <= node.weight - min_weight)
    if len(sample.weights) and rules.min_samples_leaf > 1:
        n_left, n_samples = cuts.zeros(), 0.0
        for i in range(len(rows)):
            count = np.float64(sample.counts[rows[i]])
            n_left, n_samples = n_left + cuts.goes_left(i) * count, n_samples + count
        is_allowed &= simd.minimum(n_left, n_samples - n_left) >= rules.min_samples_leaf
    return is_allowed
