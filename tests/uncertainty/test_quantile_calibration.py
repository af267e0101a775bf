"""Quantiles hold their share of the targets by default."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone
from sklearn.datasets import make_friedman1

import fastbag as fb
from fastbag.ensembles.quantile_shifts import CALIBRATED_LEVELS, average_shifts
from fastbag.uncertainty import quantiles
from tests.specimens import GROUPS, X, Y

LEVELS = [0.95, 0.05, 0.13, 0.75]


def forest(n_estimators=100, **settings):
    return fb.RandomForestRegressor(n_estimators, quantiles=True, random_state=0, **settings)


def one_feature(n_rows):
    """Leaves of one row then give each row the same two or three neighbours in every tree."""
    rng = np.random.default_rng(0)
    x = rng.random((n_rows, 1))
    return x, rng.normal(3 * x[:, 0], 0.2 + x[:, 0])


def share_below(y, found, weights=None):
    return np.average(y[:, None] <= found, 0, weights)


def test_intervals_that_would_be_too_narrow_are_widened():
    x, y = one_feature(6000)
    model = forest().fit(x[:2000], y[:2000])
    assert share_below(y[2000:], model.predict_quantiles(x[2000:], [0.95], calibrate=False)) < 0.8
    assert_allclose(share_below(y[2000:], model.predict_quantiles(x[2000:], LEVELS)), LEVELS, atol=0.025)
    found = model.oob_quantiles(x[:2000], LEVELS)
    assert_allclose(share_below(y[:2000], found), LEVELS, atol=0.005)
    assert np.isin(found, y[:2000]).all()


def test_related_rows_never_make_intervals_narrower():
    rng = np.random.default_rng(0)
    rows, y = (own.repeat(5, axis=0) for own in make_friedman1(200, noise=2, random_state=0))
    model = forest(min_samples_leaf=5).fit(rows, y + rng.normal(0, 0.1, 1000))
    assert np.diff(share_below(y, model.oob_quantiles(rows, [0.1, 0.9], calibrate=False))) > 0.9
    assert_array_equal(*(model.predict_quantiles(rows, [0.1, 0.9], calibrate=c) for c in (False, True)))


@pytest.mark.parametrize("settings", [{}, {"min_samples_leaf": 8, "max_features": 1}])
def test_a_level_gives_the_same_alone_and_never_crosses_another(settings):
    model, levels = forest(30, **settings).fit(X, Y), np.linspace(0, 1, 101)
    found = model.predict_quantiles(X, levels)
    assert (found[:, 1:] >= found[:, :-1]).all()
    assert_array_equal(found[:, 7], model.predict_quantiles(X, levels[7]))
    assert_array_equal(found[:, 50], model.predict_quantiles(X, 0.5, calibrate=False))


@pytest.mark.parametrize("keyword", ["sample_weight", "draw_weight"])
def test_the_shares_are_weighted_as_the_rows_are(keyword):
    x, y = one_feature(2000)
    weights = np.where(x[:, 0] > 0.7, 4.0, 1.0)
    found = forest().fit(x, y, **{keyword: weights}).oob_quantiles(x, [0.1, 0.9])
    weights *= ~np.isnan(found[:, 0])
    assert_allclose(share_below(y, found, weights), [0.1, 0.9], atol=0.005)


def test_each_output_is_calibrated_by_itself_on_the_rows_that_have_votes():
    x, y = one_feature(2000)
    targets = np.c_[y, 1000 * np.roll(y, 1)]
    model = forest(4).fit(x, targets)
    found, has_votes = model.oob_quantiles(x, 0.9), (model.inbag_counts() == 0).any(axis=0)
    assert 0 < has_votes.mean() < 1
    assert_array_equal(np.isnan(found[:, 0]), ~has_votes)
    assert_allclose((targets <= found)[has_votes].mean(axis=0), 0.9, atol=0.005)


def test_a_large_table_is_calibrated_on_a_sample_whether_dense_or_sparse(monkeypatch):
    monkeypatch.setattr(quantiles, "MOST_ROWS", 1500)
    x, y = one_feature(4000)
    rows = np.c_[x, x * (x > 0.5)][x[:, 0].argsort()]
    y = y[x[:, 0].argsort()]
    found = forest(20).fit(np.asfortranarray(rows), y).predict_quantiles(rows, LEVELS)
    model = forest(20).fit(sparse.csr_array(rows), y)
    assert_array_equal(model.predict_quantiles(rows, LEVELS), found)
    assert_allclose(share_below(y, model.oob_quantiles(sparse.csr_array(rows), LEVELS)), LEVELS, atol=0.025)


def test_huge_leaves_are_not_corrected():
    x, y = one_feature(9000)
    model = forest(3, max_depth=1).fit(x, y)
    assert_array_equal(*(model.predict_quantiles(x[:9], LEVELS, calibrate=c) for c in (False, True)))
    assert np.isinf(model.predict_quantiles(x[:9], [0.0001, 1])).all()


@pytest.mark.parametrize("constraints", [None, [1, 0, 0, 0]])
@pytest.mark.parametrize("y", [np.ones(len(X)), np.sign(Y - np.median(Y)) * 1e300, Y.round() * 5e-324])
def test_extreme_targets_give_quantiles_among_themselves(y, constraints):
    model = forest(10, monotonic_cst=constraints).fit(X, y, groups=GROUPS)
    assert np.isin(fb.merge([model, model]).predict_quantiles(X, [0.02, 0.5, 0.9]), y).all()
    assert np.isin(model.predict_quantiles(X, [0.02, 0.5, 0.9]), y).all()


def test_slices_and_merged_models_keep_their_coverage():
    x, y = one_feature(8000)
    first, second = forest().fit(x[:2000], y[:2000]), forest(50).set_params(random_state=1)
    for model in first[:30], fb.merge([first, second.fit(x[:2000], y[:2000])]):
        assert_allclose(share_below(y[4000:], model.predict_quantiles(x[4000:], LEVELS)), LEVELS, atol=0.03)
    merged = fb.merge([first, second.fit(x[2000:4000], y[2000:4000])])
    assert 0.9 < np.diff(share_below(y[4000:], merged.predict_quantiles(x[4000:], [0.05, 0.95]))) < 0.97


@pytest.mark.parametrize("keyword", ["sample_weight", "draw_weight"])
def test_the_target_of_a_row_without_weight_is_never_a_quantile(keyword):
    x, y = one_feature(600)
    has_weight = np.arange(600) % 3 > 0
    y = np.where(has_weight, np.exp(y) + 0.1, 0)
    model = forest(30).fit(x, y, **{keyword: has_weight})
    for own in model, fb.merge([model, forest(5).fit(x[has_weight], y[has_weight])]):
        found = own.predict_quantiles(x, [0.01, 0.05])
        assert np.isin(found, y[has_weight]).all()
        assert found.min() == y[has_weight].min()


@pytest.mark.parametrize(
    ("settings", "keywords"),
    [({"scheme": fb.Bayesian()}, {}), ({"bootstrap": False}, {}), ({}, {"counts": np.ones((3, 200), int)})],
)
def test_a_fit_that_leaves_no_row_out_gives_only_plain_quantiles(settings, keywords):
    x, y = one_feature(200)
    model = forest(3, min_samples_leaf=5, **settings).fit(x, y, **keywords)
    for own in model, model[:2], fb.merge([forest(3).fit(x[:99], y[:99]), model]):
        with pytest.raises(ValueError, match="bootstrap=True and scheme=None, or pass calibrate=False"):
            own.predict_quantiles(x, 0.9)
        assert np.isin(own.predict_quantiles(x, 0.9, calibrate=False), y).all()


def proportional_noise(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((n_rows, 2))
    return x, np.exp(rng.normal(4 * x[:, 0], 0.3))


@pytest.mark.parametrize("constraints", [None, [1]])
def test_small_and_large_targets_are_covered_alike(constraints):
    """The noise grows 55-fold, so no one shift suits all the rows."""
    x, y = proportional_noise(25_000)
    x, is_new = x[:, :1], np.arange(len(y)) >= 5000
    model = forest(60, monotonic_cst=constraints).fit(x[~is_new], y[~is_new])
    for find, rows in (model.predict_quantiles, is_new), (model.oob_quantiles, ~is_new):
        low, high = find(x[rows], [0.05, 0.95]).T
        is_inside = ((low <= y[rows]) & (y[rows] <= high))[x[rows, 0].argsort()]
        assert_allclose(is_inside.reshape(5, -1).mean(axis=1), 0.9, atol=0.07)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("direction", [1, -1])
def test_every_quantile_obeys_monotonic_constraints(direction, seed, tmp_path):
    """The noise grows faster than the mean, so the true lower quantiles do not."""
    rng = np.random.default_rng(seed)
    x = rng.random((400, 2))
    y = rng.normal(x[:, 0] + x[:, 1], 0.1 + 2 * x[:, 0]).round(seed)
    x[:, 0] *= direction
    model = forest(20, monotonic_cst=[direction, 0])
    other = clone(model).fit(x[:100], y[:100])
    model.fit(x, y, rng.exponential(size=400)).save(tmp_path / "model")
    line = np.c_[direction * np.linspace(-0.1, 1.1, 200), np.full(200, rng.random())]
    for own in model, model[:5], fb.merge([model, other]), fb.load(tmp_path / "model"):
        found = own.predict_quantiles(line, np.linspace(0.02, 0.98, 25))
        assert (np.diff(found, axis=0) >= 0).all()
        assert (np.diff(found, axis=1) >= 0).all()
        assert (found[-1] > found[0]).any()


def test_a_constrained_forest_merged_with_a_free_one_takes_its_shifts():
    x, y = one_feature(6000)
    parts = [forest(50, monotonic_cst=[1]), forest(50).set_params(random_state=1)]
    free = parts[1].fit(x[:2000], y[:2000])._state.calibration
    mean = average_shifts([parts[0].fit(x[:2000], y[:2000])._state.calibration, free], [50, 50])
    assert not mean.is_monotone
    assert_allclose(mean.shifts[0], free.at(0, mean.knots[0], CALIBRATED_LEVELS))


@pytest.mark.parametrize("constraints", [None, [1, 0]])
@pytest.mark.parametrize("n_rows", [30, 300])
def test_a_level_that_the_rows_are_too_few_for_is_open(n_rows, constraints):
    """A new target is the highest of 31 once in 31 times. Rows with next to no weight add nothing."""
    x, y = proportional_noise(n_rows)
    weights = np.where(np.arange(n_rows) < 30, 1, 1e-20)
    model = forest(monotonic_cst=constraints).fit(x, y, weights)
    for find in model.predict_quantiles, model.oob_quantiles:
        found = find(x, [0, 0.005, 0.032, 1 / 31, 30 / 31, 0.968, 0.995, 1])
        assert (found[:, :3] == -np.inf).all()
        assert np.isin(found[:, 3:5], y).all()
        assert (found[:, 5:] == np.inf).all()
