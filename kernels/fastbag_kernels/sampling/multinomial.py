"""Exact multinomial counts over equally likely rows.

Independent Poisson counts are multinomial given their total. So many rows are filled with Poisson(1)
counts, sixteen to a vector, and then the few draws by which the total is off are added or removed.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from ..compiler.machine import trailing_zeros
from .sampler import clear
from .streams import COUNTS, Stream, below, digits_per_word, fair_word, next_word, open_stream, take, widen

MIN_ROWS_FOR_POISSON = 192

# Poisson(1) has P(k) proportional to 1/k!. So 24096/k! of the 65536 values of a lane stand for k: whole
# numbers up to k = 4. The 276 values left hold the tail and a small chance of drawing again.
LANES = 16
_ENDS = tuple(int(end) - 2**15 for end in np.cumsum([24096, 24096, 12048, 4016, 1004]))
_VALUES_FOR_FOUR = 1004
_ROWS_BEFORE_OVERFLOW = 256 * LANES


@subroutine
def scatter(counts: Array, n_draws: int, stream: Stream) -> Stream:
    """Add `n_draws` uniform draws to `counts`."""
    n_rows = len(counts)
    per_word, bound = digits_per_word(n_rows)
    while n_draws > 0:
        word, stream = fair_word(stream, bound)
        for _ in range(min(per_word, n_draws)):
            row, word = take(word, n_rows)
            counts[uint64(row)] += 1
        n_draws -= per_word
    return stream


@subroutine
def _poisson_at(value: int, stream: Stream) -> tuple[int, Stream]:
    """The Poisson(1) count that a lane's signed 16-bit `value` stands for, with no cut in the tail."""
    while value >= _ENDS[4]:
        # Each step splits every value into k, which makes 24096/k! the same whole number again.
        position, k = value - _ENDS[4], 4
        while position * k < _VALUES_FOR_FOUR:  # Beyond that, all later shares together fall short.
            k += 1
            digit, stream = below(stream, k)
            position = position * k + digit - _VALUES_FOR_FOUR
            if position < 0:
                return k, stream
        value, stream = below(stream, 2**16)
        value -= 2**15
    return (value >= _ENDS[0]) + (value >= _ENDS[1]) + (value >= _ENDS[2]) + (value >= _ENDS[3]), stream


@subroutine
def fill_poisson(counts: Array, stream: Stream) -> tuple[int, int, Stream]:
    """Independent Poisson(1) counts. Returns their total, and a number that none exceeds."""
    vector_stream, stream = widen(stream)
    total, max_count = 0, 4
    n_whole = len(counts) // LANES * LANES
    for block in range(0, n_whole, _ROWS_BEFORE_OVERFLOW):
        totals = simd.splat(np.int16(0), LANES)
        for first in range(block, min(block + _ROWS_BEFORE_OVERFLOW, n_whole), LANES):
            words, vector_stream = next_word(vector_stream)
            values = simd.reinterpret(words, np.int16)
            small = simd.convert(values >= _ENDS[0], np.int16) + simd.convert(values >= _ENDS[1], np.int16)
            small += simd.convert(values >= _ENDS[2], np.int16) + simd.convert(values >= _ENDS[3], np.int16)
            simd.store(counts, first, small)
            totals += small
            in_tail = simd.bits(values >= _ENDS[4])
            while in_tail:
                lane = trailing_zeros(in_tail)
                in_tail &= in_tail - 1
                count, stream = _poisson_at(int64(values[lane]), stream)
                counts[first + lane] = count
                total, max_count = total + count - 4, max(max_count, count)
        total += simd.total(totals)
    for row in range(n_whole, len(counts)):
        value, stream = below(stream, 2**16)
        count, stream = _poisson_at(value - 2**15, stream)
        counts[row] = count
        total, max_count = total + count, max(max_count, count)
    return total, max_count, stream


@subroutine
def _remove(counts: Array, n_draws: int, max_count: int, stream: Stream) -> Stream:
    """Remove `n_draws` of the draws, each as likely as any other.

    It picks a row and a number below `max_count`, and accepts them if the number is below the row's count.
    """
    bound = uint64(len(counts) * max_count)
    while n_draws > 0:
        word, stream = fair_word(stream, bound)
        row, word = take(word, len(counts))
        is_accepted = take(word, max_count)[0] < counts[uint64(row)]
        counts[uint64(row)] -= is_accepted
        n_draws -= is_accepted
    return stream


@subroutine
def fill_multinomial(counts: Array, size: int, stream: Stream) -> Stream:
    """Overwrite `counts`, which is not empty, with `size` draws with replacement."""
    n_drawn = 0
    if size >= len(counts) >= MIN_ROWS_FOR_POISSON:
        n_drawn, max_count, stream = fill_poisson(counts, stream)
        stream = _remove(counts, n_drawn - size, max_count, stream)
    else:
        clear(counts)
    return scatter(counts, size - n_drawn, stream)


class MultinomialSampler(NamedTuple):
    seed: int
    bounds: Ints
    sizes: Ints

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        stream = open_stream(self.seed, replicate, COUNTS)
        for h in range(len(self.sizes)):
            stream = fill_multinomial(counts[self.bounds[h] : self.bounds[h + 1]], self.sizes[h], stream)


class PoissonSampler(NamedTuple):
    seed: int

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        fill_poisson(counts, open_stream(self.seed, replicate, COUNTS))
