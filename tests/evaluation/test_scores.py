"""Scores of a whole sample, scikit-learn's metrics, and the figure that is recommended."""

import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import fastbag as fb
from fastbag.metrics import no_information

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
Y = X[:, 0] + RNG.normal(0, 0.7, 60)
TWO, THREE = 1 + (Y > 0), np.digitize(Y, [-0.5, 0.5])
WEIGHTS, COUNTS = RNG.uniform(0.5, 2, 60), fb.counts(60, 6, random_state=0)
SCORES = {
    "auc": metrics.roc_auc_score,
    "average_precision": functools.partial(metrics.average_precision_score, pos_label=2),
    "accuracy": metrics.accuracy_score,
    "f1": functools.partial(metrics.f1_score, pos_label=2),
    "r2": metrics.r2_score,
}


def figures(loss, model=None, y=TWO, **options):
    e = fb.prediction_error(model or GaussianNB(), X, y, loss=loss, counts=COUNTS, **options)
    return e.apparent, e.optimism, e.loo_bootstrap, e.no_information, e.point632plus, e.estimate


@pytest.mark.parametrize("name", SCORES)
def test_every_figure_against_its_definition(name):
    (model, y), score = (LinearRegression(), Y) if name == "r2" else (GaussianNB(), TWO), SCORES[name]

    def predicted(bag):
        rows = np.arange(60).repeat(bag)
        fitted = clone(model).fit(X[rows], y[rows], WEIGHTS[rows])
        return fitted.predict_proba(X)[:, 1] if name in ("auc", "average_precision") else fitted.predict(X)

    whole = predicted(np.ones(60, int))
    apparent = score(y, whole, sample_weight=WEIGHTS)
    err1 = np.mean([score(y[b == 0], predicted(b)[b == 0], sample_weight=WEIGHTS[b == 0]) for b in COUNTS])
    gamma = score(y.repeat(60), np.tile(whole, 60), sample_weight=np.outer(WEIGHTS, WEIGHTS).ravel())
    e = fb.prediction_error(model, X, y, loss=name, counts=COUNTS, sample_weight=WEIGHTS)
    assert_allclose([e.apparent, e.loo_bootstrap, e.no_information], [apparent, err1, gamma])
    assert e.point632 == pytest.approx(0.368 * apparent + 0.632 * err1)
    assert e.point632plus == pytest.approx(1 - fb.point632plus(1 - apparent, 1 - err1, 1 - gamma))


@pytest.mark.parametrize(
    ("name", "function", "scorer"),
    [
        ("auc", metrics.roc_auc_score, "roc_auc"),
        ("average_precision", metrics.average_precision_score, "average_precision"),
        ("f1", metrics.f1_score, "f1"),
        ("log", metrics.log_loss, "neg_log_loss"),
        ("brier", metrics.brier_score_loss, "neg_brier_score"),
        ("squared", metrics.mean_squared_error, "neg_mean_squared_error"),
    ],
)
def test_scikit_learns_function_and_scorer_are_the_named_loss(name, function, scorer):
    problem = (LinearRegression(), Y) if name == "squared" else (None, TWO - 1)
    assert (
        figures(function, *problem)
        == figures(metrics.get_scorer(scorer), *problem)
        == figures(name, *problem)
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["f1", "precision", "recall", "jaccard", "average_precision"])
def test_scikit_learns_function_keeps_its_own_positive_class(name):
    fitted, function = GaussianNB().fit(X, TWO), getattr(metrics, f"{name}_score")
    predicted = fitted.predict_proba(X)[:, 0] if name == "average_precision" else fitted.predict(X)
    expected = metrics.get_scorer(name)(fitted, X, TWO)
    assert expected != function(TWO, predicted, pos_label=2)
    weighted = [functools.partial(function, average="weighted")] * (name == "average_precision")
    for each in function, *weighted:
        assert fb.bootstrap(
            (TWO, predicted), each, paired=True, n_resamples=39, method="basic"
        ).estimate == pytest.approx(expected)
        assert figures(each)[0] == pytest.approx(expected)
    assert figures(metrics.get_scorer(name)) == figures(function)


