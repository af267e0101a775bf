"""Encodes cells of the usual types one at a time, which is quicker than NumPy for few rows or few labels.

Nothing here refuses input. A column with any cell in doubt is left to `Column.encode`, which gives the errors.
"""

import datetime
from collections.abc import Callable, Sequence
from math import nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.calendar import SECONDS_A_DAY
from fastbag_kernels.compiler.dtypes import Floats

from .categories import as_category, family_of, normalised
from .cells import DATES, INSTANTS, LABELS, NUMBERS, TICKS_A_SECOND, Ticks, as_numpy_time, kind_of
from .columns import Column
from .factorising import Factorised
from .text import DECIMAL, ISO_DATE

Encoder = Callable[[Any], float]

_NUMBERS = {bool, int, float, np.bool_, np.int32, np.int64, np.float32, np.float64}
_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
_EPOCH = datetime.date(1970, 1, 1)
# Stands for a new category where those are rare. It equals nothing, so `in` finds it by its identity.
_UNEXPECTED = float("nan")


class UnusualCellError(Exception):
    """The cell's column must be encoded as a whole."""


_DOUBTS = UnusualCellError, OverflowError, TypeError, ValueError


def encoder_of(column: Column) -> Encoder:
    if column.categories is None:
        return _encode_number if column.kind == NUMBERS else _time_encoder(column)
    return _category_encoder(column) if column.kind in (LABELS, NUMBERS) else _encode_gap


def encode_lists(encoders: list[Encoder], lists: Sequence[Any], n_rows: int) -> tuple[Floats, list[int]]:
    """A matrix from each feature's list of cells or None, and the features that are still to be written."""
    values: list[float] = []
    left = []
    for encode, cells in zip(encoders, lists, strict=True):
        try:
            if n_rows == 1:
                values.append(encode(cells[0]))
            else:
                values += _encode_all(encode, cells)
        except _DOUBTS:
            left.append(len(values) // n_rows)
            values += [nan] * n_rows
    return np.array(values, np.float64).reshape(-1, n_rows).T, left


def encode_distinct(encode: Encoder, column: Factorised) -> Floats | None:
    """A number for each row, from one call for each distinct value. None if any is in doubt."""
    try:
        numbers = [*map(encode, column.distinct), nan]
    except _DOUBTS:
        return None
    spread = np.array(numbers).take(column.codes)
    return None if _may_be_misspelled(numbers, spread) else spread


def _encode_all(encode: Encoder, cells: Sequence[object]) -> list[float]:
    """Dates as text and dates as objects are each accepted alone, but not together."""
    numbers, types = list(map(encode, cells)), set(map(type, cells))
    is_mixed = str in types and any(issubclass(each, _TIMES) for each in types)
    if is_mixed or _may_be_misspelled(numbers, numbers):
        raise UnusualCellError
    return numbers


def _may_be_misspelled(numbers: list[float], of_rows: ArrayLike) -> bool:
    return _UNEXPECTED in numbers and bool(np.isnan(of_rows).all())


def _encode_gap(cell: object) -> float:
    if (
        cell is None
        or (type(cell) in _NUMBERS and cell != cell)
        or type(cell).__name__ in ("NAType", "NaTType")
    ):
        return nan
    raise UnusualCellError


def _encode_number(cell: Any) -> float:
    if type(cell) in _NUMBERS or (type(cell) is str and DECIMAL.fullmatch(cell)):
        return float(cell)
    return _encode_gap(cell)


def _category_encoder(column: Column) -> Encoder:
    positions = {category: float(position) for category, position in column.position_of.items()}

    def encode(cell: Any) -> float:
        if type(cell) is str:
            if (position := positions.get(cell)) is not None:
                return position
        elif type(cell) not in _NUMBERS or cell != cell:
            return _encode_gap(cell)
        category = as_category(cell)
        category = normalised(category) if column.is_normalised else category
        if category in positions or not positions:
            return positions.get(category, nan)
        if family_of(category) not in column.families:
            raise UnusualCellError
        return _UNEXPECTED if column.is_exhaustive else nan

    return encode


def _time_encoder(column: Column) -> Encoder:
    def encode(cell: Any) -> float:
        if type(cell) is str and column.kind in (DATES, INSTANTS):
            cell = _read_date(cell)
        if type(cell) is not Ticks:
            if not isinstance(cell, _TIMES) or cell != cell:
                return _encode_gap(cell)
            cell = _as_ticks(cell)
        if cell.kind != column.kind:
            raise UnusualCellError
        whole, rest = divmod(cell.n_ticks, cell.a_second)
        return float((whole - column.origin) + rest / cell.a_second)

    return encode


def _read_date(text: str) -> datetime.date | np.datetime64:
    if not (match := ISO_DATE.fullmatch(text)):
        raise UnusualCellError
    if match[1] is None:
        return datetime.date.fromisoformat(text)
    return datetime.datetime.fromisoformat(text) if match["zone"] else np.datetime64(text)


def _as_ticks(cell: object) -> Ticks:
    if type(cell) is datetime.date:
        return Ticks(DATES, (cell - _EPOCH).days * SECONDS_A_DAY, 1)
    time = as_numpy_time(cell)
    unit, step = np.datetime_data(time.dtype)
    if unit in ("D", "h", "m"):
        time, unit, step = time.astype(f"{time.dtype.kind}8[s]"), "s", 1
    if unit not in TICKS_A_SECOND or step != 1:
        raise UnusualCellError
    return Ticks(kind_of(cell), int(time.view(np.int64)), TICKS_A_SECOND[unit])
