"""SciPy's sparse matrices, read through their own methods and never made dense."""

from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats, Int32s, Ints
from fastbag_kernels.sparse.table import ROWS_PER_MASK, SparseTable, fill_row_masks

from .rows import as_floats, read_only, refuse_infinity

MAX_ENTRIES = 2**30 - 2  # So that their codes fit.
MARKS_AN_ENTRY = 64  # So that few rows are marked for a feature that they lack.


def is_sparse(data: object) -> bool:
    return not isinstance(data, np.ndarray) and hasattr(type(data), "tocsr")


def sparse_table_of(X: Any) -> SparseTable:
    if X.nnz > MAX_ENTRIES:
        raise ValueError(f"X has {X.nnz:,} stored entries, and the limit is {MAX_ENTRIES:,}")
    matrix = X.tocsr(copy=True)
    try:
        matrix.check_format()
    except ValueError as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}") from None
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    values = as_floats("X", matrix.data)
    features, starts = np.asarray(matrix.indices, np.int32), np.asarray(matrix.indptr, np.int64)
    if (is_infinite := np.isinf(values)).any():
        first = is_infinite.argmax()
        refuse_infinity(rows_of(starts)[first], features[first])
    return _marked(values, features, starts, int(matrix.shape[1]))


def slice_rows(table: SparseTable, start: int, stop: int) -> SparseTable:
    """Row masks are counted from the first row, so a slice needs its own."""
    first, end = table.starts[start], table.starts[stop]
    starts = table.starts[start : stop + 1] - first
    return _marked(table.values[first:end], table.features[first:end], starts, table.n_features)


def take_sparse_rows(table: SparseTable, rows: Ints) -> SparseTable:
    lengths = np.diff(table.starts)[rows]
    starts = np.append(0, lengths.cumsum())
    entries = np.arange(starts[-1]) + np.repeat(table.starts[rows] - starts[:-1], lengths)
    return _marked(table.values[entries], table.features[entries], starts, table.n_features)


def _marked(values: Floats, features: Int32s, starts: Ints, n_features: int) -> SparseTable:
    n_rows = len(starts) - 1
    width = 2 ** (max(min(MARKS_AN_ENTRY * len(values) // n_rows, n_features), 1) - 1).bit_length()
    row_masks = np.zeros((-(-n_rows // ROWS_PER_MASK), width), np.int64)
    arrays = read_only(values), read_only(features), read_only(starts), row_masks
    table = SparseTable(*arrays, n_rows, n_features, bool(np.isnan(values).any()))
    fill_row_masks(table)
    return table


def rows_of(starts: Ints) -> Ints:
    """The row of each entry."""
    return np.arange(len(starts) - 1).repeat(np.diff(starts))
