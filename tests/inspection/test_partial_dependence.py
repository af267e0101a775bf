"""Partial dependence against scikit-learn's brute method, and against plain predictions where that cannot go."""

import datetime
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastbag as fb
from fastbag.inspection import partial_dependence as own_dependence
from tests import specimens
from tests.specimens import FRAME, GAPS, LABELS, SALES, WEIGHTS, X, Y

NUMERIC = [name for name in specimens.RECIPES if specimens.rows(name) is X or specimens.rows(name) is GAPS]
NUMERIC.remove("forest_class_outputs")


def assert_as_scikit_learn(model, rows, features, **options):
    expected = partial_dependence(model, rows, features, method="brute", kind="both", **options)
    both = model.partial_dependence(rows, features, kind="both", **options)
    for own, theirs in zip(both.grid_values, expected["grid_values"], strict=True):
        assert_allclose(own, theirs, atol=1e-15)
    assert_allclose(both["individual"], expected["individual"], atol=1e-13, strict=True)
    for result in both, model.partial_dependence(rows, features, **options):
        assert_allclose(result.average, expected["average"], atol=1e-13, strict=True)


def assert_as_predictions(model, frame, features, **options):
    result = model.partial_dependence(frame, features, kind="both", **options)
    predicted = [
        specimens.outputs(
            model,
            frame.assign(**{name: [value] * len(frame) for name, value in zip(features, point, strict=True)}),
        )
        for point in itertools.product(*result.grid_values)
    ]
    assert_allclose(result.individual, np.transpose(predicted).reshape(result.individual.shape), atol=1e-13)
    assert_allclose(model.partial_dependence(frame, features, **options).average, result.average, atol=1e-13)
    return result


@pytest.mark.parametrize("name", NUMERIC)
def test_equals_scikit_learn(name):
    rows = np.c_[X[:, :2], GAPS[:, 2:]]
    assert_as_scikit_learn(specimens.fitted(name), rows, [0], grid_resolution=70)
    options = {"grid_resolution": 4, "percentiles": (0, 0.8), "sample_weight": WEIGHTS // 0.5}
    assert_as_scikit_learn(specimens.fitted(name), rows, [1, 0], **options)


def test_few_values_own_values_and_single_precision():
    model = fb.RandomForestRegressor(5, random_state=0).fit(X.round(1).astype(np.float32), Y)
    assert_as_scikit_learn(model, X.round(), [2])
    on_thresholds = model.estimators_[0].tree_.threshold[model.estimators_[0].tree_.feature == 0]
    for dtype in np.float64, np.float32:
        assert_as_scikit_learn(model, X.astype(dtype), [0], custom_values={0: [*on_thresholds, np.nan]})


def test_the_grid_skips_gaps_and_spans_a_column_that_is_nearly_constant():
    model = specimens.fitted("tree")
    present = GAPS[~np.isnan(GAPS[:, 0])]
    assert_array_equal(*(model.partial_dependence(rows, 0).grid_values[0] for rows in (GAPS, present)))
    rows = X * (np.arange(len(X)) < 8)[:, None]
    (grid,) = model.partial_dependence(rows, 0, grid_resolution=5).grid_values
    assert_array_equal(grid, np.linspace(rows[:, 0].min(), rows[:, 0].max(), 5))


@pytest.mark.parametrize("name", ["forest_categories", "forest_balanced"])
def test_categories_and_dates(name):
    model, rows = specimens.fitted(name), specimens.rows(name)[:60]
    assert assert_as_predictions(model, rows, ["shop"]).grid_values[0].tolist() == sorted(set(rows["shop"]))
    result = assert_as_predictions(model, rows, ["colour", "day"], grid_resolution=5)
    assert result.is_categorical == (True, False)
    assert rows["day"].min() <= result.grid_values[1][0] < result.grid_values[1][-1] <= rows["day"].max()
    own = {"colour": ["red", None], 3: ["2020-09-01", None, "2020-02-01"]}
    result = assert_as_predictions(model, rows, ["day", "colour"], custom_values=own)
    assert result.grid_values[0].astype("M8[D]").astype(str).tolist() == ["2020-09-01", "NaT", "2020-02-01"]


@pytest.mark.parametrize("kind", ["forest", "classes", "lone tree", "stumps", "merged"])
def test_categories_in_each_trees_own_order(monkeypatch, kind):
    monkeypatch.setattr(own_dependence, "MANY_CATEGORIES", 65)
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.random(300), rng.integers(150, size=300), rng.random(300)])
    y, weights = rows[:, 0] + rng.random(300), rng.random(300)
    rows[::9, 1] = np.nan
    settings = {"categorical_features": [1], "max_depth": 1 if kind == "stumps" else None, "random_state": 0}
    if kind == "lone tree":
        model = fb.DecisionTreeRegressor(**settings).fit(rows, y)
    elif kind == "classes":
        model = fb.RandomForestClassifier(3, **settings).fit(rows, (1.5 * y).astype(int))
    else:
        model = fb.RandomForestRegressor(6, max_features=1, **settings).fit(rows, y)
    if kind == "merged":
        model = fb.merge([model, fb.RandomForestRegressor(2, **settings).fit(rows[:60], y[:60])])
    grid = {1: [np.nan, *rng.permutation(model.categories_[1])]}
    found = model.partial_dependence(rows, 1, custom_values=grid, sample_weight=weights).average
    predict = model.predict_proba if kind == "classes" else model.predict
    for point, value in enumerate(grid[1]):
        changed = np.where([False, True, False], value, rows)
        assert_allclose(found[:, point], weights @ predict(changed) / weights.sum(), atol=1e-13)


