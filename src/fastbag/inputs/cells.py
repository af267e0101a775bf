"""One column of a table from any library, reduced to NumPy arrays and a word for what they hold."""

import datetime
import numbers
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from .categories import NUMBER_TYPES
from .factorising import Factorised, factorise_objects
from .rows import NUMBERS_AND_GAPS, is_missing
from .zones import name_zone

# What a column can hold, in the words that errors and saved models use.
NUMBERS = "numbers"
LABELS = "text or other labels"
DATES = "dates or datetimes without a time zone"
INSTANTS = "datetimes with a time zone"
DURATIONS = "durations"
TIMES = "times of day"
KINDS = NUMBERS, LABELS, DATES, INSTANTS, DURATIONS, TIMES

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
    levels: list[Hashable] | None = None  # Of an ordered type: all that it allows, in order.
    zone: str | None = None  # That of the datetimes, if they share one other than UTC.

    def is_empty(self) -> bool:
        return not (self.values == self.values).any()

    def spread(self, per_value: Array) -> Array:
        """One number a row, from one for each of `values`."""
        return per_value if self.codes is None else np.concatenate([per_value, [np.nan]])[self.codes]


def read_array(array: Array, is_categorical: bool = False) -> Cells:
    """A column of an array. It has no type of its own, so text is categorical only if it spells no numbers."""
    kind = _ARRAY_KINDS.get(array.dtype.kind)
    if kind is not None and not np.ma.is_masked(array):
        return Cells(kind, np.asarray(array))
    if not is_categorical and (floats := read_floats(array)) is not None:
        return Cells(NUMBERS, floats)
    cells = classify(factorise_objects(array.tolist()))
    try:
        if cells.kind == LABELS:
            cells.values.astype(np.float64)
    except (TypeError, ValueError):
        return cells._replace(is_categorical=True)
    return cells._replace(is_categorical=any(map(has_leading_zero, cells.values.tolist())))


def read_labels(column: Factorised) -> Cells:
    """A column of a frame whose type does not say what it holds."""
    cells = classify(column)
    return cells._replace(is_categorical=cells.kind == LABELS)


def has_leading_zero(value: object) -> bool:
    """As codes such as "01" do, which would be lost among numbers."""
    return isinstance(value, str) and value[:1] == "0" and value[1:2].isdigit()


def read_floats(objects: Array) -> Array | None:
    """The doubles that a column of objects plainly holds, if it does, which saves classifying each of them."""
    if len(objects) and type(objects[0]) is str:
        return None
    values = objects.tolist()
    are_numbers = NUMBERS_AND_GAPS.issuperset(map(type, values)) and not all(map(is_missing, values))
    return np.array(values, np.float64) if are_numbers else None


def classify(column: Factorised) -> Cells:
    """Python objects, of the kind that they all share if there is one."""
    if set(map(type, column.distinct)) == {str}:
        return Cells(LABELS, np.array(column.distinct, object), column.codes)
    present = [code for code, value in enumerate(column.distinct) if not is_missing(value)]
    distinct, codes = column.select(present)
    kinds = set(map(kind_of, distinct))
    kind = kinds.pop() if len(kinds) == 1 else LABELS
    if kind in (NUMBERS, LABELS):
        return Cells(kind, np.fromiter(distinct, object, len(distinct)), codes)
    zone = _find_shared_zone(distinct) if kind == INSTANTS else None
    return Cells(kind, np.array(list(map(as_numpy_time, distinct))), codes, zone=zone)


def _find_shared_zone(times: list[Hashable]) -> str | None:
    zones = (time.tzinfo for time in times if isinstance(time, datetime.datetime))
    names = set(map(name_zone, {id(zone): zone for zone in zones}.values()))  # Not all can be hashed.
    return names.pop() if len(names) == 1 else None


def kind_of(value: object) -> str:
    if isinstance(value, datetime.timedelta | np.timedelta64):  # NumPy counts the second as a number.
        return DURATIONS
    if isinstance(value, NUMBER_TYPES):
        return NUMBERS
    if isinstance(value, numbers.Complex):
        raise ValueError("Complex data not supported")
    if isinstance(value, datetime.date | np.datetime64) or hasattr(value, "start_time"):  # pandas' periods.
        return DATES if getattr(value, "tzinfo", None) is None else INSTANTS
    return TIMES if isinstance(value, datetime.time) else LABELS


def as_numpy_time(value: Any) -> np.datetime64 | np.timedelta64:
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
