"""Each built-in statistic against NumPy, SciPy or scikit-learn on the repeated rows."""

from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn import linear_model, metrics

import fastbag as fb

N = 61
_rng = np.random.default_rng(0)
X = _rng.lognormal(size=N).round(1)
Y = X + _rng.normal(size=N)
FEATURES = np.column_stack([X, _rng.normal(size=N) * 100])
LABELS = (Y > 1).astype(int)
SCORES = (1 / (1 + np.exp(1 - X))).round(1).clip(0.01, 0.99)
GUESSES = (SCORES > 0.5).astype(int)
GROUPS = _rng.integers(20, size=N)
WHOLE_WEIGHTS = _rng.integers(4, size=N)
WEIGHTS = _rng.exponential(size=N)
FREQUENCY = _rng.integers(5, size=N)


def least_squares(features, y, sample_weight=None):
    model = linear_model.LinearRegression().fit(features, y, sample_weight)
    return np.array([model.intercept_, *model.coef_])


ORACLES = {
    "mean": ((X,), np.mean),
    "sum": ((X,), np.sum),
    "var": ((X,), np.var),
    "std": ((X,), np.std),
    "median": ((X,), np.median),
    fb.quantile(0): ((Y,), np.min),
    fb.quantile(0.83): ((Y,), lambda x: np.quantile(x, 0.83)),
    fb.quantile(1): ((Y,), np.max),
    fb.trimmed_mean(0): ((X,), np.mean),
    fb.trimmed_mean(0.2): ((Y,), lambda x: stats.trim_mean(x, 0.2)),
    "ratio": ((Y, X), lambda y, x: y.sum() / x.sum()),
    "pearson": ((X, Y), lambda x, y: np.corrcoef(x, y)[0, 1]),
    "ols": ((FEATURES, Y), least_squares),
    "auc": ((LABELS, SCORES), metrics.roc_auc_score),
    "average_precision": ((LABELS, SCORES), metrics.average_precision_score),
    "accuracy": ((LABELS, GUESSES), metrics.accuracy_score),
    "f1": ((LABELS, GUESSES), metrics.f1_score),
    "mse": ((Y, X), metrics.mean_squared_error),
    "mae": ((Y, X), metrics.mean_absolute_error),
    "r2": ((Y, X), metrics.r2_score),
    "brier": ((LABELS, SCORES), metrics.brier_score_loss),
    "log_loss": ((LABELS, SCORES), metrics.log_loss),
}
DESIGNS = {
    "plain": {},
    "groups in strata": {"groups": GROUPS, "strata": GROUPS % 3},
    "poisson": {"scheme": fb.Poisson()},
    "small frequencies": {"frequency": FREQUENCY},
    "frequencies in strata": {"frequency": 9 * FREQUENCY, "strata": GROUPS % 3},
    "frequencies in groups": {"frequency": FREQUENCY, "groups": GROUPS},
    "circular": {"scheme": fb.Blocks(4), "strata": np.arange(N) % 2},
    "stationary": {"scheme": fb.Blocks(4, "stationary"), "strata": np.arange(N) % 2},
    "subsample": {"scheme": fb.Subsample(40)},
}


def repeated(oracle, data, counts):
    return oracle(*(np.repeat(column, counts, axis=0) for column in data))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("statistic", ORACLES, ids=str)
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("weight", [None, WHOLE_WEIGHTS], ids=["unweighted", "weighted"])
def test_replicates_are_the_statistic_of_the_repeated_rows(statistic, design, weight):
    (data, oracle), keywords = ORACLES[statistic], {**DESIGNS[design], "random_state": 1}
    result = fb.bootstrap(data, statistic, n_resamples=6, sample_weight=weight, **keywords)
    copies = 1 if weight is None else weight
    expected = np.array([repeated(oracle, data, counts * copies) for counts in fb.counts(N, 6, **keywords)])
    if (statistic, design) == ("sum", "subsample"):
        expected *= N / 40
    assert_close(result.bootstrap_distribution, expected.T)
    assert_close(result.estimate, repeated(oracle, data, copies * keywords.get("frequency", 1)))


