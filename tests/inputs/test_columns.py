"""What each type of column becomes, in each library."""

import datetime as dt
import json
from decimal import Decimal
from unicodedata import normalize
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_array_equal

from fastbag.inputs.cells import FEW_ROWS
from fastbag.inputs.features import PIECE, Schema, column_of

TOKYO = ZoneInfo("Asia/Tokyo")
COLUMNS = {
    "text": (["b", None, "a", "b"], [1, nan, 0, 1]),
    "flag": ([True, None, False, True], [1, nan, 0, 1]),
    "full flag": ([True, True, False, True], [1, 1, 0, 1]),
    "count": ([3, None, -1, 0], [3, nan, -1, 0]),
    "price": ([Decimal("1.5"), None, Decimal(2), Decimal(0)], [1.5, nan, 2, 0]),
    "day": ([dt.date(1970, 1, 2), None, dt.date(1969, 12, 31), dt.date(1970, 1, 1)], [86400, nan, -86400, 0]),
    "local": ([dt.datetime(1970, 1, 1, 0, 0, 1, 500_000), None] * 2, [1.5, nan] * 2),
    "instant": ([dt.datetime(1970, 1, 1, 10, tzinfo=TOKYO), None] * 2, [3600, nan] * 2),
    "clock": ([dt.time(0, 1), None, dt.time(1, 0, 0, 250_000), dt.time()], [60, nan, 3600.25, 0]),
    "wait": ([dt.timedelta(1), None, dt.timedelta(seconds=-0.25), dt.timedelta()], [86400, nan, -0.25, 0]),
    "nothing": ([None] * 4, [nan] * 4),
}
DATA = {name: cells for name, (cells, _) in COLUMNS.items()}
FORMS = {
    "pandas": pd.DataFrame,
    "pandas, nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas, objects": lambda data: pd.DataFrame(data, dtype=object),
    "pandas, on Arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.DataFrame,
    "Arrow": pa.table,
    "Arrow, in chunks": lambda data: pa.concat_tables([pa.table(data)[:1], pa.table(data)[1:]]),
    "Arrow batch": pa.record_batch,
    "lists": lambda data: [list(row) for row in zip(*data.values(), strict=True)],
}


def values_of(table):
    return [column_of(table, feature) for feature in range(table.n_features)]


def read_as(fitted, new, **options):
    return column_of(Schema.learn(fitted, **options)[0].read(new, "it"), 0)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_numbers(form):
    schema, table = Schema.learn(FORMS[form](DATA))
    expected = [numbers for _, numbers in COLUMNS.values()]
    assert_array_equal(values_of(table), expected)
    assert schema.n_categories.tolist() == [2] + [0] * 10
    for other in FORMS.values():
        assert_array_equal(values_of(schema.read(other(DATA), "it")), expected)
        many = other({name: cells * FEW_ROWS for name, cells in DATA.items()})
        assert_array_equal(values_of(schema.read(many, "it")), np.tile(expected, FEW_ROWS))
        gaps = other({name: cells[1:2] for name, cells in DATA.items()})
        assert_array_equal(values_of(schema.read(gaps, "it")), np.array(expected)[:, 1:2])


@pytest.mark.parametrize("form", FORMS)
def test_any_column_can_be_categorical(form):
    schema, table = Schema.learn(FORMS[form](DATA), range(len(DATA)))
    ranks = [pd.Series(numbers).rank(method="dense") - 1 for _, numbers in COLUMNS.values()]
    assert_array_equal(values_of(table), ranks)
    restored = Schema.from_state(json.loads(json.dumps(schema.to_state(), allow_nan=False)))
    assert restored.columns == schema.columns
    assert_array_equal(values_of(restored.read(pl.DataFrame(DATA), "it")), ranks)


LEVELS = ["z", "c", "b", "unused", "a"]
ORDERED = [
    lambda cells: pd.DataFrame({"x": pd.Categorical(cells, LEVELS, ordered=True)}),
    lambda cells: pl.DataFrame({"x": pl.Series(cells, dtype=pl.Enum(LEVELS))}),
    lambda cells: pa.table(ORDERED[0](cells)),
    lambda cells: ORDERED[2](cells).to_pandas(types_mapper=pd.ArrowDtype),
]
CATEGORICAL = [
    lambda cells: pd.DataFrame({"x": pd.Categorical(cells, LEVELS)}),
    lambda cells: pl.DataFrame({"x": pl.Series(cells, dtype=pl.Categorical)}),
    lambda cells: pl.DataFrame({"x": pl.Series(cells, dtype=pl.Object)}),
    lambda cells: pa.table({"x": pa.array(["unused", *cells]).dictionary_encode()[1:]}),
    lambda cells: pa.table({"x": pa.array(cells).dictionary_encode(null_encoding="encode")}),
    lambda cells: pa.table(
        {"x": pa.chunked_array([pa.array([c], "str").dictionary_encode() for c in cells])}
    ),
    lambda cells: pa.table({"x": pa.array(cells, pa.string_view())}),
    lambda cells: np.ma.masked_equal([[cell or ""] for cell in cells], ""),
]


