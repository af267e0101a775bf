"""The methods of `tree_`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn import tree as sklearn_tree

import fastbag as fb

X, Y = datasets.make_friedman1(300, 9, noise=1, random_state=0)
X = X.astype(np.float32)


def test_the_methods_of_the_structure_are_scikit_learns():
    ours, theirs = (m.DecisionTreeRegressor(max_depth=3).fit(X, Y) for m in (fb, sklearn_tree))
    assert_array_equal(ours.tree_.apply(X), ours.apply(X))
    assert (ours.tree_.decision_path(X) != ours.decision_path(X)).nnz == 0
    assert_allclose(ours.tree_.predict(X), theirs.tree_.predict(X))
    assert_array_equal(*(m.tree_.compute_node_depths()[m.apply(X)] for m in (ours, theirs)))
    assert_array_equal(*(np.sort(m.tree_.compute_node_depths()) for m in (ours, theirs)))
    assert_allclose(
        *(m.tree_.compute_feature_importances(normalize=False) for m in (ours, theirs)), rtol=1e-6
    )
    with pytest.raises(TypeError, match="normalize"):
        ours.tree_.compute_feature_importances(normalize="no")


def test_the_structure_takes_encoded_categories():
    table = {"shop": list("abcabc"), "size": [1, 2, 3, 4, 5, 6]}
    tree = fb.DecisionTreeRegressor().fit(table, [1, 9, 2, 3, 8, 2])
    assert_array_equal(tree.tree_.apply(tree.encode(table)), tree.apply(table))
