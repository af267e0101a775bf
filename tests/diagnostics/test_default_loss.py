"""Every call that compares, ranks or stops has the same default loss, with the model's own class weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import brier_score_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

import fastbag as fb
from fastbag.ensembles.stopping import Stopping

RNG = np.random.default_rng(0)
X, X_NEW = RNG.normal(size=(2, 1200, 4))
Y, Y_NEW = (RNG.random(len(x)) < 1 / (1 + np.exp(3.4 - 1.3 * x[:, 0])) for x in (X, X_NEW))
ODDS = (~Y).sum() / Y.sum()


def forest(**settings):
    return fb.RandomForestClassifier(
        **{"n_estimators": 100, "min_samples_leaf": 20, "random_state": 0} | settings
    )


def brier(y, probabilities, ratio, weights=1.0):
    return brier_score_loss(y, probabilities[:, 1], sample_weight=np.where(y, ratio, 1.0) * weights)


# Each model, and the weight that it was asked to give a positive row against a negative one.
ASKED = [
    (forest(), 1),
    (forest(class_weight="balanced"), ODDS),
    (forest(class_weight="balanced_subsample"), ODDS),
    (forest(class_weight={True: 5}), 5),
    (forest(scheme=fb.Balanced()), ODDS),
    (forest(scheme=fb.Balanced({True: 40, False: 120})), ODDS / 3),
    (forest(scheme=fb.Balanced(), class_weight={False: 2}), ODDS / 2),
    (fb.BaggingClassifier(fb.StumpClassifier(class_weight="balanced"), 50, random_state=0), ODDS),
]


@pytest.mark.slow
@pytest.mark.parametrize(("model", "ratio"), ASKED)
def test_out_of_bag_and_on_new_rows(model, ratio):
    fitted = clone(model).set_params(oob_score=True).fit(X, Y)
    tuned, seeds = fb.tune(model, {}, X, Y), fb.seed_stability(model, X, Y, 2)
    assert [tuned.best_error, seeds.errors[0]] == pytest.approx(
        [brier(Y, fitted.oob_decision_function_, ratio)] * 2
    )

    compared = fb.compare_baselines(model, X, Y, X_NEW, Y_NEW, n_resamples=999, random_state=0)
    tested = fb.seed_stability(model, X, Y, 2, X_test=X_NEW, y_test=Y_NEW)
    assert [compared.errors["model"], tested.errors[0]] == pytest.approx(
        [brier(Y_NEW, fitted.predict_proba(X_NEW), ratio)] * 2
    )
    share = ratio / (ratio + ODDS)
    tree = fb.DecisionTreeClassifier(
        max_depth=3, min_samples_leaf=5, class_weight={True: ratio}, random_state=0
    )
    assert compared.errors["majority"] == pytest.approx(brier(Y_NEW, np.full((1200, 2), share), ratio))
    assert compared.errors["tree"] == pytest.approx(brier(Y_NEW, tree.fit(X, Y).predict_proba(X_NEW), ratio))
    assert compared.contrasts[0].verdict == "better"
    assert {tuned.loss, seeds.loss, compared.loss} == {"brier" if ratio == 1 else "brier(class-weighted)"}


@pytest.mark.parametrize("settings", [{"class_weight": "balanced"}, {"scheme": fb.Balanced()}])
def test_tuning_keeps_the_balance(settings):
    grid, model = {"min_samples_leaf": [1, 25]}, forest(**settings)
    assert fb.tune(model, grid, X, Y).best_params == {"min_samples_leaf": 25}
    assert fb.tune(model, grid, X, Y, loss="brier").loss == "brier"
    in_grid = fb.tune(forest(), grid | {name: [value] for name, value in settings.items()}, X, Y)
    assert_allclose(in_grid.errors, fb.tune(model, grid, X, Y).errors)


def test_candidates_that_differ_in_their_weights_are_judged_by_the_estimators():
    grid = {"class_weight": [None, "balanced"]}
    for given in grid["class_weight"]:
        assert fb.tune(forest(class_weight=given), grid, X, Y).best_params == {"class_weight": given}


def test_with_sample_weights_and_splits():
    weights, model = 1.0 + (X[:, 1] > 0) + Y, forest(class_weight="balanced", n_estimators=10)
    rows = np.arange(1200)
    splits, predicted = [(rows[:500], rows[500:]), (rows[500:], rows[:500])], np.empty((1200, 2))
    for train, test in splits:
        predicted[test] = clone(model).fit(X[train], Y[train], weights[train]).predict_proba(X[test])
    expected = brier(Y, predicted, weights[~Y].sum() / weights[Y].sum(), weights)
    assert fb.tune(model, {}, X, Y, cv=splits, sample_weight=weights).best_error == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced")),
        RidgeClassifier(class_weight="balanced"),
    ],
)
def test_another_librarys_learner(model):
    counts, losses = fb.counts(1200, 20, random_state=0), np.empty((20, 1200))
    for bag, own in zip(counts, losses, strict=True):
        fitted = clone(model).fit(X.repeat(bag, axis=0), Y.repeat(bag))
        shares = (
            fitted.predict_proba(X)[:, 1] if hasattr(fitted, "predict_proba") else fitted.predict(X) * 1.0
        )
        own[:] = np.where(bag == 0, (shares - Y) ** 2, np.nan)
    expected = np.average(np.nanmean(losses, axis=0), weights=compute_sample_weight("balanced", Y))
    assert fb.tune(model, {}, X, Y, counts=counts).best_error == pytest.approx(expected, rel=1e-4)


def test_a_regressor_is_compared_with_the_mean_by_its_squared_error():
    y, y_new = np.exp(X[:, 0]), np.exp(X_NEW[:, 0])
    r = fb.compare_baselines(fb.StumpRegressor(), X, y, X_NEW, y_new, n_resamples=999)
    assert (r.loss, r.errors["mean"]) == ("squared", pytest.approx(np.mean((y_new - y.mean()) ** 2)))


@pytest.mark.parametrize("settings", [{"class_weight": "balanced"}, {"scheme": fb.Balanced()}])
def test_importance_gives_each_class_its_weight_among_the_rows_left_out(settings, tmp_path):
    """A shuffle of the one feature that tells the class leaves each row the prediction of a random other."""
    rows = np.c_[Y, np.zeros(len(Y))]
    model = forest(max_features=None, **settings).fit(rows, Y)
    model.save(tmp_path / "model.fastbag")
    for each in model, fb.load(tmp_path / "model.fastbag"):
        r = each.oob_permutation_importance(rows, Y)
        assert r.importances_mean == pytest.approx([0.5, 0], abs=0.02)
    assert r.loss == "Brier score (class-weighted)"
    assert model.oob_permutation_importance(rows, Y, loss="brier").importances_mean[0] < 0.1


@pytest.mark.parametrize("settings", [{"class_weight": "balanced"}, {"scheme": fb.Balanced()}])
def test_auto_watches_the_same_loss(settings, monkeypatch):
    watched = {}
    monkeypatch.setattr(Stopping, "is_flat", lambda self, *_: watched.update(self.errors) or True)
    model = forest(n_estimators="auto", **settings).fit(X, Y)
    has_votes = model.oob_votes_ > 0
    assert watched[50] == pytest.approx(brier(Y[has_votes], model.oob_decision_function_[has_votes], ODDS))
