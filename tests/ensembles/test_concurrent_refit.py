"""A call that overlaps a fit on other columns and labels answers as the old model or as the new one."""

import copy
import itertools
import pickle
import sys

import numpy as np
import pytest

import fastbag as fb
from tests.specimens import LABELS, X, Y

WIDE = np.c_[X, X[::-1], -X]
CALLS = {
    "predict": lambda model: model.predict(X),
    "apply": lambda model: model.apply(X),
    "predict_proba": lambda model: model.predict_proba(X),
    "predict_members": lambda model: model.predict_members(X),
    "predict_std": lambda model: model.predict_std(X[:3]),
    "predict_quantiles": lambda model: model.predict_quantiles(X[:3], 0.5),
    "decision_path": lambda model: model.decision_path(X[:3])[0].indices,
    "encode": lambda model: model.encode(X),
    "to_shap": lambda model: model.to_shap()["trees"][0]["values"],
    "inbag_counts": lambda model: model.inbag_counts(),
    "feature_importances_": lambda model: model.feature_importances_,
    "estimators_": lambda model: model.estimators_[1].predict(X),
    "oob_curve_": lambda model: model.oob_curve_,
    "__getstate__": lambda model: pickle.loads(pickle.dumps(model)).predict(X),
}
SETTINGS = {"n_estimators": 40, "max_depth": 2, "oob_score": True, "random_state": 0, "n_jobs": 1}
MODELS = {
    "classes": (fb.RandomForestClassifier(**SETTINGS), Y > 0, LABELS),
    "values": (fb.RandomForestRegressor(**SETTINGS, quantiles=True), Y, np.c_[Y, -Y]),
    "tree": (fb.DecisionTreeClassifier(random_state=0), Y > 0, LABELS),
}


def outcome(call, model):
    try:
        return repr(np.asarray(call(model)).tolist())
    except ValueError as error:
        return str(error)


def outcome_with_switch(call, model, refitted, step):
    """The refit lands as the call enters its function number `step`. None if the call is over by then."""
    steps = itertools.count()

    def switch(frame, event, argument):
        if next(steps) == step:
            vars(model).update(vars(refitted))

    sys.settrace(switch)
    try:
        found = outcome(call, model)
    finally:
        sys.settrace(None)
    return found if next(steps) > step else None


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fastbag.FewMembersWarning")
@pytest.mark.parametrize("columns", [X[::-1], WIDE], ids=["same columns", "more columns"])
@pytest.mark.parametrize("kind", MODELS)
def test_a_refit_at_any_point_of_a_call(kind, columns):
    model, y, other = MODELS[kind]
    old, new = copy.copy(model).fit(X, y), copy.copy(model).fit(columns[:200], other[:200])
    names = [name for name in CALLS if hasattr(type(model), name)]
    for name in names if kind != "tree" else set(names) - {"decision_path"}:
        allowed = {outcome(CALLS[name], old), outcome(CALLS[name], new)}
        seen = {outcome_with_switch(CALLS[name], copy.copy(old), new, step) for step in [*range(30), 60, 200]}
        assert seen - {None} == allowed, name
