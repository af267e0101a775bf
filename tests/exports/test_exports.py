"""Treelite and SHAP, themselves, on exported models."""

import itertools
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import fastbag as fb
from tests import specimens
from tests.specimens import FRAME, GAPS, SALES, X, Y

treelite = pytest.importorskip("treelite")
with warnings.catch_warnings(action="ignore"):  # SHAP's own use of Matplotlib.
    shap = pytest.importorskip("shap")


def new_rows(name):
    """With missing values, unseen categories, and values that only doubles can tell from thresholds."""
    if specimens.rows(name) is FRAME:
        return FRAME.assign(shop=np.roll(FRAME["shop"].replace("s03", "new"), 1))
    halves = np.round(X * 256) / 512
    return np.concatenate([GAPS, halves, np.nextafter(halves, 9), [[0.25] * 4]])


@pytest.mark.parametrize("name", specimens.RECIPES)
def test_treelite_predicts_the_same(name):
    model, rows = specimens.fitted(name), new_rows(name)
    exported = treelite.Model.deserialize_bytes(model.to_treelite().serialize_bytes())
    predicted = treelite.gtil.predict(exported, model.encode(rows), nthread=1)
    sizes = np.broadcast_to(getattr(model, "n_classes_", 1), model.n_outputs_)
    predicted = np.hstack([predicted[:, output, :size] for output, size in enumerate(sizes)])
    assert_allclose(predicted, specimens.outputs(model, rows), atol=1e-12)


@pytest.mark.parametrize("name", [name for name in specimens.RECIPES if name != "forest_categories"])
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


@pytest.mark.parametrize("call", ["to_shap", "to_treelite"])
def test_only_fitted_trees_can_be_exported(call):
    with pytest.raises(ValueError, match=f"{call} needs fastbag's own trees"):
        getattr(fb.BaggingRegressor(Ridge(), 2).fit(X, Y), call)()
    with pytest.raises(fb.NotFittedError):
        getattr(fb.RandomForestRegressor(), call)()
