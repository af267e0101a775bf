"""Bagging learners that are not fastbag's."""

import datetime
import itertools
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import (
    LassoCV,
    LassoLarsIC,
    LinearRegression,
    Ridge,
    RidgeClassifier,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

import fastbag as fb
from fastbag.parallel import processes
from tests import specimens
from tests.learners import Disguised, Mean

pytestmark = pytest.mark.filterwarnings("ignore::fastbag.CoverageWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 5))
Y = X[:, 0] + X[:, 1] ** 2 + RNG.normal(0, 0.3, 120)
LABELS = np.array(["a", "b", "c"])[np.digitize(Y, [0.3, 1.5])]
WEIGHTS = RNG.uniform(0.5, 2, 120)


@pytest.mark.parametrize("features", [{}, {"max_features": 3}, {"bootstrap_features": True}])
def test_against_a_plain_loop(features):
    groups = np.arange(120) // 3
    model = fb.BaggingRegressor(KNeighborsRegressor(3), 8, oob_score=True, random_state=1, **features)
    model.fit(X, Y, groups=groups)
    counts = fb.counts(120, 8, groups=groups, random_state=1)
    own = np.array(
        [
            KNeighborsRegressor(3).fit(X[:, f].repeat(bag, axis=0), Y.repeat(bag)).predict(X[:, f])
            for bag, f in zip(counts, model.estimators_features_, strict=True)
        ]
    )
    assert_allclose(model.predict_members(X), own)
    assert_allclose(model.predict(X), own.mean(axis=0))
    assert_allclose(model.oob_prediction_, np.ma.array(own, mask=counts > 0).mean(axis=0).filled(np.nan))
    assert [member.n_samples_fit_ for member in model.estimators_] == [120] * 8


@pytest.mark.parametrize("features", [{}, {"max_features": 2}, {"bootstrap_features": True}])
@pytest.mark.parametrize("voting", [None, "soft", "hard"])
def test_compiled_and_foreign_paths_agree(voting, features):
    tree = (fb.DecisionTreeClassifier if voting else fb.DecisionTreeRegressor)(
        max_depth=2, min_samples_leaf=25
    )
    fits = []
    for learner in tree, Disguised(tree):
        model = fb.BaggingClassifier(voting=voting) if voting else fb.BaggingRegressor()
        model.set_params(estimator=learner, oob_score=True, random_state=2, **features)
        fits.append(model.fit(X, LABELS if voting else Y, WEIGHTS))
    compiled, foreign = fits
    assert_allclose(specimens.outputs(foreign, X), specimens.outputs(compiled, X))
    assert_allclose(foreign.oob_curve_, compiled.oob_curve_)
    assert_array_equal(foreign.oob_votes_, compiled.oob_votes_)


def test_features_are_drawn_evenly_and_apart_from_rows():
    model = fb.BaggingRegressor(n_estimators=600, max_features=0.4, random_state=0).fit(X[:5], Y[:5])
    features = model.estimators_features_
    assert features.shape == (600, 2)
    assert (features[:, 0] < features[:, 1]).all()
    assert_allclose(np.bincount(features.ravel()), 240, atol=45)
    model.set_params(max_features=5, bootstrap_features=True).fit(X[:5], Y[:5])
    counts = [np.bincount(row, minlength=5) for row in model.estimators_features_]
    assert abs(np.corrcoef(np.ravel(counts), model.inbag_counts().ravel())[0, 1]) < 0.08


@pytest.mark.parametrize("learner", [GaussianNB(), RidgeClassifier()])
def test_a_class_missing_from_a_bag_keeps_the_columns(learner):
    model = fb.BaggingClassifier(learner).fit(X, LABELS, counts=[LABELS != "a"])
    alone = learner.fit(X[LABELS != "a"], LABELS[LABELS != "a"])
    assert not model.predict_proba(X)[:, 0].any()
    assert_array_equal(model.predict(X), alone.predict(X))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_pipeline_on_a_frame_with_text(frame):
    table = frame({"size": X[:, 0], "kind": LABELS})
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = fb.BaggingRegressor(make_pipeline(encoder, Ridge()), 5, random_state=0).fit(table, Y, WEIGHTS)
    coded = np.column_stack([LABELS[:, None] == ["a", "b", "c"], X[:, 0]])
    expected = fb.BaggingRegressor(Ridge(), 5, random_state=0).fit(coded, Y, WEIGHTS).predict(coded)
    assert_allclose(model.predict(table), expected)
    with pytest.raises(ValueError, match=r"kind.*size"):
        model.predict(table[["kind", "size"]])


@pytest.mark.parametrize("form", [list, pd.Series, pl.Series])
def test_documents(form):
    texts, y = form(["good fine", "bad poor", "fine", "poor"] * 5), [1, 0] * 10
    model = fb.BaggingClassifier(make_pipeline(CountVectorizer(), MultinomialNB()), random_state=0)
    assert list(model.fit(texts, y).predict(form(["poor bad", "good"]))) == [0, 1]


@pytest.mark.parametrize("features", [{}, {"max_features": 3}, {"bootstrap_features": True}])
@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        scipy.sparse.coo_array,
        lambda a: pd.DataFrame(a, index=np.arange(len(a))[::-1], columns=[4, 3, 2, 1, 0]),
        pl.DataFrame,
        lambda a: pa.table(dict(zip("abcde", a.T, strict=True))),
    ],
)
def test_any_form_of_x(form, features):
    model = fb.BaggingRegressor(KNeighborsRegressor(1), 3, random_state=0, **features)
    expected = model.fit(X, Y).predict(X + 0.1)
    assert_allclose(model.fit(form(X), Y).predict(form(X + 0.1)), expected)


