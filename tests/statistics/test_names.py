"""The names of a result's outputs, and its frame."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastbag as fb

rng = np.random.default_rng(0)
X, NOISE = rng.lognormal(size=(60, 3)), rng.normal(size=60)
COLUMNS = dict(zip("abc", X.T, strict=True))


def run(data, statistic, **keywords):
    return fb.bootstrap(data, statistic, **{"n_resamples": 999, "random_state": 0} | keywords)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_names_and_the_frame_come_from_the_callers_columns(make):
    table = make(COLUMNS)
    result = run(table, ["mean", "median"])
    assert result.names[2:4] == ("mean, c", "median, a")
    assert result.statistics == ("mean", "median")
    assert "median, a" in repr(result)
    frame = result.to_frame()
    assert type(frame) is type(table)
    figures = result.estimate, result.standard_error, result.bias, *result.confidence_interval
    for column, expected in zip(("estimate", "standard_error", "bias", "low", "high"), figures, strict=True):
        assert np.array_equal(np.asarray(frame[column]), expected.ravel())
    assert result.to_frame("pandas").loc[("median", "b"), "estimate"] == np.median(X[:, 1])
    assert result.to_frame("polars").row(4)[:2] == ("median", "b")
    assert run((table, NOISE), "ols").names == ("intercept", "a", "b", "c")


def test_names_of_other_outputs():
    frame = pd.DataFrame(COLUMNS)
    assert run(frame, "mean").names == run(frame, lambda x, axis: x.max(axis)).names == ("a", "b", "c")
    assert "mean" in repr(run(frame, "mean"))
    assert run(frame.where(frame > 0.2), "mean", nan_policy="omit").names == ("a", "b", "c")
    assert run(X, "mean").names == ("mean[0]", "mean[1]", "mean[2]")
    assert run((X[:, :2], NOISE), "ols").names == ("intercept", "x0", "x1")
    assert run((frame.assign(one=1)[["a", "one"]], NOISE), "ols").names == ("a", "intercept")
    assert run((frame.b, NOISE), "ols").names == run(frame[["b", "c"]], "ols").names == ("intercept", "b")
    assert run(NOISE, lambda x: {"least": x.min(), "most": x.max()}).names == ("least", "most")
    assert fb.compare(frame, frame + 1, "mean", n_resamples=99).names == ("a", "b", "c")
    assert run(NOISE, "mean").to_frame().index.tolist() == ["mean"]
    with pytest.raises(ValueError, match="library must be one of"):
        run(NOISE, "mean").to_frame("os")


def test_segments_that_are_times_are_named_with_the_digits_that_they_need():
    steps, options = np.arange(60) % 2, {"n_resamples": 99, "random_state": 0}
    days = pd.Series(pd.to_datetime(["2024-03-01 00:00", "2024-03-02 06:30"])[steps])
    assert fb.bootstrap(NOISE, "mean", by=days, **options).names == ("2024-03-01", "2024-03-02 06:30")
    table = pd.DataFrame({"arm": "a", "wait": days - days[0]})
    assert fb.bootstrap(NOISE, "mean", by=table, **options).names == ("a, 0:00:00", "a, 1 day, 6:30:00")


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_segments_keep_their_zone(library):
    times = pd.Series(pd.date_range("2024-03-30 12:00", periods=3, freq="D", tz="Europe/Paris").repeat(20))
    by = {"pandas": times, "polars": pl.Series(times), "pyarrow": pa.array(times)}[library]
    result = run(NOISE, "mean", by=by)
    assert result.names[2] == "2024-04-01 12:00:00+02:00"
    assert result.segments == tuple(times[::20])
    assert str(result.to_frame("pandas").index.tz) == "Europe/Paris"
    assert (
        result.to_frame("polars").dtypes[0].time_zone
        == result.to_frame("pyarrow")[0].type.tz
        == "Europe/Paris"
    )


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_segments_may_be_the_largest_integers(library):
    labels = np.array([1, 2**63, 2**64 - 1], np.uint64)
    assert np.array_equal(run(NOISE, "mean", by=labels.repeat(20)).to_frame(library)["segment"], labels)


def test_a_printed_result_names_its_positive_class():
    y = np.where(NOISE > 0, "paid", "free")
    assert "positive class 'paid'" in repr(run((y, X[:, 0]), "auc"))
    assert "positive class 'paid'" in repr(run((X[:, 0], y), "logistic").apply(np.exp))
    assert "positive class" not in repr(run((NOISE > 0, X[:, 0]), "auc"))
