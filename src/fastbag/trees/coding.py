"""Rank-codes a table, once for all the trees grown on it."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Array
from fastbag_kernels.drivers.ranks import RanksJob, rank_features
from fastbag_kernels.trees.ranks import NO_TWIN, Columns, Ranker
from fastbag_kernels.trees.table import Table

from ..launch import launch

RANK_NS = 15


def code_columns(table: Table, n_jobs: int | None) -> Columns:
    """Codes in 16 bits where they fit, and otherwise in 32."""
    n_rows, n_features = table.n_rows, table.n_features
    ranks = np.empty((n_features, n_rows), np.uint32)
    highest, has_missing = np.empty(n_features, np.int64), np.empty(n_features, bool)
    launch(
        rank_features,
        lambda: RanksJob(table, Ranker.allocate(n_rows), ranks, highest, has_missing),
        n_features,
        RANK_NS * n_rows,
        n_jobs=n_jobs,
    )
    gapped = np.flatnonzero(has_missing)
    missing = ranks[gapped] == highest[gapped, None]
    codes = np.empty((n_rows, n_features + len(gapped)), np.uint16 if highest.max() < 2**16 else np.uint32)
    codes[:, :n_features] = ranks.T
    codes[:, n_features:] = np.where(missing, 0, ranks[gapped] + 1).T
    return _columns(codes, gapped, missing)


def code_declared_split(values: Array, threshold: float) -> Columns:
    """One feature whose only cut is at `threshold`, with any missing values joining one side or the other."""
    codes = np.column_stack([~(values < threshold), values >= threshold]).astype(np.uint16)
    return _columns(codes, np.array([0]), np.isnan(values)[None])


def _columns(codes: Array, gapped: Array, missing: Array) -> Columns:
    n_features = codes.shape[1] - len(gapped)
    twins = np.full(n_features, NO_TWIN, np.int32)
    twins[gapped] = np.arange(n_features, codes.shape[1])
    return Columns(codes, twins, np.concatenate([np.arange(n_features), gapped], dtype=np.int32), missing)
