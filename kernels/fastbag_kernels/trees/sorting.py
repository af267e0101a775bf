"""Sorts words that hold a key in their high half and a position in their low half."""

from typing import NamedTuple

import numpy as np

from ..compiler import scratch, simd, subroutine
from ..compiler.dtypes import Int32s, Ints, int64, uint64
from ..compiler.machine import leading_zeros, local

LOW_HALF = 2**32 - 1
ROWS_TO_COUNT = 40  # Counting is faster up to this many words for each pass that a radix sort would take.
WIDEST_DIGIT = 11


class Sorter(NamedTuple):
    """Scratch for sorting."""

    spare: Ints
    offsets: Int32s

    @classmethod
    def allocate(cls, capacity: int) -> "Sorter":
        return cls(scratch(capacity + 8, np.int64, zeros=False), scratch(2**WIDEST_DIGIT, np.int32))

    @subroutine
    def sort(self, words: Ints, n_key_bits: int) -> None:
        """Sort in place. Positions must be increasing, and keys below 2 ** n_key_bits, at most 2 ** 31."""
        widest = min(64 - leading_zeros(len(words) | 64), WIDEST_DIGIT)
        n_passes = (n_key_bits + widest - 1) // widest
        if len(words) <= ROWS_TO_COUNT * n_passes:
            self._by_counting_smaller(words)
            return
        source, target = words, self.spare[: len(words)]
        for step in range(n_passes):
            width = (n_key_bits + n_passes - 1) // n_passes
            self._by_digit(source, target, 32 + step * width, width)
            source, target = target, source
        if n_passes % 2:
            for i in range(len(words)):
                words[i] = source[i]

    @subroutine
    def _by_counting_smaller(self, words: Ints) -> None:
        """Place each word by counting the smaller ones. This is quadratic, but vectorised and free of branches."""
        for i in range(len(words)):
            self.spare[i] = words[i]
        for first in range(0, len(words), 8):
            block = simd.load(self.spare, first, 8)
            n_smaller = simd.splat(int64(0), 8)
            for i in range(len(words)):
                n_smaller += simd.convert(block > words[i], np.int64)
            simd.store(self.offsets, first, n_smaller)
        for i in range(len(words)):
            words[uint64(self.offsets[i])] = self.spare[i]

    @subroutine
    def _by_digit(self, source: Ints, target: Ints, shift: int, width: int) -> None:
        """One stable pass of a radix sort."""
        offsets, mask = self.offsets, (1 << width) - 1
        for digit in range(mask + 1):
            offsets[digit] = 0
        for i in range(len(source)):
            offsets[uint64(source[i] >> shift & mask)] += 1
        position = 0
        for digit in range(mask + 1):
            offsets[digit], position = position, position + offsets[digit]
        # Move four words at a time, since a load waits for the addresses of earlier stores.
        n_whole = len(source) // 4 * 4
        for i in range(0, n_whole, 4):
            four, places = local(4), local(4)
            for j in range(4):
                four[j] = source[uint64(i + j)]
            for j in range(4):
                places[j] = self._next_place(four[j] >> shift & mask)
            for j in range(4):
                target[uint64(places[j])] = four[j]
        for i in range(n_whole, len(source)):
            target[uint64(self._next_place(source[i] >> shift & mask))] = source[i]

    @subroutine
    def _next_place(self, digit: int) -> int:
        place = self.offsets[uint64(digit)]
        self.offsets[uint64(digit)] = place + 1
        return int64(place)
