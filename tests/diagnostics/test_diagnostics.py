import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.tree import ExtraTreeClassifier

import fastbag as fb
from simulations import error_estimates as study
from tests import specimens
from tests.learners import Disguised

RNG = np.random.default_rng(0)
X, X_TEST = RNG.normal(size=(2, 200, 4))
Y, Y_TEST = (2 * np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + RNG.normal(0, 0.3, 200) for x in (X, X_TEST))
MEAN = fb.DecisionTreeRegressor(max_depth=0)


def test_variance_of_average():
    assert fb.variance_of_average(0.45, 1, 400) == pytest.approx(0.451375)
    assert_allclose(fb.variance_of_average(0.25, 4, [1, 2, np.inf]), [4, 2.5, 1])
    for bad in (1.1, 1, 2), (-0.6, 1, 3), (0, -1, 2), (0, 1, 0), (np.nan, 1, 2), ([0, 0], 1, [1] * 3):
        with pytest.raises(ValueError, match="must"):
            fb.variance_of_average(*bad)


@pytest.mark.slow
@pytest.mark.parametrize("copies", [1, 4])
def test_bias_and_variance_of_a_mean_are_known(copies):
    """Each level of resampling adds σ²/n, so members of one training set share half their variance."""
    groups = np.arange(200).repeat(copies)
    options = {"groups": groups if copies > 1 else None, "n_resamples": 600, "n_members": 5}
    r = fb.bias_variance(MEAN, X[groups], Y[groups], X_TEST, Y_TEST, random_state=0, **options)
    assert (r.variance, r.floor, r.member_variance / 2) == pytest.approx([Y.var() / 200] * 3, rel=0.16)
    assert r.rho == pytest.approx(0.5, abs=0.06)
    assert r.bias_squared == pytest.approx(np.mean((Y_TEST - Y.mean()) ** 2), rel=0.01)


@pytest.mark.parametrize("classify", [False, True])
def test_bias_and_variance_against_a_plain_loop(classify):
    counts = fb.counts(200, 5, random_state=0)
    stump = fb.StumpClassifier(0) if classify else fb.StumpRegressor(0)
    y, y_test = (Y > 0, Y_TEST > 0) if classify else (Y, Y_TEST)
    predicted = np.array([specimens.outputs(stump.fit(X, y, counts=bag), X_TEST)[:, -1] for bag in counts])
    r, foreign = (
        fb.bias_variance(each, X, y, X_TEST, y_test, counts=counts, n_members=3, random_state=0)
        for each in (stump, Disguised(stump))
    )
    assert r.error == pytest.approx(np.mean((predicted - y_test) ** 2))
    assert r.variance == pytest.approx(predicted.var(axis=0, ddof=1).mean())
    assert r.error == pytest.approx(r.bias_squared + r.variance)
    assert (foreign.error, foreign.rho) == pytest.approx((r.error, r.rho))


def test_halves_and_quarters_give_the_variance_of_a_bagged_mean():
    r = fb.bias_variance(fb.BaggingRegressor(MEAN, 4), X, Y, X_TEST, Y_TEST, n_resamples=400, random_state=0)
    assert (r.floor, r.member_variance / 2) == pytest.approx([Y.var() / 200] * 2, rel=0.3)


def test_an_ensemble_obeys_the_variance_law_and_forests_are_less_correlated():
    models = fb.DecisionTreeRegressor(), fb.BaggingRegressor(), fb.RandomForestRegressor(10, max_features=1)
    tree, bagged, forest = (
        fb.bias_variance(model, X, Y, X_TEST, Y_TEST, n_resamples=30, random_state=0) for model in models
    )
    assert bagged.variance == pytest.approx(fb.variance_of_average(bagged.rho, bagged.member_variance, 10))
    assert bagged.variance < tree.variance / 2
    assert forest.rho < bagged.rho
    assert "floor" in repr(forest)


