"""`tree_`, members, paths and impurity importances."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.linear_model import Ridge

import fastbag as fb
from tests import specimens
from tests.specimens import FRAME, LABELS, SALES, WEIGHTS, X, Y

TASKS = {
    "squared_error": ("DecisionTreeRegressor", "squared_error", Y),
    "poisson": ("DecisionTreeRegressor", "poisson", np.exp(Y / 2)),
    "two outputs": ("DecisionTreeRegressor", "squared_error", np.c_[Y, X[:, 3]]),
    "two classes": ("DecisionTreeClassifier", "gini", Y > 0),
    "three classes": ("DecisionTreeClassifier", "gini", LABELS),
    "entropy": ("DecisionTreeClassifier", "entropy", LABELS),
    "two sets of classes": ("DecisionTreeClassifier", "gini", np.c_[np.digitize(Y, [-1, 1]), X[:, 3] > 0]),
}
SIZES = "node_count", "max_depth", "n_leaves", "n_features", "n_outputs", "n_classes", "max_n_classes"


def depth_first(tree, node=0):
    if tree.children_left[node] < 0:
        return [node]
    return [node, *depth_first(tree, tree.children_left[node]), *depth_first(tree, tree.children_right[node])]


@pytest.mark.parametrize("task", TASKS)
def test_a_tree_has_the_arrays_of_scikit_learns_on_repeated_rows(task):
    name, criterion, y = TASKS[task]
    counts, settings = fb.counts(len(X), 1, random_state=1)[0], {"max_depth": 3, "min_samples_split": 40}
    rows, weights = np.arange(len(X)).repeat(counts), WEIGHTS + np.arange(len(X)) / 1024
    own = getattr(fb, name)(criterion=criterion, **settings).fit(X, y, weights, counts=counts)
    theirs = getattr(sklearn_tree, name)(criterion=criterion, **settings).fit(X[rows], y[rows], weights[rows])
    order = depth_first(own.tree_)
    for array in "feature", "threshold", "value", "impurity", "weighted_n_node_samples":
        found, expected = getattr(own.tree_, array), getattr(theirs.tree_, array)
        assert_allclose(found[order], expected, 1e-6, 1e-12, err_msg=array)
    for size in SIZES:
        assert_array_equal(getattr(own.tree_, size), getattr(theirs.tree_, size), size)
    assert_allclose(own.feature_importances_, theirs.feature_importances_, atol=1e-7)
    assert_array_equal(own.decision_path(X).toarray()[:, order], theirs.decision_path(X).toarray())
    assert not hasattr(own.tree_, "n_node_samples")


def walk(tree, row):
    path = [0]
    while tree.children_left[node := path[-1]] >= 0:
        x = row[tree.feature[node]]
        categories = tree.left_categories.get(node)
        is_left = x <= tree.threshold[node] if categories is None else x in categories
        is_left = tree.missing_go_to_left[node] if np.isnan(x) else is_left
        path.append((tree.children_left if is_left else tree.children_right)[node])
    return path


@pytest.mark.parametrize("name", [name for name in specimens.RECIPES if name.startswith(("forest", "bag"))])
def test_members_arrays_and_paths_describe_the_ensemble(name):
    model, rows = specimens.fitted(name), specimens.rows(name)[:30]
    members, (paths, roots) = model.estimators_, model.decision_path(rows)
    assert_array_equal([member.predict(rows) for member in members], model.predict_members(rows))
    for row, encoded in enumerate(model.encode(rows)):
        walks = [root + np.array(walk(b.tree_, encoded)) for root, b in zip(roots[:-1], members, strict=True)]
        assert_array_equal(paths[row].indices, np.concatenate(walks))
    importances = [member.feature_importances_ for member in members]
    assert_allclose(model.feature_importances_, np.mean(importances, axis=0))
    assert members[1]._state.members.trees[0] is model._state.members.trees[1]


def test_members_have_the_forests_settings_and_its_bags():
    forest = fb.RandomForestRegressor(3, min_samples_leaf=20, random_state=0).fit(X, Y)
    bags = zip(forest.estimators_, forest.estimators_samples_, forest.inbag_counts(), strict=True)
    for member, rows, counts in bags:
        assert_array_equal(np.bincount(rows, minlength=len(X)), counts)
        assert_array_equal(member.tree_.n_node_samples, member.decision_path(X[rows]).sum(axis=0).A1)
        again = fb.DecisionTreeRegressor(**member.get_params()).fit(X[rows], Y[rows])
        assert_allclose(again.predict(X[rows]), member.predict(X[rows]))
    assert len(forest.set_params(n_estimators=2).fit(X, Y).estimators_) == 2


def test_duplicated_columns_share_the_importance():
    forest = fb.RandomForestRegressor(200, random_state=0).fit(X[:, [0, 0, 3]], X[:, 0])
    assert_allclose(forest.feature_importances_, [0.5, 0.5, 0], atol=0.08)


@pytest.mark.parametrize("unit", [1e-250, 1e250])
def test_importances_do_not_depend_on_the_unit_of_y(unit):
    plain, scaled = (fb.DecisionTreeRegressor(max_depth=3, random_state=0).fit(X, y) for y in (Y, Y * unit))
    assert_allclose(scaled.feature_importances_, plain.feature_importances_)
    assert_allclose(scaled.tree_.value / unit, plain.tree_.value)


def test_a_leaf_whose_weight_vanishes_adds_no_impurity():
    tree = fb.DecisionTreeRegressor(min_samples_leaf=2)
    tree.fit(np.arange(4)[:, None], [0, 1, 1e100, 0], [1e150, 1e-170, 5e-324, 1])
    assert not np.isnan(tree.tree_.impurity).any()


def test_a_tree_without_splits_has_no_importances():
    tree = fb.DecisionTreeRegressor().fit(X, np.ones(len(X)))
    assert_array_equal(tree.feature_importances_, 0)
    assert fb.export_text(tree) == "|--- value: [1]"
    assert tree.decision_path(X).sum() == len(X)


def test_a_tree_as_deep_as_it_is_long():
    x = np.arange(3000.0)[:, None]
    tree = fb.DecisionTreeClassifier().fit(x, x[:, 0] % 2)
    assert tree.tree_.impurity[0] == pytest.approx(0.5)
    assert fb.export_text(tree, max_depth=None).count("class") == 3000


def test_what_needs_trees_is_absent_without_them():
    dropped = fb.RandomForestRegressor(20, keep_members=False, random_state=0).fit(X, Y)
    for model in fb.RandomForestRegressor(), dropped, fb.BaggingRegressor(Ridge(), 2).fit(X, Y):
        assert not hasattr(model, "feature_importances_")
    with pytest.raises(ValueError, match="decision_path needs the trees"):
        dropped.decision_path(X)
    with pytest.raises(fb.NotFittedError):
        fb.export_text(fb.StumpRegressor())


def test_the_printed_form_is_scikit_learns_with_the_side_for_missing_values():
    own, theirs = (each.DecisionTreeClassifier(max_depth=2).fit(X, LABELS) for each in (fb, sklearn_tree))
    settings = {"feature_names": list("abcd"), "decimals": 3, "show_weights": True}
    expected = sklearn_tree.export_text(theirs, **settings).rstrip()
    assert fb.export_text(own, **settings).replace(" or missing", "") == expected
    assert fb.export_text(own, max_depth=0).count("truncated") == 2
    for argument, value in ("feature_names", ["a"]), ("class_names", 3), ("show_weights", "no"):
        with pytest.raises((TypeError, ValueError), match=f"{argument} must"):
            fb.export_text(own, **{argument: value})


@pytest.mark.parametrize(
    ("column", "rules"),
    [
        (["a", "b", "c\nd", "a"], {"in {'a'}", "in {'b', 'c\\nd'}"}),
        (pd.Categorical(list("dbad"), list("dcba"), ordered=True), {"in {'d', 'c'}", "in {'b', 'a'}"}),
        ([np.nan, 1, 2, np.nan], {"is missing", "is present"}),
        (
            pd.to_datetime(["2020-01-01", "2020-01-04", "2020-01-05", "2020-01-02"]),
            {"<= 2020-01-03 00:00:00"},
        ),
    ],
)
def test_rules_speak_of_the_columns_own_values(column, rules):
    text = fb.export_text(fb.StumpRegressor().fit(pd.DataFrame({"x": column}), [0, 1, 1, 0]))
    assert rules <= {line.removeprefix("|--- x ").removesuffix(" or missing") for line in text.splitlines()}


def test_codes_are_positions_in_categories():
    tree = fb.DecisionTreeRegressor(max_depth=1).fit(FRAME, SALES)
    assert tree.categories_[0] is None
    assert [tree.categories_[1][int(code)] for code in tree.encode(FRAME)[:, 1]] == list(FRAME["shop"])
