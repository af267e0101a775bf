import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_regressor
from sklearn.model_selection import cross_val_score

import fastbag as fb
from tests.naive import sides
from tests.survival.definitions import concordance, curves, log_rank, make_table

pytestmark = pytest.mark.slow  # The first of them compiles the criterion.

X, Y = make_table(0, n_times=25)


def forest(n_estimators=12, **settings):
    return fb.RandomSurvivalForest(n_estimators, **{"random_state": 0, "n_jobs": 1} | settings)


def assert_same(one, other, rows=X):
    for method in "predict", "predict_survival_function", "predict_cumulative_hazard_function":
        np.testing.assert_array_equal(getattr(one, method)(rows), getattr(other, method)(rows))


@pytest.mark.parametrize(
    ("n_times", "min_leaf", "is_weighted"), [(None, 3, False), (12, 1, False), (2, 2, False), (30, 3, True)]
)
def test_every_split_is_the_best_and_every_leaf_has_its_curves(n_times, min_leaf, is_weighted):
    X, y = make_table(min_leaf, 150, n_times)
    weights = np.arange(len(y)) % 4 if is_weighted else np.ones(len(y))
    model = forest(1, max_features=None, min_samples_leaf=min_leaf, min_samples_split=2)
    model.fit(X, y, weights if is_weighted else None)
    counts, tree, times = model.inbag_counts()[0] * (weights > 0), model[0].tree_, model.unique_times_
    is_event_time = np.isin(times, y[(y[:, 0] == 1) & (weights > 0), 1])
    passes = model.decision_path(X)[0].toarray().T.astype(bool) & (counts > 0)
    assert tree.max_depth > 3
    for node, rows in enumerate(passes):
        own, copies, amounts = y[rows], counts[rows], (counts * weights)[rows]
        lefts = [left for x in X[rows].T for left in sides(x)]
        lefts = [left for left in lefts if min(copies[left].sum(), copies[~left].sum()) >= min_leaf]
        best = max((log_rank(own, amounts, left) for left in lefts), default=0)
        if tree.children_left[node] >= 0:
            assert log_rank(own, amounts, passes[tree.children_left[node], rows]) == pytest.approx(best)
            continue
        assert best == 0
        row, (survival, hazards) = X[rows][:1], curves(own, amounts, times)
        np.testing.assert_allclose(model.predict_survival_function(row)[0], survival, atol=1e-14)
        np.testing.assert_allclose(model.predict_cumulative_hazard_function(row)[0], hazards)
        assert model.predict(row)[0] == pytest.approx(hazards[is_event_time].sum())


def test_a_tree_without_splits_gives_the_published_curves():
    """The maintained arm of Miller's leukaemia data, as R's survfit summarises it."""
    y = np.array([[1, 1, 0, 1, 1, 0, 1, 1, 0, 1, 0], [9, 13, 13, 18, 23, 28, 31, 34, 45, 48, 161]]).T
    model, times = forest(1, max_depth=0, bootstrap=False).fit(X[:11], y), [8.9, 9, 13, 33, 48, np.inf]
    survival = [1, 0.909, 0.818, 0.491, 0.184, 0.184]
    np.testing.assert_allclose(model.predict_survival_function(X[:1], times)[0], survival, atol=5e-4)
    hazards = [0, 0.0909, 0.1909, 0.6588, 1.4088, 1.4088]
    np.testing.assert_allclose(model.predict_cumulative_hazard_function(X[:1], times)[0], hazards, atol=5e-5)


def test_curves_are_the_members_mean_at_any_times():
    model, times = forest().fit(X, Y), [7, 0, 99, 7, 2.5]
    found = model.predict_survival_function(X, times)
    np.testing.assert_allclose(
        found, np.mean([tree.predict_survival_function(X, times) for tree in model], 0), atol=1e-14
    )
    np.testing.assert_allclose(found, model.predict_survival_function(X)[:, [7, 0, 24, 7, 2]], atol=1e-14)
    np.testing.assert_allclose(model.predict_survival_function(X, 7), found[:, 0], atol=1e-14)


