"""Extremely randomised trees."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import datasets, ensemble

import fastbag as fb
from tests import naive


def roots(model, name):
    return np.array([getattr(tree.tree_, name)[0] for tree in model.estimators_])


def test_thresholds_are_uniform_between_values_and_missing_values_take_either_side():
    x = np.r_[np.exp(np.linspace(0, 8, 30)), np.nan]
    model = fb.ExtraTreesRegressor(1500, max_depth=1, random_state=0).fit(x[:, None], np.arange(31))
    assert stats.kstest(roots(model, "threshold"), stats.uniform(1, np.exp(8) - 1).cdf).pvalue > 0.01
    assert roots(model, "missing_go_to_left").mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("n_features", [3, 11])
def test_equal_columns_are_chosen_equally(n_features):
    X = np.tile(np.arange(20)[:, None] % 2, n_features)
    model = fb.ExtraTreesRegressor(1000, random_state=0).fit(X, X[:, 0])
    assert stats.chisquare(np.bincount(roots(model, "feature"), minlength=n_features)).pvalue > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_nodes_hold_their_rows_and_sparse_is_dense(seed):
    rng = np.random.default_rng(seed)
    X, y = naive.random_problem(rng, 150, 0)
    X = np.c_[X, naive.random_problem(rng, 150, 0)[0], naive.random_problem(rng, 150, 0)[0]]
    counts, weights = rng.poisson(1.5, len(y)), rng.uniform(0.1, 3, len(y)) if seed % 2 else None
    least, n_tried = [1, 1, 4][seed % 3], [None, None, 1, 3, 9][seed % 5]
    model = fb.ExtraTreeRegressor(min_samples_leaf=least, max_features=n_tried, random_state=seed)
    tree, w = model.fit(X, y, weights, counts=counts).tree_, counts * (1.0 if weights is None else weights)
    for node, rows, _ in naive.walk(tree, X, np.flatnonzero(counts)):
        assert counts[rows].sum() >= least
        assert tree.value[node, 0, 0] == pytest.approx(np.average(y[rows], weights=w[rows]), abs=1e-5)
        if least == 1 and tree.children_left[node] < 0:
            assert np.ptp(y[rows]) == 0 or len(np.unique(np.nan_to_num(X[rows], nan=1e9), axis=0)) == 1
    # The sparse search is another algorithm, which sorts and sweeps each column.
    other = model.fit(sparse.csr_array(X), y, weights, counts=counts).tree_
    for name in "feature", "threshold", "missing_go_to_left":
        assert_array_equal(getattr(other, name), getattr(tree, name))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_with_one_cut_in_each_column_the_best_is_taken(criterion):
    rng = np.random.default_rng(0)
    X = (rng.random((200, 13)) < 0.4).astype(float)
    y = (X[:, 2] + X[:, 9] + X[:, 12] + rng.integers(2, size=200)).astype(int)
    tree = fb.ExtraTreeClassifier(criterion=criterion, max_features=None, random_state=0).fit(X, y).tree_
    for node, rows, left in naive.walk(tree, X, np.arange(200)):
        if tree.children_left[node] >= 0:
            ones = np.ones(len(rows))
            best = naive.best_gain(X[rows], y[rows], ones, ones, criterion, 1)
            assert naive.gain(left, y[rows], ones, criterion) == pytest.approx(best, abs=1e-9)


def test_test_error_is_scikit_learns():
    regression, classification = (
        datasets.make_friedman1(1500, random_state=0),
        datasets.load_digits(return_X_y=True),
    )
    for kind, (X, y) in ("Regressor", regression), ("Classifier", classification):
        ours, theirs = (
            getattr(library, f"ExtraTrees{kind}")(60, random_state=0)
            .fit(X[::2], y[::2])
            .score(X[1::2], y[1::2])
            for library in (fb, ensemble)
        )
        assert ours == pytest.approx(theirs, abs=0.012)


@pytest.mark.parametrize("n_categories", [2, 7, 150])
def test_a_frame_with_categories_and_gaps_is_fitted_exactly(n_categories):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(-1, n_categories, 3000), rng.normal(size=n_categories + 1)
    X = pd.DataFrame(
        {"size": rng.integers(3, size=3000), "shop": pd.Categorical.from_codes(codes, range(n_categories))}
    )
    y = effects[codes] + X["size"]
    for model in (
        fb.ExtraTreeRegressor(random_state=0),
        fb.ExtraTreesRegressor(3, max_features=1, random_state=0),
    ):
        assert_allclose(model.fit(X, y).predict(X), y, atol=1e-12)


def test_huge_and_adjacent_values_are_separated():
    x = np.array([-1.7e308, -1, 0, 5e-324, 1, np.nextafter(1, 2), 1.7e308])[:, None]
    assert_allclose(fb.ExtraTreesRegressor(30, random_state=0).fit(x, np.arange(7)).predict(x), np.arange(7))


@pytest.mark.parametrize("max_features", [4, 6, None])
def test_a_large_table_is_read_by_column_and_without_copies_to_the_same_effect(monkeypatch, max_features):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.where(rng.random((2000, 20)) < 0.1, np.nan, rng.integers(9, size=(2000, 20))))
    y = np.sin(X.iloc[:, :6].fillna(9)).sum(axis=1)
    X = X.astype(dict.fromkeys(range(0, 20, 3), "category"))
    model = fb.ExtraTreesRegressor(2, max_features=max_features, max_depth=7, random_state=0)
    expected = model.fit(X, y).predict(X)
    monkeypatch.setattr("fastbag.trees.searches.SMALL_TABLE", 0)
    monkeypatch.setattr("fastbag_kernels.trees.search.values.SMALL_TABLE", 0)
    assert_array_equal(model.fit(X, y).predict(X), expected)


def test_a_scheme_or_counts_replace_the_default_of_all_rows():
    X, y = datasets.make_friedman1(50, random_state=0)
    counts = fb.counts(50, 3, scheme=fb.Poisson(), random_state=0)
    drawn = fb.ExtraTreesRegressor(3, scheme=fb.Poisson(), random_state=0).fit(X, y)
    assert_array_equal(drawn.inbag_counts(), counts)
    assert_array_equal(
        fb.ExtraTreesRegressor(random_state=0).fit(X, y, counts=counts).predict(X), drawn.predict(X)
    )


def test_out_of_bag_results_need_the_bootstrap():
    X, y = datasets.make_friedman1(300, random_state=0)
    with pytest.raises(ValueError, match="bootstrap"):
        fb.ExtraTreesRegressor(oob_score=True).fit(X, y)
    assert (
        fb.ExtraTreesRegressor(50, oob_score=True, bootstrap=True, random_state=0).fit(X, y).oob_score_ > 0.7
    )
