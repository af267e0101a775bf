import dataclasses
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import ExtraTreeRegressor

import fastbag as fb
from fastbag.evaluation import learners
from fastbag.metrics import no_information
from fastbag.trees import learner
from tests.learners import Disguised, Mean

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
Y = X[:, 0] + RNG.normal(0, 0.7, 60)
TWO, THREE = (Y > 0).astype(int), np.digitize(Y, [-0.5, 0.5])
WEIGHTS, GROUPS = RNG.uniform(0.5, 2, 60), RNG.integers(25, size=60)
MEAN = fb.DecisionTreeRegressor(max_depth=0)

# For each loss: the method that feeds it, and its value for one target and one row's output.
NAIVE = {
    "squared": ("predict", lambda y, p: (y - p) ** 2),
    "absolute": ("predict", lambda y, p: abs(y - p)),
    "zero_one": ("predict", lambda y, p: float(y != p)),
    "log": ("predict_proba", lambda y, p: -np.log(max(p[y], 2.0**-52))),
    "brier": ("predict_proba", lambda y, p: ((p - np.eye(len(p))[y]) ** 2).sum() / (2 if len(p) == 2 else 1)),
}


def naive_losses(model, y, loss, counts, weights):
    """By resample and row; and for the fit on all rows, by target and prediction."""
    method, of_one = NAIVE[loss]

    def outputs(bag):
        rows = np.arange(len(y)).repeat(bag)
        return getattr(clone(model).fit(X[rows], y[rows], weights[rows]), method)(X)

    whole = outputs(np.ones(len(y), int))
    by_resample = [[of_one(*pair) for pair in zip(y, outputs(bag), strict=True)] for bag in counts]
    return np.array(by_resample), np.array([[of_one(target, p) for p in whole] for target in y])


def figures(e):
    return [value for value in dataclasses.astuple(e) if isinstance(value, float)]


@pytest.mark.parametrize(
    ("loss", "y"),
    [("squared", Y), ("absolute", Y), *((k, y) for k in ("zero_one", "log", "brier") for y in (TWO, THREE))],
)
@pytest.mark.parametrize("design", [{}, {"groups": GROUPS, "scheme": fb.Subsample(0.7)}])
def test_every_figure_against_its_definition(loss, y, design):
    model = LinearRegression() if y is Y else GaussianNB()
    e = fb.prediction_error(
        model, X, y, loss=loss, n_resamples=6, sample_weight=WEIGHTS, random_state=3, **design
    )
    counts = fb.counts(60, 6, random_state=3, **design)
    losses, pairs = naive_losses(model, y, loss, counts, WEIGHTS)

    apparent = np.average(pairs.diagonal(), weights=WEIGHTS)
    err1 = np.ma.average(np.ma.array(losses, mask=counts > 0).mean(axis=0), weights=WEIGHTS)
    gamma = np.average(pairs, weights=np.outer(WEIGHTS, WEIGHTS))
    optimism = np.mean(np.average(losses, 1, WEIGHTS) - np.average(losses, 1, counts * WEIGHTS))
    n_groups = len(set(GROUPS))
    share = round(0.7 * n_groups) / n_groups if design else 0.632
    rate = max(min(err1, gamma) - apparent, 0) / (gamma - apparent)
    point632 = (1 - share) * apparent + share * err1
    plus = point632 + (min(err1, gamma) - apparent) * share * (1 - share) * rate / (1 - (1 - share) * rate)
    assert_allclose(
        [e.apparent, e.loo_bootstrap, e.no_information, e.optimism, e.optimism_corrected],
        [apparent, err1, gamma, optimism, apparent + optimism],
    )
    assert_allclose([e.overfitting_rate, e.point632, e.point632plus], [rate, point632, plus])
    assert_array_equal(e.votes, (counts == 0).sum(axis=0))
    assert e.coverage == (counts == 0).any(axis=0).mean()


