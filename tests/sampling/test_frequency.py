"""Counts under `frequency=` have the law of the expanded table's, added up by row."""

import itertools
import math

import numba
import numpy as np
import pytest
from scipy import stats

import fastbag as fb
from fastbag_kernels.compiler import simd
from fastbag_kernels.sampling.binomials import bound_log_ratio
from tests.frequencies import assert_frequencies

N_DRAWS = 400_000


def first_count(frequency, scheme=None):
    return fb.counts(len(frequency), N_DRAWS, frequency=frequency, scheme=scheme, random_state=0)[:, 0]


def assert_law(drawn, law):
    """In single values where they are few, and otherwise in cells that reach far into both tails."""
    edges = np.unique(np.floor(law.mean() + law.std() * np.linspace(-4.5, 4.5, 120)))
    chances = np.diff([0, *law.cdf(edges), 1])
    assert_frequencies(np.bincount(edges.searchsorted(drawn), minlength=len(chances)), len(drawn) * chances)


@pytest.mark.parametrize(
    "frequency",
    [
        (1, 9),
        (9, 11),
        (10, 10),
        (10, 990),
        (990, 10),
        (37, 80),
        (3, 10**15),
        (11, 10**15),
        (10**9, 3 * 10**9),
    ],
)
def test_binomial(frequency):
    assert_law(first_count(frequency), stats.binom(sum(frequency), frequency[0] / sum(frequency)))


@numba.njit
def bounds_at(variance, distances):
    bounds = np.empty((2, len(distances)))
    for k, distance in enumerate(distances):
        low, high = bound_log_ratio(simd.splat(variance, 1), simd.splat(distance, 1))
        bounds[0, k], bounds[1, k] = low[0], high[0]
    return bounds


def test_the_bounds_that_settle_a_binomial_hold_its_chances():
    n_finite = 0
    for mean, p in itertools.product(np.geomspace(10, 1e6, 150), [0.5, 0.41, 0.2, 0.01, 1e-6]):
        n = math.ceil(mean / p)
        mode, variance = math.floor((n + 1) * p), n * p * (1 - p)
        steps = np.arange(1.0, min(mode, 10 * math.sqrt(variance)))
        up = np.log((n - mode - steps + 1) * p / ((mode + steps) * (1 - p))).cumsum()
        down = np.log((mode - steps + 1) * (1 - p) / ((n - mode + steps) * p)).cumsum()
        low, high = bounds_at(variance, steps)
        assert ((low < np.minimum(up, down)) & (np.maximum(up, down) < high)).all()
        n_finite += np.isfinite(low).sum()
    assert n_finite > 100_000


@pytest.mark.parametrize("strata", [None, np.arange(60) % 3])
def test_a_replicate_does_not_depend_on_those_drawn_beside_it(strata):
    design = {"frequency": np.arange(60) ** 2 % 41 + 1, "strata": strata, "random_state": 0}
    singly = [fb.counts(60, 1, start=b, **design)[0] for b in range(3, 30)]
    np.testing.assert_array_equal(fb.counts(60, 27, start=3, **design), singly)


@pytest.mark.parametrize("mean", [1, 2, 15, 400, 10**6])
def test_poisson(mean):
    assert_law(first_count([mean, 1], fb.Poisson()), stats.poisson(mean))


@pytest.mark.parametrize(
    ("part", "rest", "size"),
    [(1, 3, 1), (1, 500, 3), (5, 4, 6), (30, 70, 50), (900, 100, 990), (400, 9000, 700)],
)
def test_hypergeometric(part, rest, size):
    assert_law(first_count([part, rest], fb.Subsample(size)), stats.hypergeom(part + rest, part, size))


@pytest.mark.parametrize("frequency", [(1, 1), (1, 30), (7, 3), (10**6, 10**7)])
def test_dirichlet(frequency):
    shares = first_count(frequency, fb.Bayesian())[:100_000] / sum(frequency)
    assert stats.kstest(shares, stats.beta(*frequency).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("scheme", "mean", "variance"),
    [(None, 1, 0.75), (fb.Poisson(), 1, 1), (fb.Subsample(0.5), 0.5, 0.1875), (fb.Bayesian(), 1, 0.75)],
)
def test_the_largest_total_keeps_its_precision(scheme, mean, variance):
    drawn = first_count([2**50, 3 * 2**50], scheme)
    assert stats.kstest((drawn - mean * 2**50) / math.sqrt(variance * 2**50), "norm").pvalue > 1e-3
    if scheme != fb.Bayesian():
        assert_frequencies(np.bincount(drawn % 8), np.full(8, N_DRAWS / 8))


