"""Sums the moments of a large node's rows in the buckets of all the columns that it tries.

Four lanes form a group, whose cells lie side by side for each bucket. Rows can also be taken out again, which turns
a node's histograms into those of its larger child at the cost of the smaller one.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Floats, Int32s, int64, uint64
from ...compiler.machine import tail
from ...compiler.simd import Vector
from ...sampling.streams import Word
from ..batching.entries import eight_lanes
from ..buckets import ENTRIES_PER_CODE, MIN_BUCKETS, Buckets, buckets_for
from ..lanes import LANES, MAX_BUCKETS, four_from, zeros
from .codes import CHUNK, RowCodes, lanes_of_chunk
from .pending import GrowingTree
from .samples import Summary

MAX_SHIFT = 30
BLOCK_ROWS = 64  # Rows that stay in the cache while all their columns are read.
CELL, BUCKET = 4, 4 * LANES  # The doubles in a cell, and in the cells of a group's bucket.


@subroutine
def _step_for(n_lanes: int) -> int:
    """From one row's slots to the next's."""
    return n_lanes + 2 * CHUNK - 1 & -CHUNK


class Histograms(NamedTuple):
    selection: Int32s
    # For each lane:
    columns: Int32s
    lowest: Int32s
    highest: Int32s
    shifts: Int32s
    modes: Int32s
    starts: Int32s  # Of its first cell.
    cells: Floats
    # For each row of a block:
    moments: Floats
    slots: Int32s  # In each lane, the start of its cell.

    @classmethod
    def allocate(cls, n_rows: int, n_chunks: int, n_tried: int) -> "Histograms":
        columns, lowest, highest, shifts, modes, starts = (
            scratch(CHUNK * (n_chunks + 2), np.int32) for _ in range(6)
        )
        n_buckets = min(max(n_rows // ENTRIES_PER_CODE, MIN_BUCKETS), MAX_BUCKETS)
        cells, n_block_rows = (
            scratch(CELL * (n_tried + CHUNK) * n_buckets, zeros=False),
            min(n_rows, BLOCK_ROWS),
        )
        slots = scratch(n_block_rows * (n_tried + 2 * CHUNK), np.int32, zeros=False)
        by_row = scratch(CELL * (n_block_rows + LANES)), slots
        return cls(
            scratch(n_chunks, np.int32), columns, lowest, highest, shifts, modes, starts, cells, *by_row
        )

    @subroutine
    def four_lanes(self, lane: int) -> Buckets:
        lowest, shifts = simd.load(self.lowest, lane, LANES), simd.load(self.shifts, lane, LANES)
        return Buckets(lowest, shifts, simd.load(self.modes, lane, LANES))

    @subroutine
    def _eight_lanes(self, lane: int) -> Buckets:
        lowest, shifts = simd.load(self.lowest, lane, CHUNK), simd.load(self.shifts, lane, CHUNK)
        return Buckets(lowest, shifts, simd.load(self.modes, lane, CHUNK))

    @subroutine
    def one_lane(self, lane: int) -> Buckets:
        """Eight times over."""
        lowest, shifts = simd.splat(self.lowest[lane], CHUNK), simd.splat(self.shifts[lane], CHUNK)
        return Buckets(lowest, shifts, simd.splat(self.modes[lane], CHUNK))

    @subroutine
    def count_buckets(self, lane: int) -> int:
        """In each lane of this one's group."""
        first = lane & -LANES
        return int64(self.starts[first + LANES] - self.starts[first]) // BUCKET

    @subroutine
    def cell(self, lane: int, bucket: int) -> Vector:
        return simd.load(self.cells, self.starts[uint64(lane)] + BUCKET * bucket, CELL)

    @subroutine
    def start(self, tree: GrowingTree, rows: Int32s, n_rows: int, key: Word) -> int:
        """Choose a node's columns, and give them empty buckets. Returns the number of lanes."""
        codes = tree.codes
        self._find_ranges(tree, rows, n_rows)
        tree.sampler.keep_drawn(codes, tree.features, key, tree.rules.max_features, self.selection)
        n_lanes = codes.give_lanes(self.selection, self.columns, 0)
        for lane in range(n_lanes):
            column = uint64(self.columns[lane])
            self.lowest[lane], self.highest[lane] = self.lowest[column], self.highest[column]
            self.modes[lane] = codes.values[uint64(codes.start_of(codes.n_rows)) + column]
        simd.store(self.lowest, n_lanes, simd.splat(0, LANES))
        simd.store(self.highest, n_lanes, simd.splat(0, LANES))
        n_cells = 0
        for lane in range(0, n_lanes, LANES):
            (lowest, _, modes), highest = self.four_lanes(lane), simd.load(self.highest, lane, LANES)
            buckets = buckets_for(n_rows, lowest, highest, modes)
            simd.store(self.shifts, lane, buckets.shifts)
            simd.store(self.modes, lane, buckets.modes)
            simd.store(self.starts, lane, eight_lanes() * CELL + n_cells)
            n_cells += BUCKET * (int64(simd.largest(buckets.find(highest))) + 1)
            self.starts[lane + LANES] = n_cells
        # The spare lanes of the last group get any codes or none, so they have one bucket for all.
        simd.store(self.shifts, n_lanes, simd.splat(MAX_SHIFT, LANES))
        simd.store(self.modes, n_lanes, simd.splat(1 << MAX_SHIFT, LANES))
        for row in range(min(n_rows, BLOCK_ROWS)):
            simd.store(self.slots, row * _step_for(n_lanes) + n_lanes, simd.load(self.starts, n_lanes, LANES))
        for place in range(0, n_cells, BUCKET):
            simd.store(self.cells, place, simd.splat(0.0, BUCKET))
        return n_lanes

    @subroutine
    def _find_ranges(self, tree: GrowingTree, rows: Int32s, n_rows: int) -> None:
        """Leave each column's range in the lane of its own number, and select those that are worth trying."""
        codes = tree.codes
        for first in range(0, n_rows, BLOCK_ROWS):
            codes.prefetch(rows, first + BLOCK_ROWS, BLOCK_ROWS, n_rows)
            for chunk in range(codes.n_chunks):
                lowest, highest = codes.find_ranges(tail(rows, first), min(n_rows - first, BLOCK_ROWS), chunk)
                if first:
                    lowest = simd.minimum(lowest, simd.load(self.lowest, CHUNK * chunk, CHUNK))
                    highest = simd.maximum(highest, simd.load(self.highest, CHUNK * chunk, CHUNK))
                simd.store(self.lowest, CHUNK * chunk, lowest)
                simd.store(self.highest, CHUNK * chunk, highest)
                self.selection[chunk] = codes.worth_trying(chunk, lowest, highest)

    @subroutine
    def add(
        self, tree: GrowingTree, rows: Int32s, n_rows: int, summary: Summary, sign: float, n_lanes: int
    ) -> Vector:
        """Add the moments of some rows about the mean of `summary`, times `sign`. Returns their sum."""
        sums, step = zeros(), _step_for(n_lanes)
        for first in range(0, n_rows, BLOCK_ROWS):
            block, n_in_block = tail(rows, first), min(n_rows - first, BLOCK_ROWS)
            tree.codes.prefetch(rows, first + BLOCK_ROWS, BLOCK_ROWS, n_rows)
            sums += tree.samples.write_moments(block, n_in_block, summary, sign, self.moments)
            for chunk in range(tree.codes.n_chunks):
                if self.selection[chunk] & 255:
                    self._write_slots(tree.codes, block, n_in_block, chunk, step)
            for row in range(n_in_block):
                moments, slots = simd.load(self.moments, CELL * row, CELL), tail(self.slots, row * step)
                for lane in range(0, n_lanes, LANES):
                    self._add_to(four_from(slots, lane), moments)
        return sums

    @subroutine
    def _write_slots(self, codes: RowCodes, rows: Int32s, n_rows: int, chunk: int, step: int) -> None:
        """Fill the lanes of a chunk, and a few more, which the next chunk overwrites."""
        lane, picks = lanes_of_chunk(self.selection, chunk)
        buckets, starts = self._eight_lanes(lane), simd.load(self.starts, lane, CHUNK)
        has_wide_buckets = simd.bits(buckets.shifts > 0)
        for row in range(n_rows):
            own = simd.permute(codes.chunk_of(rows[uint64(row)], chunk), picks)
            numbers = buckets.find(own) if has_wide_buckets else own - buckets.lowest
            simd.store(self.slots, row * step + lane, numbers * BUCKET + starts)

    @subroutine
    def _add_to(self, slots: tuple[int, int, int, int], moments: Vector) -> None:
        for slot in slots:
            simd.store(self.cells, slot, simd.load(self.cells, slot, CELL) + moments)