def test_a_lone_tree_with_many_categories():
    assert_as_predictions(fb.DecisionTreeRegressor(random_state=0).fit(FRAME, SALES), FRAME, ["shop"])


@pytest.mark.parametrize(
    "column",
    [
        FRAME["day"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        FRAME["day"] - FRAME["day"].min(),
        FRAME["day"].astype("M8[ns]").min() + pd.to_timedelta(np.arange(len(FRAME)) * 7, "ns"),
        pd.Series([datetime.time(row % 24, row % 60) for row in range(len(FRAME))]),
        FRAME["day"].dt.month.astype("category"),
        FRAME["day"].dt.to_period("M").dt.start_time.astype("category"),
    ],
)
def test_a_grid_of_any_kind_can_be_given_back_and_drawn(column):
    rows = pd.DataFrame({"when": column, "x": X[:, 0]})
    model = fb.RandomForestRegressor(3, random_state=0).fit(
        rows, fb.StumpRegressor().fit(rows, Y).encode(rows)[:, 0]
    )
    result = model.partial_dependence(rows, "when", grid_resolution=20)
    again = model.partial_dependence(rows, "when", custom_values={"when": result.grid_values[0]})
    assert_array_equal(again.average, result.average)
    assert result.average[0, 0] < result.average[0, -1]
    assert fb.plot.partial_dependence(result, ax=plt.Figure().subplots()).get_xlabel().startswith("when")


def test_several_columns_of_classes_lie_end_to_end():
    model = specimens.fitted("forest_class_outputs")
    result = assert_as_predictions(model.__class__(3).fit(FRAME, np.c_[Y > 0, Y > 1]), FRAME, ["colour"])
    assert result.output_names == ("y0 = False", "y0 = True", "y1 = False", "y1 = True")


def test_the_bits_depend_on_neither_threads_nor_the_form_of_the_rows(monkeypatch):
    monkeypatch.setattr(own_dependence, "BLOCK", 100)
    monkeypatch.setattr(own_dependence, "CHUNK_CELLS", 5000)
    rows = X * (X > -0.5)
    model = fb.RandomForestRegressor(40, random_state=0).fit(rows, Y)
    assert_as_scikit_learn(model, rows, [0], grid_resolution=9, sample_weight=WEIGHTS)
    for kind in "average", "both":
        options = {"kind": kind, "sample_weight": WEIGHTS / 3, "grid_resolution": 20}
        first = model.set_params(n_jobs=1).partial_dependence(rows, (0, 2), **options)
        for form in np.asfortranarray, sparse.csr_array, pl.DataFrame:
            other = model.set_params(n_jobs=3).partial_dependence(form(rows), (0, 2), **options)
            assert_array_equal(other.average, first.average)
            assert_array_equal(other.individual, first.individual)


def test_a_chain_thousands_deep():
    rows = np.arange(3000.0)[:, None]
    model = fb.DecisionTreeClassifier().fit(rows, np.arange(3000) % 2)
    assert_array_equal(
        model.partial_dependence(rows, 0, grid_resolution=4000).average[0], np.arange(3000) % 2
    )


def test_other_libraries_learners():
    model = fb.BaggingClassifier(LogisticRegression(), 2, random_state=0, n_jobs=1).fit(X, Y > 0)
    assert_as_scikit_learn(model, X, [0, 1], grid_resolution=3, sample_weight=WEIGHTS)
    whole = (4 * X).astype(int)
    for resolution, form in itertools.product((4, 30), (np.asarray, sparse.csr_array, pd.DataFrame)):
        found, expected = (
            model.partial_dependence(rows, 1, grid_resolution=resolution)
            for rows in (form(whole), 1.0 * whole)
        )
        assert_allclose(found.average, expected.average)

    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), ("passthrough", ["size"]))
    rows = (
        FRAME.fillna({"size": 0, "colour": "none"}).astype({"colour": "category"}).set_axis(FRAME.index[::-1])
    )
    model = fb.BaggingRegressor(make_pipeline(encoder, Ridge()), 2, random_state=0, n_jobs=1).fit(rows, SALES)
    assert_as_predictions(model, rows, ["colour", "size"], grid_resolution=2)
    days = model.partial_dependence(rows, "day", grid_resolution=3).grid_values[0]
    assert np.isin(days, rows["day"]).all()
    with pytest.raises(ValueError, match="must occur in X"):
        model.partial_dependence(rows, "day", custom_values={"day": ["1999-01-01"]})


