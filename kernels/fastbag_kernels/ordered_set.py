"""A set of small integers, which two levels of bits list in order with no sort."""

from typing import NamedTuple

import numpy as np

from .compiler import scratch, subroutine
from .compiler.dtypes import Int32s, Ints, int64, uint64
from .compiler.machine import trailing_zeros


class OrderedSet(NamedTuple):
    bits: Ints  # A bit for each integer.
    word_bits: Ints  # A bit for each word of `bits` that is not zero.
    listed: Int32s

    @classmethod
    def allocate(cls, stop: int) -> "OrderedSet":
        """An empty set for the integers below `stop`."""
        bits, word_bits = (scratch((stop >> shift) + 1, np.int64) for shift in (6, 12))
        return cls(bits, word_bits, scratch(stop, np.int32, zeros=False))

    @subroutine
    def add(self, number: int) -> None:
        self.bits[uint64(number >> 6)] |= int64(1) << (number & 63)
        self.word_bits[uint64(number >> 12)] |= int64(1) << (number >> 6 & 63)

    @subroutine
    def pop_all(self) -> int:
        """Move the integers to `listed`, in increasing order. Returns how many there were."""
        n_listed = 0
        for top in range(len(self.word_bits)):
            words, self.word_bits[top] = self.word_bits[top], 0
            while words:
                word, words = 64 * top + trailing_zeros(words), words & words - 1
                mask, self.bits[uint64(word)] = self.bits[uint64(word)], 0
                while mask:
                    self.listed[uint64(n_listed)] = 64 * word + trailing_zeros(mask)
                    n_listed, mask = n_listed + 1, mask & mask - 1
        return n_listed
