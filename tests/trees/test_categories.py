import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbag as fb
from tests import naive


def tree(criterion, **settings):
    kind = fb.DecisionTreeRegressor if criterion == "squared_error" else fb.DecisionTreeClassifier
    return kind(criterion=criterion, **{"categorical_features": [0], "random_state": 0, **settings})


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
@pytest.mark.parametrize("n_rows", [12, 300])
def test_every_split_is_the_best_of_all_subsets(criterion, n_rows):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = np.column_stack([rng.integers(5, size=(n_rows, 2)), rng.normal(size=n_rows)])
        y = rng.normal(size=(5, 5))[X[:, 0].astype(int), X[:, 1].astype(int)] + rng.normal(size=n_rows)
        y, weights = (y > 0).astype(int) if criterion == "gini" else y, rng.uniform(1, 3, n_rows)
        X[rng.random(X.shape) < 0.15] = np.nan
        above = np.zeros(n_rows)
        for depth in 1, 2, 3:
            below = tree(criterion, max_depth=depth, categorical_features=[0, 1]).fit(X, y, weights).apply(X)
            for rows in (above == leaf for leaf in np.unique(above)):
                codes = np.nan_to_num(X[rows, :2], nan=5).astype(int)
                subsets = [np.array(s)[codes] for s in itertools.product([0.0, 1.0], repeat=6)]
                bag = y[rows], weights[rows]
                best = naive.best_gain(
                    np.column_stack([*subsets, X[rows, 2]]), *bag, np.ones(rows.sum()), criterion, 1
                )
                left = below[rows] == below[rows][0]
                assert (0 if left.all() else naive.gain(left, *bag, criterion)) == pytest.approx(
                    best or 0, abs=1e-9
                )
            above = below


@pytest.mark.parametrize("n_categories", [3, 64, 65, 3000])
def test_one_stump_fits_any_subset_and_unseen_categories_follow_the_missing(n_categories):
    labels = np.random.default_rng(0).permutation(np.arange(n_categories) % 3 == 1) * 1.0
    X = np.arange(n_categories, dtype=float)[:, None]
    stump = tree("squared_error", max_depth=1)
    assert_array_equal(stump.fit(X, labels).predict(np.vstack([X, [np.nan], [1e6]])), [*labels, 0, 0])
    with_gap = np.vstack([X, [np.nan]])
    stump.fit(with_gap, [*labels, 1])
    assert_array_equal(stump.predict(np.vstack([with_gap, [1e6]])), [*labels, 1, 1])
    if n_categories > 3:
        unseen = labels.argmin()
        stump.fit(with_gap, [*labels, 1], counts=np.arange(n_categories + 1) != unseen)
        assert stump.predict(X[[unseen]]) == 1


def test_several_classes_are_ordered_along_the_first_principal_component():
    rng = np.random.default_rng(0)
    x = rng.integers(12, size=20_000)
    y = (rng.random(len(x))[:, None] > rng.dirichlet([1, 1, 3, 1], 12).cumsum(axis=1)[x]).sum(axis=1)
    table = np.histogram2d(x, y, [12, 4])[0]
    shares = table / table.sum(axis=1, keepdims=True)
    axis = np.linalg.eigh(np.cov(shares.T, aweights=table.sum(axis=1)))[1][:, -1]
    ones = np.ones(len(x))
    best = naive.best_gain((shares @ axis)[x, None], y, ones, ones, "gini", 1)
    left = tree("gini", max_depth=1).fit(x[:, None], y).apply(x[:, None]) == 1
    assert naive.gain(left, y, ones, "gini") == pytest.approx(best)


def test_categorical_xor():
    X = np.array(list(itertools.product(range(3), repeat=2)))
    assert (
        tree("gini", categorical_features=[0, 1]).fit(X, X.sum(axis=1) % 3).score(X, X.sum(axis=1) % 3) == 1
    )


def test_pruning_keeps_sets_and_mixed_leaves_whole():
    rng = np.random.default_rng(0)
    X, y = rng.integers(200, size=(3000, 2)), rng.integers(4, size=3000)
    model = tree("gini", categorical_features=[0, 1], max_leaf_nodes=40).fit(X, y)
    leaves = np.unique(model.apply(X), return_inverse=True)[1]
    table = np.histogram2d(leaves, y, [40, 4])[0]
    assert_allclose(model.predict_proba(X), (table / table.sum(axis=1, keepdims=True))[leaves])


def test_the_order_of_categories_leaks_nothing_out_of_bag():
    rng = np.random.default_rng(0)
    X, y = rng.integers(1000, size=(2000, 2)), rng.normal(size=2000)
    forest = fb.RandomForestRegressor(30, categorical_features=[0, 1], oob_score=True, random_state=0)
    assert forest.fit(X, y).oob_score_ < 0
