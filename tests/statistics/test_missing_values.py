"""Each series leaves out its own missing values, and a statistic of whole rows leaves out whole rows."""

import numpy as np
import pytest
from sklearn import metrics

import fastbag as fb

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 60))
LABELS = X + Y > 0
GAPPED = np.where(RNG.random((60, 3)) < 0.25, np.nan, RNG.normal(size=(60, 3)))
GAPPED[np.isnan(GAPPED).all(axis=1)] = 0


def draw(data, statistic, **keywords):
    return fb.bootstrap(data, statistic, **{"n_resamples": 50, "random_state": 0, **keywords})


@pytest.mark.parametrize(
    ("statistic", "oracle"),
    [
        ("mean", np.nanmean),
        ("median", np.nanmedian),
        ("std", np.nanstd),
        (lambda x: x.max(), np.nanmax),
        (lambda x, axis: x.var(axis), np.nanvar),
    ],
)
def test_each_column_omits_only_its_own_missing_values(statistic, oracle):
    result = draw(GAPPED, statistic, nan_policy="omit")
    np.testing.assert_allclose(result.estimate, oracle(GAPPED, axis=0))
    resamples = GAPPED[fb.indices(60, 50, random_state=0)]
    np.testing.assert_allclose(result.bootstrap_distribution, oracle(resamples, axis=1).T)


@pytest.mark.parametrize(
    "keywords",
    [{"method": "studentized"}, {"scheme": fb.Blocks(5, "moving")}, {"groups": np.arange(60) // 6}],
)
def test_a_missing_value_is_a_weight_of_zero(keywords):
    result = draw(GAPPED, ["mean", "median"], nan_policy="omit", **keywords)
    alone = draw(
        np.nan_to_num(GAPPED[:, 1]), ["mean", "median"], sample_weight=~np.isnan(GAPPED[:, 1]), **keywords
    )
    np.testing.assert_allclose(result.bootstrap_distribution[:, 1], alone.bootstrap_distribution)
    np.testing.assert_allclose(result.standard_error[:, 1], alone.standard_error)


def test_paired_series_omit_the_rows_that_either_lacks():
    is_present = ~np.isnan(GAPPED.T)
    expected = [
        metrics.roc_auc_score(LABELS[rows], s[rows]) for s, rows in zip(GAPPED.T, is_present, strict=True)
    ]
    np.testing.assert_allclose(draw((LABELS, GAPPED), "auc", nan_policy="omit").estimate, expected)
    result = fb.compare(GAPPED, GAPPED[:, ::-1] ** 2, "mean", paired=True, nan_policy="omit", n_resamples=9)
    np.testing.assert_allclose(result.estimate, np.nanmean(GAPPED - GAPPED[:, ::-1] ** 2, axis=0))


def test_statistics_of_whole_rows_omit_whole_rows():
    is_complete = ~np.isnan(GAPPED).any(axis=1)
    omitted, complete = (
        draw((GAPPED, Y), "ols", nan_policy="omit"),
        draw((GAPPED[is_complete], Y[is_complete]), "ols"),
    )
    np.testing.assert_array_equal(omitted.bootstrap_distribution, complete.bootstrap_distribution)
    across = draw(GAPPED, lambda table, axis: (table[0] * table[1]).mean(axis), nan_policy="omit")
    assert across.estimate == pytest.approx(
        GAPPED[is_complete, 0] @ GAPPED[is_complete, 1] / is_complete.sum()
    )


@pytest.mark.parametrize("function", [np.nanmean, np.nanmedian, np.nansum, np.nanstd, np.nanvar, np.nanmax])
@pytest.mark.parametrize("data", [GAPPED, GAPPED[:, 0]])
def test_numpys_nan_functions_take_missing_values(function, data):
    expected = function(data[fb.indices(60, 50, random_state=0)], axis=1).T
    np.testing.assert_allclose(draw((data,), function).bootstrap_distribution, expected)
