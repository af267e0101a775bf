"""Which columns a node searches, and with which strategy."""

from typing import Any, NamedTuple

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Int32s, uint64
from ...compiler.machine import ones_in, trailing_zeros
from ...sampling.streams import Word
from ..bag import Bag, TreeSample
from ..coding.codes import NO_MODE, Columns
from ..criteria import Criterion, NodeSummary
from ..lanes import LANES, MAX_BUCKETS, NO_GAIN
from ..monotonic import Constraints
from ..rules import Rules
from .buckets import BucketSearch
from .categories import CategoryRanker, rank_lanes, split_rule
from .direct import count_cuts, search_directly
from .features import FeatureSampler
from .mode import search_around_mode
from .screen import Screen
from .screening import NOT_SCREENED, gather_codes, keep_candidates, reset_screen, screen_node
from .splits import Candidates, ColumnGroup, Split, SplitRule
from .sweeps import SweepSearch
from .tile import Tile
from .zero_gain import halve_if_no_gain


class DenseSearch(NamedTuple):
    """Scratch for finding splits."""

    sampler: FeatureSampler
    tile: Tile
    unmerged: Tile  # The codes before `merge_small_ends` merges any.
    candidates: Candidates
    sorting: BucketSearch | SweepSearch  # For many cuts.
    categories: CategoryRanker | None  # For a single tree, which orders categories in each node.
    starts: Int32s | None  # For a member of an ensemble: where each column starts in `TreeSample.ranks`.
    screen: Screen | None  # For squared error, unless nodes order categories.

    @classmethod
    def allocate(
        cls,
        capacity: int,
        n_features: int,
        sorting: BucketSearch | SweepSearch,
        categories: CategoryRanker | None,
        starts: Int32s | None,
        screen: Screen | None,
    ) -> "DenseSearch":
        candidates = Candidates(scratch(LANES * MAX_BUCKETS), scratch(LANES * MAX_BUCKETS))
        return cls(
            FeatureSampler.allocate(n_features),
            Tile.allocate(capacity),
            Tile.allocate(capacity),
            candidates,
            sorting,
            categories,
            starts,
            screen,
        )

    @subroutine
    def reset(self, columns: Columns, ranks: Int32s) -> None:
        """Forget the last tree."""
        self.sampler.reset()
        reset_screen(self.screen)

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
        """The best split among `max_features` features. More are drawn as long as all of them are constant.

        Unless the split has NO_GAIN, `bag.codes` then holds the codes of the column that it cuts.
        """
        min_samples = rules.min_samples_leaf
        counts_samples = len(sample.weights) > 0 and min_samples > 1
        sampler, tile = self.sampler, Tile(self.unmerged.codes if counts_samples else self.tile.codes)
        threshold, n_candidates, best = screen_node(
            self.screen, sampler, criterion, node, bag, columns, sample, min_weight, constraints, key
        )
        if n_candidates == 0:
            return best
        n_rows = node.stop - node.start
        start, rows = node.start - bag.half_of(node.start), bag.rows[uint64(node.start) :]
        n_wanted, enough = rules.max_features, criterion.max_gain(node, bag) - node.tolerance / 2
        n_drawn, n_columns, first_lane, any_varies = 0, 0, 0, False
        while not best.gain >= enough:
            while n_drawn < n_wanted and n_columns < min(first_lane + LANES, n_candidates):
                key, stop = sampler.next(columns, sample.features, key, start, n_drawn, n_columns)
                n_columns = keep_candidates(self.screen, sampler.columns, n_columns, stop, threshold)
                n_drawn += 1
            if first_lane == n_columns:
                if any_varies or n_drawn == len(sample.features):
                    break
                n_wanted += 1
                continue
            for spare in range(LANES - 1):
                sampler.columns[uint64(n_columns + spare)] = sampler.columns[uint64(first_lane)]

            drawn, n_lanes = sampler.columns[uint64(first_lane) :], n_columns - first_lane
            lowest, highest = gather_codes(
                self.screen,
                threshold != NOT_SCREENED,
                columns.codes,
                rows,
                n_rows,
                drawn,
                self.starts,
                sample.ranks,
                tile.codes,
            )
            varying = simd.bits(lowest < highest)
            if n_rows > LANES:
                sampler.mark_constant(columns, first_lane, varying ^ 0b1111, start + n_rows)
            if varying:
                any_varies = True
                lowest, highest = rank_lanes(
                    self.categories, criterion, node, bag, tile, drawn, n_lanes, lowest, highest
                )
                if counts_samples:
                    lowest, highest = tile.merge_small_ends(
                        node, bag, sample.counts, min_samples, lowest, highest, self.tile
                    )
                group = ColumnGroup(first_lane, lowest, highest, min_weight, drawn, constraints)
                wanted = varying & (1 << min(n_lanes, LANES)) - 1  # Spare lanes repeat the first.
                best = self._search_group(criterion, node, bag, group, wanted, columns.modes, best)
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
        return split_rule(self.categories, columns, node, bag, column, cut, items, n_items)

    @subroutine
    def _search_group(
        self,
        criterion: Any,
        node: NodeSummary,
        bag: Bag,
        group: ColumnGroup,
        wanted: int,
        modes: Int32s,
        best: Split,
    ) -> Split:
        """Improve on `best` with the lanes whose bits are set in `wanted`, each by the cheapest strategy."""
        n_rows, n_passes = node.stop - node.start, (count_cuts(node, group) + 3) >> 2
        if not self.sorting.is_faster(n_passes, n_rows, ones_in(wanted)):
            return search_directly(criterion, node, bag, self.tile, group, self.candidates, best)

        with_mode = 0
        for lane in range(LANES):
            with_mode |= (modes[group.columns[lane]] != NO_MODE) << lane & wanted
        if wanted != with_mode:
            best = self.sorting.search(
                criterion, node, bag, self.tile, group, wanted ^ with_mode, self.candidates, best
            )
        while with_mode:
            lane, with_mode = trailing_zeros(with_mode), with_mode & with_mode - 1
            mode = modes[group.columns[lane]]
            words, sorter = self.sorting.words, self.sorting.sorter
            best = search_around_mode(criterion, node, bag, self.tile, group, lane, mode, words, sorter, best)
        return best