@pytest.mark.parametrize("copies", [1, FEW_ROWS])
@pytest.mark.parametrize("fitted", CATEGORICAL)
def test_categories_are_matched_by_value(fitted, copies):
    for new in CATEGORICAL + ORDERED:
        old, cells = ["c", "a", None, "b"] * copies, ["b", "z", None, "c", "unused", "a"] * copies
        assert_array_equal(read_as(fitted(old), new(cells)), [1, nan, nan, 2, nan, 0] * copies)


@pytest.mark.parametrize("fitted", ORDERED)
def test_an_ordered_type_keeps_all_its_levels_in_order(fitted):
    schema, _ = Schema.learn(fitted(["c", "a", None, "b"]))
    assert schema.n_categories is None
    for new in CATEGORICAL + ORDERED:
        codes = column_of(schema.read(new(["b", "z", None, "c", "unused", "a"]), "it"), 0)
        assert_array_equal(codes, [2, 0, nan, 1, 3, 4])


@pytest.mark.parametrize("dtypes", [("f4", "i8"), ("f8", "?"), ("Float32", "boolean"), ("Int8", "Sparse")])
def test_a_numeric_frame_of_several_types(dtypes):
    frame = pd.DataFrame({"a": [0, 3], "b": [1, 0]}).astype(dict(zip("ab", dtypes, strict=True)))
    expected = np.array([[0.0, 3], [1, 0]])
    if dtypes[1] == "boolean":
        frame.iloc[0], expected[:, 0] = pd.NA, nan
    assert_array_equal(values_of(Schema.learn(frame)[1]), expected)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    *[st.lists(st.none() | st.text(max_size=2) | st.integers() | st.floats() | st.binary(), max_size=8)] * 2
)
def test_equal_labels_and_no_others_share_a_code(old, new):
    old, new = ["a", "b", "c", "d", 0, *old], ["a", *new]
    schema, table = Schema.learn(np.array(old, object)[:, None])
    schema = Schema.from_state(json.loads(json.dumps(schema.to_state(), allow_nan=False)))
    codes = column_of(schema.read(np.array(new, object)[:, None], "it"), 0)
    old, new = (
        [(normalize("NFC", each.strip()) or None) if type(each) is str else each for each in cells]
        for cells in (old, new)
    )
    are_equal = [[a is not None and a == b for b in old] for a in new]
    assert_array_equal(codes[:, None] == column_of(table, 0), are_equal)
    assert np.nanmax(codes) < schema.n_categories[0]


def test_numbers_as_categories():
    for copies in 1, FEW_ROWS:
        codes = read_as([[-1], [7]], [[7.0], [nan], [3], [-1], [7]] * copies, categorical_features=[0])
        assert_array_equal(codes, [1, nan, nan, 0, 1] * copies)
    ids = [2**60, None, 2**60 + 1]
    nullable = [pd.DataFrame({"x": ids}, dtype=dtype) for dtype in ("Int64", "int64[pyarrow]")]
    for frame in pl.DataFrame({"x": ids}), pa.table({"x": ids}), *nullable, nullable[0].astype("category"):
        assert_array_equal(read_as(frame, frame, categorical_features=["x"]), [0, nan, 1])
    levels = pd.DataFrame({"x": pd.Categorical([30, 10])})
    assert_array_equal(read_as(levels, levels), [1, 0])
    assert_array_equal(read_as(levels, levels, categorical_features=None), [30, 10])


def test_text_in_an_array_that_spells_numbers_is_numbers():
    schema, table = Schema.learn(np.array([[1.5, "a"], [10, "b"]]))
    assert_array_equal(values_of(table), [[1.5, 10], [0, 1]])
    assert schema.categorical == [1]
    assert Schema.learn(pd.DataFrame({"postcode": ["01", "1"]}))[0].categorical == [0]


def test_types_that_only_pandas_has():
    frame = pd.DataFrame({"month": pd.PeriodIndex(["1970-02", None], freq="M"), "bin": pd.cut([9, 1], 2)})
    frame["sparse"] = pd.arrays.SparseArray([0, 2.5])
    assert_array_equal(values_of(Schema.learn(frame)[1]), [[31 * 86400, nan], [1, 0], [0, 2.5]])


