"""Draws as a sequence of row numbers, with no scratch but a table on the stack.

Changing a constant here changes users' results.
"""

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, int64, uint64
from ..compiler.machine import array_at, choose, leading_zeros, local
from .elementary import exponentials
from .order import shuffle_values
from .sampler import clear
from .streams import Stream, below, digits_per_word, fair_word, next_word, take, uniform, widen

TABLE_WORDS = 4096
PLACES_A_DRAW = 4  # In a hash table, so that few draws collide.
DRAWS_A_CLASS = 256
MOST_ROWS_SEARCHED = 1024
EVENTS_AT_ONCE = 128
LANES = 4
_BELOW_ONE = 1 - 2.0**-53


@subroutine
def fill_uniformly(draws: Array, first_row: int, n_rows: int, stream: Stream) -> Stream:
    """Draws with replacement from `n_rows` rows. They are those that `multinomial.scatter` counts."""
    per_word, bound = digits_per_word(n_rows)
    first = 0
    while per_word == 2 and first + 2 <= len(
        draws
    ):  # So short an inner loop would cost as much as its draws.
        word, stream = fair_word(stream, bound)
        row, word = take(word, n_rows)
        draws[uint64(first)], draws[uint64(first + 1)] = first_row + row, first_row + take(word, n_rows)[0]
        first += 2
    while first < len(draws):
        word, stream = fair_word(stream, bound)
        for position in range(first, min(first + per_word, len(draws))):
            row, word = take(word, n_rows)
            draws[uint64(position)] = first_row + row
        first += per_word
    return stream


@subroutine
def _choose_by_reservoir(draws: Array, n_rows: int, stream: Stream) -> None:
    """Start with the first rows in random order, and let each later row take a place with its fair chance."""
    for row in range(len(draws)):
        draws[row] = row
    stream = shuffle_values(draws, stream)
    first = int64(draws[0])  # Place 0 also takes the rows that get no place, which avoids a branch.
    for row in range(len(draws), n_rows):
        place, stream = below(stream, row + 1)
        draws[uint64(choose(place < len(draws), place, 0))] = row
        first = choose(place == 0, row, first)
    draws[0] = first


@subroutine
def _choose_by_bits(draws: Array, n_rows: int, table: Ints, stream: Stream) -> Stream:
    """Draw again after each repeat. The table has a bit for each row."""
    clear(table[: (n_rows + 63) >> 6])
    n_drawn = 0
    while n_drawn < len(draws):
        row, stream = below(stream, n_rows)
        bits, bit = table[uint64(row >> 6)], 1 << (row & 63)
        table[uint64(row >> 6)] = bits | bit
        draws[uint64(n_drawn)] = row
        n_drawn += bits & bit == 0
    return stream


@subroutine
def _choose_by_hashing(draws: Array, n_rows: int, table: Ints, stream: Stream) -> Stream:
    """Draw again after each repeat. The table, whose length is a power of 2, holds 1 + each row drawn."""
    clear(table)
    n_drawn, last = 0, len(table) - 1
    while n_drawn < len(draws):
        row, stream = below(stream, n_rows)
        place = row & last
        while table[uint64(place)] != 0 and table[uint64(place)] != row + 1:
            place = (place + 1) & last
        if table[uint64(place)] == 0:
            table[uint64(place)] = row + 1
            draws[uint64(n_drawn)] = row
            n_drawn += 1
    return stream


@subroutine
def _choose_by_rejection(draws: Array, n_rows: int, table: Ints, stream: Stream) -> Stream:
    """The two ways give the same draws."""
    n_places = min(1 << (64 - leading_zeros(PLACES_A_DRAW * len(draws))), TABLE_WORDS)
    if n_rows <= 64 * n_places:
        return _choose_by_bits(draws, n_rows, table, stream)
    return _choose_by_hashing(draws, n_rows, table[:n_places], stream)


@subroutine
def _count_by_class(counts: Array, n_draws: int, n_rows: int, stream: Stream) -> Stream:
    """How many of `n_draws` without replacement fall in each class, where row i is in class `i % len(counts)`.

    Only the numbers matter, so a class's first rows may stand for those that have been drawn.
    """
    n_classes = len(counts)
    n_ranks = (n_rows - 1) // n_classes + 1
    clear(counts)
    while n_draws > 0:
        word, stream = fair_word(stream, uint64(n_classes) * uint64(n_ranks))
        own_class, word = take(word, n_classes)
        rank = take(word, n_ranks)[0]
        is_drawn = (rank >= counts[uint64(own_class)]) & (rank * n_classes < n_rows - own_class)
        counts[uint64(own_class)] += is_drawn
        n_draws -= is_drawn
    return stream


