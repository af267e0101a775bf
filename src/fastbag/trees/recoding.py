"""Trees rewritten for longer lists of features, categories or classes, with the same predictions.

A category that a tree never saw goes with its missing values, and a class that it never saw has a share of 0.
`fastbag_kernels.trees.nodes` describes the values and lists that are rewritten here.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Int32s, Ints
from fastbag_kernels.trees.nodes import (
    ABSENT,
    FIRST_OUTPUT,
    FIRST_RANK,
    ITEM,
    OUTPUTS,
    RANK,
    SECOND_CLASS,
    SET_BITS,
    leaf_mask,
)

from .fitted import FittedTree, FittedTrees


class Lists(NamedTuple):
    """Items in order, each with the position of the node whose list it is in."""

    owners: Ints
    indices: Ints
    words: Array  # The bits of the items' values.


def splits_on(forest: FittedTrees, feature: int) -> bool:
    return any(len(_splits(tree, feature)) for tree in forest.trees)


def recode_features(forest: FittedTrees, codes: Ints) -> FittedTrees:
    """Feature k becomes feature `codes[k]`. One with categories must keep its number."""

    def renumber(tree: FittedTree) -> FittedTree:
        nodes, is_split = tree.nodes.copy(), ~leaf_mask(tree.nodes)
        nodes["feature"][is_split] = codes[nodes["feature"][is_split]]
        return tree._replace(nodes=nodes)

    return replace(forest, trees=tuple(map(renumber, forest.trees)))


def recode_classes(forest: FittedTrees, codes: Ints, n_outputs: int) -> FittedTrees:
    """With leaves of the kind OUTPUTS, in which output k has become output `codes[k]`."""
    recode = _list_both_classes if forest.leaf_kind == SECOND_CLASS else _renumber_classes
    trees = tuple(_widen_splits(recode(tree, codes), forest, codes, n_outputs) for tree in forest.trees)
    return replace(forest, trees=trees, leaf_kind=OUTPUTS, n_outputs=n_outputs)


def recode_categories(forest: FittedTrees, codes: Mapping[int, Ints], sizes: Int32s) -> FittedTrees:
    """Category k of feature f becomes category `codes[f][k]` of `sizes[f]`.

    `codes` has every feature that the trees split by category.
    """
    lengths = np.where(sizes > SET_BITS, sizes.astype(np.int64) + 1, 0)
    starts = FIRST_RANK + np.append(0, lengths.cumsum())  # Where a fit would put each feature's ranks.
    has_lists = forest.leaf_kind == OUTPUTS
    trees = tuple(_renumber_categories(tree, codes, sizes, starts, has_lists) for tree in forest.trees)
    return replace(forest, trees=trees)


def _splits(tree: FittedTree, feature: int) -> Ints:
    return np.flatnonzero((tree.nodes["feature"] == feature) & ~leaf_mask(tree.nodes))


def _listed_leaves(tree: FittedTree) -> Ints:
    return np.flatnonzero(leaf_mask(tree.nodes) & (tree.nodes["value"] < 0))


def _find_items(tree: FittedTree, positions: Ints) -> tuple[Ints, Ints]:
    """For each item in the lists of those nodes: its node, and its place in the tree's items."""
    firsts = -1 - tree.nodes["value"][positions].astype(np.int64)
    lengths = tree.items["n_more"][firsts].astype(np.int64) + 1
    return positions.repeat(lengths), np.arange(lengths.sum()) + (firsts - lengths.cumsum() + lengths).repeat(
        lengths
    )


def _read_lists(tree: FittedTree, positions: Ints) -> Lists:
    owners, places = _find_items(tree, positions)
    return Lists(
        owners, tree.items["index"][places].astype(np.int64), tree.items["value"].view(np.uint64)[places]
    )


def _write_lists(nodes: Array, lists: Lists, n_before: int) -> Array:
    """Point the nodes at their lists, and return the items, which are to follow `n_before` others."""
    firsts = np.flatnonzero(np.diff(lists.owners, prepend=-1))
    bounds, items = np.append(firsts, len(lists.owners)), np.empty(len(lists.owners), ITEM)
    items["value"].view(np.uint64)[:], items["index"] = lists.words, lists.indices
    items["n_more"] = bounds[1:].repeat(np.diff(bounds)) - 1 - np.arange(len(items))
    nodes["value"][lists.owners[firsts]] = -1.0 - (n_before + firsts)
    return items


