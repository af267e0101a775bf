"""A class of a few rows in a hundred."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, metrics
from sklearn.linear_model import LogisticRegression

import fastbag as fb


def rare(n_rows, seed=0):
    """3% are positive, and only the first of ten features tells which."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 10))
    return X, rng.random(n_rows) < 1 / (1 + np.exp(4 - X[:, 0]))


X, Y = rare(4000)
X_TEST, Y_TEST = rare(20_000, 1)


def test_the_informative_feature_is_the_most_important():
    forest = fb.RandomForestClassifier(min_samples_leaf=20, random_state=0).fit(X, Y)
    result = forest.oob_permutation_importance(X, Y)
    assert result.importances_mean[0] - result.importances_mean[1:].max() > 8 * result.standard_error.max()
    assert forest.oob_permutation_importance(X, Y, loss="auc").ranking[0] == 0


def test_tuning_tells_candidates_apart():
    forest, grid = fb.RandomForestClassifier(40, min_samples_leaf=50), {"max_depth": [0, 3]}
    assert np.ptp(fb.tune(forest, grid, X, Y, loss="zero_one", random_state=0).errors) == 0
    tuned = fb.tune(forest, grid, X, Y, random_state=0)
    assert tuned.best_params == {"max_depth": 3}
    assert tuned.best_error == pytest.approx(
        metrics.brier_score_loss(Y, tuned.best_estimator.oob_decision_function_[:, 1])
    )


def test_auto_goes_on_while_the_probabilities_improve():
    forest = fb.RandomForestClassifier("auto", random_state=0)
    assert forest.set_params(loss="zero_one").fit(X, Y).n_estimators_ == 50
    size = forest.set_params(loss=None).fit(X, Y).n_estimators_
    assert 50 < size <= 600
    assert forest.set_params(n_jobs=1).fit(X, Y).n_estimators_ == size
    warm = fb.RandomForestClassifier(60, warm_start=True, oob_score=True, random_state=0).fit(X, Y)
    assert_array_equal(warm.set_params(n_estimators="auto").fit(X, Y).oob_curve_, forest.oob_curve_)


@pytest.mark.slow
@pytest.mark.parametrize("leaf", [10, 25])
def test_class_weights_raise_recall_as_far_as_scikit_learns(leaf):
    settings = {"n_estimators": 60, "min_samples_leaf": leaf, "class_weight": "balanced", "random_state": 0}
    own, theirs = (
        each.RandomForestClassifier(**settings).fit(X, Y).predict_proba(X_TEST)[:, 1]
        for each in (fb, ensemble)
    )
    assert (own[Y_TEST] > 0.5).mean() == pytest.approx((theirs[Y_TEST] > 0.5).mean(), abs=0.1)
    assert metrics.roc_auc_score(Y_TEST, own) > metrics.roc_auc_score(Y_TEST, theirs) - 0.015


def test_class_weights_are_shared_between_draws_and_leaves():
    forest = fb.RandomForestClassifier(200, max_depth=0, class_weight="balanced", random_state=0).fit(X, Y)
    counts = forest.inbag_counts()
    assert_allclose([counts[:, Y].mean(), counts[:, ~Y].mean()], [2, 0.43], rtol=0.03)
    assert_allclose(forest.predict_proba(X[:1]), 0.5, atol=0.01)
    forest.fit(X, Y, np.exp(X[:, 0]))
    assert_array_equal(forest.inbag_counts(), counts)
    assert_allclose(forest.predict_proba(X[:1]), 0.5, atol=0.01)


def test_class_weights_draw_whole_groups():
    groups = np.arange(4000) // 4
    forest = fb.RandomForestClassifier(200, max_depth=0, class_weight="balanced", random_state=0)
    counts = forest.fit(X, Y, groups=groups).inbag_counts()
    assert_array_equal(counts, counts[:, ::4].repeat(4, axis=1))
    assert 2 * counts[:, ~Y].mean() < counts[:, Y].mean() < 2
    assert_allclose(forest.predict_proba(X[:1]), 0.5, atol=0.01)


def test_equal_class_weights_change_nothing():
    forest = fb.RandomForestClassifier(5, min_samples_leaf=5, random_state=0)
    expected = forest.fit(X, Y).predict_proba(X)
    assert_allclose(forest.set_params(class_weight={False: 2, True: 2}).fit(X, Y).predict_proba(X), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [fb.RandomForestClassifier(), fb.BaggingClassifier(LogisticRegression(), 20)]
)
def test_balanced_bags_hold_each_class_equally(model):
    model.set_params(scheme=fb.Balanced(), oob_score=True, random_state=0).fit(X, Y)
    assert_array_equal(
        model.inbag_counts(),
        fb.counts(4000, model.n_estimators, scheme=fb.Balanced(), strata=Y, random_state=0),
    )
    assert metrics.balanced_accuracy_score(Y_TEST, model.predict(X_TEST)) > 0.63


def test_balanced_sizes_by_label_survive_saving(tmp_path):
    labels = np.where(Y, "bad", "good")
    forest = fb.RandomForestClassifier(5, scheme=fb.Balanced({"bad": 30, "good": 90}), warm_start=True)
    forest.fit(X, labels).save(tmp_path / "model")
    counts = fb.load(tmp_path / "model").set_params(n_estimators=8).fit(X, labels).inbag_counts()
    assert_array_equal(counts[:5], forest.inbag_counts())
    assert (set(counts[:, Y].sum(axis=1)), set(counts.sum(axis=1))) == ({30}, {120})


def test_balanced_bags_leak_nothing_out_of_bag():
    forest = fb.RandomForestClassifier(scheme=fb.Balanced(), oob_score=True, random_state=0)
    y = np.arange(4000) % 10 == 0
    assert metrics.roc_auc_score(y, forest.fit(X, y).oob_decision_function_[:, 1]) == pytest.approx(
        0.5, abs=0.05
    )


def test_draw_weights_that_would_do_nothing_are_refused():
    with pytest.raises(ValueError, match="Balanced"):
        fb.RandomForestClassifier().fit(X, Y, strata=Y, draw_weight=np.where(Y, 30, 1))
