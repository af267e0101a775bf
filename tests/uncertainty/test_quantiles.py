"""`predict_quantiles` and `oob_quantiles`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import fastbag as fb
from fastbag.ensembles import chunks
from fastbag.uncertainty import leaf_rows, quantiles
from tests.specimens import FRAME, GAPS, GROUPS, SALES, WEIGHTS, X, Y

LEVELS = [0.9137, 0, 0.0511, 1, 0.5003, 0.5003]


def tree_weights(model, training, rows, weights):
    """Meinshausen's weight of each training row, in each tree and for each of `rows`."""
    is_neighbour = model.apply(rows).T[:, :, None] == model.apply(training).T[:, None, :]
    masses = is_neighbour * (model.inbag_counts() * weights)[:, None, :]
    return masses / masses.sum(axis=2, keepdims=True)


def weighted_quantiles(y, masses):
    return [
        np.quantile(y[row > 0], LEVELS, 0, method="inverted_cdf", weights=row[row > 0]).T for row in masses
    ]


@pytest.mark.parametrize(
    ("model", "training", "y", "weights"),
    [
        (fb.RandomForestRegressor(20), X, Y, np.ones(len(X))),
        (fb.RandomForestRegressor(20, min_samples_leaf=9), GAPS, Y.round(), WEIGHTS - 0.25),
        (fb.RandomForestRegressor(20, max_depth=4, scheme=fb.Bayesian()), FRAME, SALES, WEIGHTS),
        (fb.BaggingRegressor(fb.StumpRegressor(0, 1.9), 20, max_samples=20), X, Y, WEIGHTS),
        (fb.RandomForestRegressor(20, min_samples_leaf=3), X, np.c_[Y, X[:, 3]], WEIGHTS),
        (fb.RandomForestRegressor(20, max_depth=3), X, np.c_[Y, X[:, 3]].round(), WEIGHTS),
    ],
)
def test_they_are_quantiles_of_the_forests_weights(model, training, y, weights, monkeypatch):
    monkeypatch.setattr(leaf_rows, "BATCH_CELLS", 7 * len(X))
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 300)
    model.set_params(quantiles=True, random_state=0).fit(training, y, weights)
    masses = tree_weights(model, training, training[:40], weights).mean(axis=0)
    assert_allclose(masses @ y, model.predict(training[:40]), atol=1e-12)
    expected = weighted_quantiles(y, masses)
    assert_array_equal(model.predict_quantiles(training[:40], LEVELS, calibrate=False), expected)
    assert_array_equal(
        model.predict_quantiles(training[:40], LEVELS[0], calibrate=False), np.array(expected)[..., 0]
    )


@pytest.mark.parametrize(
    ("training", "y", "settings", "keywords"),
    [
        (X, Y, {}, {}),
        (GAPS, Y.round(), {"min_samples_leaf": 9}, {"groups": GROUPS}),
        (FRAME, np.c_[SALES, Y], {"max_depth": 3}, {"counts": fb.counts(len(X), 5, random_state=1)}),
        (X, Y, {"max_depth": 0}, {}),
    ],
)
def test_out_of_bag_they_come_from_the_trees_that_left_the_row_out(
    training, y, settings, keywords, monkeypatch
):
    monkeypatch.setattr(quantiles, "BATCH_CELLS", 2 * len(X))
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 5 * 37)
    model = fb.RandomForestRegressor(5, quantiles=True, random_state=0, **settings)
    model.fit(training, y, WEIGHTS, **keywords)
    is_out = model.inbag_counts() == 0
    masses = (tree_weights(model, training, training, WEIGHTS) * is_out[:, :, None]).sum(axis=0)
    has_votes, found = masses.any(axis=1), model.oob_quantiles(training, LEVELS, calibrate=False)
    assert not masses.diagonal().any()
    assert 0 < has_votes.sum() < len(X)
    assert np.isnan(found[~has_votes]).all()
    assert_array_equal(found[has_votes], weighted_quantiles(y, masses[has_votes]))
    assert_array_equal(model.oob_quantiles(training, LEVELS[0], calibrate=False), found[..., 0])


def test_out_of_bag_intervals_cover_the_training_rows_at_their_level():
    rng = np.random.default_rng(0)
    rows = rng.random((3000, 5))
    y = rng.normal(rows[:, 0], 0.5 + rows[:, 1])
    model = fb.RandomForestRegressor(150, min_samples_leaf=10, max_features=2, quantiles=True, random_state=0)
    found = model.fit(rows, y).oob_quantiles(rows, [0.1, 0.5, 0.9], calibrate=False)
    assert_allclose((y[:, None] <= found).mean(axis=0), [0.1, 0.5, 0.9], atol=0.02)
    assert_array_equal(
        model.set_params(n_jobs=1).oob_quantiles(rows, [0.1, 0.5, 0.9], calibrate=False), found
    )