@pytest.mark.parametrize("n_rows", [4, 400])
@pytest.mark.parametrize("types", [(int, float), (float, int)])
def test_bins_match_by_value_and_as_they_print(types, n_rows):
    values = np.resize([-3, 25, nan, 4], n_rows)
    fitted, new = (
        pd.DataFrame({"bin": pd.cut(values, np.arange(-10, 300, 10).astype(each))}) for each in types
    )
    text = new.astype(str).mask(new.isna())
    for form in new, pd.DataFrame(new.to_dict("records")), text, pl.from_pandas(text):
        assert_array_equal(read_as(fitted, form).ravel(), np.resize([0, 3, nan, 1], n_rows))
    with pytest.raises(ValueError, match=r"such as 'low', is among .* \(0(.0)?, 10(.0)?\], .*, \.\.\.$"):
        read_as(fitted, pd.DataFrame({"bin": ["low"] * n_rows}))


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_times_match_across_units_and_zones(unit):
    times = pd.Series(pd.to_datetime(["1931-05-06 01:02:03.007", "2024-03-31 01:30:00.123"], utc=True))
    fitted = times.to_frame("t")
    new = times.dt.as_unit(unit).dt.tz_convert(TOKYO).to_frame("t")
    for form in new, pl.from_pandas(new), pa.table(new), new.to_numpy():
        assert_array_equal(read_as(fitted, form), read_as(fitted, fitted))
    days = np.array([["2024-02"], ["NaT"]], "M8[M]")
    assert_array_equal(read_as(days, days.astype(f"M8[{unit}]")), read_as(days, days))


def test_nanoseconds_are_told_apart():
    times = np.datetime64("2024-01-01", "ns") + np.arange(4)[:, None]
    assert (np.diff(read_as(times, times)) > 0).all()
    assert read_as(times, times.astype("M8[s]"))[0] == read_as(times, times)[0]


@pytest.mark.parametrize("choice", [[1], ["b"], [False, True], np.array([1]), pd.Index(["b"]), {"b"}])
def test_ways_to_name_categorical_features(choice):
    frame = pd.DataFrame({"a": [5.0, 6], "b": [9.0, 8]})
    assert_array_equal(values_of(Schema.learn(frame, choice)[1]), [[5, 6], [1, 0]])
    assert frame["b"].tolist() == [9, 8]


@pytest.mark.parametrize(
    ("X", "choice", "message"),
    [
        (pd.DataFrame({"a": ["x"]}), None, "Column 'a' of X: it must hold numbers.*categorical_features"),
        (pd.DataFrame({"a": [1]}), ["b"], "categorical_features has 'b'"),
        ([[1]], ["a"], "categorical_features has 'a'"),
        ([[1]], [1], "categorical_features must be at most 0"),
        ([[1]], [-1], "categorical_features must be at least 0"),
        ([[1]], [True, False], "mask must have 1 entries"),
        ([[1]], "auto", "categorical_features must be 'from_dtype'"),
        ([[1]], [0.0], "categorical_features takes the names or positions"),
        (pl.DataFrame({"a": [[1, 2]]}), None, "Column 'a' .* several values a row"),
        (pd.DataFrame({"a": [[1, 2]]}), "from_dtype", "Column 'a' .* unhashable"),
        (pd.DataFrame({"a": [1j]}), "from_dtype", "Complex data"),
        (pd.DataFrame({"a": ["x"], "b": [np.inf]}), "from_dtype", "infinity, first in row 0, column 1"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), None, "X has several columns named 'a'"),
        (pl.LazyFrame({"a": [1]}), None, "collect it first"),
        (pl.Series([1]), None, "X must be 2-d"),
    ],
)
def test_bad_tables(X, choice, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Schema.learn(X, choice)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("text", "count"),
        ("count", "text"),
        ("local", "instant"),
        ("day", "count"),
        ("count", "wait"),
        ("day", "text"),
    ],
)
def test_a_column_that_changed_its_kind_is_refused(old, new):
    with pytest.raises(ValueError, match="Column 'x' of X: it"):
        read_as(pd.DataFrame({"x": DATA[old]}), pd.DataFrame({"x": DATA[new]}))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("acb", "it has 'c', 'b' in place of 'b', 'c'"),
        ("ab", "it lacks 'c'$"),
        ("abd", "it lacks 'c'; it adds 'd'"),
    ],
)
def test_wrong_columns_are_named(names, message):
    with pytest.raises(ValueError, match=message):
        read_as(pl.DataFrame(dict.fromkeys("abc", 1)), pl.DataFrame(dict.fromkeys(names, 1)))


@pytest.mark.parametrize(
    "damage",
    [
        {"feature": 1},
        {"kind": "x"},
        {"origin": 0.5},
        {"categories": None},
        {"categories": [1, 1.0]},
        {"categories": [[]]},
    ],
)
def test_a_damaged_state_is_refused(damage):
    state = Schema.learn([["a"]])[0].to_state()
    state["columns"][0] |= damage
    with pytest.raises(ValueError, match=r"feature|column"):
        Schema.from_state(state)


def test_the_last_piece_of_a_large_matrix_is_checked():
    X = np.zeros((PIECE + 1, 3))
    schema, table = Schema.learn(X)
    X[-1, -1] = nan
    assert (table.has_missing, schema.read(X, "it").has_missing) == (False, True)
    assert X.flags.writeable
    X[0, 0], X[-1, -1] = nan, -np.inf
    with pytest.raises(ValueError, match=f"infinity, first in row {PIECE}, column 2"):
        schema.read(X, "it")