def _widen_splits(tree: FittedTree, forest: FittedTrees, codes: Ints, n_outputs: int) -> FittedTree:
    """For a tree that keeps the class shares of its splits."""
    if not len(tree.splits):
        return tree
    old = tree.splits.reshape(len(tree.nodes) // 2, -1)
    shares, rows = old[:, FIRST_OUTPUT:], np.pad(old[:, :FIRST_OUTPUT], [(0, 0), (0, n_outputs)])
    rows[:, FIRST_OUTPUT + codes] = np.c_[1 - shares, shares] if forest.leaf_kind == SECOND_CLASS else shares
    return tree._replace(splits=rows.ravel())


def _renumber_classes(tree: FittedTree, codes: Ints) -> FittedTree:
    nodes, items = tree.nodes.copy(), tree.items.copy()
    is_pure, (_, places) = leaf_mask(nodes) & (nodes["value"] >= 0), _find_items(tree, _listed_leaves(tree))
    nodes["value"][is_pure] = codes[nodes["value"][is_pure].astype(np.int64)]
    items["index"][places] = codes[tree.items["index"][places]]
    return tree._replace(nodes=nodes, items=items)


def _list_both_classes(tree: FittedTree, codes: Ints) -> FittedTree:
    nodes, leaves = tree.nodes.copy(), np.flatnonzero(leaf_mask(tree.nodes))
    seconds = nodes["value"][leaves]
    majorities, is_mixed = (seconds > 0.5).astype(np.int64), (seconds > 0) & (seconds < 1)
    nodes["value"][leaves] = codes[majorities]
    classes = np.column_stack([majorities, 1 - majorities])[is_mixed]
    shares = np.where(classes, seconds[is_mixed, None], 1.0 - seconds[is_mixed, None])
    lists = Lists(leaves[is_mixed].repeat(2), codes[classes.ravel()], shares.ravel().view(np.uint64))
    items = _write_lists(nodes, lists, len(tree.items))
    return tree._replace(nodes=nodes, items=np.concatenate([tree.items, items], dtype=ITEM))


def _renumber_categories(
    tree: FittedTree, codes: Mapping[int, Ints], sizes: Int32s, starts: Ints, has_lists: bool
) -> FittedTree:
    nodes, ranks = tree.nodes.copy(), np.full(starts[-1] if len(tree.ranks) else 0, ABSENT, RANK)
    words = nodes["value"].view(np.uint64)
    lists = [_read_lists(tree, _listed_leaves(tree) if has_lists else np.empty(0, np.int64))]
    for feature, own in codes.items():
        splits = _splits(tree, feature)
        if len(own) > SET_BITS:
            is_cut = words[splits].view(np.int64) >= 0
            sets = _read_lists(tree, splits[~is_cut])
            if len(cuts := splits[is_cut]):
                ranks[starts[feature] + own] = tree.ranks[int(words[cuts[0]]) >> 32 :][: len(own)]
                words[cuts] = words[cuts] & np.uint64(2**32 - 1) | np.uint64(int(starts[feature]) << 32)
        elif len(own) == sizes[feature] and (np.diff(own) > 0).all():
            continue
        else:
            sets = Lists(splits, np.zeros(len(splits), np.int64), words[splits])
        sets = _move_bits(sets, own)
        if sizes[feature] > SET_BITS:
            lists.append(sets)
        else:
            words[sets.owners] = sets.words
    items = _write_lists(nodes, Lists(*map(np.concatenate, zip(*lists, strict=True))), 0)
    return tree._replace(nodes=nodes, items=items, ranks=ranks)


def _move_bits(sets: Lists, codes: Ints) -> Lists:
    """The same sets, of new codes. Each keeps an item for the first block, so that an empty set has a list."""
    bits = np.unpackbits(sets.words.astype("<u8").view(np.uint8), bitorder="little")
    items, places = np.divmod(np.flatnonzero(bits), SET_BITS)
    old = sets.indices[items] * SET_BITS + places
    items, (blocks, places) = items[old < len(codes)], np.divmod(codes[old[old < len(codes)]], SET_BITS)
    keys = np.concatenate([sets.owners << 32, sets.owners[items] << 32 | blocks])
    words = np.concatenate([np.zeros(len(sets.owners), np.uint64), np.uint64(1) << places.astype(np.uint64)])
    order = keys.argsort(kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    keys = keys[order[firsts]]
    return Lists(keys >> 32, keys & 2**32 - 1, np.bitwise_or.reduceat(words[order], firsts))
