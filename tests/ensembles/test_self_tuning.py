import json
import pickle

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, roc_auc_score

import fastbag as fb
from fastbag.ensembles import self_tuning

ALL_X, ALL_Y = make_friedman1(2400, 6, noise=1, random_state=0)
X, Y, NEW_X, NEW_Y = ALL_X[:400], ALL_Y[:400], ALL_X[400:], ALL_Y[400:]
NOISE = np.random.default_rng(0).normal(size=2400)
IS_HIGH = ALL_Y + 8 * NOISE > 18


@pytest.fixture(scope="module")
def staged():
    return fb.AutoForestRegressor(random_state=0, n_jobs=1).fit(X, Y)


def choices(model, name):
    return [choice[name] for choice in model.record_["choices"]]


def refit_stages(model, y, weights=None):
    """Predictions for new rows and out of bag, from ordinary forests with the recorded settings."""
    predicted = out_of_bag = 0.0
    for stage in sorted(set(choices(model, "stage"))):
        parts = []
        for own in (choice for choice in model.record_["choices"] if choice["stage"] == stage):
            kind = fb.RandomForestRegressor if own["splitter"] == "best" else fb.ExtraTreesRegressor
            settings = {name: own[name] for name in ("max_features", "min_samples_leaf", "shrinkage")}
            forest = kind(own["n_trees"], bootstrap=True, random_state=own["seed"], **settings)
            parts.append(forest.fit(X, y - out_of_bag, weights))
        forest, step = fb.merge(parts), own["step"]
        is_out = np.concatenate([part.inbag_counts() for part in parts]) == 0
        is_out = is_out.reshape(*is_out.shape, *[1] * (y.ndim - 1))
        out_of_bag = out_of_bag + step * (forest.predict_members(X) * is_out).sum(axis=0) / is_out.sum(axis=0)
        predicted = predicted + step * forest.predict(NEW_X)
    return predicted, out_of_bag


@pytest.mark.parametrize(("y", "weights"), [(Y, None), (np.c_[Y, X[:, 3] * 9], 1 + X[:, 5])])
def test_it_is_the_sum_of_the_stages_that_it_records(y, weights):
    model = fb.AutoForestRegressor(random_state=0).fit(X, y, weights)
    predicted, out_of_bag = refit_stages(model, y, weights)
    assert set(choices(model, "stage")) == {1, 2, 3}
    np.testing.assert_allclose(model.predict(NEW_X), predicted)
    np.testing.assert_allclose(model.oob_prediction_, out_of_bag)
    errors = ((out_of_bag - y) ** 2).reshape(400, -1).mean(axis=1)
    assert model.oob_error_ == pytest.approx(np.average(errors, weights=weights))


def test_stages_beat_a_forest_and_score_about_as_well_out_of_bag(staged):
    plain = fb.RandomForestRegressor(random_state=0).fit(X, Y)
    assert 1 - staged.score(NEW_X, NEW_Y) < 0.7 * (1 - plain.score(NEW_X, NEW_Y))
    assert staged.oob_score_ == pytest.approx(staged.score(NEW_X, NEW_Y), abs=0.04)


def test_probabilities_of_noisy_classes_beat_a_forest_s():
    model = fb.AutoForestClassifier(random_state=0).fit(X, IS_HIGH[:400])
    plain = fb.RandomForestClassifier(random_state=0).fit(X, IS_HIGH[:400])
    losses = [log_loss(IS_HIGH[400:], each.predict_proba(NEW_X)) for each in (model, plain)]
    assert losses[0] < losses[1]
    assert min(choices(model, "shrinkage")) >= 10


@pytest.mark.parametrize("bounds", [[0.5], [0.3, 0.6]])
def test_no_probability_is_zero_or_one_even_if_the_classes_are_apart(bounds):
    model = fb.AutoForestClassifier(random_state=0).fit(X[:, :1], np.digitize(X[:, 0], bounds))
    shares = model.predict_proba(NEW_X[:, :1])
    assert 0 < shares.min() < 0.01
    assert shares.max() < 1
    np.testing.assert_allclose(shares.sum(axis=1), 1)


def test_noise_scores_as_chance():
    r2, auc = [], []
    for noise in NOISE.reshape(6, 400):
        r2.append(fb.AutoForestRegressor(random_state=0).fit(X, noise).oob_score_)
        model = fb.AutoForestClassifier(oob_score="auc", random_state=0).fit(X, noise > 0)
        auc.append(roc_auc_score(noise > 0, model.oob_decision_function_[:, 1]))
        assert model.oob_score_ == pytest.approx(auc[-1])
    assert np.abs(r2).max() < 0.03
    assert np.mean(auc) == pytest.approx(0.5, abs=0.04)


def test_choices_are_made_under_the_design():
    groups = np.arange(400) // 10
    alike, y, model = X[groups] + 1e-3 * X, NOISE[groups], fb.AutoForestRegressor(random_state=0)
    assert model.fit(alike, y).oob_score_ > 0.9
    assert model.fit(alike, y, groups=groups).oob_score_ < 0.1
    assert min(choices(model, "shrinkage")) >= 100
    counts = model.inbag_counts().reshape(-1, 40, 10)
    assert (counts == counts[:, :, :1]).all()
    tuned = fb.tune(model, {"date_parts": [False]}, alike, y, groups=groups)
    assert tuned.errors[0] == pytest.approx(model.oob_error_)


