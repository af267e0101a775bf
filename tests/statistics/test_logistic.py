"""Logistic regression against Newton's method in NumPy, the sandwich formula, and separated classes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import fastbag as fb

N = 400
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 5))
Y = 1 * (X @ [1, -0.5, 0.3, 0, 0] + RNG.logistic(size=N) > 0.7)
WEIGHTS, COUNTS = RNG.uniform(0.5, 2, N), fb.counts(N, 6, random_state=0)


def with_ones(x):
    return np.c_[np.ones(len(x)), x]


def hessian(z, coefficients, weights=1):
    chances = special.expit(z @ coefficients)
    return (z.T * (weights * chances * (1 - chances))) @ z


def newton(x, y, weights=1):
    z = with_ones(x)
    coefficients = np.zeros(z.shape[1])
    for _ in range(15):
        gradient = z.T @ (weights * (y - special.expit(z @ coefficients)))
        coefficients += np.linalg.solve(hessian(z, coefficients, weights), gradient)
    return coefficients


def fits(x, y=Y, **options):
    result = fb.bootstrap((x, y), "logistic", **({"counts": COUNTS} | options))
    return np.c_[result.estimate, result.bootstrap_distribution].T


@pytest.mark.parametrize(
    "design",
    [{}, {"groups": np.arange(N) % 50}, {"strata": Y}, {"scheme": fb.Bayesian()}, {"scheme": fb.Blocks(10)}],
    ids=lambda design: " ".join(design),
)
def test_every_fit_has_full_precision(design):
    found = fits(X, counts=None, n_resamples=5, sample_weight=WEIGHTS, random_state=1, **design)
    counts = fb.counts(N, 5, random_state=1, **design)
    assert_allclose(found, [newton(X, Y, WEIGHTS * each) for each in (1, *counts)], rtol=0, atol=2e-14)


def test_a_table_of_frequencies_gives_the_log_odds_ratio_and_woolfs_error():
    frequency = np.array([4e8, 3e2, 1e8, 5e2])
    result = fb.bootstrap(([0, 0, 1, 1], [0, 1, 0, 1]), "logistic", frequency=frequency, random_state=0)
    assert_allclose(result.estimate, [np.log(3e2 / 4e8), np.log(5e2 / 1e8 / (3e2 / 4e8))], rtol=1e-13)
    assert result.standard_error[1] == pytest.approx(np.sqrt((1 / frequency).sum()), rel=0.03)


def test_coefficients_are_laid_out_and_named_as_in_least_squares():
    frame = pd.DataFrame({"a": X[:, 0], "two": 2.0, "b": X[:, 1]})
    intercept, a, b = newton(X[:, :2], Y)
    result = fb.bootstrap((frame, np.take(["no", "yes"], Y)), "logistic", counts=COUNTS)
    assert result.to_frame()["estimate"].to_dict() == pytest.approx(
        {"a": a, "intercept / 2": intercept / 2, "b": b}
    )
    assert fb.bootstrap((frame[["a", "b"]], Y), "logistic", counts=COUNTS).names == ("intercept", "a", "b")
    assert_allclose(fits(X[:, 0])[0], newton(X[:, 0], Y))


def test_units_origins_and_near_collinearity_lose_nothing():
    expected, scales = fits(X)[:, 1:], np.array([1e-120, 1e120, 1, 1, 1])
    assert_allclose(fits(X * scales + [0, 0, 1e6, 0, 0])[:, 1:] * scales, expected, atol=1e-8)
    assert_allclose(fits(np.c_[X[:, :4], X[:, 3] + 1e-6 * X[:, 4]])[:, -1] * 1e-6, expected[:, -1], atol=1e-8)


@pytest.mark.parametrize("far", [1e3, 1e9])
def test_a_far_row_on_its_own_side_changes_nothing(far):
    x = X.copy()
    x[row := Y.argmax(), 0] = far
    assert_allclose(fits(x), fits(X, sample_weight=np.arange(N) != row), atol=1e-10)


def test_a_resample_that_is_far_from_the_data_converges():
    counts = np.where((X[:, 0] > 0) == Y, 1, 300)[None]
    assert_allclose(fits(X, counts=counts)[1], newton(X, Y, counts[0]), atol=1e-12)


@pytest.mark.parametrize("size", [1, 10])
def test_errors_are_the_sandwich_errors(size):
    rng, groups = np.random.default_rng(1), np.arange(3000) // size
    x = rng.normal(size=(3000, 2)) + rng.normal(size=(3000, 2))[groups]
    y = x[:, 0] ** 2 / 3 + x[:, 1] + rng.normal(size=3000)[groups] + rng.logistic(size=3000) > 0
    z, coefficients = with_ones(x), newton(x, y)
    scores = (z * (y - special.expit(z @ coefficients))[:, None]).reshape(-1, size, 3).sum(axis=1)
    influences = np.linalg.solve(hessian(z, coefficients), scores.T)
    result = fb.bootstrap((x, y), "logistic", groups=groups, n_resamples=4000, random_state=0)
    errors = np.sqrt((influences**2).sum(axis=1))
    assert_allclose(result.standard_error, errors, rtol=0.05)
    assert_allclose(result.acceleration, (influences**3).sum(axis=1) / errors**3 / 6, atol=1e-9)


def test_a_separated_dummy_is_infinite_and_the_others_keep_their_values():
    x, y, counts = np.c_[X[:, :2], np.arange(N) < 4], Y.copy(), fb.counts(N, 200, random_state=0)
    y[:4] = 0, 0, 1, 1
    with pytest.warns(fb.UndefinedReplicatesWarning, match="separation"):
        result = fb.bootstrap((x, y), "logistic", counts=counts)
    is_lost = ~(counts[:, :2].any(axis=1) & counts[:, 2:4].any(axis=1))
    has_no, has_yes = counts[is_lost, :2].any(axis=1), counts[is_lost, 2:4].any(axis=1)
    assert_array_equal(
        result.bootstrap_distribution[3, is_lost], np.select([has_no, has_yes], [-np.inf, np.inf], np.nan)
    )
    assert result.n_undefined.tolist() == [0, 0, 0, (~has_no & ~has_yes).sum()]
    expected = [newton(x[4:, :2], y[4:], each[4:]) for each in counts[is_lost]]
    assert_allclose(result.bootstrap_distribution[:3, is_lost].T, expected, atol=1e-9)


def test_complete_separation_is_found_in_exactly_the_resamples_that_have_it():
    x, counts = np.arange(20.0) - 9.5, fb.counts(20, 500, random_state=0)
    y = np.isin(np.arange(20), [7, 9, *range(12, 20)])
    is_split = [x[(c > 0) & ~y].max(initial=-99) < x[(c > 0) & y].min(initial=99) for c in counts]
    assert_array_equal(np.isposinf(fits(x, y, counts=counts)[1:, 1]), is_split)
    with pytest.warns(fb.UndefinedReplicatesWarning, match="separation"):
        slopes = fb.bootstrap(
            (y, special.expit(x)), "calibration_slope", counts=counts
        ).bootstrap_distribution
    assert_array_equal(np.isnan(slopes), is_split)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, X[:, 0] > 0, "on the data itself.*separation"),
        (X, 0 * Y, "a class has no rows"),
        (X, X[:, 0], r"two classes.*\(X, y\)"),
        (X, np.c_[Y, Y], "a matrix or a vector"),
        (np.where(X > 2, np.inf, X), Y, "infinity"),
    ],
)
def test_data_without_a_fit_is_refused(x, y, message):
    with pytest.raises(ValueError, match=message):
        fits(x, y)


def test_threads_change_no_bit():
    assert_array_equal(*(fits(X, counts=None, n_resamples=300, random_state=0, n_jobs=n) for n in (1, 2)))


def test_certain_probabilities_are_remarked_on_if_they_are_wrong():
    chances = special.expit(X[:, 0])
    right = np.where(np.arange(N) < 5, Y, chances)
    slope = fb.bootstrap((Y, right), "calibration_slope", counts=COUNTS).estimate
    assert slope == pytest.approx(newton(X[5:, 0], Y[5:])[1])
    with pytest.warns(RuntimeWarning, match="5 of the rows have a probability of exactly 0"):
        fb.bootstrap((Y, np.where(np.arange(N) < 5, 1 - Y, chances)), "calibration_slope", counts=COUNTS)


def test_a_separated_segment_is_named_and_the_others_are_fitted():
    by = np.where(((X[:, 0] > 0) == Y) & (np.arange(N) < 80), "split", "mixed")
    with pytest.warns(fb.UndefinedReplicatesWarning, match="'split, intercept'.*separation"):
        result = fb.bootstrap((X[:, 0], Y), "logistic", by=by, counts=COUNTS)
    rows = by == "mixed"
    assert_allclose(
        result.bootstrap_distribution[0].T, [newton(X[rows, 0], Y[rows], c[rows]) for c in COUNTS]
    )
    assert np.isnan(result.estimate[1]).all()
