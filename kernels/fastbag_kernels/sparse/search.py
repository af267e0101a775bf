"""The split search on a sparse matrix, which never visits a zero.

A gain does not depend on which side is called left. So one sweep takes the negative entries from the
lowest up, another takes the positive ones from the highest down, and the zeros are always in the rest.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import uint64
from ..sampling.streams import Word
from ..trees.bag import Bag, Sample
from ..trees.criteria import Criterion, Summary
from ..trees.lanes import NO_GAIN
from ..trees.rules import Rules
from ..trees.search.draw import Draw
from ..trees.search.splits import Split, is_better
from ..trees.sorting import LOW_HALF
from .entries import Entries, SparseColumns


class Limits(NamedTuple):
    """What one side of a split may hold, if both are to have their minimum."""

    least_weight: float
    most_weight: float
    fewest_copies: int
    most_copies: int  # 0 if copies need no counting.


class SparseSearch(NamedTuple):
    """What `Search` is for dense codes. It draws the same columns and finds the same split."""

    draw: Draw
    entries: Entries
    categories: None = None

    @classmethod
    def allocate(cls, columns: SparseColumns) -> "SparseSearch":
        return cls(Draw.allocate(len(columns.twins)), Entries.allocate(columns))

    @subroutine
    def best_split(
        self,
        criterion: Criterion,
        node: Summary,
        bag: Bag,
        columns: SparseColumns,
        sample: Sample,
        rules: Rules,
        min_weight: float,
        key: Word,
    ) -> Split:
        draw, words, n_rows = self.draw, self.entries.words, node.stop - node.start
        min_weight, fewest = min_weight or -np.inf, rules.min_copies_in_leaf
        most = bag.count_copies(sample, node.start, node.stop) - fewest if fewest > 1 else 0
        limits = Limits(min_weight, node.weight - min_weight, fewest, most)
        enough = criterion.ceiling(node, bag) - node.tolerance / 2
        self.entries.enter(columns, bag.rows[uint64(node.start) :], n_rows, rules.max_features)

        best, n_drawn, n_columns, lane, any_varies = Split(NO_GAIN, 0, 0), 0, 0, 0, False
        while n_drawn < (rules.max_features if any_varies else len(sample.features)) and best.gain < enough:
            # No column is marked as constant here, so the node's place does not matter.
            key, n_columns = draw.next(columns, sample.features, key, 0, n_drawn, n_columns)
            n_drawn += 1
            while lane < n_columns and not best.gain >= enough:
                n_found = self.entries.find(columns, draw.column(lane))
                if n_found > 0 and (n_found < n_rows or words[0] ^ words[uint64(n_found - 1)] > LOW_HALF):
                    any_varies = True
                    best = self._sweep(
                        criterion, node, bag, sample, limits, columns.zero, n_found, lane, best
                    )
                lane += 1
        draw.undo(n_drawn)
        if best.gain > NO_GAIN:
            self._read(columns, node, bag, draw.column(best.lane))
        return best

    @subroutine
    def _sweep(
        self,
        criterion: Criterion,
        node: Summary,
        bag: Bag,
        sample: Sample,
        limits: Limits,
        zero: int,
        n_found: int,
        lane: int,
        best: Split,
    ) -> Split:
        """Improve on `best` with any cut in the column whose entries have been found."""
        words, has_zeros = self.entries.words, n_found < node.stop - node.start
        n_below = 0 if has_zeros else n_found - 1
        while has_zeros and n_below < n_found and words[uint64(n_below)] >> 32 < zero:
            n_below += 1
        for i, step, n_left in (0, 1, n_below), (n_found - 1, -1, (n_found - n_below) * has_zeros):
            if n_left == 0:
                continue
            state, copies = criterion.begin(node), 0
            while n_left > 0:
                code, position = words[uint64(i)] >> 32, words[uint64(i)] & LOW_HALF
                i, n_left = i + step, n_left - 1
                following = zero if n_left == 0 and has_zeros else words[uint64(i)] >> 32
                state, weight, gain = criterion.pass_row(node, bag, state, position)
                if limits.most_copies:
                    copies += sample.counts[uint64(bag.row(node.start + position))]
                split = Split(gain, lane, min(code, following))
                if (
                    is_better(node, split, best)
                    and code != following
                    and limits.least_weight <= weight <= limits.most_weight
                    and (limits.most_copies == 0 or limits.fewest_copies <= copies <= limits.most_copies)
                ):
                    best = split
        return best

    @subroutine
    def _read(self, columns: SparseColumns, node: Summary, bag: Bag, column: int) -> None:
        for position in range(node.stop - node.start):
            bag.codes[position] = columns.zero
        for i in range(self.entries.find(columns, column)):
            word = self.entries.words[i]
            bag.codes[uint64(word & LOW_HALF)] = word >> 32
