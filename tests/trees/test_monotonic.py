"""`monotonic_cst`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import tree as sklearn_tree

import fastbag as fb
from tests import naive


def response(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_every_split_is_the_best_that_the_constraints_allow(seed):
    rng = np.random.default_rng(seed)
    criterion, n_rows = naive.REGRESSION[seed % 4 == 0], [30, 150][seed % 3 == 0]
    X, y = naive.random_problem(rng, n_rows, 0)
    X = np.c_[X, rng.normal(size=(n_rows, 8 * (seed % 6 == 1)))]
    counts, directions = rng.poisson(1.5, n_rows), np.r_[1, rng.integers(-1, 2, X.shape[1] - 1)]
    model = fb.DecisionTreeRegressor(
        criterion=criterion, monotonic_cst=directions, max_depth=8, random_state=0
    )
    tree, ranges = model.fit(X, y, counts=counts).tree_, {0: (-np.inf, np.inf)}
    for node, rows, left in naive.walk(tree, X, np.flatnonzero(counts)):
        (low, high), bag = ranges[node], (y[rows], 1.0 * counts[rows], criterion)

        def values(left, bag=bag):
            return np.array([naive.value(bag[0][side], bag[1][side], criterion) for side in (left, ~left)])

        def is_allowed(left, direction, low=low, high=high):
            both = values(left)
            is_inside = low - 1e-12 <= both.min() and both.max() <= high + 1e-12
            return not direction or (is_inside and np.diff(both) * direction >= -1e-12)

        assert tree.value[node, 0, 0] == pytest.approx(np.clip(naive.value(*bag), low, high))
        assert tree.impurity[node] == pytest.approx(naive.impurity(*bag) / bag[1].sum(), rel=1e-6, abs=1e-12)
        if tree.children_left[node] < 0:
            continue
        gains = [
            naive.gain(side, *bag)
            for x, direction in zip(X[rows].T, directions, strict=True)
            for side in [*naive.sides(x), np.isnan(x)]
            if 0 < side.mean() < 1 and is_allowed(side, direction)
        ]
        direction, middle = directions[tree.feature[node]], values(left).mean()
        assert is_allowed(left, direction)
        assert naive.gain(left, *bag) == pytest.approx(max(gains), abs=1e-9)
        halves = [(low, middle), (middle, high)][::direction] if direction else [(low, high)] * 2
        ranges[tree.children_left[node]], ranges[tree.children_right[node]] = halves


@pytest.mark.parametrize(
    ("kind", "criterion"),
    [
        ("Regressor", "squared_error"),
        ("Regressor", "poisson"),
        ("Classifier", "gini"),
        ("Classifier", "entropy"),
    ],
)
@pytest.mark.parametrize("seed", [0, 5])
def test_a_tree_equals_scikit_learns(kind, criterion, seed):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(2000, 3)).astype(np.float32), rng.uniform(0.5, 2, 2000)
    y = np.exp(np.sin(2 * X[:, 0]) - X[:, 1] / 2 + X[:, 2] / 2 + rng.normal(size=2000))
    y = y > 1 if kind == "Classifier" else y
    parameters = {"criterion": criterion, "monotonic_cst": [1, -1, 0], "max_depth": 5, "min_samples_leaf": 20}
    ours, theirs = (
        getattr(m, f"DecisionTree{kind}")(**parameters, random_state=seed).fit(X, y, weights)
        for m in (fb, sklearn_tree)
    )
    assert_allclose(response(ours, X), response(theirs, X), atol=1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    # With seed 5, scikit-learn splits a pure node whose entropy it rounds to 8e-16, so pure nodes are left out.
    impurities = (model.tree_.impurity for model in (ours, theirs))
    assert_allclose(*(np.sort(values[values > 1e-12]) for values in impurities), rtol=1e-6)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_one_class_needs_no_constraint(criterion):
    tree = fb.DecisionTreeClassifier(criterion=criterion, monotonic_cst=[1]).fit([[0], [1]], ["a", "a"])
    assert tree.predict_proba([[0]]).tolist() == [[1]]


def test_sparse_is_dense():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4)) * (rng.random((600, 4)) < 0.3)
    y, model = (
        np.sin(3 * X).sum(axis=1),
        fb.RandomForestRegressor(3, monotonic_cst=[1, -1, 0, 0], random_state=0),
    )
    assert_array_equal(model.fit(X, y).predict(X), model.fit(sparse.csr_array(X), y).predict(X))


@pytest.mark.parametrize(
    "model",
    [
        fb.RandomForestRegressor(10),
        fb.RandomForestRegressor(10, max_leaf_nodes=20),
        fb.RandomForestClassifier(10, class_weight="balanced"),
        fb.ExtraTreesRegressor(10),
    ],
    ids=repr,
)
def test_predictions_are_monotonic_in_named_columns_of_a_frame(model):
    rng = np.random.default_rng(0)
    grade = pd.Categorical.from_codes(rng.integers(3, size=900), ["poor", "fair", "good"], ordered=True)
    X = pd.DataFrame({"shop": rng.choice(list("abcde"), 900), "price": rng.normal(size=900), "grade": grade})
    y = np.sin(3 * X.price) - X.price / 2 + (X.shop == "b") + (X.grade == "fair") + rng.normal(size=900)
    X.loc[::9, "price"] = np.nan
    model.set_params(monotonic_cst={"price": -1, "grade": 1}, random_state=0).fit(
        X, y > 1 if model._classifies else y
    )
    axes = [list("abcde"), np.linspace(-4, 4, 300), grade.unique().sort_values()]
    grid = response(model, pd.MultiIndex.from_product(axes, names=X.columns).to_frame()).reshape(5, 300, 3)
    assert np.diff(grid, axis=1).max() <= 0 <= np.diff(grid, axis=2).min()
    assert min(np.ptp(grid, axis=axis).max() for axis in range(3)) > 0


@pytest.mark.parametrize(
    ("constraints", "y", "cause"),
    [
        ([1], [0, 1, 0], "each of the 2 features"),
        (1, [0, 1, 0], "each of the 2 features"),
        ([2, 0], [0, 1, 0], "-1, 0 or 1, got 2 for feature 'size'"),
        ({"weight": 1}, [0, 1, 0], "'weight', but X has no column"),
        ({2: 1}, [0, 1, 0], "a position in monotonic_cst"),
        ({"shop": 1}, [0, 1, 0], "'shop', whose categories have no order"),
        ([1, 0], [0, 1, 2], "two classes, but y has 3"),
        ([1, 0], np.eye(3), "one output, but y has 3"),
    ],
)
def test_bad_constraints_are_named(constraints, y, cause):
    with pytest.raises(ValueError, match=cause):
        fb.DecisionTreeClassifier(monotonic_cst=constraints).fit({"size": [1, 2, 3], "shop": list("aba")}, y)


def test_a_key_is_a_label_before_it_is_a_position():
    frame = pd.DataFrame([[0, 0, 1], [1, 1, 0]])
    tree = fb.DecisionTreeRegressor(monotonic_cst={1: -1})
    assert tree.fit(frame[[0, 1]], [0, 1]).get_n_leaves() == 2
    rising = pd.DataFrame({1: [0, 1], 2: [0, 0]})
    for model in tree, fb.BaggingRegressor(tree):
        assert np.ptp(model.fit(rising, [0, 1]).predict(rising)) == 0


def test_a_distilled_tree_keeps_the_constraints():
    rng = np.random.default_rng(0)
    X = rng.random((400, 3))
    forest = fb.RandomForestRegressor(10, monotonic_cst={0: 1}, random_state=0).fit(X, X[:, 1:].sum(axis=1))

    def least_step(**settings):
        tree = forest.distill(X, max_depth=None, **settings).tree
        return np.diff(tree.partial_dependence(X, 0, kind="individual").individual).min()

    assert least_step(monotonic_cst=None) < 0 <= least_step()
