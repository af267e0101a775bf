"""The stream is a promise: these tests fail if any draw changes."""

import hashlib
import math
from fractions import Fraction

import numba
import numpy as np
import pytest

import fastbag as fb
from fastbag_kernels.sampling import multinomial, streams

GOLDEN = 0x9E3779B97F4A7C15


def splitmix(word):
    word %= 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def numpy_generator(seed, replicate, purpose):
    a = splitmix(seed + GOLDEN)
    b = splitmix(a + GOLDEN * (replicate + 1))
    c = splitmix(b + GOLDEN * (purpose + 1))
    generator = np.random.SFC64()
    state = np.array([a ^ c, (b + c) % 2**64, splitmix(c + GOLDEN), 1], np.uint64)
    generator.state = {**generator.state, "state": {"state": state}}
    return generator


@numba.njit
def words(seed, replicate, purpose):
    out = np.empty(50, np.uint64)
    stream = streams.open_stream(seed, replicate, purpose)
    for i in range(len(out)):
        out[i], stream = streams.next_word(stream)
    return out


@pytest.mark.parametrize("key", [(0, 0, 0), (1, 7, 2), (2**63 - 1, 2**62, 1)])
def test_words_are_numpys_sfc64(key):
    np.testing.assert_array_equal(words(*key), numpy_generator(*key).random_raw(50))


def test_small_counts_are_the_digits_of_one_word():
    for replicate, drawn in enumerate(fb.counts(10, 50, random_state=3)):
        raw = numpy_generator(3, replicate, 0).random_raw(5).tolist()
        word = next(word for word in raw if word * 10**14 % 2**64 >= 2**64 % 10**14)
        digits = [int(digit) for digit in f"{word * 10**14 >> 64:014d}"[:10]]
        np.testing.assert_array_equal(drawn, np.bincount(digits, minlength=10))


@pytest.mark.parametrize(
    ("draw", "n", "size", "digest"),
    [
        (fb.counts, 7, None, "bb8e5a47c5ffa515"),
        (fb.counts, 191, None, "fbc3024d9b237ed6"),
        (fb.counts, 192, None, "501903f7ce6853eb"),
        (fb.counts, 5003, None, "a6d5346bec8c95d6"),
        (fb.counts, 5003, 0.5, "2322b3184c97f28f"),
        (fb.counts, 5003, 1.5, "945b08fdeea554eb"),
        (fb.indices, 300, None, "e2c74be23e428cee"),
    ],
)
def test_known_answers(draw, n, size, digest):
    drawn = draw(n, 40, start=5, scheme=fb.Multinomial(size), random_state=2027)
    assert hashlib.sha256(drawn.astype("<i8").tobytes()).hexdigest()[:16] == digest


@numba.njit
def poisson_of_each(values, repeats):
    histogram = np.zeros(30, np.int64)
    stream = streams.open_stream(0, 0, 0)
    for _ in range(repeats):
        for value in values:
            count, stream = multinomial._poisson_at(value, stream)
            histogram[count] += 1
    return histogram


def test_lane_values_give_poisson_one_with_its_whole_tail():
    values = np.arange(-(2**15), 2**15)
    assert list(poisson_of_each(values[:-276], 1)[:6]) == [24096 // math.factorial(k) for k in range(5)] + [0]

    repeats = 40_000
    seen = poisson_of_each(values[-276:], repeats)
    redrawn = 276 - sum(Fraction(24096, math.factorial(k)) for k in range(5, 30))
    for k in range(13):
        expected = repeats * ((k >= 5) * 24096 + float(redrawn) / math.e) / math.factorial(k)
        assert abs(seen[k] - expected) < 4.5 * math.sqrt(expected), k
