"""Chooses how rows go down trees, and how many of them together."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fastbag_kernels.sparse.table import SparseTable
from fastbag_kernels.sparse.traversal import SparseTraversal
from fastbag_kernels.trees.table import Table
from fastbag_kernels.trees.traversal.float32 import Float32Traversal, count_columns
from fastbag_kernels.trees.traversal.in_place import BLOCK, N_INTERLEAVED, InPlaceTraversal, Traversal

CACHE_BYTES = 2**15  # Of rows, kept in cache while small trees pass over them.
SHORT_ROW = 256  # Bytes. Longer rows are read at random, and so must stay in cache too.
MOST_COPIED_BYTES = 2**25  # Of rows, for each thread.


class Sizes(NamedTuple):
    """Of a list of trees."""

    n_steps: int  # The most that a row takes through them all.
    n_nodes: int
    most_nodes: int  # In one tree.


def choose_traversal(table: Table, sizes: Sizes) -> tuple[Callable[[], Traversal], int]:
    """What makes a thread's traversal, and the blocks of rows in a range long enough to repay loading each tree."""
    if isinstance(table, SparseTable):
        return partial(SparseTraversal, table), sizes.most_nodes // BLOCK + 1
    if table.n_rows < N_INTERLEAVED:
        return partial(InPlaceTraversal, table), 1
    n_columns = count_columns(table)
    row_bytes = 4 * n_columns
    n_blocks = max(CACHE_BYTES, sizes.most_nodes * min(row_bytes, SHORT_ROW)) // (BLOCK * row_bytes) + 1
    n_copied = min(n_blocks, MOST_COPIED_BYTES // (BLOCK * row_bytes))
    n_rows = min(n_copied * BLOCK, table.n_rows)
    # Copying a value or a node to float32 costs about what one step on the copy saves.
    if n_rows * (sizes.n_steps - n_columns) > sizes.n_nodes:
        return partial(Float32Traversal.allocate, table, n_rows, sizes.most_nodes), n_copied
    return partial(InPlaceTraversal, table), n_blocks
