"""Every split is the best one, whichever strategy finds it."""

import numpy as np
import pytest
from sklearn import tree as sklearn_tree

import fastbag as fb
from tests import naive

TASKS = [("squared_error", 0), ("gini", 2), ("gini", 4), ("gini", 40), ("entropy", 2), ("entropy", 7)]


def tree_for(library, n_classes, **settings):
    return (library.DecisionTreeClassifier if n_classes else library.DecisionTreeRegressor)(**settings)


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
@pytest.mark.parametrize(("n_rows", "max_depth", "n_cases"), [(9, None, 40), (70, None, 12), (900, 2, 5)])
def test_every_node_against_naive_cart(criterion, n_classes, n_rows, max_depth, n_cases):
    for seed in range(n_cases):
        rng = np.random.default_rng([seed, n_rows, n_classes])
        X, y = naive.random_problem(rng, n_rows, n_classes)
        counts = fb.counts(n_rows, 1, random_state=seed)[0]
        weights = rng.choice([0, 0.1, 1, np.pi, 200], n_rows) if seed % 2 else None
        if weights is not None:
            weights[counts.argmax()] = 1
        model = tree_for(
            fb,
            n_classes,
            criterion=criterion,
            max_depth=max_depth,
            min_samples_leaf=int(rng.choice([1, 1, 2, 1 + n_rows // 8])),
            min_samples_split=int(rng.choice([2, 2, 7])),
            max_features=rng.choice([None, None, 2]),
            random_state=seed,
        )
        naive.check_tree(model.fit(X, y, weights, counts=counts), X, y, counts, weights)


@pytest.mark.slow
@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
@pytest.mark.parametrize("n_rows", [5000, 70_000])
@pytest.mark.parametrize("signal", [0, 1])
def test_large_trees_against_scikit_learn_on_repeated_rows(criterion, n_classes, n_rows, signal):
    rng = np.random.default_rng(n_rows)
    X = np.column_stack([rng.permutation(n_rows) for _ in range(3)] + [rng.integers(300, size=n_rows)])
    y = signal * np.sin(X / X.max(axis=0) * 5).sum(axis=1) + rng.normal(size=n_rows)
    y = np.floor(y * n_classes / 4).astype(int) % n_classes if n_classes else y
    counts, weights = fb.counts(n_rows, 1, random_state=0)[0], rng.uniform(1, 2, n_rows)
    rows = np.repeat(np.arange(n_rows), counts)
    settings = {
        "criterion": criterion,
        "max_depth": 4,
        "min_samples_leaf": 1 + 20 * signal,
        "random_state": 0,
    }
    ours = tree_for(fb, n_classes, **settings).fit(X, y, weights, counts=counts)
    theirs = tree_for(sklearn_tree, n_classes, **settings).fit(X[rows], y[rows], weights[rows])
    method = "predict_proba" if n_classes else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X[rows]), getattr(theirs, method)(X[rows]), atol=1e-9)


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
def test_a_count_is_that_many_copies_even_in_ties(criterion, n_classes):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, y = naive.random_problem(rng, 400, n_classes)
        counts = rng.integers(1, 6, 400)
        rows = rng.permutation(np.repeat(np.arange(400), counts))
        settings = {"criterion": criterion, "max_features": 3, "min_samples_leaf": 1 + seed % 3 * 2}
        counted = tree_for(fb, n_classes, random_state=seed, **settings).fit(X, y, counts=counts)
        repeated = tree_for(fb, n_classes, random_state=seed, **settings).fit(X[rows], y[rows])
        fresh = rng.permuted(X, axis=0)
        np.testing.assert_array_equal(counted.apply(fresh), repeated.apply(fresh))


@pytest.mark.parametrize(("scale", "origin"), [(1e-200, 0), (0.1, 7), (3e250, 0), (-1, 2**30)])
def test_units_and_origin_do_not_change_the_tree(scale, origin):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(2000, 6)), rng.integers(20, size=2000), rng.integers(1, 4, 2000)
    plain = fb.DecisionTreeRegressor(random_state=0).fit(X, y, weights)
    moved = fb.DecisionTreeRegressor(random_state=0).fit(X * 1e-30, y * scale + origin, weights * abs(scale))
    fresh = rng.normal(size=(2000, 6))
    np.testing.assert_array_equal(moved.apply(fresh * 1e-30), plain.apply(fresh))


@pytest.mark.parametrize("n_rows", [2, 10, 500])
def test_ties_favour_no_column(n_rows):
    x = np.arange(n_rows)
    forest = fb.RandomForestRegressor(3000, max_depth=1, bootstrap=False, random_state=0)
    forest.fit(np.column_stack([x, x, -x, 2 * x, -x, x]), x**2)
    wins = np.bincount([tree.nodes["feature"][0] for tree in forest._state.members.trees])
    assert np.abs(wins - 500).max() < 80


def test_a_constant_feature_uses_up_a_try_but_never_the_last():
    X = np.column_stack([np.zeros(4), [0, 0, 1, 1], [0, 1, 1, 1]])
    for max_features, share_of_best in (1, 1 / 2), (2, 2 / 3):
        forest = fb.RandomForestRegressor(3000, max_features=max_features, bootstrap=False, random_state=0)
        roots = np.array(
            [tree.nodes["feature"][0] for tree in forest.fit(X, [0, 0, 1, 1])._state.members.trees]
        )
        assert (roots > 0).all()
        assert np.mean(roots == 1) == pytest.approx(share_of_best, abs=0.035)


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_a_light_row_does_not_break_a_tie(n_outputs):
    X = [[0, 1, 1, 0], [1, 0, 0, 1]]
    for seed in range(40):
        rng = np.random.default_rng(seed)
        y, weights = rng.normal(size=(2, n_outputs)).squeeze(), 10 ** rng.uniform(-5, 0, 2)
        weighted, plain = (fb.DecisionTreeRegressor(random_state=seed).fit(X, y, w) for w in (weights, None))
        assert weighted.tree_.feature[0] == plain.tree_.feature[0]
