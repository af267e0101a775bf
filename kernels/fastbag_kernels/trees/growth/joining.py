"""Joins the parts of a tree that several threads have grown. The result is the tree that one thread would grow.

Each part starts with the path of nodes that leads to its range of the bag, and then holds the nodes whose rows
start in that range. Children that belong to other parts are placeholders.
"""

from ...compiler import subroutine
from ...compiler.dtypes import Array, Int32s
from ..nodes import (
    Tree,
    has_list,
    is_leaf,
    is_placeholder,
    left_child,
    missing_goes_left,
    set_children,
    shift_list,
)


@subroutine
def join_part(
    joined: Tree,
    part: Tree,
    records: tuple[Array, Array],
    sizes: tuple[int, int],
    leaf_kind: int,
    n_categories: Int32s,
) -> tuple[int, int]:
    """Add the next part to `joined`, and its pruning records to those of `joined` if there are any.

    `sizes` are the numbers of nodes and items that have been joined so far. Returns the new numbers.
    """
    if len(part.nodes) == 1:
        return sizes
    (n_nodes, n_items), n_shared = sizes, 1
    shifts = sizes
    # Follow the path that they share twice: first to count its nodes, and then to fill its placeholders.
    for is_counted in range(2):
        in_joined, in_part = 0, 0
        while in_joined >= 0 and not is_leaf(part.nodes[in_part]):
            lefts, in_joined = (left_child(joined.nodes[in_joined]), left_child(part.nodes[in_part])), -1
            n_shared += 0 if is_counted else 2
            for side in range(2):
                target, source = lefts[0] + side, lefts[1] + side
                if is_placeholder(joined.nodes[target]):
                    if is_counted:
                        _move_node(joined, part, records, target, source, shifts, leaf_kind, n_categories)
                elif not is_placeholder(part.nodes[source]):
                    in_joined, in_part = target, source
        shifts = n_nodes - n_shared, n_items
    for source in range(n_shared, len(part.nodes)):
        _move_node(joined, part, records, source + shifts[0], source, shifts, leaf_kind, n_categories)
    for item in range(len(part.items)):
        joined.items[n_items + item] = part.items[item]
    return len(part.nodes) + shifts[0], n_items + len(part.items)


@subroutine
def _move_node(
    joined: Tree,
    part: Tree,
    records: tuple[Array, Array],
    target: int,
    source: int,
    shifts: tuple[int, int],
    leaf_kind: int,
    n_categories: Int32s,
) -> None:
    """Copy a node, and point it at the new places of its children and items."""
    joined.nodes[target] = part.nodes[source]
    node = joined.nodes[target]
    if is_placeholder(node):
        return
    if has_list(node, leaf_kind, n_categories):
        shift_list(node, shifts[1])
    if not is_leaf(node):
        set_children(node, left_child(node) + shifts[0], missing_goes_left(node))
        if len(records[0]):
            records[0][target] = records[1][source]
            if has_list(records[0][target], leaf_kind, n_categories):
                shift_list(records[0][target], shifts[1])
