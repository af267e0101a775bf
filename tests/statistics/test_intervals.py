"""Intervals against R's boot, SciPy, closed forms and their own definitions."""

import json
import math
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import fastbag as fb
from fastbag.statistics.intervals import ends as intervals
from fastbag_kernels.statistics.normal import normal_quantile

# Three small published tables, each with its source, and what R's boot package finds on them.
BOOT = json.loads(Path(__file__).with_name("boot_reference.json").read_text())["cases"]
AIRCONDIT = np.array(BOOT["aircondit_mean"]["data"]["hours"])
SKEWED = np.random.default_rng(0).lognormal(size=40)
METHODS = ["percentile", "expanded", "basic", "normal", "BC", "BCa", "studentized"]


def assert_agrees_with_r(data, statistic, r, step=0):
    """`step` is the distance between neighbouring values of a statistic that takes few."""
    result = fb.bootstrap(tuple(data), statistic, n_resamples=200_000, random_state=0)
    allowed = 4 * math.sqrt(2)
    assert result.estimate == pytest.approx(r["estimate"])
    assert result.acceleration == pytest.approx(r["acceleration_mean_centred"])
    assert result.standard_error == pytest.approx(r["se"], abs=allowed * r["se_mc_se"])
    assert result.bias == pytest.approx(r["bias"], abs=allowed * r["bias_mc_se"])
    for level in 90, 95:
        for method in "normal", "basic", "percentile", "bca", "studentized":
            expected = r[f"ci{level}"][method.replace("bca", "bca_mean_centred")]
            error = np.subtract(result.interval(level / 100, method), expected["interval"])
            assert (np.abs(error) < allowed * np.array(expected["mc_se"]) + step).all(), (level, method)


@pytest.mark.parametrize(
    ("case", "statistic", "columns", "step"),
    [
        ("aircondit_mean", "mean", ["hours"], 1 / 12),
        ("city_ratio", "ratio", ["x", "u"], 0),
        ("law_correlation", "pearson", ["LSAT", "GPA"], 0),
    ],
)
def test_published_tables_against_r(case, statistic, columns, step):
    assert_agrees_with_r([BOOT[case]["data"][name] for name in columns], statistic, BOOT[case], step)


def test_a_larger_table_against_r(reference, data_folder):
    r = reference["boot_ci"]["results"]["bigcity_ratio"]
    u, x = np.loadtxt(data_folder / r["file"], delimiter=",", skiprows=1).T
    assert_agrees_with_r((x, u), "ratio", r)


@pytest.mark.parametrize(("kind", "name"), [("circular", "fixed"), ("stationary", "geom")])
def test_block_errors_against_r(kind, name, reference, data_folder):
    r = reference["tsboot"]["results"]["nile"][name]
    flow = np.loadtxt(data_folder / "nile.csv", delimiter=",", skiprows=1)[:, 1]
    result = fb.bootstrap(flow, "mean", scheme=fb.Blocks(10, kind), n_resamples=200_000, random_state=0)
    assert result.standard_error == pytest.approx(r["se_exact"], abs=2 * r["se_mc_se"])


def difference_of_means(a, b, axis):
    return a.mean(axis) - b.mean(axis)


@pytest.mark.parametrize("method", ["percentile", "basic", "BCa"])
@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize(
    ("data", "statistic"), [((SKEWED,), np.std), ((SKEWED, SKEWED[:9] ** 2), difference_of_means)]
)
def test_scipy_finds_the_same_interval_in_our_replicates(data, statistic, method, alternative):
    keywords = {"method": method, "alternative": alternative, "confidence_level": 0.9}
    ours = fb.bootstrap(data, statistic, n_resamples=999, rng=0, **keywords)
    theirs = stats.bootstrap(data, statistic, n_resamples=0, bootstrap_result=ours, **keywords)
    np.testing.assert_allclose(ours.confidence_interval, theirs.confidence_interval, rtol=1e-10)
    assert ours.standard_error == pytest.approx(theirs.standard_error, rel=1e-12)


