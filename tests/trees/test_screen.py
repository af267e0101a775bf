"""Neither the screen of columns nor the merging of duplicate rows changes a tree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbag as fb
from fastbag.trees import duplicates, learner, screening, searches
from tests import naive


def make_table(rng, n_rows, n_features):
    """Columns of few values and many, with modes, gaps and copies. The first two hold categories."""
    sizes = rng.choice([1, 2, 3, 9, 40, 300, 10**6], n_features)
    X = rng.integers([5, 90, *sizes[2:]], size=(n_rows, n_features)).astype(float)
    X[:, 2] *= rng.random(n_rows) < 0.2
    X[:, 3] = -X[:, 4]
    X[rng.random(X.shape) < 0.15 * (rng.random(n_features) < 0.3)] = np.nan
    return X


TARGETS = {
    "noise": lambda rng, x: rng.normal(size=len(x)),
    "step": lambda rng, x: (x > np.median(x)) + 1e-7 * rng.normal(size=len(x)),
    "ties": lambda rng, x: rng.integers(3, size=len(x)) * 1.0,
    "outliers": lambda rng, x: 1e9 + rng.standard_cauchy(len(x)) ** 3,
    "vanishing": lambda rng, x: (
        rng.random(len(x)) * np.where(np.argsort(np.argsort(x)) < len(x) / 3, 1e-290, 1)
    ),
    "classes": lambda rng, x: rng.random(len(x)) < 0.2 + 0.3 * (x > np.median(x)),
}


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", range(12))
def test_the_screen_changes_no_split(seed, target, monkeypatch):
    rng = np.random.default_rng(seed)
    X = make_table(rng, rng.choice([30, 400, 3000]), rng.choice([8, 17, 40]))
    y = TARGETS[target](rng, np.nan_to_num(X[:, 5]))
    settings = [{}, {"min_samples_leaf": 4}, {"min_weight_fraction_leaf": 0.01}, {"max_samples": 40 * len(X)}]
    kind = fb.RandomForestClassifier if target == "classes" else fb.RandomForestRegressor
    forest = kind(3, max_features=None, categorical_features=[0, 1], random_state=seed, **settings[seed % 4])
    screens = []
    monkeypatch.setattr(
        searches, "new_screen", lambda *given: screens.append(screening.new_screen(*given)) or screens[-1]
    )
    monkeypatch.setattr(screening, "MANY_FEATURES", 0)
    monkeypatch.setattr(learner, "suits_two_class_builder", lambda settings: False)
    monkeypatch.setattr(screening, "MOST_CELLS", rng.choice([2**13, 2**21]).item())
    found = [tree.nodes.tobytes() for tree in forest.fit(X, y)._state.members.trees]
    assert any(screen.copied_until[0] for screen in screens)
    monkeypatch.setattr(screening, "FEWEST_FEATURES", 10**9)
    assert found == [tree.nodes.tobytes() for tree in forest.fit(X, y)._state.members.trees]
    assert not screens[-1].max_rows


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_screened_tree_meets_the_definition(seed):
    rng = np.random.default_rng(seed)
    X, y, counts = make_table(rng, 150, 9), rng.normal(size=150), fb.counts(150, 1, random_state=seed)[0]
    tree = fb.DecisionTreeRegressor(min_samples_leaf=1 + seed, random_state=0).fit(X, y, counts=counts)
    naive.check_tree(tree, X, y, counts, None)


def test_members_with_repeated_features_use_only_their_own():
    rng = np.random.default_rng(0)
    X, y = rng.integers(5, size=(200, 10)), rng.normal(size=200)
    model = fb.BaggingRegressor(bootstrap_features=True, random_state=0).fit(X, y)
    for tree, features in zip(model.estimators_, model.estimators_features_, strict=True):
        assert set(tree.tree_.feature) - {-2} == set(features)


@pytest.mark.parametrize(
    "forest",
    [
        fb.RandomForestRegressor(4, min_samples_leaf=3),
        fb.RandomForestRegressor(4, scheme=fb.Bayesian()),
        fb.RandomForestClassifier(4, categorical_features=[1], min_samples_split=9),
        fb.RandomForestClassifier(4, class_weight="balanced_subsample", criterion="entropy"),
    ],
)
def test_merging_duplicates_changes_no_split(forest, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers([2, 12, 5], size=(3000, 3)).astype(float)
    X[X[:, 2] == 4, 2] = np.nan
    y, found = (X[:, 0] + X[:, 1] % 3 + rng.integers(2, size=3000)) // 2, []
    monkeypatch.setattr(
        learner,
        "find_distinct_rows",
        lambda *given: found.append(duplicates.find_distinct_rows(*given)) or found[-1],
    )
    merged = forest.set_params(random_state=0).fit(X, y).estimators_
    assert len(set(found[0].firsts)) == len(np.unique(np.c_[np.nan_to_num(X, nan=9), y], axis=0))
    monkeypatch.setattr(duplicates, "FEWEST_ROWS", 10**9)
    for one, other in zip(merged, forest.fit(X, y).estimators_, strict=True):
        assert_array_equal(one.apply(X), other.apply(X))
        assert_allclose(one.tree_.value, other.tree_.value, rtol=1e-14)
