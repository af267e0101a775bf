"""Threads that share a tree grow the one that a single thread would."""

from unittest.mock import Mock

import numpy as np
import pytest
from scipy import sparse

import fastbag as fb
from fastbag.trees import learner
from fastbag_kernels.drivers import growth


def contents(forest):
    return [(*(array.tobytes() for array in tree[:3]), tree.depth) for tree in forest._state.members.trees]


@pytest.mark.parametrize(
    ("kind", "settings", "form"),
    [
        (fb.RandomForestRegressor, {}, np.asarray),
        (fb.RandomForestRegressor, {"min_samples_leaf": 9}, sparse.csr_array),
        (fb.RandomForestClassifier, {"min_samples_leaf": 2, "categorical_features": [0, 1]}, np.asarray),
        (fb.RandomForestClassifier, {"max_leaf_nodes": 30, "categorical_features": [0, 1]}, np.asarray),
    ],
)
@pytest.mark.parametrize("n_rows", [1, 2, 5, 40, 900])
def test_any_number_of_parts(monkeypatch, kind, settings, form, n_rows):
    rng = np.random.default_rng(n_rows)
    X = rng.integers([3, 200, 2, 1000, 1000], size=(n_rows, 5)).astype(float)
    X[rng.random(n_rows) < 0.05, 4] = np.nan
    forest, y = kind(2, max_features=2, random_state=0, n_jobs=1, **settings), rng.integers(5, size=n_rows)
    expected = contents(forest.fit(form(X), y))
    monkeypatch.setattr(learner, "PART_NS", 1)
    monkeypatch.setattr(growth, "join_parts", join := Mock(wraps=growth.join_parts))
    for n_workers in 4, 6, 10, 16:
        monkeypatch.setattr(learner, "count_workers", lambda *job, n=n_workers: n)
        assert contents(forest.fit(form(X), y)) == expected
    assert join.call_count >= 4