def test_members_are_seeded_and_the_learner_and_data_left_alone():
    learner = make_pipeline(StandardScaler(copy=False), ExtraTreeRegressor())
    data = X.copy()
    model = fb.BaggingRegressor(learner, random_state=0).fit(data, Y, counts=np.ones((4, 120)))
    own = model.predict_members(data)
    assert_array_equal(data, X)
    assert len({member[-1].random_state for member in model.estimators_}) == 4
    assert learner[-1].random_state is None
    assert not hasattr(learner[-1], "tree_")
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_members(X), own)


@pytest.mark.parametrize(
    ("tree", "skips_copies"),
    [
        (DecisionTreeClassifier(max_features=2), True),
        (ExtraTreeRegressor(max_depth=3), True),
        (DecisionTreeRegressor(min_samples_leaf=4), False),
        (DecisionTreeRegressor(min_samples_split=9), False),
        (DecisionTreeClassifier(class_weight="balanced"), False),
    ],
)
def test_a_scikit_learn_tree_is_the_tree_of_the_repeated_rows(tree, skips_copies):
    kind, y = (fb.BaggingClassifier, LABELS) if is_classifier(tree) else (fb.BaggingRegressor, Y)
    model = kind(tree, 5, random_state=0).fit(X, y)
    for member, bag in zip(model.estimators_, model.inbag_counts(), strict=True):
        repeated = clone(member).fit(X.repeat(bag, axis=0), y.repeat(bag))
        assert_array_equal(member.tree_.threshold, repeated.tree_.threshold)
        assert_allclose(member.tree_.value, repeated.tree_.value)
        assert member.tree_.n_node_samples[0] == (np.count_nonzero(bag) if skips_copies else 120)


@pytest.mark.parametrize("scaler", [None, FunctionTransformer(lambda rows: np.negative(rows, out=rows))])
def test_a_learner_that_writes_to_its_rows_leaves_x_alone(scaler):
    learner, data = Ridge(copy_X=False), X.copy()
    model = fb.BaggingRegressor(make_pipeline(scaler, learner) if scaler else learner, 3, random_state=0)
    expected = fb.BaggingRegressor(Ridge(), 3, random_state=0).fit(X, Y).predict(X)
    assert_allclose(model.fit(data, Y).predict(data), expected)
    assert_array_equal(data, X)


def test_a_learner_keeps_the_form_of_x_that_it_was_fitted_on():
    frame = pd.DataFrame(X).add_prefix("x")
    for fitted, new in itertools.permutations([frame, frame.astype(object)]):
        model = fb.BaggingRegressor(Ridge(), 2, random_state=0).fit(fitted, Y)
        assert_allclose(model.predict(new), model.predict(fitted))  # It would warn if names came or went.


@pytest.mark.parametrize("learner", [Ridge(), LinearRegression(), LassoLarsIC()])
def test_a_linear_model_is_the_one_that_it_would_be_alone(learner):
    model = fb.BaggingRegressor(learner, 1, random_state=0).fit(X + 5, Y)
    (member,), (bag,) = model.estimators_, model.inbag_counts()
    alone = clone(learner).fit((X + 5).repeat(bag, axis=0), Y.repeat(bag))
    assert_allclose(member.predict(X), alone.predict(X))
    assert member.copy_X


def test_a_sparse_frame_is_not_made_dense():
    frame = pd.get_dummies(pd.Series(LABELS), sparse=True, dtype=float)
    assert fb.BaggingRegressor(Ridge(), 1).fit(frame, Y).estimators_[0].solver_ == "sparse_cg"


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_change_nothing(backend):
    model = fb.BaggingRegressor(ExtraTreeRegressor(), 9, oob_score=True, random_state=0, n_jobs=1).fit(X, Y)
    expected, curve = model.predict(X + 1), model.oob_curve_
    with joblib.parallel_config(backend):
        assert_array_equal(model.set_params(n_jobs=2).fit(X, Y).oob_curve_, curve)
        assert_array_equal(model.predict(X + 1), expected)
        with pytest.raises(fb.MemberError, match="replicate 1") as raised:
            fb.BaggingRegressor(LassoCV(), n_jobs=2).fit(X, Y, counts=[Y < 99, Y[0] == Y])
    assert raised.value.replicate == 1


def test_workers_join_a_job_that_proves_long(monkeypatch):
    monkeypatch.setattr(processes, "SECONDS_WORTH_WORKERS", 0)
    monkeypatch.setattr(processes, "SECONDS_TO_JUDGE", 0)
    executor = processes.ProcessExecutor(None, 20, 2)
    with joblib.parallel_config("threading"):
        assert list(executor.map(pow, [(i, 2) for i in range(20)])) == [i**2 for i in range(20)]
    assert executor.n_done == 2


