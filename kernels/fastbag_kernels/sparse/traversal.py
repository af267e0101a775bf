"""Finds the leaves of sparse rows, in groups of 64.

Sparse data makes long chains of splits, at each of which nearly all rows hold zero and go the same way. So the
rows of a group go down the tree as one bit mask, and only those that may have an entry for a split's feature
are looked up.
"""

from typing import NamedTuple

from ..compiler import subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from ..compiler.machine import local, trailing_zeros
from ..trees.nodes import Tree, is_leaf, left_child, missing_goes_left
from .table import MASK_SHIFT, ROWS_PER_MASK, SparseTable


class SparseTraversal(NamedTuple):
    """A `Traversal` of a sparse table."""

    table: SparseTable

    @subroutine
    def load_rows(self, first: int, last: int) -> None:
        pass

    @subroutine
    def load_tree(self, tree: Tree) -> None:
        pass

    @subroutine
    def find_leaves(self, tree: Tree, first: int, rows: Ints, n_rows: int, leaves: Ints) -> None:
        i = 0
        while i < n_rows:
            group, mask = rows[uint64(i)] >> MASK_SHIFT, 0
            while i < n_rows and rows[uint64(i)] >> MASK_SHIFT == group:
                mask, i = mask | 1 << (rows[uint64(i)] & ROWS_PER_MASK - 1), i + 1
            group_leaves = leaves[uint64(group << MASK_SHIFT) :]
            _descend_group(tree.nodes, self.table, (first >> MASK_SHIFT) + group, mask, group_leaves)


@subroutine
def _descend_group(nodes: Array, table: SparseTable, group: int, mask: int, leaves: Ints) -> None:
    # The masks on the stack share no row, so there are never more of them than a group has rows.
    pending, pending_at, n_pending, position = local(ROWS_PER_MASK), local(ROWS_PER_MASK), 0, 0
    while True:
        node = nodes[uint64(position)]
        feature, left, missing_go_left = int64(node["feature"]), left_child(node), missing_goes_left(node)
        if is_leaf(node):
            while mask:
                leaves[uint64(trailing_zeros(mask))] = position
                mask &= mask - 1
            if n_pending == 0:
                return
            n_pending -= 1
            mask, position = pending[uint64(n_pending)], pending_at[uint64(n_pending)]
            continue

        zero_goes_right, nonzero, leaving = node["value"] < 0.0, table.row_mask(group, feature) & mask, 0
        while nonzero:
            bit = trailing_zeros(nonzero)
            x = table.look_up(group * ROWS_PER_MASK + bit, feature)
            goes_right = (x > node["value"]) | ((x != x) & (missing_go_left == 0))
            leaving, nonzero = leaving | (goes_right != zero_goes_right) << bit, nonzero & nonzero - 1
        pending[uint64(n_pending)], pending_at[uint64(n_pending)] = leaving, left + 1 - zero_goes_right
        all_leave = leaving == mask
        n_pending += (leaving != 0) & (not all_leave)
        mask, position = (
            mask ^ leaving * (not all_leave),
            left + (zero_goes_right != all_leave),
        )
