"""Ensembles split a date on its parts, and it stays one column to the user."""

import datetime as dt
import pickle
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbag as fb
from fastbag.inputs.date_parts import PART_NAMES
from fastbag.inputs.features import Schema
from tests import specimens

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2021-01-01", periods=800)
X = pd.DataFrame({"noise": RNG.random(800), "placed": DAYS, "size": RNG.random(800)})
IS_WEEKEND = np.asarray(DAYS.day_of_week >= 5)
Y = 10.0 * IS_WEEKEND + 3 * X["size"].to_numpy()
FOREST = fb.RandomForestRegressor(12, random_state=0).fit(X[:700], Y[:700])


def parts_by_pandas(times):
    in_leap_year = times.day_of_year + ((times.month > 2) & ~times.is_leap_year)
    return np.c_[times.day_of_week, in_leap_year, times.month, times.day, times.hour * 60 + times.minute]


def encode_parts(table, new=None):
    model = fb.RandomForestRegressor(1, max_depth=0).fit(table, np.zeros(len(table)))
    return model.encode(table if new is None else new)[:, 1:]


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York", "Australia/Lord_Howe", "-03:30"])
def test_parts_are_those_of_pandas_on_the_clocks_of_the_fit(zone):
    seconds = np.r_[RNG.integers(-2 * 10**9, 2 * 10**9, 500), 1_710_000_000 + 600 * np.arange(200)]
    times = pd.DatetimeIndex(seconds.astype("M8[s]")).insert(3, pd.NaT)
    times = times if zone is None else times.tz_localize("UTC").tz_convert(zone)
    frame = pd.DataFrame({"at": times})
    for table in frame, pa.table(frame), frame.astype(object):
        assert_array_equal(encode_parts(table), parts_by_pandas(times))
    elsewhere = frame if zone is None else pd.DataFrame({"at": times.tz_convert("Asia/Tokyo")})
    for rows in slice(None), slice(5):
        assert_array_equal(encode_parts(frame, elsewhere[rows]), parts_by_pandas(times)[rows])


def test_the_calendar_holds_over_centuries():
    days = np.arange(-200_000, 200_000, 37).astype("M8[D]").astype("M8[s]")
    assert_array_equal(encode_parts(days[:, None]), parts_by_pandas(pd.DatetimeIndex(days))[:, :4])


def test_each_library_names_the_zone():
    times = pd.date_range("2024-03-01", periods=99, freq="17h", tz="Europe/Paris")
    tables = (
        pl.from_pandas(pd.DataFrame({"at": times})),
        pd.DataFrame({"at": times.tz_convert("dateutil/Europe/Paris")}),
    )
    for table in tables:
        assert_array_equal(encode_parts(table), parts_by_pandas(times))


def test_times_in_several_zones_are_read_in_utc():
    times = pd.date_range("2024-03-01", periods=99, freq="17h", tz="UTC")
    zones = [ZoneInfo("Asia/Tokyo"), dt.UTC, ZoneInfo("America/Lima")] * 33
    rows = [[time.astimezone(zone)] for time, zone in zip(times.to_pydatetime(), zones, strict=True)]
    assert_array_equal(encode_parts(rows), parts_by_pandas(times))


def test_only_the_parts_that_vary_are_kept():
    assert FOREST.encoded_names_.tolist() == [*X, *(f"placed ({name})" for name in PART_NAMES[:4])]
    mondays = pd.DataFrame(
        {"week": pd.date_range("2024-01-01", periods=4, freq="7D"), "wait": DAYS[:4] - DAYS[0]}
    )
    names = fb.RandomForestRegressor(1).fit(mondays, range(4)).encoded_names_
    assert names.tolist() == ["week", "wait", "week (day of the year)", "week (day of the month)"]


@pytest.mark.parametrize(
    "model",
    [
        fb.RandomForestRegressor(12, random_state=0),
        fb.BaggingRegressor(random_state=0),
        fb.BaggingRegressor(fb.StumpRegressor(), random_state=0),
        fb.DecisionTreeRegressor(date_parts=True, random_state=0),
    ],
    ids=repr,
)
def test_the_weekend_is_forecast(model):
    assert model.fit(X[:700], Y[:700]).score(X[700:], Y[700:]) > 0.9
    assert (model.n_features_in_, len(model.categories_)) == (3, 3)
    assert model.feature_importances_.shape == (3,)
    assert model.feature_importances_[1] > 0.9


def test_a_forest_equals_one_on_parts_that_were_added_by_hand():
    by_hand = np.c_[X["noise"], DAYS.as_unit("s").asi8, X["size"], parts_by_pandas(DAYS)[:, :4]]
    plain = fb.RandomForestRegressor(12, random_state=0).fit(by_hand[:700], Y[:700])
    assert_array_equal(FOREST.predict(X), plain.predict(by_hand))
    assert_array_equal(FOREST.predict(X.iloc[799].to_dict()), plain.predict(by_hand[799:]))
    assert_array_equal(FOREST.predict_encoded(FOREST.encode(X)), plain.predict(by_hand))
    assert_array_equal(FOREST[0].tree_.apply(by_hand), plain[0].apply(by_hand))
    assert_allclose(
        FOREST.feature_importances_, np.bincount([0, 1, 2, 1, 1, 1, 1], plain.feature_importances_)
    )
    assert_allclose(
        FOREST.oob_permutation_importance(X[:700], Y[:700]).importances,
        plain.oob_permutation_importance(
            by_hand[:700], Y[:700], features=[0, [1, 3, 4, 5, 6], 2]
        ).importances,
    )