@pytest.mark.parametrize("size", [6, 14])  # Drawn one by one, and by binomials.
def test_the_joint_law_is_multinomial(size):
    drawn = fb.counts(4, 50_000, frequency=[1, 0, 3, 2], scheme=fb.Multinomial(size), random_state=1)
    outcomes = np.array([(a, 0, b, size - a - b) for a, b in itertools.product(range(size + 1), repeat=2)])
    outcomes = outcomes[outcomes[:, -1] >= 0]
    seen = np.array([(drawn == outcome).all(axis=1).sum() for outcome in outcomes])
    assert seen.sum() == 50_000
    assert_frequencies(seen, 50_000 * stats.multinomial.pmf(outcomes, size, np.array([1, 0, 3, 2]) / 6))


@pytest.mark.parametrize(
    ("scheme", "totals"),
    [
        (None, [3 * 10**12, 9 * 10**12]),
        (fb.Multinomial(0.5), [15 * 10**11, 45 * 10**11]),
        (fb.Subsample(2 * 10**9), [5 * 10**8, 15 * 10**8]),
        (fb.Balanced(), [3 * 10**12, 3 * 10**12]),
    ],
)
def test_strata_keep_their_observations(scheme, totals):
    frequency, strata = np.array([1, 4, 0, 2, 5]) * 10**12, ["a", "b", "c", "a", "b"]
    drawn = fb.counts(5, 9, frequency=frequency, strata=strata, scheme=scheme, random_state=0)
    assert (drawn[:, :3] + drawn[:, [3, 4, 2]] == [*totals, 0]).all()


def test_groups_are_drawn_as_in_the_expanded_table():
    frequency, groups = np.array([0, 2, 3, 0, 1, 4]), np.array([7, 1, 2, 3, 1, 3])
    expanded = fb.counts(10, 20, groups=groups.repeat(frequency), random_state=0)
    by_row = expanded @ np.eye(6, dtype=int).repeat(frequency, axis=0)
    np.testing.assert_array_equal(
        fb.counts(6, 20, groups=groups, frequency=frequency, random_state=0), by_row
    )


def test_batches_and_threads_change_nothing():
    keywords = {"frequency": np.arange(1000) ** 2, "random_state": 3}
    whole = fb.counts(1000, 200, n_jobs=3, **keywords)
    batches = fb.iter_counts(1000, 150, start=50, batch_size=7, n_jobs=1, **keywords)
    np.testing.assert_array_equal(np.concatenate(list(batches)), whole[50:])


@pytest.mark.parametrize(
    ("keywords", "dtype"),
    [
        ({"frequency": [10**9, 2 * 10**9]}, np.int32),
        ({"frequency": [2**31 - 10, 10**9]}, np.int64),
        ({"frequency": [2**30, 5], "groups": [0, 1]}, np.int64),
    ],
)
def test_the_default_type_holds_every_count(keywords, dtype):
    drawn = fb.counts(2, 50, random_state=0, **keywords)
    assert drawn.dtype == dtype
    assert drawn.min() >= 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"frequency": [1, 2.5]}, "whole numbers .* row 1.*sample_weight"),
        ({"frequency": [1, -1]}, "frequency must not be negative"),
        ({"frequency": [0, 0]}, "frequency is zero"),
        ({"frequency": [1]}, "one entry for each of 2 rows"),
        ({"frequency": [2**62, 2**62]}, "must total at most"),
        ({"frequency": [200, 200], "dtype": np.uint8}, "too narrow"),
        ({"frequency": [2, 3], "scheme": fb.Blocks(1)}, "Blocks cannot be combined with frequency"),
        ({"frequency": [2, 3], "draw_weight": [1, 2]}, "frequency cannot be combined with draw_weight"),
        ({"frequency": [2, 3], "scheme": fb.Subsample(6)}, "at most the 5"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(ValueError, match=message):
        fb.counts(2, 1, **keywords)