@subroutine
def _choose_by_class(draws: Array, n_rows: int, table: Ints, stream: Stream) -> None:
    """Choose within classes whose draws each fit in the table, and then mix them.

    The classes' counts wait at the start of `draws`, which is filled from its end. The chance that a class has
    no draws, or too many for the table, is below 1e-100.
    """
    n_classes, stop = len(draws) // DRAWS_A_CLASS, len(draws)
    stream = _count_by_class(draws[:n_classes], len(draws), n_rows, stream)
    for own_class in range(n_classes - 1, -1, -1):
        own = draws[stop - int64(draws[own_class]) : stop]
        stream = _choose_by_rejection(own, (n_rows - own_class - 1) // n_classes + 1, table, stream)
        for position in range(len(own)):
            own[position] = int64(own[position]) * n_classes + own_class
        stop -= len(own)
    shuffle_values(draws, stream)


@subroutine
def fill_without_replacement(draws: Array, n_rows: int, stream: Stream) -> None:
    """`draws` is not empty, nor longer than `n_rows`."""
    table = local(TABLE_WORDS)
    if n_rows - len(draws) <= len(draws) // 2:  # Most draws would be repeats towards the end.
        _choose_by_reservoir(draws, n_rows, stream)
    elif PLACES_A_DRAW * len(draws) <= TABLE_WORDS or n_rows <= 64 * TABLE_WORDS:
        _choose_by_rejection(draws, n_rows, table, stream)
    else:
        _choose_by_class(draws, n_rows, table, stream)


@subroutine
def _search_totals(draws: Array, weights: Array, scale: float, totals: Floats, stream: Stream) -> None:
    """A binary search for each draw, among the running totals of the weights."""
    total = 0.0
    for row in range(len(weights)):
        total += scale * weights[row]
        totals[row] = total
    for position in range(len(draws)):
        share, stream = uniform(stream)
        point, row, n_left = share * total, 0, len(weights)
        while n_left > 1:
            half = n_left >> 1
            row = choose(totals[uint64(row + half - 1)] <= point, row + half, row)
            n_left -= half
        draws[position] = row


@subroutine
def _fill_arrivals(times: Floats, start: float, vector_stream: Stream) -> Stream:
    """The next events of a Poisson process after `start`."""
    for first in range(0, len(times), LANES):
        words, vector_stream = next_word(vector_stream)
        simd.store(times, first, exponentials(words))
    for position in range(len(times)):
        start += times[position]
        times[position] = start
    return vector_stream


@subroutine
def _sweep_totals(
    draws: Array, weights: Array, scale: float, total: float, times: Floats, stream: Stream
) -> None:
    """Take uniform points in increasing order, so that one pass over the weights serves them all. Then shuffle.

    Such points are the events of a Poisson process, over the time of the next event. Finding that takes a first run.
    """
    first_stream, stream = widen(stream)
    vector_stream, end = first_stream, 0.0
    for first in range(0, len(draws) + 1, len(times)):
        vector_stream = _fill_arrivals(times, end, vector_stream)
        end = times[min(len(draws) - first, len(times) - 1)]

    vector_stream, time = first_stream, 0.0
    row, reached = 0, scale * weights[0]
    for first in range(0, len(draws), len(times)):
        vector_stream = _fill_arrivals(times, time, vector_stream)
        for position in range(first, min(first + len(times), len(draws))):
            time = times[uint64(position - first)]
            point = min(time / end, _BELOW_ONE) * total
            while reached <= point and row < len(weights) - 1:
                row += 1
                reached += scale * weights[uint64(row)]
            draws[uint64(position)] = row
    shuffle_values(draws, stream)


@subroutine
def fill_by_weight(draws: Array, weights: Array, total: float, stream: Stream) -> None:
    """`total` is the sum of `weights`, from first to last, and is positive and finite."""
    scale = 2.0**512 if total < 2.0**-512 else 1.0  # A share of a tiny total would lose its digits.
    table = array_at(local(MOST_ROWS_SEARCHED).ctypes.data, MOST_ROWS_SEARCHED, np.float64)
    if len(weights) <= MOST_ROWS_SEARCHED:
        _search_totals(draws, weights, scale, table, stream)
    else:
        _sweep_totals(draws, weights, scale, scale * total, table[:EVENTS_AT_ONCE], stream)