def test_the_standard_error_is_the_papers():
    def influences(losses, counts):
        out = counts == 0
        errors, q = (losses * out).sum(axis=0) / out.sum(axis=0), (losses * out).mean(axis=1)
        return (2 + 1 / 59) * (errors - errors.mean()) / 60 + q @ (counts - counts.mean(axis=0)) / out.sum(
            axis=0
        )

    counts, tree = fb.counts(60, 300, random_state=0), fb.StumpRegressor(0)
    losses = (fb.BaggingRegressor(tree).fit(X, Y, counts=counts).predict_members(X) - Y) ** 2
    without = np.array([influences(np.delete(losses, b, 0), np.delete(counts, b, 0)) for b in range(300)])
    expected = np.sqrt((influences(losses, counts) ** 2).sum() - 299 * without.var(axis=0).sum())
    assert fb.prediction_error(tree, X, Y, counts=counts).standard_error == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        {},
        {"scheme": fb.Poisson()},
        {"scheme": fb.Subsample(0.6)},
        {"scheme": fb.Multinomial(0.5)},
        {"scheme": fb.Blocks(6)},
        {"strata": np.arange(120) % 2},
        {"groups": np.arange(120) // 2},
        {"draw_weight": np.linspace(1, 2, 120)},
        {"sample_weight": np.linspace(1, 5, 120)},
    ],
    ids=lambda design: next(iter(design), "plain"),
)
def test_the_standard_error_matches_the_spread_over_data_sets(design):
    rng, results = np.random.default_rng(1), []
    for seed in range(150):
        y = rng.normal(size=120) + 10 * rng.normal()
        if "groups" in design:
            y = y[design["groups"]]
        if "strata" in design:
            y = rng.normal(size=120) * (1 + 2 * design["strata"])
        e = fb.prediction_error(MEAN, np.zeros((120, 1)), y, n_resamples=400, random_state=seed, **design)
        results.append((e.loo_bootstrap, e.standard_error))
    errors, standard_errors = np.transpose(results)
    assert np.sqrt((standard_errors**2).mean()) == pytest.approx(errors.std(), rel=0.17)


def test_a_standard_error_that_noise_would_hide_is_replaced_and_reported():
    y = np.random.default_rng(0).normal(size=20_000)
    e = fb.prediction_error(MEAN, y[:, None], y, n_resamples=30, random_state=0)
    assert e.standard_error == pytest.approx(np.sqrt(2 / 20_000), rel=0.05)
    assert "Monte Carlo" in e.findings[-1].cause


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ((0.1, 0.3, 0.5), 0.254902),
        ((0.2, 0.1, 0.5), 0.1368),
        ((0.25, 0.3, 0.25), 0.2816),
        ((0, 0.6, 0.5), 0.5632),
        ((0.4, 0.54, 0.45), 0.50688),
    ],
)
def test_point632plus(errors, expected):
    assert fb.point632plus(*errors) == pytest.approx(expected, abs=5e-7)


def test_losses_are_averaged_and_not_predictions():
    e = fb.prediction_error(
        MEAN, np.eye(3), [0, -1, 1], sample_weight=[1, 1e-300, 1e-300], counts=[[0, 3, 0], [0, 0, 3]]
    )
    assert e.loo_bootstrap == pytest.approx(1)


def test_no_information_of_four_rows():
    e = fb.prediction_error(fb.StumpClassifier(0, 2), [[0], [1], [2], [3]], [1, 1, 1, 0], random_state=0)
    assert (e.apparent, e.no_information) == (0.25, 0.5)


def test_one_nearest_neighbour_on_random_labels():
    rng = np.random.default_rng(0)
    e = fb.prediction_error(
        KNeighborsClassifier(1), rng.random((1000, 3)), np.arange(1000) % 2, n_resamples=20, random_state=0
    )
    assert e.apparent == 0
    assert (e.point632, e.point632plus) == pytest.approx((0.316, 0.5), abs=0.04)
    assert (e.reliability, e.recommended, e.estimate) == (0.5, "point632plus", e.point632plus)
    for phrase in "near zero", "twice", "1.5 times", "votes", "Use .632+":
        assert phrase in " ".join(repr(e).split())


def test_reliability():
    assert fb.prediction_error(LinearRegression(), X, Y, n_resamples=70, random_state=0).reliability == 1
    sparse = fb.prediction_error(fb.DecisionTreeRegressor(), X, Y, n_resamples=2, random_state=0)
    assert sparse.reliability == 0.2
    assert "not .632" in repr(sparse)


@pytest.mark.parametrize("unit", [2.0**-300, 2.0**300])
def test_units_change_nothing(unit):
    plain, scaled = (fb.prediction_error(fb.StumpRegressor(), X, y, random_state=0) for y in (Y, Y * unit))
    assert scaled.findings == plain.findings
    assert scaled.standard_error == pytest.approx(plain.standard_error * unit**2, rel=1e-12, abs=0)


