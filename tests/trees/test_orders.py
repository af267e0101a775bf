"""Categories in the members of an ensemble, which each split on one order of them."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor

import fastbag as fb
from fastbag.trees import learner
from fastbag_kernels.drivers import growth
from tests import naive


def problem(n_categories, n_rows=900, seed=0):
    rng = np.random.default_rng(seed)
    codes, x = rng.permutation(n_rows) % n_categories, rng.normal(size=n_rows)
    y = rng.normal(size=n_categories)[codes] + x + rng.normal(size=n_rows) / 2
    return np.column_stack([codes, x]), y


def order_of(member, n_categories):
    """Each category's rank, as far as the member's splits tell them apart."""
    rights = np.zeros(n_categories)
    for lefts in member.tree_.left_categories.values():
        rights += ~np.isin(np.arange(n_categories), lefts)
    return rights


def error(model, X, y):
    n_training = len(y) * 4 // 5
    model.set_params(n_estimators=40, random_state=0).fit(X[:n_training], y[:n_training])
    return np.mean((model.predict(X[n_training:]) - y[n_training:]) ** 2)


@pytest.mark.parametrize("n_categories", [3, 31, 64, 65, 200])
@pytest.mark.parametrize("settings", [{}, {"max_leaf_nodes": 60}, {"min_samples_leaf": 4}])
def test_leaves_hold_the_rows_that_reach_them(n_categories, settings):
    X, y = problem(n_categories)
    X[::7, 0] = np.nan
    forest = fb.RandomForestRegressor(8, categorical_features=[0], random_state=0, **settings).fit(X, y)
    members = forest.apply(X).T, forest.inbag_counts(), forest.predict_members(X), forest.estimators_
    for leaves, counts, predicted, member in zip(*members, strict=True):
        sizes = np.bincount(leaves, counts, member.tree_.node_count)
        assert_array_equal(sizes[leaves], member.tree_.weighted_n_node_samples[leaves])
        assert_allclose(np.bincount(leaves, counts * y)[leaves] / sizes[leaves], predicted, atol=1e-12)
    assert_array_equal(forest.apply(X[:3]), forest.apply(X)[:3])


@pytest.mark.slow
@pytest.mark.parametrize("n_categories", [12, 100])
def test_each_split_is_the_best_cut_of_the_members_one_order(n_categories):
    X, y = problem(n_categories, 3000)
    X, codes, kinds = X[:, :1], X[:, 0].astype(int), []
    forest = fb.RandomForestRegressor(40, categorical_features=[0], random_state=0).fit(X, y)
    for member, counts in zip(forest.estimators_, forest.inbag_counts(), strict=True):
        ranks, bag = order_of(member, n_categories), counts > 0
        assert len(set(ranks)) == n_categories
        goes_left = np.isin(codes, member.tree_.left_categories[0])[bag]
        rows = y[bag], counts[bag]
        best = naive.best_gain(ranks[codes, None][bag], *rows, counts[bag], "squared_error", 1)
        assert naive.gain(goes_left, *rows, "squared_error") == pytest.approx(best)

        sizes = np.bincount(codes[bag])
        means = np.bincount(codes, counts * y) / np.bincount(codes, counts) - np.average(y, weights=counts)
        by_mean = (np.diff(ranks[np.argsort(means * sizes / (sizes + 5))]) > 0).all()
        kinds.append("mean" if by_mean else "natural" if (np.diff(ranks) > 0).all() else "random")
    assert kinds.count("mean") > 12
    assert min(kinds.count("natural"), kinds.count("random")) > 4


def test_several_classes_are_ordered_along_the_first_principal_component():
    rng = np.random.default_rng(0)
    x, place = rng.integers(12, size=30_000), rng.permutation(12) / 11
    y = np.where(rng.random(len(x)) < 0.2, 1, 2 * (rng.random(len(x)) < place[x]))
    forest = fb.RandomForestClassifier(20, categorical_features=[0], random_state=0).fit(x[:, None], y)
    agreements = [abs(np.corrcoef(order_of(member, 12), place)[0, 1]) for member in forest.estimators_]
    assert sum(agreement > 0.9999 for agreement in agreements) >= 6


@pytest.mark.parametrize("task", ["values", "outputs", "classes"])
def test_no_target_out_of_bag_touches_a_member(task):
    X, y = problem(100)
    y = {"values": y, "outputs": np.c_[y, y**2], "classes": np.digitize(y, [-1, 1])}[task]
    kind = fb.RandomForestClassifier if task == "classes" else fb.RandomForestRegressor
    for seed in range(8):
        forest = kind(1, categorical_features=[0], random_state=seed).fit(X, y)
        expected, is_out, changed = forest.predict(X), forest.inbag_counts()[0] == 0, y.copy()
        changed[is_out] = y[is_out][::-1]
        assert_array_equal(forest.fit(X, changed).predict(X), expected)


@pytest.mark.parametrize("n_categories", [40, 500])
def test_a_category_that_the_bag_lacks_goes_with_the_missing_values(n_categories):
    X, y = problem(n_categories)
    counts = np.tile(X[:, 0] % 4 > 0, (8, 1))
    forest = fb.RandomForestRegressor(categorical_features=[0], random_state=0).fit(X, y, counts=counts)
    absent = X[~counts[0]]
    assert_array_equal(forest.apply(absent), forest.apply(absent * [np.nan, 1]))


def test_the_units_of_y_change_no_order():
    X, y = problem(150)
    forest = fb.RandomForestRegressor(8, categorical_features=[0], random_state=0)
    expected = forest.fit(X, y.round()).apply(X)
    for scaled in y.round() * 1e-200 / 3, y.round() + 1e9, y.round() * 1e200:
        assert_array_equal(forest.fit(X, scaled).apply(X), expected)


def test_threads_that_share_a_tree_share_its_order(monkeypatch):
    monkeypatch.setattr(growth, "join_parts", join := Mock(wraps=growth.join_parts))
    monkeypatch.setattr(learner, "count_workers", lambda n_jobs, *work: n_jobs)
    X, y = problem(300, 40_000)
    forest = fb.RandomForestRegressor(1, categorical_features=[0], random_state=1)
    assert_array_equal(*(forest.set_params(n_jobs=n).fit(X, y).predict(X) for n in (1, 3)))
    join.assert_called_once()


@pytest.mark.parametrize("kind", [fb.RandomForestRegressor, fb.BaggingRegressor])
@pytest.mark.parametrize("column", ["unique", "500 codes", "unique, in the order of y"])
def test_a_useless_column_of_text_does_no_harm(kind, column):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = x + rng.normal(size=2000) / 10
    codes = {"unique": np.arange(2000), "500 codes": rng.integers(500, size=2000)}
    frame = pd.DataFrame({"x": x, "id": [f"id{k:04}" for k in codes.get(column, y.argsort().argsort())]})
    assert error(kind(), frame, y) < 1.15 * error(kind(), frame[["x"]], y)


def test_many_categories_with_real_effects_beat_their_codes():
    X, y = problem(300, 3000)
    assert error(fb.RandomForestRegressor(categorical_features=[0]), X, y) < 0.7 * error(
        RandomForestRegressor(), X, y
    )


def test_a_model_grows_with_its_rows_and_not_with_their_square():
    X, y = problem(20_000, 20_000)
    (tree,) = (
        fb.RandomForestRegressor(1, categorical_features=[0], random_state=0).fit(X, y)._state.members.trees
    )
    assert tree.items.nbytes + tree.ranks.nbytes < 5 * 20_000


@pytest.mark.parametrize("model", [fb.RandomForestRegressor(20), fb.DecisionTreeRegressor()])
def test_an_absent_level_of_an_ordered_type_is_predicted_like_its_neighbours(model):
    levels = np.random.default_rng(0).permutation([f"level {k}" for k in range(40)])
    ranks = np.tile(np.arange(40), 10)
    frame = pd.DataFrame({"grade": pd.Categorical(levels[ranks], levels, ordered=True)})
    model.fit(frame[ranks % 5 != 2], ranks[ranks % 5 != 2])
    assert_allclose(model.predict(frame), ranks, atol=1.01)


def test_unseen_categories_are_predicted_like_the_rarest_ones():
    rng = np.random.default_rng(0)
    is_rare, x = rng.random(2000) < 0.05, rng.normal(size=2000)
    X = np.column_stack([np.where(is_rare, np.arange(2000) + 10, rng.integers(10, size=2000)), x])
    forest = fb.RandomForestRegressor(40, categorical_features=[0], random_state=0).fit(X, x + 10 * is_rare)
    assert forest.predict([[-1, 0]]) > 6


def test_absolute_error_orders_by_the_ranks_in_the_bag():
    X, y = problem(12)
    X, y, weights = X[:, :1], y.round(1), np.arange(len(y)) % 3
    forest = fb.RandomForestRegressor(
        12, criterion="absolute_error", categorical_features=[0], random_state=0
    )
    first = forest.fit(X, y, weights)[:]
    stretched = forest.fit(X, np.exp(4 * y), weights)
    for one, other in zip(first, stretched, strict=True):
        assert_array_equal(order_of(one, 12), order_of(other, 12))
    for b, counts in enumerate(first.inbag_counts()[:4]):
        forest.fit(X, np.where(counts * weights > 0, y, -3 * y), weights)
        assert_array_equal(order_of(forest[b], 12), order_of(first[b], 12))
    codes, n_by_rank = X[:, 0].astype(int), 0
    for member, masses in zip(first, first.inbag_counts() * weights, strict=True):
        ranks = np.sign(y[:, None] - y) @ masses
        sizes = np.bincount(codes, masses > 0)
        scores = np.bincount(codes, masses * ranks) / np.bincount(codes, masses) * sizes / (sizes + 5)
        n_by_rank += (order_of(member, 12).argsort() == scores.argsort()).all()
    assert n_by_rank >= 3
