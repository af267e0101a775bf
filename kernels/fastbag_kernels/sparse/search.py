"""The split search on a sparse matrix, which never visits a zero.

A gain does not depend on which side is called left. So one sweep takes the negative entries from the
lowest up, another takes the positive ones from the highest down, and the zeros are always in the rest.
"""

from typing import NamedTuple

from ..compiler import subroutine
from ..compiler.dtypes import Array, uint64
from ..sampling.streams import Word
from ..trees.bag import Bag, TreeSample
from ..trees.criteria import Criterion, NodeSummary
from ..trees.lanes import NO_GAIN
from ..trees.monotonic import Constraints, allows_sweep
from ..trees.rules import Rules
from ..trees.search.splits import Split, SplitRule, is_better, read_missing_side
from ..trees.search.zero_gain import halve_if_no_gain
from ..trees.sorting import LOW_HALF
from .entries import NodeEntries, SparseColumns
from .features import SparseFeatureSampler
from .thresholds import SparseThresholds, allowed_codes, may_cut_anywhere, with_threshold


class ChildLimits(NamedTuple):
    """The limits on one child of a split that leave both children their minimum size."""

    min_weight: float
    max_weight: float
    min_samples: int
    max_samples: int  # 0 if the samples need no counting.
    constraints: Constraints | None


class SparseSearch(NamedTuple):
    """The sparse form of `DenseSearch`. It draws the same columns and finds the same split."""

    sampler: SparseFeatureSampler
    entries: NodeEntries
    thresholds: SparseThresholds | None  # For extremely randomised trees.

    @classmethod
    def allocate(cls, columns: SparseColumns, thresholds: SparseThresholds | None) -> "SparseSearch":
        return cls(
            SparseFeatureSampler.allocate(len(columns.second_columns)),
            NodeEntries.allocate(columns),
            thresholds,
        )

    @subroutine
    def reset(self, columns: SparseColumns, ranks: Array) -> None:
        """Nothing is kept from one tree to the next."""

    @subroutine
    def best_split(
        self,
        criterion: Criterion,
        node: NodeSummary,
        bag: Bag,
        columns: SparseColumns,
        sample: TreeSample,
        rules: Rules,
        min_weight: float,
        constraints: Constraints | None,
        key: Word,
    ) -> Split:
        sampler, words, n_rows = self.sampler, self.entries.words, node.stop - node.start
        min_samples = rules.min_samples_leaf
        max_samples = bag.count_samples(sample, node.start, node.stop) - min_samples if min_samples > 1 else 0
        limits = ChildLimits(min_weight, node.weight - min_weight, min_samples, max_samples, constraints)
        node_key, enough = key, criterion.max_gain(node, bag) - node.tolerance / 2
        self.entries.load_node(columns, bag.rows[uint64(node.start) :], n_rows, rules.max_features)

        # Drawing goes on past `max_features` until some column varies.
        best, n_drawn, n_swaps, n_columns, lane, limit = (
            Split(NO_GAIN, 0, 0),
            0,
            0,
            0,
            0,
            len(sample.features),
        )
        while best.gain < enough:
            key, n_drawn = sampler.skip_empty(self.entries, sample.features, key, n_drawn, limit)
            if n_drawn >= limit:
                break
            key, n_columns = sampler.next(
                columns, self.entries, sample.features, key, n_drawn, n_swaps, n_columns
            )
            n_drawn, n_swaps = n_drawn + 1, n_swaps + 1
            while lane < n_columns and not best.gain >= enough:
                n_found = self.entries.find(columns, sampler.column(lane))
                if n_found > 0 and (n_found < n_rows or words[0] ^ words[uint64(n_found - 1)] > LOW_HALF):
                    limit = rules.max_features
                    allowed = allowed_codes(
                        self.thresholds, columns, sampler.column(lane), words[:n_found], n_rows, node_key
                    )
                    best = self._sweep(
                        criterion, node, bag, sample, limits, allowed, columns.zero, n_found, lane, best
                    )
                lane += 1
        sampler.undo(n_swaps)
        if best.gain == NO_GAIN:
            return best
        column = sampler.column(best.lane)
        self._read(columns, node, bag, column)
        if not may_cut_anywhere(self.thresholds):
            return best
        return halve_if_no_gain(criterion, node, bag, sample.counts, min_weight, constraints, column, best)

    @subroutine
    def rule(
        self,
        columns: SparseColumns,
        node: NodeSummary,
        bag: Bag,
        column: int,
        cut: int,
        items: Array,
        n_items: int,
    ) -> tuple[SplitRule, int]:
        return with_threshold(
            self.thresholds, column, read_missing_side(columns, node, bag, column, cut)
        ), n_items

    @subroutine
    def _sweep(
        self,
        criterion: Criterion,
        node: NodeSummary,
        bag: Bag,
        sample: TreeSample,
        limits: ChildLimits,
        allowed: tuple[int, int],
        zero: int,
        n_found: int,
        lane: int,
        best: Split,
    ) -> Split:
        """Improve on `best` with the column whose entries have been found, at any cut in the range `allowed`."""
        words, has_zeros = self.entries.words, n_found < node.stop - node.start
        n_below = 0 if has_zeros else n_found - 1
        while has_zeros and n_below < n_found and words[uint64(n_below)] >> 32 < zero:
            n_below += 1
        for i, step, n_left in (0, 1, n_below), (n_found - 1, -1, (n_found - n_below) * has_zeros):
            if n_left == 0:
                continue
            state, n_samples = criterion.start_sweep(node), 0
            while n_left > 0:
                code, position = words[uint64(i)] >> 32, words[uint64(i)] & LOW_HALF
                i, n_left = i + step, n_left - 1
                following = zero if n_left == 0 and has_zeros else words[uint64(i)] >> 32
                state, weight, gain = criterion.move_row_left(node, bag, state, position)
                if limits.max_samples:
                    n_samples += sample.counts[uint64(bag.row(node.start + position))]
                split = Split(gain, lane, min(code, following))
                if (
                    is_better(split, best, node.tolerance)
                    and code != following
                    and min(code, following) <= allowed[1]
                    and max(code, following) > allowed[0]
                    and limits.min_weight <= weight <= limits.max_weight
                    and (limits.max_samples == 0 or limits.min_samples <= n_samples <= limits.max_samples)
                    and allows_sweep(
                        limits.constraints, self.sampler.column(lane), step, criterion, node, state, weight
                    )
                ):
                    best = split
        return best

    @subroutine
    def _read(self, columns: SparseColumns, node: NodeSummary, bag: Bag, column: int) -> None:
        for position in range(node.stop - node.start):
            bag.codes[position] = columns.zero
        for i in range(self.entries.find(columns, column)):
            word = self.entries.words[i]
            bag.codes[uint64(word & LOW_HALF)] = word >> 32
