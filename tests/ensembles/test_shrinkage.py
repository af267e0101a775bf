import pickle

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fastbag as fb
from fastbag.ensembles import trials
from fastbag.ensembles.judging import Judge

rng = np.random.default_rng(0)
X = rng.random((300, 4))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2]
Y = SIGNAL + rng.normal(size=300)
WEIGHTS = rng.integers(4, size=300).astype(float)
THREE = np.digitize(Y, [0.2, 1.2])


def shrunk_by_definition(tree, strength):
    values = tree.value.copy()
    for parent in np.flatnonzero(tree.children_left > 0):
        for child in tree.children_left[parent], tree.children_right[parent]:
            change = tree.value[child] - tree.value[parent]
            values[child] = values[parent] + change / (1 + strength / tree.weighted_n_node_samples[parent])
    return values


CASES = {
    "regression": (fb.RandomForestRegressor, {}, Y),
    "two classes": (fb.RandomForestClassifier, {}, Y > 1),
    "three classes": (fb.RandomForestClassifier, {}, THREE),
    "class weights": (fb.RandomForestClassifier, {"class_weight": "balanced"}, Y > 2),
    "outputs": (fb.RandomForestRegressor, {}, np.c_[Y, Y > 1]),
    "outputs of classes": (fb.RandomForestClassifier, {}, np.c_[THREE, Y > 1]),
    "medians": (fb.RandomForestRegressor, {"criterion": "absolute_error"}, Y),
    "constraints": (fb.RandomForestRegressor, {"monotonic_cst": [1, 0, 0, -1]}, Y),
    "extra trees": (fb.ExtraTreesRegressor, {}, Y),
    "stumps": (fb.BaggingRegressor, {"estimator": fb.StumpRegressor()}, Y),
}


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(("kind", "settings", "y"), CASES.values(), ids=CASES)
def test_every_node_follows_the_definition(kind, settings, y, weights):
    plain = kind(n_estimators=2, random_state=0, **settings).fit(X, y, weights)
    shrunk = kind(n_estimators=2, random_state=0, shrinkage=7, **settings).fit(X, y, weights)
    assert (plain.shrinkage_, shrunk.shrinkage_) == (0, 7)
    for before, after in zip(plain, shrunk, strict=True):
        np.testing.assert_array_equal(after.tree_.threshold, before.tree_.threshold)
        np.testing.assert_allclose(after.tree_.value, shrunk_by_definition(before.tree_, 7), atol=1e-12)


def test_hard_votes_and_members_follow_the_shrunk_majority():
    model = fb.RandomForestClassifier(5, shrinkage=30, random_state=0).fit(X, THREE)
    majorities = np.array([tree.predict_proba(X).argmax(axis=1) for tree in model])
    np.testing.assert_array_equal(model.predict_members(X), majorities)
    np.testing.assert_allclose(
        model.set_params(voting="hard").predict_proba(X), np.eye(3)[majorities].mean(0)
    )


@pytest.mark.parametrize("strength", [0.5, 5, 50, 500])
def test_monotonic_constraints_hold(strength):
    model = fb.RandomForestRegressor(3, monotonic_cst=[1, 0, 0, -1], shrinkage=strength, random_state=0)
    for feature, direction in (0, 1), (3, -1):
        rows = X[:40].repeat(50, axis=0)
        rows[:, feature] = np.tile(np.linspace(0, 1, 50), 40)
        rises = direction * np.diff(model.fit(X, Y).predict(rows).reshape(40, 50))
        assert rises.min() >= 0
        assert rises.max() > 0


def test_rounding_leaves_no_probability_out_of_range_and_no_constant_changed():
    shares = fb.RandomForestClassifier(5, shrinkage=1e-18, random_state=0).fit(X, THREE).predict_proba(X)
    assert shares.min() >= 0
    assert shares.max() <= 1
    constant = fb.RandomForestRegressor(2, shrinkage="auto").fit(X, np.full(300, 0.25))
    assert (constant.predict(X) == 0.25).all()


@pytest.mark.parametrize(("kind", "settings", "y"), [*CASES.values()][:8], ids=[*CASES][:8])
def test_a_trial_has_the_out_of_bag_votes_of_the_shrunk_forest(kind, settings, y):
    model = kind(32, random_state=0, oob_score=True, **settings)
    state, training = model.fit(X, y)._state, model._read_training(X, y, None)
    judge = Judge.of_ensemble(None, "predict", training, None, state.design)
    trial = trials.try_shrinkage(state.members, state.design, judge, 1)
    votes = model.set_params(shrinkage=trial.strength).fit(X, y)._state.out_of_bag
    judged, unit = trial.weights > 0, np.abs(y).max() if kind is fb.RandomForestRegressor else 1
    expected = votes.sums[judged] / votes.n_votes[judged, None]
    found = unit * (trial.errors + trial.targets).T[judged]
    assert trial.strength > 0 or "class_weight" in settings
    np.testing.assert_allclose(found, expected[:, -found.shape[1] :], atol=1e-12)


