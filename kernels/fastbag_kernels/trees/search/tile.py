"""A node's codes in four columns, side by side."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Int32s, uint64
from ...compiler.simd import Vector
from ..bag import PADDING, Bag
from ..criteria import Summary
from ..lanes import LANES


class Tile(NamedTuple):
    codes: Int32s

    @classmethod
    def allocate(cls, capacity: int) -> "Tile":
        return cls(scratch(LANES * (capacity + PADDING), np.int32, zeros=False))

    @subroutine
    def row(self, row: int) -> Vector:
        return simd.load(self.codes, LANES * row, LANES)

    @subroutine
    def keep_copies(
        self, node: Summary, bag: Bag, counts: Int32s, n_copies: int, lowest: Vector, highest: Vector
    ) -> tuple[Vector, Vector]:
        """Merge codes at each end until no cut leaves a side under `n_copies`. Returns the new range.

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
            simd.store(self.codes, LANES * i, simd.minimum(simd.maximum(self.row(i), lowest), highest))
        return lowest, highest
