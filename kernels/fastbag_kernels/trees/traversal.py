"""Finds the leaves of several rows at once.

They step abreast, in registers and without a branch, so the processor overlaps their waits for memory.
Stepping on until the deepest has arrived costs less than dropping those that have.
"""

from typing import Any, NamedTuple, Protocol

from ..compiler import subroutine
from ..compiler.dtypes import Int32s, Ints, int64, uint64
from ..compiler.machine import choose, local
from .nodes import Tree, Trees, is_in_set
from .table import Table

ABREAST = 8
BLOCK = 256


class Traversal(Protocol):
    """One thread's way of sending a range of a table's rows down one tree after another."""

    @property
    def table(self) -> Any: ...
    def enter_rows(self, first: int, last: int) -> None: ...
    def enter_tree(self, tree: Tree) -> None: ...
    def find(self, tree: Tree, first: int, rows: Ints | None, n_rows: int, leaves: Ints) -> None:
        """Find the leaves of `n_rows` rows in the block that starts at `first`. See `nth_row`."""


@subroutine
def nth_row(rows: Ints | None, i: int) -> int:
    """Counted from the start of a block: among all its rows, or in a rising list that ends in ABREAST zeros."""
    if rows is None:
        return i
    return rows[uint64(i)]


class InPlaceTraversal(NamedTuple):
    """A `Traversal` that prepares nothing, for rows too few to repay it."""

    table: Table

    @subroutine
    def enter_rows(self, first: int, last: int) -> None:
        pass

    @subroutine
    def enter_tree(self, tree: Tree) -> None:
        pass

    @subroutine
    def find(self, tree: Tree, first: int, rows: Ints | None, n_rows: int, leaves: Ints) -> None:
        abreast = local(ABREAST)
        for group in range(0, n_rows, ABREAST):
            for i in range(ABREAST):
                abreast[i] = first + nth_row(rows, min(group + i, n_rows - 1))
            descend(tree, abreast, self.table, abreast, leaves[uint64(group) :])


@subroutine
def descend(trees: Trees | Tree, members: Ints, table: Table, rows: Ints, leaves: Ints) -> None:
    """Find the leaf of `rows[i]` in `trees.get(members[i])`, for i below ABREAST."""
    if not table.is_plain():
        _descend(trees, members, table, rows, leaves, False)
    else:
        _descend(trees, members, table, rows, leaves, True)


@subroutine
def _descend(
    trees: Trees | Tree, members: Ints, table: Table, rows: Ints, leaves: Ints, is_plain: bool
) -> None:
    positions, depth = local(ABREAST), 0
    for i in range(ABREAST):
        positions[i], depth = 0, max(depth, trees.get(members[i]).depth)
    for _ in range(depth):
        all_children = -1
        for i in range(ABREAST):
            tree = trees.get(members[i])
            all_children &= tree.nodes[uint64(positions[i])]["child"]
            positions[i] = next_node(tree, table, positions[i], rows[i], is_plain)
        if all_children < 0:  # Only leaves have a negative child.
            break
    for i in range(ABREAST):
        leaves[i] = positions[i]


@subroutine
def next_node(tree: Tree, table: Table, position: int, row: int, is_plain: bool) -> int:
    """The child to which a row goes. A leaf leads to itself."""
    node = tree.nodes[uint64(position)]
    child, x = int64(node["child"]), table.read(row, int64(node["feature"]), is_plain)
    goes_right = not x <= node["value"]
    if not is_plain:
        goes_right &= (x == x) | (child & 1 == 0)
    goes_right = _by_category(table.n_categories, tree, position, x, goes_right)
    return choose(child < 0, position, (child | 1) + goes_right)


@subroutine
def _by_category(n_categories: Int32s | None, tree: Tree, position: int, x: float, otherwise: bool) -> bool:
    """Whether a row goes right, if the node splits on categories and `x` is one."""
    if n_categories is None:
        return otherwise
    node = tree.nodes[uint64(position)]
    size = int64(n_categories[node["feature"]]) * (node["child"] >= 0)
    is_category = (size > 0) & (x == x)
    is_apart = is_in_set(tree, position, size, int64(x if is_category else 0.0))
    return choose(is_category, is_apart == node["child"] & 1, otherwise) != 0
