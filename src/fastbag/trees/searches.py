"""Chooses the search that a tree's settings and data call for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Int32s
from fastbag_kernels.compiler.memory import CACHE_LINE, scratch
from fastbag_kernels.sparse.entries import SparseColumns
from fastbag_kernels.sparse.search import SparseSearch
from fastbag_kernels.sparse.thresholds import SparseThresholds
from fastbag_kernels.trees.coding.codes import NO_SECOND_COLUMN, Codes, Columns
from fastbag_kernels.trees.search.buckets import BucketSearch
from fastbag_kernels.trees.search.categories import CategoryRanker
from fastbag_kernels.trees.search.choice import DenseSearch
from fastbag_kernels.trees.search.random import RandomSearch
from fastbag_kernels.trees.search.sweeps import SweepSearch
from fastbag_kernels.trees.search.values import SMALL_TABLE, WIDTH, FeatureValues
from fastbag_kernels.trees.table import Table

from ..inputs.features import matrix_of
from .objective import Objective
from .orders import RankLayout
from .settings import TreeSettings


def choose_search(
    settings: TreeSettings,
    objective: Objective,
    table: Table,
    columns: Columns | SparseColumns,
    layout: RankLayout,
    by_node: Int32s,
) -> tuple[Columns | SparseColumns, Callable[[], Any]]:
    """The columns that the search reads, and a function that makes one thread's search.

    `by_node` has the number of categories of each column whose order each node finds for itself.
    """
    if isinstance(columns, SparseColumns):
        return columns, lambda: SparseSearch.allocate(
            columns, SparseThresholds.allocate(columns) if settings.is_random else None
        )
    if not settings.is_random:
        return columns, lambda: _new_dense_search(settings, objective, columns, layout, by_node)
    sizes = np.zeros(table.n_features, np.int32) if table.n_categories is None else table.n_categories
    values, starts = (
        _lay_out_values(table, sizes, settings.rules.max_features),
        layout.starts[: table.n_features],
    )
    return values, lambda: RandomSearch.allocate(
        FeatureValues.allocate(values.codes, starts, sizes > 0), settings.tries_all
    )


def _new_dense_search(
    settings: TreeSettings, objective: Objective, columns: Columns, layout: RankLayout, by_node: Int32s
) -> DenseSearch:
    n_cells = objective.n_outputs * (int(by_node.max()) + 1)
    n_cells = min(n_cells, objective.n_rows) if objective.has_one_target else n_cells
    categories = CategoryRanker.allocate(by_node, objective.n_outputs, n_cells)
    sorting = (
        SweepSearch if settings.criterion in ("absolute_error", "log_rank") else BucketSearch
    ).allocate(objective.n_rows)
    return DenseSearch.allocate(
        objective.n_rows, len(columns.second_columns), sorting, categories, layout.starts
    )


def _lay_out_values(table: Table, sizes: Int32s, n_tried: int) -> Columns:
    """The values as doubles, row by row. A node that tries few features of long rows reads a copy by column."""
    n_rows, n_features = table.n_rows, table.n_features
    n_cells = n_rows * n_features
    by_column = n_cells > SMALL_TABLE and 8 * n_features > CACHE_LINE and 2 * n_tried <= n_features
    values = scratch((1 + by_column) * n_cells + WIDTH)
    matrix = values[:n_cells].reshape(n_rows, n_features)
    matrix[:] = matrix_of(table)
    for feature in np.flatnonzero(sizes).tolist():
        np.nan_to_num(matrix[:, feature], copy=False, nan=sizes[feature])
    if by_column:
        values[n_cells:-WIDTH].reshape(n_features, n_rows)[:] = matrix.T
    codes = Codes(values, n_rows, n_features, n_rows // 16 if by_column else n_rows + 1)
    none = np.full(n_features, NO_SECOND_COLUMN, np.int32)
    return Columns(
        codes,
        none,
        np.arange(n_features, dtype=np.int32),
        none,
        np.zeros(n_features, np.int64),
        np.empty((0, n_rows), bool),
    )
