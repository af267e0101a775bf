"""The columns that a node tries, and the one that wins among equal gains."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Int32s, int64, uint64
from ...compiler.machine import choose, ones_in, trailing_zeros
from ...sampling.streams import Word
from ..lanes import LANES, NO_GAIN, lane_indices
from ..search.features import FeatureSampler
from .codes import RowCodes, is_selected, lane_of


@subroutine
def largest_of(values: Floats, first: int, stop: int) -> float:
    tops = simd.splat(NO_GAIN, LANES)
    for lane in range(first, stop, LANES):
        own = simd.where(lane_indices() < stop - lane, simd.load(values, lane, LANES), NO_GAIN)
        tops = simd.maximum(own, tops)
    return simd.largest(tops)


@subroutine
def find_at_least(values: Floats, first: int, stop: int, enough: float) -> tuple[int, int]:
    """How many of a range of values are high enough, and the place of one of those."""
    n_found, place = 0, first
    for lane in range(first, stop, LANES):
        found = simd.bits((simd.load(values, lane, LANES) >= enough) & (lane_indices() < stop - lane))
        n_found, place = n_found + ones_in(found), choose(found > 0, lane + trailing_zeros(found), place)
    return n_found, place


class ColumnSampler(NamedTuple):
    """Draws features as `DenseSearch` does, but only where that makes a difference."""

    sampler: FeatureSampler
    drawn: Int32s  # For each chunk, a bit for each column that was drawn. Zero between uses.
    tries_all: bool  # Whether each node tries every feature of the table.

    @classmethod
    def allocate(cls, codes: RowCodes, tries_all: bool) -> "ColumnSampler":
        return cls(
            FeatureSampler.allocate(len(codes.columns) // 2), scratch(codes.n_chunks, np.int32), tries_all
        )

    @subroutine
    def keep_drawn(
        self, codes: RowCodes, features: Array, key: Word, n_wanted: int, selection: Int32s
    ) -> None:
        """Narrow the bits of a selection to `n_wanted` features, or as many more as it takes to keep one."""
        if self.tries_all and n_wanted == len(features):
            return
        n_drawn, is_found = 0, False
        while n_drawn < n_wanted or (not is_found and n_drawn < len(features)):
            key, feature = self.sampler.draw(features, key, n_drawn)
            n_drawn += 1
            first, second = (
                int64(codes.columns[uint64(2 * feature)]),
                int64(codes.columns[uint64(2 * feature + 1)]),
            )
            self.drawn[uint64(first >> 3)] |= 1 << (first & 7)
            self.drawn[uint64(second >> 3)] |= 1 << (second & 7)
            is_found |= is_selected(selection, first)
        self.sampler.undo(n_drawn)
        for chunk in range(codes.n_chunks):
            selection[chunk], self.drawn[chunk] = selection[chunk] & self.drawn[chunk], 0

    @subroutine
    def first_differing(self, codes: RowCodes, features: Array, key: Word, row: int, other: int) -> int:
        """The first column in the order drawn in which two rows differ, or the last if there is none."""
        n_drawn, column, is_found = 0, 0, False
        while not is_found:
            key, feature = self.sampler.draw(features, key, n_drawn)
            n_drawn, column = n_drawn + 1, int64(codes.columns[uint64(2 * feature)])
            is_found = (codes.at(row, column) != codes.at(other, column)) | (n_drawn == len(features))
        self.sampler.undo(n_drawn)
        return column

    @subroutine
    def first_drawn(
        self,
        codes: RowCodes,
        features: Array,
        key: Word,
        selection: Int32s,
        gains: Floats,
        stop: int,
        enough: float,
    ) -> int:
        """Of the selection's lanes, which end at `stop`, the first in the order drawn whose gain is `enough`."""
        n_found, lane = find_at_least(gains, int64(selection[0]) >> 8, stop, enough)
        n_drawn, is_found = 0, n_found == 1
        while not is_found:
            key, feature = self.sampler.draw(features, key, n_drawn)
            n_drawn += 1
            first, second = (
                int64(codes.columns[uint64(2 * feature)]),
                int64(codes.columns[uint64(2 * feature + 1)]),
            )
            lane, other = lane_of(selection, first), lane_of(selection, second)
            is_first = is_selected(selection, first) & (gains[uint64(lane)] >= enough)
            is_found = is_first | (is_selected(selection, second) & (gains[uint64(other)] >= enough))
            lane = choose(is_first, lane, other)
        self.sampler.undo(n_drawn)
        return lane
