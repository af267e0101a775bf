"""What a leaf adds to a row's totals. There is one total for each output or class."""

from typing import Any, NamedTuple

from ..compiler import simd, subroutine
from ..compiler.dtypes import Floats, int64, uint64
from ..trees.nodes import MEAN, SECOND_CLASS, Tree, first_item, points_to_list


class Totals(NamedTuple):
    sums: Floats

    @subroutine
    def add(self, row: int, output: int, amount: float) -> None:
        self.sums[uint64(row), uint64(output)] += amount

    @subroutine
    def add_both(self, row: int, second_share: float) -> None:
        """Add the shares of both of two classes, even if one is zero."""
        shares = simd.lanes((1.0 - second_share, second_share))
        simd.store(self.sums, 2 * row, simd.load(self.sums, 2 * row, 2) + shares)

    @subroutine
    def lead(self, row: int) -> float:
        """How far a row's largest total is above its next. Trusts that none is negative."""
        largest = second = 0.0
        for output in range(self.sums.shape[1]):
            total = self.sums[uint64(row), output]
            largest, second = max(largest, total), max(second, min(largest, total))
        return largest - second


@subroutine
def add_vote(tree: Tree, leaf: int, leaf_kind: int, hard: bool, totals: Any, row: int) -> None:
    """Add a leaf's vote through `totals.add`. A hard vote goes wholly to the first class of the majority."""
    value = tree.nodes[uint64(leaf)]["value"]
    if leaf_kind == MEAN:
        totals.add(row, 0, value)
    elif leaf_kind == SECOND_CLASS:
        if hard or value * (1.0 - value) == 0:
            totals.add(row, int64(value > 0.5), 1.0)
        else:
            totals.add(row, 0, 1.0 - value)
            totals.add(row, 1, value)
    elif not points_to_list(value):
        totals.add(row, int64(value), 1.0)
    else:
        first = first_item(value)
        for i in range(1 if hard else 1 + tree.items[first]["n_more"]):
            entry = tree.items[first + i]
            totals.add(row, int64(entry["index"]), 1.0 if hard else entry["value"])
