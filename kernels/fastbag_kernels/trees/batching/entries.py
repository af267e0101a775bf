"""Moves the entries of a node, eight at a time."""

from typing import Any

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.dtypes import Array, Int32s, int64
from ...compiler.machine import ones_in, trailing_zeros
from ...compiler.simd import Vector

PADDING = 32  # Loops read this many entries past the end of a node.

# For each byte, the numbers of its bits that are set, and then of the others.
_SET_BITS = np.array([sorted(range(8), key=lambda bit: ~byte >> bit & 1) for byte in range(256)], np.int32)


@subroutine
def eight_lanes() -> Vector:
    return simd.convert(simd.lanes((0, 1, 2, 3, 4, 5, 6, 7)), np.int32)


@subroutine
def chosen_first(chosen: int) -> Vector:
    """The numbers of eight lanes, starting with those whose bits are set."""
    return simd.load(_SET_BITS, 8 * chosen, 8)


@subroutine
def append_chosen(entries: Array, stop: int, eight: Vector, chosen: int) -> int:
    """Append the lanes whose bits are set, and overwrite the rest of eight places. Returns the new `stop`."""
    simd.store(entries, stop, simd.permute(eight, chosen_first(chosen)))
    return stop + ones_in(chosen)


@subroutine
def copy_padded(source: Int32s, n_entries: int, target: Int32s, size: int) -> None:
    """Copy a node's entries, and fill up at least `size` places with its first."""
    for first in range(0, size, 8):
        are_inside = eight_lanes() < n_entries - first
        simd.store(target, first, simd.where(are_inside, simd.load(source, first, 8), source[0]))


@subroutine
def partition(entries: Int32s, n_entries: int, column: Any, cut: int, rights: Int32s) -> tuple[int, int, int]:
    """Put the entries with codes up to `cut` first. Returns their number, and the entries next to the cut.

    `column.eight_from` gives the entries' codes, and `rights` is scratch.
    """
    following, n_left, n_right = simd.load(entries, n_entries, 8), 0, 0
    # An offset is negative on the left. Read as unsigned, the largest and the smallest are next to the cut.
    largest, smallest = simd.splat(np.uint32(0), 8), simd.splat(np.uint32(2**32 - 1), 8)
    below = above = following
    for first in range(0, n_entries, 8):
        eight, are_inside = simd.load(entries, first, 8), eight_lanes() < n_entries - first
        offsets = column.eight_from(first) - (cut + 1)
        unsigned = simd.reinterpret(offsets, np.uint32)
        is_below, is_above = are_inside & (unsigned > largest), are_inside & (unsigned < smallest)
        largest, below = simd.where(is_below, unsigned, largest), simd.where(is_below, eight, below)
        smallest, above = simd.where(is_above, unsigned, smallest), simd.where(is_above, eight, above)
        inside, go_left = simd.bits(are_inside), simd.bits(offsets < 0)
        n_left = append_chosen(entries, n_left, eight, inside & go_left)
        n_right = append_chosen(rights, n_right, eight, inside & ~go_left)
    for first in range(0, n_right, 8):
        simd.store(entries, n_left + first, simd.load(rights, first, 8))
    simd.store(entries, n_entries, following)  # Whole vectors have overwritten these.
    nearest_left = trailing_zeros(simd.bits(largest == simd.largest(largest)))
    nearest_right = trailing_zeros(simd.bits(smallest == simd.smallest(smallest)))
    return n_left, int64(below[nearest_left]), int64(above[nearest_right])
