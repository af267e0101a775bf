"""Cuts a grown tree back: to its best leaves, and then by cost and complexity.

A node's split depends on its own rows and key alone, so growing best first would give the same tree.
"""

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import Array, Int32s
from .nodes import Tree, close_list, first_item, has_list
from .rules import Rules

# What growth notes at each split: the node as a leaf, and its gain. The other fields are scratch.
NOTE = np.dtype(
    [
        ("value", "f8"),
        ("feature", "u4"),
        ("child", "i4"),
        ("gain", "f8"),
        ("place", "i4"),  # In the pruned tree.
        ("depth", "i4"),
        ("heap", "i4"),
        ("is_split", "i4"),
    ],
    align=True,
)


@subroutine
def _comes_first(notes: Array, a: int, b: int) -> bool:
    return (notes[a]["gain"], b) > (notes[b]["gain"], a)


@subroutine
def _keep_best_first(nodes: Array, notes: Array, n_splits: int) -> None:
    """Keep `n_splits` splits: each time, the one with the largest gain among the current leaves."""
    size, notes[0]["heap"] = 1, 0
    while size > 0 and n_splits > 0:
        best, size, n_splits = notes[0]["heap"], size - 1, n_splits - 1
        notes[best]["is_split"] = True
        last, hole = notes[size]["heap"], 0
        while 2 * hole + 1 < size:
            below = 2 * hole + 1
            below += below + 1 < size and _comes_first(notes, notes[below + 1]["heap"], notes[below]["heap"])
            if _comes_first(notes, last, notes[below]["heap"]):
                break
            notes[hole]["heap"], hole = notes[below]["heap"], below
        notes[hole]["heap"] = last
        left = nodes[best]["child"] | 1
        for child in range(left, left + 2):
            if nodes[child]["child"] >= 0:
                hole, size = size, size + 1
                while hole > 0 and _comes_first(notes, child, notes[(hole - 1) // 2]["heap"]):
                    notes[hole]["heap"], hole = notes[(hole - 1) // 2]["heap"], (hole - 1) // 2
                notes[hole]["heap"] = child


@subroutine
def _keep_profitable(nodes: Array, notes: Array, cost: float) -> None:
    """Keep the subtree whose gains exceed the cost of its splits by most (Breiman and others 1984)."""
    for position in range(len(nodes) - 1, -1, -1):
        note, profit = notes[position], 0.0
        if note["is_split"]:
            left = nodes[position]["child"] | 1
            profit = max(note["gain"] - cost + notes[left]["gain"] + notes[left + 1]["gain"], 0.0)
        note["gain"], note["is_split"] = profit, profit > 0


@subroutine
def prune(
    grown: Tree, notes: Array, rules: Rules, leaf_kind: int, n_categories: Int32s, pruned: Tree
) -> tuple[int, int, int]:
    """Write the pruned tree. Returns its numbers of nodes and items, and its depth."""
    nodes = grown.nodes
    for position in range(len(nodes)):
        notes[position]["is_split"] = nodes[position]["child"] >= 0 and rules.max_leaves == 0
        notes[position]["place"] = -1
    if rules.max_leaves and len(nodes) > 1:
        _keep_best_first(nodes, notes, rules.max_leaves - 1)
    if rules.cost_of_split:
        _keep_profitable(nodes, notes, rules.cost_of_split)

    n_nodes, n_items, deepest = 1, 0, 0
    notes[0]["place"] = notes[0]["depth"] = 0
    for position in range(len(nodes)):
        node, note = nodes[position], notes[position]
        if note["place"] < 0:
            continue
        kept = pruned.nodes[note["place"]]
        if note["is_split"] or node["child"] < 0:
            kept["value"], kept["feature"], kept["child"] = node["value"], node["feature"], node["child"]
        else:
            kept["value"], kept["feature"], kept["child"] = note["value"], note["feature"], note["child"]
        if note["is_split"]:
            for side in range(2):
                below = notes[(node["child"] | 1) + side]
                below["place"], below["depth"] = n_nodes + side, note["depth"] + 1
            kept["child"], n_nodes = n_nodes - 1 + (node["child"] & 1), n_nodes + 2
        if has_list(kept, leaf_kind, n_categories):
            first, start = first_item(kept["value"]), n_items
            for item in grown.items[first : first + 1 + grown.items[first]["n_more"]]:
                pruned.items[n_items], n_items = item, n_items + 1
            kept["value"] = close_list(pruned.items, start, n_items)
        deepest = max(deepest, note["depth"])
    return n_nodes, n_items, deepest
