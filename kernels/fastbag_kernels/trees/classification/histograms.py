"""The buckets of a large node's entries in four columns, and the scans of a criterion's histograms over them."""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ...compiler.machine import trailing_zeros
from ...compiler.simd import Vector
from ..buckets import Buckets, are_among
from ..lanes import LANES, MAX_BUCKETS, NO_GAIN, WIDE, lane_indices, repeated, zeros
from .entries import ClassCounts, Cut
from .tile import Tile, TileLane, allocate_tile

# An addition waits for the last one to its cell, so with this many entries a bucket, several histograms take turns.
ENTRIES_FOR_COPIES, N_COPIES = 8, 4
N_SLOTS = LANES * MAX_BUCKETS


@subroutine
def add_to_slots(cells: Array, slots: tuple[int, int, int, int], amount: int, n_lanes: int) -> None:
    """`n_lanes` is the constant 2 or 4."""
    cells[uint64(slots[0])] += amount
    cells[uint64(slots[1])] += amount
    if n_lanes > 2:
        cells[uint64(slots[2])] += amount
        cells[uint64(slots[3])] += amount


@subroutine
def accumulate_cells(cells: Array, before: Array, n_buckets: int, n_copies: int) -> None:
    """Give each slot the sum of the cells before it in its lane, and empty the cells."""
    sums = nothing = simd.load(cells, 0, LANES) * 0
    for slot in range(0, LANES * n_buckets, LANES):
        for copy in range(n_copies):
            sums += simd.load(cells, copy * N_SLOTS + slot, LANES)
            simd.store(cells, copy * N_SLOTS + slot, nothing)
        simd.store(before, slot + LANES, sums)


class Histograms(NamedTuple):
    """A slot is `4 * bucket + lane`."""

    slots: Array  # For each code in the tile, its slot in one copy of the histograms.
    open_buckets: (
        Ints  # Four words for each lane, with a bit for each bucket whose inside may hold the best cut.
    )

    @classmethod
    def allocate(cls, capacity: int) -> "Histograms":
        return cls(allocate_tile(capacity), scratch(WIDE, np.int64))

    @subroutine
    def fill(
        self,
        criterion: Any,
        counts: ClassCounts,
        tile: Tile,
        entries: Int32s,
        buckets: Buckets,
        n_buckets: int,
        n_lanes: int,
    ) -> None:
        has_copies = criterion.size_for_buckets(len(entries), counts) >= ENTRIES_FOR_COPIES * n_buckets
        self._write_slots(tile, len(entries), buckets, N_SLOTS if has_copies else 0)
        if n_lanes > 2:
            criterion.add_entries(self.slots, entries, 4)
        else:
            criterion.add_entries(self.slots, entries, 2)
        criterion.accumulate(counts, n_buckets, N_COPIES if has_copies else 1)

    @subroutine
    def _write_slots(self, tile: Tile, n_entries: int, buckets: Buckets, copy_step: int) -> None:
        lowest, shifts = simd.convert(buckets.lowest, np.uint16), simd.convert(buckets.shifts, np.uint16)
        wide = Buckets(lowest, shifts, simd.convert(buckets.modes, np.uint16)).repeated()
        lanes = simd.convert(lane_indices(), np.uint16)
        copies = simd.shuffle(lanes, lanes, (0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3))
        first_slots, is_exact = repeated(lanes) + copies * copy_step, not simd.bits(buckets.shifts > 0)
        for place in range(0, LANES * n_entries, WIDE):
            codes = simd.load(tile.codes, place, WIDE)
            numbers = codes - wide.lowest if is_exact else wide.find(codes)
            simd.store(self.slots, place, numbers * LANES + first_slots)

    @subroutine
    def best_edge(
        self,
        criterion: Any,
        counts: ClassCounts,
        buckets: Buckets,
        n_buckets: int,
        first_lane: int,
        min_leaf: int,
    ) -> Cut:
        """The best cut between two buckets."""
        top_gains, best_buckets, tolerance = (
            zeros() + NO_GAIN,
            simd.splat(0, LANES),
            criterion.tolerance(counts),
        )
        for bucket in range(n_buckets - 1):
            totals, gains = criterion.gains_before(counts, bucket + 1)
            gains = simd.where(simd.minimum(totals, counts.total - totals) >= min_leaf, gains, NO_GAIN)
            best_buckets = simd.where(gains > top_gains + tolerance, bucket, best_buckets)
            top_gains = simd.maximum(gains, top_gains)
        lane = trailing_zeros(simd.bits(top_gains >= simd.largest(top_gains) - tolerance))
        cut = buckets.last_codes(simd.convert(best_buckets, np.int32))[lane]
        left = criterion.counts_before(LANES * (best_buckets[lane] + 1) + lane)
        return Cut(top_gains[lane], first_lane + lane, int64(cut), left)

    @subroutine
    def find_open_buckets(
        self, criterion: Any, counts: ClassCounts, buckets: Buckets, n_buckets: int, best_gain: float
    ) -> int:
        """Fill `open_buckets`. Returns a bit for each lane that has one."""
        enough = max(best_gain - 2 * criterion.tolerance(counts), -1.0)
        mode_buckets, found = simd.convert(buckets.find(buckets.modes), np.int64), simd.splat(0, LANES)
        for first in range(0, MAX_BUCKETS, 64):
            words = simd.splat(0, LANES)
            for bucket in range(first, min(first + 64, n_buckets)):
                is_open = criterion.may_gain(counts, bucket, enough) & (mode_buckets != bucket)
                words |= simd.where(is_open, simd.splat(1 << (bucket & 63), LANES), 0)
            simd.store(self.open_buckets, LANES * (first // 64), words)
            found |= words
        return simd.bits((found != 0) & (buckets.shifts > 0))

    @subroutine
    def are_open(self, first: int, lane: int) -> Vector:
        """Whether each of eight entries is in an open bucket of a lane."""
        words = simd.gather(self.open_buckets, simd.convert(lane_indices() * LANES + lane, np.uint32))
        buckets = TileLane(self.slots, lane).eight_from(first) >> 2 & MAX_BUCKETS - 1
        return are_among(buckets, simd.reinterpret(words, np.int32))

    @subroutine
    def slot_at(self, row: int, lane: int) -> int:
        return int64(self.slots[uint64(LANES * row + lane)]) & N_SLOTS - 1
