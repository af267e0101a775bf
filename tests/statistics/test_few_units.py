"""Standard errors and intervals under groups and strata, against the formulas of survey sampling."""

import numpy as np
import pytest
from scipy import stats

import fastbag as fb
from fastbag_kernels.statistics.student import student_quantile

KEYWORDS = {"n_resamples": 40_000, "random_state": 0}


def linearised_error(influence, groups, strata):
    """The with-replacement estimator, from each row's influence."""
    totals = [np.bincount(groups, influence)[np.unique(groups[strata == h])] for h in np.unique(strata)]
    return np.sqrt(sum(len(own) * own.var(ddof=1) for own in totals))


@pytest.mark.parametrize("degrees", [1, 1.7, 2, 7, 29.5, 400, 1000, 1001, 1e9])
def test_students_quantiles(degrees):
    z = np.array([-8, -4.2, -1.96, -1e-3, 0.3, 1.28, 3.9])
    expected = np.sign(z) * stats.t.isf(stats.norm.sf(abs(z)), degrees)
    np.testing.assert_allclose([student_quantile(each, float(degrees)) for each in z], expected, rtol=1e-5)


@pytest.mark.parametrize("scheme", [None, fb.Multinomial(2.0), fb.Subsample(0.5), fb.Bayesian()])
@pytest.mark.parametrize(("sizes", "n_rows"), [([2] * 30, 1), ([8], 25), ([2, 4, 40], 3)])
def test_the_standard_error_of_a_mean_is_the_textbook_one(sizes, n_rows, scheme):
    strata = np.arange(len(sizes)).repeat(sizes).repeat(n_rows)
    groups = np.arange(len(strata)) // n_rows
    x = 10 * strata + np.random.default_rng(0).normal(size=len(strata)) / (1 + strata) ** (len(sizes) == 3)
    result = fb.bootstrap(x, "mean", groups=groups, strata=strata, scheme=scheme, **KEYWORDS)
    assert result.standard_error == pytest.approx(linearised_error(x / len(x), groups, strata), rel=0.015)


@pytest.mark.parametrize("statistic", ["mean", "sum", "ratio", np.average])
def test_a_survey_matches_the_linearised_estimator(statistic):
    rng = np.random.default_rng(0)
    strata = np.repeat(np.arange(24), [2, 3, 2, 6] * 6).repeat(12)
    groups, weight = np.arange(len(strata)) // 12, rng.uniform(1, 20, len(strata))
    x = 5 + weight / 5 + rng.normal(size=groups[-1] + 1)[groups] + rng.normal(size=len(groups))
    below = 1 + rng.random(len(x)) if statistic == "ratio" else np.ones(len(x))
    data, design = (x, below) if statistic == "ratio" else x, {"groups": groups, "strata": strata}
    result = fb.bootstrap(data, statistic, sample_weight=weight, random_state=0, **design)
    influence = (
        weight * x if statistic == "sum" else weight * (x - result.estimate * below) / (weight @ below)
    )
    assert result.standard_error == pytest.approx(linearised_error(influence, **design), rel=0.03)


def test_the_normal_interval_of_clusters_is_students():
    x = np.random.default_rng(0).normal(size=(8, 25))
    result = fb.bootstrap(x.ravel(), "mean", groups=np.arange(200) // 25, method="normal", **KEYWORDS)
    expected = stats.ttest_1samp(x.mean(axis=1), 0).confidence_interval()
    np.testing.assert_allclose(result.confidence_interval, expected, atol=0.04 * result.standard_error)


def test_each_arm_is_corrected_for_its_own_groups():
    a, b = np.random.default_rng(1).normal(size=(2, 60))
    groups = np.arange(60) // 20, None
    result = fb.compare(a + groups[0], b, "mean", groups=groups, **KEYWORDS)
    variance = (a + groups[0]).reshape(3, 20).mean(axis=1).var(ddof=1) / 3 + b.var(ddof=1) / 60
    assert result.standard_error == pytest.approx(np.sqrt(variance), rel=0.015)


@pytest.mark.parametrize("sizes", [[3, 900], [2] * 200 + [3] * 100 + [300]])
def test_a_function_that_is_jackknifed_in_folds_gets_the_same_correction(sizes):
    strata = np.arange(len(sizes)).repeat(sizes)
    noise = np.random.default_rng(0).normal(size=len(strata))
    x = 1000 * strata + noise * np.where(strata == 0, 100 if len(sizes) == 2 else 1, 1)
    folded, exact = (
        fb.bootstrap(x, f, strata=strata, n_resamples=500, rng=0) for f in (lambda x: x.mean(), "mean")
    )
    assert folded.standard_error == pytest.approx(exact.standard_error, rel=0.08)


def test_a_widened_interval_stays_in_the_statistics_range():
    y = np.arange(60) < 3
    scores = np.where(y, [70, 50, 65, *[0] * 57], np.arange(60))
    assert fb.bootstrap((y, scores), "auc", strata=y, random_state=0).confidence_interval.high == 1


@pytest.mark.parametrize("labels", [np.arange(12), np.array(list("abcdefghijkl")), 0.5 * np.arange(12)])
@pytest.mark.parametrize("scheme", [None, fb.Poisson()])
def test_a_group_that_is_drawn_twice_is_two_groups(labels, scheme):
    def mean_of_means(x, labels):
        codes = np.unique(labels, return_inverse=True)[1]
        return (np.bincount(codes, x) / np.bincount(codes)).mean()

    rng, keywords = np.random.default_rng(0), {"scheme": scheme, "n_resamples": 300, "random_state": 0}
    codes = np.append(np.arange(12), rng.integers(12, size=60))
    x, groups = rng.normal(size=72), labels[codes]
    result = fb.bootstrap((x, groups), mean_of_means, paired=True, groups=groups, **keywords)
    expected = fb.bootstrap(np.bincount(codes, x) / np.bincount(codes), "mean", groups=labels, **keywords)
    np.testing.assert_allclose(result.bootstrap_distribution, expected.bootstrap_distribution)
    np.testing.assert_allclose(result.confidence_interval, expected.interval(method=result.method))


def test_labels_that_are_also_data_stay_as_they_are():
    year = np.arange(2000, 2012).repeat(5)
    data = year, year + np.random.default_rng(0).normal(size=60)
    own, built_in = (
        fb.bootstrap(data, f, paired=True, groups=year, n_resamples=50, rng=0)
        for f in (lambda year, x: np.corrcoef(year, x)[0, 1], "pearson")
    )
    np.testing.assert_allclose(own.bootstrap_distribution, built_in.bootstrap_distribution)
