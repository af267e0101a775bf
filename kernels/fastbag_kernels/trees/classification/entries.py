"""The entries that stand for the rows of a bag.

An entry is an int32. Its low byte holds a row's class and count. The rest says where the row's codes start, in
units of 8 bytes. A row has several entries if its count is too large for one.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.dtypes import Int32s, int64
from ..bag import TreeSample
from ..batching.entries import append_chosen
from ..lanes import LANES, lane_indices

UNIT_BITS = 3
MAX_BYTES = 2 ** (24 + UNIT_BITS)  # Of all the rows' codes.


class ClassCounts(NamedTuple):
    total: int
    classes: int  # The count of the second of two classes, or a bit for each of several that is present.


class Cut(NamedTuple):
    """A `Split`, with the counts to its left. For several classes, only their total is known."""

    gain: float
    lane: int
    cut: int
    left: ClassCounts


@subroutine
def start_of(entry: int) -> int:
    """Where the codes of an entry's row start."""
    return int64(np.uint32(entry) >> 8) << UNIT_BITS


@subroutine
def fill_entries(criterion: Any, sample: TreeSample, width_bits: int, entries: Int32s) -> int:
    """List the bag, and return the number of entries."""
    n_rows, n_entries = len(sample.order) - LANES, 0
    for first in range(0, n_rows, LANES):
        rows = simd.load(sample.order, first, LANES)
        counts = simd.where(lane_indices() < n_rows - first, simd.gather(sample.counts, rows), 0)
        classes = simd.convert(simd.load(sample.targets, first, LANES), np.int32)
        starts = simd.reinterpret(rows, np.int32) << 8 + width_bits - UNIT_BITS
        while True:
            some = simd.minimum(counts, criterion.max_count)
            four = starts | criterion.low_bytes(classes, some)
            eight = simd.shuffle(four, four, (0, 1, 2, 3, 4, 5, 6, 7))
            n_entries = append_chosen(entries, n_entries, eight, simd.bits(some > 0))
            counts -= some
            if not simd.bits(counts > 0):
                break
    return n_entries
