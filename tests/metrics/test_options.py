"""Metrics with a positive label, an average or a threshold; several classes; and scikit-learn's functions."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn import metrics
from sklearn.naive_bayes import GaussianNB

import fastbag as fb

N = 150
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 3))
CLASSES = np.array(["a", "b", "c"])
Y = CLASSES[(X + RNG.normal(size=X.shape)).argmax(axis=1)]
SHARES = special.softmax(X, axis=1)
GUESSES, TWO = CLASSES[X.argmax(axis=1)], np.where(Y == "a", "a", "b")
WEIGHTS, COUNTS = RNG.uniform(0.5, 2, N), fb.counts(N, 4, random_state=0)


def specificity(y, guesses, average, sample_weight):
    tables = metrics.multilabel_confusion_matrix(y, guesses, sample_weight=sample_weight)
    right, negatives = tables[:, 0, 0], tables[:, 0].sum(axis=1)
    weights = {"macro": None, "weighted": tables[:, 1].sum(axis=1), "micro": negatives}[average]
    return np.average(right / negatives, weights=weights)


def of_class(function, label, predict):
    return lambda y, given, sample_weight: function(y == label, predict(given), sample_weight=sample_weight)


OF_LABELS = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
    "specificity": specificity,
}
OF_SCORES = {
    "auc": partial(metrics.roc_auc_score, multi_class="ovr"),
    "average_precision": metrics.average_precision_score,
}
# The metric, whether it takes probabilities, and its oracle.
CASES = [
    *(
        (fb.metric(name, average=average), name in OF_SCORES, partial(function, average=average))
        for name, function in (OF_LABELS | OF_SCORES).items()
        for average in ("macro", "weighted", "micro")
    ),
    ("mcc", False, metrics.matthews_corrcoef),
    ("kappa", False, metrics.cohen_kappa_score),
    ("balanced_accuracy", False, metrics.balanced_accuracy_score),
    ("brier", True, metrics.brier_score_loss),
    ("log_loss", True, metrics.log_loss),
    (fb.metric("recall", pos_label="b"), False, of_class(metrics.recall_score, "b", lambda g: g == "b")),
    (fb.metric("accuracy", pos_label="b"), False, of_class(metrics.accuracy_score, "b", lambda g: g == "b")),
    (fb.metric("auc", pos_label="a"), True, of_class(metrics.roc_auc_score, "a", lambda p: p[:, 0])),
    (fb.metric("brier", pos_label="c"), True, of_class(metrics.brier_score_loss, "c", lambda p: p[:, 2])),
    *(
        (
            fb.metric(name, pos_label="b", threshold=0.3),
            True,
            of_class(function, "b", lambda p: p[:, 1] >= 0.3),
        )
        for name, function in [("mcc", metrics.matthews_corrcoef), ("zero_one", metrics.zero_one_loss)]
    ),
]


def replicates(data, statistic, **options):
    result = fb.bootstrap(data, statistic, **({"counts": COUNTS} | options))
    return np.append(result.estimate, result.bootstrap_distribution)


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "is_soft", "oracle"), CASES, ids=[repr(case[0]) for case in CASES])
def test_three_classes_as_a_statistic_and_as_a_loss(metric, is_soft, oracle):
    given = SHARES if is_soft else GUESSES
    expected = [oracle(Y, given, sample_weight=counts * WEIGHTS) for counts in (1, *COUNTS)]
    assert_allclose(replicates((Y, given), metric, sample_weight=WEIGHTS), expected)

    model = GaussianNB().fit(X, Y, WEIGHTS)
    given = model.predict_proba(X) if is_soft else model.predict(X)
    e = fb.prediction_error(model, X, Y, loss=metric, counts=COUNTS, sample_weight=WEIGHTS)
    assert e.apparent == pytest.approx(oracle(Y, given, sample_weight=WEIGHTS))
    rows, others = np.divmod(np.arange(N * N), N)
    is_shuffled = "micro" in repr(metric) and is_soft
    chance = oracle(Y[rows], given[others], sample_weight=WEIGHTS[rows] * WEIGHTS[others])
    assert e.no_information == pytest.approx(chance, abs=0.03 if is_shuffled else 1e-9)
    assert e.confidence_interval.low < e.estimate < e.confidence_interval.high


@pytest.mark.parametrize("groups", [None, np.arange(2000) // 4])
def test_many_classes(groups):
    rng = np.random.default_rng(1)
    y, weights = rng.integers(50, size=2000), rng.uniform(1, 2, 2000)
    guesses = np.where(rng.random(2000) < 0.6, y, rng.integers(50, size=2000))
    counts = fb.counts(2000, 3, groups=groups, random_state=0)
    for metric, oracle in [
        (fb.metric("f1", average="macro"), partial(metrics.f1_score, average="macro")),
        ("mcc", metrics.matthews_corrcoef),
    ]:
        found = replicates((y, guesses), metric, counts=counts, groups=groups, sample_weight=weights)
        assert_allclose(found, [oracle(y, guesses, sample_weight=each * weights) for each in (1, *counts)])
    few, more = (replicates((y, guesses), "mcc", counts=counts[:n], groups=groups) for n in (1, 3))
    assert_array_equal(few, more[:2])


def test_a_score_is_that_of_the_positive_class():
    both = np.c_[SHARES[:, 0], 1 - SHARES[:, 0]]
    metric, expected = fb.metric("recall", pos_label="a", threshold=0.4), np.mean(both[TWO == "a", 0] >= 0.4)
    assert replicates((TWO, both), metric)[0] == replicates((TWO, both[:, 0]), metric)[0] == expected
    assert replicates((TWO, both), fb.metric("specificity", pos_label="b", threshold=0.6))[0] == expected
    assert replicates((TWO, 1.0 * (TWO == "b")), fb.metric("accuracy", threshold=1))[0] == 1


def test_columns_that_are_named_after_the_classes_are_read_by_name():
    frame = pd.DataFrame(SHARES, columns=CLASSES)[["c", "a", "b"]]
    assert_array_equal(replicates((Y, frame), "log_loss"), replicates((Y, SHARES), "log_loss"))


def test_probabilities_with_gaps_lose_whole_rows():
    gapped = SHARES.copy()
    gapped[:5, 0], gapped[5:9] = np.nan, np.nan
    found = fb.bootstrap((Y, gapped), "log_loss", nan_policy="omit", n_resamples=99).estimate
    assert found == pytest.approx(metrics.log_loss(Y[9:], SHARES[9:]))


ONE_TWO, GUESSED_ONE_TWO = 1 + (Y == "a"), 1 + (GUESSES == "a")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "data", "is_compiled"),
    [
        (metrics.f1_score, (ONE_TWO, GUESSED_ONE_TWO), True),
        (partial(metrics.precision_score, pos_label=2), (ONE_TWO, GUESSED_ONE_TWO), True),
        (metrics.average_precision_score, (ONE_TWO, X[:, 0]), True),
        (metrics.roc_auc_score, (ONE_TWO, X[:, 0]), True),
        (metrics.brier_score_loss, (ONE_TWO, SHARES[:, 0]), True),
        (metrics.log_loss, (Y, SHARES), True),
        (partial(metrics.roc_auc_score, multi_class="ovr"), (Y, SHARES), True),
        (
            partial(metrics.f1_score, average="macro"),
            (np.append("rare", Y[1:]), np.append("rare", GUESSES[1:])),
            True,
        ),
        (
            partial(metrics.precision_score, average="macro", zero_division=0),
            (np.append("d", Y[1:]), GUESSES),
            True,
        ),
        (metrics.matthews_corrcoef, (Y, GUESSES), True),
        (metrics.root_mean_squared_error, (X[:, 0], X[:, 1]), True),
        (metrics.average_precision_score, (Y, SHARES), False),
        (partial(metrics.roc_auc_score, multi_class="ovo"), (Y, SHARES), False),
        (partial(metrics.cohen_kappa_score, weights="linear"), (Y, GUESSES), False),
        (metrics.accuracy_score, (X > 0, X > 0.3), False),
    ],
)
def test_scikit_learns_functions_keep_their_answers(function, data, is_compiled):
    result = fb.bootstrap(data, function, paired=True, counts=COUNTS, method="percentile")
    expected = [function(*(each.repeat(counts, axis=0) for each in data)) for counts in (1, *COUNTS)]
    assert_allclose([result.estimate, *result.bootstrap_distribution], expected)
    assert result._replicates.plan.terms[0].is_users != is_compiled


@pytest.mark.parametrize("statistic", ["precision", "mcc", metrics.precision_score])
def test_a_class_that_is_never_predicted_is_counted_and_named(statistic):
    y, counts = np.arange(N) % 2, fb.counts(N, 200, random_state=0)
    with pytest.warns(fb.UndefinedReplicatesWarning, match="never predicted"):
        result = fb.bootstrap((y, 1 * (np.arange(N) < 2)), statistic, counts=counts)
    assert result.n_undefined == (counts[:, :2].sum(axis=1) == 0).sum() > 0
    with pytest.raises(ValueError, match=r"on the data itself.*never predicted"):
        fb.bootstrap((y, 0 * y), statistic)
    with pytest.raises(ValueError, match="never predicted"):
        fb.prediction_error(fb.DecisionTreeClassifier(max_depth=0), X, Y == "a", loss=statistic)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("f2", {}, ValueError, "name must be one of"),
        ("f1", {"average": "samples"}, ValueError, "average must be one of"),
        ("f1", {"average": "macro", "pos_label": 1}, ValueError, "not both"),
        ("f1", {"threshold": "half"}, TypeError, "threshold must be a number"),
        ("f1", {"threshold": np.nan}, ValueError, "threshold must be finite"),
        ("f1", {"pos_label": [1]}, TypeError, "one label"),
        ("mcc", {"average": "macro"}, ValueError, "takes no average"),
        ("auc", {"threshold": 0.5}, ValueError, "takes no threshold"),
        ("rmse", {"pos_label": 1}, ValueError, "takes no pos_label"),
    ],
)
def test_options_without_a_meaning_are_refused(name, options, error, message):
    with pytest.raises(error, match=message):
        fb.metric(name, **options)


@pytest.mark.parametrize(
    ("data", "statistic", "message"),
    [
        ((Y, GUESSES), "f1", "pos_label or average"),
        ((Y, SHARES), "auc", "pos_label or average"),
        ((Y, GUESSES), fb.metric("f1", pos_label="z"), "The classes are 'a', 'b', 'c'"),
        ((TWO, SHARES), "log_loss", "2 classes, and y_score has 3 columns"),
        ((Y, SHARES / 2), "brier", "do not add up to 1"),
        ((TWO == "a", SHARES[:, 0]), "recall", "threshold=0.5"),
        ((np.arange(N), X[:, 0]), "mape", "0 in 1 rows"),
    ],
)
def test_data_that_does_not_suit_is_refused(data, statistic, message):
    with pytest.raises(ValueError, match=message):
        fb.bootstrap(data, statistic)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_the_weights_does_not_matter(scale):
    assert_allclose(*(replicates((Y, GUESSES), "mcc", sample_weight=WEIGHTS * each) for each in (1, scale)))


def test_a_model_with_such_a_loss_is_fitted_saved_and_inspected(tmp_path):
    metric = fb.metric("f1", pos_label=CLASSES[0], threshold=0.4)
    forest = fb.RandomForestClassifier("auto", max_depth=2, loss=metric, random_state=0).fit(X, Y)
    forest.save(tmp_path / "forest")
    for copy in fb.load(tmp_path / "forest"), pickle.loads(pickle.dumps(forest)):
        assert repr(copy.loss) == "metric('f1', pos_label='a', threshold=0.4)"
        assert_array_equal(copy.fit(X, Y).predict_proba(X), forest.predict_proba(X))
    assert forest.oob_permutation_importance(X, Y, loss=metric).importances.mean(axis=1).argmax() == 0


def test_tuning_takes_the_calibration_slope_that_is_nearest_to_one():
    grid = {"var_smoothing": [1e-9, 3, 30]}
    tuning = fb.tune(GaussianNB(), grid, X, TWO, loss="calibration_slope", n_resamples=10, random_state=0)
    assert tuning.errors.argmax() == 2
    assert tuning.best_params == {"var_smoothing": 1e-9}


@pytest.mark.parametrize(
    ("metric", "is_soft", "oracle"), CASES[::3], ids=[repr(case[0]) for case in CASES[::3]]
)
def test_each_segment_has_the_metric_of_its_rows(metric, is_soft, oracle):
    given, by = SHARES if is_soft else GUESSES, np.arange(N) % 2
    result = fb.bootstrap((Y, given), metric, by=by, counts=COUNTS)
    expected = [
        [oracle(Y[by == k], given[by == k], sample_weight=c[by == k]) for c in COUNTS] for k in (0, 1)
    ]
    assert_allclose(result.bootstrap_distribution, expected)


def test_a_segment_or_an_arm_of_one_class_keeps_the_positive_class_of_the_rest():
    by = (ONE_TWO == 1) & (np.arange(N) < 30)
    with pytest.warns(fb.UndefinedReplicatesWarning, match="a class has no rows"):
        found = fb.bootstrap((ONE_TWO, X[:, 0]), "average_precision", by=by, counts=COUNTS).estimate
    assert_allclose(found, [metrics.average_precision_score(ONE_TWO[~by] == 2, X[~by, 0]), np.nan])
    arms = (ONE_TWO, SHARES[:, 0]), (ONE_TWO[by], SHARES[by, 0])
    expected = [np.mean(((y == 2) - chances) ** 2) for y, chances in arms]
    assert fb.compare(*arms, "brier", n_resamples=99).estimate == pytest.approx(expected[0] - expected[1])


@pytest.mark.parametrize("statistic", ["accuracy", "mcc", metrics.accuracy_score])
def test_classes_that_are_spelled_in_two_ways_are_refused(statistic):
    for by in None, TWO:
        with pytest.raises(ValueError, match="y_pred has none of those: it has 'A', 'B', 'C'"):
            fb.bootstrap((Y, np.char.upper(GUESSES)), statistic, by=by)


def test_a_segment_may_have_no_class_in_common():
    y, guesses, by = [0, 1] * 20 + [2] * 20, [2] * 20 + [0, 1] * 10 + [2] * 20, [0] * 20 + [1] * 40
    assert_array_equal(fb.bootstrap((y, guesses), "accuracy", by=by, n_resamples=99).estimate, [0, 1])


def test_a_metric_with_options_as_oob_score(tmp_path):
    recall = fb.metric("recall", pos_label="a", threshold=0.3)
    fb.RandomForestClassifier(25, oob_score=recall, random_state=0).fit(X, Y).save(tmp_path / "model")
    forest = fb.load(tmp_path / "model")
    assert forest.oob_score == recall
    assert forest.oob_score_ == metrics.recall_score(Y == "a", forest.oob_decision_function_[:, 0] >= 0.3)
    with pytest.warns(RuntimeWarning, match="oob_score_ is NaN.*never predicted"):
        forest.set_params(oob_score=fb.metric("precision", pos_label="a", threshold=2)).fit(X, Y)
    with pytest.raises(ValueError, match="oob_score='mse' does not suit a classifier"):
        forest.set_params(oob_score="mse").fit(X, Y)