def test_a_column_without_a_name_goes_by_the_one_that_results_show():
    model = fb.DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, Y)
    by_position = model.partial_dependence(X, 1)
    assert_array_equal(model.partial_dependence(X, by_position.feature_names).average, by_position.average)


@pytest.mark.parametrize(
    ("features", "options", "error", "message"),
    [
        ("sise", {}, ValueError, "no column of that name"),
        (4, {}, ValueError, "at most 3"),
        (1.5, {}, TypeError, "names or positions"),
        ([0, 1, 2], {}, ValueError, "once for each"),
        ([0, "size"], {}, ValueError, "two different"),
        (0, {"kind": "ice"}, ValueError, "kind"),
        (0, {"grid_resolution": 1}, ValueError, "grid_resolution"),
        (0, {"percentiles": (5, 95)}, ValueError, "percentiles"),
        (0, {"percentiles": (0.9, 0.1)}, ValueError, "rising"),
        (0, {"sample_weight": [1, 2]}, ValueError, "sample_weight"),
        (0, {"custom_values": [1, 2]}, TypeError, "must map"),
        (0, {"custom_values": {0: []}}, ValueError, "one value or more"),
        (0, {"custom_values": {0: [np.inf]}}, ValueError, "infinity"),
        (0, {"custom_values": {0: ["big"]}}, ValueError, "numbers"),
        (2, {"custom_values": {2: ["red", "rde"]}}, ValueError, "'rde' is not among"),
    ],
)
def test_bad_arguments(features, options, error, message):
    with pytest.raises(error, match=message):
        specimens.fitted("forest_categories").partial_dependence(FRAME, features, **options)