def test_other_metrics_get_what_they_ask_for():
    shares = GaussianNB().fit(X, TWO).predict_proba(X)
    first = metrics.make_scorer(metrics.average_precision_score, response_method="predict_proba", pos_label=1)
    assert figures(first)[0] == pytest.approx(metrics.average_precision_score(TWO == 1, shares[:, 0]))
    assert figures(metrics.d2_log_loss_score)[0] == pytest.approx(metrics.d2_log_loss_score(TWO, shares))
    for scorer in map(metrics.get_scorer, ["roc_auc_ovr", "f1_macro"]):
        assert figures(scorer, y=THREE)[0] == scorer(GaussianNB().fit(X, THREE), X, THREE)
    with pytest.raises(TypeError, match="make_scorer"):
        figures(lambda estimator, X, y: 0)


def test_a_ranking_takes_the_decision_function_if_there_are_no_probabilities():
    assert figures("auc", SVC())[0] == pytest.approx(metrics.get_scorer("roc_auc")(SVC().fit(X, TWO), X, TWO))


def test_a_function_is_blended_in_its_own_direction():
    tree = fb.DecisionTreeClassifier(random_state=0)
    for right, wrong in [
        (lambda y, p: y == p, lambda y, p: y != p),
        (lambda y, p: np.mean(y == p), lambda y, p: np.mean(y != p)),
    ]:
        score, loss = (figures(each, tree, random_state=0) for each in (right, wrong))
        assert_allclose(score[2:], 1 - np.array(loss[2:]))
        assert score[3] == pytest.approx(0.5, abs=0.03)
        assert score[-1] < 0.368 + 0.632 * score[2]


def test_a_score_of_association_is_chance_on_noise():
    e = fb.prediction_error(
        fb.DecisionTreeClassifier(), X, np.arange(60) % 2, loss=metrics.adjusted_rand_score, counts=COUNTS
    )
    assert (e.apparent, e.estimate) == pytest.approx((1, 0), abs=0.1)


def test_a_deviance_of_counts_with_zeros():
    fitted = PoissonRegressor().fit(X, THREE)
    for metric in metrics.mean_poisson_deviance, functools.partial(metrics.d2_tweedie_score, power=1):
        apparent, _, err1, _, point632plus, _ = figures(metric, fitted, THREE)
        assert apparent == pytest.approx(metric(THREE, fitted.predict(X)))
        assert 0.632 < (point632plus - apparent) / (err1 - apparent) < 1


def test_a_score_that_fails_on_some_rows_left_out_is_undefined_there():
    def recall(y, predicted):
        return int(predicted[y].sum()) / int(y.sum())

    counts = fb.counts(60, 40, random_state=0)
    e = fb.prediction_error(fb.StumpClassifier(), X, np.arange(60) < 3, loss=recall, counts=counts)
    assert f"left out in {counts[:, :3].all(axis=1).sum()} resamples" in " ".join(repr(e).split())
    assert "strata=y" not in repr(e)


@pytest.mark.parametrize("scores", [[1, 2, 3, 4, 5], [1, 1, 2, 3, 3], [1] * 5])
def test_the_excess_of_average_precision_is_its_mean_over_all_orders(scores):
    labels = [np.isin(range(5), rows) for rows in itertools.combinations(range(5), 2)]
    mean = np.mean([metrics.average_precision_score(each, scores) for each in labels])
    assert no_information.excess_precision(1.0 * labels[0], np.array(scores)) == pytest.approx(mean - 0.4)


def test_a_stable_learner_gets_point632plus_and_a_forest_the_figure_out_of_bag():
    stable, forest = (
        fb.prediction_error(model, X, TWO, loss="auc", n_resamples=20, random_state=0)
        for model in (LogisticRegression(), fb.RandomForestClassifier(10))
    )
    assert (stable.recommended, stable.reliability) == ("point632plus", 1)
    assert (forest.recommended, forest.reliability) == ("loo_bootstrap", 0.5)
    assert "Use .632" not in repr(forest)
