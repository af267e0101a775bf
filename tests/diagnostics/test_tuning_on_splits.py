"""`tune` with `cv`."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.svm import SVR

import fastbag as fb
from tests.specimens import FRAME, GROUPS, LABELS, SALES, WEIGHTS, X, Y

FOREST, DEPTHS = fb.RandomForestRegressor(5, random_state=0), {"max_depth": [1, 4]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "grid", "rows", "y", "cv", "loss", "scoring"),
    [
        (FOREST, DEPTHS | {"bootstrap": [False]}, FRAME, SALES, TimeSeriesSplit(3, gap=5), None, None),
        (FOREST, DEPTHS, X, Y, 4, None, None),
        (fb.DecisionTreeRegressor(random_state=0), DEPTHS, X, Y, list(KFold(3).split(X)), "r2", "r2"),
        (LogisticRegression(), {"C": [0.01, 1]}, X, Y > 0, KFold(3), "auc", "roc_auc"),
        (SVR(kernel="precomputed"), {"C": [0.001, 0.1]}, X @ X.T, Y, 3, None, None),
    ],
)
def test_it_equals_a_grid_search(model, grid, rows, y, cv, loss, scoring):
    tuned = fb.tune(model, grid, rows, y, cv=cv, loss=loss)
    search = GridSearchCV(model, grid, cv=cv, scoring=scoring or "neg_mean_squared_error").fit(rows, y)
    sign, results = 1 if scoring else -1, search.cv_results_
    assert_allclose(sign * tuned.errors, results["mean_test_score"])
    assert_allclose(sign * tuned.fold_errors[:, 1], results["split1_test_score"])
    assert tuned.best_params == search.best_params_
    assert_array_equal(tuned.best_estimator.predict(rows), search.predict(rows))


def test_weights_and_groups_reach_each_fit_and_each_score():
    keywords = {"groups": GROUPS.tolist(), "sample_weight": WEIGHTS}
    tuned = fb.tune(FOREST, {"max_depth": [3]}, X, Y, cv=GroupKFold(3), **keywords)
    model, predicted = clone(FOREST).set_params(max_depth=3), np.empty(len(X))
    for train, test in GroupKFold(3).split(X, Y, GROUPS):
        predicted[test] = model.fit(X[train], Y[train], WEIGHTS[train], groups=GROUPS[train]).predict(X[test])
    assert tuned.best_error == pytest.approx(np.average((predicted - Y) ** 2, weights=WEIGHTS))
    assert_array_equal(tuned.best_estimator.predict(X), model.fit(X, Y, **keywords).predict(X))


def test_a_number_of_folds_keeps_groups_whole_and_spreads_classes():
    tuned = fb.tune(Ridge(), {"alpha": [1]}, X, Y, cv=7, groups=GROUPS % 11)
    assert tuned.best_error == pytest.approx(
        fb.cross_validate_error(Ridge(), X, Y, folds=7, shuffle=False, groups=GROUPS % 11).error
    )
    order = np.argsort(LABELS)
    tree = fb.DecisionTreeClassifier()
    assert (
        fb.tune(tree, {"max_depth": [2]}, Y[order, None], LABELS[order], cv=3, loss="zero_one").best_error
        < 0.05
    )


def test_every_candidate_gets_the_same_splits():
    for cv in ShuffleSplit(2), KFold(2).split(X), [(Y > 0, Y <= 0), ([0, 1, 2], range(3, 9))]:
        tuned = fb.tune(FOREST, {"max_depth": [2, 2]}, X, Y, cv=cv)
        assert_array_equal(*tuned.fold_errors)
    assert "squared on 2 splits" in repr(tuned)
    assert fb.plot.tuning(tuned, ax=Figure().subplots()).get_xlabel().endswith("on 2 splits")


def test_splits_in_time_are_not_fooled_by_a_series_that_can_only_be_memorised():
    noise = np.random.default_rng(0).normal(size=629)
    time, y = np.arange(600.0)[:, None], np.convolve(noise, np.ones(30), "valid")
    grid = {"max_depth": [None, 0]}
    assert fb.tune(FOREST, grid | {"n_estimators": [20]}, time, y).best_params["max_depth"] is None
    assert fb.tune(FOREST, grid, time, y, cv=TimeSeriesSplit(10, gap=30)).best_params["max_depth"] == 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cv": 1}, "cv must be at least 2"),
        ({"cv": 241}, "cv must be at most 240"),
        *(({"cv": cv}, "cv must be a number of folds") for cv in (0.5, True, "loo", KFold, [0, 1])),
        ({"cv": []}, "no split"),
        ({"cv": [([0, 1], [])]}, "test rows of split 0 of cv are empty"),
        ({"cv": [([0, 240], [1])]}, "from 0 to 239"),
        ({"cv": [([0.5], [1])]}, "positions"),
        ({"cv": [([0, 1], [1, 2])]}, "row 1 among both"),
        ({"cv": 2, "counts": fb.counts(240, 2)}, "counts cannot go with cv"),
        ({"cv": 2, "scheme": fb.Poisson()}, "would do nothing"),
        ({"cv": [([0], [1])], "strata": [0, 1]}, "strata"),
    ],
)
def test_bad_splits_are_refused(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fb.tune(Ridge(), {"alpha": [1]}, X, Y, **keywords)