def test_the_plot_shows_the_result():
    rows = FRAME.rename(columns={"size": "$a$"})
    model = fb.RandomForestClassifier(3, random_state=0).fit(rows, LABELS)

    def draw(result, *arguments, **options):
        return fb.plot.partial_dependence(result, *arguments, **options, ax=plt.Figure().subplots())

    result = model.partial_dependence(rows, 0, kind="both")
    assert_array_equal([line.get_ydata() for line in draw(result).lines], result.average)
    ax = draw(result, "top", max_curves=7, centered=True)
    assert (len(ax.lines), ax.get_xlabel()) == (8, r"\$a\$")
    assert_array_equal(ax.lines[0].get_ydata(), result.individual[2, 0] - result.individual[2, 0, 0])

    result = model.partial_dependence(rows, ["colour", "day"])
    ax = draw(result, 1)
    assert_array_equal(ax.collections[0].get_array(), result.average[1].T)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["blue", "green", "red"]
    with pytest.raises(ValueError, match="'low', 'mid', 'top'"):
        draw(result)


def drawn(result, *arguments):
    ax = fb.plot.partial_dependence(result, *arguments, ax=plt.Figure((2, 2)).subplots())
    ax.figure.draw_without_rendering()
    return ax


def test_the_plot_shows_either_of_two_classes():
    model = fb.RandomForestClassifier(3, random_state=0).fit(X, np.where(Y > 0, "bad", "good"))
    result = model.partial_dependence(X, 0, kind="both", custom_values={0: [0.0, 1.0]})
    expected = np.array([model.predict_proba(np.c_[np.full(len(X), x), X[:, 1:]])[:, 0] for x in (0, 1)])
    ax = drawn(result, "bad")
    assert ax.get_ylabel() == "probability of bad"
    assert_allclose(ax.lines[-1].get_ydata(), expected.mean(axis=1))
    assert_allclose(ax.lines[0].get_ydata(), expected[:, 0], atol=1e-15)
    with pytest.raises(ValueError, match="'bad', 'good'"):
        drawn(result, "fair")


@pytest.mark.parametrize(
    "days",
    [
        ["2020-01-01", "9999-12-31"],
        ["9999-12-31"],
        ["9999-12-30", "9999-12-31T23:59:59.999999"],
        ["0001-01-01", "2020-01-01"],
        ["-0044-03-15", "12000-01-01"],
    ],
)
def test_the_plot_takes_the_dates_that_stand_for_never(days):
    rows = {"until": np.array(days * 2, "M8[us]"), "x": np.arange(2.0 * len(days))}
    model = fb.StumpRegressor().fit(rows, rows["x"])
    ax = drawn(model.partial_dependence(rows, "until"))
    places, (low, high) = ax.lines[0].get_xdata(), ax.get_xlim()
    assert len(set(places)) == len(days)
    assert low <= places.min() <= places.max() <= high + 2e-5  # A second, in days.
    assert drawn(model.partial_dependence(rows, ["x", "until"])).get_ylabel().startswith("until")


@pytest.mark.parametrize("resolution", [10, 1000])
def test_a_grid_of_durations_under_a_microsecond(resolution):
    ticks = np.arange(-100, 800)
    rows = {"latency": ticks.astype("m8[ns]")}
    model = fb.DecisionTreeRegressor().fit(rows, ticks)
    result = model.partial_dependence(rows, "latency", grid_resolution=resolution, percentiles=(0, 1))
    expected = np.rint(np.linspace(-100, 799, min(resolution, 900)))
    assert_array_equal(result.grid_values[0], expected.astype(int).astype("m8[ns]"))
    assert_allclose(result.average[0], expected)
    assert drawn(result).get_xlabel() == "latency (ns)"
