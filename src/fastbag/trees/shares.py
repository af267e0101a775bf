"""Turns regression trees that were fitted to probabilities into classification trees."""

from dataclasses import replace

import numpy as np

from fastbag_kernels.trees import nodes

from .fitted import FittedTree, FittedTrees


def as_class_shares(forest: FittedTrees, n_classes: list[int]) -> FittedTrees:
    """The trees have an output for each class of each target, or only for the second of one target's two."""
    if n_classes == [2]:
        trees, leaf_kind = tuple(map(_with_second_class, forest.trees)), nodes.SECOND_CLASS
    elif n_classes == [1]:  # Every leaf is pure, and holds the class 0.
        trees, leaf_kind = tuple(map(_with_only_class, forest.trees)), nodes.OUTPUTS
    else:
        trees, leaf_kind = tuple(_with_lists(tree, len(n_classes)) for tree in forest.trees), nodes.OUTPUTS
    return replace(forest, trees=trees, leaf_kind=leaf_kind, n_outputs=sum(n_classes), criterion="gini")


def _with_only_class(tree: FittedTree) -> FittedTree:
    root = tree.nodes.copy()
    root["value"] = 0
    return tree._replace(nodes=root)


def _with_second_class(tree: FittedTree) -> FittedTree:
    shares, splits = tree.nodes["value"][nodes.leaf_mask(tree.nodes)], tree.splits.copy()
    if len(splits):
        rows = splits.reshape(len(shares) - 1, -1)
        rows[:, nodes.IMPURITY] = 2 * rows[:, nodes.FIRST_OUTPUT] * (1 - rows[:, nodes.FIRST_OUTPUT])
    return tree._replace(impurities=(2 * shares * (1 - shares)).astype(np.float32), splits=splits)


def _with_lists(tree: FittedTree, n_targets: int) -> FittedTree:
    items, impurities = tree.items.copy(), np.empty_like(tree.impurities)
    for leaf, value in enumerate(tree.nodes["value"][nodes.leaf_mask(tree.nodes)]):
        first = nodes.first_item(value)
        own = items[first : first + items["n_more"][first] + 1]
        impurities[leaf] = own["value"] @ (1 - own["value"]) / n_targets
        if n_targets == 1:  # The majority class comes first.
            order = np.argsort(-own["value"], kind="stable")
            own["value"], own["index"] = own["value"][order], own["index"][order]
    return tree._replace(items=items, impurities=impurities)