@pytest.mark.parametrize("statistic", ORACLES, ids=str)
@pytest.mark.parametrize("by_row", [{}, {"strata": GROUPS % 3, "sample_weight": WEIGHTS}, {"groups": GROUPS}])
def test_frequency_gives_the_expanded_tables_estimate_and_acceleration(statistic, by_row):
    data, keywords = ORACLES[statistic][0], {"n_resamples": 20, "random_state": 0}
    expand = partial(np.repeat, repeats=FREQUENCY, axis=0)
    result = fb.bootstrap(data, statistic, frequency=FREQUENCY, **by_row, **keywords)
    by_row = {name: expand(values) for name, values in by_row.items()}
    keywords["n_resamples"] = 4000 if statistic == "average_precision" else 20  # So that it needs no folds.
    expanded = fb.bootstrap(tuple(map(expand, data)), statistic, **by_row, **keywords)
    assert_close(result.estimate, expanded.estimate)
    np.testing.assert_allclose(result.acceleration, expanded.acceleration, atol=1e-9)


@pytest.mark.parametrize("statistic", ["ols", "auc", "average_precision", "f1", "r2", "log_loss"])
def test_fractional_weights_are_scikit_learns(statistic):
    (data, oracle), keywords = ORACLES[statistic], {"scheme": fb.Bayesian(), "random_state": 0}
    result = fb.bootstrap(data, statistic, n_resamples=5, sample_weight=WEIGHTS, **keywords)
    expected = [oracle(*data, sample_weight=weights * WEIGHTS) for weights in fb.counts(N, 5, **keywords)]
    assert_close(result.bootstrap_distribution, np.transpose(expected))


def test_only_the_ratios_of_fractional_weights_matter_to_a_quantile():
    def draw(weights):
        order = [fb.quantile(0.3), fb.trimmed_mean(0.1)]
        return fb.bootstrap(Y, order, n_resamples=50, sample_weight=weights, random_state=0)

    assert_close(draw(np.full(N, 0.01)).bootstrap_distribution, draw(None).bootstrap_distribution)
    assert_close(draw(WEIGHTS / 1e6).bootstrap_distribution, draw(WEIGHTS * 1e6).bootstrap_distribution)
    assert draw(WEIGHTS).estimate[0] == np.quantile(Y, 0.3, weights=WEIGHTS, method="inverted_cdf")


@pytest.mark.parametrize("statistic", [s for s in ORACLES if s != "sum"], ids=str)
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_the_weights_does_not_matter(statistic, scale):
    plain, scaled = (
        fb.bootstrap(ORACLES[statistic][0], statistic, n_resamples=20, sample_weight=weights, random_state=0)
        for weights in (WEIGHTS, WEIGHTS * scale)
    )
    assert_close(scaled.bootstrap_distribution, plain.bootstrap_distribution)


def jackknife_acceleration(oracle, data, units, strata, copies):
    left_out = {u: repeated(oracle, data, copies * (units != u)) for u in np.unique(units)}
    influences = []
    for stratum in np.unique(strata):
        values = np.array([left_out[u] for u in np.unique(units[strata == stratum])])
        influences.append((values.mean(axis=0) - values) * (len(values) - 1) / len(values))
    influence = np.concatenate(influences)
    return (influence**3).sum(axis=0) / (6 * (influence**2).sum(axis=0) ** 1.5)


@pytest.mark.slow
@pytest.mark.parametrize("statistic", ORACLES, ids=str)
@pytest.mark.parametrize("is_grouped", [False, True])
def test_acceleration_is_the_jackknifes(statistic, is_grouped):
    data, oracle = ORACLES[statistic]
    units, strata, copies = (GROUPS, GROUPS % 3, WHOLE_WEIGHTS) if is_grouped else (np.arange(N), 0 * X, 1)
    keywords = {"groups": units, "strata": strata, "sample_weight": copies} if is_grouped else {}
    result = fb.bootstrap(data, statistic, n_resamples=10, random_state=0, **keywords)
    with np.errstate(invalid="ignore"):
        expected = np.nan_to_num(jackknife_acceleration(oracle, data, units, strata, copies))
    np.testing.assert_allclose(result.acceleration, expected, atol=1e-9)


