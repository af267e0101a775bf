"""A node's codes in four columns, side by side."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Int32s, uint64
from ...compiler.simd import Vector
from ..bag import PADDING, Bag
from ..criteria import Summary
from ..lanes import LANES, WIDE


class Tile(NamedTuple):
    codes: Int32s

    @classmethod
    def allocate(cls, capacity: int) -> "Tile":
        return cls(scratch(LANES * (capacity + PADDING), np.int32, zeros=False))

    @subroutine
    def row(self, row: int) -> Vector:
        return simd.load(self.codes, LANES * row, LANES)

    @subroutine
    def copy_lane(self, n_rows: int, lane: int, out: Int32s) -> None:
        for row in range(0, n_rows, 4):
            codes = simd.load(self.codes, LANES * row + lane, WIDE)
            simd.store(out, row, simd.shuffle(codes, codes, (0, 4, 8, 12)))

    @subroutine
    def keep_copies(
        self,
        node: Summary,
        bag: Bag,
        counts: Int32s,
        n_copies: int,
        lowest: Vector,
        highest: Vector,
        out: "Tile",
    ) -> tuple[Vector, Vector]:
        """Copy to `out`, merging codes at each end until no cut leaves under `n_copies`. Returns the range.

        Only for weighted rows. Without weights, a side's weight is its number of copies.
        """
        n_rows = node.stop - node.start
        # Bit by bit, the longest distance from each end within which there are still too few copies.
        low = high = lowest - lowest
        step = 1
        while 2 * step <= simd.largest(highest - lowest):
            step *= 2
        while step > 0:
            n_low = n_high = lowest - lowest
            for i in range(n_rows):
                count = counts[uint64(bag.row(node.start + i))]
                n_low += simd.where(self.row(i) - lowest < low + step, count, 0)
                n_high += simd.where(highest - self.row(i) < high + step, count, 0)
            low = simd.where(n_low < n_copies, low + step, low)
            high = simd.where(n_high < n_copies, high + step, high)
            step //= 2
        lowest, highest = lowest + low, simd.maximum(highest - high, lowest + low)
        for i in range(n_rows):
            simd.store(out.codes, LANES * i, simd.minimum(simd.maximum(self.row(i), lowest), highest))
        return lowest, highest
