"""Prepares the ordering of categories in the members of an ensemble."""

from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Int32s, Ints
from fastbag_kernels.trees.coding.orders import MAX_CHANNELS, Responses
from fastbag_kernels.trees.growth.finishing import RANK_PADDING
from fastbag_kernels.trees.nodes import ABSENT, RANK, SET_BITS
from fastbag_kernels.trees.table import Table

from ..inputs.features import column_of
from ..inputs.targets import list_classes
from ..inputs.training import Training

NO_RANKS = np.empty(0, RANK)
TWO_CATEGORIES = 0, 1, ABSENT  # One order serves all columns that have only one cut.


class RankLayout(NamedTuple):
    """Where a tree has the ranks of each column's categories, which end with that of a missing value."""

    blank: Int32s  # A tree's ranks before it orders any.
    starts: Int32s  # For each column of codes; 0 if it needs no order.
    spans: Ints  # For each column that does: its number, its start and its end.
    n_kept: int  # A fitted tree needs only the first ranks: those of columns too large for a set of bits.


def lay_out_ranks(table: Table, n_categories: Int32s) -> RankLayout:
    """`n_categories` has an entry for each column of codes."""
    starts, spans, n_kept = np.zeros(len(n_categories), np.int32), [], 0
    if not n_categories.any():
        return RankLayout(NO_RANKS, starts, np.empty((0, 3), np.int64), n_kept)
    end = len(TWO_CATEGORIES)
    for feature in sorted(np.flatnonzero(n_categories).tolist(), key=lambda f: n_categories[f] <= SET_BITS):
        size = int(n_categories[feature])
        if size > 2 or np.isnan(column_of(table, feature)).any():
            spans.append((feature, end, end + size + 1))
            starts[feature], end = end, end + size + 1
            n_kept = end if size > SET_BITS else n_kept
    blank = np.resize(np.array(TWO_CATEGORIES, RANK), end + RANK_PADDING)
    return RankLayout(blank, starts, np.array(spans, np.int64).reshape(-1, 3), n_kept)


def read_responses(training: Training, unit: float, criterion: str) -> Responses:
    """Of two classes either says all, so they are read as the values 0 and 1.

    Absolute error orders categories by their mean rank, since one outlier could decide their mean.
    """
    targets = np.ascontiguousarray(training.targets.reshape(training.table.n_rows, -1) / unit)
    ranked = targets.T if criterion == "absolute_error" else targets.T[:0]
    sorted_rows = np.ascontiguousarray(ranked.argsort(kind="stable"), np.int32)
    sizes = [] if training.classes is None else list(map(len, list_classes(training.classes)))
    if max(sizes, default=0) <= 2:
        return Responses(targets, np.empty(0, np.int64), min(training.n_targets, MAX_CHANNELS), sorted_rows)
    return Responses(targets, np.cumsum([0, *sizes[:-1]]), min(sum(sizes), MAX_CHANNELS), sorted_rows)
