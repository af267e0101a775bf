"""The two fast builders give the same trees as the general one, and so as the naive oracle."""

from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbag as fb
from fastbag.trees import duplicates, growers, learner
from fastbag_kernels.trees.batching import networks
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
    spies = {
        name: Mock(wraps=getattr(growers, f"{name}Builder")) for name in ("Classification", "Regression")
    }
    for name, spy in spies.items():
        monkeypatch.setattr(growers, f"{name}Builder", spy)
    return {name: spy.allocate for name, spy in spies.items()}


@pytest.fixture
def check_classes(monkeypatch, allocations):
    """Sums of counts are exact, so all the bits agree."""

    def check(model, X, y):
        monkeypatch.setattr(growers.Growers, "_tries_enough", lambda self: False)
        found = contents(model.fit(X, y))
        assert allocations["Classification"].called
        monkeypatch.setattr(growers.Growers, "_is_plain", lambda self: False)
        assert found == contents(model.fit(X, y))

    return check


@pytest.fixture
def check_regression(monkeypatch, allocations):
    """Sums of doubles are taken in another order, so the leaves agree only to within rounding."""

    def check(model, X, y, weights=None, builder="Regression"):
        monkeypatch.setattr(growers.Growers, "_tries_enough", lambda self: builder == "Regression")
        found = [member.tree_ for member in model.fit(X, y, weights).estimators_]
        assert allocations[builder].called
        monkeypatch.setattr(growers.Growers, "_is_plain", lambda self: False)
        for tree, member in zip(found, model.fit(X, y, weights).estimators_, strict=True):
            for name in "children_left", "feature", "threshold", "missing_go_to_left":
                assert_array_equal(getattr(tree, name), getattr(member.tree_, name))
            assert_allclose(tree.value, member.tree_.value, rtol=1e-13, atol=1e-14)
            assert_allclose(tree.impurity, member.tree_.impurity, rtol=1e-5, atol=1e-20)
            assert_allclose(tree.weighted_n_node_samples, member.tree_.weighted_n_node_samples, rtol=1e-6)

    return check


SETTINGS = [
    {},
    {"max_features": None},
    {"max_features": 1},
    {"min_samples_leaf": 3},
    {"min_samples_leaf": 70, "max_features": 0.5},
    {"min_samples_split": 20, "max_depth": 9},
    {"max_samples": 9000},
]


def draw_case(seed, settings):
    rng = np.random.default_rng(seed)
    n_rows = 3000 if "max_samples" in settings else rng.choice([40, 400, 3000, 9000])
    return rng, make_table(rng, n_rows, rng.choice([6, 17, 31]))


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize(("seed", "n_classes"), list(enumerate([2, 2, 2, 2, 3, 3, 9, 32])))
def test_classes(check_classes, settings, seed, n_classes):
    rng, X = draw_case(seed, settings)
    is_other = rng.random(len(X)) < rng.choice([0.03, 0.3]) + 0.4 * (np.nan_to_num(X[:, 2]) > 0.3)
    y = is_other * rng.integers(1, n_classes, len(X))
    y[:n_classes] = range(n_classes)
    check_classes(
        fb.RandomForestClassifier(3, categorical_features=[0, 1], random_state=seed, **settings), X, y
    )


