"""A model as an ONNX graph around the `TreeEnsemble` operator, which alone computes in double precision."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints
from fastbag_kernels.inspection.category_sets import CategorySets, list_sets
from fastbag_kernels.trees.nodes import SECOND_CLASS, children_left, leaf_mask, missing_go_to_left

from ..ensembles.state import ModelState
from ..inputs.decoding import count_categories
from ..inputs.targets import list_classes
from ..inspection.structure import node_statistics
from ..trees.fitted import FittedTrees
from .onnx_graph import Graph

if TYPE_CHECKING:
    from onnx import ModelProto

INPUT = "X"
AT_MOST, MEMBER = 0, 6  # The modes of a split.
MOST_BYTES = 2**31 - 2**24  # Protocol buffers hold 2 GiB.
SPLIT_BYTES = 42  # With a leaf.
# onnxruntime merges sets of codes up to 64, and wrongly so where their leaves differ only in the output.
CODE_SHIFT = 100.0
NO_CATEGORY = CODE_SHIFT - 1  # It is in every set, since none may be empty.


class _Splits(NamedTuple):
    """Under the names of the operator's attributes. Splits and leaves are numbered apart."""

    nodes_featureids: Array
    nodes_truenodeids: Ints
    nodes_trueleafs: Array
    nodes_falsenodeids: Ints
    nodes_falseleafs: Array
    nodes_missing_value_tracks_true: Array
    nodes_modes: Array
    nodes_splits: Floats
    membership_values: Floats


class _Leaves(NamedTuple):
    """The operator's leaves each vote for one output. Among several, anything but one whole vote is mixed."""

    outputs: Ints
    amounts: Floats
    is_mixed: Array
    mixed_votes: Floats  # By mixed leaf and output.


def to_onnx(state: ModelState, hard: bool) -> "ModelProto":
    forest, n_categories = state.trees("to_onnx"), count_categories(state.schema)
    state.check_voting(hard)
    graph = Graph(INPUT, len(n_categories))
    means = _add_trees(graph, forest, n_categories, hard)
    if state.classes is None:
        shape = () if forest.n_outputs == 1 else (forest.n_outputs,)
        graph.add_output(
            "prediction", graph.add("Reshape", means, np.array([-1, *shape])), np.dtype(float), shape
        )
        return graph.model
    start = 0
    for target, classes in enumerate(list_classes(state.classes)):
        shares = graph.add("Gather", means, np.arange(start, start + len(classes)), axis=1)
        labels, start = _as_tensor(classes), start + len(classes)
        label = graph.add("Gather", labels, graph.add("ArgMax", shares, axis=1, keepdims=0))
        graph.add_output("label" if state.n_targets == 1 else f"label_{target}", label, labels.dtype, ())
    graph.add_output("probabilities", means, np.dtype(float), (forest.n_outputs,))
    return graph.model


def _as_tensor(classes: Array) -> Array:
    """Labels that are not numbers or booleans become text."""
    if classes.dtype.kind in "biuf":
        return classes
    return np.array([str(label) for label in classes], object)


def _add_trees(graph: Graph, forest: FittedTrees, n_categories: Int32s, hard: bool) -> str:
    """Returns the name of the mean votes, by row and output."""
    splits, leaves = zip(*_convert_trees(forest, n_categories, hard), strict=True)
    n_splits, n_trees = np.array([len(each.nodes_modes) for each in splits]), np.array(float(len(forest)))
    attributes = {name: np.concatenate(parts) for name, *parts in zip(_Splits._fields, *splits, strict=True)}
    attributes["tree_roots"] = n_splits.cumsum() - n_splits
    outputs, amounts, is_mixed, mixed_votes = map(np.concatenate, zip(*leaves, strict=True))
    n_outputs = mixed_votes.shape[1]
    X = graph.add("Add", INPUT, CODE_SHIFT * (n_categories > 0)) if n_categories.any() else INPUT
    if is_mixed.any():  # Each tree then has a target of its own, for the row of a table that holds its vote.
        rows = np.where(is_mixed, n_outputs + is_mixed.cumsum() - 1.0, outputs)
        members = np.arange(len(forest)).repeat(n_splits + 1)
        found = graph.add_trees(X, attributes, members, rows, len(forest))
        votes = graph.add("Gather", np.r_[np.eye(n_outputs), mixed_votes], graph.cast_to_integers(found))
        sums = graph.add("ReduceSum", votes, np.array([1]), keepdims=0)
    else:
        sums = graph.add_trees(X, attributes, outputs, amounts, n_outputs)
    if forest.leaf_kind == SECOND_CLASS:
        sums = graph.add("Concat", graph.add("Sub", n_trees, sums), sums, axis=1)
    return graph.add("Div", sums, n_trees)


