"""Trees whose leaves hold medians."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import tree as sklearn_tree

import fastbag as fb
from tests import naive


def median_tree(**parameters):
    return fb.DecisionTreeRegressor(criterion="absolute_error", random_state=0, **parameters)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_every_node_equals_a_naive_search(seed):
    rng = np.random.default_rng(seed)
    n_rows = [12, 60, 200][seed % 3]
    X, y = naive.random_problem(rng, n_rows, 0)
    counts, weights = rng.poisson(1.2, n_rows), rng.lognormal(0, 2, n_rows) if seed % 2 else None
    tree = median_tree(max_depth=3 if n_rows > 100 else None, min_samples_leaf=int(rng.choice([1, 1, 4])))
    naive.check_tree(tree.fit(X, y, weights, counts=counts), X, y, counts, weights)


@pytest.mark.parametrize("seed", range(4))
def test_counts_are_repeated_rows_and_sparse_is_dense(seed):
    rng = np.random.default_rng(seed)
    X, y = naive.random_problem(rng, 400, 0)
    counts = rng.poisson(1, len(y))
    expected = median_tree().fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    assert_array_equal(median_tree().fit(X, y, counts=counts).predict(X), expected)
    assert_array_equal(median_tree().fit(sparse.csr_array(X), y, counts=counts).predict(X), expected)


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("parameters", [{"max_depth": 3}, {"max_leaf_nodes": 6}, {"ccp_alpha": 0.04}])
def test_splits_have_scikit_learns_medians_impurities_and_importances(n_outputs, parameters):
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=(500, 4)).astype(np.float32), rng.uniform(0.5, 2, 500)
    y = np.squeeze(3 * X[:, :n_outputs] + X[:, 3:] + rng.standard_t(2, (500, n_outputs)))
    ours = median_tree(**parameters).fit(X, y, weights)
    theirs = sklearn_tree.DecisionTreeRegressor(criterion="absolute_error", **parameters).fit(X, y, weights)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    for name in "value", "impurity":
        assert_allclose(*(np.sort(getattr(m.tree_, name), axis=0) for m in (ours, theirs)), rtol=1e-6)


def test_an_outlier_does_not_move_its_category():
    category = np.arange(400) % 4
    y = np.array([0.0, 10, 0, 10])[category] + np.sin(np.arange(400))
    y[0] = 1e6
    stump = fb.StumpRegressor(criterion="absolute_error", categorical_features=[0]).fit(category[:, None], y)
    assert_allclose(stump.predict([[0], [1], [2], [3]]), [0, 10, 0, 10], atol=0.1)


def test_a_declared_stump_predicts_medians():
    stump = fb.StumpRegressor(0, 3, criterion="absolute_error").fit(
        np.arange(7)[:, None], [1, 2, 90, 4, 5, 7, 99]
    )
    assert stump.predict([[0], [3]]).tolist() == [2, 6]
    assert stump.tree_.value[0, 0, 0] == 5
