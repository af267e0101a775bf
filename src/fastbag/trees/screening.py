"""Chooses the nodes whose columns are screened before the exact search."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Ints
from fastbag_kernels.trees.coding.codes import Columns
from fastbag_kernels.trees.lanes import WIDE
from fastbag_kernels.trees.search.screen import MAX_BUCKETS, MAX_DIRECT_ROWS, Screen

from .settings import TreeSettings

MOST_CELLS = 2**21  # Of the codes that each thread copies.
FEWEST_FEATURES = 8  # Fewer leave most of a vector idle.
LEAST_DEPTH = 8  # A shallower tree does not repay the copy of its rows.
# A column of many values seldom escapes the exact search in a large node, so there it pays only among this many.
MANY_FEATURES = 32
N_SAMPLED = 256


def new_screen(columns: Columns, settings: TreeSettings, spans: Ints) -> Screen:
    """One that takes no node, if it would not pay. Growth is then compiled only once for both cases."""
    rules, codes, n_features = settings.rules, columns.codes.by_row(), len(columns.second_columns)
    if (
        settings.needs_gains
        or not settings.tries_all
        or rules.max_depth < LEAST_DEPTH
        or n_features < FEWEST_FEATURES
    ):
        return Screen.allocate(0, 0, np.arange(0), n_features, spans)
    highest = codes[:: len(codes) // N_SAMPLED + 1].max(axis=0)
    order, max_rows = highest.argsort(kind="stable"), MOST_CELLS // (-(-len(highest) // WIDE) * WIDE)
    if n_features < MANY_FEATURES and highest[order[len(order) // 2]] > MAX_BUCKETS:
        max_rows = MAX_DIRECT_ROWS
    return Screen.allocate(len(codes), min(max_rows, len(codes)), order, n_features, spans)
