"""Finds the rows that a tree can leave out, because an earlier row has the same codes and target."""

import numpy as np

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


def find_distinct_rows(
    objective: Objective, columns: Columns | SparseColumns, may_merge: bool
) -> DistinctRows:
    n_rows, order = objective.n_rows, objective.order
    all_rows = DistinctRows(order, objective.targets, np.empty(0, np.int32))
    if (
        not may_merge
        or n_rows < FEWEST_ROWS
        or not objective.has_one_target
        or not isinstance(columns, Columns)
    ):
        return all_rows
    codes = columns.codes.by_row()
    if codes[:: n_rows // N_SAMPLED].max() > MOST_DISTINCT * n_rows:  # One column tells most rows apart.
        return all_rows
    keys, firsts = np.empty(n_rows, np.int64), np.empty(n_rows, np.int32)
    keys[order[:-LANES]] = objective.targets[:-LANES].view(np.int64)
    table = np.full(2 << n_rows.bit_length(), -1, np.int32)
    for start, stop in rounds(0, n_rows, ROUND_CELLS // (16 + codes.shape[1]) + 1, False, "row"):
        find_duplicates(codes, keys, table, firsts, start, stop)
    is_kept = firsts[order] == order
    is_kept[-LANES:] = True
    if np.count_nonzero(is_kept) > MOST_DISTINCT * n_rows:
        return all_rows
    return DistinctRows(order[is_kept], objective.targets[is_kept], firsts)
