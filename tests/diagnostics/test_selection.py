"""`select_features`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import fastbag as fb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 6))
Y = X[:, 0] + X[:, 2] + 0.5 * RNG.normal(size=300)
FOREST = fb.RandomForestRegressor(8, max_depth=4, random_state=0, n_jobs=1)
TABLE = pd.DataFrame(
    {
        "shop": RNG.choice(list("abcdefgh"), 300),
        "label": [f"n{k}" for k in RNG.integers(100, size=300)],
        "placed": pd.date_range("2024-01-01", periods=300),
        "size": np.where(RNG.random(300) < 0.1, np.nan, X[:, 0]),
        "noise": X[:, 1],
    }
)
SALES = 2.0 * TABLE["shop"].isin(list("adg")) + 2 * (TABLE["placed"].dt.day_of_week > 4) + X[:, 0]


@pytest.mark.parametrize(
    "model",
    [
        FOREST,
        fb.RandomForestRegressor(8, monotonic_cst={"size": 1}),
        fb.BaggingRegressor(),
        DecisionTreeRegressor(max_depth=6),
    ],
    ids=repr,
)
def test_the_columns_that_matter_are_selected(model):
    result = fb.select_features(model, TABLE, SALES, random_state=0)
    expected = ("shop", "placed", "size") if "fastbag" in type(model).__module__ else ("shop", "size")
    assert result.selected == expected
    assert not hasattr(model, "n_features_in_")


def test_the_result_follows_benjamini_and_hochberg():
    result = fb.select_features(FOREST, pl.DataFrame(X), Y, false_discovery_rate=0.2)
    assert_allclose(result.q_values, stats.false_discovery_control(result.p_values))
    assert_array_equal(result.support, result.q_values <= 0.2)
    assert result.p_values.min() == 1 / (1 + 6 * result.n_resamples)
    frame = result.to_frame()
    assert frame.filter("selected")["feature"].to_list() == ["column_0", "column_2"]
    assert_array_equal(frame["p_value"], result.p_values)
    assert "2 of 6 features" in repr(result)


def test_only_the_seed_changes_the_result():
    first = fb.select_features(FOREST, X, Y)
    assert_array_equal(fb.select_features(FOREST, X.tolist(), Y, n_jobs=2).importances, first.importances)
    of_sparse = fb.select_features(FOREST, sparse.csr_array(X), Y)
    assert_array_equal(of_sparse.p_values, first.p_values)
    assert_allclose(of_sparse.importances, first.importances, 1e-12)  # Its builder adds in another order.
    assert (fb.select_features(FOREST, X, Y, random_state=1).importances != first.importances).all()


def test_rows_without_weight_do_not_count():
    y, weights = np.where(np.arange(300) < 150, Y, 3 * X[:, 4]), 1.0 * (np.arange(300) < 150)
    assert fb.select_features(FOREST, X, y, sample_weight=weights).selected == ("x0", "x2")


def test_a_constant_target_selects_nothing():
    assert_array_equal(fb.select_features(FOREST, X, np.ones(300)).p_values, 1)


def correlated(rng):
    return rng.normal(size=(100, 1)) + 0.2 * rng.normal(size=(100, 10)), rng.normal(size=100), {}


def grouped(rng):
    groups = np.arange(20).repeat(rng.integers(2, 12, 20))
    return rng.normal(size=(20, 10))[groups], rng.normal(size=20)[groups], {"groups": groups}


def series(rng):
    values = np.apply_along_axis(np.convolve, 0, rng.normal(size=(160, 11)), np.ones(12), "valid")
    return values[:, 1:], values[:, 0], {"scheme": fb.Blocks(12)}


@pytest.mark.slow
@pytest.mark.parametrize("make", [correlated, grouped, series])
def test_p_values_of_noise_are_not_too_small(make):
    """Taken as independent rows, the groups and the series put over two thirds of them under 0.1."""
    forest, p_values = fb.RandomForestRegressor(12, max_depth=2, n_jobs=1), []
    for seed in range(15):
        rows, y, design = make(np.random.default_rng(seed))
        result = fb.select_features(forest, rows, y, n_resamples=10, random_state=seed, **design)
        p_values += result.p_values.tolist()
    assert np.mean(np.array(p_values) <= 0.1) < 0.13
    assert 0.35 < np.mean(p_values) < 0.65


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"false_discovery_rate": 0}, ValueError, "false_discovery_rate"),
        ({"false_discovery_rate": 10}, ValueError, "false_discovery_rate"),
        ({"n_resamples": 9}, ValueError, "at least 10"),
        ({"y": Y[:9]}, ValueError, "y"),
        ({"groups": [0, 1]}, ValueError, "groups"),
        ({"estimator": Ridge()}, TypeError, "feature_importances_"),
        ({"estimator": fb.BaggingRegressor(Ridge(), 2)}, TypeError, "feature_importances_"),
        ({"estimator": DecisionTreeRegressor(), "strata": Y > 0}, ValueError, "would do nothing"),
        ({"estimator": DecisionTreeRegressor(), "scheme": fb.Poisson()}, ValueError, "would do nothing"),
    ],
)
def test_bad_input(changes, error, message):
    with pytest.raises(error, match=message):
        fb.select_features(**{"estimator": FOREST, "X": X, "y": Y} | changes)
