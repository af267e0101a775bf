"""The matrix X: checked, and matched against the one that a model was fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array
from fastbag_kernels.trees.table import Table

from .parameters import MAX_ROWS
from .rows import as_array, as_floats, read_only

MAX_FEATURES = 2**30


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on."""

    n_features: int
    names: tuple[str, ...] | None

    @classmethod
    def learn(cls, X: Any) -> tuple["Schema", Table]:
        table = _as_table(X)
        return cls(table.n_features, _column_names(X)), table

    def read(self, X: Any, model: str) -> Table:
        names = _column_names(X)
        if names is not None and self.names is not None and names != self.names:
            raise ValueError(f"X has columns {list(names)}, but {model} was fitted on {list(self.names)}")
        table = _as_table(X)
        if table.n_features != self.n_features:
            raise ValueError(
                f"X has {table.n_features} features, but {model} is expecting {self.n_features} features as input"
            )
        return table


def _column_names(X: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def _as_table(X: Any) -> Table:
    """Contiguous float32 and float64 arrays are used where they lie."""
    matrix = X if isinstance(X, np.ma.MaskedArray) else as_array("X", X)
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be 2-d, rows by features, got shape {matrix.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row"
        )
    for size, what, limit in zip(matrix.shape, ("row", "feature"), (MAX_ROWS, MAX_FEATURES), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {what}(s) (shape={matrix.shape}) while a minimum of 1 is required.")
        if size > limit:
            raise ValueError(f"X has {size:,} {what}s, and the limit is {limit:,}")
    is_usable = type(matrix) is np.ndarray and matrix.flags.forc and matrix.flags.aligned
    if not (is_usable and matrix.dtype in (np.float32, np.float64)):
        matrix = as_floats("X", matrix)
    return table_of(matrix)


def table_of(matrix: Array) -> Table:
    """A contiguous matrix of floats, once it is known to hold no infinity."""
    values = matrix.ravel("K")
    low, high = values.min(), values.max()
    if has_missing := bool(low != low):
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if low == -np.inf or high == np.inf:
        row, feature = np.argwhere(np.isinf(matrix))[0]
        raise ValueError(
            f"X contains infinity, first in row {row}, column {feature}; use NaN for missing values"
        )
    n_rows, n_features = matrix.shape
    row_step, feature_step = (n_features, 1) if matrix.flags.c_contiguous else (1, n_rows)
    return Table(read_only(values), n_rows, n_features, row_step, feature_step, has_missing)


def column_of(table: Table, feature: int) -> Array:
    """A copy of one feature's values, as doubles."""
    start = feature * table.feature_step
    return table.values[start : start + table.n_rows * table.row_step : table.row_step].astype(np.float64)