def _convert_trees(
    forest: FittedTrees, n_categories: Int32s, hard: bool
) -> Iterator[tuple[_Splits, _Leaves]]:
    first_split, n_bytes = 0, 0
    for member in range(len(forest)):
        splits = _convert_splits(forest, member, n_categories, first_split)
        leaves = _convert_leaves(forest, member, hard)
        first_split += len(splits.nodes_modes)
        n_bytes += SPLIT_BYTES * len(splits.nodes_modes) + splits.membership_values.nbytes
        n_bytes += leaves.mixed_votes.nbytes
        if n_bytes > MOST_BYTES:
            raise ValueError(
                f"An ONNX model holds at most 2 GiB, which is enough for {member:,} of these {len(forest):,} "
                "trees. Fit fewer or smaller trees, or use to_treelite"
            )
        yield splits, leaves


def _convert_splits(forest: FittedTrees, member: int, n_categories: Int32s, first_split: int) -> _Splits:
    """The true branch is the left one, unless a split lists the categories that go right."""
    nodes, first_leaf = forest.trees[member].nodes, first_split + member
    if len(nodes) == 1:  # The operator needs a split, so the leaf is given twice.
        one = np.ones(1, np.int64)
        leaf = first_leaf * one
        return _Splits(
            0 * one, leaf, one, leaf + 1, one, one, np.array([AT_MOST], np.uint8), np.zeros(1), np.empty(0)
        )
    is_leaf = leaf_mask(nodes)
    # Leaves count backwards, since onnxruntime 1.23 takes a root for a leaf if its children have one number.
    leaf_numbers = first_leaf + is_leaf[::-1].cumsum()[::-1] - 1
    numbers = np.where(is_leaf, leaf_numbers, first_split + (~is_leaf).cumsum() - 1)
    is_set = (n_categories[nodes["feature"]] > 0) & ~is_leaf
    go_right, members = _list_members(forest, member, n_categories, is_set)
    splits, go_right, is_set = nodes[~is_leaf], go_right[~is_leaf], is_set[~is_leaf]
    if_true, if_false = children_left(splits) + go_right, children_left(splits) + 1 - go_right
    return _Splits(
        nodes_featureids=splits["feature"].astype(np.int64),
        nodes_truenodeids=numbers[if_true],
        nodes_trueleafs=is_leaf[if_true],
        nodes_falsenodeids=numbers[if_false],
        nodes_falseleafs=is_leaf[if_false],
        nodes_missing_value_tracks_true=missing_go_to_left(splits) != go_right,
        nodes_modes=np.where(is_set, MEMBER, AT_MOST).astype(np.uint8),
        nodes_splits=np.where(is_set, 0.0, splits["value"]),
        membership_values=members,
    )


def _list_members(
    forest: FittedTrees, member: int, n_categories: Int32s, is_set: Array
) -> tuple[Array, Floats]:
    """For each node, whether its set goes right. And the sets, each of which ends in NaN."""
    go_right, sizes = np.zeros(len(is_set), bool), 2 * is_set.astype(np.int64)
    if not is_set.any():
        return go_right, np.empty(0)
    sets = CategorySets.allocate(n_categories, forest.trees[member].depth)
    list_sets(forest._compiled, member, sets, go_right, sizes, np.empty(0))
    members, places = np.full(sizes.sum(), np.nan), sizes.cumsum() - sizes
    list_sets(forest._compiled, member, sets, go_right, places, members)
    members += CODE_SHIFT
    members[places[is_set]] = NO_CATEGORY
    return go_right, members


def _convert_leaves(forest: FittedTrees, member: int, hard: bool) -> _Leaves:
    """Of two classes, only the second gets votes."""
    leaves = np.flatnonzero(leaf_mask(forest.trees[member].nodes))[::-1]
    votes = node_statistics(forest, member, True)[0].outputs[leaves.repeat(2) if len(leaves) == 1 else leaves]
    if hard:
        votes = 1.0 * (np.arange(forest.n_outputs) == votes.argmax(axis=1, keepdims=True))
    if forest.leaf_kind == SECOND_CLASS:
        votes = votes[:, 1:]
    is_mixed = (votes.shape[1] > 1) & ((np.count_nonzero(votes, axis=1) != 1) | (votes.max(axis=1) != 1))
    return _Leaves(votes.argmax(axis=1), votes.max(axis=1), is_mixed, votes[is_mixed])
