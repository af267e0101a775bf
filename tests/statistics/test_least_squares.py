"""Least squares on tables with enough rows that its basis comes from only some of them."""

from fractions import Fraction

import numpy as np
import pytest

import fastbag as fb
from fastbag.statistics.builtin import basis

N = 7001
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, 18)) + 3 * _rng.normal(size=(N, 1))
Y = X @ np.arange(1, 19) + 5 + _rng.normal(size=N)
GROUPS = _rng.integers(90, size=N)
DESIGNS = {
    "plain": {},
    "strata": {"strata": GROUPS % 3},
    "groups in strata": {"groups": GROUPS, "strata": GROUPS % 3},
    "frequency": {"frequency": GROUPS},
}


def assert_fits(features, y, weight=None, rtol=1e-9, **design):
    result = fb.bootstrap((features, y), "ols", n_resamples=3, random_state=0, sample_weight=weight, **design)
    if not (features == features[0]).all(axis=0).any():
        features = np.column_stack([np.ones(N), features])
    for counts, found in zip(
        fb.counts(N, 3, random_state=0, **design), result.bootstrap_distribution.T, strict=True
    ):
        roots = np.sqrt(counts * (1 if weight is None else weight))
        expected = np.linalg.lstsq(features * roots[:, None], y * roots)[0]
        np.testing.assert_allclose(found, expected, rtol=rtol)


@pytest.mark.slow
@pytest.mark.parametrize("n_columns", [1, 2, 6, 7, 11, 18])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("weight", [None, np.arange(N) % 4 / 3], ids=["unweighted", "weighted"])
def test_replicates_are_numpys(n_columns, design, weight):
    assert_fits(X[:, :n_columns], Y, weight, **DESIGNS[design])


@pytest.mark.parametrize("place", range(4))
def test_a_constant_column_stays_in_its_place(place):
    assert_fits(np.insert(X[:, :3], place, -2.5, axis=1), Y)


def test_a_column_that_is_zero_in_most_rows():
    rare = np.zeros(N)
    rare[1:12] = 1
    assert_fits(np.column_stack([X[:, 0], rare]), Y)


def test_collinear_columns_have_no_estimate():
    with pytest.warns(fb.UndefinedReplicatesWarning, match=r"\('x0', 'x1', 'x3'\).*combination"):
        result = fb.bootstrap((np.column_stack([X[:, :3], X[:, 0] - 3 * X[:, 1]]), Y), "ols", n_resamples=3)
    expected = np.linalg.lstsq(np.column_stack([np.ones(N), X[:, :3]]), Y)[0]
    np.testing.assert_allclose(result.estimate, [expected[0], np.nan, np.nan, expected[3], np.nan])


def test_groups_in_several_passes(monkeypatch):
    monkeypatch.setattr(basis, "MOST_IN_TABLES", 0)
    assert_fits(X[:, :1], Y, groups=GROUPS)


def exact_fit(features, y):
    rows = np.vectorize(Fraction)(np.column_stack([np.ones(len(y)), features, y]))
    equations = rows[:, :-1].T @ rows
    for i in range(len(equations)):
        pivot = equations[i] / equations[i, i]
        equations = equations - np.outer(equations[:, i], pivot)
        equations[i] = pivot
    return equations[:, -1].astype(float)


@pytest.mark.slow
@pytest.mark.parametrize("groups", [None, GROUPS[:2000]], ids=["rows", "groups"])
@pytest.mark.parametrize("trouble", ["outlier", "nearly collinear"])
def test_precision_against_exact_arithmetic(trouble, groups):
    features, y = X[:2000, :2].copy(), Y[:2000]
    if trouble == "outlier":  # In a row that the first basis does not see.
        features[1] = 1e7, 1e7
    else:
        features[:, 1] = features[:, 0] + 1e-6 * features[:, 1]
    result = fb.bootstrap((features, y), "ols", counts=np.ones((1, 2000), int), groups=groups, method="basic")
    np.testing.assert_allclose(result.estimate, exact_fit(features, y), rtol=1e-8)
