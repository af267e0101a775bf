"""Dicts as sources: one of columns, one that is a single row, or a list of such rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .cells import NUMBERS, Cells, read_array, read_floats, read_labels
from .factorising import factorise_objects
from .frames import open_series
from .headers import Header
from .rows import NUMBERS_AND_GAPS, as_array, check_index, index_of
from .sources import Source

_SCALARS = {str, *NUMBERS_AND_GAPS}


class DictSource(Source):
    """Columns are read as those of a frame are, so text is categorical."""

    def __init__(self, names: tuple[str, ...], columns: list[Any], n_rows: int) -> None:
        self._header, self.columns, self.shape = Header(len(names), names), columns, (n_rows, len(columns))

    def lists(self, timed: Sequence[int]) -> Sequence[Any]:
        return [column if type(column) in (list, tuple) else None for column in self.columns]

    def cells(self, feature: int, is_categorical: bool) -> Cells:
        column = self.columns[feature]
        if not isinstance(column, list | tuple | np.ndarray):
            if (source := open_series("it", column)) is not None:
                return source.cells(0, is_categorical)
            column = as_array("it", column)
        if isinstance(column, np.ndarray) and column.dtype.kind in "biufmM":
            return read_array(column, is_categorical)
        objects = column if isinstance(column, np.ndarray) else np.fromiter(column, object, len(column))
        if not is_categorical and (numbers := read_floats(objects)) is not None:
            return Cells(NUMBERS, numbers)
        return read_labels(factorise_objects(objects.tolist()))


def open_dicts(X: object, fitted: tuple[str, ...] | None) -> DictSource | None:
    """None if X is neither a dict nor a list of them. Keys that are the `fitted` names may be in any order."""
    if isinstance(X, Mapping):
        names = _names_in(X, fitted)
        values = [X[name] for name in names]
        if _SCALARS.issuperset(map(type, values)) or not any(map(_is_column, values)):
            return DictSource(names, list(zip(values)), 1)
        return DictSource(names, values, _count_rows(names, values))
    if not (isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)):
        return None
    names = _names_in(X[0], fitted)
    for number, row in enumerate(X):
        if not isinstance(row, Mapping):
            raise TypeError(f"Row 0 of X is a dict, so all must be, but row {number} is {row!r}")
        if row.keys() != X[0].keys():
            key = next(key for key in (*X[0], *row) if (key in row) != (key in X[0]))
            raise ValueError(
                f"The rows of X must have the same keys, but only one of rows 0 and {number} has {key!r}. "
                "Use None for a missing value"
            )
    return DictSource(names, list(zip(*([row[name] for name in names] for row in X), strict=True)), len(X))


def _names_in(mapping: Mapping[Any, Any], fitted: tuple[str, ...] | None) -> tuple[str, ...]:
    keys = tuple(mapping)
    if fitted is not None and (keys == fitted or set(keys) == set(fitted)):
        return fitted
    if keys and Header.of(keys).names is None:
        key = next(key for key in keys if not isinstance(key, str))
        raise TypeError(f"The keys of a dict must be the names of X's columns, as text, got {key!r}")
    return keys


def _is_column(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _count_rows(names: tuple[str, ...], columns: list[Any]) -> int:
    indexed: tuple[str, Any] | None = None
    for name, column in zip(names, columns, strict=True):
        if type(column) is not list:
            if not _is_column(column):
                raise ValueError(f"X must have a column for each key or for none, but {name!r} is one value")
            if isinstance(column, Mapping | set | frozenset) or len(getattr(column, "shape", "1")) != 1:
                raise TypeError(f"Column {name!r} of X must be a list, a 1-d array or a series")
            if (index := index_of(column)) is not None:
                indexed = indexed or (f"X[{name!r}]", index)
                check_index(f"X[{name!r}]", index, *indexed)
        if len(column) != len(columns[0]):
            raise ValueError(
                f"The columns of X must have one length, but {names[0]!r} has {len(columns[0])} values and "
                f"{name!r} has {len(column)}"
            )
    return len(columns[0])
