"""Orders each column's categories once for a member of an ensemble, from its bag, before the tree is grown.

The tree then cuts the ranks as it cuts numbers. Ordering them again in every node, as a single tree does, would
let a column of rare categories fit any noise. A missing value is one more category, with the last code.
"""

import math
from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from ...compiler.machine import tail
from ...sampling.streams import Stream, below
from ..lanes import LANES, four_from, repeated, zeros
from ..nodes import ABSENT
from ..sorting import LOW_HALF, Sorter
from .codes import Codes

# Each column draws one of four kinds of order. The last two kinds both order by the response.
NATURAL, RANDOM, N_KINDS = 0, 1, 4
MIN_ROWS = 3  # A category with fewer distinct rows in the bag is taken to have the overall mean.
PRIOR_ROWS = 5  # The others' means are shrunk as if by this many more rows at the overall mean.
MAX_CHANNELS = 64  # Any further classes or outputs share these channels.
N_ITERATIONS = 12
KEY_BITS = 30
POOLED = -1  # This replaces the size of a category that is treated as missing.


class Responses(NamedTuple):
    """The values that categories are ordered by. Each output, or each class of each output, is one channel."""

    targets: Floats  # One row for each training row.
    first_classes: Ints  # For each target, the channel of its first class. Empty for regression.
    n_channels: int
    # For each target, the rows in its order, if each bag is to use its ranks in place of its values. Or empty.
    sorted_rows: Int32s

    @subroutine
    def add(self, row: int, weight: float, origin: int, sums: Floats) -> None:
        """Add a row to `sums`. Targets are measured from those of the row `origin`, for precision."""
        for t in range(self.targets.shape[1]):
            target = self.targets[uint64(row), t]
            if len(self.first_classes):
                sums[uint64(self.first_classes[t] + int64(target) & MAX_CHANNELS - 1)] += weight
            else:
                sums[uint64(t & MAX_CHANNELS - 1)] += weight * (target - self.targets[uint64(origin), t])


