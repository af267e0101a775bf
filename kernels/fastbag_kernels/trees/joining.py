"""Joins the parts of a tree that several threads have grown, into the tree that one would have.

Each part holds the nodes whose rows start in its share of the bag, after the path of earlier nodes that leads
there. The children that it leaves to other parts are holes.
"""

from ..compiler import subroutine
from ..compiler.dtypes import Array, Int32s
from .nodes import HOLE, Tree, has_list


@subroutine
def join_part(
    stock: Tree,
    part: Tree,
    notes: tuple[Array, Array],
    sizes: tuple[int, int],
    leaf_kind: int,
    n_categories: Int32s,
) -> tuple[int, int]:
    """Add the next part, and any notes on it, to a stock of these numbers of nodes and items. Returns the new ones."""
    if len(part.nodes) == 1:
        return sizes
    (n_nodes, n_items), n_shared = sizes, 1
    shifts = sizes
    for is_measured in range(2):  # Down the path that they share: to measure it, and again to fill its holes.
        here, there = 0, 0
        while here >= 0 and part.nodes[there]["child"] >= 0:
            lefts, here = (stock.nodes[here]["child"] | 1, part.nodes[there]["child"] | 1), -1
            n_shared += 0 if is_measured else 2
            for side in range(2):
                target, source = lefts[0] + side, lefts[1] + side
                if stock.nodes[target]["child"] == HOLE:
                    if is_measured:
                        _move(stock, part, notes, target, source, shifts, leaf_kind, n_categories)
                elif part.nodes[source]["child"] != HOLE:
                    here, there = target, source
        shifts = n_nodes - n_shared, n_items
    for source in range(n_shared, len(part.nodes)):
        _move(stock, part, notes, source + shifts[0], source, shifts, leaf_kind, n_categories)
    for item in range(len(part.items)):
        stock.items[n_items + item] = part.items[item]
    return len(part.nodes) + shifts[0], n_items + len(part.items)


@subroutine
def _move(
    stock: Tree,
    part: Tree,
    notes: tuple[Array, Array],
    target: int,
    source: int,
    shifts: tuple[int, int],
    leaf_kind: int,
    n_categories: Int32s,
) -> None:
    """Copy a node, and point it at the new places of its children and items."""
    stock.nodes[target] = part.nodes[source]
    node = stock.nodes[target]
    if node["child"] == HOLE:
        return
    if has_list(node, leaf_kind, n_categories):
        node["value"] -= shifts[1]
    if node["child"] > 0:
        node["child"] += shifts[0]
        if len(notes[0]):
            notes[0][target] = notes[1][source]
            if has_list(notes[0][target], leaf_kind, n_categories):
                notes[0][target]["value"] -= shifts[1]
