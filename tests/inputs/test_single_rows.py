"""A row by itself, in a frame or a dict, gives the numbers and errors that it gives in a long table."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastbag as fb
from fastbag.inputs import features
from fastbag.inputs.features import Schema, encoded_matrix
from fastbag.inputs.frames.pandas import blocks_of

NOON = dt.datetime(2024, 6, 30, 12, 0, 0, 123_456)
NANOSECONDS = pd.Timestamp("1960-01-01 00:00:00.123456789")
COLUMNS = {
    "floats": [0.1, -2.5, None],
    "integers": [2**60 + 1, 0, -3],
    "booleans": [True, False, True],
    "decimals": [Decimal("0.1"), Decimal("2.5"), None],
    "infinity": [np.inf, 1.0, 2.0],
    "text": ["red", "caf\u00e9", None],
    "text spelled loosely": [" red", "cafe\u0301", ""],
    "new text": ["pink", "cyan", None],
    "many labels": [f"shop {k}" for k in range(40)],
    "decimals as text": ["0.5", "1e3", None],
    "dates as text": ["2024-06-30", "1969-12-31", None],
    "datetimes as text": ["2024-06-30 12:00", "1969-12-31T23:59:59.123456789", "2024-06-30"],
    "instants as text": ["2024-06-30 12:00Z", "2024-06-30T12:00:00.5+02:00", None],
    "impossible date": ["2024-13-01", "2024-06-30", None],
    "dates": [NOON.date(), dt.date(1900, 1, 1), None],
    "datetimes": [NOON, dt.datetime(1900, 1, 1, 0, 0, 0, 1), None],
    "instants": [NOON.replace(tzinfo=dt.UTC), None, None],
    "nanoseconds": [NANOSECONDS, NANOSECONDS + pd.Timedelta(1), None],
    "durations": [dt.timedelta(-1, 5, 7), dt.timedelta(2), None],
    "times": [dt.time(1, 2, 3, 4), dt.time(23), None],
    "lists": [[1], [2], None],
    "gaps": [None, None, None],
}
FORMS = {
    "pandas": lambda cells: pd.DataFrame({"x": cells}),
    "pandas objects": lambda cells: pd.DataFrame({"x": pd.Series(cells, dtype=object)}),
    "pandas nullable": lambda cells: pd.DataFrame({"x": cells}).convert_dtypes(),
    "Polars": lambda cells: pl.from_arrow(pa.table(pd.DataFrame({"x": cells}))),
    "Arrow": lambda cells: pa.table(pd.DataFrame({"x": cells})),
    "dict": lambda cells: {"x": cells},
    "dicts": lambda cells: [{"x": cell} for cell in cells],
}
UNFIT = "infinity", "impossible date", "lists"
SCHEMAS = {
    name: Schema.learn(pd.DataFrame({"x": cells * 10}))[0]
    for name, cells in COLUMNS.items()
    if name not in UNFIT
} | {"integer categories": Schema.learn(pd.DataFrame({"x": COLUMNS["integers"] * 10}), ["x"])[0]}


def outcomes(tables):
    for schema in SCHEMAS.values():
        for X in tables:
            try:
                yield list(map(repr, encoded_matrix(schema.read(X, "model")).ravel().tolist()))
            except (TypeError, ValueError) as error:
                yield repr(error)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", COLUMNS)
def test_cell_by_cell_is_as_column_by_column(monkeypatch, name, form):
    cells = COLUMNS[name]
    with np.errstate(invalid="ignore"):  # pandas tries infinity as an integer.
        tables = [FORMS[form](part) for part in (*([cell] for cell in cells[:3]), cells, cells * 30)]
    own = list(outcomes(tables))
    monkeypatch.setattr(features, "FEW_ROWS", 0)
    monkeypatch.setattr(features, "encode_distinct", lambda *_: None)
    assert own == list(outcomes(tables))


def test_dates_as_text_and_as_objects_do_not_mix():
    with pytest.raises(ValueError, match="it holds text or other labels"):
        SCHEMAS["dates"].read({"x": ["2024-06-30", NOON]}, "model")


FRAME = pd.DataFrame(
    {
        "size": np.tile([0.5, np.nan, 2.0], 30),
        "colour": pd.Series(["red", "blue", None] * 30, dtype=object),
        "shop": pd.Categorical(["a", None, "b", "c", "d"] * 18),
        "day": pd.date_range("2024-01-01", periods=90, tz="Asia/Tokyo"),
        "count": pd.array([1, None] * 45, "Int64"),
        "note": ["x", "y"] * 45,
    }
)


@pytest.fixture(scope="module")
def model():
    return fb.RandomForestRegressor(5, random_state=0).fit(FRAME, np.arange(90) % 7)


def test_each_row_predicts_as_in_the_batch(model):
    expected, records, polars = model.predict(FRAME), FRAME.to_dict("records"), pl.from_pandas(FRAME)
    for row in range(10):
        backwards = dict(reversed(records[row].items()))
        for X in FRAME[row : row + 1], polars[row], records[row], backwards, polars.row(row, named=True):
            assert_array_equal(model.predict(X), expected[row : row + 1])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(records), expected)


@pytest.mark.parametrize(
    "X",
    [
        FRAME.to_dict("list"),
        FRAME.to_dict("series"),
        FRAME.to_dict("records"),
        pl.from_pandas(FRAME).to_dict(),
    ],
)
def test_dicts_fit_as_frames_do(model, X):
    own = fb.RandomForestRegressor(5, random_state=0).fit(X, np.arange(90) % 7)
    assert_array_equal(own.feature_names_in_, FRAME.columns)
    assert_array_equal(own.predict(X), model.predict(FRAME))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({}, "0 feature"),
        ({"a": [], "b": []}, "0 row"),
        ({"a": 1}, "it lacks 'b'"),
        ({"a": 1, "b": 2, "c": 3}, "it adds 'c'"),
        ({0: 1, 1: 2}, "names of X's columns, as text, got 0"),
        ({"a": [1, 2], "b": 3}, "'b' is one value"),
        ({"a": [1, 2], "b": [3]}, "'a' has 2 values and 'b' has 1"),
        ({"a": {0: 1}, "b": {0: 2}}, "Column 'a' of X must be a list"),
        ({"a": np.eye(2), "b": [1, 2]}, "Column 'a' of X must be a list"),
        ({"a": pd.Series([1, 2]), "b": pd.Series([1, 2], [1, 0])}, "in another order"),
        ({"a": 1, "b": "red"}, "Column 'b' of X: it must hold numbers"),
        ([{"a": 1, "b": 2}, {"a": 1}], "only one of rows 0 and 1 has 'b'"),
        ([{"a": 1, "b": 2}, [1, 2]], "row 1 is"),
    ],
)
def test_bad_dicts(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Schema(2, ("a", "b")).read(X, "model")


@pytest.mark.parametrize("n_rows", [1, 90])
def test_frames_are_read_without_the_private_parts_of_pandas(monkeypatch, model, n_rows):
    class PublicFrame:
        def __init__(self, frame):
            self.iloc, self.shape = frame.iloc, frame.shape

    expected = model.encode(FRAME[:n_rows])
    monkeypatch.setattr("fastbag.inputs.frames.pandas.blocks_of", lambda frame: blocks_of(PublicFrame(frame)))
    assert_array_equal(model.encode(FRAME[:n_rows]), expected)


@pytest.mark.parametrize("n_copies", [1, 2, 200])
def test_equal_labels_need_not_be_one_object(n_copies):
    copies = ["".join(["re", "d"]) for _ in range(n_copies)]
    cells = pd.Series(["blue"] * 100 + copies + [np.nan], dtype=object)
    schema, table = Schema.learn(pd.DataFrame({"x": cells}))
    assert schema.list_categories() == [("blue", "red")]
    assert_array_equal(table.values, [0] * 100 + [1] * n_copies + [np.nan])


def test_a_few_rows_of_numbers_keep_the_order_of_their_columns():
    frame = pd.DataFrame({"a": [1], "b": [2.5], "c": [3], "d": [True], "e": np.float32([5])}).copy()
    assert_array_equal(encoded_matrix(Schema(5, None).read(frame, "model")), [[1, 2.5, 3, 1, 5]])
