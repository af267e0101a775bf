"""The general search: which columns a node tries, four at a time."""

from typing import Any, NamedTuple

from ...compiler import simd, subroutine
from ...compiler.dtypes import Array, Int32s, uint64
from ...sampling.streams import Word
from ..bag import Bag, TreeSample
from ..coding.codes import Columns
from ..criteria import NodeSummary
from ..lanes import LANES, NO_GAIN
from ..monotonic import Constraints
from ..rules import Rules
from .buckets import BucketSearch
from .categories import CategoryRanker
from .features import FeatureSampler
from .splits import ColumnGroup, Split, SplitRule, read_missing_side
from .sweeps import SweepSearch
from .tile import Tile
from .zero_gain import halve_if_no_gain


class DenseSearch(NamedTuple):
    """Scratch for finding splits."""

    sampler: FeatureSampler
    tile: Tile
    unmerged: Tile  # The codes before `merge_small_ends` merges any.
    sorting: BucketSearch | SweepSearch
    categories: CategoryRanker  # For a single tree, which orders categories in each node.
    starts: Int32s  # For a member of an ensemble: where each column starts in `TreeSample.ranks`.

    @classmethod
    def allocate(
        cls,
        capacity: int,
        n_features: int,
        sorting: BucketSearch | SweepSearch,
        categories: CategoryRanker,
        starts: Int32s,
    ) -> "DenseSearch":
        return cls(
            FeatureSampler.allocate(n_features),
            Tile.allocate(capacity),
            Tile.allocate(capacity),
            sorting,
            categories,
            starts,
        )

    @subroutine
    def reset(self, columns: Columns, ranks: Int32s) -> None:
        """Forget the last tree."""
        self.sampler.reset()

    @subroutine
    def best_split(
        self,
        criterion: Any,  # A `HistogramCriterion`, unless `sorting` is a `SweepSearch`.
        node: NodeSummary,
        bag: Bag,
        columns: Columns,
        sample: TreeSample,
        rules: Rules,
        min_weight: float,
        constraints: Constraints | None,
        key: Word,
    ) -> Split:
        """The best split among `max_features` features. More are drawn as long as all of them are constant.

        Unless the split has NO_GAIN, `bag.codes` then holds the codes of the column that it cuts.
        """
        min_samples = rules.min_samples_leaf
        counts_samples = len(sample.weights) > 0 and min_samples > 1
        sampler, tile = self.sampler, Tile(self.unmerged.codes if counts_samples else self.tile.codes)
        n_rows, best = node.stop - node.start, Split(NO_GAIN, 0, 0)
        start, rows = node.start - bag.half_of(node.start), bag.rows[uint64(node.start) :]
        n_wanted, enough = rules.max_features, criterion.max_gain(node, bag) - node.tolerance / 2
        n_drawn, n_columns, first_lane, any_varies = 0, 0, 0, False
        while not best.gain >= enough:
            while n_drawn < n_wanted and n_columns < first_lane + LANES:
                key, n_columns = sampler.next(columns, sample.features, key, start, n_drawn, n_columns)
                n_drawn += 1
            if first_lane == n_columns:
                if any_varies or n_drawn == len(sample.features):
                    break
                n_wanted += 1
                continue
            for spare in range(LANES - 1):
                sampler.columns[uint64(n_columns + spare)] = sampler.columns[uint64(first_lane)]

            drawn, n_lanes = sampler.columns[uint64(first_lane) :], n_columns - first_lane
            lowest, highest = columns.codes.gather(rows, n_rows, drawn, self.starts, sample.ranks, tile.codes)
            varying = simd.bits(lowest < highest)
            if n_rows > LANES:
                sampler.mark_constant(columns, first_lane, varying ^ 0b1111, start + n_rows)
            if varying:
                any_varies = True
                lowest, highest = self.categories.rank_lanes(
                    criterion, node, bag, tile, drawn, n_lanes, lowest, highest
                )
                if counts_samples:
                    lowest, highest = tile.merge_small_ends(
                        node, bag, sample.counts, min_samples, lowest, highest, self.tile
                    )
                modes = simd.gather(columns.modes, simd.load(drawn, 0, LANES))
                group = ColumnGroup(first_lane, lowest, highest, modes, min_weight, drawn, constraints)
                wanted = varying & (1 << min(n_lanes, LANES)) - 1  # Spare lanes repeat the first.
                best = self.sorting.search(criterion, node, bag, self.tile, group, wanted, best)
                if best.lane >= first_lane:
                    tile.copy_lane(n_rows, best.lane - first_lane, bag.codes)
            first_lane = min(first_lane + LANES, n_columns)
        sampler.undo(n_drawn)
        if best.gain == NO_GAIN:
            return best
        column = sampler.column(best.lane)
        return halve_if_no_gain(criterion, node, bag, sample.counts, min_weight, constraints, column, best)

    @subroutine
    def rule(
        self, columns: Columns, node: NodeSummary, bag: Bag, column: int, cut: int, items: Array, n_items: int
    ) -> tuple[SplitRule, int]:
        """The rule of the split that was just found, and the number of items in use."""
        if not self.categories.sizes[uint64(column)]:
            return read_missing_side(columns, node, bag, column, cut), n_items
        value, missing_go_left, n_items = self.categories.encode_split(
            columns.codes, node, bag, column, cut, items, n_items
        )
        return SplitRule(True, value, True, missing_go_left), n_items
