"""Proximities against the leaves that `apply` gives."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastbag as fb
from fastbag.inspection import proximity as own_proximity
from tests import specimens
from tests.specimens import FRAME, SALES, X, Y


def naive(model, rows, other=None, n_neighbors=None):
    leaves = model.apply(rows).reshape(rows.shape[0], 1, -1)
    others = leaves[:, 0] if other is None else model.apply(other).reshape(other.shape[0], -1)
    shares = (leaves == others).mean(axis=2)
    if n_neighbors is not None:
        order = np.argsort(-shares - (np.eye(len(shares)) if other is None else 0), kind="stable")
        np.put_along_axis(shares, order[:, n_neighbors:], 0, axis=1)
    return shares


def assert_equals_naive(model, rows):
    for other in None, rows[5:90]:
        for n_neighbors in None, 1, 6, 1000:
            found, expected = (
                model.proximity(rows, other, n_neighbors=n_neighbors),
                naive(model, rows, other, n_neighbors),
            )
            assert found.has_canonical_format
            assert found.nnz == np.count_nonzero(expected)
            assert_array_equal(found.toarray(), expected)


@pytest.mark.parametrize("name", ["tree", "stump", "forest_categories", "forest_classes", "bagging_classes"])
def test_equals_the_share_of_common_leaves(name):
    assert_equals_naive(specimens.fitted(name), specimens.new_rows(name)[:150])


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("max_depth", [None, 2, 0])
def test_small_and_large_leaves_on_any_threads(max_depth, n_jobs):
    model = fb.RandomForestRegressor(70, max_depth=max_depth, max_features=1, random_state=0, n_jobs=n_jobs)
    assert_equals_naive(model.fit(FRAME, SALES), FRAME)


def test_sparse_rows():
    rows = sparse.csr_array(X * (X > 0.5))
    assert_equals_naive(fb.RandomForestRegressor(8, random_state=0).fit(rows, Y), rows)


def test_other_rows_past_one_word_of_words():
    rows = np.random.default_rng(0).normal(size=(9000, 4))
    model = fb.RandomForestRegressor(5, random_state=0).fit(X, Y)
    assert_array_equal(model.proximity(rows[:20], rows).toarray(), naive(model, rows[:20], rows))


def test_neighbours_among_many_equal_rows_take_neither_square_time_nor_memory():
    rows = np.arange(200_000)[:, None] % 2
    model = fb.RandomForestRegressor(8, random_state=0).fit(rows[:50], rows[:50, 0])
    model.proximity(rows[:99], n_neighbors=2)
    tracemalloc.start()
    found = model.proximity(rows, n_neighbors=2)  # Visiting every pair would take minutes.
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * len(rows)
    assert found.indices[-4:].tolist() == [0, 199_998, 1, 199_999]


def test_too_many_entries_are_refused_once_they_are_counted(monkeypatch):
    model = specimens.fitted("forest_quantiles")
    n_entries = model.proximity(X).nnz
    monkeypatch.setattr(own_proximity, "MOST_ENTRIES", n_entries - 1)
    with pytest.raises(ValueError, match=f"at least {n_entries:,} entries"):
        model.proximity(X)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"n_neighbors": 0}, ValueError, "n_neighbors must be at least 1"),
        ({"n_neighbors": 0.5}, TypeError, "n_neighbors must be an integer"),
        ({"other": X[:, :2]}, ValueError, "other must be rows"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        specimens.fitted("tree").proximity(X, **arguments)