def test_a_constant_target():
    e = fb.prediction_error(fb.DecisionTreeRegressor(), X, np.full(60, 1e9), random_state=0)
    assert (e.point632plus, e.standard_error, e.optimism, e.no_information, e.reliability) == (0, 0, 0, 0, 1)


def test_the_estimator_says_what_the_task_is():
    assert fb.prediction_error(fb.StumpRegressor(), X, THREE).loss == "squared"
    assert fb.prediction_error(RidgeClassifier(), X, THREE, n_resamples=2).loss == "zero_one"
    assert fb.prediction_error(Mean(), X, THREE).loss == "squared"


@pytest.mark.slow
def test_against_ipred(data_folder, reference):
    ipred = reference["errorest_lda"]["results"]["breast_cancer"]
    table = pd.read_csv(data_folder / ipred["file"]).dropna()
    features, y = table.iloc[:, :-1].to_numpy(), table["Class"].to_numpy(str)
    e = fb.prediction_error(
        LinearDiscriminantAnalysis(), features, y, n_resamples=500, random_state=0, n_jobs=1
    )
    assert (e.apparent, e.no_information) == pytest.approx(
        (ipred["apparent_error"], ipred["no_information_rate"])
    )
    expected = ipred["boot"]["mean"], ipred["632"], ipred["632plus"]["mean"]
    assert (e.loo_bootstrap, e.point632, e.point632plus) == pytest.approx(expected, abs=ipred["tolerance"])


@pytest.mark.parametrize("loss", ["squared", "absolute", "r2", "zero_one", "log", "brier", "auc"])
def test_compiled_and_foreign_paths_agree(loss):
    is_regression = loss in ("squared", "absolute", "r2")
    tree, y = (fb.StumpRegressor(0), Y) if is_regression else (fb.StumpClassifier(0), TWO)
    options = {"loss": loss, "n_resamples": 25, "sample_weight": WEIGHTS, "groups": GROUPS, "random_state": 0}
    compiled, foreign = (fb.prediction_error(each, X, y, **options) for each in (tree, Disguised(tree)))
    assert_allclose(figures(foreign), figures(compiled))


@pytest.mark.parametrize(
    ("name", "function", "response", "y"),
    [
        ("absolute", lambda y, p: abs(y - p), "predict", Y),
        ("zero_one", lambda y, p: y != p, "predict", np.array(["x", "y", "z"])[THREE]),
        ("brier", lambda y, p: (y - p) ** 2, "predict_proba", TWO),
        ("auc", metrics.roc_auc_score, "predict_proba", np.array(["no", "yes"])[TWO]),
        ("average_precision", metrics.average_precision_score, "predict_proba", TWO),
        ("f1", metrics.f1_score, "predict", TWO),
        ("accuracy", metrics.accuracy_score, "predict", THREE),
        ("r2", metrics.r2_score, "predict", Y),
    ],
)
def test_the_users_function_agrees_with_the_named_loss(name, function, response, y):
    tree = (fb.DecisionTreeRegressor if y is Y else fb.DecisionTreeClassifier)(max_depth=2)
    options = {"n_resamples": 12, "sample_weight": WEIGHTS, "random_state": 0}

    def unrecognised(*arguments, **keywords):
        """scikit-learn's function itself would be replaced by the named loss."""
        return function(*arguments, **keywords)

    own = fb.prediction_error(tree, X, y, loss=unrecognised, response=response, **options)
    named = fb.prediction_error(tree, X, y, loss=name, **options)
    assert (own.loss, named.loss) == ("unrecognised", name)
    for figure in "apparent", "optimism", "loo_bootstrap", "point632", "standard_error":
        assert getattr(own, figure) == pytest.approx(getattr(named, figure))
    is_by_shuffling = function.__module__.startswith("sklearn")
    assert own.no_information == pytest.approx(named.no_information, abs=0.1 if is_by_shuffling else 1e-12)


def test_no_information_by_some_of_the_pairs(monkeypatch):
    monkeypatch.setattr(no_information, "MOST_PAIRS", 1)
    y = np.sort(np.random.default_rng(0).normal(size=5000))
    own, named = (
        fb.prediction_error(fb.StumpRegressor(), y[:, None], y, loss=loss, n_resamples=1)
        for loss in (lambda y, p: abs(y - p), "absolute")
    )
    assert own.no_information == pytest.approx(named.no_information, rel=0.02)