def test_normal_bc_and_studentized_by_their_definitions():
    result = fb.bootstrap(AIRCONDIT, "mean", n_resamples=2000, random_state=0)
    drawn, estimate = AIRCONDIT[fb.indices(12, 2000, random_state=0)], AIRCONDIT.mean()
    means, z = drawn.mean(axis=1), stats.norm.ppf([0.025, 0.975])
    z0 = stats.norm.ppf(stats.percentileofscore(means, estimate, "mean") / 100)
    t = (means - estimate) / drawn.std(axis=1)
    expected = {
        "normal": 2 * estimate - means.mean() + z * means.std(ddof=1),
        "BC": np.quantile(means, stats.norm.cdf(2 * z0 + z)),
        "studentized": estimate - np.quantile(t, [0.975, 0.025]) * AIRCONDIT.std(),
    }
    for method, ends in expected.items():
        np.testing.assert_allclose(result.interval(0.95, method), ends, rtol=1e-10)


@pytest.mark.parametrize("paired", [False, True])
def test_a_studentized_difference_by_its_definition(paired):
    a, b = SKEWED[:20], SKEWED[20:] * 2
    of_a, of_b = (fb.counts(20, 500, random_state=seed) for seed in (1, 1 if paired else 2))
    counts = of_a if paired else (of_a, of_b)
    result = fb.compare(a, b, "mean", paired=paired, counts=counts, method="studentized")

    def error(a, b):
        return (a - b).std() if paired else math.hypot(a.std(), b.std())

    resamples = [(a.repeat(i), b.repeat(j)) for i, j in zip(of_a, of_b, strict=True)]
    t = [(x.mean() - y.mean() - result.estimate) / error(x, y) for x, y in resamples]
    expected = result.estimate - np.quantile(t, [0.975, 0.025]) * error(a, b)
    np.testing.assert_allclose(result.confidence_interval, expected, rtol=1e-10)


