"""Timed only with --benchmark-enable. Otherwise each runs once."""

import numpy as np
import pytest

import fastbag as fb
from fastbag.inputs.features import table_of
from fastbag.trees.coding import code_columns

X = np.random.default_rng(0).random((20_000, 12))
Y = np.sin(6 * X).sum(axis=1)


@pytest.mark.parametrize("n", [10, 100_000])
def test_counts(benchmark, n):
    out = np.empty((1_000_000 // n, n), np.uint8)
    assert (benchmark(fb.counts, n, len(out), out=out, n_jobs=1).sum(axis=1) == n).all()


def test_ranking(benchmark):
    assert benchmark(code_columns, table_of(X), 1).codes.values.max() == len(X) - 1


@pytest.mark.parametrize(
    "tree", [fb.DecisionTreeRegressor(n_jobs=1), fb.DecisionTreeClassifier(n_jobs=1)], ids=repr
)
def test_growth(benchmark, tree):
    assert benchmark(tree.fit, X, Y.round()).score(X, Y.round()) == 1


def test_traversal(benchmark):
    np.testing.assert_array_equal(benchmark(fb.DecisionTreeRegressor(n_jobs=1).fit(X, Y).predict, X), Y)
