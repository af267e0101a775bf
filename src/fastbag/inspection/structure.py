"""A tree as arrays with one entry a node, and what follows from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.inspection.node_statistics import NodeStatistics, add_subtrees, describe_nodes
from fastbag_kernels.inspection.paths import trace_paths
from fastbag_kernels.trees.nodes import (
    FIRST_OUTPUT,
    GAIN,
    IMPURITY,
    SECOND_CLASS,
    children_left,
    leaf_mask,
    missing_go_to_left,
)
from fastbag_kernels.trees.table import Table

from ..docstrings import documented, entries
from ..ensembles.stages import first_stage
from ..ensembles.state import EnsembleState, ModelState, once_per_state
from ..inputs.parameters import check_flag
from ..inputs.targets import list_classes, split_shares
from ..parallel.launch import interruptibly
from ..trees.fitted import FittedTree, FittedTrees
from .categories import LeftCategories, Thresholds

UNDEFINED = -2  # A leaf's feature and threshold, as in scikit-learn.

_ENCODED = entries("""
    X : array-like or sparse matrix of shape (n_rows, n_features)
        Rows of numbers. Categories and times must be as the model's `encode` gives them.
    """)


@dataclass(frozen=True, repr=False, eq=False)
class TreeStructure:
    """A fitted tree as arrays with one entry a node, under scikit-learn's names. It is a model's `tree_`.

    Nodes are numbered as `apply` numbers them, with the root at 0. The arrays are read-only.

    Attributes
    ----------
    children_left, children_right : ndarray of shape (n_nodes,)
        Each node's children, or -1 in a leaf.
    feature : ndarray of shape (n_nodes,)
        The encoded column that each node splits, or -2 in a leaf.
    threshold : ndarray of shape (n_nodes,)
        Rows with ``x[feature] <= threshold`` go left. It is -2 in a leaf, and NaN in a split by category.
    left_categories : mapping
        For each node that splits by category, the positions in the model's `categories_` of those that go left.
    missing_go_to_left : ndarray of shape (n_nodes,)
        1 where missing values and unseen categories go left, and otherwise 0.
    value : ndarray of shape (n_nodes, n_outputs, max_n_classes)
        Each class's share of a node, or the target that it would predict as a leaf.
    impurity : ndarray of shape (n_nodes,)
        The criterion in each node. Leaves keep theirs in single precision.
    weighted_n_node_samples : ndarray of shape (n_nodes,)
        The weight of the rows in each node. Leaves keep theirs in single precision.
    max_depth : int
        The most splits on the way to any leaf.
    n_features : int
        The number of columns that the model's `encode` gives.
    n_classes : ndarray of shape (n_outputs,)
        The number of classes of each output, which is 1 in regression.
    is_weighted : bool
        Whether anything but counts weighed the rows.

    Examples
    --------
    >>> import fastbag as fb
    >>> tree = fb.StumpRegressor().fit([[0], [1], [2]], [1, 1, 8]).tree_
    >>> tree.threshold, tree.n_node_samples
    (array([ 1.5, -2. , -2. ]), array([3, 2, 1]))
    """

    children_left: Ints
    children_right: Ints
    feature: Ints
    threshold: Floats
    left_categories: Mapping[int, Ints]
    missing_go_to_left: Array
    value: Floats
    impurity: Floats
    weighted_n_node_samples: Floats
    max_depth: int
    n_features: int
    n_classes: Ints
    is_weighted: bool
    _own: ModelState | None  # Of this tree alone. The first pickles lack it.

    @property
    def node_count(self) -> int:
        """The number of nodes, leaves included."""
        return len(self.feature)

    @property
    def capacity(self) -> int:
        """The same as `node_count`."""
        return self.node_count

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return self.node_count // 2 + 1

    @property
    def n_outputs(self) -> int:
        """The number of columns of y."""
        return len(self.n_classes)

    @property
    def max_n_classes(self) -> int:
        """The most classes that any output has."""
        return int(self.n_classes.max())

    @property
    def n_node_samples(self) -> Ints:
        """The number of copies of rows in each node. A tree that was fitted with weights has none."""
        if self.is_weighted:
            raise AttributeError("A tree fitted with weights keeps only weighted_n_node_samples")
        return self.weighted_n_node_samples.astype(np.int64)

    @property
    def _state(self) -> ModelState:
        if self._own is None:
            raise ValueError("This tree_ was pickled with only its arrays. Take it from its model again")
        return self._own

    def _read(self, X: Any) -> Table:
        schema = self._state.schema
        return schema.read_encoded(X, "the tree") if schema.columns else schema.read(X, "the tree")

    @documented(_ENCODED)
    def apply(self, X: Any) -> Ints:
        """Find the leaf at which each row ends.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows,)
            The number of each leaf.
        """
        return self._state.trees("apply").leaves(self._read(X), None)[0]

    @documented(_ENCODED)
    def decision_path(self, X: Any) -> Any:
        """Find the nodes that each row passes.

        Parameters
        ----------
        {X}

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_rows, n_nodes)
            Ones at the nodes on each row's way to its leaf.
        """
        return indicate_paths(self._state.trees("decision_path"), self._read(X), None)

    @documented(_ENCODED)
    def predict(self, X: Any) -> Floats:
        """The `value` of the leaf at which each row ends.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows, max_n_classes), or (n_rows, n_outputs, max_n_classes) for several outputs
            The values.
        """
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_node_depths(self) -> Ints:
        """The depth of each node, counted as scikit-learn counts it here.

        Returns
        -------
        ndarray of shape (n_nodes,)
            The number of nodes on the way to each node, which is 1 for the root.
        """
        depths, level = np.empty(self.node_count, np.int64), np.zeros(1, np.int64)
        for depth in range(1, self.max_depth + 2):
            depths[level], lefts = depth, self.children_left[level]
            level = np.r_[lefts[lefts > 0], lefts[lefts > 0] + 1]
        return depths

    def compute_feature_importances(self, normalize: bool = True) -> Floats:
        """How much the splits on each feature lower the tree's mean impurity.

        Parameters
        ----------
        normalize : bool, default True
            Whether to give shares of the total.

        Returns
        -------
        ndarray
            The importance of each column of X.
        """
        shares, leaves = impurity_importances(self._state).copy(), self.children_left < 0
        if not check_flag("normalize", normalize):
            weights = self.weighted_n_node_samples[leaves]
            left = np.average(self.impurity[leaves], weights=weights)
            shares[shares > 0] *= self.impurity[0] - left if np.isfinite(left) else np.inf
        return shares

    def __post_init__(self) -> None:
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False  # They are copies, so writing would not change the model.

    def __repr__(self) -> str:
        return f"TreeStructure: {self.node_count:,} nodes, {self.n_leaves:,} leaves, depth {self.max_depth}"


def _is_deviance(forest: FittedTrees) -> bool:
    return forest.criterion in ("entropy", "poisson")


def node_statistics(forest: FittedTrees, member: int, with_outputs: bool) -> tuple[NodeStatistics, float]:
    n_nodes, n_levels = len(forest.trees[member].nodes), forest.trees[member].depth + 1
    out = NodeStatistics(
        np.empty(n_nodes), np.empty(n_nodes), np.empty((n_nodes * with_outputs, forest.n_outputs))
    )
    path, stack = np.empty(n_levels, np.int64), np.empty((n_levels, forest.n_outputs))
    unit = describe_nodes(forest._compiled, member, _is_deviance(forest), path, stack, out)
    if len(forest.trees[member].splits):
        positions, splits = kept_splits(forest.trees[member])
        out.gains[positions], values = splits[:, GAIN], splits[:, FIRST_OUTPUT:]
        if with_outputs:
            out.outputs[positions] = np.c_[1 - values, values] if forest.leaf_kind == SECOND_CLASS else values
    return out, unit


def kept_splits(tree: FittedTree) -> tuple[Ints, Floats]:
    """The positions of the splits, and their rows, in a tree that keeps some."""
    positions = np.flatnonzero(~leaf_mask(tree.nodes))
    return positions, tree.splits.reshape(len(positions), -1)[children_left(tree.nodes)[positions] // 2]


def node_impurities(state: ModelState, member: int, statistics: NodeStatistics, unit: float) -> Floats:
    """From what `node_statistics` gives."""
    forest, (weights, gains, _) = state.trees("tree_"), statistics
    tree = forest.trees[member]
    lefts, is_split = children_left(tree.nodes), ~leaf_mask(tree.nodes)
    if len(tree.splits):
        impurity = np.empty(len(lefts))
        impurity[is_split], impurity[~is_split] = kept_splits(tree)[1][:, IMPURITY], tree.impurities
        return impurity
    # A node's weight times its impurity is the sum of its leaves', and of the gains of the splits between.
    scale = 1 / math.log(2) if forest.criterion == "entropy" else 1.0 if _is_deviance(forest) else unit
    with np.errstate(over="ignore"):
        amounts = gains * unit * (scale / state.n_targets)
    amounts[~is_split] = weights[~is_split] * np.where(weights[~is_split] > 0, tree.impurities, 0)
    add_subtrees(lefts, amounts)
    return np.divide(amounts, weights, out=np.zeros(len(lefts)), where=weights > 0)


def describe_trees(state: ModelState, call: str) -> list[TreeStructure]:
    return [describe_tree(state, member) for member in range(len(state.trees(call)))]


def describe_tree(state: ModelState, member: int) -> TreeStructure:
    forest, schema, classes = state.trees("tree_"), state.schema, state.classes
    tree, (statistics, unit) = forest.trees[member], node_statistics(forest, member, True)
    weights, _, outputs = statistics
    lefts, is_split = children_left(tree.nodes), ~leaf_mask(tree.nodes)

    if classes is None:
        sizes, value = np.ones(forest.n_outputs, np.int64), outputs[:, :, None]
    else:
        sizes = np.array([len(labels) for labels in list_classes(classes)])
        value = np.zeros((len(lefts), len(sizes), sizes.max()))
        for target, shares in enumerate(split_shares(classes, outputs)):
            value[:, target, : sizes[target]] = shares

    left_categories = LeftCategories(forest[member : member + 1], schema.n_categories)
    threshold = np.where(is_split, tree.nodes["value"], UNDEFINED)
    threshold[list(left_categories)] = np.nan
    return TreeStructure(
        children_left=lefts,
        children_right=lefts + is_split,
        feature=np.where(is_split, tree.nodes["feature"].astype(np.int64), UNDEFINED),
        threshold=threshold.view(Thresholds) if left_categories else threshold,
        left_categories=left_categories,
        missing_go_to_left=missing_go_to_left(tree.nodes),
        value=value,
        impurity=node_impurities(state, member, statistics, unit),
        weighted_n_node_samples=weights,
        max_depth=tree.depth,
        n_features=schema.n_encoded,
        n_classes=sizes,
        is_weighted=state.is_weighted,
        _own=ModelState(schema, classes, forest[member : member + 1], state.seed, state.is_weighted),
    )


@once_per_state
def impurity_importances(state: ModelState) -> Floats:
    """Each tree's gains by feature, as shares of its total, averaged over the trees that gain anything."""
    state = first_stage(state) if isinstance(state, EnsembleState) else state
    forest, totals = state.trees("feature_importances_"), np.zeros(state.schema.n_encoded)
    for member, tree in enumerate(forest.trees):
        gains = np.bincount(tree.nodes["feature"], node_statistics(forest, member, False)[0].gains)
        totals[: len(gains)] += gains / (gains.cumsum()[-1] or 1)
    return state.schema.sum_by_owner(totals) / (totals.cumsum()[-1] or 1)


