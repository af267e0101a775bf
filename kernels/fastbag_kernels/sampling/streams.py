"""Keyed random streams: Doty-Humphrey's SFC64, started from a hash of (seed, replicate, purpose).

A stream is a tuple of state, passed by value so that it stays in registers: `word, stream =
next_word(stream)`. Changing anything here changes users' results.
"""

from typing import Any

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import int64, uint64
from ..compiler.machine import leading_zeros, multiply_wide

Stream = tuple[Any, Any, Any, Any]
Word = Any

# Each purpose has streams of its own, so that one use of a replicate never disturbs another.
COUNTS, ORDER, FEATURES, PERMUTATION = 0, 1, 2, 3
CATEGORIES = 8
NESTED = 16
INDICES, CHOICE, SHUFFLE, RESAMPLE = 64, 65, 66, 67  # Those of `fastbag.jit`.

GOLDEN = uint64(0x9E3779B97F4A7C15)


@subroutine
def mix(word: Word) -> Word:
    """SplitMix64's output function: a bijection in which each bit depends on all."""
    word = (word ^ (word >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> uint64(27))) * uint64(0x94D049BB133111EB)
    return word ^ (word >> uint64(31))


@subroutine
def open_stream(seed: int, replicate: int, purpose: int) -> Stream:
    """The stream for a key. Different keys start from different states."""
    a = mix(uint64(seed) + GOLDEN)
    b = mix(a + GOLDEN * uint64(replicate + 1))
    c = mix(b + GOLDEN * uint64(purpose + 1))
    return a ^ c, b + c, mix(c + GOLDEN), uint64(1)


@subroutine
def next_word(stream: Stream) -> tuple[Word, Stream]:
    """64 random bits, or a vector of such words if the stream comes from `widen`."""
    a, b, c, counter = stream
    word = a + b + counter
    rotated = (c << uint64(24)) | (c >> uint64(40))
    return word, (b ^ (b >> uint64(11)), c + (c << uint64(3)), rotated + word, counter + uint64(1))


@subroutine
def _next_vector(stream: Stream) -> tuple[simd.Vector, Stream]:
    word, stream = next_word(stream)
    word2, word3, word4 = word + GOLDEN, word + GOLDEN * uint64(2), word + GOLDEN * uint64(3)
    return simd.lanes((mix(word), mix(word2), mix(word3), mix(word4))), stream


@subroutine
def widen(stream: Stream) -> tuple[Stream, Stream]:
    """Seed a vector stream, which is four streams in four lanes. Returns it and the advanced `stream`."""
    a, stream = _next_vector(stream)
    b, stream = _next_vector(stream)
    c, stream = _next_vector(stream)
    return (a, b, c, simd.splat(uint64(1), 4)), stream


@subroutine
def fair_word(stream: Stream, bound: Word) -> tuple[Word, Stream]:
    """A word for which `word * bound >> 64` is exactly uniform below `bound` (Lemire 2019).

    If `bound` is a product, `take` reads one independent digit from the word for each factor.
    """
    while True:
        word, stream = next_word(stream)
        remainder = word * bound
        if remainder >= bound or remainder >= (uint64(0) - bound) % bound:
            return word, stream


@subroutine
def take(word: Word, base: int) -> tuple[int, Word]:
    """A digit below `base`, and the rest of the word."""
    digit, word = multiply_wide(word, base)
    return int64(digit), word


@subroutine
def below(stream: Stream, bound: int) -> tuple[int, Stream]:
    """An exactly uniform integer in [0, bound)."""
    word, stream = fair_word(stream, uint64(bound))
    return take(word, bound)[0], stream


@subroutine
def uniform(stream: Stream) -> tuple[float, Stream]:
    """A multiple of 2**-53 in [0, 1)."""
    word, stream = next_word(stream)
    return int64(word >> uint64(11)) * 2.0**-53, stream


def _packing(base: int) -> tuple[int, int]:
    n_digits = max(58 // ((base - 1) | 1).bit_length(), 1)
    return n_digits, base**n_digits


# Working this out again would cost a small replicate as much as its draws do.
_SMALL_PACKINGS = np.array([_packing(base) for base in range(256)])


@subroutine
def digits_per_word(base: int) -> tuple[int, Word]:
    """How many digits below `base` to take from one word, and the product of their bases.

    The product is at most 2**58 if there are several digits, so that `fair_word` rarely has to draw again.
    """
    if base < len(_SMALL_PACKINGS):
        return _SMALL_PACKINGS[base, 0], uint64(_SMALL_PACKINGS[base, 1])
    n_digits = max(58 // (64 - leading_zeros(int64(base - 1))), 1)
    bound = uint64(1)
    for _ in range(n_digits):
        bound *= uint64(base)
    return n_digits, bound
