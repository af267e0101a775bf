"""Prunes a grown tree, first to `max_leaf_nodes` and then by minimal cost-complexity.

A node's split depends only on its own rows and random key. So keeping the best splits gives the same tree as
growing best first would.
"""

import numpy as np

from ...compiler import subroutine
from ...compiler.dtypes import Array, Floats, Int32s
from ..nodes import (
    FIRST_OUTPUT,
    GAIN,
    IMPURITY,
    NODE,
    OUTPUTS,
    Tree,
    close_list,
    copy_node,
    first_item,
    has_list,
    is_leaf,
    left_child,
    missing_goes_left,
    pop_impurity,
    set_children,
)
from ..rules import Rules

# The builder records each split's gain, and the leaf that would replace it. The other fields are scratch.
PRUNING_RECORD = np.dtype(
    [
        *NODE.descr,
        ("gain", "f8"),
        ("net_gain", "f8"),  # Of the node's pruned subtree, less the cost of its splits.
        ("place", "i4"),  # The node's position in the pruned tree.
        ("depth", "i4"),
        ("heap", "i4"),
        ("is_split", "i4"),
    ],
    align=True,
)


@subroutine
def _comes_first(records: Array, a: int, b: int) -> bool:
    return (records[a]["gain"], b) > (records[b]["gain"], a)


@subroutine
def _keep_best_first(nodes: Array, records: Array, n_splits: int) -> None:
    """Keep `n_splits` splits: each time, the one with the largest gain among the current leaves."""
    size, records[0]["heap"] = 1, 0
    while size > 0 and n_splits > 0:
        best, size, n_splits = records[0]["heap"], size - 1, n_splits - 1
        records[best]["is_split"] = True
        last, slot = records[size]["heap"], 0
        while 2 * slot + 1 < size:
            below = 2 * slot + 1
            below += below + 1 < size and _comes_first(
                records, records[below + 1]["heap"], records[below]["heap"]
            )
            if _comes_first(records, last, records[below]["heap"]):
                break
            records[slot]["heap"], slot = records[below]["heap"], below
        records[slot]["heap"] = last
        left = left_child(nodes[best])
        for child in range(left, left + 2):
            if not is_leaf(nodes[child]):
                slot, size = size, size + 1
                while slot > 0 and _comes_first(records, child, records[(slot - 1) // 2]["heap"]):
                    records[slot]["heap"], slot = records[(slot - 1) // 2]["heap"], (slot - 1) // 2
                records[slot]["heap"] = child


@subroutine
def _prune_by_cost_complexity(nodes: Array, records: Array, cost: float) -> None:
    """Keep the subtree whose gains exceed the cost of its splits by most (Breiman and others 1984)."""
    for position in range(len(nodes) - 1, -1, -1):
        record, net_gain = records[position], 0.0
        if record["is_split"]:
            left = left_child(nodes[position])
            net_gain = max(
                record["gain"] - cost + records[left]["net_gain"] + records[left + 1]["net_gain"], 0.0
            )
        record["net_gain"], record["is_split"] = net_gain, net_gain > 0


@subroutine
def prune(
    grown: Tree, records: Array, rules: Rules, leaf_kind: int, n_categories: Int32s, pruned: Tree
) -> tuple[int, int, int]:
    """Write the pruned tree. Returns its numbers of nodes and items, and its depth."""
    nodes = grown.nodes
    for position in range(len(nodes)):
        records[position]["is_split"] = not is_leaf(nodes[position]) and rules.max_leaf_nodes == 0
        records[position]["place"] = -1
    if rules.max_leaf_nodes and len(nodes) > 1:
        _keep_best_first(nodes, records, rules.max_leaf_nodes - 1)
    if rules.ccp_alpha:
        _prune_by_cost_complexity(nodes, records, rules.ccp_alpha)

    n_nodes, n_items, deepest = 1, 0, 0
    records[0]["place"] = records[0]["depth"] = 0
    for position in range(len(nodes)):
        node, record = nodes[position], records[position]
        if record["place"] < 0:
            continue
        kept = pruned.nodes[record["place"]]
        if record["is_split"] or is_leaf(node):
            copy_node(kept, node)
        else:
            copy_node(kept, record)
        if record["is_split"]:
            for side in range(2):
                below = records[left_child(node) + side]
                below["place"], below["depth"] = n_nodes + side, record["depth"] + 1
            set_children(kept, n_nodes, missing_goes_left(node))
            n_nodes += 2
        if has_list(kept, leaf_kind, n_categories):
            first, start = first_item(kept["value"]), n_items
            for item in grown.items[first : first + 1 + grown.items[first]["n_more"]]:
                pruned.items[n_items], n_items = item, n_items + 1
            kept["value"] = close_list(pruned.items, start, n_items)
        deepest = max(deepest, record["depth"])
    return n_nodes, n_items, deepest


@subroutine
def describe_splits(grown: Tree, records: Array, leaf_kind: int, splits: Floats, width: int) -> None:
    """After `prune`, write a row of `width` figures for each split that was kept. Trusts that they are zero."""
    for position in range(len(grown.nodes)):
        record = records[position]
        if record["is_split"] and record["place"] >= 0:
            row = splits[:width]
            row[GAIN], row[IMPURITY], splits = record["gain"], pop_impurity(record), splits[width:]
            if width > FIRST_OUTPUT and leaf_kind == OUTPUTS:
                first = first_item(record["value"])
                for item in grown.items[first : first + 1 + grown.items[first]["n_more"]]:
                    row[FIRST_OUTPUT + item["index"]] = item["value"]
            elif width > FIRST_OUTPUT:
                row[FIRST_OUTPUT] = record["value"]