TARGETS = {
    "noise": lambda rng, x: rng.normal(size=len(x)),
    "step": lambda rng, x: (x > np.median(x)) + 1e-7 * rng.normal(size=len(x)),
    "ties": lambda rng, x: rng.integers(3, size=len(x)) * 1.0,
    "outliers": lambda rng, x: 1e9 + rng.standard_cauchy(len(x)) ** 3,
    "vanishing": lambda rng, x: (
        rng.random(len(x)) * np.where(np.argsort(np.argsort(x)) < len(x) / 3, 1e-290, 1)
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("settings", SETTINGS[:1] + SETTINGS[2:], ids=str)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("seed", "target"), list(enumerate(["noise", "noise", "ties", "ties"])))
def test_regression(check_regression, settings, seed, target, is_weighted):
    rng, X = draw_case(seed, settings)
    y = TARGETS[target](rng, X[:, 5]) + (np.nan_to_num(X[:, 2]) > 0.3)
    weights = rng.lognormal(size=len(X)) * (rng.random(len(X)) < 0.9) if is_weighted else None
    forest = fb.RandomForestRegressor(2, categorical_features=[0, 1], random_state=seed, **settings)
    check_regression(forest, X, y, weights)


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_regression_against_the_oracle(allocations, target, is_weighted):
    rng = np.random.default_rng(1)
    X, counts = make_table(rng, 500, 6)[:, 2:], fb.counts(500, 1, random_state=0)[0]
    y, weights = (
        TARGETS[target](rng, np.nan_to_num(X[:, 0])),
        rng.lognormal(0, 2, 500) if is_weighted else None,
    )
    tree = fb.DecisionTreeRegressor(min_samples_leaf=1 + is_weighted, random_state=0)
    naive.check_tree(tree.fit(X, y, weights, counts=counts), X, y, counts, weights)
    assert allocations["Regression"].called


@pytest.mark.parametrize("builder", ["Regression", "Classification"])
@pytest.mark.parametrize("weights", ["balanced", "balanced_subsample", {0: 1000, 1: 3}], ids=str)
def test_two_classes_with_weights(check_regression, builder, weights):
    rng = np.random.default_rng(0)
    X, y = make_table(rng, 3000, 8), rng.random(3000) < 0.2
    check_regression(
        fb.RandomForestClassifier(3, class_weight=weights, random_state=0), X, y, builder=builder
    )


def test_weights_that_differ_within_a_class_are_not_taken_for_class_weights(allocations):
    rng = np.random.default_rng(0)
    X, y = make_table(rng, 100, 8), np.arange(100) % 2
    fb.RandomForestClassifier(1, random_state=0).fit(X, y, 1 + y + (np.arange(100) == 50))
    assert not allocations["Classification"].called


@pytest.mark.parametrize("n_features", [8, 9, 17])
def test_a_constant_column_in_each_place(check_regression, n_features):
    """The lanes then end anywhere within a chunk of columns."""
    rng = np.random.default_rng(n_features)
    X = rng.normal(size=(300, n_features + 7)) * (np.arange(n_features + 7) < n_features)
    check_regression(fb.RandomForestRegressor(2, random_state=0), X, rng.normal(size=300))


@pytest.mark.slow
def test_codes_of_more_than_two_bytes(check_regression):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 2))
    check_regression(fb.RandomForestRegressor(1, min_samples_leaf=9, random_state=0), X, rng.normal(X[:, 0]))


@pytest.mark.parametrize("n_classes", [2, 5])
def test_merged_duplicates_whose_counts_need_several_entries(check_classes, n_classes):
    rng = np.random.default_rng(0)
    X = rng.geometric(0.5, size=(60_000, 3))
    y = (rng.random(60_000) < 0.1 * X[:, 0]) * rng.integers(1, n_classes, 60_000)
    check_classes(fb.RandomForestClassifier(3, random_state=0), X, y)


def test_classifiers_with_repeated_features(check_classes):
    rng = np.random.default_rng(0)
    X, y = make_table(rng, 600, 8), rng.integers(2, size=600)
    check_classes(fb.BaggingClassifier(bootstrap_features=True, random_state=0), X, y)


def test_members_with_repeated_features_use_only_their_own():
    rng = np.random.default_rng(0)
    X, y = rng.integers(5, size=(200, 10)), rng.normal(size=200)
    model = fb.BaggingRegressor(bootstrap_features=True, random_state=0).fit(X, y)
    for tree, features in zip(model.estimators_, model.estimators_features_, strict=True):
        assert set(tree.tree_.feature) - {-2} == set(features)


