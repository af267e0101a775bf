"""What the result of `tune` shows, and the losses of quantiles and counts."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mean_pinball_loss

import fastbag as fb
from tests.specimens import X, Y

FOREST = fb.RandomForestRegressor(20, max_depth=4, random_state=0)
UPPER = fb.metric("pinball", quantile=0.9)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_the_frame_has_every_candidate(library):
    grid = [{"max_depth": [1, None], "min_samples_leaf": [2]}, {"scheme": [fb.Poisson()]}]
    result = fb.tune(FOREST, grid, X, Y, cv=2)
    frame = result.to_frame(library)
    frame = frame.reset_index() if library == "pandas" else frame.to_pandas()
    assert list(frame) == [
        "candidate",
        "max_depth",
        "min_samples_leaf",
        "scheme",
        "error",
        "rank",
        "split_0",
        "split_1",
    ]
    assert frame["max_depth"].fillna("unset").tolist() == ["1", "None", "unset"]
    assert_array_equal(frame["min_samples_leaf"], [2, 2, np.nan])
    assert_array_equal(frame[["error", "split_0", "split_1"]], np.c_[result.errors, result.fold_errors])
    assert_array_equal(frame["rank"], pd.Series(result.errors).rank())


def test_the_frame_is_of_the_library_of_x():
    assert isinstance(fb.tune(FOREST, {"max_depth": [1]}, pl.DataFrame(X), Y).to_frame(), pl.DataFrame)


def tuned(name, best, *others):
    candidates = tuple({name: value} for value in (best, *others))
    return fb.Tuning(
        "squared", candidates, np.arange(len(candidates)) / 2, tuple(range(len(candidates))), None, 0
    )


def test_printing_says_what_it_leaves_out():
    assert "and 2 more" in repr(tuned("alpha", *range(12)))
    assert "more" not in repr(tuned("alpha", *range(10)))


@pytest.mark.parametrize(
    ("name", "values", "is_at_edge"),
    [
        ("max_depth", [8, 2, 4], True),
        ("max_depth", [2, 4, None], True),
        ("max_depth", [4, 2, 8], False),
        ("max_depth", [8, 2, None], False),
        ("max_depth", [None, 2, 8], False),
        ("max_depth", [3], False),
        ("alpha", [0.1, 1, 10], True),
        ("alpha", [0, 1, 10], False),
        ("min_samples_leaf", [2, 5], True),
        ("estimator__min_samples_leaf", [1, 5], False),
        ("max_features", [1.0, 0.5], False),
        ("max_features", [0.5, 0.2, 3], True),
        ("max_features", [0.5, "sqrt", 3], False),
        ("bootstrap", [True, False], False),
    ],
)
def test_a_winner_at_the_edge_is_named(name, values, is_at_edge):
    result = tuned(name, *values)
    assert result.at_edge == (name,) * is_at_edge
    assert ("edge of the grid" in repr(result)) == is_at_edge


def test_the_pinball_loss_judges_the_quantiles_of_a_model_that_has_them():
    result = fb.tune(FOREST, {"quantiles": [False, True]}, X, Y, loss=UPPER)
    model = result.best_estimator
    predictions = model.oob_prediction_, model.oob_quantiles(X, 0.9)
    assert_allclose(result.errors, [mean_pinball_loss(Y, each, alpha=0.9) for each in predictions])
    assert result.loss == "pinball(quantile=0.9)"

    split = np.arange(160), np.arange(160, 240)
    error = fb.tune(FOREST, {"quantiles": [True]}, X, Y, loss=UPPER, cv=[split]).best_error
    later = model.fit(X[:160], Y[:160]).predict_quantiles(X[160:], 0.9)
    assert error == pytest.approx(mean_pinball_loss(Y[160:], later, alpha=0.9))


def test_the_level_of_the_pinball_loss_is_kept(tmp_path):
    result = pickle.loads(pickle.dumps(fb.bootstrap((Y, X[:, 0]), UPPER, n_resamples=99, random_state=0)))
    assert result.estimate == pytest.approx(mean_pinball_loss(Y, X[:, 0], alpha=0.9))
    assert result.interval(method="studentized").low < result.estimate
    fb.RandomForestRegressor(loss=UPPER).save(tmp_path / "model")
    assert fb.load(tmp_path / "model").loss == UPPER


def test_the_poisson_loss_of_a_prediction_of_zero_is_finite():
    assert fb.bootstrap(([0, 1] * 9, [0.0] * 18), "poisson", n_resamples=99).estimate == pytest.approx(
        52 * np.log(2) - 1
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.metric("pinball", quantile=90), "quantile must be"),
        (lambda: fb.metric("pinball", threshold=0.5), "takes no threshold"),
        (lambda: fb.metric("mae", quantile=0.5), "takes no quantile"),
        (lambda: fb.metric("f1", quantile=0.5), "takes no quantile"),
        (lambda: fb.tune(FOREST, {"max_depth": [1]}, X, Y, loss="poisson"), "never negative"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
