"""Fits trees to one data set, a batch of counts at a time."""

import math

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.drivers.growth import Batch, GrowthJob, ThresholdsJob, finish_trees, grow_trees
from fastbag_kernels.trees import nodes
from fastbag_kernels.trees.criteria import Criterion
from fastbag_kernels.trees.criteria.classes import Classes
from fastbag_kernels.trees.criteria.impurities import Entropy, Gini
from fastbag_kernels.trees.criteria.squared_error import SquaredError
from fastbag_kernels.trees.growth import Grower
from fastbag_kernels.trees.lanes import LANES
from fastbag_kernels.trees.nodes import Tree, Trees

from ..inputs.features import column_of, table_of
from ..inputs.training import Training
from ..launch import ROUND, Team, count_workers
from .coding import code_columns, code_declared_split
from .grove import Grove, list_trees
from .settings import Plan

BATCH_BYTES = 2**23  # Of counts, for each thread.
# Targets and weights are rescaled by exact powers of two, so that no gain overflows or vanishes.
TARGET_EXPONENT = 400
SMALLEST_WEIGHT = 2.0**-200


class TreeLearner:
    """Holds the rank codes and each thread's scratch, none of which grows with the number of trees."""

    def __init__(self, plan: Plan, training: Training, seed: int, n_members: int, n_jobs: int | None) -> None:
        self.plan, self.table = plan, training.table
        n_rows = self.table.n_rows
        tree_ns = 1000 + 2 * n_rows * (plan.rules.max_features + 4) * min(
            plan.rules.max_depth, n_rows.bit_length()
        )
        n_workers = count_workers(n_jobs, n_members, tree_ns)
        per_worker = max(min(2 * ROUND // tree_ns, BATCH_BYTES // (4 * n_rows), 256), 1)
        self.batch_size = min(n_members, n_workers * per_worker)

        if plan.feature is not None:
            self.table = table_of(column_of(self.table, plan.feature)[:, None])
        if plan.threshold is None:
            columns = code_columns(self.table, n_jobs)
        else:
            columns = code_declared_split(self.table.values, plan.threshold)

        self.n_outputs = 1 if training.classes is None else len(training.classes)
        self.leaf_kind = _leaf_kind(plan, training)
        self.unit, order, targets = 1.0, np.arange(n_rows), training.targets
        if self.leaf_kind == nodes.MEAN:
            self.unit = _unit(np.abs(targets).max(), TARGET_EXPONENT)
            targets = targets / self.unit
        elif self.leaf_kind == nodes.LABEL:
            order = np.argsort(targets.astype(np.min_scalar_type(self.n_outputs)), kind="stable")
        order = np.concatenate([order, np.zeros(LANES, int)]).astype(np.uint32)
        targets = targets[order]
        self.weights = None if training.weights is None else _normalised(training.weights)

        self.all_features = np.arange(self.table.n_features, dtype=np.uint32)
        self.entries = np.zeros((self.batch_size, 5), np.int64)
        trees = Trees(self.entries, self.leaf_kind)
        self.batch = Batch(np.zeros(1, np.int64), np.zeros((self.batch_size, 3), np.int64), trees)

        def make_job() -> GrowthJob:
            grower = Grower.allocate(self._criterion(), n_rows, self.table.n_features)
            return GrowthJob(columns, order, targets, plan.rules, seed, self.batch, grower)

        self.growers = Team(grow_trees, make_job, n_workers)
        self.finishers = Team(finish_trees, lambda: ThresholdsJob(self.table, trees), n_workers)

    def _criterion(self) -> Criterion:
        if self.leaf_kind == nodes.LABEL:
            return Classes.allocate(Gini() if self.plan.criterion == "gini" else Entropy(), self.n_outputs)
        return SquaredError.allocate(self.table.n_rows, self.unit)

    def fit(self, start: int, counts: Array, features: Array | None = None) -> Grove:
        """One tree for each row of `counts`, at most `batch_size`, numbered from replicate `start`.

        Counts are C-contiguous int32, or floats, which act as weights on single copies. Each row of
        `features` lists the `plan.rules.n_features` that one tree may use. A declared feature overrides it.
        """
        n_trees, n_rows = counts.shape
        weights = [self.weights] * n_trees
        if counts.dtype.kind == "f":
            weights = list(map(_normalised, counts if self.weights is None else counts * self.weights))
            counts = np.ones(counts.shape, np.int32)

        # Pages that a tree does not reach are never touched, and shrinking an array does not copy it.
        n_leaves = min(n_rows, 2 ** min(self.plan.rules.max_depth, 31))
        n_shares = min(n_rows, n_leaves * self.n_outputs) if self.leaf_kind == nodes.LABEL else 0
        trees = [Tree(np.empty(2 * n_leaves, nodes.NODE), np.empty(n_shares, nodes.SHARE), 0) for _ in counts]
        self.entries[:n_trees] = list_trees(trees)
        self.batch.first_replicate[0] = start
        if features is None or self.plan.feature is not None:
            features = np.broadcast_to(self.all_features, (n_trees, len(self.all_features)))
        else:
            features = np.ascontiguousarray(features, np.uint32)
        self.batch.addresses[:n_trees, 0] = _addresses_of_rows(counts)
        self.batch.addresses[:n_trees, 2] = _addresses_of_rows(features)
        self.batch.addresses[:n_trees, 1] = [0 if row is None else row.ctypes.data for row in weights]
        self.growers.run(0, n_trees)
        self.finishers.run(0, n_trees)

        sizes = self.entries[:n_trees, [nodes.N_NODES, nodes.N_SHARES, nodes.DEPTH]].tolist()
        for member, (n_nodes, n_shares, depth) in enumerate(sizes):
            if n_nodes == 0:
                raise ValueError(f"bag {start + member} has no rows with a positive count and sample_weight")
            tree = trees[member] = trees[member]._replace(depth=depth)
            tree.nodes.resize(n_nodes, refcheck=False)
            tree.shares.resize(n_shares, refcheck=False)
            if self.plan.feature is not None and n_nodes > 1:
                tree.nodes["feature"][0] = self.plan.feature
                if self.plan.threshold is not None:
                    tree.nodes["value"][0] = math.nextafter(self.plan.threshold, -math.inf)
        return Grove(tuple(trees), self.leaf_kind, self.n_outputs)


def _addresses_of_rows(matrix: Array) -> Array:
    return matrix.ctypes.data + matrix.strides[0] * np.arange(len(matrix))


def _leaf_kind(plan: Plan, training: Training) -> int:
    if training.classes is None:
        return nodes.MEAN
    return nodes.SECOND_CLASS if len(training.classes) == 2 and plan.criterion == "gini" else nodes.LABEL


def _unit(largest: float, exponent: int) -> float:
    """The power of two in which `largest` measures about 2 ** exponent."""
    return 2.0 ** max(math.frexp(largest)[1] - 1 - exponent, -1000)


def _normalised(weights: Floats) -> Floats:
    return np.where(weights > 0, np.maximum(weights / _unit(weights.max(), 0), SMALLEST_WEIGHT), 0.0)
