"""The estimators inside scikit-learn's checks and meta-estimators."""

import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator, parametrize_with_checks

import fastbag as fb

pytestmark = pytest.mark.slow

X, Y = make_classification(240, 6, n_informative=4, random_state=0)
GROUPS, WEIGHTS = np.arange(240) // 8, 1.0 + np.arange(240) % 3
TWINS = [
    getattr(tree if kind.endswith("Tree") else ensemble, kind + task)
    for kind in ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees", "Bagging")
    for task in ("Regressor", "Classifier")
]


def expected_failures(model):
    if not getattr(model, "bootstrap", False):
        return {}
    reason = "A repeated row is drawn more often, while a weight never changes what is drawn"
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".* does not inherit from")
    with_checks = parametrize_with_checks(
        [
            fb.DecisionTreeRegressor(),
            fb.DecisionTreeClassifier(),
            fb.StumpRegressor(),
            fb.StumpClassifier(),
            fb.RandomForestRegressor(10),
            fb.RandomForestClassifier(10),
            fb.ExtraTreeRegressor(),
            fb.ExtraTreeClassifier(),
            fb.ExtraTreesRegressor(10),
            fb.ExtraTreesClassifier(10),
            fb.BaggingRegressor(),
            fb.BaggingClassifier(),
        ],
        expected_failed_checks=expected_failures,
    )


@with_checks
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:.* does not inherit from", "ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", [fb.AutoForestRegressor(), fb.AutoForestClassifier()])
def test_estimator_checks_of_self_tuning_forests(model):
    check_estimator(model, expected_failed_checks=expected_failures(fb.RandomForestRegressor()))


@pytest.mark.parametrize("theirs", TWINS)
def test_parameters_and_defaults_are_scikit_learns(theirs):
    own = inspect.signature(getattr(fb, theirs.__name__)).parameters
    for name, parameter in inspect.signature(theirs).parameters.items():
        assert own[name].kind == parameter.kind
        if name != "max_samples":  # Bagging's was 1.0 before 1.8, and meant the same.
            assert own[name].default == parameter.default


@pytest.mark.parametrize(
    ("settings", "is_shown"), [({"verbose": 1}, True), ({"verbose": 2, "progress": False}, False)]
)
def test_verbose_shows_progress(capsys, settings, is_shown):
    fb.RandomForestClassifier(7, **settings).fit(X, Y)
    assert ("7/7" in capsys.readouterr().err) == is_shown


def test_max_features_as_a_count():
    assert fb.DecisionTreeClassifier(max_features="sqrt").fit(X, Y).max_features_ == 2


def test_grid_search_over_a_pipeline():
    bagging = fb.BaggingClassifier(fb.DecisionTreeClassifier(), random_state=0)
    pipeline = make_pipeline(StandardScaler(), bagging)
    search = GridSearchCV(pipeline, {"baggingclassifier__estimator__max_depth": [0, 6]}, scoring="roc_auc")
    assert search.fit(X, Y).cv_results_["mean_test_score"].tolist() == [0.5, pytest.approx(0.9, abs=0.1)]
    assert search.best_estimator_[-1].estimator.max_depth == 6


def test_a_raw_frame_goes_through_cross_validation():
    frame = pd.DataFrame({"colour": np.array(["red", "blue"])[Y], "size": X[:, 0]})
    assert cross_validate(fb.RandomForestClassifier(5, max_features=None), frame, Y)["test_score"].min() == 1


@pytest.mark.parametrize("wants_groups", [False, True])
def test_groups_and_weights_are_routed(wants_groups):
    with sklearn.config_context(enable_metadata_routing=True):
        forest = fb.RandomForestClassifier(5, random_state=0).set_fit_request(sample_weight="importance")
        forest.set_score_request(sample_weight="importance")
        if wants_groups:
            forest.set_fit_request(groups=True)
        forest = pickle.loads(pickle.dumps(clone(forest)))
        params = {"groups": GROUPS, "importance": WEIGHTS}
        scores = cross_validate(forest, X, Y, cv=GroupKFold(3), params=params)["test_score"]
    for score, (train, test) in zip(scores, GroupKFold(3).split(X, Y, GROUPS), strict=True):
        forest.fit(X[train], Y[train], WEIGHTS[train], groups=GROUPS[train] if wants_groups else None)
        assert_allclose(score, forest.score(X[test], Y[test], WEIGHTS[test]))


def test_requests_follow_scikit_learns_rules():
    forest = fb.RandomForestRegressor(2)
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        forest.set_fit_request(groups=True)
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError, match="sample_weight"):
            cross_validate(forest, X, Y, params={"sample_weight": WEIGHTS})
        with pytest.raises(TypeError, match="no argument 'weights'"):
            forest.set_fit_request(weights=True)
        with pytest.raises(ValueError, match="True, False, None or a name"):
            forest.set_fit_request(strata=1)
        clone(forest.set_fit_request(strata=True).fit(X, Y)).set_fit_request(strata=False)
        assert pickle.loads(pickle.dumps(forest)).get_metadata_routing().fit.requests["strata"] is True


def test_calibration():
    labels, model = np.array(["no", "yes"])[Y], fb.DecisionTreeClassifier(random_state=0)
    calibrated = CalibratedClassifierCV(model).fit(X[::2], labels[::2], sample_weight=WEIGHTS[::2])
    model.fit(X[::2], labels[::2])
    assert_array_equal(calibrated.classes_, model.classes_)
    after, before = (
        brier_score_loss(Y[1::2], each.predict_proba(X[1::2])[:, 1]) for each in (calibrated, model)
    )
    assert after < before


def test_check_input_is_accepted_and_input_is_still_checked():
    rows = [[0.0], [1.0]]
    tree = fb.DecisionTreeClassifier().fit(rows, [0, 1], check_input=False)
    assert tree.predict(rows, check_input=False).tolist() == [0, 1]
    assert "check_input" not in tree.get_metadata_routing().fit.requests
    for call in tree.predict, tree.predict_proba, tree.apply, tree.decision_path:
        with pytest.raises(ValueError, match="features"):
            call([[0.0, 1.0]], check_input=False)
