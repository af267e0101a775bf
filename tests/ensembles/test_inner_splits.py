"""Copies of a row stay on one side of a split that the learner makes itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, StackingRegressor
from sklearn.linear_model import LassoCV, Ridge, RidgeCV, SGDRegressor
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit, ShuffleSplit, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, TargetEncoder

import fastbag as fb
from fastbag.foreign import inner_splits

RNG = np.random.default_rng(0)
X, Y = np.column_stack([np.arange(80), RNG.normal(size=(80, 3))]), RNG.normal(size=80)
SHUFFLED = KFold(3, shuffle=True)


class Strict(RegressorMixin, BaseEstimator):
    """Refuses to be scored on a row that it was fitted on. The first column numbers the rows."""

    n_scored = 0

    def __init__(self, setting=0):
        self.setting = setting

    def fit(self, X, y):
        self.rows_ = X[:, 0]
        return self

    def predict(self, X):
        return np.zeros(len(X))

    def score(self, X, y):
        assert not np.isin(X[:, 0], self.rows_).any()
        Strict.n_scored += 1
        return 0.0


def search(learner=None, cv=SHUFFLED):
    return GridSearchCV(learner or Strict(), {} if learner else {"setting": [0]}, cv=cv, error_score="raise")


@pytest.mark.parametrize(
    "learner",
    [
        search(),
        search(cv=7),
        search(cv=ShuffleSplit(2)),
        make_pipeline(FunctionTransformer(), make_pipeline(FunctionTransformer(), search())),
        search(search()),
        StackingRegressor([("search", search())], Ridge(), cv=SHUFFLED),
        fb.BaggingRegressor(search(), 2),
    ],
    ids=["shuffled", "in order", "random", "pipelines", "nested", "stacked", "bagged"],
)
def test_no_row_is_on_both_sides_of_a_fold(learner):
    before = Strict.n_scored
    fb.BaggingRegressor(learner, 2, random_state=0).fit(X, Y)
    between = Strict.n_scored
    fb.prediction_error(learner, X, Y, n_resamples=2, random_state=0)
    assert before < between < Strict.n_scored


def test_the_search_keeps_its_copies_and_its_settings():
    model = fb.BaggingRegressor(search(), 2, random_state=0).fit(X, Y)
    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert_array_equal(member.best_estimator_.rows_, rows)
        assert repr(member.cv) == repr(SHUFFLED)


def test_one_nearest_neighbour_does_not_win_on_noisy_labels():
    points = RNG.normal(size=(200, 2))
    labels = (points[:, 0] > 0) ^ (RNG.random(200) < 0.25)
    grid = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 25]}, cv=StratifiedKFold(3, shuffle=True))
    model = fb.BaggingClassifier(grid, 10, random_state=0).fit(points, labels)
    assert sum(member.best_params_["n_neighbors"] == 1 for member in model.estimators_) <= 1


def test_the_seed_decides_a_shuffle_that_has_none():
    model = fb.BaggingRegressor(LassoCV(alphas=[0.1], cv=SHUFFLED), 1, random_state=0)
    assert_array_equal(*(model.fit(X, Y).estimators_[0].mse_path_ for _ in range(2)))


@pytest.mark.parametrize("form", [lambda cv: cv, lambda cv: list(cv.split())], ids=["predefined", "listed"])
def test_given_folds_number_the_rows_of_the_whole_data(form):
    folds = np.arange(80) % 3
    model = fb.BaggingRegressor(LassoCV(cv=form(PredefinedSplit(folds))), 1, random_state=0).fit(X, Y)
    (member,), (rows,) = model.estimators_, model.estimators_samples_
    assert_allclose(
        member.mse_path_, LassoCV(cv=PredefinedSplit(folds[rows])).fit(X[rows], Y[rows]).mse_path_
    )


@pytest.mark.parametrize(
    "learner",
    [
        RidgeCV(),
        GradientBoostingRegressor(n_iter_no_change=2),
        HistGradientBoostingRegressor(early_stopping=True, min_samples_leaf=2),
        SGDRegressor(early_stopping=True),
        fb.RandomForestRegressor("auto", max_depth=1),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_a_split_that_is_out_of_reach_gets_each_row_once_with_its_count_as_weight(learner):
    model = fb.BaggingRegressor(learner, 1, random_state=0).fit(X[:, 1:], Y)
    (member,), (bag,) = model.estimators_, model.inbag_counts()
    alone = clone(member).fit(X[bag > 0, 1:], Y[bag > 0], sample_weight=bag[bag > 0])
    assert_allclose(member.predict(X[:, 1:]), alone.predict(X[:, 1:]))


def test_early_stopping_that_depends_on_the_rows_goes_by_the_bag(monkeypatch):
    model = fb.BaggingRegressor(HistGradientBoostingRegressor(max_iter=2), 1, random_state=0)
    assert not model.fit(X, Y).estimators_[0].do_early_stopping_
    monkeypatch.setattr(inner_splits, "MOST_ROWS_WITHOUT_STOPPING", 79)
    (member,) = model.fit(X, Y).estimators_
    assert (member.do_early_stopping_, member.early_stopping) == (True, "auto")


def test_a_target_encoder_learns_nothing_from_unique_ids():
    model = fb.BaggingRegressor(make_pipeline(TargetEncoder(), Ridge(1e-3)), 5, random_state=0)
    first, again = (model.fit(X[:, :1], Y).score(X[:, :1], Y) for _ in range(2))
    assert first == again < 0
