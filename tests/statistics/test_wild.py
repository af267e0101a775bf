"""The wild bootstrap, against refitting every resample, and against statsmodels and wildboottest."""

import pickle

import numpy as np
import pytest

import fastbag as fb
from fastbag_kernels.statistics.wild import write_wild_sums

N, G = 120, 9
_rng = np.random.default_rng(0)
GROUPS = np.sort(np.append(np.arange(G), _rng.choice(G, N - G, p=np.arange(1, G + 1) / 45)))
X = _rng.normal(size=(N, 2)) + _rng.normal(size=(G, 2))[GROUPS]
Y = X @ [0.3, -0.2] + _rng.normal(size=G)[GROUPS] + _rng.normal(size=N)
WEIGHT = _rng.uniform(0.5, 3, N)
DUMMIES = np.column_stack([X, GROUPS[:, None] == np.arange(1, G)])
ROOT_FIVE = 5**0.5


def wild(x=X, y=Y, weights="webb", jackknife=False, **keywords):
    keywords = {"groups": GROUPS, "n_resamples": 199, "random_state": 0} | keywords
    return fb.bootstrap((x, y), "ols", scheme=fb.Wild(weights, jackknife), **keywords)


def draw_weights(n_units, weights, n_resamples=199):
    """The draws of seed 0, as the kernel's sums of an identity matrix."""
    term = wild(weights=weights, method="basic")._replicates.fits[0]
    tables = np.eye(n_units + -n_units % 4, n_units), np.empty((0, 0))
    return term._run(write_wild_sums, tables, (n_units, n_resamples), 0, 1)[:, :n_resamples].T


def fit(x, y, groups):
    bread = np.linalg.inv(x.T @ x)
    coefficients = bread @ x.T @ y
    scores = np.array([x[groups == g].T @ (y - x @ coefficients)[groups == g] for g in np.unique(groups)])
    return coefficients, np.sqrt(((scores @ bread) ** 2).sum(axis=0))


def find_residuals(x, y, groups, jackknife):
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    for g in np.unique(groups) if jackknife else []:
        own = groups == g
        residuals[own] = y[own] - x[own] @ np.linalg.lstsq(x[~own], y[~own])[0]
    return residuals


def refitted_p_value(x, y, groups, j, null, drawn, jackknife, alternative):
    others, shifted = np.delete(x, j, axis=1), y - null * x[:, j]
    fitted = others @ np.linalg.lstsq(others, shifted)[0]
    residuals = find_residuals(others, shifted, groups, jackknife)
    samples = [shifted, *(fitted + v[groups] * residuals for v in drawn)]
    t = np.array([np.divide(*fit(x, each, groups))[j] for each in samples])
    t = {"two-sided": abs(t), "greater": t, "less": -t}[alternative]
    is_tie = np.isclose(t[1:], t[0], rtol=1e-10, atol=0)
    return (1 + np.where(is_tie, 0.5, t[1:] > t[0]).sum()) / len(t)


