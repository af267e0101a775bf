"""A node's codes in four columns, side by side."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Int32s, uint64
from ...compiler.simd import Vector
from ..bag import PADDING, Bag
from ..criteria import NodeSummary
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
    def merge_small_ends(
        self,
        node: NodeSummary,
        bag: Bag,
        counts: Int32s,
        min_samples: int,
        lowest: Vector,
        highest: Vector,
        out: "Tile",
    ) -> tuple[Vector, Vector]:
        """Copy the codes to `out`, merging those at each end until every cut leaves `min_samples` on both sides.

        Returns the new range. Only weighted rows need this: without weights, a child's weight is its number of
        samples.
        """
        n_rows = node.stop - node.start
        # Find, bit by bit, the longest distance from each end that still holds too few samples.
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
            low = simd.where(n_low < min_samples, low + step, low)
            high = simd.where(n_high < min_samples, high + step, high)
            step //= 2
        lowest, highest = lowest + low, simd.maximum(highest - high, lowest + low)
        for i in range(n_rows):
            simd.store(out.codes, LANES * i, simd.minimum(simd.maximum(self.row(i), lowest), highest))
        return lowest, highest
