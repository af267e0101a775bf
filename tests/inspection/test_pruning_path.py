"""`cost_complexity_pruning_path`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets
from sklearn import tree as sklearn_tree

import fastbag as fb

X, Y = datasets.make_friedman1(300, 9, noise=1, random_state=0)
X, WEIGHTS = X.astype(np.float32), np.random.default_rng(0).uniform(0.5, 2, 300)


@pytest.mark.parametrize(
    ("kind", "parameters", "y"),
    [
        ("Regressor", {"min_samples_leaf": 3}, Y),
        ("Regressor", {"criterion": "absolute_error", "max_depth": 3}, Y),
        ("Regressor", {"max_leaf_nodes": 9, "ccp_alpha": 5.0}, np.c_[Y, X[:, 0]]),
        ("Classifier", {"criterion": "entropy", "max_depth": 3}, Y // 8),
    ],
)
def test_the_path_is_scikit_learns(kind, parameters, y):
    ours, theirs = (
        getattr(library, f"DecisionTree{kind}")(**parameters).cost_complexity_pruning_path(X, y, WEIGHTS)
        for library in (fb, sklearn_tree)
    )
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, rtol=1e-8)
    assert_allclose(ours["impurities"], theirs.impurities, rtol=1e-6)


def test_each_alpha_gives_the_tree_of_its_step():
    model = fb.DecisionTreeRegressor(random_state=0)
    path = model.cost_complexity_pruning_path(X, Y)
    assert not hasattr(model, "tree_")
    for alpha, impurity in zip(path.ccp_alphas[::-7], path.impurities[::-7], strict=True):
        errors = model.set_params(ccp_alpha=alpha).fit(X, Y).predict(X) - Y
        assert np.mean(errors**2) == pytest.approx(impurity)
    assert model.cost_complexity_pruning_path(X, 0 * Y).ccp_alphas.tolist() == [0]
