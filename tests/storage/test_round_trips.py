"""Whatever `save` accepts, `load` opens."""

import os
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastbag as fb

N_MODELS = 2000 if os.environ.get("FASTBAG_LONG") else 25
LARGEST = np.finfo(float).max
INFINITE = Path(__file__).with_name(
    "infinite-leaves"
)  # Written by a release whose fits could give such leaves.


def random_weights(rng, n_rows):
    options = [
        10 ** rng.uniform(-20, 0, n_rows),
        10 ** rng.uniform(-300, 300, n_rows),
        0.5 ** np.linspace(0, 61, n_rows),
        np.r_[1, rng.choice([0, 5e-324, 1e-17, 1], n_rows - 1)],
        np.r_[LARGEST, rng.choice([1e-300, 1, LARGEST], n_rows - 1)],
    ]
    return options[rng.integers(len(options))]


def random_targets(rng, shape):
    options = [
        rng.normal(size=shape) * 10.0 ** rng.integers(-320, 307),
        rng.choice([-LARGEST, 0, LARGEST], shape),
        rng.uniform(0.9, 1, shape) * LARGEST,
        rng.integers(1, 6, shape) + 1e15,
        np.where(rng.random(shape) < 0.7, 0, rng.lognormal(0, 3, shape)),
    ]
    return options[rng.integers(len(options))]


def random_model(rng, criterion):
    """A fitted tree or forest, its X, and the range of its outputs."""
    n_rows, classifies = rng.choice([2, 7, 60, 300]), criterion in ("gini", "entropy")
    X = np.c_[np.arange(n_rows), rng.normal(size=n_rows), rng.integers(3, size=n_rows)]
    settings = {"criterion": criterion, "max_depth": rng.choice([None, 1, 3]), "random_state": 0}
    if is_constrained := rng.random() < 0.6:
        settings["monotonic_cst"] = rng.integers(-1, 2, 3)
    shape = (n_rows, 1 if is_constrained else rng.integers(1, 3))
    y = rng.integers(3 - is_constrained, size=shape) if classifies else random_targets(rng, shape)
    y = np.maximum(abs(y), abs(y).max() * 1e-6 or 1) if criterion == "poisson" else y
    name = rng.choice(["DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"])
    if name in ("RandomForest", "ExtraTrees"):
        settings |= {"n_estimators": 4, "bootstrap": True, "oob_score": True}
        settings |= {} if classifies else {"quantiles": True}
        y = y * 1e-9 if abs(y).max() > 1e300 else y  # An ensemble refuses larger ones.
    model = getattr(fb, name + ("Classifier" if classifies else "Regressor"))(**settings)
    with warnings.catch_warnings(action="ignore", category=fb.CoverageWarning):
        model.fit(X, y, random_weights(rng, n_rows))
    return model, X, (0, 1) if classifies else (y.min(), y.max())


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson", "gini", "entropy"])
def test_models_of_extreme_weights_and_targets_are_in_range_and_come_back(criterion, tmp_path):
    for seed in range(N_MODELS):
        model, X, (low, high) = random_model(np.random.default_rng(seed), criterion)
        for tree in getattr(model, "estimators_", [model]):
            leaves = tree.tree_.predict(X)
            assert low <= leaves.min() <= leaves.max() <= high, seed
        model.save(tmp_path / "model")
        for copy in fb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            assert_array_equal(copy.predict(X), model.predict(X))


def test_models_that_were_saved_with_infinite_leaves_open():
    X = [[0], [1]]
    assert_array_equal(fb.load(INFINITE / "regressor.fastbag").predict(X), [0, np.inf])
    pickled = pickle.loads((INFINITE / "classifier.pickle").read_bytes())
    for model in fb.load(INFINITE / "classifier.fastbag"), pickled:
        assert_array_equal(model.predict_proba(X), [[1, 0], [-np.inf, np.inf]])
    falling = fb.load(INFINITE / "falling.fastbag")
    assert_array_equal(falling.predict_members(X), [[1, 0]])


@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
def test_an_ensemble_of_ensembles_comes_back(task, tmp_path):
    X, y = np.arange(60.0).reshape(30, 2), np.arange(30) // 8
    forest = getattr(fb, "RandomForest" + task)(2, oob_score=False)
    model = getattr(fb, "Bagging" + task)(forest, 20, max_features=1, oob_score=True, random_state=0).fit(
        X, y
    )
    model.save(tmp_path / "model")
    loaded = fb.load(tmp_path / "model")
    for each in model, loaded:
        each.set_params(n_estimators=22, warm_start=True).fit(X, y)
    assert_array_equal(outputs(loaded, X), outputs(model, X))
    assert loaded.oob_score_ == model.oob_score_


def test_an_attribute_that_load_would_refuse_is_not_saved(tmp_path):
    model = fb.StumpRegressor()
    model.score = 0.9
    with pytest.raises(TypeError, match="'score', which hides one of the class"):
        model.save(tmp_path / "model")