def test_bayesian_weights_are_sample_weights():
    model = fb.BaggingRegressor(Mean(), 4, scheme=fb.Bayesian(), random_state=0).fit(X, Y, WEIGHTS)
    weights = fb.counts(120, 4, scheme=fb.Bayesian(), random_state=0) * WEIGHTS
    assert_allclose(model.predict_members(X)[:, 0], weights @ Y / weights.sum(axis=1))


def test_a_failure_names_the_replicate_and_the_error():
    with pytest.raises(fb.MemberError, match=r"replicate 2.*ValueError.*priors") as raised:
        fb.BaggingClassifier(GaussianNB(priors=[0.2, 0.3, 0.5])).fit(
            X, LABELS, counts=[Y < 99, Y < 99, LABELS != "a"]
        )
    assert type(raised.value.__cause__) is ValueError


class Says(Mean):
    def __init__(self, answer):
        self.answer = answer

    def predict(self, X):
        return self.answer(len(X))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.BaggingRegressor(Ridge).fit(X, Y), "instance"),
        (lambda: fb.BaggingRegressor(StandardScaler()).fit(X, Y), "fit and predict"),
        (lambda: fb.BaggingRegressor(GaussianNB()).fit(X, Y), "must be a regressor"),
        (lambda: fb.BaggingRegressor(KNeighborsRegressor()).fit(X, Y, WEIGHTS), "takes no sample_weight"),
        (lambda: fb.BaggingRegressor(Ridge()).fit(X, Y[1:]), "y must have one entry"),
        (lambda: fb.BaggingRegressor(Ridge()).fit(X[:0], Y[:0]), "rows of X"),
        (lambda: fb.BaggingRegressor(Ridge()).fit(None, Y), "X must be"),
        (lambda: fb.BaggingRegressor(Ridge()).fit(X, Y).predict(X[:, 1:]), "X has 4 features"),
        (lambda: fb.BaggingRegressor(Ridge()).fit(X, Y).apply(X), "Ridge has none"),
        (lambda: fb.BaggingRegressor(max_features=6).fit(X, Y), "max_features must be at most 5"),
        (lambda: fb.BaggingRegressor(fb.StumpRegressor(1), max_features=2).fit(X, Y), "declared"),
        (lambda: fb.BaggingRegressor(Says(lambda n: np.ones(n + 1)), oob_score=True).fit(X, Y), "shape"),
        (lambda: fb.BaggingRegressor(Says(lambda n: [np.nan] * n), oob_score=True).fit(X, Y), "NaN"),
        (lambda: fb.BaggingClassifier(Says(lambda n: [7] * n), oob_score=True).fit(X, Y > 0), "not a class"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.slow
def test_a_plain_object_needs_neither_scikit_learn_nor_joblib(request):
    script = """
import sys
sys.modules.update(sklearn=None, joblib=None, matplotlib=None)
import fastbag as fb
from tests.learners import Mean
print(fb.BaggingRegressor(Mean()).fit([[0], [1]], [0, 3], counts=[[2, 1]]).predict([[5]]))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=request.config.rootpath)
    assert printed.strip() == b"[1.]"


def test_a_fitted_learner_starts_afresh():
    learner = LinearRegression().fit(X[:, :2], Y)
    assert fb.BaggingRegressor(learner, 2).fit(X, Y).estimators_[0].n_features_in_ == 5


class CountOfDurations:
    def fit(self, X, y):
        cells = X.to_pandas().to_numpy(object)[0] if isinstance(X, pa.Table) else X[0]
        self.count = sum(isinstance(cell, datetime.timedelta | np.timedelta64) for cell in cells)

    def predict(self, X):
        return np.full(len(X), self.count)


def test_a_column_drawn_twice_beside_one_of_another_kind():
    X = pa.table({"wait": np.arange(9).astype("m8[us]"), "a": np.ones(9), "b": np.ones(9)})
    model = fb.BaggingRegressor(CountOfDurations(), 12, bootstrap_features=True, random_state=0)
    counts = model.fit(X, np.arange(9.0)).predict_members(X)[:, 0]
    assert_array_equal(counts, [sum(features == 0) for features in model.estimators_features_])


class CountOfGaps:
    def fit(self, X, y):
        return self

    def predict(self, X):
        return pd.isna(X.to_pandas() if isinstance(X, pa.Table) else X).sum(axis=1)


@pytest.mark.parametrize("labels", [["a", None, "b"], [None, None, None]])
def test_the_gaps_in_an_arrow_dictionary_stay_gaps(labels):
    column = pa.array(labels, pa.string()).dictionary_encode()
    X = pa.table({"one": column, "other": column})
    model = fb.BaggingRegressor(CountOfGaps(), 12, bootstrap_features=True, random_state=0).fit(X, [0, 1, 2])
    assert_array_equal(model.predict(X), [2 * (label is None) for label in labels])
