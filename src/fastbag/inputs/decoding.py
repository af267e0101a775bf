"""From the numbers that trees split on, back to rows and to the values that the user knows."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s
from fastbag_kernels.sparse.table import SparseTable
from fastbag_kernels.trees.table import Table

from .categories import write_category
from .cells import DATES, INSTANTS, LABELS, NUMBERS, TICKS_A_SECOND
from .columns import Column
from .features import Schema, encoded_matrix
from .sparse import rows_of

SECONDS_WITH_NANOSECONDS = 2**21  # Below this, a double tells nanoseconds apart.


def dense_rows(table: Table | SparseTable) -> Floats:
    """A copy of a table as doubles, row by row."""
    if isinstance(table, SparseTable):
        rows = np.zeros((table.n_rows, table.n_features))
        rows[rows_of(table.starts), table.features] = table.values
        return rows
    return encoded_matrix(table)


def count_categories(schema: Schema) -> Int32s:
    """`schema.n_categories`, with zeros in place of None."""
    return np.zeros(schema.n_encoded, np.int32) if schema.n_categories is None else schema.n_categories


def choose_unit(column: Column, seconds: Floats) -> str:
    """Microseconds, unless these times have nanoseconds. Those of short durations need no origin to be kept."""
    is_short = np.abs(seconds).max(initial=0) < SECONDS_WITH_NANOSECONDS
    return "ns" if column.origin or (is_short and (np.rint(seconds * 1e9) % 1000).any()) else "us"


def decode(column: Column, numbers: Floats, unit: str | None = None) -> Array:
    """The values that `column.encode` turns into `numbers`, none of which is NaN. Times with a zone are in UTC."""
    if column.categories is not None:
        labels = [write_category(each) if isinstance(each, tuple) else each for each in column.categories]
        numbers = np.array(labels, object if column.kind == LABELS else None)[numbers.astype(np.intp)]
    if column.kind in (NUMBERS, LABELS):
        return numbers
    unit, whole = unit or choose_unit(column, numbers), np.floor(numbers)
    ticks = (whole.astype(np.int64) + column.origin) * TICKS_A_SECOND[unit]
    ticks += np.rint((numbers - whole) * TICKS_A_SECOND[unit]).astype(np.int64)
    return ticks.view(f"{'M' if column.kind in (DATES, INSTANTS) else 'm'}8[{unit}]")


def write_values(values: Array) -> list[str]:
    """Decoded values as text. Times have no more digits than they need."""
    if values.dtype.kind == "M":
        return [text.replace("T", " ") for text in np.datetime_as_string(values, "auto").tolist()]
    if values.dtype.kind == "m":
        rounded = values.astype("m8[us]")
        if (rounded == values)[values == values].all():
            return list(map(str, rounded.tolist()))
        return list(map(str, values))  # Python's durations have no nanoseconds.
    return list(map(str, values.tolist()))