@pytest.mark.parametrize(
    ("weights", "values", "chances"),
    [
        ("rademacher", [-1, 1], [0.5, 0.5]),
        ("webb", [-(1.5**0.5), -1, -(0.5**0.5), 0.5**0.5, 1, 1.5**0.5], [1 / 6] * 6),
        ("mammen", [(1 - ROOT_FIVE) / 2, (1 + ROOT_FIVE) / 2], [0.7236068, 0.2763932]),
    ],
)
def test_weights_have_their_distribution(weights, values, chances):
    drawn = draw_weights(10, weights, 20_000)
    found, counts = np.unique(drawn, return_counts=True)
    np.testing.assert_allclose(found, values)
    np.testing.assert_allclose(counts / drawn.size, chances, atol=0.004)
    np.testing.assert_allclose(drawn.T @ drawn / len(drawn), np.eye(10), atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("jackknife", [False, True])
@pytest.mark.parametrize(
    ("weights", "groups", "x", "weight", "alternative"),
    [
        ("rademacher", GROUPS, X, None, "two-sided"),
        ("webb", GROUPS, X, WEIGHT, "greater"),
        ("mammen", GROUPS, X, None, "less"),
        ("webb", GROUPS, DUMMIES, None, "two-sided"),
        ("mammen", None, X[:24], None, "two-sided"),
    ],
)
@pytest.mark.filterwarnings("ignore::fastbag.UndefinedReplicatesWarning")
def test_replicates_and_p_values_are_those_of_refitting(weights, groups, x, weight, alternative, jackknife):
    y, units = Y[: len(x)], np.arange(len(x)) if groups is None else groups
    result = wild(x, y, weights, jackknife, groups=groups, sample_weight=weight)
    roots = np.sqrt(np.ones(len(x)) if weight is None else weight)
    x, y, drawn = (
        np.column_stack([roots, x * roots[:, None]]),
        y * roots,
        draw_weights(units.max() + 1, weights),
    )
    fitted = x @ np.linalg.lstsq(x, y)[0]
    residuals = find_residuals(x, y, units, jackknife)
    refitted = np.linalg.lstsq(x, (fitted + drawn[:, units] * residuals).T)[0]
    np.testing.assert_allclose(result.bootstrap_distribution[1:3], refitted[1:3], atol=1e-12)
    for j, null in (1, 0.2), (2, -0.1):
        expected = refitted_p_value(x, y, units, j, null, drawn, jackknife, alternative)
        assert result.p_value(null, alternative)[j] == pytest.approx(expected)


# From statsmodels 0.15 (cov_type "cluster" and "HC1") and wildboottest 0.3.2 (199,999 resamples).
PEERS = {
    "groups": ([0.30959, 0.1462, 0.15287], [0.7462, 0.1177, 0.7084]),
    "jackknife": (None, [0.764, 0.1333, 0.738]),
    "rows": ([0.13052, 0.08763, 0.09581], [0.3652, 0.0, 0.3918]),
}


@pytest.mark.parametrize("case", PEERS)
def test_errors_and_p_values_are_the_peers(case):
    errors, p_values = PEERS[case]
    if errors is None:
        x = np.column_stack([np.ones(N), X])
        left_out = np.array([np.linalg.lstsq(x[g != GROUPS], Y[g != GROUPS])[0] for g in range(G)])
        errors = np.sqrt((G - 1) / G * ((left_out - np.linalg.lstsq(x, Y)[0]) ** 2).sum(axis=0))
    groups = None if case == "rows" else GROUPS
    result = wild(
        X,
        Y,
        "rademacher" if groups is None else "webb",
        case == "jackknife",
        groups=groups,
        n_resamples=99_999,
    )
    np.testing.assert_allclose(result.standard_error, errors, rtol=0.01)
    np.testing.assert_allclose(result.p_value(), p_values, atol=0.006)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("simultaneous", [False, True])
def test_the_interval_ends_where_the_test_rejects(alternative, simultaneous):
    result = wild(alternative=alternative, confidence_level=0.9, n_resamples=999)
    for end, outward in zip(result.interval(simultaneous=simultaneous), (-1e-7, 1e-7), strict=True):
        if np.isfinite(end).all():
            assert (result.p_value(end + outward, simultaneous=simultaneous) <= 0.1 + 1e-9).all()
            assert (result.p_value(end - outward, simultaneous=simultaneous) > 0.1).all()
        else:
            assert alternative == ("less" if outward < 0 else "greater")


def test_the_monte_carlo_error_is_that_between_seeds():
    results = [wild(n_resamples=999, random_state=seed) for seed in range(60)]
    spread = np.std([each.confidence_interval for each in results], axis=0)
    np.testing.assert_allclose(
        np.mean([each.monte_carlo_error for each in results], axis=0), spread, rtol=0.4
    )


def test_a_linear_function_keeps_the_restricted_test():
    difference = wild().apply(lambda b: 2 * (b[1] - b[2]) + 1)
    direct = wild(np.column_stack([X[:, 0], X.sum(axis=1)]))
    assert difference.method == "restricted"
    np.testing.assert_allclose(
        difference.confidence_interval, 2 * np.array(direct.confidence_interval)[:, 1] + 1
    )
    assert difference.p_value(1) == direct.p_value()[1]
    curved = wild().apply(np.sinh)
    assert curved.method == "expanded"
    with pytest.raises(ValueError, match="not linear"):
        curved.interval(method="restricted")


@pytest.mark.parametrize("function", [np.exp, np.expm1])
def test_an_exponential_keeps_the_restricted_test(function):
    plain = wild(by=np.arange(N) % 2)
    result = pickle.loads(pickle.dumps(plain.apply(function)))
    np.testing.assert_allclose(result.confidence_interval, function(plain.confidence_interval))
    np.testing.assert_allclose(
        result.interval(alternative="less"), function(plain.interval(alternative="less"))
    )
    nulls = np.arange(6).reshape(2, 3) / 10
    np.testing.assert_array_equal(result.p_value(function(nulls)), plain.p_value(nulls))
    np.testing.assert_array_equal(result.p_value(-5), plain.p_value(-1e9))


def test_the_jackknife_is_the_default_only_beside_a_large_group():
    for groups, is_large in (np.maximum(np.arange(N) // 6, 9), True), (np.arange(N) % 7, False):
        default, same, other = (
            wild(groups=groups, jackknife=each) for each in (None, is_large, not is_large)
        )
        np.testing.assert_array_equal(default.p_value(), same.p_value())
        assert (default.standard_error != other.standard_error).all()


def test_threads_ranges_and_pickling_change_no_bit():
    whole = wild(groups=None, n_resamples=9999, n_jobs=2)
    continued = wild(
        groups=None, n_resamples=9999 - 37, n_jobs=1, bootstrap_result=wild(groups=None, n_resamples=37)
    )
    assert np.array_equal(whole.bootstrap_distribution, continued.bootstrap_distribution)
    assert np.array_equal(whole.confidence_interval, continued.confidence_interval)
    assert np.array_equal(whole.p_value(), pickle.loads(pickle.dumps(continued)).p_value())


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_a_frequency_is_the_expanded_table(groups):
    frequency = np.arange(N) % 3 + (np.diff(GROUPS, prepend=-1) > 0)
    rows = np.arange(N).repeat(frequency)
    found = wild(groups=groups, frequency=frequency)
    expanded = wild(X[rows], Y[rows], groups=None if groups is None else groups[rows])
    np.testing.assert_allclose(found.confidence_interval, expanded.confidence_interval, rtol=1e-7)
    np.testing.assert_allclose(found.standard_error, expanded.standard_error)


def test_a_group_without_weight_is_no_group():
    kept = GROUPS != 3
    found, expected = wild(sample_weight=kept), wild(X[kept], Y[kept], groups=GROUPS[kept])
    np.testing.assert_allclose(found.confidence_interval, expected.confidence_interval, rtol=1e-7)
    np.testing.assert_allclose(found.standard_error, expected.standard_error)


@pytest.mark.parametrize(("origin", "unit"), [(1e7, 1), (0, 1e150), (0, 1e-150)])
def test_origin_and_units_do_not_matter(origin, unit):
    moved = np.array(wild(X + origin, (Y + origin) * unit).confidence_interval)
    np.testing.assert_allclose(moved[:, 1:] / unit, np.array(wild().confidence_interval)[:, 1:], rtol=1e-6)


def test_a_coefficient_that_one_group_decides_is_named_and_undefined():
    with pytest.warns(fb.UndefinedReplicatesWarning, match="one particular group"):
        result = wild(DUMMIES)
    is_slope = np.isin(np.arange(G + 2), [1, 2])
    for figure in result.standard_error, *result.confidence_interval, result.p_value():
        assert np.array_equal(np.isfinite(figure), is_slope)
    assert np.array_equal(result.n_undefined, 199 * ~is_slope)
    assert "one particular group" in repr(result)


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_each_segment_is_a_regression_of_its_own(groups):
    by, options = np.where(np.arange(N) < 2, 2, np.arange(N) % 2), {"n_resamples": 19_999}
    with pytest.warns(fb.UndefinedReplicatesWarning, match="No interval for 3 of the 9"):
        result = wild(groups=groups, by=by, **options)
    assert np.isnan(result.p_value()[2]).all()
    for k in 0, 1:
        alone = wild(X[by == k], Y[by == k], groups=None if groups is None else groups[by == k], **options)
        np.testing.assert_allclose(result.standard_error[k], alone.standard_error, rtol=0.03)
        np.testing.assert_allclose(result.p_value()[k], alone.p_value(), atol=0.02)


@pytest.mark.parametrize(("shift", "correlation"), [(0, 1), (G, 0)])
def test_segments_share_the_weights_of_the_groups_that_they_share(shift, correlation):
    twice = {"groups": np.append(GROUPS, GROUPS + shift), "by": np.arange(2 * N) // N, "n_resamples": 1999}
    result = wild(np.vstack([X, X]), np.append(Y, Y), **twice)
    assert np.corrcoef(result.bootstrap_distribution[:, 1])[0, 1] == pytest.approx(correlation, abs=0.08)
    assert result.apply(lambda b: b[0, 1] - b[0, 2]).method == "restricted"
    assert result.apply(lambda b: b[0, 1] - b[1, 2]).method == "expanded"


def test_a_perfect_fit_is_degenerate():
    result = wild(y=X @ [0.3, 0.7] + 0.1)
    assert result.degenerate.all()
    assert np.array_equal(result.confidence_interval.low, result.estimate)
    assert (result.p_value(result.estimate) == 1).all()


@pytest.mark.parametrize("jackknife", [False, True])
def test_too_few_patterns_give_an_infinite_interval(jackknife):
    with pytest.warns(RuntimeWarning, match='Use Wild\\("webb"\\)'):
        result = wild(weights="rademacher", jackknife=jackknife, groups=np.arange(N) % 4)
    assert np.isinf(result.confidence_interval).all()
    assert (result.p_value(100) >= 1 / 16).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.Wild("normal"), "weights must be one of"),
        (lambda: wild(strata=GROUPS % 2), "Wild.*strata"),
        (lambda: wild(counts=fb.counts(N, 9, groups=GROUPS)), "Wild.*counts"),
        (lambda: wild(method="BCa"), "not valid with Wild"),
        (lambda: wild(method="studentized"), "not valid with Wild"),
        (lambda: wild(groups=None, frequency=np.full(N, 10**9)), "Wild.*frequency"),
        (lambda: wild(X[:3], Y[:3], groups=None), "more rows than the 3 coefficients"),
        (lambda: wild(GROUPS > 4, groups=GROUPS > 4), "no coefficient's error"),
        (lambda: fb.bootstrap((X, Y), "ols", method="restricted"), "not valid with Multinomial"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda scheme: fb.counts(N, 2, scheme=scheme),
        lambda scheme: fb.indices(N, 2, scheme=scheme),
        lambda scheme: fb.iter_counts(N, 2, scheme=scheme),
        lambda scheme: fb.jit.sampler(N, scheme=scheme),
        lambda scheme: fb.bootstrap(Y, "mean", scheme=scheme),
        lambda scheme: fb.bootstrap((X, Y), lambda x, y: y.mean(), paired=True, scheme=scheme),
        lambda scheme: fb.compare((X, Y), (X, Y), "ols", scheme=scheme),
        lambda scheme: fb.RandomForestRegressor(scheme=scheme).fit(X, Y),
        lambda scheme: fb.BaggingRegressor(scheme=scheme).fit(X, Y),
        lambda scheme: fb.prediction_error(fb.StumpRegressor(), X, Y, scheme=scheme),
        lambda scheme: fb.bias_variance(fb.StumpRegressor(), X, Y, X, Y, scheme=scheme),
        lambda scheme: fb.compare_baselines(fb.StumpRegressor(), X, Y, X, Y, scheme=scheme),
        lambda scheme: fb.tune(fb.RandomForestRegressor(), {"max_depth": [1]}, X, Y, scheme=scheme),
    ],
)
def test_every_other_call_refuses_it(call):
    with pytest.raises(ValueError, match=r"Wild\(\)"):
        call(fb.Wild())


@pytest.mark.parametrize("weights", ["rademacher", "webb", "mammen"])
def test_small_segments_get_the_same_weights_from_one_pass_over_the_stream(weights, monkeypatch):
    rows = np.arange(480)
    x, y = np.random.default_rng(1).normal(size=(2, 480))
    keywords = {"by": rows // 16, "groups": np.where(rows, rows, 479), "n_resamples": 99}
    monkeypatch.setattr("fastbag.statistics.wild.weights.STORED_A_SEGMENT", 2)
    shared = wild(x, y, weights, **keywords)
    assert sum(len(fit.shared_units) > 0 for fit in shared._replicates.fits) > 20
    monkeypatch.setattr("fastbag.statistics.wild.regression.MOST_UNUSED", 10**6)
    alone = wild(x, y, weights, **keywords)
    np.testing.assert_allclose(shared.bootstrap_distribution, alone.bootstrap_distribution, atol=1e-12)
    np.testing.assert_allclose(shared.confidence_interval, alone.confidence_interval, 1e-7)


def test_the_limit_on_frequency_is_for_all_the_segments_together():
    with pytest.raises(ValueError, match="frequency may total at most"):
        wild(groups=None, by=np.arange(N) % 4, frequency=np.full(N, 2**27 // N))