@pytest.mark.parametrize("n_values", [2, 7, 60, 900])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_cuts_that_gain_nothing(check_classes, check_regression, n_values, n_classes):
    """Each value has one row of each target, so every node is cut in half."""
    X, y = np.arange(n_values).repeat(n_classes or 2)[:, None], np.tile(range(n_classes or 2), n_values)
    forest = (fb.RandomForestClassifier if n_classes else fb.RandomForestRegressor)(
        1, bootstrap=False, random_state=0
    )
    (check_classes if n_classes else check_regression)(forest, X, y)
    assert forest.estimators_[0].get_depth() == (n_values - 1).bit_length()


@pytest.mark.parametrize("n_parts", [2, 5])
@pytest.mark.parametrize("n_rows", [4, 100, 300, 5000])
@pytest.mark.parametrize(("n_classes", "leaf"), [(0, 1), (2, 1), (4, 1), (4, 200)])
def test_threads_that_share_a_tree(monkeypatch, allocations, n_parts, n_rows, n_classes, leaf):
    rng = np.random.default_rng(n_rows)
    X, y = make_table(rng, n_rows, 6), np.arange(n_rows) % n_classes if n_classes else rng.normal(size=n_rows)
    kind = fb.RandomForestClassifier if n_classes else fb.RandomForestRegressor
    forest = kind(1, min_samples_leaf=leaf, random_state=0, n_jobs=1)
    expected = contents(forest.fit(X, y))
    monkeypatch.setattr(learner, "PART_NS", 1)
    monkeypatch.setattr(learner, "count_workers", lambda *job: n_parts)
    assert contents(forest.fit(X, y)) == expected
    assert allocations["Classification" if n_classes else "Regression"].call_count == 1 + n_parts


@pytest.mark.parametrize(
    ("n_classes", "count", "n_large", "is_used"),
    [(2, 126, 70, True), (2, 4000, 2, True), (2, 126, 150, False), (3, 8, 50, True), (3, 8, 150, False)],
)
def test_large_counts_against_the_oracle(allocations, n_classes, count, n_large, is_used):
    """Gains of such counts differ by less than float32 can tell, and a row may need several entries."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 2)), rng.integers(n_classes, size=150)
    counts = np.where(np.arange(150) < n_large, rng.integers(count, count + 2, 150), 1)
    tree = fb.DecisionTreeClassifier(max_features=1, random_state=0).fit(
        X[:, :1].repeat(2, axis=1), y, counts=counts
    )
    naive.check_tree(tree, X[:, :1].repeat(2, axis=1), y, counts, None)
    assert allocations["Classification"].called == is_used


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
    find = duplicates.find_firsts
    for module in duplicates, growers:
        monkeypatch.setattr(module, "find_firsts", lambda *a, **k: found.append(find(*a, **k)) or found[-1])
    merged = forest.set_params(random_state=0).fit(X, y).estimators_
    matched = np.c_[np.nan_to_num(X, nan=9), y * isinstance(forest, fb.RandomForestClassifier)]
    assert len(set(found[0])) == len(np.unique(matched, axis=0))
    monkeypatch.setattr(duplicates, "FEWEST_ROWS", 10**9)
    for one, other in zip(merged, forest.fit(X, y).estimators_, strict=True):
        assert_array_equal(one.apply(X), other.apply(X))
        assert_allclose(one.tree_.value, other.tree_.value, rtol=1e-14)


@pytest.mark.parametrize("n_rows", range(1, networks.MAX_ROWS // networks.BLOCK + 1))
def test_the_networks_sort_all_zeros_and_ones(n_rows):
    """A network that does that sorts anything (Knuth's zero-one principle)."""
    rows = np.arange(2**n_rows) >> np.arange(n_rows)[:, None] & 1
    for i, j in networks._network(n_rows):
        rows[i], rows[j] = rows[i] & rows[j], rows[i] | rows[j]
    assert (np.diff(rows, axis=0) >= 0).all()