def test_tune_fits_every_candidate_on_the_same_bags():
    grid = [{"max_features": [1, 4], "min_samples_leaf": [1, 30]}, {"max_depth": [1]}]
    forest, groups = fb.RandomForestRegressor(30, random_state=4), np.arange(200) // 2
    r = fb.tune(forest, grid, X, Y, groups=groups)
    fits = [fb.RandomForestRegressor(30, oob_score=True, random_state=4, **params) for params in r.candidates]
    assert_allclose(r.errors, [each.fit(X, Y, groups=groups).oob_error_ for each in fits])
    assert (len(r.errors), r.best_error) == (5, r.errors.min())
    assert_array_equal(r.best_estimator.predict(X_TEST), fits[r.errors.argmin()].predict(X_TEST))
    assert r.best_params["min_samples_leaf"] == 1
    assert not hasattr(forest, "seed_")
    assert "max_depth=1" in repr(r)


def test_tune_maximises_a_score_and_reaches_inner_parameters():
    model = fb.BaggingClassifier(fb.DecisionTreeClassifier(), 30)
    r = fb.tune(model, {"estimator__max_depth": [0, 4]}, X, Y > 0, loss="auc", random_state=0)
    assert r.best_params == {"estimator__max_depth": 4}
    shares = r.best_estimator.oob_decision_function_[:, 1]
    assert r.best_error == pytest.approx(metrics.roc_auc_score(Y > 0, shares))
    assert model.estimator.max_depth is None


def test_tune_a_plain_learner():
    r = fb.tune(Ridge(), {"alpha": [1e6, 1]}, X, X[:, 0], n_resamples=5, random_state=0)
    alone = fb.prediction_error(Ridge(), X, X[:, 0], n_resamples=5, random_state=0)
    assert r.best_error == alone.loo_bootstrap
    assert_allclose(r.best_estimator.coef_, Ridge().fit(X, X[:, 0]).coef_)


def test_baselines_are_trained_on_the_past_alone_and_paired():
    forest, y_future = fb.RandomForestRegressor(30, random_state=1), Y_TEST + 0.2
    slices, groups = ["lone", *(["a", "b"] * 100)[1:]], np.arange(200) // 4
    options = {"slices": slices, "future_groups": groups, "random_state": 2, "loss": "absolute"}
    r = fb.compare_baselines(forest, X, Y, X_TEST, y_future, **options)
    own = abs(forest.fit(X, Y).predict(X_TEST) - y_future)
    tree = fb.DecisionTreeRegressor(max_depth=3, min_samples_leaf=5).fit(X, Y)
    median, small = abs(np.median(Y) - y_future), abs(tree.predict(X_TEST) - y_future)
    assert r.errors == pytest.approx({"model": own.mean(), "median": median.mean(), "tree": small.mean()})
    table = pd.DataFrame(r.contrasts).set_index(["slice", "baseline"])
    expected = fb.compare(own[1::2], small[1::2], "mean", paired=True, groups=groups[1::2], random_state=2)
    assert_allclose(table.loc[("b", "tree"), ["low", "high"]], expected.confidence_interval)
    assert [r.contrasts[0].verdict, r.contrasts[-1].verdict] == ["better", "too few rows"]
    assert "lone" in repr(r)


def test_baselines_with_weights_and_a_class_never_seen():
    y, future = np.where(Y > 1, "high", "low"), np.where(Y_TEST > 2, "extreme", "high")
    model, weights = fb.BaggingClassifier(), np.where(y == "high", 100, 1)
    r = fb.compare_baselines(
        model, X, y, X_TEST, future, sample_weight=weights, n_resamples=99, loss="zero_one"
    )
    assert r.errors["majority"] == np.mean(future == "extreme")


def test_a_slice_without_weight_is_left_out():
    slices = np.arange(len(Y_TEST)) % 3
    options = {"slices": slices, "future_weight": slices, "n_resamples": 99, "random_state": 0}
    r = fb.compare_baselines(fb.StumpRegressor(), X, Y, X_TEST, Y_TEST, **options)
    assert [each.slice for each in r.contrasts] == [None, None, 1, 1, 2, 2]
    assert r.contrasts[2].baseline_error == pytest.approx(np.mean((Y_TEST[1::3] - Y.mean()) ** 2))


