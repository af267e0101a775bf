"""Small inputs on which other libraries have gone wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbag as fb


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("weights", [None, [0.01, 0.02]])
def test_leaf_sizes_count_copies(weights):
    tree = fb.DecisionTreeRegressor(min_samples_leaf=2)
    assert tree.fit(column(0, 1), [0, 1], weights, counts=[3, 3]).get_n_leaves() == 2
    assert tree.fit(column(0, 1), [0, 1], weights, counts=[1, 9]).get_n_leaves() == 1


@pytest.mark.parametrize(
    "x",
    [
        (0, 1e-7),
        (1.7e9, 1.7e9 + 1),
        (1, 1 + 2**-52),
        (1 + 2**-52, 1 + 2**-51),
        (-1e308, 1e308),
        (1.6e308, 1.7e308),
        (0, 5e-324),
        (-5e-324, 0),
    ],
)
def test_any_two_values_are_told_apart(x):
    assert_array_equal(fb.DecisionTreeRegressor().fit(column(*x), [0, 1]).predict(column(*x)), [0, 1])


@pytest.mark.parametrize(
    "y",
    [
        [0, 0, 1e-9, 1e-9],
        [1e9, 1e9, 1e9 + 1, 1e9 + 1],
        [0, 1e-3, 0, 1e-3, 1e15],
        [-1.7e308, 1, 2, 1.7e308],
        [0, 5e-324, 0, 1e-323],
    ],
)
def test_any_targets_are_fitted_exactly(y):
    X = column(*range(len(y)))
    assert_array_equal(fb.DecisionTreeRegressor().fit(X, y).predict(X), y)


@pytest.mark.parametrize("kind", [fb.DecisionTreeRegressor, fb.DecisionTreeClassifier])
def test_rows_of_any_positive_weight_are_fitted(kind):
    X, y = column(*range(60)), np.arange(60) % 3
    assert_array_equal(kind().fit(X, y, 10.0 ** np.linspace(-300, 300, 60)).predict(X), y)


def test_missing_values():
    X = column(np.nan, np.nan, 3, 4, 5, 6)
    assert_array_equal(fb.DecisionTreeRegressor().fit(X, range(6)).predict(X), [0.5, 0.5, 2, 3, 4, 5])


@pytest.mark.parametrize(("counts", "expected"), [([1, 2], 20), ([2, 1], 10)])
def test_unseen_missing_values_follow_the_heavier_child(counts, expected):
    tree = fb.DecisionTreeRegressor().fit(column(0, 1), [10, 20], counts=counts)
    assert tree.predict(column(np.nan)) == expected


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("copies", [1, 50])
def test_xor(criterion, copies):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * copies, [0, 1, 1, 0] * copies
    assert fb.DecisionTreeClassifier(criterion=criterion, max_depth=2).fit(X, y).score(X, y) == 1


def test_a_tree_as_deep_as_it_is_long():
    X, y = column(*range(20_000)), np.arange(20_000) % 2
    tree = fb.DecisionTreeClassifier().fit(X, y)
    assert tree.get_depth() == 19_999
    assert_array_equal(tree.predict(X[::51]), y[::51])


def test_no_narrow_integer_wraps():
    mean = fb.DecisionTreeRegressor(max_depth=0).fit(column(0, 1), [0, 1], counts=[70_000, 1])
    assert_allclose(mean.predict(column(0)), 1 / 70_001)

    X, y = column(*range(600)), np.arange(600) % 300
    assert_array_equal(fb.DecisionTreeClassifier().fit(X, y).predict(X), y)

    X = np.zeros((4, 70_000))
    X[:, -1] = range(4)
    assert_array_equal(fb.DecisionTreeRegressor(max_features=1).fit(X, range(4)).predict(X), range(4))


def test_declared_stumps():
    X, y = np.array([[9, 0], [8, 1], [7, 2], [6, 3]]), [1, 3, 8, 20]
    assert_array_equal(fb.StumpRegressor(1, 2).fit(X, y).predict([[0, 1.999], [0, 2]]), [2, 14])
    assert_array_equal(fb.StumpRegressor(1, 2).fit(X, y, counts=[3, 1, 0, 0]).predict(X), [1.5] * 4)
    assert_array_equal(fb.StumpRegressor(0).fit(X, y).predict([[6.4, 0], [6.6, 9]]), [20, 4])
    assert_array_equal(fb.StumpClassifier(1, 1).fit(X, list("abbc")).predict(X), list("abbb"))


@pytest.mark.parametrize(("y_of_missing", "expected"), [(0, [0, 10, 0]), (13, [0, 11, 11])])
def test_a_declared_stump_sends_missing_values_to_the_better_side(y_of_missing, expected):
    stump = fb.StumpRegressor(0, 1.5).fit(column(1, 2, 3, np.nan), [0, 10, 10, y_of_missing])
    assert_array_equal(stump.predict(column(1, 2, np.nan)), expected)
