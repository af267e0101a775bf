"""The grower for two classes gives the same trees as the general one, and so as the naive oracle."""

from unittest.mock import Mock

import numpy as np
import pytest

import fastbag as fb
from fastbag.trees import learner
from fastbag_kernels.trees.two_classes import networks
from tests import naive


def make_table(rng, n_rows, n_features):
    """Columns of few values and many, with modes, gaps and copies. The first two hold categories."""
    sizes = rng.choice([1, 2, 3, 9, 40, 300, 10**6], n_features - 2)
    X = rng.integers([5, 400, *sizes], size=(n_rows, n_features)).astype(float)
    X[:, 2] = rng.normal(size=n_rows) * (rng.random(n_rows) < 0.4)
    X[:, 3] = -X[:, 4]
    X[rng.random(X.shape) < rng.choice([0, 0, 0.02, 0.7], n_features)] = np.nan
    return X


def contents(model):
    return [(*(array.tobytes() for array in tree[:4]), tree.depth) for tree in model._state.members.trees]


@pytest.fixture
def allocations(monkeypatch):
    monkeypatch.setattr(learner, "TwoClassBuilder", spy := Mock(wraps=learner.TwoClassBuilder))
    return spy.allocate


@pytest.fixture
def check_against_general(monkeypatch, allocations):
    def check(model, X, y, **fit):
        found = contents(model.fit(X, y, **fit))
        assert allocations.called
        monkeypatch.setattr(learner, "suits_two_class_builder", lambda settings: False)
        assert found == contents(model.fit(X, y, **fit))

    return check


SETTINGS = [
    {},
    {"max_features": None},
    {"max_features": 1},
    {"min_samples_leaf": 3},
    {"min_samples_leaf": 70, "max_features": 0.5},
    {"min_samples_split": 20, "max_depth": 9},
    {"max_samples": 60_000},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("seed", range(8))
def test_forests(check_against_general, settings, seed):
    rng = np.random.default_rng(seed)
    n_rows = 3000 if "max_samples" in settings else rng.choice([20, 400, 3000, 9000])
    X = make_table(rng, n_rows, rng.choice([6, 17, 31]))
    y = rng.random(n_rows) < rng.choice([0.03, 0.3]) + 0.4 * (np.nan_to_num(X[:, 2]) > 0.3)
    y[:2] = False, True
    forest = fb.RandomForestClassifier(3, categorical_features=[0, 1], random_state=seed, **settings)
    check_against_general(forest, X, y)


def test_merged_duplicates_whose_counts_need_several_entries(check_against_general):
    rng = np.random.default_rng(0)
    X = rng.geometric(0.5, size=(60_000, 3))
    check_against_general(fb.RandomForestClassifier(3, random_state=0), X, rng.random(60_000) < 0.1 * X[:, 0])


def test_members_with_repeated_features(check_against_general):
    rng = np.random.default_rng(0)
    X, y = make_table(rng, 600, 8), rng.integers(2, size=600)
    check_against_general(fb.BaggingClassifier(bootstrap_features=True, random_state=0), X, y)


@pytest.mark.parametrize("n_values", [2, 7, 60, 900])
def test_cuts_that_gain_nothing(check_against_general, n_values):
    """Each value has one row of each class, so every node is cut in half."""
    X, y = np.arange(n_values).repeat(2)[:, None], np.tile([0, 1], n_values)
    forest = fb.RandomForestClassifier(1, bootstrap=False, random_state=0)
    check_against_general(forest, X, y)
    assert forest.estimators_[0].get_depth() == (n_values - 1).bit_length()


@pytest.mark.parametrize("n_parts", [2, 5])
@pytest.mark.parametrize("n_rows", [2, 100, 300, 5000])
def test_threads_that_share_a_tree(monkeypatch, allocations, n_parts, n_rows):
    rng = np.random.default_rng(n_rows)
    X, y = make_table(rng, n_rows, 6), np.arange(n_rows) % 2
    forest = fb.RandomForestClassifier(1, random_state=0, n_jobs=1)
    expected = contents(forest.fit(X, y))
    monkeypatch.setattr(learner, "PART_NS", 1)
    monkeypatch.setattr(learner, "count_workers", lambda *job: n_parts)
    assert contents(forest.fit(X, y)) == expected
    assert allocations.call_count == 1 + n_parts


@pytest.mark.parametrize(("largest_count", "is_used"), [(127, True), (128, False)])
def test_large_counts_against_the_oracle(allocations, largest_count, is_used):
    """Gains of such counts differ by less than float32 can tell."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 2)), rng.integers(2, size=150)
    counts = rng.integers(largest_count - 1, largest_count + 1, 150)
    naive.check_tree(fb.DecisionTreeClassifier(random_state=0).fit(X, y, counts=counts), X, y, counts, None)
    assert allocations.called == is_used


@pytest.mark.parametrize("n_rows", range(1, networks.MAX_ROWS // networks.BLOCK + 1))
def test_the_networks_sort_all_zeros_and_ones(n_rows):
    """A network that does that sorts anything (Knuth's zero-one principle)."""
    rows = np.arange(2**n_rows) >> np.arange(n_rows)[:, None] & 1
    for i, j in networks._network(n_rows):
        rows[i], rows[j] = rows[i] & rows[j], rows[i] | rows[j]
    assert (np.diff(rows, axis=0) >= 0).all()
