"""Which arrays a statistic reads side by side, and which it takes one series at a time."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import fastbag as fb

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 60))
LABELS = X + Y > 0
CHANCES = 1 / (1 + np.exp(-X))
GAPPED = np.where(RNG.random((60, 3)) < 0.25, np.nan, RNG.normal(size=(60, 3)))
GAPPED[np.isnan(GAPPED).all(axis=1)] = 0


def draw(data, statistic, **keywords):
    return fb.bootstrap(data, statistic, **{"n_resamples": 50, "random_state": 0, **keywords})


@pytest.mark.parametrize(
    ("data", "function"),
    [
        ((LABELS, X), lambda y, scores: metrics.roc_auc_score(y, scores)),
        ((LABELS, RNG.permutation(LABELS)), metrics.hamming_loss),
        ((X, Y), lambda x, y, axis: ((x - y) ** 2).mean(axis)),
        ((X, Y, X[:9]), lambda x, y, z: [z.mean(), x @ y]),
    ],
)
def test_a_function_of_rows_side_by_side_must_be_paired(data, function):
    with pytest.raises(ValueError, match="paired=True"):
        draw(data, function)
    assert draw(data, function, paired=False, method="percentile").standard_error.all()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x.mean() - y.mean(),
        lambda x, y: x.astype("f4").sum() - y.astype("f4").sum(),
        lambda x, y: x[1:] @ x[:-1] - y[1:] @ y[:-1],
        lambda x, y: stats.ks_2samp(x, y).statistic,
    ],
)
def test_a_function_of_independent_samples_is_not_mistaken_for_one(function):
    assert draw((X - X.mean(), Y - Y.mean()), function).standard_error > 0


@pytest.mark.parametrize("statistic", ["auc", "average_precision", "brier", "log_loss"])
def test_two_columns_of_probabilities_are_one_score(statistic):
    both = draw((LABELS, np.column_stack([1 - CHANCES, CHANCES])), statistic)
    np.testing.assert_array_equal(
        both.bootstrap_distribution, draw((LABELS, CHANCES), statistic).bootstrap_distribution
    )
    assert draw((LABELS, np.column_stack([CHANCES**2, CHANCES])), statistic).estimate.shape == (2,)


@pytest.mark.parametrize("statistic", ["f1", "average_precision", "auc", "brier"])
def test_the_greater_label_is_positive(statistic):
    shifted, plain = (
        draw((LABELS + k, (X > 0) + k if statistic == "f1" else CHANCES), statistic) for k in (1, 0)
    )
    assert shifted.estimate == plain.estimate


@pytest.mark.parametrize(
    "function",
    [metrics.r2_score, lambda y, p: np.linalg.norm(y - p), lambda a, b: abs(a - b).max(axis=1).mean()],
)
def test_a_metric_on_several_columns_gets_whole_rows(function):
    y_true, rows = np.column_stack([X, 5 * Y]), fb.indices(60, 50, random_state=0)[7]
    result = draw((y_true, y_true.round()), function, paired=True)
    assert result.bootstrap_distribution[7] == function(y_true[rows], y_true[rows].round())


@pytest.mark.parametrize(
    ("data", "statistic", "keywords"),
    [
        (np.array([X, Y, X * Y]), lambda *samples, axis: sum(each.mean(axis) for each in samples), {}),
        ((X, np.array([Y[:30], Y[30:]])), lambda x, y: x.mean() - y.mean(), {"axis": -1}),
        ((X, np.array([Y, X * Y])), lambda x, y: (x * y).mean(), {"axis": 1, "paired": True}),
        ((GAPPED,), np.nanmean, {}),
    ],
)
def test_as_scipy(data, statistic, keywords):
    ours, theirs = (
        call(data, statistic, n_resamples=1500, rng=np.random.PCG64(0), **keywords)
        for call in (fb.bootstrap, stats.bootstrap)
    )
    assert ours.bootstrap_distribution.shape == theirs.bootstrap_distribution.shape
    np.testing.assert_allclose(ours.standard_error, theirs.standard_error, rtol=0.1)