@pytest.mark.parametrize("design", [{}, {"groups": np.arange(40) // 2, "strata": np.arange(40) // 20}])
def test_nested_errors_agree_with_the_delta_method(design):
    statistics = ["mean", fb.trimmed_mean(0)]
    result = fb.bootstrap(SKEWED, statistics, method="studentized", random_state=0, **design)
    for end in result.confidence_interval:
        assert end[0] == pytest.approx(end[1], abs=0.15 * result.standard_error[0])


def test_acceleration_of_three_values():
    assert fb.bootstrap([0, 0, 3], "mean", random_state=0).acceleration == pytest.approx(0.068041, abs=5e-7)


def test_a_function_of_many_rows_is_jackknifed_in_folds():
    x, calls = np.sort(np.random.default_rng(0).lognormal(size=1500)), []

    def mean(x):
        calls.append(len(x))
        return x.mean()

    ours, exact = (fb.bootstrap(x, f, n_resamples=2000, method="BCa", random_state=0) for f in (mean, "mean"))
    assert len(calls) == 1 + 2000 + 100
    assert ours.acceleration == pytest.approx(exact.acceleration, rel=0.4)


def test_bca_of_a_million_rows():
    x = np.random.default_rng(0).exponential(size=1_000_000)
    result = fb.bootstrap(x, ["mean", "median"], n_resamples=16, random_state=0)
    assert result.acceleration[0] == pytest.approx(stats.skew(x) / 6000)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [1e4, 0.1])
def test_constant_data(method, value):
    statistics = ["mean", "median", fb.trimmed_mean(0.1)]
    result = fb.bootstrap(np.full(35, value), statistics, n_resamples=99, method=method)
    assert np.array_equal(result.confidence_interval, np.full((2, 3), value))
    assert result.degenerate.all()
    assert not result.standard_error.any()
    assert "degenerate" in repr(result)


def test_undefined_replicates_are_counted_and_strata_remove_them():
    y = np.arange(100) < 4
    scores = y + np.random.default_rng(0).normal(size=100)
    with pytest.warns(fb.UndefinedReplicatesWarning, match="strata=") as caught:
        result = fb.bootstrap((y, scores), "auc", random_state=0)
    assert caught[0].filename == __file__
    assert result.n_undefined == (fb.counts(100, 9999, random_state=0)[:, y].sum(axis=1) == 0).sum() > 0
    assert np.isfinite([*result.confidence_interval, result.standard_error, result.bias]).all()
    assert f"undefined on {result.n_undefined} of" in repr(result)
    assert fb.bootstrap((y, scores), "auc", strata=y, random_state=0).n_undefined == 0


def test_a_ratio_by_user_matches_the_delta_method():
    rng = np.random.default_rng(0)
    user = rng.integers(800, size=20_000)
    views = rng.poisson(3, len(user)) + 1
    clicks = rng.binomial(views, rng.beta(1, 4, 800)[user])
    result = fb.bootstrap((clicks, views), "ratio", groups=user, random_state=0)
    delta = np.linalg.norm(np.bincount(user, clicks - result.estimate * views)) / views.sum()
    assert result.standard_error == pytest.approx(delta, rel=0.03)


@pytest.mark.parametrize("scheme", [fb.Multinomial(0.25), fb.Multinomial(3.0), fb.Subsample(0.7)])
@pytest.mark.parametrize("statistic", ["mean", "sum"])
def test_other_sizes_are_rescaled(scheme, statistic):
    x = np.random.default_rng(0).normal(5, size=400)
    result = fb.bootstrap(x, statistic, scheme=scheme, random_state=0)
    error = x.std() / 20 * (400 if statistic == "sum" else 1)
    assert result.standard_error == pytest.approx(error, rel=0.03)
    for method in METHODS[: -1 if isinstance(scheme, fb.Subsample) else None]:
        ends = np.subtract(result.interval(0.95, method), result.estimate) / error
        np.testing.assert_allclose(ends, [-1.96, 1.96], atol=0.15)


def test_strata_drawn_in_unequal_shares_do_not_shift_the_interval():
    rare = np.arange(100) < 4
    x = np.random.default_rng(0).normal(size=100) + 1000 * rare
    result = fb.bootstrap(x, "mean", strata=rare, scheme=fb.Multinomial(0.1), random_state=0)
    assert np.mean(result.confidence_interval) == pytest.approx(x.mean(), abs=0.05)
    assert math.isnan(result.bias)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_the_monte_carlo_error_is_the_spread_from_seed_to_seed(method):
    results = [fb.bootstrap(SKEWED, "mean", n_resamples=3000, method=method, rng=seed) for seed in range(200)]
    spread = np.std([result.confidence_interval for result in results], axis=0)
    np.testing.assert_allclose(np.mean([r.monte_carlo_error for r in results], axis=0), spread, rtol=0.2)


def test_the_normal_quantile():
    tails = np.geomspace(2.0**-53, 0.5, 200)
    for levels in tails, 1 - tails:
        np.testing.assert_allclose(list(map(normal_quantile, levels)), stats.norm.ppf(levels), 1e-14)


@pytest.mark.parametrize("method", METHODS)
def test_an_outputs_interval_does_not_depend_on_the_others(method, monkeypatch):
    """They are summarised four at a time, and sorted in batches. Some have infinite or undefined replicates."""
    monkeypatch.setattr(intervals, "VALUES_IN_CACHE", 1)
    rare = np.arange(40) < 2
    above = np.column_stack([SKEWED, np.ones(40), SKEWED, rare * SKEWED, -SKEWED, SKEWED**2, SKEWED])
    below = np.column_stack([np.ones(40), np.ones(40), rare, rare, rare, SKEWED, SKEWED[::-1]])
    with warnings.catch_warnings(action="ignore"):
        results = [
            fb.bootstrap((above[:, k], below[:, k]), "ratio", method=method, n_resamples=199, random_state=0)
            for k in (slice(None), *range(7))
        ]
        figures = [
            [r.standard_error, r.bias, *r.confidence_interval, *r.monte_carlo_error, r.p_value(1.5)]
            for r in results
        ]
    np.testing.assert_allclose(np.transpose(figures[0]), figures[1:], 1e-9)


def test_later_intervals_survive_changes_to_the_data_and_pickling():
    x = SKEWED.copy()
    early = fb.bootstrap(x, ["std", "median"], n_resamples=99, method="BCa", rng=0)
    late = fb.bootstrap(x, ["std", "median"], n_resamples=99, method="basic", rng=0)
    x[:] = 0
    late = pickle.loads(pickle.dumps(late))
    np.testing.assert_array_equal(late.interval(method="BCa"), early.confidence_interval)

    result = pickle.loads(pickle.dumps(fb.bootstrap(SKEWED, lambda x: x.std(), n_resamples=99, rng=0)))
    np.testing.assert_allclose(result.interval(0.5), np.array(early.interval(0.5, result.method))[:, 0])
    with pytest.raises(ValueError, match="pickled"):
        result.interval(method="studentized")
