"""onnxruntime on exported models."""

import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbag as fb
from fastbag.exports import onnx as own_onnx
from tests import specimens
from tests.specimens import FRAME, LABELS, SALES, X, Y

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")


def run(model, rows):
    exported, options = model.to_onnx(), onnxruntime.SessionOptions()
    onnx.checker.check_model(exported, full_check=True)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"X": model.encode(rows)}), strict=True))


def assert_predicts_the_same(model, rows):
    outputs, predicted = run(model, rows), model.predict(rows)
    if not hasattr(model, "classes_"):
        assert_allclose(outputs.pop("prediction"), predicted, rtol=1e-13, atol=1e-14, strict=True)
        return
    assert_allclose(outputs.pop("probabilities"), specimens.outputs(model, rows), atol=1e-14, strict=True)
    assert list(outputs) == (["label"] if predicted.ndim == 1 else ["label_0", "label_1"])
    for labels, expected in zip(outputs.values(), predicted.reshape(len(rows), -1).T, strict=True):
        assert labels.tolist() == expected.tolist()


@pytest.mark.parametrize("name", specimens.RECIPES)
def test_predicts_the_same(name):
    assert_predicts_the_same(specimens.fitted(name), specimens.new_rows(name))


@pytest.mark.parametrize(
    "y", [SALES, LABELS, Y > 0, np.zeros(len(Y), int), np.c_[Y, 0 * Y], np.c_[Y > 0, 0 * Y]]
)
@pytest.mark.parametrize("max_depth", [None, 0])
def test_full_trees_and_lone_leaves(y, max_depth):
    forest = fb.RandomForestRegressor if y.dtype == float else fb.RandomForestClassifier
    name = "forest_categories" if y.ndim == 1 else "tree"
    model = forest(4, max_depth=max_depth, random_state=0).fit(specimens.rows(name), y)
    assert_predicts_the_same(model, specimens.new_rows(name))


@pytest.mark.parametrize("seed", range(8))
def test_sets_of_few_categories_over_pure_leaves(seed):
    """onnxruntime would merge these splits, if it were given the categories' own codes."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(8, size=100)
    rows = pd.DataFrame({"kind": pd.Categorical(np.where(codes, codes, np.nan))})
    model = fb.RandomForestClassifier(3, random_state=0).fit(rows, rng.integers(4, size=8)[codes])
    assert_predicts_the_same(model, rows)


def test_missing_against_present():
    rows = pd.DataFrame({"x": [np.nan, 1, 1, 1], "kind": ["a", "a", None, "b"]})
    model = fb.DecisionTreeRegressor(random_state=0).fit(rows, [0, 1, 9, 1])
    largest = np.finfo(float).max
    assert_predicts_the_same(model, pd.concat([rows, rows.assign(x=[-largest, largest, np.nan, 0])]))


def test_the_size_does_not_grow_as_categories_times_splits():
    rows = pd.DataFrame({"kind": pd.Categorical(np.arange(3000))})
    model = fb.DecisionTreeRegressor().fit(rows, np.random.default_rng(0).normal(size=3000))
    assert model.to_onnx().ByteSize() < 3000 * 150
    assert_predicts_the_same(model, rows)


def test_labels_that_onnx_has_no_type_for_become_text():
    days = np.datetime64("2024-01-01") + (Y > 0)
    model = fb.DecisionTreeClassifier().fit(X, days)
    assert_array_equal(run(model, X)["label"].astype("M8[D]"), days)


def test_a_survival_forest_gives_its_risk_scores():
    model = fb.RandomSurvivalForest(3, random_state=0).fit(FRAME, np.c_[X[:, 3] > -1, np.exp(SALES)])
    assert_predicts_the_same(model, FRAME)


def test_a_model_past_the_limit_is_refused(monkeypatch):
    model = fb.RandomForestRegressor(10, random_state=0).fit(FRAME, SALES)
    monkeypatch.setattr(own_onnx, "MOST_BYTES", model.to_onnx().ByteSize())
    with pytest.raises(ValueError, match=r"2 GiB, which is enough for [5-9] of these 10 trees"):
        model.to_onnx()


def test_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"fastbag\[onnx\]"):
        specimens.fitted("tree").to_onnx()


@pytest.mark.parametrize("name", ["forest_categories", "forest_balanced", "extra_trees"])
def test_shrunk_leaves(name):
    assert_predicts_the_same(specimens.fit(name, shrinkage=10.0), specimens.new_rows(name))


def test_self_tuning_forests():
    staged = fb.AutoForestRegressor(random_state=0).fit(X, Y)
    assert len({choice["stage"] for choice in staged.record_["choices"]}) > 1
    assert_predicts_the_same(staged, specimens.new_rows("tree"))
    assert_predicts_the_same(fb.AutoForestClassifier(random_state=0).fit(FRAME, LABELS), FRAME)