def test_optimism_of_auc():
    counts, model = fb.counts(60, 8, random_state=0), LogisticRegression()
    scores = [model.fit(X.repeat(bag, 0), TWO.repeat(bag)).predict_proba(X)[:, 1] for bag in counts]
    gaps = [
        metrics.roc_auc_score(TWO, own) - metrics.roc_auc_score(TWO, own, sample_weight=bag)
        for own, bag in zip(scores, counts, strict=True)
    ]
    e = fb.prediction_error(model, X, TWO, loss="auc", counts=counts)
    apparent = metrics.roc_auc_score(TWO, model.fit(X, TWO).predict_proba(X)[:, 1])
    assert e.optimism_corrected == pytest.approx(apparent + np.mean(gaps))


def test_undefined_scores_are_counted():
    y = np.arange(60) < 2
    e = fb.prediction_error(fb.StumpClassifier(), X, y, loss="auc", random_state=0)
    assert e.n_undefined == (fb.counts(60, 200, random_state=0)[:, y].sum(axis=1) == 0).sum() > 0
    assert "strata=y" in repr(e)
    assert fb.prediction_error(fb.StumpClassifier(), X, y, loss="auc", strata=y).n_undefined == 0


@pytest.mark.parametrize("kind", [ExtraTreeRegressor, fb.DecisionTreeRegressor])
def test_the_apparent_error_is_that_of_the_users_own_fit(kind):
    tree = kind(max_depth=2, max_features=1, random_state=7)
    assert fb.prediction_error(tree, X, Y, n_resamples=1).apparent == pytest.approx(
        metrics.mean_squared_error(Y, clone(tree).fit(X, Y).predict(X))
    )


def test_threads_and_batches_change_no_bit(monkeypatch):
    rng = np.random.default_rng(0)
    features, y = rng.normal(size=(3000, 3)), rng.normal(size=3000)
    first = fb.prediction_error(fb.DecisionTreeRegressor(max_depth=5), features, y, n_jobs=1)
    monkeypatch.setattr(learner, "BATCH_BYTES", 13 * 4 * 3000)
    monkeypatch.setattr(learners, "MOST_OUTPUTS", 30 * 3000)
    again = fb.prediction_error(fb.DecisionTreeRegressor(max_depth=5), features, y, random_state=first.seed)
    assert figures(pickle.loads(pickle.dumps(again))) == figures(first)


def test_losses_that_would_overflow_are_refused():
    counts = [[1, 1, 0, 2], [2, 1, 1, 0]]  # Only the second resample misses the outlier.
    with pytest.raises(ValueError, match="extreme values in y"):
        fb.prediction_error(
            fb.DecisionTreeRegressor(), np.arange(4)[:, None], [0, 1, 2, 1e150], counts=counts
        )


@pytest.mark.slow
def test_memory_does_not_grow_with_the_resamples():
    def peak(n_resamples):
        tracemalloc.start()
        fb.prediction_error(fb.DecisionTreeRegressor(), X, Y, n_resamples=n_resamples, n_jobs=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(10)
    # Less than two bits a count.
    assert peak(20_000) < peak(1000) + 20_000 * 60 // 4


@pytest.mark.parametrize(
    ("model", "y", "options", "message"),
    [
        (MEAN, Y, {"loss": "huber"}, "loss must be one of"),
        (MEAN, Y, {"loss": "log"}, "does not suit a regressor"),
        (MEAN, Y, {"loss": lambda y, p: y[1:]}, "result of loss must have one entry"),
        (MEAN, Y, {"loss": lambda y, p: y * np.nan}, "result of loss contains a missing"),
        (MEAN, Y, {"response": "predict_proba"}, "needs a classifier"),
        (MEAN, Y, {"n_resamples": 0}, "n_resamples"),
        (MEAN, Y, {"scheme": fb.Bayesian()}, "Bayesian"),
        (MEAN, Y, {"counts": np.ones((3, 60))}, "leave no row out"),
        (MEAN, Y[1:], {}, "y must have one entry"),
        (MEAN, Y * 1e200, {}, "inf"),
        (RidgeClassifier(), TWO, {"loss": "brier"}, "no predict_proba"),
        (fb.StumpClassifier(), THREE, {"loss": "auc"}, "two classes"),
        ("tree", Y, {}, "fit and predict"),
    ],
)
def test_bad_input(model, y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fb.prediction_error(model, X, y, **options)
