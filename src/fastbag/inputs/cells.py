"""One column of a table from any library, reduced to NumPy arrays and a word for what they hold."""

import datetime
import decimal
import numbers
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from .rows import PLAIN, SLICE_ROWS, is_missing

# What a column can hold, in the words that errors and saved models use.
NUMBERS = "numbers"
LABELS = "text or other labels"
DATES = "dates or datetimes without a time zone"
INSTANTS = "datetimes with a time zone"
DURATIONS = "durations"
TIMES = "times of day"
KINDS = NUMBERS, LABELS, DATES, INSTANTS, DURATIONS, TIMES

NUMBER_TYPES = numbers.Real, decimal.Decimal, np.bool_
FEW_ROWS = 32  # Python goes through this many cells before another library has got ready to.
FEW_CATEGORIES = 20
TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_ARRAY_KINDS = {"M": DATES, "m": DURATIONS} | dict.fromkeys("biuf", NUMBERS)


class Ticks(NamedTuple):
    """One time as a whole number, which keeps the nanoseconds that Python's own types would drop."""

    kind: str
    n_ticks: int
    a_second: int  # The ticks in one.


class Cells(NamedTuple):
    kind: str
    values: Array  # Numbers, datetime64 in UTC, timedelta64 or objects.
    codes: Array | None = None  # Each row's position in `values`, or -1 for a gap. None: a value a row.
    is_categorical: bool = False  # Unless `categorical_features` says otherwise.
    is_declared: bool = False  # Whether its type is a categorical one, and not just text.
    levels: list[Any] | None = None  # Of an ordered type: all that it allows, in order.

    def is_empty(self) -> bool:
        return not (self.values == self.values).any()

    def spread(self, per_value: Array) -> Array:
        """One number a row, from one for each of `values`."""
        return per_value if self.codes is None else np.concatenate([per_value, [np.nan]])[self.codes]


def read_series(series: Any) -> Cells:
    """A narwhals series. Integers that name categories stay exact, even beside a gap."""
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    if dtype.is_float():
        return Cells(NUMBERS, series.to_numpy())
    if dtype == nw.Boolean and not series.null_count():
        return Cells(NUMBERS, series.to_numpy().astype(bool, copy=False))
    if dtype == nw.Datetime:
        return Cells(DATES if dtype.time_zone is None else INSTANTS, series.to_numpy())
    if dtype == nw.Duration:
        return Cells(DURATIONS, series.to_numpy())
    if dtype == nw.Time:
        if not series.implementation.is_polars():  # Arrow has several units, which narwhals does not tell.
            series = nw.new_series("", series.to_arrow().cast("time64[ns]"), backend="pyarrow")
        return Cells(TIMES, series.cast(nw.Int64).to_numpy().astype("m8[ns]"))
    if dtype.is_nested():
        if series.null_count() == len(series):
            return classify([], np.full(len(series), -1))
        raise TypeError(f"it has type {dtype}, with several values a row")
    cells = read_labels(*_factorise(series))
    if dtype not in (nw.Categorical, nw.Enum):
        return cells
    return cells._replace(is_categorical=True, is_declared=True, levels=_ordered_levels(series))


def _ordered_levels(series: Any) -> list[Any] | None:
    import narwhals.stable.v2 as nw

    if series.dtype == nw.Enum:
        return list(series.dtype.categories)
    if not _is_arrow(series):
        return None
    array = series.to_arrow()
    return array.dictionary.drop_null().to_pylist() if array.type.ordered else None


def _is_arrow(series: Any) -> bool:
    """Whether it is Arrow's own, or pandas' around one."""
    return series.implementation.is_pyarrow() or hasattr(series.to_native().dtype, "pyarrow_dtype")


def _factorise_pandas(series: Any) -> tuple[list[Any], Array]:
    """A long column goes in slices, since Ctrl-C waits for each."""
    if len(series) <= SLICE_ROWS:
        codes, distinct = series.factorize()
        return distinct.tolist(), codes
    code_of: dict[Any, int] = {}
    parts = []
    for first in range(0, len(series), SLICE_ROWS):
        values, codes = _factorise_pandas(series.iloc[first : first + SLICE_ROWS])
        parts.append(np.array([*(code_of.setdefault(value, len(code_of)) for value in values), -1])[codes])
    return list(code_of), np.concatenate(parts)


