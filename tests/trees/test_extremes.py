"""Ties, outliers, and weights that are far apart, under every criterion and search."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastbag as fb
from tests import naive

CLASSIFICATION = "gini", "entropy"
CRITERIA = "squared_error", "absolute_error", "poisson", *CLASSIFICATION


def tree_for(criterion, **parameters):
    kind = fb.DecisionTreeClassifier if criterion in CLASSIFICATION else fb.DecisionTreeRegressor
    return kind(criterion=criterion, **{"random_state": 0} | parameters)


def response(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_light_row_does_not_move_a_constrained_leaf(criterion, splitter, direction):
    X, y = [[0], [1]], np.array([1, 2])
    for heavy in range(2):
        tree = tree_for(criterion, splitter=splitter, monotonic_cst=[direction])
        tree.fit(X, y, np.where(np.arange(2) == heavy, 1, 1e-17))
        assert_allclose(response(tree, X), heavy if criterion in CLASSIFICATION else y[heavy], atol=1e-15)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_weights_that_decay_leave_predictions_in_range_and_in_order(criterion, splitter):
    rng = np.random.default_rng(0)
    age = rng.uniform(0, 5 * 365, 600)
    X = np.c_[rng.normal(size=600), age, rng.integers(4, size=600)]
    y = X[:, 0] + rng.normal(size=600)
    y = y > 0 if criterion in CLASSIFICATION else np.exp(y)
    for seed in range(10):
        tree = tree_for(criterion, splitter=splitter, monotonic_cst=[1, (-1) ** seed, 0], random_state=seed)
        tree.fit(X, y, 0.5 ** (age / 30), counts=rng.poisson(1, 600))
        predictions = response(tree, X)
        assert y.min() <= predictions.min() < predictions.max() <= y.max()
        assert (response(tree, X + np.r_[0.3, 0, 0]) >= predictions).all()
        assert (response(tree, X + np.r_[0, 50 * (-1) ** seed, 0]) >= predictions).all()


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_a_light_row_does_not_round_away_the_mean(criterion):
    tree = tree_for(criterion).fit(np.zeros((3, 1)), [0.7, 0, 0], [1e-20, 0.3, 0.4])
    assert_allclose(tree.predict([[0]]), 1e-20, rtol=1e-14)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("weight", [None, 0.7])
def test_nodes_with_no_gain_are_halved(criterion, layout, weight):
    X, y = np.arange(-256.0, 256).repeat(3)[:, None], np.tile([1, 2, 2], 512)
    tree = tree_for(criterion).fit(layout(X), y, weight and np.full(len(y), weight))
    assert (tree.get_depth(), tree.get_n_leaves()) == (9, 512)


def test_halving_counts_copies_and_keeps_the_limits():
    X, y = np.arange(6.0).repeat(2)[:, None], np.tile([0, 1], 6)
    amounts = np.repeat([1, 1, 1, 1, 2, 6], 2)

    def threshold(weights=None, counts=None, **parameters):
        return fb.StumpRegressor(**parameters).fit(X, y, weights, counts=counts).tree_.threshold[0]

    assert threshold(counts=amounts) == 4.5
    assert threshold(amounts) == 2.5
    tree = fb.DecisionTreeRegressor(min_weight_fraction_leaf=0.3).fit(X, y, amounts)
    assert tree.tree_.threshold[0] == 3.5


def test_halving_leaves_each_poisson_child_a_positive_target():
    X, y, weights = np.arange(8.0)[:, None], [1, 1, 0, 0, 0, 0, 0, 0], [1, 1, *[1e-30] * 6]
    assert tree_for("poisson").fit(X, y, weights).predict(X).min() > 0


def test_mostly_zero_targets_give_a_tree_no_deeper_than_continuous_ones():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 3)), rng.exponential(size=4000)
    continuous, zeros = (
        tree_for("absolute_error").fit(X, each) for each in (y, y * (rng.random(4000) < 0.3))
    )
    assert zeros.get_depth() <= continuous.get_depth()


@pytest.mark.parametrize("criterion", CRITERIA)
def test_one_heavy_row_does_not_make_a_tree_deep(criterion):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 3)), rng.exponential(size=2000)
    y, weights = y.astype(int) if criterion in CLASSIFICATION else y, np.r_[1, np.full(1999, 1e-20)]
    assert tree_for(criterion).fit(X, y, weights).get_depth() < 80


def exact_error(y):
    values = sorted(map(Fraction, y))
    return sum(abs(value - values[len(values) // 2]) for value in values)


@pytest.mark.slow
@pytest.mark.parametrize("outlier", [1e13, -1e20, 1e280])
@pytest.mark.parametrize("n_rows", [12, 90])
def test_an_outlier_leaves_the_gains_of_absolute_error_exact(outlier, n_rows):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(n_rows, 2)), rng.normal(size=n_rows)
        y[X[:, 0].argmin() if seed % 2 else 0] = outlier  # A sweep's median may start on it.
        tree = tree_for("absolute_error", min_samples_leaf=3, max_depth=1).fit(X, y)
        cuts = [left for x in X.T for left in naive.sides(x) if 3 <= left.sum() <= n_rows - 3]
        errors = [exact_error(y[left]) + exact_error(y[~left]) for left in [tree.apply(X) == 1, *cuts]]
        assert errors[0] - min(errors) < 1e-12


def test_an_outlier_leaves_constrained_medians_exact():
    X, y = np.arange(10.0)[:, None], [1, 1, -1e280, 1, 1, 5, 5, 5, 5, 5]
    tree = tree_for("absolute_error", monotonic_cst=[1], min_samples_leaf=5).fit(X, y)
    assert_array_equal(tree.predict(X), [1] * 5 + [5] * 5)


@pytest.mark.parametrize(("criterion", "largest"), [("squared_error", 1e199), ("poisson", 1e11)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_an_outlier_is_refused_or_leaves_the_other_splits_alone(criterion, largest, is_weighted):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.uniform(1, 2, 300)
    weights = 10 ** rng.uniform(-10, 0, 300) if is_weighted else np.ones(300)
    X[0], y[0], weights[0] = 9, largest, 1
    expected = tree_for(criterion, max_depth=3).fit(X[1:], y[1:], weights[1:]).predict(X[1:])
    assert_allclose(tree_for(criterion, max_depth=4).fit(X, y, weights).predict(X[1:]), expected)
    y[0] *= 100
    with pytest.raises(ValueError, match=r"y has the value 1e\+(201|13), which is over .* drop its rows"):
        tree_for(criterion).fit(X, y, weights)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_a_few_tiny_targets_are_accepted(criterion):
    X, y = np.arange(40.0)[:, None], np.r_[10.0 ** -np.arange(250, 260), np.linspace(0.1, 1, 30)]
    tiny, zeros = (tree_for(criterion).fit(X, each).predict(X) for each in (y, y * (y > 1e-9)))
    assert_allclose(tiny, zeros, atol=1e-15)
