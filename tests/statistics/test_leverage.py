"""The jackknife interval of coefficients, against its definition by matrices of all the rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import fastbag as fb

N = 60
RNG = np.random.default_rng(0)
X = RNG.lognormal(size=(N, 2))
Y = X[:, 0] + np.sin(99 * RNG.normal(size=N))
GROUPS, WEIGHTS = RNG.integers(9, size=N), RNG.integers(1, 4, N)
SKEWED = X[:, 0] * np.random.default_rng(1).lognormal(0, 2, N)

pytestmark = pytest.mark.filterwarnings("ignore::fastbag.UndefinedReplicatesWarning")


def run(x=X, y=Y, statistic="ols", **keywords):
    return fb.bootstrap((x, y), statistic, n_resamples=40, random_state=0, **keywords)


def define(x, y, groups=None, weights=1, contrasts=np.eye(3)):  # noqa: B008
    """The estimates, standard errors and degrees of freedom. A fit is a linear map of y."""
    roots = np.sqrt(weights * np.ones(len(y)))
    x, y = np.c_[np.ones(len(y)), x] * roots[:, None], y * roots
    groups = np.arange(len(y)) if groups is None else groups
    whole = contrasts @ np.linalg.pinv(x)
    changes = np.stack(
        [contrasts @ np.linalg.pinv(x * (groups != g)[:, None]) - whole for g in set(groups)], 1
    )
    forms = changes.swapaxes(1, 2) @ changes
    traces = np.trace(forms, axis1=1, axis2=2)
    return (
        whole @ y,
        np.sqrt(y @ forms @ y * (whole**2).sum(axis=1) / traces),
        traces**2 / (forms**2).sum(axis=(1, 2)),
    )


def assert_interval(result, estimate, error, degrees, place=slice(None)):
    assert result.method == "jackknife"
    ends = np.array(result.confidence_interval).reshape(2, *np.shape(result.estimate) or [1])[:, place]
    assert_allclose(ends, stats.t.interval(0.95, degrees, estimate, error), rtol=1e-6)


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_the_definition(groups):
    result, (estimate, error, degrees) = run(groups=groups), define(X, Y, groups)
    assert_interval(result, estimate, error, degrees)
    assert_allclose(result.p_value(), 2 * stats.t.sf(abs(estimate / error), degrees), rtol=1e-4)
    assert_allclose(pickle.loads(pickle.dumps(result)).interval(0.8), result.interval(0.8))
    assert_allclose(result.apply(np.exp).confidence_interval, np.exp(result.confidence_interval))
    assert_interval(run(groups=groups, sample_weight=WEIGHTS), *define(X, Y, groups, WEIGHTS))
    assert_interval(
        run(X * 1e-120, Y * 1e-120, groups=groups), estimate[1:], error[1:], degrees[1:], slice(1, 3)
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_skewed_residuals_widen_the_interval(sign):
    y, x = sign * SKEWED, np.c_[np.ones(N), X]
    estimate, error, degrees = define(X, y)
    changes = estimate - np.array([np.linalg.pinv(x * keep[:, None]) @ y for keep in 1 - np.eye(N)])
    shares = changes / np.hypot.reduce(changes)
    classical = np.std(y - x @ estimate) * np.hypot.reduce(np.linalg.pinv(x), axis=1)
    assert 0 < np.count_nonzero(classical > error) < 3
    t = stats.t.ppf(0.975, np.minimum(degrees, 1 / (shares**4).sum(axis=0)))
    shift = (shares**3).sum(axis=0) * (2 * stats.norm.ppf(0.975) ** 2 + 1) / 6
    ends = estimate + np.maximum(error, classical) * [np.minimum(shift, 0) - t, np.maximum(shift, 0) + t]
    result = run(y=y)
    assert_allclose(result.confidence_interval, ends, rtol=1e-6)
    assert_allclose([result.p_value(end) for end in ends], 0.05, rtol=1e-4)
    assert_allclose(run(np.tile(X, (2, 1)), np.r_[Y, y], by=np.arange(2 * N) // N).interval().low[1], ends[0])
    repeated = run(X.repeat(WEIGHTS, axis=0), y.repeat(WEIGHTS))
    assert_allclose(run(y=y, frequency=WEIGHTS).interval(), repeated.interval(), rtol=1e-6)


def test_frequencies_are_copies():
    assert_interval(run(frequency=WEIGHTS), *define(X.repeat(WEIGHTS, axis=0), Y.repeat(WEIGHTS)))


def test_a_linear_function():
    result = run(groups=GROUPS)
    assert_interval(
        result.apply(lambda b: b[1] - 3 * b[2]), *define(X, Y, GROUPS, contrasts=np.array([[0, 1, -3]]))
    )
    assert result.apply(lambda b: b[1] * b[2]).method != "jackknife"


def test_segments_and_arms():
    half = np.arange(N) % 2
    (a, a_error, a_degrees), (b, b_error, b_degrees) = (define(X[half == k], Y[half == k]) for k in (0, 1))
    assert_interval(run(by=half), b, b_error, b_degrees, 1)
    error = np.hypot(a_error, b_error)
    degrees = error**4 / (a_error**4 / a_degrees + b_error**4 / b_degrees)
    assert_interval(
        fb.compare((X[::2], Y[::2]), (X[1::2], Y[1::2]), "ols", n_resamples=40), a - b, error, degrees
    )


def test_paired_arms_on_one_x_are_the_fit_of_their_difference():
    other = Y + X[:, 1] + RNG.uniform(size=N)
    assert_interval(fb.compare((X, Y), (X, other), "ols", paired=True, n_resamples=40), *define(X, Y - other))


def test_strata_take_their_own_means_out_of_the_error():
    stratum = np.arange(N) % 2
    widths = [
        np.ptp(run(np.arange(N) // 2 % 2 - 0.5, Y + 99 * stratum, strata=s).confidence_interval, axis=0)
        for s in (stratum, None)
    ]
    assert widths[0][0] < widths[1][0] / 3


def test_logistic_regression_is_its_last_newton_step():
    x, y = np.arange(40) < 20, np.r_[np.arange(20) < 19, np.arange(20) < 10]
    chances = np.where(x, 0.95, 0.5)
    curvatures = chances * (1 - chances)
    working = special.logit(chances) + (y - chances) / curvatures
    result = run(x, y, "logistic")
    assert_interval(result, *define(x, working, weights=curvatures, contrasts=np.eye(2)))
    assert np.isposinf(result.bootstrap_distribution[1]).any()
    assert np.isfinite(result.standard_error).all()
    assert result.interval(method="percentile").high[1] == np.inf


def test_it_is_the_default_only_where_few_units_decide():
    rng = np.random.default_rng(2)
    x, y = np.c_[rng.normal(size=2000), np.arange(2000) < 20], rng.normal(size=2000)
    ends, of_bca, of_jackknife = (
        np.array(run(x, y, method=m).confidence_interval) for m in (None, "BCa", "jackknife")
    )
    assert_allclose(ends, np.c_[of_bca[:, :2], of_jackknife[:, 2]])
    assert run(x[:, 0], y / rng.random(2000)).method == "jackknife"  # By its residuals, and not by leverage.
    with pytest.raises(ValueError, match='it is for the coefficients of "ols"'):
        run(X[:, 0], Y, "pearson", method="jackknife")


@pytest.mark.slow
@pytest.mark.parametrize("n_treated", [2, 3])
def test_few_treated_groups_are_not_rejected_too_often(n_treated):
    groups, rng = np.arange(50).repeat(2), np.random.default_rng(1)
    results = (run(groups < n_treated, rng.normal(size=50)[groups], groups=groups) for _ in range(150))
    assert (
        np.mean(
            [result.confidence_interval.low[1] * result.confidence_interval.high[1] > 0 for result in results]
        )
        <= 0.07
    )
