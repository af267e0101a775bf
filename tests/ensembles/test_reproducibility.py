"""Threads, batches and the form of the input change nothing."""

import hashlib
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import fastbag as fb
from fastbag.trees import learner
from tests import specimens


def digest(n_jobs=None, is_brief=False):
    """Of counts, trees, predictions and out-of-bag results. A brief one keeps to the commonest kernels."""
    rng = np.random.default_rng(0)
    X = rng.integers([5, 100, 10**6, 10**6, 10**6], size=(3000, 5)) / 7
    y, weights = X[:, 0] * X[:, 2] / 1e5 + rng.random(3000), rng.random(3000)
    X[rng.random(3000) < 0.1, 2] = np.nan
    fits = [
        (fb.RandomForestRegressor(), y, weights),
        (fb.RandomForestRegressor(categorical_features=[0, 1]), y, None),
        (fb.RandomForestClassifier(), y > 10, None),
        (fb.RandomForestClassifier(min_samples_leaf=3), (y * 3).astype(int), weights),
    ]
    if not is_brief:
        fits += [
            (
                fb.RandomForestClassifier(categorical_features=[0, 1], class_weight="balanced"),
                y // 2,
                weights,
            ),
            (fb.RandomForestClassifier(criterion="entropy", max_depth=9), (y * 3).astype(int), weights),
        ]
    parts = []
    for forest, targets, sample_weight in fits:
        forest.set_params(n_estimators=20 if is_brief else 40, oob_score=True, random_state=5, n_jobs=n_jobs)
        with warnings.catch_warnings(action="ignore", category=fb.CoverageWarning):
            forest.fit(X, targets, sample_weight)
        parts += [forest.inbag_counts(), forest.oob_curve_, specimens.outputs(forest, X), forest.apply(X)]
        parts += [tree.nodes for tree in forest._state.members.trees]
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


@pytest.mark.slow
def test_any_threads_and_batches(monkeypatch):
    expected = digest(1)
    assert digest(2) == digest(3) == expected
    monkeypatch.setattr(learner, "BATCH_BYTES", 1)
    assert digest(1) == digest(3) == expected


def test_a_larger_forest_starts_with_the_smaller_and_seed_repeats_it():
    X, y = np.random.default_rng(0).normal(size=(200, 4)), np.arange(200)
    small = fb.RandomForestRegressor(10, max_features=2).fit(X, y)
    large = fb.RandomForestRegressor(20, max_features=2, random_state=small.seed_).fit(X, y)
    assert_array_equal(large.predict_members(X)[:10], small.predict_members(X))
    given = fb.RandomForestRegressor(max_features=2, random_state=small.seed_).fit(
        X, y, counts=small.inbag_counts()
    )
    assert_array_equal(given.predict(X), small.predict(X))


def test_a_pickle_outlives_its_model():
    X, y = np.random.default_rng(0).normal(size=(300, 4)), np.arange(300) % 3
    forest = fb.RandomForestClassifier(10, max_depth=4).fit(X, y)
    expected, counts, data = forest.predict_proba(X), forest.inbag_counts(), pickle.dumps(forest)
    forest.fit(-X, y)
    assert_array_equal(pickle.loads(data).predict_proba(X), expected)
    assert_array_equal(pickle.loads(data).inbag_counts(), counts)


def frozen(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        frozen,
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: a[::-1].copy()[::-1],
        *(lambda a, dtype=dtype: a.astype(dtype) for dtype in ("f2", "f4", ">f8", "u1", "i8", "O")),
        lambda a: pd.Series(a, index=-np.arange(len(a))) if a.ndim == 1 else pd.DataFrame(a),
        lambda a: (pd.Series(a) if a.ndim == 1 else pd.DataFrame(a)).astype("Int64"),
        lambda a: pl.Series(a) if a.ndim == 1 else pl.DataFrame(a),
    ],
)
@pytest.mark.parametrize("kind", [fb.RandomForestRegressor, fb.RandomForestClassifier])
def test_any_form_of_input(kind, form):
    rng = np.random.default_rng(0)
    X, y, weights = (
        rng.integers(1, top, shape).astype(float) for top, shape in [(50, (90, 4)), (4, 90), (5, 90)]
    )
    expected = kind(5, random_state=0).fit(X, y, weights).predict(X + 1)
    assert_array_equal(
        kind(5, random_state=0).fit(form(X), form(y), form(weights)).predict(form(X + 1)), expected
    )
