"""Finds the leaves of sparse rows, a band of them at a time.

Sparse data makes long chains of splits, at each of which nearly all rows hold zero and go the same way. So
the rows of a band travel as one set of bits, and only those that are marked for a feature are looked at.
"""

from typing import NamedTuple

from ..compiler import subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from ..compiler.machine import local, trailing_zeros
from ..trees.nodes import Tree
from ..trees.traversal import nth_row
from .table import BAND, BAND_BITS, SparseTable


class SparseTraversal(NamedTuple):
    """A `Traversal`."""

    table: SparseTable

    @subroutine
    def enter_rows(self, first: int, last: int) -> None:
        pass

    @subroutine
    def enter_tree(self, tree: Tree) -> None:
        pass

    @subroutine
    def find(self, tree: Tree, first: int, rows: Ints | None, n_rows: int, leaves: Ints) -> None:
        places, i = local(BAND), 0
        while i < n_rows:
            band, together = nth_row(rows, i) >> BAND_BITS, 0
            while i < n_rows and nth_row(rows, i) >> BAND_BITS == band:
                bit = nth_row(rows, i) & BAND - 1
                places[uint64(bit)], together, i = i, together | 1 << bit, i + 1
            _descend_band(tree.nodes, self.table, (first >> BAND_BITS) + band, together, places, leaves)


@subroutine
def _descend_band(
    nodes: Array, table: SparseTable, band: int, together: int, places: Ints, leaves: Ints
) -> None:
    # Sets that wait share no row, so there are never more than a band has rows.
    waiting, waiting_at, n_waiting, position = local(BAND), local(BAND), 0, 0
    while True:
        node = nodes[uint64(position)]
        child, feature = int64(node["child"]), int64(node["feature"])
        if child < 0:
            while together:
                leaves[uint64(places[uint64(trailing_zeros(together))])] = position
                together &= together - 1
            if n_waiting == 0:
                return
            n_waiting -= 1
            together, position = waiting[uint64(n_waiting)], waiting_at[uint64(n_waiting)]
            continue

        zero_goes_right, marked, leaving = node["value"] < 0.0, table.marked(band, feature) & together, 0
        while marked:
            bit = trailing_zeros(marked)
            x = table.look_up(band * BAND + bit, feature)
            goes_right = (x > node["value"]) | ((x != x) & (child & 1 == 0))
            leaving, marked = leaving | (goes_right != zero_goes_right) << bit, marked & marked - 1
        waiting[uint64(n_waiting)], waiting_at[uint64(n_waiting)] = leaving, (child | 1) + 1 - zero_goes_right
        all_leave = leaving == together
        n_waiting += (leaving != 0) & (not all_leave)
        together, position = (
            together ^ leaving * (not all_leave),
            (child | 1) + (zero_goes_right != all_leave),
        )
