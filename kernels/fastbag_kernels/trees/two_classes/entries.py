"""The entries that stand for the rows of a bag, and the counts of the classes among them.

An entry is an int32. Its low byte is a row's count, which is negative in the first class. The rest says where the
row's codes start, in units of 8 bytes.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.dtypes import Int32s, int64
from ...compiler.machine import ones_in
from ...compiler.simd import Vector
from ..bag import TreeSample
from ..lanes import LANES, lane_indices

UNIT_BITS = 3
MAX_BYTES = 2 ** (24 + UNIT_BITS)  # Of all the rows' codes.
MAX_COUNT = 127
PADDING = 32  # Loops read this many entries past the end of a node.

# For each byte, the numbers of its bits that are set, and then of the others.
_SET_BITS = np.array([sorted(range(8), key=lambda bit: ~byte >> bit & 1) for byte in range(256)], np.int32)


class ClassCounts(NamedTuple):
    total: int
    second: int

    @subroutine
    def without(self, part: "ClassCounts") -> "ClassCounts":
        return ClassCounts(self.total - part.total, self.second - part.second)

    @subroutine
    def gain(self, left: "ClassCounts") -> float:
        """A split's decrease in the Gini index, times half the square of the node's total."""
        excess = np.float64(left.second * self.total - left.total * self.second)
        return excess * excess / np.float64(left.total * (self.total - left.total))

    @subroutine
    def tolerance(self) -> float:
        """Gains this close count as equal, as they do in `SquaredError`."""
        return 2.0**-42 * np.float64(self.second * (self.total - self.second))


@subroutine
def eight_lanes() -> Vector:
    return simd.convert(simd.lanes((0, 1, 2, 3, 4, 5, 6, 7)), np.int32)


@subroutine
def start_of(entry: int) -> int:
    """Where the codes of an entry's row start."""
    return int64(np.uint32(entry) >> 8) << UNIT_BITS


@subroutine
def append_chosen(entries: Int32s, stop: int, eight: Vector, chosen: int) -> int:
    """Append the lanes whose bits are set, and overwrite the rest of eight places. Returns the new `stop`."""
    simd.store(entries, stop, simd.permute(eight, simd.load(_SET_BITS, 8 * chosen, 8)))
    return stop + ones_in(chosen)


@subroutine
def fill_entries(sample: TreeSample, width_bits: int, entries: Int32s) -> tuple[int, ClassCounts]:
    """List the bag, and return the number of entries. Merged duplicates may have a count that needs several."""
    n_rows, n_entries = len(sample.order) - LANES, 0
    totals = seconds = simd.splat(np.int32(0), LANES)
    for first in range(0, n_rows, LANES):
        rows = simd.load(sample.order, first, LANES)
        counts = simd.where(lane_indices() < n_rows - first, simd.gather(sample.counts, rows), 0)
        are_second = simd.load(sample.targets, first, LANES) > 0.0
        totals += counts
        seconds += simd.where(are_second, counts, 0)
        starts = simd.reinterpret(rows, np.int32) << 8 + width_bits - UNIT_BITS
        while True:
            some = simd.minimum(counts, MAX_COUNT)
            four = starts | simd.where(are_second, some, 0 - some) & 255
            eight = simd.shuffle(four, four, (0, 1, 2, 3, 4, 5, 6, 7))
            n_entries = append_chosen(entries, n_entries, eight, simd.bits(some > 0))
            counts -= some
            if not simd.bits(counts > 0):
                break
    return n_entries, ClassCounts(int64(simd.total(totals)), int64(simd.total(seconds)))
