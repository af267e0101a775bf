"""Every name of every metric, in every call that takes one, against scikit-learn's function."""

import inspect
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn import metrics
from sklearn.base import clone

import fastbag as fb
from fastbag.inputs.training import Training
from fastbag.metrics import formulas, registry
from fastbag.metrics.choosing import choose_metric, score_rows
from fastbag.metrics.losses import Loss
from fastbag.metrics.scores import SumsScore
from fastbag.statistics.builtin.metrics import MetricStatistic

N = 80
RNG = np.random.default_rng(0)
X, X_TEST = RNG.normal(size=(2, N, 2))
Y, Y_TEST = (x[:, 0] + RNG.normal(size=N) for x in (X, X_TEST))
WEIGHTS, COUNTS = RNG.uniform(0.5, 2, N), fb.counts(N, 4, random_state=0)


def specificity_score(y, predicted, sample_weight):
    return metrics.recall_score(~y, ~predicted, sample_weight=sample_weight)


def calibrate(y, probabilities, sample_weight, is_slope):
    """By SciPy's root finder on the score equations."""
    odds, weights = (
        special.logit(probabilities.clip(2**-52, 1 - 2**-52)),
        1 if sample_weight is None else sample_weight,
    )

    def scores(guess):
        residuals = weights * (y - special.expit(guess[0] + (guess[1] if is_slope else 1) * odds))
        return residuals.mean(), (residuals * odds).mean() if is_slope else guess[1]

    return optimize.root(scores, [0, 0], tol=1e-13).x[1 * is_slope]


def slope_score(y, probabilities, sample_weight):
    return calibrate(y, probabilities, sample_weight, True)


def intercept_score(y, probabilities, sample_weight):
    return calibrate(y, probabilities, sample_weight, False)


# What each takes as y_pred, scikit-learn's function, and its names with the main one first.
TABLE = [
    ("values", metrics.mean_squared_error, "squared", "mse", "squared_error"),
    ("values", metrics.mean_absolute_error, "absolute", "mae", "absolute_error"),
    ("values", metrics.root_mean_squared_error, "rmse"),
    ("values", metrics.mean_absolute_percentage_error, "mape"),
    ("values", metrics.mean_pinball_loss, "pinball"),
    ("values", metrics.mean_poisson_deviance, "poisson"),
    ("values", metrics.r2_score, "r2"),
    ("labels", metrics.zero_one_loss, "zero_one", "0-1"),
    ("labels", metrics.accuracy_score, "accuracy"),
    ("labels", metrics.f1_score, "f1"),
    ("labels", metrics.precision_score, "precision"),
    ("labels", metrics.recall_score, "recall", "sensitivity"),
    ("labels", specificity_score, "specificity"),
    ("labels", metrics.balanced_accuracy_score, "balanced_accuracy"),
    ("labels", metrics.matthews_corrcoef, "mcc"),
    ("labels", metrics.cohen_kappa_score, "kappa"),
    ("probabilities", metrics.log_loss, "log", "log_loss"),
    ("probabilities", metrics.brier_score_loss, "brier"),
    ("probabilities", metrics.roc_auc_score, "auc", "roc_auc"),
    ("probabilities", metrics.average_precision_score, "average_precision"),
    ("probabilities", slope_score, "calibration_slope"),
    ("probabilities", intercept_score, "calibration_intercept"),
]
# scikit-learn takes 1 for the positive label, which here is the lesser of two, or is absent.
LABELS = [(1, 2), ("no", "yes")]


class Case:
    """One metric, on a task that suits it."""

    def __init__(self, takes, function, name, labels=LABELS[0]):
        self.takes, self.function, self.name = takes, function, name
        self.is_score = function.__name__.endswith(("_score", "_corrcoef"))
        self.is_scikit_learns = function.__module__.startswith("sklearn")
        self.perfect = 1 * (self.is_score and name != "calibration_intercept")
        if takes == "values":
            self.y, self.y_test, kind = Y, Y_TEST, "Regressor"
            if name == "poisson":
                self.y, self.y_test = np.exp([Y, Y_TEST])
        else:
            self.y, self.y_test = (np.take(labels, 1 * (y > 0.3)) for y in (Y, Y_TEST))
            self.positive, kind = labels[1], "Classifier"
            if takes == "labels" and isinstance(self.positive, str):  # The alphabet may not choose it.
                self.y, self.y_test = (pd.Categorical(y, labels, ordered=True) for y in (self.y, self.y_test))
        self.tree = getattr(fb, f"DecisionTree{kind}")(max_depth=2, min_samples_leaf=20, random_state=0)
        self.forest = getattr(fb, f"RandomForest{kind}")(
            25, min_samples_leaf=15, oob_score=True, random_state=0
        )

    def predict(self, model, rows=X):
        return model.predict_proba(rows)[:, 1] if self.takes == "probabilities" else model.predict(rows)

    def predict_out_of_bag(self, forest):
        if self.takes == "values":
            return forest.oob_prediction_
        shares = forest.oob_decision_function_
        return shares[:, 1] if self.takes == "probabilities" else forest.classes_[shares.argmax(axis=1)]

    def expected(self, y, predicted, weights=None):
        if self.takes != "values":
            y, predicted = (
                y == self.positive,
                predicted == self.positive if self.takes == "labels" else predicted,
            )
        return self.function(y, predicted, sample_weight=weights)


