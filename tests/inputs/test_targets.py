"""Several outputs, labels of any type, and class weights."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, tree
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.class_weight import compute_sample_weight

import fastbag as fb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)).astype(np.float32).astype(float)
VALUES = X[:, :3] * [1, 2, 3] + RNG.normal(size=(300, 3))
CLASSES = np.column_stack([VALUES[:, 0] > 1, np.digitize(VALUES[:, 1], [-2, 0.5])]) + 5
ARROW_GAP = pa.chunked_array([pa.array(["a", None]).dictionary_encode()])
WEIGHTS = RNG.uniform(0.5, 2, 300)


def test_several_outputs_agree_with_scikit_learn():
    own, theirs = (each.DecisionTreeRegressor(max_depth=3).fit(X, VALUES) for each in (fb, tree))
    assert_allclose(own.predict(X), theirs.predict(X))
    assert_allclose(own.score(X, VALUES, WEIGHTS), theirs.score(X, VALUES, WEIGHTS))
    own, theirs = (each.DecisionTreeClassifier(max_depth=3).fit(X, CLASSES, WEIGHTS) for each in (fb, tree))
    assert (own.n_outputs_, own.n_classes_) == (2, [2, 3])
    assert_array_equal(own.predict(X), theirs.predict(X), strict=True)
    assert_allclose(np.hstack(own.predict_proba(X)), np.hstack(theirs.predict_proba(X)))
    assert_allclose(np.exp(own.predict_log_proba(X)[1]), theirs.predict_proba(X)[1])
    assert own.score(X, CLASSES.tolist()) == (theirs.predict(X) == CLASSES).all(axis=1).mean()


@pytest.mark.parametrize(
    "model", [fb.RandomForestRegressor(30), fb.BaggingRegressor(Ridge(), 30, n_jobs=1)], ids=repr
)
def test_several_values_out_of_bag(model):
    model.set_params(oob_score=True, random_state=0).fit(X, VALUES, WEIGHTS)
    unseen = (model.inbag_counts() == 0)[..., None]
    expected = (model.predict_members(X) * unseen).sum(axis=0) / unseen.sum(axis=0)
    assert_allclose(model.oob_prediction_, expected)
    assert_allclose(model.oob_error_, metrics.mean_squared_error(VALUES, expected, sample_weight=WEIGHTS))
    assert_allclose(model.oob_score_, metrics.r2_score(VALUES, expected, sample_weight=WEIGHTS))


def test_several_classes_out_of_bag():
    forest = fb.RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, CLASSES, WEIGHTS)
    unseen = (forest.inbag_counts() == 0)[..., None]
    own = forest.predict_members(X)
    votes = np.stack([((own == label) & unseen).sum(axis=0) for label in (5, 6, 7)], axis=1)
    assert_allclose(forest.oob_decision_function_, votes / forest.oob_votes_[:, None, None])
    predicted = votes.argmax(axis=1) + 5
    assert_allclose(forest.oob_score_, np.average((predicted == CLASSES).all(axis=1), weights=WEIGHTS))

    forest.set_params(oob_score=lambda actual, own, sample_weight: (actual == own).mean(), warm_start=True)
    assert forest.fit(X, CLASSES, WEIGHTS).oob_score_ == (predicted == CLASSES).mean()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_each_output_keeps_its_own_labels(frame):
    y = frame({"name": ["a", "b", "c"], "size": [7, 7, 9]})
    model = fb.DecisionTreeClassifier().fit(X[:3], y)
    assert model.predict(X[:3]).tolist() == [["a", 7], ["b", 7], ["c", 9]]
    assert model.score(X[:3], y) == 1


@pytest.mark.parametrize("kind", [fb.RandomForestRegressor, fb.RandomForestClassifier])
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame])
def test_a_column_is_one_output(kind, form):
    model = kind(3, random_state=0)
    expected = model.fit(X, CLASSES[:, 0]).predict(X)
    assert_array_equal(model.fit(X, form(CLASSES[:, :1])).predict(X), expected, strict=True)


@pytest.mark.parametrize(
    "labels",
    [
        ["yes", "no"],
        [True, False],
        [b"a", b"b"],
        [(1, "a"), (2,)],
        [1, "1"],
        [2**70, -1],
        [dt.date(2024, 1, 2), dt.date(2024, 1, 1)],
        pd.Series(["b", "a"], dtype="category"),
        pd.Series([4, 3], dtype="Int64"),
        pl.Series(["b", "a"], dtype=pl.Categorical),
        pa.chunked_array([pa.array(["b", "a"]).dictionary_encode()]),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_labels_of_any_type(labels):
    model = fb.DecisionTreeClassifier().fit(X[:2], labels)
    expected = labels.to_pylist() if hasattr(labels, "to_pylist") else list(labels)
    assert model.predict(X[:2]).tolist() == expected
    assert model.score(X[:2], labels) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.RandomForestClassifier(voting="hard").fit(X, CLASSES), "voting='hard' takes one output"),
        (lambda: fb.BaggingClassifier(LogisticRegression()).fit(X, CLASSES), "takes one output, but y has 2"),
        (lambda: fb.prediction_error(fb.StumpRegressor(), X, VALUES), "takes one output, but y has 3"),
        (lambda: fb.cross_validate_error(fb.StumpClassifier(), X, CLASSES), "takes one output"),
        (lambda: fb.StumpRegressor().fit(X, VALUES).score(X, VALUES[:, 0]), "y has 1 output"),
        (lambda: fb.StumpClassifier().fit(X, CLASSES[:, 0]).score(X, CLASSES), "y has 2 output"),
        (lambda: fb.StumpRegressor().fit(X, VALUES[:, :0]), "at least one column"),
        (lambda: fb.StumpRegressor().fit(X, VALUES[..., None]), "y must have one entry"),
        (lambda: fb.StumpRegressor().fit(X[:2], [[1, 2], [3]]), "y must be rectangular"),
        (lambda: fb.StumpRegressor().fit(X[:2], [[1, 2], [3, None]]), "missing value .* row 1"),
        (lambda: fb.StumpClassifier().fit(X, VALUES[:, 0].astype(object)), "y is continuous"),
        (lambda: fb.StumpClassifier().fit(X[:2], ARROW_GAP), "missing label .* row 1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("class_weight", "y"),
    [
        ("balanced", CLASSES[:, 1]),
        ({5: 3, 7: 0.5}, CLASSES[:, 1]),
        ("balanced", CLASSES),
        ([{5: 2, 6: 1}, {7: 9}], CLASSES),
    ],
)
def test_class_weights_are_weights_of_rows_outside_the_ordinary_bootstrap(class_weight, y):
    for model in (
        fb.RandomForestClassifier(5, max_depth=3, scheme=fb.Poisson()),
        fb.DecisionTreeClassifier(max_depth=3),
    ):
        model.set_params(random_state=0).fit(X, y, compute_sample_weight(class_weight, y))
        expected = model.predict_proba(X)[-1]
        assert_allclose(model.set_params(class_weight=class_weight).fit(X, y).predict_proba(X)[-1], expected)


def test_what_balanced_balances():
    def shares(model, *weights, **design):
        return model.fit(X, CLASSES[:, 1], *weights, **design).predict_proba(X[:1])[0]

    root = fb.DecisionTreeClassifier(max_depth=0, class_weight="balanced")
    forest = fb.RandomForestClassifier(3, max_depth=0, class_weight="balanced_subsample", random_state=0)
    assert_allclose(shares(forest), 1 / 3)
    assert_allclose(shares(forest, counts=[CLASSES[:, 1] > 5]), [0, 0.5, 0.5])
    assert_allclose(shares(forest.set_params(scheme=fb.Bayesian())), 1 / 3)
    assert_allclose(shares(fb.BaggingClassifier(root)), 1 / 3)
    forest.set_params(class_weight="balanced")
    assert_allclose(shares(forest, WEIGHTS, counts=np.ones((1, 300))), 1 / 3)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_class_weights_change_no_score_and_leave_every_row_votes(class_weight):
    noise, y = np.random.default_rng(1).normal(size=(4000, 3)), np.arange(4000) % 10 == 0
    forest = fb.RandomForestClassifier(class_weight=class_weight, min_samples_leaf=5, random_state=0)
    shares = forest.set_params(oob_score=True).fit(noise, y).oob_decision_function_
    assert metrics.roc_auc_score(y, shares[:, 1]) == pytest.approx(0.5, abs=0.05)
    assert forest.oob_score_ == pytest.approx((shares.argmax(axis=1) == y).mean())

    forest.fit(noise[:1000], np.arange(1000) < 10)
    assert forest.oob_votes_.min() > 3


@pytest.mark.parametrize(
    "class_weight",
    ["even", 3, {"5": 2}, {5: -1}, {5: np.nan}, {5: "a"}, {5: 0, 6: 0}, [{5: 1}, {5: 1}]],
    ids=repr,
)
def test_bad_class_weights(class_weight):
    with pytest.raises((TypeError, ValueError), match="class_weight"):
        fb.RandomForestClassifier(class_weight=class_weight).fit(X, CLASSES[:, 0])


def test_classes_are_balanced_across_any_range_of_weights():
    X, y, weights = np.zeros((4, 1)), [0, 0, 1, 1], [1e150, 1e150, 1e-170, 1e-170]
    forest = fb.RandomForestClassifier(class_weight="balanced").fit(X, y, weights, counts=np.ones((1, 4)))
    assert_allclose(forest.predict_proba(X), 0.5)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_balancing_weights_that_overflow_are_refused(class_weight):
    y = np.tile(np.arange(100)[:, None] == 0, 200)
    with pytest.raises(ValueError, match="class_weight times sample_weight must be finite"):
        fb.RandomForestClassifier(class_weight=class_weight).fit(
            np.zeros((100, 1)), y, counts=np.ones((1, 100))
        )
