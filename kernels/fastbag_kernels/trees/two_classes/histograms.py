"""Counts the classes of a large node in the buckets of four columns at once."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ...compiler.machine import trailing_zeros
from ...compiler.simd import Vector
from ..lanes import LANES, MAX_BUCKETS, NO_GAIN, WIDE, four_from, lane_indices, repeated, zeros
from ..search.buckets import shifts_to_fit
from ..sorting import LOW_HALF
from .codes import MAX_CODE
from .entries import ClassCounts
from .tile import Tile, allocate_tile, read_lane

ENTRIES_PER_BUCKET, MIN_BUCKETS = 6, 32
ENTRIES_PER_CODE = 2  # With this many, each code of a column has its own bucket.
# An addition waits for the last one to its cell, so with this many entries a bucket, four histograms take turns.
ENTRIES_FOR_COPIES = 8
N_SLOTS = LANES * MAX_BUCKETS

# A cell holds the count of the second class above the total. This is what an entry adds, by its low byte.
_COUNTS = np.arange(256).astype(np.int8).astype(np.int64)
_CELLS = _COUNTS.clip(0) << 32 | abs(_COUNTS)


@subroutine
def cell_of(entry: int) -> int:
    return _CELLS[uint64(entry & 255)]


@subroutine
def counts_of(cell: int) -> ClassCounts:
    return ClassCounts(cell & LOW_HALF, cell >> 32)


@subroutine
def _unpack(cells: Vector) -> tuple[Vector, Vector]:
    """The totals and the counts of the second class, as floats."""
    halves = simd.reinterpret(cells, np.int32)
    totals, seconds = simd.shuffle(halves, halves, (0, 2, 4, 6)), simd.shuffle(halves, halves, (1, 3, 5, 7))
    return simd.convert(totals, np.float64), simd.convert(seconds, np.float64)


@subroutine
def _gains(counts: ClassCounts, totals: Vector, seconds: Vector) -> tuple[Vector, Vector]:
    """The numerators and denominators of `ClassCounts.gain`."""
    excess = seconds * counts.total - totals * counts.second
    return excess * excess, totals * (counts.total - totals)


class Cut(NamedTuple):
    """A `Split`, with the counts to its left."""

    gain: float
    lane: int
    cut: int
    left: ClassCounts


class Buckets(NamedTuple):
    """In each lane, ranges of codes of equal width. The one that holds the mode is cut in three.

    Its middle part then has one code, and so its many entries never need to be sorted.
    """

    lowest: Vector
    shifts: Vector  # A bucket has 2 ** shift codes.
    modes: Vector  # Above all the codes, if no bucket is cut.

    @subroutine
    def find(self, codes: Vector) -> Vector:
        plain = codes - self.lowest >> self.shifts
        return simd.where(codes > self.modes, plain + 2, simd.where(codes == self.modes, plain + 1, plain))

    @subroutine
    def last_codes(self, buckets: Vector) -> Vector:
        past_mode = buckets - self.find(self.modes)
        edges = self.lowest + (simd.where(past_mode > 0, buckets - 1, buckets + 1) << self.shifts) - 1
        return simd.where((past_mode == -1) | (past_mode == 0), self.modes + past_mode, edges)

    @subroutine
    def for_four_rows(self) -> "Buckets":
        lowest, shifts = simd.convert(self.lowest, np.uint16), simd.convert(self.shifts, np.uint16)
        return Buckets(repeated(lowest), repeated(shifts), repeated(simd.convert(self.modes, np.uint16)))


@subroutine
def fit_buckets(n_entries: int, lowest: Vector, highest: Vector, modes: Vector) -> Buckets:
    most = min(max(n_entries // ENTRIES_PER_BUCKET, MIN_BUCKETS), MAX_BUCKETS)
    is_exact = highest - lowest < min(n_entries // ENTRIES_PER_CODE, MAX_BUCKETS)
    shifts = simd.where(is_exact, 0, shifts_to_fit(highest - lowest, most - 2))
    has_mode = (shifts > 0) & (lowest <= modes) & (modes <= highest)
    return Buckets(lowest, shifts, simd.where(has_mode, modes, MAX_CODE + 1))


class Histograms(NamedTuple):
    """A slot is `4 * bucket + lane`."""

    slots: Array  # For each code in the tile, its slot in one of the four histograms.
    cells: Ints  # For each of those. Zero between uses.
    before: Ints  # For each slot, the sum of the cells before it.
    open_buckets: (
        Ints  # Four words for each lane, with a bit for each bucket whose inside may hold the best cut.
    )

    @classmethod
    def allocate(cls, capacity: int) -> "Histograms":
        cells, before = scratch(4 * N_SLOTS, np.int64), scratch(N_SLOTS + LANES, np.int64)
        return cls(allocate_tile(capacity), cells, before, scratch(WIDE, np.int64))

    @subroutine
    def fill(self, tile: Tile, entries: Int32s, buckets: Buckets, n_buckets: int, n_lanes: int) -> None:
        """Add up the entries, and leave the sums in `before`."""
        n_copies = 4 if len(entries) >= ENTRIES_FOR_COPIES * n_buckets else 1
        self._write_slots(tile, len(entries), buckets, N_SLOTS if n_copies > 1 else 0)
        if n_lanes > 2:
            self._add_entries(entries, 4)
        else:
            self._add_entries(entries, 2)
        sums = nothing = simd.splat(0, LANES)
        for slot in range(0, LANES * n_buckets, LANES):
            for copy in range(n_copies):
                sums += simd.load(self.cells, copy * N_SLOTS + slot, LANES)
                simd.store(self.cells, copy * N_SLOTS + slot, nothing)
            simd.store(self.before, slot + LANES, sums)

    @subroutine
    def _write_slots(self, tile: Tile, n_entries: int, buckets: Buckets, copy_step: int) -> None:
        lanes, wide = simd.convert(lane_indices(), np.uint16), buckets.for_four_rows()
        copies = simd.shuffle(lanes, lanes, (0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3))
        first_slots, is_exact = repeated(lanes) + copies * copy_step, not simd.bits(buckets.shifts > 0)
        for place in range(0, LANES * n_entries, WIDE):
            codes = simd.load(tile.codes, place, WIDE)
            numbers = codes - wide.lowest if is_exact else wide.find(codes)
            simd.store(self.slots, place, numbers * LANES + first_slots)

    @subroutine
    def _add_entries(self, entries: Int32s, n_lanes: int) -> None:
        """`n_lanes` must be a constant. Two entries are read before either is added, so that no load waits."""
        for row in range(0, len(entries) - 1, 2):
            one, other = four_from(self.slots, LANES * row), four_from(self.slots, LANES * (row + 1))
            one_cell, other_cell = cell_of(entries[uint64(row)]), cell_of(entries[uint64(row + 1)])
            self._add(one, one_cell, n_lanes)
            self._add(other, other_cell, n_lanes)
        if len(entries) & 1:
            last = len(entries) - 1
            self._add(four_from(self.slots, LANES * last), cell_of(entries[uint64(last)]), n_lanes)

    @subroutine
    def _add(self, slots: tuple[int, int, int, int], cell: int, n_lanes: int) -> None:
        self.cells[uint64(slots[0])] += cell
        self.cells[uint64(slots[1])] += cell
        if n_lanes > 2:
            self.cells[uint64(slots[2])] += cell
            self.cells[uint64(slots[3])] += cell

    @subroutine
    def best_edge(
        self, counts: ClassCounts, buckets: Buckets, n_buckets: int, first_lane: int, min_leaf: int
    ) -> Cut:
        """The best cut between two buckets."""
        top_gains, best_buckets, tolerance = zeros() + NO_GAIN, simd.splat(0, LANES), counts.tolerance()
        for bucket in range(n_buckets - 1):
            totals, seconds = _unpack(simd.load(self.before, LANES * (bucket + 1), LANES))
            numerators, denominators = _gains(counts, totals, seconds)
            is_allowed = simd.minimum(totals, counts.total - totals) >= min_leaf
            gains = simd.where(is_allowed, numerators / denominators, NO_GAIN)
            best_buckets = simd.where(gains > top_gains + tolerance, bucket, best_buckets)
            top_gains = simd.maximum(gains, top_gains)
        lane = trailing_zeros(simd.bits(top_gains >= simd.largest(top_gains) - tolerance))
        cut = buckets.last_codes(simd.convert(best_buckets, np.int32))[lane]
        left = counts_of(self.before[uint64(LANES * (best_buckets[lane] + 1) + lane)])
        return Cut(top_gains[lane], first_lane + lane, int64(cut), left)

    @subroutine
    def find_open_buckets(
        self, counts: ClassCounts, buckets: Buckets, n_buckets: int, best_gain: float
    ) -> int:
        """Fill `open_buckets`. Returns a bit for each lane that has one.

        The gain is convex, so inside a bucket it is at most what it would be if one class came before the other.
        """
        enough = max(best_gain - 2 * counts.tolerance(), -1.0)
        mode_buckets = simd.convert(buckets.find(buckets.modes), np.int64)
        totals, seconds, found = zeros(), zeros(), simd.splat(0, LANES)
        for first in range(0, MAX_BUCKETS, 64):
            words = simd.splat(0, LANES)
            for bucket in range(first, min(first + 64, n_buckets)):
                next_totals, next_seconds = _unpack(simd.load(self.before, LANES * (bucket + 1), LANES))
                inside = next_seconds - seconds
                seconds_first = _gains(counts, totals + inside, next_seconds)
                seconds_last = _gains(counts, next_totals - inside, seconds)
                may_win = (seconds_first[0] > enough * seconds_first[1]) | (
                    seconds_last[0] > enough * seconds_last[1]
                )
                has_cuts = (next_totals > totals + 1.0) & (mode_buckets != bucket)
                words |= simd.where(may_win & has_cuts, simd.splat(1 << (bucket & 63), LANES), 0)
                totals, seconds = next_totals, next_seconds
            simd.store(self.open_buckets, LANES * (first // 64), words)
            found |= words
        return simd.bits((found != 0) & (buckets.shifts > 0))

    @subroutine
    def are_open(self, first: int, lane: int) -> Vector:
        """Whether each of eight entries is in an open bucket of a lane."""
        words = simd.gather(self.open_buckets, simd.convert(lane_indices() * LANES + lane, np.uint32))
        buckets = read_lane(self.slots, first, lane) >> 2 & MAX_BUCKETS - 1
        own_words = simd.permute(simd.reinterpret(words, np.int32), buckets >> 5)
        return own_words << 31 - (buckets & 31) < 0

    @subroutine
    def slot_at(self, row: int, lane: int) -> int:
        return int64(self.slots[uint64(LANES * row + lane)]) & N_SLOTS - 1
