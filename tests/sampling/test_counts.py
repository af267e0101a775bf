import itertools
import math

import numba
import numpy as np
import pytest
from scipy import stats

import fastbag as fb
from tests.frequencies import assert_frequencies


@pytest.mark.parametrize(("n", "size"), [(2, 2), (3, 3), (5, 5), (6, 3), (2, 70), (3, 31)])
def test_whole_vectors_are_multinomial(n, size):
    drawn = fb.counts(n, 300_000, scheme=fb.Multinomial(size), random_state=n)
    vectors = np.array([v for v in itertools.product(range(size + 1), repeat=n) if sum(v) == size])
    expected = len(drawn) * stats.multinomial.pmf(vectors, size, np.full(n, 1 / n))
    digits = (size + 1) ** np.arange(n)
    seen = np.bincount(drawn @ digits, minlength=(size + 1) ** n)[vectors @ digits]
    assert seen.sum() == len(drawn)
    assert_frequencies(seen, expected)


@pytest.mark.slow
@pytest.mark.parametrize(("n", "size"), [(191, 191), (192, 192), (207, 207), (300, 450), (70_001, 70_001)])
def test_marginals_are_binomial_into_the_tail(n, size):
    drawn = fb.counts(n, 30_000_000 // n, scheme=fb.Multinomial(size), dtype=np.uint8, random_state=n)
    assert (drawn.sum(axis=1) == size).all()
    seen = np.bincount(drawn.ravel(), minlength=30)
    expected = drawn.size * stats.binom.pmf(np.arange(30), size, 1 / n)
    assert_frequencies(seen, expected)
    assert abs(seen[8:].sum() - expected[8:].sum()) < 4 * math.sqrt(expected[8:].sum())


@pytest.mark.slow
@pytest.mark.parametrize("n", [60, 203])
def test_rows_have_the_multinomial_mean_and_covariance(n):
    drawn = fb.counts(n, 100_000, dtype=np.float64, random_state=1)
    assert np.abs(drawn.mean(axis=0) - 1).max() * math.sqrt(len(drawn)) < 4.5
    errors = (np.cov(drawn.T) + 1 / n)[np.triu_indices(n, 1)] * math.sqrt(len(drawn))
    assert np.abs(errors).max() < 5
    assert errors.std() == pytest.approx(1, abs=0.06)


def test_large_samples_have_the_right_covariance_at_every_scale():
    drawn = fb.counts(2**14, 3000, dtype=np.uint8, random_state=2)
    for n_parts in 2, 16, 256:
        for parts in drawn.reshape(3000, n_parts, -1).sum(2), drawn.reshape(3000, -1, n_parts).sum(1):
            statistics = stats.chisquare(parts, axis=1).statistic
            error = math.sqrt(2 * (n_parts - 1) / 3000)
            assert statistics.mean() == pytest.approx(n_parts - 1, abs=4 * error)


@pytest.mark.parametrize("n", [1, 13, 1000])
def test_a_replicate_depends_on_its_number_and_seed_alone(n):
    whole = fb.counts(n, 5000, random_state=4, n_jobs=1)
    for other in (
        fb.counts(n, 5000, random_state=4, n_jobs=2),
        fb.counts(n, 5000, random_state=np.int16(4), dtype=np.uint8),
        fb.counts(n, 5000, random_state=4, out=np.full((5000, n), np.nan)),
        np.vstack(list(fb.iter_counts(n, 5000, batch_size=777, random_state=4))),
        np.vstack([fb.counts(n, 2500, start=start, random_state=4) for start in (0, 2500)]),
        [np.bincount(rows, minlength=n) for rows in fb.indices(n, 5000, random_state=4)],
    ):
        np.testing.assert_array_equal(other, whole)


def test_neighbouring_seeds_share_no_replicate():
    drawn = np.vstack([fb.counts(40, 20_000, random_state=seed) for seed in (1, 2)])
    assert len(np.unique(drawn, axis=0)) == len(drawn)


def test_indices_are_independent_in_each_position():
    rows = fb.indices(4, 200_000, random_state=0)
    assert stats.chisquare(np.bincount(rows @ 4 ** np.arange(4), minlength=256)).pvalue > 1e-3


@pytest.mark.parametrize("order", "CF")
def test_fill_counts_in_a_users_parallel_loop(order):
    @numba.njit(parallel=True)
    def draw(out):
        for replicate in numba.prange(len(out)):
            fb.jit.fill_counts(out[replicate], 9, replicate)

    out = np.full((20, 333), -1, order=order)
    draw(out)
    np.testing.assert_array_equal(out, fb.counts(333, 20, random_state=9))


@pytest.mark.parametrize("make", [np.random.SeedSequence, np.random.default_rng, np.random.RandomState])
def test_numpy_seeds(make):
    first, again, other = (fb.counts(50, 2, random_state=make(seed)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


def test_sizes():
    assert [fb.indices(10, 1, scheme=fb.Multinomial(s)).size for s in (3, 0.26, 0.01, 2.0)] == [3, 3, 1, 20]
    assert fb.counts(1, 1, scheme=fb.Multinomial(70_000)) == 70_000
    assert fb.counts(5, 0).shape == (0, 5)


def test_oob_probability():
    expected = [0, 0.348678, 0.366032, 0.367695, 0.367879]
    assert [round(fb.oob_probability(n), 6) for n in (1, 10, 100, 1000, 10**17)] == expected


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fb.counts(0, 1), ValueError, "n must be at least 1"),
        (lambda: fb.counts(2**40, 1), ValueError, "n must be at most"),
        (lambda: fb.counts(2.5, 1), TypeError, "n must be an integer"),
        (lambda: fb.iter_counts(5, -1), ValueError, "n_resamples must be at least 0"),
        (lambda: fb.iter_counts(5, 1, batch_size=0), ValueError, "batch_size"),
        (lambda: fb.indices(5, 1, start=-1), ValueError, "start"),
        (lambda: fb.counts(5, 1, random_state=-1), ValueError, "random_state"),
        (lambda: fb.counts(5, 1, random_state="1"), TypeError, "random_state"),
        (lambda: fb.counts(5, 1, n_jobs=0), ValueError, "n_jobs"),
        (lambda: fb.counts(5, 1, scheme="poisson"), TypeError, "scheme"),
        (lambda: fb.counts(5, 1, dtype=bool), TypeError, "dtype"),
        (lambda: fb.counts(5, 1, dtype=-1), TypeError, "dtype must"),
        (lambda: fb.counts(5, 2, out=np.empty((2, 4))), ValueError, "out"),
        (lambda: fb.counts(5, 2, out=np.empty((2, 5), order="F")), ValueError, "out"),
        (lambda: fb.counts(5, 1, scheme=fb.Multinomial(1000), dtype=np.uint8), ValueError, "too narrow"),
        (lambda: fb.Multinomial(0), ValueError, "size"),
        (lambda: fb.Multinomial(float("nan")), ValueError, "size"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
