"""Finds the rows that a tree can merge into an earlier one, because that has the same codes."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Int32s
from fastbag_kernels.sparse.entries import SparseColumns
from fastbag_kernels.trees.coding.codes import Columns
from fastbag_kernels.trees.coding.duplicates import DistinctRows, find_duplicates
from fastbag_kernels.trees.lanes import LANES

from ..parallel.launch import rounds
from .objective import Objective

FEWEST_ROWS = 1000
MOST_DISTINCT = 0.9  # As a share of the rows. With more, adding up the counts would cost more than it saves.
ROUND_CELLS = 2**22
N_SAMPLED = 256


def all_rows(objective: Objective) -> DistinctRows:
    return DistinctRows(objective.order, objective.targets, np.empty(0, np.int32))


def find_distinct_rows(objective: Objective, columns: Columns | SparseColumns) -> DistinctRows:
    """The rows that differ from all earlier ones in their codes or their target."""
    firsts = find_firsts(objective, columns, matches_targets=True)
    if not len(firsts):
        return all_rows(objective)
    is_kept = firsts[objective.order] == objective.order
    is_kept[-LANES:] = True
    return DistinctRows(objective.order[is_kept], objective.targets[is_kept], firsts)


def find_firsts(objective: Objective, columns: Columns | SparseColumns, matches_targets: bool) -> Int32s:
    """For each row, the first one like it. Empty if too few rows are duplicates."""
    n_rows, none = objective.n_rows, np.empty(0, np.int32)
    if n_rows < FEWEST_ROWS or not objective.has_one_target or not isinstance(columns, Columns):
        return none
    codes = columns.codes.by_row()
    if codes[:: n_rows // N_SAMPLED].max() > MOST_DISTINCT * n_rows:  # One column tells most rows apart.
        return none
    keys, firsts = np.zeros(n_rows, np.int64), np.empty(n_rows, np.int32)
    if matches_targets:
        keys[objective.order[:-LANES]] = objective.targets[:-LANES].view(np.int64)
    table = np.full(2 << n_rows.bit_length(), -1, np.int32)
    for start, stop in rounds(0, n_rows, ROUND_CELLS // (16 + codes.shape[1]) + 1, False, "row"):
        find_duplicates(codes, keys, table, firsts, start, stop)
    return none if np.count_nonzero(firsts == np.arange(n_rows)) > MOST_DISTINCT * n_rows else firsts
