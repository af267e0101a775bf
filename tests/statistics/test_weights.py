"""Tables of frequencies, and Python functions that take weights."""

import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import fastbag as fb

RNG = np.random.default_rng(0)
X, Y = RNG.lognormal(size=(2, 40))
FREQUENCY, GROUPS = RNG.integers(30, size=40), np.arange(40) // 4
DESIGNS = [
    {"sample_weight": Y},
    {"sample_weight": Y, "groups": GROUPS},
    {"frequency": FREQUENCY},
    {"frequency": 10**7 * FREQUENCY, "sample_weight": Y, "strata": GROUPS % 2},
    {"frequency": FREQUENCY, "groups": GROUPS},
    {"scheme": fb.Bayesian(), "sample_weight": Y},
    {"scheme": fb.Bayesian(), "frequency": FREQUENCY},
]


def assert_same(data, one, other, **keywords):
    one, other = (fb.bootstrap(data, f, n_resamples=60, random_state=0, **keywords) for f in (one, other))
    for name in "estimate", "bootstrap_distribution", "standard_error", "confidence_interval":
        np.testing.assert_allclose(getattr(one, name), getattr(other, name), rtol=1e-8)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("function", [np.average, lambda x, weights: (x * weights).sum() / weights.sum()])
@pytest.mark.parametrize("data", [X, np.column_stack([X, Y])])
def test_a_function_that_takes_weights(data, function, design):
    assert_same(data, function, "mean", **design)


@pytest.mark.parametrize("design", DESIGNS[::3])
def test_a_metric_that_takes_sample_weight(design):
    assert_same((X, 2 * Y), metrics.mean_absolute_error, "mae", paired=True, **design)


def test_weights_that_are_required_are_ones_unless_the_data_fills_them():
    def mean(x, weights):
        return (x * weights).sum() / weights.sum()

    assert_same(X, mean, "mean")
    assert fb.bootstrap((X, Y), mean, paired=True, n_resamples=9).estimate == pytest.approx(mean(X, Y))


@pytest.mark.parametrize("design", [{}, {"strata": GROUPS % 2}, {"groups": GROUPS}, {"scheme": fb.Poisson()}])
@pytest.mark.parametrize("function", [lambda x: x.std(), lambda x, axis: x.std(axis)])
def test_a_function_without_weights_gets_the_expanded_rows(function, design):
    assert_same(X, function, "std", frequency=FREQUENCY, **design)


@pytest.mark.parametrize(
    "scheme", [None, fb.Multinomial(0.3), fb.Subsample(0.3), fb.Poisson(), fb.Bayesian()]
)
def test_replicates_have_the_expanded_tables_distribution(scheme):
    statistics, keywords = ["mean", "sum", fb.trimmed_mean(0.1)], {"scheme": scheme, "random_state": 0}
    tallied = fb.bootstrap(X, statistics, frequency=FREQUENCY, **keywords)
    expanded = fb.bootstrap(X.repeat(FREQUENCY), statistics, **keywords)
    assert (
        stats.ks_2samp(tallied.bootstrap_distribution, expanded.bootstrap_distribution, axis=1).pvalue.min()
        > 1e-3
    )
    gaps = np.subtract(tallied.confidence_interval, expanded.confidence_interval)
    assert (abs(gaps) < 0.15 * expanded.standard_error).all()


@pytest.mark.slow
@pytest.mark.parametrize("statistic", ["std", fb.trimmed_mean(0.1)])
def test_the_studentized_interval_is_the_expanded_tables(statistic):
    keywords = {"method": "studentized", "n_resamples": 2000, "random_state": 0}
    tallied = fb.bootstrap(X, statistic, frequency=FREQUENCY, **keywords)
    expanded = fb.bootstrap(X.repeat(FREQUENCY), statistic, **keywords)
    np.testing.assert_allclose(
        tallied.confidence_interval, expanded.confidence_interval, atol=0.3 * expanded.standard_error
    )


@pytest.mark.parametrize("n", [10**9, 10**13])
def test_billions_of_observations(n):
    x, chances = 1e6 + np.arange(1000.0), np.linspace(2, 0, 1000) / 1000
    frequency = np.random.default_rng(0).multinomial(n, chances)
    result = fb.bootstrap(x, ["mean", "std", "median"], frequency=frequency, n_resamples=2000, random_state=0)
    mean = np.average(x, weights=frequency)
    deviation = np.sqrt(np.average((x - mean) ** 2, weights=frequency))
    median = np.quantile(x, 0.5, weights=frequency, method="inverted_cdf")
    np.testing.assert_allclose(result.estimate, [mean, deviation, median], rtol=1e-12)
    assert result.standard_error[0] == pytest.approx(deviation / np.sqrt(n), rel=0.05)
    assert (abs(result.acceleration) < 1e-4).all()


def test_a_few_events_among_a_trillion():
    result = fb.bootstrap([1, 0], ["mean", "var"], frequency=[9, 10**12], random_state=0)
    np.testing.assert_allclose(result.acceleration, 1 / 18, rtol=1e-6)
    np.testing.assert_allclose(result.standard_error, 3e-12, rtol=0.03)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).interval(0.9), result.interval(0.9))


def test_one_row_may_be_a_stratum_of_many_observations():
    result = fb.bootstrap(
        [1, 2, np.nan, 7], "mean", frequency=[5, 5, 0, 10], strata=[0, 0, 1, 2], random_state=0
    )
    assert result.standard_error == pytest.approx(np.sqrt(10 * 0.25 * 10 / 9) / 20, rel=0.03)


def test_a_function_of_many_distinct_rows_is_jackknifed_in_folds():
    rng = np.random.default_rng(0)
    x, frequency = np.append(rng.random(400) / 10**4, 1), np.append(rng.integers(1, 10**4, 400), 4)
    folded, exact = (
        fb.bootstrap(x, f, frequency=frequency, n_resamples=99, rng=0) for f in (np.average, "mean")
    )
    assert folded.acceleration == pytest.approx(exact.acceleration, rel=0.3)
    assert exact.acceleration > 0.07


def test_compare_takes_a_frequency_for_each_arm():
    result = fb.compare([0, 1], [0, 1], "mean", frequency=([9 * 10**8, 10**8], [8000, 2000]), random_state=0)
    assert result.estimate == pytest.approx(-0.1)
    assert result.standard_error == pytest.approx(0.004, rel=0.03)
    with pytest.raises(ValueError, match=r"sample_weight=.*frequency="):
        fb.compare(X, Y, "mean", draw_weight=(Y, X))