def number_nodes(forest: FittedTrees) -> Ints:
    """The number of each tree's root, counting nodes through all the trees, and then their total."""
    return np.cumsum([0, *(len(tree.nodes) for tree in forest.trees)])


def indicate_paths(forest: FittedTrees, table: Table, n_jobs: int | None) -> Any:
    """A sparse matrix with ones at the nodes on each row's ways to its leaves."""
    try:
        from scipy.sparse import csr_matrix
    except ImportError as error:
        raise ImportError("decision_path returns a SciPy matrix: pip install 'fastbag[sparse]'") from error
    leaves, roots, n_rows = forest.leaves(table, n_jobs), number_nodes(forest), table.n_rows
    parents, places = np.empty(np.diff(roots).max() // 2 + 1, np.int32), np.zeros(n_rows + 1, np.int64)
    trace, ns = partial(trace_paths, forest._compiled, leaves, parents), 50 * leaves.size
    interruptibly(partial(trace, places[1:], np.empty(0, np.int64)), ns)
    bounds = -places.cumsum()
    paths = np.empty(bounds[-1], np.int64)
    interruptibly(partial(trace, bounds[1:].copy(), paths), ns)
    return interruptibly(
        lambda: csr_matrix((np.ones(len(paths), np.int64), paths, bounds), (n_rows, roots[-1])), ns
    )