def test_units_of_times_and_weights_do_not_matter():
    weights = np.random.default_rng(0).random(len(Y))
    model = forest().fit(X, Y, weights)
    assert_same(model, forest().fit(X, Y * [1, 1e-200], weights * 2.0**-300))
    assert_same(forest().fit(X, Y), forest().fit(X, Y, np.full(len(Y), 0.25)))


def test_every_form_of_y_gives_the_same_forest():
    model, (event, time) = forest().fit(X, Y), Y.T
    records = np.rec.fromarrays([event == 1, time.astype(np.int16)], names="died,days")
    for y in records, pd.DataFrame(records), records.tolist(), (event == 1, time), Y.astype(object):
        assert_same(model, forest().fit(X, y))


def with_cell(column, value):
    y = Y.copy()
    y[5, column] = value
    return y


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (with_cell(1, -1), "time in y must not be negative, got -1 in row 5"),
        (with_cell(1, np.nan), r"time in y contains a missing value \(NaN\), first in row 5"),
        (with_cell(1, np.inf), "time in y contains infinity"),
        (with_cell(0, np.nan), "event in y contains a missing value"),
        (with_cell(0, 2), "got 2 in row 5. For other codes"),
        (Y * [0, 1], "no event"),
        (Y[:, ::-1], "other order"),
        (np.add(Y[:, ::-1], [0, 1]), "other order"),
        (np.rec.fromarrays([Y[:, 1] % 2, Y[:, 0] == 1]), "other order"),
        ((pd.Series(Y[:, 0]), pd.Series(Y[:, 1])[::-1]), "index labels of event in another order"),
        (Y[:, 1], "two columns or fields"),
        (Y[1:], "one entry for each of 120 rows"),
        ((Y[:, 0], Y[:, 1].astype("m8[D]")), "not dates or durations"),
    ],
)
def test_a_bad_y_is_named(y, message):
    with pytest.raises(ValueError, match=message):
        forest().fit(X, y)


