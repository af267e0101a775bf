"""Every way down a tree ends at the leaf that plain Python reaches."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastbag as fb
from fastbag.trees import fitted
from fastbag_kernels.trees.traversal.float32 import Float32Traversal
from fastbag_kernels.trees.traversal.in_place import BLOCK, InPlaceTraversal

TRAVERSALS = {
    "in place": lambda table, sizes: (partial(InPlaceTraversal, table), 2),
    "float32": lambda table, sizes: (
        partial(Float32Traversal.allocate, table, 2 * BLOCK, sizes.most_nodes),
        2,
    ),
}


def awkward(rng, n_rows):
    """Columns that float32 blurs, flushes to zero, overflows or holds exactly."""
    steps = rng.integers(-9, 9, (5, n_rows))
    columns = [1.7e9 + steps[0], 1e-60 * steps[1], 1e60 * steps[2], steps[3] / 10, -1.0 * steps[4]]
    return np.column_stack([*columns, rng.normal(size=n_rows)])


def leaf_of(nodes, row):
    position = 0
    while nodes[position][2] >= 0:
        value, feature, child = nodes[position]
        position = (child | 1) + (child % 2 == 0 if np.isnan(row[feature]) else row[feature] > value)
    return position


@pytest.mark.parametrize("traversal", TRAVERSALS)
@pytest.mark.parametrize("max_depth", [1, 3, None])
@pytest.mark.parametrize("share_missing", [0, 0.2])
def test_numbers(monkeypatch, traversal, max_depth, share_missing):
    monkeypatch.setattr(fitted, "choose_traversal", TRAVERSALS[traversal])
    rng = np.random.default_rng(0)
    X, fresh = awkward(rng, 100), awkward(rng, 2 * BLOCK + 43)
    X[rng.random(X.shape) < 0.1], fresh[rng.random(fresh.shape) < share_missing] = np.nan, np.nan
    forest = fb.RandomForestRegressor(20, max_depth=max_depth, max_features=1, random_state=0)
    trees = [tree.nodes.tolist() for tree in forest.fit(X, rng.random(100))._state.members.trees]
    expected = [[leaf_of(nodes, row) for nodes in trees] for row in fresh.tolist()]
    assert_array_equal(forest.apply(fresh), expected)
    assert_array_equal(forest.apply(np.asfortranarray(fresh)), expected)
    assert_array_equal(forest.apply(fresh[:3]), expected[:3])


@pytest.mark.parametrize("max_depth", [2, None])
@pytest.mark.parametrize("share_missing", [0, 0.1])
def test_categories_and_out_of_bag_rows(monkeypatch, max_depth, share_missing):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers([2, 70, 63, 64, 65, 400], size=(700, 6)), awkward(rng, 700)])
    X[rng.random(X.shape) < share_missing] = np.nan
    y, results = rng.random(700), []
    for choose in TRAVERSALS.values():
        monkeypatch.setattr(fitted, "choose_traversal", choose)
        forest = fb.RandomForestRegressor(
            40,
            max_depth=max_depth,
            max_features=1,
            categorical_features=range(6),
            oob_score=True,
            random_state=0,
        )
        tree = fb.DecisionTreeRegressor(max_depth=max_depth, categorical_features=range(6), random_state=0)
        leaves = [model.fit(X, y).apply(rows) for model in (forest, tree) for rows in (X, X[::-1] + 1)]
        results.append(np.column_stack([*leaves, forest.oob_prediction_]))
    assert_array_equal(*results)


@pytest.mark.parametrize("traversal", TRAVERSALS)
@pytest.mark.parametrize("n_classes", [2, 3, 12])
@pytest.mark.parametrize(("n_trees", "min_samples_leaf"), [(2, 1), (8, 1), (31, 1), (30, 4)])
def test_labels_skip_only_trees_that_cannot_change_them(
    monkeypatch, traversal, n_classes, n_trees, min_samples_leaf
):
    monkeypatch.setattr(fitted, "choose_traversal", TRAVERSALS[traversal])
    rng = np.random.default_rng(0)
    X, fresh = rng.random((400, 3)), rng.random((2 * BLOCK + 43, 3))
    y = np.where(X[:, 0] < 0.3, 0, rng.integers(n_classes, size=400))  # Clear rows, and many ties.
    forest = fb.RandomForestClassifier(n_trees, min_samples_leaf=min_samples_leaf, random_state=0).fit(X, y)
    assert_array_equal(forest.predict(fresh), forest.predict_proba(fresh).argmax(axis=1))
    table = forest._state.schema.read(fresh, "")
    n_votes = forest._state.members.sum_outputs(table, False, 1, until_decided=True).sum(axis=1).round()
    assert n_votes.max() == n_trees
    assert n_votes.min() == n_trees // 2 + 1
