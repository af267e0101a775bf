import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.exceptions

import fastbag as fb

X = np.arange(12.0).reshape(6, 2)
Y = np.arange(6.0)


def spoiled(array, value):
    array = array.copy()
    array[3] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ({"X": Y}, {}, "X must be 2-d"),
        ({"X": X[:0], "y": Y[:0]}, {}, "X has 0 row"),
        ({"X": X[:, :0]}, {}, "X has 0 feature"),
        ({"X": [[1, 2], [3]]}, {}, "X must be rectangular"),
        ({"X": X * 1j}, {}, "X must hold real"),
        ({"X": spoiled(X, [np.nan, -np.inf])}, {}, "X contains infinity, first in row 3, column 1"),
        ({"y": None}, {}, "y is None"),
        ({"y": Y[:5]}, {}, "y must have one entry for each of 6 rows"),
        ({"y": spoiled(Y, np.nan)}, {}, "y contains a missing .* row 3"),
        ({"y": [0, 1, 2, None, 4, 5]}, {}, "y contains a missing .* row 3"),
        ({"y": spoiled(Y, np.inf)}, {}, "y contains infinity"),
        ({"sample_weight": spoiled(Y, -1)}, {}, "sample_weight must not be negative"),
        ({"sample_weight": spoiled(Y, np.nan)}, {}, "sample_weight contains a missing"),
        ({"sample_weight": 0 * Y}, {}, "sample_weight is zero"),
        ({"sample_weight": Y, "counts": np.eye(6)}, {}, "bag 0 has no rows"),
        ({"counts": [[1] * 6, [0] * 6]}, {}, "bag 1 with no rows"),
        ({"counts": [Y - 1]}, {}, "counts must not be negative"),
        ({"counts": [Y / 2]}, {}, "counts must be whole"),
        ({"counts": [Y * 1e9]}, {}, "counts must total at most"),
        ({"counts": Y}, {}, "counts must have shape"),
        ({}, {"n_estimators": 0}, "n_estimators"),
        ({}, {"n_estimators": 10**12}, "n_estimators must be at most"),
        ({}, {"criterion": "mse"}, "criterion must be one of"),
        ({}, {"max_depth": -1}, "max_depth"),
        ({}, {"max_depth": 2.5}, "max_depth"),
        ({}, {"min_samples_leaf": 0}, "min_samples_leaf"),
        ({}, {"min_samples_split": 1}, "min_samples_split"),
        ({}, {"max_features": "auto"}, "max_features"),
        ({}, {"max_features": 1.5}, "max_features"),
        ({}, {"max_samples": 0}, "max_samples"),
        ({}, {"max_samples": 3, "scheme": fb.Poisson()}, "scheme already"),
        ({}, {"bootstrap": "no"}, "bootstrap"),
        ({}, {"bootstrap": False, "oob_score": True}, "oob_score needs"),
        ({}, {"n_jobs": 0}, "n_jobs"),
    ],
)
@pytest.mark.parametrize("kind", [fb.RandomForestRegressor, fb.RandomForestClassifier])
def test_a_failed_fit_names_the_cause_and_changes_nothing(kind, arguments, settings, message):
    model = kind(3).fit(X, Y)
    params, before = model.get_params(), model.predict_members(X)
    with pytest.raises((ValueError, TypeError), match=message):
        model.set_params(**settings).fit(**{"X": X, "y": Y, **arguments})
    np.testing.assert_array_equal(model.set_params(**params).predict_members(X), before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.RandomForestClassifier().fit(X, Y / 2), "y is continuous"),
        (lambda: fb.RandomForestRegressor().fit(X, Y * 3e307), "y must be at most 1e.300"),
        (lambda: fb.RandomForestClassifier(voting="loud").fit(X, Y), "voting"),
        (lambda: fb.BaggingRegressor(fb.StumpClassifier()).fit(X, Y), "estimator"),
        (lambda: fb.StumpRegressor(2).fit(X, Y), "feature must be at most 1"),
        (lambda: fb.StumpRegressor("age").fit(X, Y), "'age', but X has no column"),
        (lambda: fb.StumpRegressor(threshold=1).fit(X, Y), "needs a feature"),
        (lambda: fb.StumpRegressor(0, np.nan).fit(X, Y), "threshold"),
        (lambda: fb.StumpRegressor().fit(X, Y, counts=[Y]), "counts must have one entry"),
        (lambda: fb.StumpRegressor().fit(X, Y).predict(X[:, :1]), "X has 1 features"),
        (lambda: fb.StumpRegressor().fit(X, Y).predict(X + np.inf), "infinity"),
        (lambda: fb.StumpRegressor().set_params(depth=1), "no parameter 'depth'"),
    ],
)
def test_other_errors(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_columns_in_another_order_are_named():
    frame = pd.DataFrame(X, columns=["age", "height"])
    with pytest.raises(ValueError, match=r"height.*age"):
        fb.StumpRegressor("height").fit(frame, Y).predict(frame[["height", "age"]])


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_members", "apply"])
def test_use_before_fit(method):
    with pytest.raises(sklearn.exceptions.NotFittedError, match="call fit") as raised:
        getattr(fb.RandomForestClassifier(), method)(X)
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), fb.NotFittedError)


def test_a_new_fit_forgets_the_old():
    forest = fb.RandomForestRegressor(oob_score=True).fit(X, Y)
    assert not hasattr(forest.set_params(oob_score=False).fit(X, Y), "oob_score_")
