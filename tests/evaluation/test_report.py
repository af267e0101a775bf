"""Several losses in one pass."""

import dataclasses
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_equal
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import fastbag as fb

N = 120
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 3))
Y = 1 * (X[:, 0] + RNG.normal(size=N) > 0.3)
COUNTS = fb.counts(N, 12, random_state=0)
LOSSES = [
    "auc",
    "log_loss",
    "calibration_slope",
    "zero_one",
    fb.metric("recall", threshold=0.3),
    metrics.f1_score,
]


class Wary(GaussianNB):
    """Its labels are not its likeliest classes. It counts its fits."""

    n_fits = 0

    def fit(self, X, y):
        Wary.n_fits += 1
        return super().fit(X, y)

    def predict(self, X):
        return 1 * (self.predict_proba(X)[:, 1] > 0.3)


@pytest.mark.parametrize(
    "model",
    [Wary(), fb.StumpClassifier(), fb.RandomForestClassifier(5, max_depth=2, random_state=0)],
    ids=repr,
)
def test_each_result_is_that_of_its_loss_alone(model):
    options = {"n_resamples": 12, "groups": np.arange(N) // 2, "random_state": 0, "n_jobs": 1}
    Wary.n_fits = 0
    report = pickle.loads(pickle.dumps(fb.prediction_error(model, X, Y, loss=LOSSES, **options)))
    assert Wary.n_fits == 13 * isinstance(model, Wary)
    assert tuple(report) == (
        "auc",
        "log_loss",
        "calibration_slope",
        "zero_one",
        "recall(threshold=0.3)",
        "f1_score",
    )
    for loss in LOSSES:
        alone = fb.prediction_error(model, X, Y, loss=loss, **options)
        assert_equal(dataclasses.asdict(report[loss]), dataclasses.asdict(alone))
    assert report["log"] is report["log_loss"]
    assert report["f1"] is report["f1_score"]
    for absent in "brier", "other", 3:
        with pytest.raises(KeyError, match="not one of the losses"):
            report[absent]


def test_the_table_has_the_figures_of_harrells_validation():
    def auc(bag, weights):
        model = clone(GaussianNB()).fit(X.repeat(bag, 0), Y.repeat(bag))
        return metrics.roc_auc_score(Y, model.predict_proba(X)[:, 1], sample_weight=weights)

    apparent, (training, test) = auc(1, None), np.mean([(auc(c, c), auc(c, None)) for c in COUNTS], axis=0)
    expected = [apparent, training, test, test - training, apparent + test - training]
    report = fb.prediction_error(GaussianNB(), pl.DataFrame(X), Y, loss=["auc", "brier"], counts=COUNTS)
    assert repr(report).splitlines()[2].split()[:6] == ["auc", *(f"{each:.3f}" for each in expected)]
    frame = report.to_frame()
    assert_allclose(frame["apparent", "training", "test", "optimism", "optimism_corrected"].row(0), expected)
    assert_equal(
        frame["estimate", "low", "high"].to_numpy().T, [report.estimate, *report.confidence_interval]
    )
    assert report["brier"].to_frame("pandas").loc["brier", "recommended"] == report.recommended[1]


def test_a_dict_names_functions_and_response_is_for_those_alone():
    losses = {"mine": lambda y, p: (y - p) ** 2, "theirs": "brier", "errors": "zero_one"}
    report = fb.prediction_error(GaussianNB(), X, Y, loss=losses, response="predict_proba", counts=COUNTS)
    assert report["mine"].estimate == pytest.approx(report["theirs"].estimate)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": []}, "at least one"),
        ({"loss": ["auc", "auc"]}, "'auc' twice"),
        ({"loss": ["auc", "rmse"]}, "does not suit a classifier"),
        ({"confidence_level": 1}, "confidence_level"),
        ({"loss": ["auc"], "scheme": fb.Bayesian()}, "Bayesian"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fb.prediction_error(GaussianNB(), X, Y, **options)


def test_a_learner_that_memorises_has_a_slope_only_out_of_bag():
    forest, noise = fb.RandomForestClassifier(100, random_state=0), np.arange(N) % 2
    e = fb.prediction_error(
        forest, X, noise, loss="calibration_slope", n_resamples=20, confidence_level=0.999, random_state=0
    )
    assert (np.isnan(e.apparent), e.recommended) == (True, "loo_bootstrap")
    assert e.confidence_interval.low < 0 < e.confidence_interval.high
    assert "separation" in repr(e)


@pytest.mark.slow
def test_a_timid_learner_is_not_said_to_overfit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2))
    y = 2 * x[:, 0] + rng.logistic(size=400) > 0
    report = fb.prediction_error(
        LogisticRegression(C=0.01), x, y, loss=["calibration_slope"], n_resamples=60, random_state=0
    )
    (slope,) = report.results
    assert min(slope.apparent, slope.estimate) > 2
    assert not slope.findings


def test_the_table_has_notes_only_on_what_it_shows():
    tree = fb.DecisionTreeClassifier()
    report = fb.prediction_error(tree, X, Y, loss=["auc", metrics.roc_auc_score], random_state=0)
    assert len(report["auc"].findings) > 1
    (note,) = (line for line in repr(report).splitlines() if line.startswith("- "))
    assert note.startswith("- auc, roc_auc_score: The learner does much better on its own rows")