@pytest.mark.parametrize(
    "model",
    [
        fb.DecisionTreeRegressor(),
        fb.RandomForestRegressor(2, date_parts=False),
        fb.RandomForestRegressor(2, categorical_features=["placed"]),
        fb.BaggingRegressor(fb.DecisionTreeRegressor(date_parts=False), 2),
        fb.BaggingRegressor(fb.StumpRegressor("placed"), 2),
    ],
    ids=repr,
)
def test_models_without_parts(model):
    assert model.fit(X, Y).encode(X).shape == X.shape


def test_a_constraint_holds_for_the_whole_date():
    rising = fb.RandomForestRegressor(5, monotonic_cst={"placed": 1}, random_state=0).fit(X, Y)
    assert (np.diff(rising.predict(X.assign(noise=0.5, size=0.5))) >= 0).all()
    other = fb.RandomForestRegressor(5, monotonic_cst=[0, 0, 1], random_state=0).fit(X[:700], Y[:700])
    assert other.score(X[700:], Y[700:]) > 0.9


def test_a_member_that_draws_a_date_gets_its_parts_and_no_other_does():
    model = fb.BaggingRegressor(n_estimators=12, max_features=2, random_state=0).fit(X, Y)
    assert model.estimators_features_.shape == (12, 2)
    for member, drawn in zip(model, model.estimators_features_, strict=True):
        assert np.flatnonzero(member.feature_importances_).tolist() == drawn.tolist()
        assert (member.tree_.feature[0] == 3) == (1 in drawn)


@pytest.mark.parametrize("features", [["placed"], ["size", "placed"], ["placed", "size"], ["size"]])
def test_partial_dependence_moves_the_parts_with_the_date(features):
    rows = X[:700:50]
    result = FOREST.partial_dependence(rows, features, grid_resolution=5, kind="both")
    for point in np.ndindex(result.average.shape[1:]):
        values = {name: own[k] for name, own, k in zip(features, result.grid_values, point, strict=True)}
        assert_allclose(result.individual[0, :, *point], FOREST.predict(rows.assign(**values)))


def test_shap_values_are_those_of_the_columns_of_x():
    values = FOREST.shap_values(X[700:])
    assert values.shape == (100, 3)
    assert_allclose(values.sum(axis=1) + FOREST.expected_value_, FOREST.predict(X[700:]))
    assert_array_equal(values[:, 1] > 0, IS_WEEKEND[700:])


HOURS = pd.date_range("2023-01-01", "2025-12-31", freq="13h", tz="Europe/Oslo")


@pytest.mark.parametrize(
    ("times", "y", "left", "right"),
    [
        (DAYS, IS_WEEKEND, "is a Monday to Friday or missing", "is a Saturday or Sunday"),
        (DAYS, DAYS.day == 1, "is on day 1 of the month", "is on day 2 to 31 of the month or missing"),
        (
            DAYS,
            DAYS.strftime("%m%d") > "1224",
            "is on 1 January to 24 December or missing",
            "is on 25 December to 31 December",
        ),
        (
            HOURS,
            HOURS.hour < 6,
            "is at 00:00 to 05:30 (Europe/Oslo)",
            "is at 05:31 to 23:59 (Europe/Oslo) or missing",
        ),
    ],
)
def test_rules_name_the_days(times, y, left, right):
    stump = fb.StumpRegressor(date_parts=True).fit({"placed": times}, y)
    assert fb.export_text(stump).splitlines()[::2] == [f"|--- placed {left}", f"|--- placed {right}"]


def test_a_distilled_tree_has_the_parts():
    assert "placed is a Saturday or Sunday" in fb.export_text(FOREST.distill(X, max_depth=1).tree)


def test_models_with_different_parts_can_be_merged():
    chosen = [DAYS.day == 1, DAYS.day_of_week == 0, slice(None)]
    models = [fb.RandomForestRegressor(3, random_state=0).fit(X[rows], Y[rows]) for rows in chosen]
    models.append(fb.RandomForestRegressor(3, date_parts=False, random_state=0).fit(X, Y))
    for order in models, models[::-1]:
        assert_allclose(fb.merge(order).predict(X), np.mean([each.predict(X) for each in models], axis=0))


def test_parts_and_their_zone_are_saved(tmp_path):
    frame = pd.DataFrame({"at": HOURS})
    model = fb.RandomForestRegressor(3, max_depth=3, random_state=0).fit(frame, HOURS.hour)
    model.save(tmp_path / "model")
    for loaded in fb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(loaded.predict(frame), model.predict(frame))


@pytest.mark.parametrize(
    "part", [[0, "weekday", None], [1, "era", None], [1, "month", "Mars/Base"], [1, "month"]]
)
def test_a_damaged_part_is_refused(part):
    with pytest.raises(ValueError, match=r"part of a date|time zone|unpack"):
        Schema.from_state(FOREST._state.schema.to_state() | {"parts": [part]})


def test_a_warm_start_keeps_to_the_parts_of_the_first_fit():
    grown = fb.RandomForestRegressor(5, warm_start=True, random_state=0).fit(X[:700], Y[:700])
    assert_array_equal(grown.set_params(n_estimators=12).fit(X[:700], Y[:700]).predict(X), FOREST.predict(X))
    old = fb.load(Path(specimens.__file__).parent / "storage/format-2/forest_categories.fastbag")
    assert old.oob_permutation_importance(specimens.FRAME, specimens.SALES).importances.shape == (4, 12)
    old.set_params(n_estimators=14, warm_start=True).fit(specimens.FRAME, specimens.SALES)
    assert old.encode(specimens.FRAME).shape == specimens.FRAME.shape