def _factorise(series: Any) -> tuple[list[Any], Array]:
    """The distinct values and each row's position among them. narwhals has no call for this."""
    import narwhals.stable.v2 as nw

    native = series.to_native()
    if series.dtype in (nw.Decimal, nw.Unknown) and _is_arrow(series):  # Arrow cannot hash them all.
        return factorise_objects(series.to_arrow().to_pylist())
    if series.implementation.is_pandas_like():
        return _factorise_pandas(native)
    if len(series) <= FEW_ROWS or series.dtype == nw.Object:
        return factorise_objects(series.to_list())
    if series.null_count() == len(series):
        return [], np.full(len(series), -1)
    if series.implementation.is_pyarrow():
        encoded = native.combine_chunks().dictionary_encode()
        codes = encoded.indices.cast("int64").fill_null(-1).to_numpy()
        distinct = encoded.dictionary.to_pylist()
        used = np.flatnonzero(np.bincount(codes + 1, minlength=len(distinct) + 1)[1:])
        return select(distinct, codes, used.tolist())
    present = native.unique(maintain_order=True).drop_nulls()
    if series.dtype == nw.String:
        import polars

        codes = native.cast(polars.Enum(present)).to_physical().cast(polars.Int64).fill_null(-1)
    else:
        codes = native.replace_strict(present, np.arange(len(present)), default=-1)
    return present.to_list(), codes.to_numpy()


def read_array(array: Array, is_categorical: bool = False) -> Cells:
    """A column of an array. It has no type of its own, so text is categorical only if it spells no numbers."""
    if (kind := _ARRAY_KINDS.get(array.dtype.kind)) and not np.ma.is_masked(array):
        return Cells(kind, np.asarray(array))
    if not is_categorical and (floats := plain_numbers(array)) is not None:
        return Cells(NUMBERS, floats)
    cells = classify(*factorise_objects(array.tolist()))
    try:
        if cells.kind == LABELS:
            cells.values.astype(np.float64)
    except (TypeError, ValueError):
        return cells._replace(is_categorical=True)
    return cells._replace(is_categorical=any(map(has_leading_zero, cells.values.tolist())))


def read_labels(distinct: list[Any], codes: Array) -> Cells:
    """A column of a frame whose type does not say what it holds."""
    cells = classify(distinct, codes)
    return cells._replace(is_categorical=cells.kind == LABELS)


def has_leading_zero(value: Any) -> bool:
    """As codes such as "01" do, which would be lost among numbers."""
    return isinstance(value, str) and value[:1] == "0" and value[1:2].isdigit()


def plain_numbers(objects: Any) -> Array | None:
    """The doubles that a column of objects plainly holds, if it does, which saves classifying each of them."""
    if len(objects) and type(objects[0]) is str:
        return None
    values = objects.tolist()
    is_plain = PLAIN.issuperset(map(type, values)) and not all(map(is_missing, values))
    return np.array(values, np.float64) if is_plain else None


def factorise_objects(values: list[Any]) -> tuple[list[Any], Array]:
    try:
        code_of = {value: code for code, value in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise TypeError(f"a cell of the argument must be a string, a number or a time ({error})") from None
    return list(code_of), np.fromiter(map(code_of.__getitem__, values), np.intp, len(values))


def select(distinct: list[Any], codes: Array, kept: list[int]) -> tuple[list[Any], Array]:
    """Turn all values but `kept` into gaps."""
    if len(kept) == len(distinct):
        return distinct, codes
    renumbered = np.full(len(distinct) + 1, -1)
    renumbered[kept] = np.arange(len(kept))
    return [distinct[code] for code in kept], renumbered[codes]


def classify(distinct: list[Any], codes: Array) -> Cells:
    """Python objects, of the kind that they all share if there is one."""
    if set(map(type, distinct)) == {str}:
        return Cells(LABELS, np.array(distinct, object), codes)
    present = [code for code, value in enumerate(distinct) if not is_missing(value)]
    distinct, codes = select(distinct, codes, present)
    kinds = set(map(kind_of, distinct))
    kind = kinds.pop() if len(kinds) == 1 else LABELS
    if kind in (NUMBERS, LABELS):
        return Cells(kind, np.fromiter(distinct, object, len(distinct)), codes)
    return Cells(kind, np.array(list(map(as_numpy_time, distinct))), codes)


def kind_of(value: Any) -> str:
    if isinstance(value, datetime.timedelta | np.timedelta64):  # NumPy counts the second as a number.
        return DURATIONS
    if isinstance(value, NUMBER_TYPES):
        return NUMBERS
    if isinstance(value, numbers.Complex):
        raise ValueError("Complex data not supported")
    if isinstance(value, datetime.date | np.datetime64) or hasattr(value, "start_time"):  # pandas' periods.
        return DATES if getattr(value, "tzinfo", None) is None else INSTANTS
    return TIMES if isinstance(value, datetime.time) else LABELS


def as_numpy_time(value: Any) -> Any:
    value = getattr(value, "start_time", value)
    if hasattr(value, "asm8"):  # pandas' own, which may have nanoseconds.
        return value.asm8
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return np.timedelta64(value)
    if getattr(value, "tzinfo", None) is not None:
        return np.datetime64(value.replace(tzinfo=None)) - np.timedelta64(value.utcoffset())
    return np.datetime64(value)
