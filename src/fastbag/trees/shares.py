"""Turns regression trees that were fitted to probabilities into classification trees."""

from dataclasses import replace

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats
from fastbag_kernels.trees import nodes

from ..inputs.labels import find_positive
from ..inputs.targets import Classes, list_classes
from .fitted import FittedTree, FittedTrees


def choose_targets(probabilities: Floats, classes: Classes) -> Floats:
    """What to fit the regression trees to. Of two classes it is the positive one, to which constraints apply."""
    has_two = isinstance(classes, np.ndarray) and len(classes) == 2
    return probabilities[:, find_positive(list_classes(classes)[0])] if has_two else probabilities


def as_class_shares(forest: FittedTrees, classes: Classes) -> FittedTrees:
    """`forest` was fitted to what `choose_targets` gave."""
    n_classes = list(map(len, list_classes(classes)))
    if n_classes == [2]:
        is_reversed = find_positive(list_classes(classes)[0]) == 0
        trees = tuple(_with_second_class(tree, is_reversed) for tree in forest.trees)
        leaf_kind = nodes.SECOND_CLASS
    elif n_classes == [1]:  # Every leaf is pure, and holds the class 0.
        trees, leaf_kind = tuple(map(_with_only_class, forest.trees)), nodes.OUTPUTS
    else:
        trees, leaf_kind = tuple(_with_lists(tree, len(n_classes)) for tree in forest.trees), nodes.OUTPUTS
    return replace(forest, trees=trees, leaf_kind=leaf_kind, n_outputs=sum(n_classes), criterion="gini")


def _with_only_class(tree: FittedTree) -> FittedTree:
    root = tree.nodes.copy()
    root["value"] = 0
    return tree._replace(nodes=root)


def _with_second_class(tree: FittedTree, is_reversed: bool) -> FittedTree:
    own, splits, is_leaf = tree.nodes.copy(), tree.splits.copy(), nodes.leaf_mask(tree.nodes)
    shares = own["value"][is_leaf]
    own["value"][is_leaf] = 1 - shares if is_reversed else shares
    if len(splits):
        rows = splits.reshape(len(shares) - 1, -1)
        inner = rows[:, nodes.FIRST_OUTPUT]
        rows[:, nodes.IMPURITY] = 2 * inner * (1 - inner)
        rows[:, nodes.FIRST_OUTPUT] = 1 - inner if is_reversed else inner
    return tree._replace(nodes=own, impurities=(2 * shares * (1 - shares)).astype(np.float32), splits=splits)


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
