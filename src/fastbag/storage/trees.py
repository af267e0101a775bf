"""Fitted trees as a few long arrays, and the check that kernels may follow its indices."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array
from fastbag_kernels.storage import validation
from fastbag_kernels.survival.curves import STEP_WIDTH
from fastbag_kernels.trees.nodes import FIRST_OUTPUT, ITEM, N_NODES, NODE, OUTPUTS, RANK

from ..inputs.features import Schema
from ..inputs.parameters import MAX_DRAWS, check_choice, check_integer
from ..trees.fitted import NO_SPLITS, FittedTree, FittedTrees

FAULTS = {
    validation.BAD_LINK: "nodes that do not form a tree",
    validation.BAD_FEATURE: "a split on a feature that there is not",
    validation.BAD_DEPTH: "the wrong depth",
    validation.BAD_VALUE: "a threshold or a leaf that is out of range",
    validation.BAD_LIST: "a list of classes or categories that is out of range",
}


def require_array(name: str, array: Any, dtype: Any, *shape: int | None) -> Array:
    """A length of None may be any."""
    if not (
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.ndim == len(shape)
        and all(wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"{name} has the wrong type or shape")
    return array


def _joined(arrays: list[Array], dtype: Any) -> Array:
    # As bytes, since NumPy copies records field by field.
    return np.concatenate([np.empty(0, np.uint8), *(array.view(np.uint8) for array in arrays)]).view(dtype)


def trees_to_fields(forest: FittedTrees) -> dict[str, Any]:
    trees = forest.trees
    fields = {
        "leaf_kind": forest.leaf_kind,
        "n_outputs": forest.n_outputs,
        "criterion": forest.criterion,
        "sizes": np.array([(len(t.nodes), len(t.items), t.depth) for t in trees], np.int64).reshape(-1, 3),
        "nodes": _joined([tree.nodes for tree in trees], NODE),
        "items": _joined([tree.items for tree in trees], ITEM),
        "n_ranks": np.array([len(tree.ranks) for tree in trees], np.int64),
        "ranks": _joined([tree.ranks for tree in trees], RANK),
        "impurities": _joined([tree.impurities for tree in trees], np.float32),
    }
    if any(len(tree.splits) for tree in trees):
        fields["split_widths"] = np.array(
            [len(t.splits) // max(len(t.nodes) // 2, 1) for t in trees], np.int64
        )
        fields["splits"] = _joined([tree.splits for tree in trees], np.float64)
    if forest.times is not None:
        fields["times"], fields["n_steps"] = (
            forest.times,
            np.array([len(t.steps) for t in trees], np.int64) // STEP_WIDTH,
        )
        fields["steps"] = _joined([tree.steps for tree in trees], np.float64)
    return fields


def trees_from_fields(fields: dict[str, Any]) -> FittedTrees:
    """The trees are views of the fields' arrays. They are unsafe until `check_trees` has passed them."""
    sizes = require_array("the table of trees", fields["sizes"], np.int64, None, 3)
    sizes = np.column_stack(
        [sizes, require_array("the table of trees", fields["n_ranks"], np.int64, len(sizes))]
    )
    if not ((sizes >= [1, 0, 0, 0]) & (sizes <= MAX_DRAWS)).all():
        raise ValueError("a tree has a size that is out of range")
    n_nodes, n_items, depths, n_ranks = sizes.T
    leaf_kind = check_integer("leaf_kind", fields["leaf_kind"], high=OUTPUTS)
    n_outputs = check_integer("n_outputs", fields["n_outputs"], low=1, high=MAX_DRAWS)
    fields = {"split_widths": 0 * depths, "splits": NO_SPLITS} | fields
    widths = require_array("split_widths", fields["split_widths"], np.int64, len(sizes))
    if ((widths != 0) & (widths != FIRST_OUTPUT + (n_outputs if leaf_kind == OUTPUTS else 1))).any():
        raise ValueError("a tree's splits have the wrong number of outputs")
    lengths = {"nodes": n_nodes, "items": n_items, "ranks": n_ranks, "impurities": n_nodes // 2 + 1}
    lengths["splits"], parts = n_nodes // 2 * widths, []
    for (name, length), dtype in zip(
        lengths.items(), (NODE, ITEM, RANK, np.float32, np.float64), strict=True
    ):
        array, ends = require_array(name, fields[name], dtype, int(length.sum())), length.cumsum().tolist()
        parts.append([array[start:end] for start, end in zip([0, *ends], ends, strict=False)])
    criteria = "squared_error", "absolute_error", "poisson", "gini", "entropy", "log_rank"
    trees = tuple(map(FittedTree, *parts[:-1], depths.tolist(), parts[-1]))
    forest = FittedTrees(
        trees, leaf_kind, n_outputs, check_choice("criterion", fields["criterion"], criteria)
    )
    return _with_steps(forest, fields) if forest.criterion == "log_rank" else forest


def _with_steps(forest: FittedTrees, fields: dict[str, Any]) -> FittedTrees:
    lengths = STEP_WIDTH * require_array("n_steps", fields["n_steps"], np.int64, len(forest))
    if forest.n_outputs != 1 or not ((lengths >= 0) & (lengths <= STEP_WIDTH * MAX_DRAWS)).all():
        raise ValueError("a survival tree has a size that is out of range")
    steps = np.split(
        require_array("steps", fields["steps"], np.float64, int(lengths.sum())), lengths.cumsum()
    )
    trees = tuple(tree._replace(steps=own) for tree, own in zip(forest.trees, steps, strict=False))
    return replace(forest, trees=trees, times=require_array("times", fields["times"], np.float64, None))


def check_trees(forest: FittedTrees, schema: Schema) -> None:
    sizes = np.empty(0, np.int32) if schema.n_categories is None else schema.n_categories
    levels = np.empty(forest._compiled.entries[:, N_NODES].max(initial=0) // 2 + 2, np.int32)
    fault, member = validation.find_fault(forest._compiled, schema.n_encoded, forest.n_outputs, sizes, levels)
    if fault != validation.VALID:
        raise ValueError(f"tree {member} has {FAULTS[fault]}")