def test_other_misuse_is_named():
    model = forest().fit(X, Y)
    with pytest.raises(ValueError, match="no event in the rows that have a positive sample_weight"):
        forest().fit(X, Y, 1 - Y[:, 0])
    for times, message in (
        ([1, np.nan], "missing"),
        (-1, "negative"),
        ([[1]], "shape"),
        (np.zeros(2**23), "limit"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict_survival_function(X, times)
    with pytest.raises(ValueError, match="index labels of X in another order"):
        forest().fit(pd.DataFrame(X)[::-1], tuple(map(pd.Series, Y.T)))
    with pytest.raises(ValueError, match="X differs"):
        model.oob_survival_function(X[::-1])
    with pytest.raises(ValueError, match='does not suit a survival model: use "c_index"'):
        forest(oob_score="r2").fit(X, Y)
    with pytest.raises(TypeError, match="must be a regressor"):
        fb.BaggingRegressor(fb.SurvivalTree()).fit(X, Y)
    with pytest.raises(TypeError, match="cannot mix survival"):
        fb.merge([model, fb.RandomForestRegressor(2).fit(X, Y[:, 1])])
    with pytest.raises(TypeError, match="censored"):
        fb.bias_variance(model, X, Y, X, Y)


def test_out_of_bag_results_follow_their_definitions():
    weights, groups = 1 + np.arange(len(Y)) % 3, np.arange(len(Y)) // 2
    model = forest(oob_score=True).fit(X, Y, weights, groups=groups)
    is_out = model.inbag_counts() == 0
    with np.errstate(invalid="ignore"):
        risks = (model.predict_members(X) * is_out).cumsum(axis=0) / is_out.cumsum(axis=0)
        survival = sum(
            tree.predict_survival_function(X, 9) * out for tree, out in zip(model, is_out, strict=True)
        )
        np.testing.assert_allclose(
            model.oob_survival_function(X, 9), survival / is_out.sum(axis=0), atol=1e-14
        )
    errors = [1 - concordance(Y[r == r], r[r == r], weights[r == r]) for r in risks]
    np.testing.assert_allclose(model.oob_prediction_, risks[-1])
    np.testing.assert_allclose(model.oob_curve_, errors)
    assert model.oob_score_ == pytest.approx(1 - errors[-1])
    assert model.score(X, Y, weights) == pytest.approx(concordance(Y, model.predict(X), weights))
    named = forest(oob_score="c_index", keep_members=False).fit(X, Y, weights, groups=groups)
    assert named.oob_score_ == pytest.approx(model.oob_score_)


def test_explanations_find_the_feature_that_matters():
    model = forest(30).fit(X, Y)
    assert model.feature_importances_.argmax() == model.oob_permutation_importance(X, Y).ranking[0] == 0
    risks = model.partial_dependence(X, 0, grid_resolution=3).average[0]
    assert risks[0] < risks[1] < risks[2]
    np.testing.assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, model.predict(X))


def test_categories_are_ordered_by_the_bag_alone():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": rng.integers(40, size=240)}, dtype="category")
    y = np.column_stack([rng.random(240) < 0.8, rng.exponential(np.exp(frame["site"].to_numpy() % 2 * 4))])
    model = forest(16, max_depth=1).fit(frame, y)
    assert model.score(frame, y) > 0.72
    counts = model.inbag_counts()[:1].repeat(16, axis=0)
    changed = np.where(counts[:1].T == 0, y[::-1], y)
    one, other = (forest(max_depth=2).fit(frame, each, counts=counts) for each in (y, changed))
    times = np.unique(y[:, 1])
    np.testing.assert_array_equal(*(each.predict_survival_function(frame, times) for each in (one, other)))


@pytest.mark.parametrize("scheme", [None, fb.Bayesian(), fb.Subsample(0.1)], ids=repr)
def test_threads_slices_merging_warm_starts_and_saving_keep_the_bits(scheme, tmp_path):
    model = forest(scheme=scheme, max_leaf_nodes=None).fit(X, Y)
    model.save(tmp_path / "forest")
    grown = forest(5, scheme=scheme, warm_start=True).fit(X, Y).set_params(n_estimators=12).fit(X, Y)
    copies = fb.load(tmp_path / "forest"), pickle.loads(pickle.dumps(model)), fb.merge([model[:5], model[5:]])
    for other in *copies, grown, forest(scheme=scheme, n_jobs=3).fit(X, Y):
        assert_same(model, other)
    assert_same(model[3], pickle.loads(pickle.dumps(model[3])))


def test_forests_on_other_rows_merge():
    parts = forest(3).fit(X[:60], Y[:60]), forest(3).fit(X[60:], np.add(Y[60:], [0, 0.5]))
    merged = fb.merge(parts)
    np.testing.assert_array_equal(merged.unique_times_, np.unique(np.r_[Y[:60, 1], Y[60:, 1] + 0.5]))
    each = [part.predict_cumulative_hazard_function(X, merged.unique_times_) for part in parts]
    np.testing.assert_allclose(merged.predict_cumulative_hazard_function(X), np.mean(each, axis=0))


class Wrapped(fb.RandomSurvivalForest):
    """It is fitted as another library's model would be, on repeated rows."""

    def fit(self, X, y):
        assert y.dtype.names == ("event", "time")
        return super().fit(X, y)


def test_validation_and_tuning_use_the_concordance():
    options = {"n_resamples": 8, "random_state": 0, "n_jobs": 1}
    own = fb.prediction_error(forest(5), X, Y, **options)
    wrapped = fb.prediction_error(Wrapped(5, random_state=0), X, Y, loss="c_index", **options)
    assert (own.loss, own.no_information) == ("c_index", 0.5)
    assert own.apparent == wrapped.apparent == pytest.approx(forest(5).fit(X, Y).score(X, Y))
    assert own.loo_bootstrap == pytest.approx(wrapped.loo_bootstrap)
    assert 0.6 < own.estimate < own.apparent
    tuned = fb.tune(forest(), {"max_depth": [0, 3]}, X, Y)
    assert tuned.best_params == {"max_depth": 3}
    assert tuned.best_error == pytest.approx(forest(max_depth=3, oob_score=True).fit(X, Y).oob_score_)
    assert fb.tune(forest(), {"max_depth": [0, 3]}, X, Y, cv=3).errors[0] == 0.5
    assert not is_regressor(forest())
    assert cross_val_score(clone(forest()), X, Y, cv=2).min() > 0.6


def test_noise_scores_at_chance():
    X, y = make_table(1, 600)
    model = forest("auto", oob_score=True).fit(X[::-1], y)
    assert model.oob_score_ == pytest.approx(0.5, abs=0.05)
