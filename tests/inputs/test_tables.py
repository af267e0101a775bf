"""Models fitted on tables as they come."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pytest
from numpy.testing import assert_array_equal

import fastbag as fb


@pytest.mark.parametrize("kind", [fb.StumpRegressor, fb.StumpClassifier])
@pytest.mark.parametrize(
    ("X", "choice"),
    [
        ([["a"], ["b"], ["c"]], "from_dtype"),
        (pd.DataFrame({"x": pd.Categorical([1, 2, 3])}), "from_dtype"),
        (np.array([[1], [2], [3]]), [0]),
    ],
)
def test_one_stump_parts_the_middle_category_from_the_rest(kind, X, choice):
    assert_array_equal(kind(categorical_features=choice).fit(X, [0, 1, 0]).predict(X), [0, 1, 0])


def test_categories_are_matched_by_value_and_columns_by_name():
    fitted = pd.DataFrame({"size": 1.0, "colour": pd.Categorical(["red", "blue", None], ["red", "blue"])})
    model = fb.DecisionTreeRegressor().fit(fitted, [1, 2, 3])
    new = fitted.assign(colour=pd.Categorical(["blue", "green", "red"], ["green", "blue", "red"]))
    assert_array_equal(model.predict(new), [2, 3, 1])
    assert_array_equal(model.predict([[1, "red"]]), [1])
    assert_array_equal(model.feature_names_in_, ["size", "colour"])
    with pytest.raises(ValueError, match="'colour', 'size' in place of 'size', 'colour'"):
        model.predict(new[["colour", "size"]])


def test_bagging_and_distilling_keep_the_chosen_categories():
    X, y = np.tile([[1], [2], [3]], (30, 1)), np.tile([0, 1, 0], 30)
    model = fb.BaggingRegressor(fb.DecisionTreeRegressor(categorical_features=[0]), random_state=0).fit(X, y)
    assert any(member.get_depth() == 1 for member in model.estimators_)
    assert_array_equal(model.predict(X), y)
    assert model.distill(X, max_depth=1).fidelity == 1


def test_a_column_of_identifiers_leaks_nothing_out_of_bag():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"id": np.arange(1500).astype(str), "shop": rng.integers(300, size=1500).astype(str)}
    )
    forest = fb.RandomForestClassifier(
        40, categorical_features=["id", "shop"], oob_score=True, random_state=0
    )
    forest.fit(frame, rng.integers(2, size=1500))
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.05)


def test_a_stump_can_be_declared_at_a_time():
    days = pl.DataFrame({"day": [dt.date(2024, 1, day) for day in (1, 2, 3)]})
    stump = fb.StumpRegressor("day", dt.date(2024, 1, 3)).fit(days, [0, 2, 9])
    assert_array_equal(stump.predict(days), [1, 1, 9])
    with pytest.raises(TypeError, match="threshold must be like its column"):
        fb.StumpRegressor("day", dt.time(3)).fit(days, [0, 2, 9])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind", "least_score"),
    [
        ("breast_cancer.csv", fb.RandomForestClassifier, 0.955),
        ("soybean.csv", fb.RandomForestClassifier, 0.92),
        ("ozone.csv", fb.RandomForestRegressor, 0.68),
        ("diamonds.csv.gz", fb.RandomForestRegressor, 0.975),
    ],
)
def test_real_files_as_each_library_reads_them(data_folder, name, kind, least_score):
    forest = kind(30 if "diamonds" in name else 100, oob_score=True, random_state=0)
    frame = pd.read_csv(data_folder / name)
    *features, target = frame.columns
    assert forest.fit(frame[features], frame[target]).oob_score_ > least_score
    expected = forest.predict(frame[features])
    polars = pl.read_csv(data_folder / name, infer_schema_length=None)
    arrow = pyarrow.csv.read_csv(data_folder / name)
    assert_array_equal(forest.predict(polars.select(features)), expected)
    assert_array_equal(forest.fit(arrow.select(features), arrow[target]).predict(frame[features]), expected)
