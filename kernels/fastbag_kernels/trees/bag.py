"""The rows that one tree is grown on, and how a split divides them."""

from typing import NamedTuple

import numpy as np

from ..compiler import scratch, simd, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, int64, uint64
from ..compiler.machine import ones_in
from ..compiler.simd import Vector
from .lanes import LANES, numbered, sifted
from .sorting import LOW_HALF

PADDING = 16  # Vectors read past the end of a node.


class Sample(NamedTuple):
    """What a tree learns from."""

    order: Array  # The rows, sorted by class where the criterion needs that. Padded to whole vectors.
    targets: Floats  # In that order, and padded likewise.
    counts: Int32s
    weights: Floats  # Empty when there are none.
    features: Array  # Those that the tree may use.
    ranks: Int32s  # Of categories, in a member of an ensemble. See `Codes.gather`.


class Bag(NamedTuple):
    """Rows with a positive count and weight. A node is a range of them, in one of two halves.

    Children go to the other half, the right one reversed, so a run of one class stays a run.
    """

    rows: Array
    targets: Floats
    weights: Floats  # Count times weight.
    codes: Int32s  # For each row of the node being divided, in the column that is cut.

    @classmethod
    def allocate(cls, capacity: int) -> "Bag":
        size = 2 * (capacity + PADDING)
        return cls(scratch(size, np.uint32), scratch(size), scratch(size), scratch(size // 2, np.int32))

    @subroutine
    def fill(self, sample: Sample) -> tuple[int, int]:
        """Returns the range of the root."""
        n_rows, n_kept = len(sample.counts), 0
        for i in range(0, n_rows, LANES):
            rows = simd.load(sample.order, i, LANES)
            weights = simd.convert(simd.gather(sample.counts, rows), np.float64)
            if len(sample.weights):
                weights *= simd.gather(sample.weights, rows)
            kept = simd.bits((weights > 0.0) & (numbered() < n_rows - i))
            targets = simd.load(sample.targets, i, LANES)
            self._put(len(self.codes) + n_kept, simd.convert(rows, np.uint64), targets, weights, kept)
            n_kept += ones_in(kept)
        return len(self.codes), len(self.codes) + n_kept

    @subroutine
    def _put(self, place: int, rows: Vector, targets: Vector, weights: Vector, chosen: int) -> None:
        """Write four rows: those whose bits are set in `chosen`, then the others in reverse."""
        simd.store(self.rows, place, sifted(rows, chosen))
        simd.store(self.targets, place, simd.reinterpret(sifted(targets, chosen), np.float64))
        simd.store(self.weights, place, simd.reinterpret(sifted(weights, chosen), np.float64))

    @subroutine
    def row(self, position: int) -> int:
        return int64(self.rows[uint64(position)])

    @subroutine
    def half_of(self, position: int) -> int:
        """The start of the half that holds `position`."""
        return len(self.codes) if position >= len(self.codes) else 0

    @subroutine
    def count_copies(self, sample: Sample, start: int, stop: int) -> int:
        copies = 0
        for position in range(start, stop):
            copies += sample.counts[uint64(self.row(position))]
        return copies

    @subroutine
    def divide(self, start: int, stop: int, cut: int) -> tuple[int, int, int]:
        """Move the rows with `codes` up to `cut` left, and the others right.

        Returns where each child starts, and in one word the rows next to the cut: left in the high half.
        """
        first = start + len(self.codes) - 2 * self.half_of(start)
        middle, position = first, start
        # A side is a code less the first on the right. Unsigned, the least and the most are next to the cut.
        nearest_left, nearest_right = uint64(0), uint64(2**64 - 1)

        # Each vector is written to both ends of the gap between the children, while there is room for two.
        if stop - position >= 2 * LANES:
            lefts, rights = simd.splat(nearest_left, LANES), simd.splat(nearest_right, LANES)
            sides = simd.load(self.codes, 0, LANES) - (cut + 1)
            while stop - position >= 2 * LANES:
                words = simd.convert(sides, np.uint64) << 32 | simd.convert(
                    simd.load(self.rows, position, LANES), np.uint64
                )
                lefts, rights = simd.maximum(lefts, words), simd.minimum(rights, words)
                chosen = simd.bits(sides < 0)
                targets, weights = (
                    simd.load(self.targets, position, LANES),
                    simd.load(self.weights, position, LANES),
                )
                position += LANES
                sides = simd.load(self.codes, position - start, LANES) - (cut + 1)
                self._put(middle, words, targets, weights, chosen)
                self._put(middle + stop - position, words, targets, weights, chosen)
                middle += ones_in(chosen)
            nearest_left, nearest_right = simd.largest(lefts), simd.smallest(rights)

        while position < stop:
            row, side = self.row(position), int64(self.codes[uint64(position - start)]) - (cut + 1)
            target, weight = self.targets[uint64(position)], self.weights[uint64(position)]
            word = uint64(side << 32 | row)
            nearest_left, nearest_right = max(nearest_left, word), min(nearest_right, word)
            position += 1
            goes_left = side >> 63  # All ones, or zero.
            place = uint64(middle + (stop - position & ~goes_left))
            middle -= goes_left
            self.rows[place], self.targets[place], self.weights[place] = row, target, weight
        return first, middle, int64(nearest_left) << 32 | int64(nearest_right) & LOW_HALF
