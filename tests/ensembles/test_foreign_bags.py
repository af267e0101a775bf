"""Bags that another library's learner cannot take as they are."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fastbag as fb
from tests import specimens

pytestmark = pytest.mark.filterwarnings("ignore::fastbag.CoverageWarning")

RNG = np.random.default_rng(0)
X, X_NEW = RNG.normal(size=(90, 3)), RNG.normal(size=(20, 3))
Y = X[:, 0] + RNG.normal(0, 0.5, 90)
CODES = np.digitize(Y, [-0.5, 0.5])
LABELS = np.array(["a", "b", "c"])[CODES]


class OnlyCodes(GaussianNB):
    """Like XGBoost: it takes only the labels 0 to k - 1, and gives two probabilities for one class."""

    def fit(self, X, y):
        if np.unique(y).tolist() != list(range(len(set(y)))):
            raise ValueError("labels must be 0 to k - 1")
        return super().fit(X, y)

    def predict_proba(self, X):
        return np.tile([0.9, 0.1], (len(X), 1)) if len(self.classes_) == 1 else super().predict_proba(X)


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("y", [CODES, LABELS], ids=["codes", "text"])
def test_a_learner_that_takes_only_codes(y, voting):
    counts = [CODES >= 0, CODES != 0, CODES != 1, CODES != 2, CODES == 0, CODES == 2]
    strict, plain = (
        fb.BaggingClassifier(each, voting=voting, oob_score=True).fit(X, y, counts=counts)
        for each in (OnlyCodes(), GaussianNB())
    )
    assert_allclose(pickle.loads(pickle.dumps(strict)).predict_proba(X_NEW), plain.predict_proba(X_NEW))
    assert_allclose(strict.oob_decision_function_, plain.oob_decision_function_)
    errors = [fb.prediction_error(each, X, y, counts=counts).estimate for each in (OnlyCodes(), GaussianNB())]
    assert errors[0] == errors[1]


@pytest.mark.parametrize("learner", [LogisticRegression(), SVC(), KNeighborsClassifier()], ids=repr)
def test_a_bag_of_one_class_votes_for_it(learner):
    model = fb.BaggingClassifier(learner).fit(X, LABELS, counts=[LABELS == "b"])
    assert_array_equal(model.predict_proba(X_NEW), [[0, 1, 0]] * 20)


def test_class_weights_stay_with_their_classes():
    model = fb.BaggingClassifier(LogisticRegression(class_weight={0: 9, 2: 3}))
    alone = LogisticRegression(class_weight={2: 3}).fit(X[CODES > 0], CODES[CODES > 0])
    assert_allclose(model.fit(X, CODES, counts=[CODES > 0]).predict_proba(X)[:, 1:], alone.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "y"),
    [(fb.BaggingRegressor(Ridge()), Y), (fb.BaggingClassifier(LogisticRegression()), LABELS)],
    ids=["values", "classes"],
)
def test_a_bag_without_weight_has_no_vote(model, y):
    rows, model = np.arange(90), model.set_params(oob_score=True)
    weights, counts = 1.0 * (rows < 60), [rows % 2, rows >= 60, 1 - rows % 2]
    expected = specimens.outputs(model.fit(X, y, weights, counts=counts[::2]), X_NEW), model.oob_error_
    assert_allclose(specimens.outputs(model.fit(X, y, weights, counts=counts), X_NEW), expected[0])
    assert model.oob_error_ == pytest.approx(expected[1])


def test_a_class_without_weight_is_a_class_that_the_bag_lacks():
    model = fb.BaggingClassifier(SVC()).fit(X, LABELS, 1.0 * (CODES == 2), counts=[CODES > 0])
    assert set(model.predict(X_NEW)) == {"c"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("on_pairs", "on_points", "pairs"),
    [
        (SVC(kernel="precomputed"), SVC(kernel="linear"), lambda A: A @ X.T),
        (make_pipeline(SVC(kernel="precomputed")), SVC(kernel="linear"), lambda A: pd.DataFrame(A @ X.T)),
        (
            KNeighborsClassifier(metric="precomputed"),
            KNeighborsClassifier(),
            lambda A: pairwise_distances(A, X),
        ),
    ],
    ids=["kernel", "frame", "distances"],
)
def test_a_matrix_of_pairs_gives_the_results_of_the_points(on_pairs, on_points, pairs):
    def results(learner, form):
        model = fb.BaggingClassifier(learner, 6, oob_score=True, random_state=0).fit(form(X), LABELS)
        return [
            *model.predict_proba(form(X_NEW)).ravel(),
            model.oob_error_,
            *cross_val_score(model, np.asarray(form(X)), LABELS, cv=2),
            fb.prediction_error(learner, form(X), LABELS, n_resamples=6, random_state=0).loo_bootstrap,
            fb.cross_validate_error(model, form(X), LABELS, folds=2, random_state=0).error,
        ]

    assert_allclose(results(on_pairs, pairs), results(on_points, np.asarray))


def test_what_is_no_matrix_of_pairs_is_refused():
    model = fb.BaggingClassifier(SVC(kernel="precomputed"))
    with pytest.raises(ValueError, match="square matrix"):
        model.fit(X, LABELS)
    with pytest.raises(ValueError, match="columns are rows"):
        model.set_params(max_features=0.5).fit(X @ X.T, LABELS)


@pytest.mark.parametrize("y", [Y > 0, LABELS], ids=["two", "three"])
def test_the_decision_function_is_the_mean_of_the_members(y):
    model = fb.BaggingClassifier(SVC(), 4, random_state=0).fit(X, y)
    expected = np.mean([member.decision_function(X_NEW) for member in model.estimators_], axis=0)
    assert_allclose(model.decision_function(X_NEW), expected)
    assert cross_val_score(model, X, Y > 0, cv=2, scoring="roc_auc").min() > 0.8
    assert not hasattr(fb.BaggingClassifier(GaussianNB()), "decision_function")


def test_the_decision_function_of_bags_that_lack_classes():
    model = fb.BaggingClassifier(SVC()).fit(
        scipy.sparse.csr_matrix(X), LABELS, counts=[CODES > 0, CODES == 1]
    )
    scores = model.estimators_[0].decision_function(X_NEW)
    expected = (np.column_stack([-abs(scores), -scores, scores]) + np.array([-1, 1, -1])) / 2
    assert_allclose(model.decision_function(scipy.sparse.csr_matrix(X_NEW)), expected)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_have_scikit_learns_settings(backend):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    by_name = make_column_transformer(("passthrough", ["a", "c"]))
    model = fb.BaggingRegressor(make_pipeline(StandardScaler(), by_name, Ridge()), 4, random_state=0)
    with sklearn.config_context(transform_output="pandas"), joblib.parallel_config(backend):
        one, two = (model.set_params(n_jobs=n_jobs).fit(frame, Y).predict(frame) for n_jobs in (1, 2))
    assert_allclose(one, two)
