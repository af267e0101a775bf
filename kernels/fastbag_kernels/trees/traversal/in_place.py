"""Finds the leaves of several rows at once.

The rows take their steps in turn, in registers and without a branch, so the processor overlaps their waits for
memory. Continuing until the last row reaches its leaf costs less than dropping each row as it does.
"""

from typing import Any, NamedTuple, Protocol

from ...compiler import subroutine
from ...compiler.dtypes import Int32s, Ints, int64, uint64
from ...compiler.machine import choose, local
from ..nodes import Tree, Trees, is_in_set, is_leaf, leaf_sign, left_child, missing_goes_left
from ..table import Table

N_INTERLEAVED = 8  # The number of rows that go down a tree together.
BLOCK = 256  # The most rows in one call of `Traversal.find_leaves`.


class Traversal(Protocol):
    """One thread's way of sending a range of a table's rows down one tree after another."""

    @property
    def table(self) -> Any: ...
    def load_rows(self, first: int, last: int) -> None: ...
    def load_tree(self, tree: Tree) -> None: ...
    def find_leaves(self, tree: Tree, first: int, rows: Ints, n_rows: int, leaves: Ints) -> None:
        """Set `leaves[row]` for `n_rows` of `rows`, which are increasing offsets in the block at `first`."""


class InPlaceTraversal(NamedTuple):
    """A `Traversal` that makes no copies, for rows that are too few to repay them."""

    table: Table

    @subroutine
    def load_rows(self, first: int, last: int) -> None:
        pass

    @subroutine
    def load_tree(self, tree: Tree) -> None:
        pass

    @subroutine
    def find_leaves(self, tree: Tree, first: int, rows: Ints, n_rows: int, leaves: Ints) -> None:
        group_rows, found = local(N_INTERLEAVED), local(N_INTERLEAVED)
        for group in range(0, n_rows, N_INTERLEAVED):
            for i in range(N_INTERLEAVED):
                group_rows[i] = first + rows[uint64(min(group + i, n_rows - 1))]
            descend(tree, group_rows, self.table, group_rows, found)
            for i in range(N_INTERLEAVED):
                leaves[uint64(group_rows[i] - first)] = found[i]


@subroutine
def descend(trees: Trees | Tree, members: Ints, table: Table, rows: Ints, leaves: Ints) -> None:
    """Find the leaf of `rows[i]` in `trees.get(members[i])`, for i below N_INTERLEAVED."""
    if not table.is_plain():
        _descend(trees, members, table, rows, leaves, False)
    else:
        _descend(trees, members, table, rows, leaves, True)


@subroutine
def _descend(
    trees: Trees | Tree, members: Ints, table: Table, rows: Ints, leaves: Ints, is_plain: bool
) -> None:
    positions, depth = local(N_INTERLEAVED), 0
    for i in range(N_INTERLEAVED):
        positions[i], depth = 0, max(depth, trees.get(members[i]).depth)
    for _ in range(depth):
        signs = -1
        for i in range(N_INTERLEAVED):
            tree = trees.get(members[i])
            signs &= leaf_sign(tree.nodes[uint64(positions[i])])
            positions[i] = next_node(tree, table, positions[i], rows[i], is_plain)
        if signs < 0:  # All the rows were at leaves.
            break
    for i in range(N_INTERLEAVED):
        leaves[i] = positions[i]


@subroutine
def next_node(tree: Tree, table: Table, position: int, row: int, is_plain: bool) -> int:
    """The child to which a row goes. A leaf leads to itself."""
    node = tree.nodes[uint64(position)]
    x = table.read(row, int64(node["feature"]), is_plain)
    goes_right = not x <= node["value"]
    if not is_plain:
        goes_right &= (x == x) | (missing_goes_left(node) == 0)
    goes_right = _by_category(table.n_categories, tree, position, x, goes_right)
    return choose(is_leaf(node), position, left_child(node) + goes_right)


@subroutine
def _by_category(n_categories: Int32s | None, tree: Tree, position: int, x: float, otherwise: bool) -> bool:
    """Whether a row goes right if the node splits on categories and `x` is not missing, or else `otherwise`."""
    if n_categories is None:
        return otherwise
    node = tree.nodes[uint64(position)]
    size = int64(n_categories[node["feature"]]) * (not is_leaf(node))
    is_category = (size > 0) & (x == x)
    in_set = is_in_set(tree, position, size, int64(x if is_category else 0.0))
    return choose(is_category, in_set == missing_goes_left(node), otherwise) != 0
