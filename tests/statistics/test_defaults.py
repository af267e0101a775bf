"""The table of default methods, and the methods that only it has: against textbook values and plain NumPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import fastbag as fb

rng = np.random.default_rng(0)
NORMAL, SKEWED = rng.normal(10, size=(2, 600)), rng.lognormal(0, 2.5, size=(2, 600))
FLAGS, GROUPS = SKEWED[0] > 1, np.arange(600) % 30


def run(data, statistic, **keywords):
    return fb.bootstrap(data, statistic, **{"n_resamples": 999, "random_state": 0} | keywords)


def compare(a, b, statistic="mean", **keywords):
    return fb.compare(a, b, statistic, **{"n_resamples": 999, "random_state": 0} | keywords)


def flags(n_events, n):
    return np.arange(n) < n_events


@pytest.mark.parametrize(
    ("call", "method"),
    [
        (lambda: run(NORMAL[0], ["mean", "median", "std"]), "BCa"),
        (lambda: run(NORMAL[0, :5], "mean"), "widened BCa"),
        (lambda: run(SKEWED[0], "mean"), "widened studentized"),
        (lambda: run(SKEWED[0], lambda x: x.sum() / len(x)), "widened studentized"),
        (lambda: run(np.arange(51), lambda x: np.median(x)), "widened BCa"),  # Only its estimate is the mean.
        (lambda: run(SKEWED[0], "mean", counts=fb.counts(600, 99)), "BCa"),
        (lambda: run(FLAGS, "mean"), "Wilson"),
        (lambda: run(FLAGS, "mean", groups=GROUPS), "widened studentized"),
        (lambda: run((FLAGS, GROUPS < 9), "mse"), "BCa"),
        (lambda: run(SKEWED[0], [fb.quantile(0.99), fb.quantile(0.9)]), "order, BCa"),
        (lambda: compare(*NORMAL, "median"), "BCa"),
        (lambda: compare(*SKEWED), "symmetric"),
        (lambda: compare(*SKEWED, "std"), "expanded"),
        (lambda: compare(*NORMAL, contrast="ratio"), "Fieller"),
        (lambda: compare(SKEWED[0], SKEWED[1, :40]), "pooled"),
        (lambda: compare(NORMAL[0], NORMAL[1, :40]), "symmetric"),
        (lambda: run(SKEWED[0], "mean", scheme=fb.Poisson()), "BCa"),
        (lambda: run(SKEWED[0], "mean", scheme=fb.Bayesian()), "percentile"),
        (lambda: run(SKEWED[0, :20], "mean", scheme=fb.Bayesian()), "expanded"),
        (lambda: run(SKEWED[0], "mean", scheme=fb.Subsample(0.5)), "basic"),
        (lambda: run(SKEWED[0], lambda x: x.std(), scheme=fb.Blocks(5)), "expanded"),
        (lambda: run(SKEWED[0], lambda x: np.diff(x).std(), scheme=fb.Blocks(5)), "centred"),
    ],
)
def test_the_default_is_named_can_be_asked_for_and_survives_pickling(call, method):
    result = call()
    assert result.method == method
    assert method in repr(result)
    loaded = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(loaded.interval(method=method), result.confidence_interval)
    for end in result.interval(0.9):
        is_finite = np.isfinite(end) & ~result.degenerate
        below, above = (loaded.p_value(np.where(is_finite, end, 0) + step) for step in (-1e-7, 1e-7))
        assert ((np.minimum(below, above) < 0.1) & (np.maximum(below, above) > 0.1) | ~is_finite).all()


def test_each_output_has_the_interval_that_it_has_alone():
    table = np.column_stack([FLAGS, SKEWED[0], NORMAL[0]])
    together = run(table, ["mean", fb.quantile(0.995)])
    assert together.methods == ("Wilson", "widened studentized", "BCa", "order", "order", "order")
    for k, column in enumerate(table.T):
        alone = [run(column, each).confidence_interval for each in ("mean", fb.quantile(0.995))]
        np.testing.assert_allclose(np.array(together.confidence_interval)[..., k].T, alone, 1e-12)


@pytest.mark.parametrize(
    ("statistic", "keywords"),
    [
        ("mean", {}),
        ("mean", {"groups": GROUPS, "sample_weight": NORMAL[1]}),
        ("mean", {"frequency": GROUPS % 2 + 1}),
        ("mean", {"by": GROUPS % 3}),
        ("mean", {"by": GROUPS % 4, "groups": np.arange(600) // 7}),
        ("mean", {"by": GROUPS % 3, "strata": GROUPS % 3}),
        ("sum", {"groups": np.arange(600) // 7}),
        ("ratio", {}),
    ],
)
def test_the_long_end_of_a_skewed_mean_is_that_of_the_delta_method(statistic, keywords):
    data = (SKEWED[0], NORMAL[0]) if statistic == "ratio" else SKEWED[0]
    result = run(data, statistic, **keywords)
    low, high = result.interval(method="studentized")
    assert result.method == "widened studentized"
    np.testing.assert_allclose(result.confidence_interval.high, high, 1e-9)
    assert np.all(result.confidence_interval.low <= low + 1e-9)


def test_the_short_end_is_students_and_strata_count():
    x = SKEWED[0, :25]
    assert run(x, "mean").confidence_interval.low == pytest.approx(
        stats.ttest_1samp(x, 0).confidence_interval().low
    )
    stratified = run(SKEWED[0] + 100 * (GROUPS % 3), "mean", strata=GROUPS % 3)
    assert stratified.confidence_interval.high == pytest.approx(
        stratified.interval(method="studentized").high, abs=0.03 * stratified.standard_error
    )


@pytest.mark.parametrize("contrast", ["difference", "ratio"])
def test_a_paired_comparison_ends_where_t_is_critical(contrast):
    a, b = SKEWED[0] + NORMAL[1], NORMAL[1]
    result = compare(a, b, paired=True, contrast=contrast)

    def residuals(value):
        return a - value * b if contrast == "ratio" else a - b - value

    resamples = residuals(result.estimate)[fb.indices(600, 999, random_state=0)]
    critical = np.quantile(abs(resamples.mean(axis=1) / stats.sem(resamples, axis=1, ddof=0)), 0.95)
    critical = max(critical, stats.t.ppf(0.975, 599) * np.sqrt(600 / 599))
    for end in result.confidence_interval:
        assert abs(residuals(end).mean()) / stats.sem(residuals(end), ddof=0) == pytest.approx(critical)


def test_a_ratio_is_unbounded_if_its_denominator_may_be_zero():
    a, b = NORMAL[:, :100] - [[9], [NORMAL[1, :100].mean() - 0.05]]
    assert compare(a, b, contrast="ratio").confidence_interval == (-np.inf, np.inf)
    low, high = compare(a * a, flags(2, 100) * a * a, contrast="ratio").confidence_interval
    assert 0 <= low < high == np.inf


def test_lopsided_arms_get_the_pooled_interval():
    a, b = SKEWED[0], np.minimum(SKEWED[1, :40], 2)
    width = np.ptp(compare(a, b).confidence_interval)
    assert width == pytest.approx(np.ptp(stats.ttest_ind(a, b).confidence_interval()), rel=0.01)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_and_origin_do_not_matter(scale):
    expected = compare(*SKEWED).confidence_interval
    np.testing.assert_allclose(np.divide(compare(*SKEWED * scale).confidence_interval, scale), expected)
    np.testing.assert_allclose(compare(*SKEWED + 1e9).confidence_interval, expected, 1e-5)


@pytest.mark.parametrize(("n_events", "n"), [(30, 30), (0, 10), (15, 148), (81, 263)])
def test_a_rate_has_wilsons_interval(n_events, n):
    expected, y = stats.binomtest(n_events, n).proportion_ci(method="wilson"), flags(n_events, n)
    for result in (
        run(y, "mean"),
        run([1, 0], "mean", frequency=[n_events, n - n_events]),
        run((np.ones(n), y), "accuracy"),
        run((flags(n, n + 50), flags(n_events, n + 50)), "recall"),
        run(y, lambda x: x.sum() / len(x)),
    ):
        np.testing.assert_allclose(result.confidence_interval, expected, atol=1e-12)
        assert not result.degenerate


def test_one_event_has_a_poisson_lower_end_and_groups_count_as_trials():
    assert run(flags(1, 1000), "mean").confidence_interval.low < stats.beta.ppf(0.025, 1, 1000)
    none = run(np.zeros(600), "mean", groups=GROUPS).confidence_interval.high
    t = stats.t.ppf(0.975, 29)
    assert none == pytest.approx(t * t / (30 + t * t))


def test_differences_of_rates_are_newcombes():
    """The first two are from his Table II (1998)."""
    np.testing.assert_allclose(
        compare(flags(56, 70), flags(48, 80)).confidence_interval, (0.0524, 0.3339), atol=6e-5
    )
    np.testing.assert_allclose(
        compare(flags(0, 10), flags(0, 20)).confidence_interval, (-0.1611, 0.2775), atol=6e-5
    )
    assert compare(flags(0, 10), flags(30, 300)).p_value() > 0.25
    for n in 50, 50_000:
        assert compare(flags(n - 10, n), flags(n - 13, n), paired=True).p_value() > 0.1
    assert compare(flags(90, 100), flags(80, 100), paired=True).p_value() < 0.01


@pytest.mark.parametrize("name", ["auc", "f1", "mcc", "average_precision"])
def test_a_perfect_score_from_few_rows_has_a_width(name):
    low, high = run((flags(30, 60), 1.0 * flags(30, 60)), name).confidence_interval
    assert 0.85 < low < 0.95 < high == 1


@pytest.mark.parametrize(("n", "q"), [(100, 0.99), (600, 0.99), (30, 0.1), (600, 0.002), (50, 1), (50, 0)])
def test_a_tail_quantile_has_the_binomial_interval(n, q):
    x = SKEWED[0, :n]
    padded = np.r_[-np.inf, np.sort(x), np.inf]
    below = stats.binom.cdf(np.arange(-1, n + 1), n, q)  # The chance that the truth is below each.
    expected = padded[below <= 0.025][-1], padded[below >= 0.975][0]
    for statistic in fb.quantile(q), lambda x: np.quantile(x, q):
        assert run(x, statistic).confidence_interval == expected
    by_segment = run(np.r_[x, 2 * x], fb.quantile(q), by=flags(n, 2 * n))
    np.testing.assert_array_equal(by_segment.confidence_interval, np.outer(expected, [2, 1]))


def test_a_tail_is_open_if_every_group_may_lie_below_it():
    assert run(SKEWED[0], fb.quantile(0.99), groups=GROUPS).confidence_interval.high == np.inf
    assert run(SKEWED[0], np.max).confidence_interval == (SKEWED[0].max(), np.inf)
    assert compare(*SKEWED[:, :100], fb.quantile(0.99)).confidence_interval == (-np.inf, np.inf)


@np.errstate(divide="ignore")
def test_a_monotone_function_of_an_output_transforms_its_ends():
    for result in run(flags(30, 30), "mean"), run(SKEWED[0], fb.quantile(0.999)), run(SKEWED.T, "mean"):
        low, high = result.interval(0.9)
        applied = pickle.loads(pickle.dumps(result.apply(lambda x: 1 - 100 * x)))
        np.testing.assert_allclose(applied.interval(0.9), [1 - 100 * high, 1 - 100 * low], 1e-6)
        np.testing.assert_allclose(
            result.apply(np.log).confidence_interval, np.log(np.maximum(result.confidence_interval, 0))
        )
    assert run(SKEWED.T, "mean").apply(lambda x: x[::-1] + x).method == "BCa"


def test_a_small_segment_does_not_widen_the_band_of_large_ones():
    by = np.minimum(np.arange(600) // 294, 2)
    result = run(SKEWED[0], "mean", by=by)
    band, alone = (np.ptp(result.interval(simultaneous=each), axis=0) for each in (True, False))
    assert (alone < band).all()
    assert (band[:2] < 2 * alone[:2]).all()


def test_the_joins_of_blocks_do_not_shift_an_autocorrelation():
    x = lfilter([1], [1, -0.8], NORMAL[0] - 10)
    result = run(x, lambda x: np.corrcoef(x[1:], x[:-1])[0, 1], scheme=fb.Blocks(10), n_resamples=199)
    assert result.interval(method="expanded").high < result.estimate < result.confidence_interval.high


def test_blocks_refuse_dates_out_of_order():
    series = pd.Series(NORMAL[0], pd.date_range("2020", periods=600))
    with pytest.raises(ValueError, match="sort_index"):
        run(series.sample(frac=1, random_state=0), "mean", scheme=fb.Blocks())
    panel, place = pd.concat([series, series]), flags(600, 1200)
    for data, keywords in (series[::-1], {}), (panel, {"strata": place}), (panel, {"by": place}):
        assert np.all(run(data, "mean", scheme=fb.Blocks(5), **keywords).standard_error > 0)


def test_correlated_rows_with_an_index_of_times_are_sent_to_blocks():
    days = pd.date_range("2020", periods=600)
    noise, series = pd.Series(NORMAL[1] - 10, days), pd.Series(lfilter([1], [1, -0.6], NORMAL[0] - 10), days)
    for data, statistic in (series, "mean"), (series, lambda x: x.mean()), ((noise, series), "ols"):
        with pytest.raises(ValueError, match=r"Pass scheme=fastbag\.Blocks"):
            run(data, statistic, n_resamples=40)
    run(noise * 9**days.month, ["mean", "median"], by=days.month, n_resamples=40)
    run(series.to_numpy(), "mean")
    run(series, "mean", method="BCa")
    run(series, "mean", groups=days.month)
    fb.compare(series + noise, series, "mean", paired=True, n_resamples=40)


def test_a_ratio_of_positive_quantiles_with_open_ends_stops_at_zero():
    result = fb.compare(*SKEWED[:, :100], fb.quantile(0.99), contrast="ratio", n_resamples=40)
    assert result.confidence_interval == (0, np.inf)


def test_strata_of_one_class_are_refused_where_the_shares_matter():
    data = FLAGS, stats.norm.cdf(NORMAL[0] - 10)
    for strata in FLAGS, 2 * GROUPS + FLAGS:
        with pytest.raises(ValueError, match="Leave strata out"):
            run(data, "brier", strata=strata)
    for name, keywords in ("auc", {}), ("brier", {"method": "BCa"}), ("brier", {"strata": GROUPS}):
        assert run(data, name, **{"strata": FLAGS} | keywords).standard_error > 0


def test_two_models_of_one_target_are_paired_unless_the_user_says_not():
    arms = (FLAGS, NORMAL[0]), (FLAGS.copy(), NORMAL[0] + 0.1 * FLAGS)
    by_default, paired, apart = (compare(*arms, "auc", paired=each) for each in (None, True, False))
    assert by_default.confidence_interval == paired.confidence_interval
    assert paired.standard_error < apart.standard_error / 5


def test_a_method_that_the_statistic_lacks_is_refused():
    for method in "Wilson", "order", "Fieller", "pooled":
        with pytest.raises(ValueError, match="it is for"):
            run(NORMAL[0], "mean", method=method)
    median = run(NORMAL[0], "median", method="order").confidence_interval
    assert median == stats.quantile_test(NORMAL[0]).confidence_interval()