CASES = [
    pytest.param(Case(takes, function, name, labels), id=f"{name}-{labels[1]}")
    for takes, function, *names in TABLE
    for name in names
    for labels in LABELS[: 1 if takes == "values" else None]
]


def test_the_table_holds_the_whole_registry():
    listed = [(f.__name__ if hasattr(metrics, f.__name__) else None, *names) for _, f, *names in TABLE]
    listed.append((None, "c_index"))  # It takes censored times, and is tested with the survival forest.
    assert listed == [(each.sklearn_name, each.name, *each.aliases) for each in registry.METRICS]
    assert len(registry.BY_NAME) == sum(len(row) - 1 for row in listed)


def check_bootstrap(case, statistic):
    predicted = case.predict(clone(case.tree).fit(X_TEST, case.y_test))
    result = fb.bootstrap((case.y, predicted), statistic, counts=COUNTS, sample_weight=WEIGHTS)
    expected = [case.expected(case.y, predicted, counts * WEIGHTS) for counts in (1, *COUNTS)]
    assert_allclose([result.estimate, *result.bootstrap_distribution], expected)
    assert result.names == (case.name,)


def check_prediction_error(case, loss):
    e = fb.prediction_error(case.tree, X, case.y, loss=loss, counts=COUNTS, sample_weight=WEIGHTS)
    whole, *others = (
        case.predict(clone(case.tree).fit(X, case.y, WEIGHTS, counts=bag)) for bag in (None, *COUNTS)
    )
    optimisms = [
        case.expected(case.y, own, WEIGHTS) - case.expected(case.y, own, bag * WEIGHTS)
        for own, bag in zip(others, COUNTS, strict=True)
    ]
    expected = [case.expected(case.y, whole, WEIGHTS), np.mean(optimisms)]
    assert_allclose([e.apparent, e.optimism], expected, atol=1e-9)
    return e, case.expected(case.y.repeat(N), np.tile(whole, N), np.outer(WEIGHTS, WEIGHTS).ravel())


@pytest.mark.parametrize("case", CASES)
def test_bootstrap_and_compare(case):
    check_bootstrap(case, case.name)
    arms = [(case.y, case.predict(clone(each).fit(X, case.y))) for each in (case.forest, case.tree)]
    difference = fb.compare(*arms, case.name, paired=True, counts=COUNTS).estimate
    assert difference == pytest.approx(case.expected(*arms[0]) - case.expected(*arms[1]))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_prediction_error_by_name_and_by_function(case):
    function = case.function
    if "pos_label" in inspect.signature(function).parameters and 1 in case.y.tolist():
        function = partial(function, pos_label=2)
    for loss in [case.name, function][: 1 + case.is_scikit_learns]:
        e, over_all_pairs = check_prediction_error(case, loss)
        assert e.no_information == pytest.approx(over_all_pairs, abs=1e-9)
        assert e.loss.partition("(")[0] == registry.BY_NAME[case.name].name


@pytest.mark.parametrize("case", CASES)
def test_oob_score(case):
    forest = clone(case.forest).set_params(oob_score=case.name).fit(X, case.y, WEIGHTS)
    assert forest.oob_score_ == pytest.approx(case.expected(case.y, case.predict_out_of_bag(forest), WEIGHTS))


