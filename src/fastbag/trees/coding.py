"""Rank-codes a table, once for all the trees grown on it."""

from functools import partial

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Int32s, Ints
from fastbag_kernels.compiler.memory import CACHE_LINE
from fastbag_kernels.drivers.ranks import ROWS_LAID_OUT, LayoutJob, RanksJob, lay_out_codes, rank_features
from fastbag_kernels.sparse.entries import CompressedLists, SparseColumns
from fastbag_kernels.sparse.table import SparseTable
from fastbag_kernels.trees.coding.codes import NO_MODE, NO_SECOND_COLUMN, Codes, Columns
from fastbag_kernels.trees.coding.ranks import READ_TOGETHER, Ranker
from fastbag_kernels.trees.table import Table

from ..inputs.sparse import MAX_ENTRIES, rows_of
from ..parallel.launch import interruptibly, launch

RANK_NS, ENTRY_NS = 10, 200
# A dense table this empty is searched faster as a sparse one, if it is large enough to repay the conversion.
SPARSE_SHARE, FEWEST_ROWS_FOR_SPARSE = 0.08, 1000


def code_table(table: Table, n_jobs: int | None) -> Columns | SparseColumns:
    if isinstance(table, SparseTable):
        return interruptibly(
            lambda: code_entries(table, rows_of(table.starts), table.features, table.values),
            ENTRY_NS * len(table.values),
        )
    if (
        table.n_rows < FEWEST_ROWS_FOR_SPARSE
        or table.n_categories is not None
        or not _is_mostly_zero(table.values)
    ):
        return code_columns(table, n_jobs)
    places = np.flatnonzero(table.values != 0)
    rows, features = places // table.row_step % table.n_rows, places // table.feature_step % table.n_features
    return interruptibly(
        partial(code_entries, table, rows, features, table.values[places]), ENTRY_NS * len(places)
    )


def _is_mostly_zero(values: Array) -> bool:
    sample = values[::97]
    if np.count_nonzero(sample) > 3 * SPARSE_SHARE * len(sample):
        return False
    return bool(np.count_nonzero(values != 0) <= min(SPARSE_SHARE * len(values), MAX_ENTRIES))


def code_columns(table: Table, n_jobs: int | None) -> Columns:
    """Codes in 16 bits where they fit, and otherwise in 32."""
    n_rows, n_features = table.n_rows, table.n_features
    ranks = np.empty((n_features, n_rows), np.uint32)
    highest, has_missing = np.empty(n_features, np.int64), np.empty(n_features, bool)
    modes = np.empty(n_features, np.int32)
    launch(
        rank_features,
        lambda: RanksJob(table, Ranker.allocate(n_rows), ranks, highest, has_missing, modes),
        n_features,
        RANK_NS * n_rows,
        n_jobs=n_jobs,
        grain=READ_TOGETHER,
    )
    gapped = np.flatnonzero(has_missing)
    second_modes = np.where(modes == NO_MODE, NO_MODE, (modes + 1) % (highest + 1))[gapped]
    columns = Columns(
        _allocate_codes(n_rows, n_features + len(gapped), np.uint16 if highest.max() < 2**16 else np.uint32),
        *_number_second_columns(n_features, gapped),
        np.concatenate([modes, second_modes], dtype=np.int32),
        np.append(highest, highest[gapped]),
        np.empty((len(gapped), n_rows), bool),
    )
    job = LayoutJob(ranks, columns)
    launch(lay_out_codes, lambda: job, n_rows, len(columns.features), n_jobs=n_jobs, grain=4 * ROWS_LAID_OUT)
    return columns


def code_declared_split(values: Array, threshold: float) -> Columns:
    """One feature whose only cut is at `threshold`, with any missing values joining one side or the other."""
    codes = _allocate_codes(len(values), 2, np.uint16)
    missing_right, missing_left = codes.by_row().T
    missing_right[:], missing_left[:] = ~(values < threshold), values >= threshold
    modes = np.full(2, NO_MODE, np.int32)
    return Columns(
        codes, *_number_second_columns(1, np.array([0])), modes, np.ones(2, np.int64), np.isnan(values)[None]
    )


def _allocate_codes(n_rows: int, n_columns: int, dtype: type) -> Codes:
    is_short = n_columns * np.dtype(dtype).itemsize <= CACHE_LINE
    values: Array = np.empty((1 if is_short else 2) * n_rows * n_columns, dtype)
    return Codes(values, n_rows, n_columns, n_rows + 1 if is_short else n_rows // 16)


def code_entries(table: Table, rows: Ints, features: Array, values: Array) -> SparseColumns:
    """From the cells that are not zero. One scale of codes serves all columns, so zero has one code."""
    is_missing, n_features = np.isnan(values), table.n_features
    distinct, codes = np.unique(np.append(np.where(is_missing, 0.0, values), 0.0), return_inverse=True)
    zero, last = int(codes[-1]) + 1, len(distinct) + 1
    codes = np.where(is_missing, last, codes[:-1] + 1)
    gapped = np.unique(features[is_missing])
    second_columns, owners = _number_second_columns(n_features, gapped)

    with_second = np.flatnonzero(second_columns[features] != NO_SECOND_COLUMN)
    columns = np.concatenate([features, second_columns[features[with_second]]], dtype=np.int64)
    rows, codes = np.append(rows, rows[with_second]), np.append(codes, codes[with_second] % last)

    def group(words: Ints, lists: Ints, order: Ints, n_lists: int) -> CompressedLists:
        return CompressedLists(words[order], np.append(0, np.bincount(lists, minlength=n_lists).cumsum()))

    by_column = group(
        codes << 32 | rows, columns, (columns << 32 | codes).argsort(kind="stable"), len(owners)
    )
    by_row = group(codes << 32 | columns, rows, rows.argsort(kind="stable"), table.n_rows)
    return SparseColumns(
        by_column, by_row, zero, last, np.r_[np.nan, distinct, np.nan], second_columns, owners
    )


def _number_second_columns(n_features: int, gapped: Array) -> tuple[Int32s, Int32s]:
    """Each feature's second column, and each column's feature."""
    second_columns = np.full(n_features, NO_SECOND_COLUMN, np.int32)
    second_columns[gapped] = n_features + np.arange(len(gapped))
    return second_columns, np.concatenate([np.arange(n_features), gapped], dtype=np.int32)
