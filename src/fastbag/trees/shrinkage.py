"""Fitted trees with each node's value shrunk toward those of the nodes above it."""

import math
from dataclasses import replace

import numpy as np

from fastbag_kernels.compiler.dtypes import Array
from fastbag_kernels.trees.nodes import FIRST_OUTPUT, ITEM, OUTPUTS, leaf_mask
from fastbag_kernels.trees.shrinkage import NodeValues, ShrinkageJob, shrink_trees

from ..parallel.launch import launch
from .fitted import FittedTree, FittedTrees

NODE_NS = 5  # For each output.
MOST_ITEMS = 2**31 - 1  # In one tree.


def count_values(forest: FittedTrees) -> int:
    """The numbers that describe a leaf. Of two classes, the share of the second is enough."""
    return forest.n_outputs if forest.leaf_kind == OUTPUTS else 1


def shrink(forest: FittedTrees, strength: float, n_jobs: int | None) -> FittedTrees:
    """For members that have just been grown, whose nodes it overwrites. Only their leaves have lists."""
    if not strength:
        return forest
    n_values, n_nodes = count_values(forest), forest._sizes.most_nodes
    shrunk = _with_room_for_outputs(forest) if forest.leaf_kind == OUTPUTS else forest
    splits = [
        (tree.splits.ctypes.data, len(tree.splits)) if len(tree.splits) else (0, 0) for tree in forest.trees
    ]
    low, high = (0.0, 1.0) if forest.criterion in ("gini", "entropy") else (-math.inf, math.inf)
    shared = forest._compiled, shrunk._compiled, np.array(splits, np.int64), strength, low, high

    def make_job() -> ShrinkageJob:
        return ShrinkageJob(*shared, NodeValues.allocate(n_nodes, n_values), np.empty(n_nodes))

    launch(shrink_trees, make_job, len(forest), NODE_NS * n_nodes * n_values, n_jobs=n_jobs)
    return shrunk


def _with_room_for_outputs(forest: FittedTrees) -> FittedTrees:
    """The same nodes, with a blank item for each output of each leaf."""
    sizes = [len(tree.impurities) * forest.n_outputs for tree in forest.trees]
    if max(sizes) > MOST_ITEMS:
        raise ValueError(
            f"shrinkage gives each leaf a value for each of {forest.n_outputs:,} classes or outputs, which is over "
            f"{MOST_ITEMS:,} in one tree. Raise min_samples_leaf"
        )
    trees = (
        tree._replace(items=np.empty(size, ITEM)) for tree, size in zip(forest.trees, sizes, strict=True)
    )
    return replace(forest, trees=tuple(trees))


def scale_leaves(forest: FittedTrees, factor: float) -> FittedTrees:
    """Copies of regression members, whose predictions are `factor` times theirs."""
    return replace(forest, trees=tuple(_scale(tree, forest.leaf_kind, factor) for tree in forest.trees))


def _scale(tree: FittedTree, leaf_kind: int, factor: float) -> FittedTree:
    nodes, items, splits = _copy(tree.nodes), _copy(tree.items), tree.splits.copy()
    if leaf_kind == OUTPUTS:
        items["value"] *= factor
    else:
        nodes["value"][np.flatnonzero(leaf_mask(nodes))] *= factor
    if len(splits):
        splits.reshape(len(nodes) // 2, -1)[:, FIRST_OUTPUT:] *= factor
    return tree._replace(nodes=nodes, items=items, splits=splits)


def _copy(records: Array) -> Array:
    """As bytes, since NumPy copies records field by field."""
    return records.view(np.uint8).copy().view(records.dtype)