def test_auto_is_about_as_good_as_the_best_strength_on_new_rows():
    generator = np.random.default_rng(1)
    rows, new = generator.random((2, 1500, 4))
    signal, truth = (each[:, 0] + each[:, 1] * each[:, 2] for each in (rows, new))
    for noise in 0, 1:
        y, errors = signal + noise * generator.normal(size=1500), {}
        for strength in "auto", 0, 3, 30, 300:
            model = fb.RandomForestRegressor(shrinkage=strength, random_state=0).fit(rows, y)
            errors[strength] = np.mean((model.predict(new) - truth) ** 2) + noise**2
        assert errors["auto"] <= 1.03 * min(errors.values())
    assert errors["auto"] - noise**2 < 0.5 * (errors[0] - noise**2)


def test_auto_chooses_under_the_design_and_the_loss():
    groups = np.arange(300) // 10
    alike, noise = X[groups] + 1e-3 * X, (Y - SIGNAL)[groups]
    model = fb.RandomForestRegressor(40, shrinkage="auto", random_state=0)
    assert model.fit(alike, noise).shrinkage_ == 0
    assert model.fit(alike, noise, groups=groups).shrinkage_ >= 100
    model.set_params(loss=lambda y, predicted: -np.var(predicted))
    assert model.fit(alike, noise, groups=groups).shrinkage_ == 0


def test_auto_does_not_depend_on_the_units_of_y_or_of_the_weights():
    model = fb.RandomForestRegressor(40, shrinkage="auto", random_state=0)
    strength, predicted = model.fit(X, Y).shrinkage_, model.predict(X)
    assert model.fit(X, Y * 1e200).shrinkage_ == model.fit(X, Y + 1e9).shrinkage_ == strength
    assert model.fit(X, Y, np.full(300, 1000.0)).shrinkage_ == 1000 * strength
    np.testing.assert_allclose(model.predict(X), predicted)


def test_a_large_table_is_judged_by_a_sample(monkeypatch):
    model = fb.RandomForestClassifier(32, shrinkage="auto", random_state=0)
    monkeypatch.setattr(trials, "MOST_CELLS", 450)
    monkeypatch.setattr(trials, "BATCH_CELLS", 1000)
    assert model.fit(X, THREE).shrinkage_ >= 30
    assert model.fit(X, np.digitize(X[:, 0], [0.3, 0.6])).shrinkage_ <= 3


def test_auto_equals_its_strength_however_the_members_are_added():
    settings = {"shrinkage": "auto", "oob_score": True, "random_state": 0}
    whole = fb.RandomForestClassifier(50, **settings).fit(X, THREE)
    fixed = fb.RandomForestClassifier(50, **settings | {"shrinkage": whole.shrinkage_}, n_jobs=1).fit(
        X, THREE
    )
    warm = fb.RandomForestClassifier(10, warm_start=True, **settings).fit(X, THREE)
    np.testing.assert_array_equal(warm.predict_proba(X), whole[:10].predict_proba(X))
    warm = pickle.loads(pickle.dumps(warm)).set_params(n_estimators=50).fit(X, THREE)
    dropped = fb.RandomForestClassifier(50, keep_members=False, **settings).fit(X, THREE)
    for other in fixed, warm, dropped:
        assert other.shrinkage_ == whole.shrinkage_ > 0
        np.testing.assert_array_equal(other.oob_decision_function_, whole.oob_decision_function_)
    sized = fb.RandomForestClassifier("auto", **settings).fit(X, THREE)
    np.testing.assert_array_equal(sized[:50].predict_proba(X), whole.predict_proba(X))
    assert not hasattr(fb.merge([whole, fb.RandomForestClassifier(1).fit(X, THREE)]), "shrinkage_")


def test_the_out_of_bag_auc_of_noise_stays_near_chance():
    model, scores = fb.RandomForestClassifier(shrinkage="auto", oob_score=True, random_state=0), []
    for seed in range(10):
        y = np.random.default_rng(seed).random(300) < 0.5
        scores.append(roc_auc_score(y, model.fit(X, y).oob_decision_function_[:, 1]))
    assert 0.45 < np.mean(scores) < 0.53


def test_estimates_of_error_see_the_shrinkage():
    errors = {
        strength: fb.prediction_error(
            fb.RandomForestRegressor(10, shrinkage=strength), X, Y, n_resamples=5, random_state=0
        )
        for strength in (0, 100, "auto")
    }
    assert errors[100].apparent > 2 * errors[0].apparent
    # Copies of a row would be out of bag beside each other, and choose no shrinkage.
    assert errors["auto"].apparent > 2 * errors[0].apparent
    assert errors["auto"].loo_bootstrap < (errors[0].loo_bootstrap + errors[100].loo_bootstrap) / 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fb.RandomForestRegressor(shrinkage=-1), "shrinkage must be"),
        (fb.RandomForestRegressor(shrinkage=np.nan), "shrinkage must be"),
        (fb.RandomForestRegressor(shrinkage="best"), "a number or 'auto'"),
        (fb.ExtraTreesRegressor(shrinkage="auto"), "Pass bootstrap=True"),
        (fb.BaggingRegressor(fb.RandomForestRegressor(2), shrinkage=1), "own trees"),
    ],
)
def test_bad_shrinkage_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)
