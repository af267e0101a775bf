"""The rows that one tree is grown on, and how a split divides them."""

from typing import NamedTuple

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import Array, Floats, Int32s, int64, uint64
from .sorting import LOW_HALF

PADDING = 16  # Vectors read past the end of a node.


class Sample(NamedTuple):
    """What a tree learns from. All but `features` have one entry a row of the data."""

    order: Int32s  # The rows, sorted by class where the criterion needs that.
    targets: Floats
    counts: Int32s
    weights: Floats  # Empty when there are none.
    features: Array  # Those that the tree may use.


class Bag(NamedTuple):
    """Rows with a positive count and weight. A node is a range of them, in one of two halves.

    Children go to the other half, the right one reversed, so a run of one class stays a run.
    """

    rows: Array
    targets: Floats
    weights: Floats  # Count times weight.

    @classmethod
    def allocate(cls, capacity: int) -> "Bag":
        size = 2 * (capacity + PADDING)
        return cls(np.zeros(size, np.uint32), np.zeros(size), np.zeros(size))

    @subroutine
    def fill(self, sample: Sample) -> int:
        """Put the root's rows at the start. Returns how many there are."""
        n_rows = 0
        for i in range(len(sample.order)):
            row = uint64(sample.order[i])
            weight = sample.counts[row] * (sample.weights[row] if len(sample.weights) else 1.0)
            place = uint64(n_rows)
            self.rows[place], self.targets[place], self.weights[place] = row, sample.targets[row], weight
            n_rows += weight > 0
        return n_rows

    @subroutine
    def row(self, position: int) -> int:
        return int64(self.rows[uint64(position)])

    @subroutine
    def count_copies(self, sample: Sample, start: int, stop: int) -> int:
        copies = 0
        for position in range(start, stop):
            copies += sample.counts[uint64(self.row(position))]
        return copies

    @subroutine
    def total_weight(self, start: int, stop: int) -> float:
        weight = 0.0
        for position in range(start, stop):
            weight += self.weights[uint64(position)]
        return weight

    @subroutine
    def partition(self, start: int, stop: int, codes: Array, column: int, cut: int) -> tuple[int, int, int]:
        """Send rows with codes up to `cut` left.

        Returns where the children start, and in one word the rows next to the cut: left in the high half.
        """
        half = len(self.rows) // 2
        first = start + half if start < half else start - half
        middle = first
        # As unsigned distances above the cut, the right's lowest code is least and the left's highest most.
        nearest_left, nearest_right = uint64(0), uint64(2**64 - 1)
        for position in range(start, stop):
            row = self.row(position)
            distance = int64(codes[uint64(row), uint64(column)]) - cut - 1
            word = uint64(distance << 32 | row)
            nearest_left, nearest_right = max(nearest_left, word), min(nearest_right, word)
            goes_left = distance >> 63  # All ones, or zero.
            place = uint64(middle + (stop - 1 - position & ~goes_left))
            middle -= goes_left
            self.rows[place] = row
            self.targets[place] = self.targets[uint64(position)]
            self.weights[place] = self.weights[uint64(position)]
        return first, middle, int64(nearest_left) << 32 | int64(nearest_right) & LOW_HALF