@pytest.mark.parametrize("statistic", ["mean", "median", "pearson", "auc"])
def test_many_rows_on_any_number_of_threads(statistic):
    rng = np.random.default_rng(1)
    data = [column[rng.integers(N, size=2503)] for column in ORACLES[statistic][0]]
    data[-1] = data[-1] + rng.normal(size=2503)
    one, three = (fb.bootstrap(data, statistic, n_resamples=3001, random_state=2, n_jobs=k) for k in (1, 3))
    np.testing.assert_array_equal(one.bootstrap_distribution, three.bootstrap_distribution)
    counts = fb.counts(2503, 3, start=2998, random_state=2)
    expected = [repeated(ORACLES[statistic][1], data, each) for each in counts]
    assert_close(three.bootstrap_distribution[-3:], expected)


def test_given_counts_of_any_size():
    counts = np.array([[70_000, 1, 0], [0, 0, 1], [1, 2, 300]])
    result = fb.bootstrap([1.0, 2.0, 4.0], ["sum", "median"], counts=counts)
    assert result.bootstrap_distribution.tolist() == [[70_002, 4, 1205], [1, 4, 4]]


@pytest.mark.parametrize("statistic", ["std", "var", "pearson", "r2", "ols"])
def test_the_origin_does_not_matter(statistic):
    data = [np.round(column * 2**16) / 2**16 for column in ORACLES[statistic][0]]
    results = (fb.bootstrap([each + shift for each in data], statistic, random_state=0) for shift in (0, 1e9))
    near, far = (np.array(result.confidence_interval) for result in results)
    slopes = np.s_[:, 1:] if statistic == "ols" else ()
    np.testing.assert_allclose(far[slopes], near[slopes], rtol=1e-9)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("method", ["BCa", "normal", "studentized"])
def test_the_units_do_not_matter(scale, method):
    plain, scaled = (
        fb.bootstrap(x, ["mean", "std", "median"], n_resamples=199, method=method, random_state=0)
        for x in (Y, Y * scale)
    )
    np.testing.assert_allclose(np.divide(scaled.confidence_interval, scale), plain.confidence_interval)


def test_an_outlier_does_not_erase_the_rest():
    x = np.array([0, 1e-3, 0, 1e-3, 1e15])
    result = fb.bootstrap(x, ["mean", "std"], counts=[[2, 1, 1, 1, 0], [1, 1, 1, 1, 1]])
    np.testing.assert_allclose(result.bootstrap_distribution[:, 0], [4e-4, np.std([0, 0, 0, 1e-3, 1e-3])])


@pytest.mark.parametrize("kind", ["circular", "stationary"])
def test_an_outlier_does_not_erase_later_blocks(kind):
    x, keywords = np.append(1e15, X), {"scheme": fb.Blocks(5, kind), "random_state": 0}
    result = fb.bootstrap(x, "std", n_resamples=20, **keywords)
    assert_close(result.bootstrap_distribution, x[fb.indices(len(x), 20, **keywords)].std(axis=1))


def test_a_resample_of_one_value_has_no_spread_and_no_correlation():
    x, counts = [0.1, 0.7, 3.3], [[0, 0, 3], [3, 0, 0], [1, 1, 1]]
    assert fb.bootstrap(x, "std", counts=counts).bootstrap_distribution[:2].tolist() == [0, 0]
    for statistic in "pearson", "ols", "r2":
        with pytest.warns(fb.UndefinedReplicatesWarning, match="2 of 3"):
            fb.bootstrap((x, [1.3, 0.2, 5.1]), statistic, counts=counts)


def test_least_squares_on_nearly_collinear_columns_and_with_its_own_intercept():
    t = np.linspace(1000, 1001, N)
    features = np.column_stack([t, np.full(N, 2.0), t * t])
    result = fb.bootstrap((features, 3 * t + 8 - 0.5 * t * t), "ols", n_resamples=20, random_state=0)
    np.testing.assert_allclose(result.bootstrap_distribution.T, np.tile([3, 4, -0.5], (20, 1)), rtol=1e-3)


@pytest.mark.parametrize("statistic", ["auc", "accuracy", "f1", "brier"])
@pytest.mark.parametrize("names", [["no", "yes"], [False, True], [-1.0, 1.0]])
def test_labels_of_any_type(statistic, names):
    data, oracle = ORACLES[statistic]
    named = [np.take(names, column) if column.dtype.kind == "i" else column for column in data]
    if (statistic, names[1]) == ("f1", "yes"):
        statistic = fb.metric("f1", pos_label="yes")
    assert_close(fb.bootstrap(named, statistic, n_resamples=9, random_state=0).estimate, oracle(*data))