@pytest.mark.parametrize("case", CASES)
def test_cross_validation(case):
    folds, tree = np.arange(N) % 2, clone(case.tree).set_params(min_samples_leaf=14)
    expected = [
        case.expected(case.y[held], case.predict(clone(tree).fit(X[~held], case.y[~held]), X[held]))
        for held in (folds == 0, folds == 1)
    ]
    assert_allclose(
        fb.cross_validate_error(tree, X, case.y, folds=folds, loss=case.name).fold_errors, expected
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_tuning_and_seeds(case):
    forests = [clone(case.forest).set_params(min_samples_leaf=size).fit(X, case.y) for size in (15, 8)]
    expected = np.array([case.expected(case.y, case.predict_out_of_bag(each)) for each in forests])
    tuning = fb.tune(case.forest, {"min_samples_leaf": [15, 8]}, X, case.y, loss=case.name)
    assert_allclose(tuning.errors, expected)
    assert tuning.best_error == pytest.approx(expected[abs(expected - case.perfect).argmin()])
    assert fb.seed_stability(case.forest, X, case.y, 2, loss=case.name).errors[0] == pytest.approx(
        expected[0]
    )


@pytest.mark.parametrize("case", CASES)
def test_baselines_take_the_losses_of_each_row(case):
    call = partial(fb.compare_baselines, case.tree, X, case.y, X_TEST, case.y_test, n_resamples=9)
    if case.is_score or case.name == "rmse":
        with pytest.raises(ValueError, match="loss for each row"):
            call(loss=case.name)
    else:
        predicted = case.predict(clone(case.tree).fit(X, case.y), X_TEST)
        assert call(loss=case.name).errors["model"] == pytest.approx(case.expected(case.y_test, predicted))


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [each for each in CASES if not each.id.endswith("-yes") and "calib" not in each.id]
)
def test_importance_is_that_by_scikit_learns_function(case):
    forest = clone(case.forest).set_params(n_estimators=4, max_features=None, oob_score=False).fit(X, case.y)
    response = "predict_proba" if case.takes == "probabilities" else "predict"
    by_function = forest.oob_permutation_importance(
        X, case.y, loss=lambda y, predicted: case.expected(y, predicted), response=response
    )
    assert by_function.importances.any()
    named = forest.oob_permutation_importance(X, case.y, loss=case.name)
    assert_allclose(named.importances, by_function.importances, atol=1e-12)


@pytest.mark.parametrize(
    ("case", "error"),
    [
        (Case("values", metrics.r2_score, "r2"), "squared"),
        (Case("labels", metrics.accuracy_score, "accuracy"), "zero_one"),
    ],
)
def test_an_estimators_own_scores(case, error):
    forest = clone(case.forest).fit(X, case.y)

    def estimate(name, predicted):
        return fb.bootstrap((case.y, predicted), name, counts=COUNTS).estimate

    out_of_bag = case.predict_out_of_bag(forest)
    assert_allclose(
        [forest.score(X, case.y), forest.oob_score_, forest.oob_error_],
        [
            estimate(case.name, forest.predict(X)),
            estimate(case.name, out_of_bag),
            estimate(error, out_of_bag),
        ],
    )


@pytest.mark.parametrize(
    ("actual", "predicted"), [(Y, X[:, 0]), (X, X + X_TEST), (np.ones(N), np.ones(N)), (np.ones(N), Y)]
)
def test_r_squared_of_several_outputs_and_of_a_constant(actual, predicted):
    expected = metrics.r2_score(actual, predicted, sample_weight=WEIGHTS)
    assert formulas.r_squared(actual, predicted, WEIGHTS) == pytest.approx(expected)


@pytest.mark.parametrize("function", [metrics.accuracy_score, metrics.zero_one_loss])
def test_a_row_of_several_outputs_is_right_only_if_all_are(function):
    y, predicted = 1 * (X > 0), 1 * (X + X_TEST > 0)
    training = Training.read(X, y, None, classify=True)
    outputs = np.eye(2)[predicted].reshape(N, 4)
    found = score_rows(choose_metric(function, "predict", training), training, np.arange(N), outputs)
    assert found == pytest.approx(function(y, predicted))


@pytest.mark.parametrize(
    ("entry", "case"),
    [
        (
            Loss("new", "new", lambda y, p: abs(1 - p / y), for_classes=False),
            Case("values", metrics.mean_absolute_percentage_error, "new"),
        ),
        (
            SumsScore("new", "new", lambda y, p: (1.0 * (y & p), 1.0 * y), np.divide, is_binary=True),
            Case("labels", metrics.recall_score, "new"),
        ),
    ],
)
def test_an_entry_needs_only_a_formula(entry, case, monkeypatch):
    monkeypatch.setitem(registry.BY_NAME, "new", entry)
    check_bootstrap(case, MetricStatistic.of("new", entry))
    e, over_all_pairs = check_prediction_error(case, "new")
    assert e.no_information == pytest.approx(over_all_pairs, rel=0.1)


@pytest.mark.parametrize("call", [fb.bootstrap, fb.compare, fb.prediction_error, fb.tune])
def test_docstrings_list_every_metric(call):
    assert [name for name in registry.BY_NAME if f'"{name}"' not in inspect.getdoc(call)] == []