class CategoryOrderer(NamedTuple):
    """Orders categories, using scratch arrays that belong to one thread."""

    responses: Responses  # If it has `sorted_rows`, its targets are scratch for the ranks in the bag.
    targets: Floats  # The true ones.
    rows: Int32s  # The rows in the bag.
    row_weights: Floats  # Their counts times their weights.
    sizes: Int32s  # For each category, the number of distinct rows in the bag.
    weights: Floats  # For each category, the weight of those rows.
    means: Floats  # For each category, their mean in each channel.
    scores: Floats  # For each category, the projection of its means on `axis`.
    axis: Floats  # The first principal component, with an entry for each channel.
    present: Int32s  # The categories in the bag, in order.
    spare: Int32s
    words: Ints
    sorter: Sorter
    # With one channel, what each row adds to its category's size, weight and sum, and four copies of the totals.
    amounts: Floats
    sums: Floats

    @classmethod
    def allocate(cls, responses: Responses, n_codes: int) -> "CategoryOrderer":
        n_rows, width = len(responses.targets), responses.n_channels
        by_row = scratch(n_rows + LANES, np.int32), scratch(n_rows + 1)
        means = scratch(n_codes * width).reshape(n_codes, width)
        by_category = scratch(n_codes, np.int32), scratch(n_codes), means, scratch(n_codes)
        lists = scratch(n_codes, np.int32), scratch(n_codes, np.int32), scratch(n_codes, np.int64)
        targets, sorter = responses.targets, Sorter.allocate(n_codes)
        if len(responses.sorted_rows):
            responses = responses._replace(targets=scratch(targets.size).reshape(targets.shape))
        sums = scratch(4 * (n_rows + LANES), zeros=False), scratch(4 * LANES * n_codes)
        return cls(responses, targets, *by_row, *by_category, scratch(width), *lists, sorter, *sums)

    @subroutine
    def list_bag(self, counts: Int32s, weights: Floats) -> int:
        """Fill `rows` and `row_weights`, and return the number of rows. `weights` may be empty."""
        n_rows = 0
        for row in range(len(counts)):
            weight = counts[row] * (weights[row] if len(weights) else 1.0)
            self.rows[uint64(n_rows)], self.row_weights[uint64(n_rows)] = row, weight
            n_rows += weight > 0
        for target in range(len(self.responses.sorted_rows)):
            self._rank_target(target, counts, weights)
        if self.means.shape[1] == 1:
            self._list_amounts(n_rows)
        return n_rows

    @subroutine
    def _list_amounts(self, n_rows: int) -> None:
        targets = self.responses.targets
        origin = targets[uint64(self.rows[0]), 0]
        for i in range(n_rows):
            weight, offset = self.row_weights[i], targets[uint64(self.rows[i]), 0] - origin
            simd.store(self.amounts, 4 * i, simd.lanes((1.0, weight, weight * offset, 0.0)))
        simd.store(self.amounts, 4 * n_rows, repeated(zeros()))

    @subroutine
    def _rank_target(self, target: int, counts: Int32s, weights: Floats) -> None:
        """A row's rank is the bag's weight below its value, plus half of the weight at that value."""
        rows, values = self.responses.sorted_rows[target], self.targets[:, target]
        first, lower, tied = 0, 0.0, 0.0
        for i in range(len(rows)):
            tied += counts[rows[i]] * (weights[rows[i]] if len(weights) else 1.0)
            if i + 1 == len(rows) or values[rows[i + 1]] != values[rows[i]]:
                for k in range(first, i + 1):
                    self.responses.targets[rows[k], target] = lower + tied / 2
                first, lower, tied = i + 1, lower + tied, 0.0

    @subroutine
    def rank(self, codes: Codes, column: int, n_rows: int, stream: Stream, ranks: Int32s) -> Stream:
        """Give each code of a column its rank among those in the bag, or ABSENT. Pooled codes share one."""
        kind, stream = below(stream, N_KINDS)
        self._count(codes, column, n_rows, len(ranks), kind > RANDOM)
        if kind != RANDOM:
            self._pool_singletons(len(ranks) - 1)
        n_present = 0
        for category in range(len(ranks)):
            ranks[category] = ABSENT
            if self.sizes[category] > 0:
                key = category
                if kind == RANDOM:
                    key, stream = below(stream, 2**KEY_BITS)
                self.present[n_present], self.words[n_present] = category, key << 32 | n_present
                n_present += 1
        for is_by_score in range(1 + (kind > RANDOM)):
            if is_by_score:
                self._shrink_means(n_present)
                self._score(n_present)
                self._make_keys(n_present)
            self._sort(n_present)
        for rank in range(n_present):
            ranks[uint64(self.present[rank])] = rank
        for category in range(len(ranks)):
            if self.sizes[category] == POOLED:
                ranks[category] = ranks[len(ranks) - 1]
        return stream

    @subroutine
    def _count(self, codes: Codes, column: int, n_rows: int, n_codes: int, with_sums: bool) -> None:
        first, step = codes.locate(column)
        if self.means.shape[1] == 1:
            self._count_one_channel(tail(codes.values, first), step, n_rows, n_codes)
            return
        for category in range(n_codes):
            self.sizes[category], self.weights[category] = 0, 0.0
            for channel in range(self.means.shape[1]):
                self.means[category, channel] = 0.0
        for i in range(n_rows):
            row = int64(self.rows[i])
            category = uint64(codes.values[uint64(first + row * step)])
            self.sizes[category] += 1
            if with_sums:
                self.weights[category] += self.row_weights[i]
                self.responses.add(row, self.row_weights[i], self.rows[0], self.means[category])

    @subroutine
    def _count_one_channel(self, codes: Array, step: int, n_rows: int, n_codes: int) -> None:
        """An addition waits for the last one to its category, so four rows in turn have sums of their own."""
        n_copies = LANES if n_rows > 16 * n_codes else 1
        for i in range(0, n_rows, LANES):
            a, b, c, d = four_from(self.rows, i)
            a, b = int64(codes[uint64(a * step)]), int64(codes[uint64(b * step)])
            c, d = int64(codes[uint64(c * step)]), int64(codes[uint64(d * step)])
            self._add(a * n_copies, i)
            self._add(b * n_copies + (1 & n_copies - 1), i + 1)
            self._add(c * n_copies + (2 & n_copies - 1), i + 2)
            self._add(d * n_copies + (3 & n_copies - 1), i + 3)
        for category in range(n_codes):
            sums = zeros()
            for place in range(4 * n_copies * category, 4 * n_copies * (category + 1), 4):
                sums += simd.load(self.sums, place, 4)
                simd.store(self.sums, place, zeros())
            self.sizes[category], self.weights[category], self.means[category, 0] = sums[0], sums[1], sums[2]

    @subroutine
    def _add(self, cell: int, i: int) -> None:
        simd.store(self.sums, 4 * cell, simd.load(self.sums, 4 * cell, 4) + simd.load(self.amounts, 4 * i, 4))

    @subroutine
    def _pool_singletons(self, missing: int) -> None:
        """Treat the categories that have one row as missing.

        Unseen categories also go with the missing values, and these rows are the best guide to them.
        """
        for category in range(missing):
            if self.sizes[category] == 1:
                self.sizes[category], self.sizes[missing] = POOLED, self.sizes[missing] + 1
                self.weights[missing] += self.weights[category]
                for channel in range(self.means.shape[1]):
                    self.means[missing, channel] += self.means[category, channel]

    @subroutine
    def _shrink_means(self, n_present: int) -> None:
        """Turn the sums into shrunken means, measured from the overall mean."""
        for channel in range(self.means.shape[1]):
            total, weight = 0.0, 0.0
            for category in self.present[:n_present]:
                total, weight = total + self.means[category, channel], weight + self.weights[category]
            for category in self.present[:n_present]:
                size = self.sizes[category]
                excess = self.means[category, channel] / self.weights[category] - total / weight
                self.means[category, channel] = excess * (size >= MIN_ROWS) * size / (size + PRIOR_ROWS)

    @subroutine
    def _score(self, n_present: int) -> None:
        """Project the means on their first principal component, which is found by power iteration."""
        width = self.means.shape[1]
        for channel in range(width):
            self.axis[channel] = 1 / math.sqrt(channel + 2)  # This start is unlikely to be orthogonal to it.
        for _ in range(N_ITERATIONS if width > 1 else 1):
            for category in self.present[:n_present]:
                score = 0.0
                for channel in range(width * (self.sizes[category] >= MIN_ROWS)):
                    score += self.means[category, channel] * self.axis[channel]
                self.scores[category] = score
            for channel in range(width):
                self.axis[channel] = 0.0
            for category in self.present[:n_present]:
                weighted_score = self.scores[category] * self.weights[category]
                for channel in range(width * (weighted_score != 0)):
                    self.axis[channel] += weighted_score * self.means[category, channel]
            largest = 0.0
            for channel in range(width):
                largest = max(largest, abs(self.axis[channel]))
            for channel in range(width * (largest > 0)):
                self.axis[channel] /= largest

    @subroutine
    def _make_keys(self, n_present: int) -> None:
        """Turn the scores into sort keys. They are rounded, so that equal means stay equal in any units."""
        largest = 0.0
        for category in self.present[:n_present]:
            largest = max(largest, abs(self.scores[category]))
        for i in range(n_present):
            share = self.scores[self.present[i]] / largest if largest > 0 else 0.0
            self.words[i] = int64((share + 1) * 2.0 ** (KEY_BITS - 2) + 0.5) << 32 | i

    @subroutine
    def _sort(self, n_present: int) -> None:
        """Put `present` in the order of the keys in `words`. Ties keep their order."""
        self.sorter.sort(self.words[:n_present], KEY_BITS)
        for i in range(n_present):
            self.spare[i] = self.present[uint64(self.words[i] & LOW_HALF)]
        for i in range(n_present):
            self.present[i] = self.spare[i]
