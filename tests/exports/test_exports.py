"""Treelite and SHAP, themselves, on exported models."""

import gc
import itertools
import json
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge

import fastbag as fb
from tests import specimens
from tests.specimens import FRAME, GAPS, SALES, X, Y, new_rows

treelite = pytest.importorskip("treelite")
with warnings.catch_warnings(action="ignore"):  # SHAP's own use of Matplotlib.
    shap = pytest.importorskip("shap")


@pytest.mark.parametrize("name", specimens.RECIPES)
def test_treelite_predicts_the_same(name):
    model, rows = specimens.fitted(name), new_rows(name)
    exported = treelite.Model.deserialize_bytes(model.to_treelite().serialize_bytes())
    predicted = treelite.gtil.predict(exported, model.encode(rows), nthread=1)
    sizes = np.broadcast_to(getattr(model, "n_classes_", 1), model.n_outputs_)
    predicted = np.hstack([predicted[:, output, :size] for output, size in enumerate(sizes)])
    assert_allclose(predicted, specimens.outputs(model, rows), atol=1e-12)


def test_treelite_model_outlives_the_forest_and_has_its_counts():
    model = fb.RandomForestRegressor(3, random_state=0).fit(FRAME, SALES)
    rows, expected, counts = (
        model.encode(FRAME),
        model.predict(FRAME),
        model.estimators_[2].tree_.n_node_samples,
    )
    exported = model.to_treelite()
    model.fit(FRAME, -SALES).to_treelite()  # It would take over any memory that had been freed.
    del model
    gc.collect()
    assert_allclose(treelite.gtil.predict(exported, rows, nthread=1).ravel(), expected)
    assert_allclose(exported.get_tree_accessor(2).get_field("data_count"), counts)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in specimens.RECIPES
        if name not in ("forest_categories", "forest_balanced", "extra_trees")
    ],
)
def test_shap_values_add_up_to_the_prediction(name):
    model, rows = specimens.fitted(name), new_rows(name)
    explainer = shap.TreeExplainer(model.to_shap())
    totals = explainer.shap_values(rows).sum(axis=1).reshape(len(rows), -1) + explainer.expected_value
    assert_allclose(totals, specimens.outputs(model, rows), atol=1e-9)


def test_shap_values_are_the_shapley_values_of_predict():
    model, row, background = specimens.fitted("forest_quantiles"), X[0], X[1:21] + 0.001
    expected = np.zeros(4)
    for order in itertools.permutations(range(4)):
        mixtures = [np.where(np.isin(range(4), order[:k]), row, background) for k in range(5)]
        means = [model.predict(rows).mean() for rows in mixtures]
        expected[list(order)] += np.diff(means) / math.factorial(4)
    assert_allclose(shap.TreeExplainer(model.to_shap(), background).shap_values(row), expected, atol=1e-6)


def test_shap_takes_two_categories_and_refuses_more():
    frame = pd.DataFrame({"size": GAPS[:, 0], "colour": FRAME["colour"].replace("blue", "red")})
    model = fb.RandomForestRegressor(10, random_state=0).fit(frame, SALES)
    explainer = shap.TreeExplainer(model.to_shap())
    totals = explainer.shap_values(model.encode(frame)).sum(axis=1) + explainer.expected_value
    assert_allclose(totals, model.predict(frame), atol=1e-9)
    with pytest.raises(ValueError, match="column 'shop' is split into sets"):
        specimens.fitted("forest_categories").to_shap()


def test_treelite_predicts_the_same_from_a_sparse_matrix():
    matrix = sparse.csr_matrix(X * (np.abs(X) > 1))
    model = fb.RandomForestRegressor(10, random_state=0).fit(matrix, Y)
    for rows in matrix, matrix.toarray():
        predicted = treelite.gtil.predict(model.to_treelite(), rows, nthread=1)
        assert_allclose(predicted.ravel(), model.predict(matrix), atol=1e-12)
    predicted = treelite.gtil.predict(model.fit(X, Y).to_treelite(sparse=True), matrix, nthread=1)
    assert_allclose(predicted.ravel(), model.predict(matrix), atol=1e-12)

    with pytest.raises(ValueError, match="sparse matrix with NaN"):
        model.fit(sparse.csr_matrix(GAPS), Y).to_treelite()
    predicted = treelite.gtil.predict(model.to_treelite(sparse=False), GAPS, nthread=1)
    assert_allclose(predicted.ravel(), model.predict(GAPS), atol=1e-12)


def test_missing_against_present_goes_into_strict_json():
    largest = np.finfo(float).max
    rows = np.array([[np.nan], [1], [-largest], [largest]])
    for threshold in -np.inf, np.inf:
        model = fb.StumpRegressor().fit(rows[:2], [0, 1])
        root = model._state.members.trees[0].nodes[0]
        if root["value"] != threshold:  # The mirror image, which a search can find as well.
            root["value"], root["child"] = threshold, root["child"] ^ 1
        exported = model.to_treelite()
        assert json.loads(exported.dump_as_json(), parse_constant=pytest.fail)["trees"][0]["num_nodes"] == 3
        assert_allclose(treelite.gtil.predict(exported, rows, nthread=1).ravel(), model.predict(rows))


def test_shap_values_add_up_when_background_rows_lie_on_thresholds():
    rng = np.random.default_rng(0)
    rows = rng.integers(60, size=(150, 3)) / 10
    model = fb.RandomForestRegressor(10, random_state=0).fit(rows, rows.sum(axis=1) + rng.normal(size=150))

    def totals(exported):
        explainer = shap.TreeExplainer(exported, rows[:100])
        return explainer.shap_values(rows, check_additivity=False).sum(axis=1) + explainer.expected_value

    assert np.abs(totals(model.to_shap()) - model.predict(rows)).max() > 0.01
    assert_allclose(totals(model.to_shap(rows)), model.predict(rows), atol=1e-5)
    with pytest.raises(ValueError, match="single precision cannot tell apart"):
        model.fit(rows + 1e9, rows[:, 0]).to_shap(rows + 1e9)


def test_shap_values_add_up_with_categories():
    model = specimens.fitted("forest_categories")
    rows = model.encode(FRAME)
    result = shap.Explainer(model.predict_encoded, rows[:20])(rows[20:30], silent=True)
    assert_allclose(result.values.sum(axis=1) + result.base_values, model.predict(FRAME[20:30]), atol=1e-9)
    with pytest.raises(ValueError, match="Column 1 of X must hold positions"):
        model.predict_encoded(rows + 0.5)


@pytest.mark.parametrize("call", ["to_onnx", "to_shap", "to_treelite"])
def test_only_fitted_trees_can_be_exported(call):
    with pytest.raises(ValueError, match=f"{call} needs fastbag's own trees"):
        getattr(fb.BaggingRegressor(Ridge(), 2).fit(X, Y), call)()
    with pytest.raises(fb.NotFittedError):
        getattr(fb.RandomForestRegressor(), call)()
