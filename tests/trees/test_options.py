"""Pruning, further limits, the Poisson criterion and several outputs, against scikit-learn on repeated rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import tree as sklearn_tree

import fastbag as fb
from tests import specimens

OPTIONS = [
    {"max_leaf_nodes": 23},
    {"max_leaf_nodes": 2},
    {"min_weight_fraction_leaf": 0.04},
    {"min_impurity_decrease": 0.003},
    {"ccp_alpha": 0.004},
    {"ccp_alpha": 0.003, "max_leaf_nodes": 30},
    {"ccp_alpha": 1e6},
    {"max_depth": 7, "min_impurity_decrease": 1e-12},  # Or rounding makes scikit-learn split pure nodes.
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(
    ("criterion", "n_targets", "n_classes"),
    [
        ("squared_error", 1, 0),
        ("squared_error", 5, 0),
        ("poisson", 1, 0),
        ("poisson", 2, 0),
        ("gini", 1, 2),
        ("gini", 1, 4),
        ("gini", 2, 3),
        ("entropy", 1, 3),
        ("entropy", 3, 2),
    ],
)
def test_against_scikit_learn(criterion, n_targets, n_classes, options):
    rng = np.random.default_rng(n_targets)
    X = rng.integers([9, 300, 10**5, 10**5, 10**5], size=(1500, 5))
    y = rng.poisson(np.exp(np.sin(X / X.max(axis=0) @ rng.normal(0, 2, (5, n_targets)))))
    y = np.minimum(y, n_classes - 1) if n_classes else y + rng.random(y.shape)
    y = y[:, 0] if n_targets == 1 else y
    counts, weights = fb.counts(len(X), 1, random_state=0)[0], rng.uniform(1, 9, len(X))
    rows = np.repeat(np.arange(len(X)), counts)
    name = "DecisionTreeClassifier" if n_classes else "DecisionTreeRegressor"
    settings = {"criterion": criterion, "min_samples_leaf": 3, "random_state": 0, **options}
    ours = getattr(fb, name)(**settings).fit(X, y, weights, counts=counts)
    theirs = getattr(sklearn_tree, name)(**settings).fit(X[rows], y[rows], weights[rows])

    expected = theirs.predict_proba(X[rows]) if n_classes else theirs.predict(X[rows])
    expected = np.hstack(expected) if isinstance(expected, list) else expected.reshape(len(rows), -1)
    assert_allclose(specimens.outputs(ours, X[rows]), expected, atol=1e-12)
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    impurities = theirs.tree_.impurity[theirs.tree_.children_left < 0]
    assert_allclose(
        np.sort(ours._state.members.trees[0].impurities), np.sort(impurities), rtol=1e-6, atol=1e-12
    )


def test_many_outputs_outgrow_the_first_room_for_them():
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(200, 42)), [2])
    np.testing.assert_array_equal(fb.DecisionTreeRegressor().fit(X, y).predict(X), y)


def test_no_poisson_leaf_predicts_zero():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 3)), rng.poisson(0.3, 3000) * rng.uniform(1, 2, 3000)
    tree = fb.DecisionTreeRegressor(criterion="poisson").fit(X, y, rng.uniform(1, 9, 3000))
    assert tree.predict(X).min() > 0
    assert tree.get_n_leaves() == np.count_nonzero(y)


@pytest.mark.parametrize("y", [[1, -1], [0, 0]])
def test_poisson_needs_counts(y):
    with pytest.raises(ValueError, match="poisson"):
        fb.DecisionTreeRegressor(criterion="poisson").fit([[0], [1]], y)
