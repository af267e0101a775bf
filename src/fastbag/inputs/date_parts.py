"""The parts of a date, such as its weekday, which trees split on as further columns."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fastbag_kernels.calendar import find_parts
from fastbag_kernels.compiler.dtypes import Array, Floats

from .cells import DATES, INSTANTS
from .columns import Column
from .zones import find_offsets, open_zone

# In the order of `find_parts`, and in the words of saved models.
PART_NAMES = "weekday", "day of the year", "month", "day of the month", "time of day"


class DatePart(NamedTuple):
    feature: int
    name: str
    zone: str | None  # Whose clocks it is read from. None if the times are taken as they stand, or in UTC.


def list_parts(feature: int, column: Column, seconds: Floats) -> list[DatePart]:
    """Those that vary among some of a column's encoded values."""
    if not has_dates(column) or not len(present := seconds[~np.isnan(seconds)]):
        return []
    values = _find_all(present, column.origin, column.zone)
    names = (name for name, own in zip(PART_NAMES, values, strict=True) if np.ptp(own))
    return [DatePart(feature, name, column.zone) for name in names]


def has_dates(column: Column) -> bool:
    return column.kind in (DATES, INSTANTS) and column.categories is None


def append_parts(matrix: Array, columns: Mapping[int, Column], parts: Sequence[DatePart]) -> Floats:
    """A copy of the encoded columns of X, followed by one for each part."""
    n_rows, place = matrix.shape
    widened = np.empty((n_rows, place + len(parts)), order="C" if matrix.flags.c_contiguous else "F")
    widened[:, :place] = matrix
    for (feature, zone), own in groupby(parts, lambda part: (part.feature, part.zone)):
        values = _find_all(widened[:, feature], columns[feature].origin, zone)
        for part in own:
            widened[:, place] = values[PART_NAMES.index(part.name)]
            place += 1
    return widened


def read_part(state: Sequence[object], columns: Mapping[int, Column]) -> DatePart:
    """Raises ValueError for what a fit on those columns cannot have saved."""
    feature, name, zone = state
    if type(feature) is not int or not has_dates(columns.get(feature, Column())):
        raise ValueError("a part of a date belongs to a column that holds no dates")
    if not isinstance(name, str) or name not in PART_NAMES or not isinstance(zone, str | None):
        raise ValueError("a part of a date has an unknown name")
    if zone is not None:
        open_zone(zone)
    return DatePart(feature, name, zone)


def _find_all(seconds: Floats, origin: int, zone: str | None) -> Floats:
    """By part and row."""
    whole, values = np.floor(seconds) + origin, np.empty((len(PART_NAMES), len(seconds)))
    if zone is not None:
        whole += find_offsets(whole, zone)
    find_parts(whole, values)
    return values