def test_seed_stability_out_of_bag():
    r = fb.seed_stability(fb.RandomForestRegressor(30), X, Y, [3, 4, 5])
    fits = [fb.RandomForestRegressor(30, oob_score=True, random_state=seed).fit(X, Y) for seed in (3, 4, 5)]
    assert_allclose(r.errors, [each.oob_error_ for each in fits])
    assert_allclose(r.prediction_std, np.std([each.oob_prediction_ for each in fits], axis=0, ddof=1))
    assert "3 seeds" in repr(r)


def test_seed_stability_on_test_rows():
    r = fb.seed_stability(ExtraTreeClassifier(), X, Y > 0, 3, X_test=X_TEST, y_test=Y_TEST > 0)
    trees = [ExtraTreeClassifier(random_state=seed).fit(X, Y > 0) for seed in range(3)]
    predicted = np.array([tree.predict(X_TEST) for tree in trees])
    assert_allclose(r.errors, (predicted != (Y_TEST > 0)).mean(axis=1))
    assert r.disagreement == (predicted != predicted[0]).any(axis=0).mean()


FOREST = fb.RandomForestRegressor(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.tune(FOREST, {"max_depth": 3}, X, Y), "must be a list"),
        (lambda: fb.tune(FOREST, {"max_depth": []}, X, Y), "no candidate"),
        (lambda: fb.tune(FOREST, {"depth": [1]}, X, Y), "no parameter 'depth'"),
        (lambda: fb.tune(FOREST, {"random_state": [1]}, X, Y), "share their bags"),
        (lambda: fb.seed_stability(FOREST, X, Y, [1, 1]), "all different"),
        (lambda: fb.tune(FOREST, {"n_estimators": [20]}, X, Y).describe(1), "candidate must be at most 0"),
        (
            lambda: fb.seed_stability(fb.RandomForestRegressor(20), X, 0 * Y, loss="r2"),
            "undefined under seed",
        ),
        (lambda: fb.seed_stability(LinearRegression(), X, Y), "X_test"),
        (lambda: fb.bias_variance(FOREST, X, Y, X_TEST[:, 1:], Y_TEST), "3 features"),
        (lambda: fb.bias_variance(FOREST, X, Y, X_TEST, Y_TEST[1:]), "y_test must have"),
        (lambda: fb.bias_variance(FOREST, X, Y, X_TEST, Y_TEST, n_members=1), "n_members"),
        (lambda: fb.compare_baselines(FOREST, X, Y, X_TEST, Y_TEST, slices=[1]), "slices must have"),
        (lambda: fb.compare_baselines(FOREST, X, Y, X_TEST, Y_TEST, loss="r2"), "loss for each row"),
        (lambda: fb.compare_baselines(FOREST, X, Y, X[:1], Y[:1], confidence_level=95), "confidence_level"),
        (lambda: fb.BaggingRegressor().fit(X, Y).distill(X, holdout=1.0), "leaves no rows"),
        (lambda: FOREST.distill(X), "not fitted"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_slice_of_few_rows_gets_no_interval():
    X, y = study.sample(study.SMALL, np.random.default_rng(0), 100)
    slices = np.digitize(np.arange(100), [9, 19])
    found = fb.compare_baselines(study.Line(), X, y, X, y, slices=slices, random_state=0).contrasts
    assert {each.slice for each in found if each.verdict == "too few rows"} == {0}


@pytest.mark.parametrize("settings", [{"scheme": fb.Balanced()}, {"class_weight": "balanced"}], ids=str)
def test_bias_variance_draws_members_as_the_ensemble_does(settings):
    X, y = study.sample(study.CLASSES._replace(threshold=1.1), np.random.default_rng(0), 400)
    model = fb.RandomForestClassifier(200, min_samples_leaf=3, random_state=0, **settings)
    parts = fb.bias_variance(
        model, X[:200], y[:200], X[200:], y[200:], counts=np.ones((2, 200)), random_state=0
    )
    members = [member.predict_proba(X[200:])[:, 1] for member in model.fit(X[:200], y[:200]).estimators_]
    assert parts.member_variance == pytest.approx(np.var(members, axis=0, ddof=1).mean(), rel=0.12)
