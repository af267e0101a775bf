"""A sparse matrix gives the trees of its dense equivalent, and is never made dense."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastbag as fb
from fastbag.inputs.features import Schema
from fastbag.inputs.sparse import slice_rows


def make_matrix(seed, n_rows=300, n_features=25):
    """Columns from empty to full: signed, positive, with ties and with gaps."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    X[:, ::3], X[:, 1::3] = X[:, ::3].round(), abs(X[:, 1::3])
    signal = X.sum(axis=1)
    X[:, ::4][rng.random(X[:, ::4].shape) < 0.1] = np.nan
    X[rng.random(X.shape) >= np.linspace(0, 1, n_features) ** 3] = 0
    return X, np.nansum(X, axis=1) + signal / 4, rng.uniform(0, 2, n_rows)


TASKS = {
    "values": (fb.RandomForestRegressor, lambda y: y),
    "two classes": (fb.RandomForestClassifier, lambda y: y > 1),
    "four classes": (fb.RandomForestClassifier, lambda y: np.digitize(y, [-1, 1, 3])),
    "two outputs": (fb.RandomForestRegressor, lambda y: np.column_stack([y, y > 0])),
}


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"max_features": None},
        {"max_features": 1},
        {"max_features": 6, "min_samples_leaf": 4},
        {"max_features": 9, "min_weight_fraction_leaf": 0.03, "max_leaf_nodes": 12},
    ],
    ids=repr,
)
def test_the_same_trees_as_dense(task, is_weighted, settings):
    kind, targets = TASKS[task]
    (X, y, weights), new = make_matrix(0), make_matrix(1)[0]
    weights = weights if is_weighted else None
    own, dense = (
        kind(25, oob_score=True, random_state=0, **settings).fit(form(X), targets(y), weights)
        for form in (sparse.csr_array, np.asarray)
    )
    assert len(own.estimators_) == 25
    for a, b in zip(own.estimators_, dense.estimators_, strict=True):
        for name in "children_left", "feature", "threshold", "missing_go_to_left", "value":
            assert_array_equal(getattr(a.tree_, name), getattr(b.tree_, name), strict=True)
    assert own.oob_error_ == dense.oob_error_
    for rows in new, new[:3]:
        assert_array_equal(own.predict(sparse.csr_array(rows)), dense.predict(rows))


@pytest.mark.parametrize("max_features", [1, 40])
def test_the_same_trees_as_dense_where_most_columns_are_empty(max_features):
    """There are more nodes than stamps, and rows with more entries than one vector holds."""
    rng = np.random.default_rng(0)
    X = np.zeros((300, 3000))
    X[:, ::10] = rng.integers(-2, 4, (300, 300)) * (
        rng.random((300, 300)) < rng.choice([0.02, 0.6], (300, 1))
    )
    X[:20, 10], y = np.nan, rng.integers(1000, size=300)
    own, dense = (
        fb.RandomForestRegressor(4, max_features=max_features, random_state=0).fit(form(X), y)
        for form in (sparse.csr_array, np.asarray)
    )
    for a, b in zip(own.estimators_, dense.estimators_, strict=True):
        assert_array_equal(a.tree_.feature, b.tree_.feature)
    assert_array_equal(own.apply(sparse.csr_array(X)), dense.apply(X))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_any_format_and_type(form, dtype):
    X, y, _ = make_matrix(2, 40)
    X = np.nan_to_num(X).astype(dtype)
    model, matrix = fb.DecisionTreeRegressor(random_state=0), sparse.csr_matrix(X).asformat(form)
    assert_array_equal(model.fit(X, y).apply(X), model.fit(matrix, y).apply(matrix))


def test_repeated_unsorted_and_zero_entries_are_read_but_not_changed():
    matrix = sparse.csr_array(([2.0, 0, -2, 5, 1, 1], [1, 0, 1, 1, 0, 0], [0, 3, 3, 6]), shape=(3, 2))
    model = fb.DecisionTreeRegressor().fit(matrix, [1, 3, 7])
    assert_array_equal(model.predict([[0, 0], [0.9, 2.4], [1.1, 2.6]]), [2, 2, 7])
    assert matrix.indices.tolist() == [1, 0, 1, 1, 0, 0]
    assert_array_equal(model.fit(sparse.csr_array((3, 2)), [1, 3, 8]).predict(sparse.csr_array((1, 2))), [4])


def test_a_sparse_frame_stays_sparse():
    frame = pd.get_dummies(pd.Series(["a", "b", "c", "a"]), sparse=True)
    frame["size"] = pd.arrays.SparseArray([0, 0, 0, 2.5], fill_value=0)
    model = fb.DecisionTreeRegressor().fit(frame, range(4))
    assert Schema.learn(frame)[1].values.tolist() == [1, 1, 1, 1, 2.5]
    assert_array_equal(model.predict(frame.sparse.to_dense()), range(4))
    assert_array_equal(model.feature_names_in_, frame.columns)


def test_a_slice_of_rows():
    X = sparse.csr_array(make_matrix(5)[0])
    part, expected = slice_rows(Schema.learn(X)[1], 37, 200), Schema.learn(X[37:200])[1]
    np.testing.assert_equal(part._asdict(), expected._asdict())


def test_a_matrix_too_large_to_be_dense():
    n_rows, n_features = 100_000, 2_000_000
    y = np.arange(n_rows) % 2
    features = np.where(y, n_features - 1, np.arange(n_rows))
    matrix = sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), features)))
    assert fb.DecisionTreeClassifier().fit(matrix, y).score(matrix, y) == 1


@pytest.mark.parametrize(
    "model",
    [
        fb.BaggingRegressor(max_features=9, bootstrap_features=True),
        fb.StumpRegressor(20),
        fb.StumpRegressor(20, 0),
    ],
    ids=repr,
)
def test_chosen_features(model):
    X, y, _ = make_matrix(3)
    expected = model.set_params(random_state=0).fit(X, y).predict(X)
    assert_allclose(model.fit(sparse.csc_array(X), y).predict(X), expected, rtol=0, atol=1e-14)


def test_prediction_error():
    X, y, _ = make_matrix(4)
    own, dense = (
        fb.prediction_error(fb.DecisionTreeRegressor(), each, y, n_resamples=20, random_state=0)
        for each in (sparse.csr_array(X), X)
    )
    assert own.point632plus == dense.point632plus


def test_bad_sparse_input():
    eye, y = sparse.eye_array(3, format="csr"), [1, 2, 3]
    damaged = eye.copy()
    damaged.indices[0] = 7
    for model, X, message in [
        (fb.StumpRegressor(), damaged, "not a valid sparse matrix"),
        (fb.StumpRegressor(), eye.multiply([[1], [np.inf], [1]]), "infinity, first in row 1, column 1"),
        (fb.StumpRegressor(), eye * 1j, "Complex data"),
        (fb.StumpRegressor(), sparse.coo_array([1, 0, 2]), "X must be 2-d"),
        (fb.StumpRegressor(categorical_features=[0]), eye, "categorical_features needs a dense X"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y)
    with pytest.raises(ValueError, match="X cannot be sparse"):
        fb.StumpRegressor(categorical_features=[0]).fit(np.eye(3), y).predict(eye)
    with pytest.raises(ValueError, match="y must be dense"):
        fb.StumpClassifier().fit(eye, eye)