def test_out_of_bag_quantiles_need_the_training_rows_and_bags_that_leave_some_out():
    model = fb.RandomForestRegressor(3, quantiles=True).fit(X, Y)
    for rows in X[::-1], X[:9]:
        with pytest.raises(ValueError, match="X differs"):
            model.oob_quantiles(rows, 0.5)
    with pytest.raises(ValueError, match="needs rows that are out of bag"):
        model.set_params(bootstrap=False).fit(X, Y).oob_quantiles(X, 0.5)
    with pytest.raises(ValueError, match="oob_quantiles needs a model that was fitted with quantiles=True"):
        model.set_params(quantiles=False).fit(X, Y).oob_quantiles(X, 0.5)


def test_a_level_that_is_met_exactly_is_not_lost_to_rounding():
    y = np.arange(10_000.0)
    model = fb.RandomForestRegressor(7, max_depth=0, bootstrap=False, quantiles=True).fit(y[:, None], y)
    assert_array_equal(
        model.predict_quantiles([[0]], np.arange(1, 11) / 10, calibrate=False)[0], y[999::1000]
    )


def test_intervals_follow_the_noise_and_cover_new_responses():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.2, 2, (8000, 1))
    y = rng.normal(x[:, 0], x[:, 0])
    model = fb.RandomForestRegressor(50, min_samples_leaf=100, quantiles=True, random_state=0)
    low, high = model.fit(x[:5000], y[:5000]).predict_quantiles(x[5000:], [0.1, 0.9]).T
    assert np.mean((low <= y[5000:]) & (y[5000:] <= high)) == pytest.approx(0.8, abs=0.03)
    assert np.median((high - low) / x[5000:, 0]) == pytest.approx(2.563, rel=0.06)


def test_a_leaf_keeps_one_entry_for_each_distinct_target():
    x = np.random.default_rng(0).uniform(0, 5, (200_000, 1))
    model = fb.RandomForestRegressor(5, quantiles=True, random_state=0).fit(x, np.floor(x[:, 0]))
    assert len(model._state.leaf_rows.rows) == 5 * 5
    assert_array_equal(model.predict_quantiles([[0.5], [3.5]], [0.1, 0.9]), [[0, 0], [3, 3]])


def test_warm_starts_threads_and_refits_give_the_same_quantiles():
    whole = fb.RandomForestRegressor(60, quantiles=True, random_state=0, n_jobs=1).fit(X, Y)
    model = fb.RandomForestRegressor(25, quantiles=True, random_state=0).fit(X, -Y)
    model.predict_quantiles(X, 0.5)
    model.fit(X, Y).set_params(n_estimators=60, warm_start=True).fit(X, Y)
    assert_array_equal(model.predict_quantiles(X, LEVELS), whole.predict_quantiles(X, LEVELS))


def test_what_cannot_give_quantiles_is_refused():
    model = fb.RandomForestRegressor(3, quantiles=True).fit(X, Y)
    for q in -0.1, 50, np.nan, [], [[0.5]], "median":
        with pytest.raises(ValueError, match="q must"):
            model.predict_quantiles(X, q)
    with pytest.raises(ValueError, match="fitted with quantiles=True"):
        model.set_params(quantiles=False).fit(X, Y).predict_quantiles(X, 0.5)
    with pytest.raises(ValueError, match="own trees"):
        fb.BaggingRegressor(Ridge(), quantiles=True).fit(X, Y)
    with pytest.raises(ValueError, match="keep_members=True"):
        fb.RandomForestRegressor(quantiles=True, keep_members=False).fit(X, Y)


def test_extra_trees_with_all_the_rows_say_what_they_need():
    model = fb.ExtraTreesRegressor(5, quantiles=True, random_state=0).fit(X, Y)
    for call in (
        lambda: model.predict_quantiles(X, 0.1),
        lambda: model.oob_quantiles(X, 0.1),
        lambda: model.oob_permutation_importance(X, Y),
        lambda: model.predict_std(X),
    ):
        with pytest.raises(ValueError, match="bootstrap=True"):
            call()
    with pytest.raises(ValueError, match="bootstrap=True, or pass cv"):
        fb.tune(model, {"max_depth": [1]}, X, Y)
    low, high = model.set_params(bootstrap=True).fit(X, Y).predict_quantiles(X, [0.1, 0.9]).T
    assert np.mean(low < high) > 0.9
