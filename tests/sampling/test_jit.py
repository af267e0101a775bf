"""The draws for users' own compiled code: their distributions, their streams and their refusals."""

import itertools
import math
import pickle
import warnings

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import fastbag as fb
from fastbag.jit import choose, fill_indices, resample, shuffle
from tests.sampling.test_known_answers import digest

ROWS = np.arange(3000)
WEIGHTS = ROWS % 4 * (1.0 + ROWS // 500)


def draw(function, source, n_draws, n_replicates, seed=7):
    out = np.empty((n_replicates, n_draws), np.int64)
    for replicate, row in enumerate(out):
        function(row, source, seed, replicate)
    return out


def shuffle_rows(out, n, seed, replicate):
    out[:] = range(n)
    shuffle(out, seed, replicate)


def assert_distributed(cells, chances):
    """`cells` numbers each outcome, and `chances` is in proportion to the chance of each number."""
    chances = np.asarray(chances, float)
    found = np.bincount(cells.ravel(), minlength=len(chances))
    assert not found[chances == 0].any()
    assert (
        stats.chisquare(found[chances > 0], chances[chances > 0] * cells.size / chances.sum()).pvalue > 1e-3
    )


def assert_sequences(draws, n, chance_of):
    sequences = itertools.product(range(n), repeat=draws.shape[1])
    assert_distributed(np.ravel_multi_index(draws.T, [n] * draws.shape[1]), list(map(chance_of, sequences)))


def all_differ(sequence):
    return len(set(sequence)) == len(sequence)


@pytest.mark.parametrize(
    ("function", "n", "n_draws", "chance_of"),
    [
        (fill_indices, 3, 4, lambda sequence: 1),
        (choose, 4, 4, all_differ),
        (choose, 6, 4, all_differ),
        (choose, 7, 3, all_differ),
        (shuffle_rows, 5, 5, all_differ),
    ],
)
def test_every_sequence_has_its_chance(function, n, n_draws, chance_of):
    assert_sequences(draw(function, n, n_draws, 20_000), n, chance_of)


@pytest.mark.parametrize("scale", [1.0, 5e-324, 2e307])
def test_every_sequence_of_weighted_draws_has_its_chance(scale):
    weights = np.array([0, 1, 0, 3, 2, 0])
    assert_sequences(draw(resample, scale * weights, 3, 20_000), 6, lambda rows: weights[list(rows)].prod())


@pytest.mark.parametrize("scale", [1.0, 5e-324])
@pytest.mark.parametrize("n_draws", [2, 128, 129])
def test_draws_from_many_weights_are_independent(scale, n_draws):
    weights = np.append(WEIGHTS[:1500], 0)
    draws, thirds = draw(resample, scale * weights, n_draws, 1500), np.add.reduceat(weights, [0, 500, 1000])
    assert_sequences(draws[:, [0, -1]] // 500, 3, lambda cells: thirds[list(cells)].prod())
    assert_distributed(draws % 20, np.bincount(ROWS[:1501] % 20, weights))
    share = thirds[0] / thirds.sum()
    assert (draws < 500).sum(axis=1).var() == pytest.approx(n_draws * share * (1 - share), rel=0.15)


@pytest.mark.parametrize("function", [fill_indices, choose])
@pytest.mark.parametrize("n_draws", [3, 1500])
@pytest.mark.parametrize("n", [100_003, 300_007, 3 * 2**61 + 1])
def test_draws_from_many_rows_are_uniform_in_every_place(function, n_draws, n):
    draws = draw(function, n, n_draws, 1000)
    assert 0 <= draws.min() <= draws.max() < n
    assert function is fill_indices or np.diff(np.sort(draws)).all()
    for cells in draws % 5, draws // (n // 5 + 1):
        assert_distributed(cells, [1] * 5)
        assert_sequences(cells[:, [0, -1]], 5, lambda pair: 1)


def test_a_long_choice_is_hypergeometric_in_the_classes_that_it_is_drawn_by():
    n, n_draws, n_classes = 703 * 400 + 300, 180_000, 703
    draws = draw(choose, n, n_draws, 12)
    assert np.diff(np.sort(draws)).all()
    assert (draws.min(), draws.max()) == (0, n - 1)
    sizes, share = np.bincount(np.arange(n) % n_classes), n_draws / n
    deviations = [np.bincount(row % n_classes) - share * sizes for row in draws]
    assert np.var(deviations) == pytest.approx(400 * share * (1 - share), rel=0.1)


@pytest.mark.parametrize(
    ("function", "source", "n_draws", "expected"),
    [
        (fill_indices, 10, 50, "8a2cdcc841bf1a64"),
        (fill_indices, 10**12, 50, "5a3231c2c29a74ac"),
        (choose, 75, 50, "38f17c90759beff2"),
        (choose, 76, 50, "2b7d07c6549c9387"),
        (choose, 2**18, 1025, "08f98568b4b533c5"),
        (choose, 2**18 + 1, 1024, "f186155c92d47f52"),
        (choose, 2**18 + 1, 1025, "56460e10a5f6425a"),
        (shuffle_rows, 50, 50, "56941d6513e2436e"),
        (resample, WEIGHTS[:1024], 300, "b92b21c544a17f14"),
        (resample, WEIGHTS[:1025], 300, "7a551c6fc6d83870"),
    ],
)
def test_known_answers(function, source, n_draws, expected):
    assert digest(draw(function, source, n_draws, 5, 2027)) == expected


def test_the_type_and_layout_of_the_array_change_nothing():
    out = np.zeros(600, np.uint8)
    fill_indices(out[::-2], 256, 7, 0)
    assert_array_equal(out[::-2], draw(fill_indices, 256, 300, 1)[0])
    assert not out[::2].any()
    with pytest.raises(ValueError, match="too narrow"):
        fill_indices(out[::-2], 257, 7, 0)


@pytest.mark.parametrize("values", [np.eye(3), np.zeros(3, [("field", "i8")])], ids=["matrix", "records"])
def test_views_are_not_shuffled(values):
    with pytest.raises((numba.TypingError, RuntimeError)):
        shuffle(values, 0, 0)


@pytest.mark.parametrize(
    ("function", "source", "message"),
    [
        (fill_indices, 0, "at least 1"),
        (choose, 2, "longer than n"),
        (resample, np.zeros(0), "positive and finite"),
        (resample, np.zeros(2), "positive and finite"),
        (resample, np.array([1e308, 1e308]), "positive and finite"),
        (resample, np.array([2.0, -1]), "negative or NaN"),
        (resample, np.array([1, math.nan]), "negative or NaN"),
    ],
)
def test_refusals(function, source, message):
    with pytest.raises(ValueError, match=message):
        draw(function, source, 3, 1)
    assert draw(function, source, 0, 1).size == 0


@numba.njit(parallel=True)
def draw_in_parallel(out, sampler, short_row):
    for replicate in numba.prange(len(out)):
        fb.jit.draw_counts(out[replicate, : sampler.n - (replicate == short_row)], sampler, replicate)


@pytest.mark.parametrize(
    ("n", "keywords"),
    [
        (12, {}),
        (12, {"groups": list("abcabcddeeff"), "strata": [1] * 6 + [0] * 6}),
        (3000, {"groups": ROWS // 2, "scheme": fb.Multinomial(0.5)}),
        (12, {"strata": list("ab") * 6, "scheme": fb.Balanced({"b": 2, "a": 9})}),
    ],
)
def test_a_sampler_and_its_pickle_in_a_parallel_loop(n, keywords):
    sampler = fb.jit.sampler(n, random_state=np.random.default_rng(1), **keywords)
    for each in sampler, pickle.loads(pickle.dumps(sampler)):
        out = np.empty((50, each.n), np.uint8)
        draw_in_parallel(out, each, -1)
        assert_array_equal(out, fb.counts(n, 50, random_state=np.random.default_rng(1), **keywords))


def test_no_failure_in_a_parallel_loop_is_silent():
    """The calling thread raises, though Numba wraps the error, and any other thread warns."""
    cases = [(None, row, "one entry for each") for row in range(0, 30_000, 3333)]
    for size, short_row, message in [*cases, (10_000, -1, "too narrow")]:
        sampler = fb.jit.sampler(12, scheme=fb.Multinomial(size))
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                draw_in_parallel(np.empty((30_000, 12), np.uint8), sampler, short_row)
                reports = [each.message for each in caught]
            except (SystemError, ValueError) as error:
                reports = [error.__cause__ or error]
        assert reports
        assert all(message in str(report) for report in reports)


@pytest.mark.parametrize(
    "keywords", [{}, {"n": 10**6}, {"strata": ROWS % 3}, {"groups": ROWS // 3}, {"groups": ROWS**2 % 1009}]
)
def test_few_indices_are_those_that_counting_would_give(keywords, monkeypatch):
    def indices():
        design = {"n": 3000, "scheme": fb.Multinomial(41), "random_state": 1} | keywords
        return fb.indices(n_resamples=12, start=4, **design)

    with monkeypatch.context() as patch:
        patch.delattr("fastbag.sampling.design.Design.count_units")
        found = indices()
    monkeypatch.setattr("fastbag.sampling.design.UNITS_A_SORTED_DRAW", 10**6)
    np.testing.assert_equal(found, indices())