def test_copies_of_a_row_do_not_mislead_it_under_resampling():
    model = fb.BaggingRegressor(fb.AutoForestRegressor(), 2, random_state=0).fit(X, NOISE[:400])
    assert all(min(choices(member, "shrinkage")) >= 30 for member in model)


def test_given_counts_are_the_bags_of_every_stage():
    counts = fb.counts(400, 25, random_state=0)
    model = fb.AutoForestRegressor(random_state=0).fit(X, Y, counts=counts)
    expected = np.concatenate([counts[:n_trees] for n_trees in choices(model, "n_trees")])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).inbag_counts(), expected)


@pytest.mark.parametrize("settings", [{"class_weight": "balanced"}, {"scheme": fb.Balanced()}])
def test_a_balance_of_classes_is_kept(settings):
    is_rare = ALL_Y + 4 * NOISE > 23
    models = (fb.AutoForestClassifier(random_state=0, **own).fit(X, is_rare[:400]) for own in (settings, {}))
    balanced, plain = (model.predict(NEW_X)[is_rare[400:]].mean() for model in models)
    assert balanced > plain + 0.25


def test_monotonic_constraints_hold_through_the_stages():
    model = fb.AutoForestRegressor(monotonic_cst={3: 1}, random_state=0).fit(X, Y)
    rows = X[:40].repeat(30, axis=0)
    rows[:, 3] = np.tile(np.linspace(0, 1, 30), 40)
    assert max(choices(model, "stage")) > 1
    assert np.diff(model.predict(rows).reshape(40, 30)).min() >= 0


def test_it_is_explained_and_exported_as_one_model(staged):
    rows, predicted = NEW_X[:8], staged.predict(NEW_X[:8])
    np.testing.assert_allclose(staged.shap_values(rows).sum(axis=1) + staged.expected_value_, predicted)
    dependence = staged.partial_dependence(rows, 0, custom_values={0: [0.25]})
    assert dependence.average.item() == pytest.approx(staged.predict(np.c_[[0.25] * 8, rows[:, 1:]]).mean())
    treelite = pytest.importorskip("treelite")
    np.testing.assert_allclose(treelite.gtil.predict(staged.to_treelite(), rows).ravel(), predicted)


def test_importances_are_those_of_the_first_stage(staged):
    rises = staged.oob_permutation_importance(X, Y).importances_mean
    plain = fb.RandomForestRegressor(random_state=0).fit(X, Y)
    np.testing.assert_allclose(
        rises, plain.oob_permutation_importance(X, Y).importances_mean, rtol=0.35, atol=1
    )
    np.testing.assert_allclose(staged.feature_importances_, plain.feature_importances_, atol=0.05)


def test_threads_and_saving_change_nothing(staged, tmp_path):
    staged.save(tmp_path / "model")
    for other in fb.load(tmp_path / "model"), fb.AutoForestRegressor(random_state=0, n_jobs=2).fit(X, Y):
        np.testing.assert_array_equal(other.predict(NEW_X), staged.predict(NEW_X))
        assert other.record_["choices"] == json.loads(json.dumps(staged.record_))["choices"]
        assert repr(other).splitlines()[1:] == repr(staged).splitlines()[1:]


def test_the_units_of_y_change_no_choice(staged):
    for y in Y * 2.0**900, Y * 2.0**-900:
        model = fb.AutoForestRegressor(random_state=0).fit(X, y)
        assert model.record_["choices"] == staged.record_["choices"]


def test_printing_shows_the_choices(staged):
    title, header, *rows = str(staged).splitlines()
    assert title.endswith(f"out-of-bag R² {staged.oob_score_:.4g}")
    assert [int(row.split()[header.split().index("n_trees")]) for row in rows] == choices(staged, "n_trees")
    assert "Stage 3" in staged._repr_html_()
    assert repr(fb.AutoForestRegressor()) == "AutoForestRegressor()"


def test_many_classes_get_larger_leaves(monkeypatch):
    monkeypatch.setattr(self_tuning, "MOST_LEAF_VALUES", 1000)
    model = fb.AutoForestClassifier(random_state=0).fit(X, (10 * X[:, 0]).astype(int))
    assert set(choices(model, "min_samples_leaf")) == {4}


def test_the_smallest_and_flattest_data():
    assert fb.AutoForestRegressor().fit(X[:2], [3, 3]).predict(X[:1]) == 3
    assert fb.AutoForestClassifier().fit(X[:3], ["a"] * 3).predict_proba(X[:1]) == 1


def test_a_design_that_leaves_no_row_out_is_refused():
    with pytest.raises(ValueError, match="AutoForestRegressor needs rows that are out of bag"):
        fb.AutoForestRegressor(scheme=fb.Bayesian()).fit(X, Y)


def test_what_needs_interchangeable_trees_is_refused(staged):
    with pytest.raises(TypeError, match="self-tuning"):
        fb.merge([staged, staged])
    with pytest.raises(TypeError, match="needs oob_curve_"):
        fb.plot.oob_curve(staged)
