"""Fits trees to one data set, a batch of counts at a time."""

import math
from functools import partial
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array
from fastbag_kernels.drivers import growth
from fastbag_kernels.sparse.search import SparseSearch
from fastbag_kernels.sparse.table import SparseTable
from fastbag_kernels.trees import nodes
from fastbag_kernels.trees.bag import Bag
from fastbag_kernels.trees.growth import CANCELLED, EMPTY_BAG, OUT_OF_ITEMS, Grower
from fastbag_kernels.trees.nodes import Trees
from fastbag_kernels.trees.pruning import NOTE
from fastbag_kernels.trees.search.categories import Categories
from fastbag_kernels.trees.search.choice import Search

from ..inputs.class_weights import balance, balances_bags, weigh_rows
from ..inputs.features import column_of, table_of
from ..inputs.training import Training
from ..launch import ROUND, Team, count_workers, interruptibly
from .coding import code_columns, code_declared_split, code_sparse_columns
from .grove import FittedTree, Grove
from .objective import Objective, tamed
from .settings import Plan

BATCH_BYTES = 2**23  # Of counts, for each thread.
# Threads that share a tree all grow its top, so it must be deep and large enough.
DEPTH_FOR_PARTS, PART_NS, MOST_PARTS = 8, 1_000_000, 16


class TreeLearner:
    """Holds the rank codes and each thread's scratch, none of which grows with the number of trees."""

    def __init__(self, plan: Plan, training: Training, seed: int, n_members: int, n_jobs: int | None) -> None:
        self.plan, self.table, self.seed = plan, training.table, seed
        self.objective = objective = Objective(plan.criterion, training)
        self.training, weights = training, weigh_rows(plan.class_weight, training)
        self.weights = None if weights is None else tamed(weights)
        self.rules = rules = plan.rules._replace(
            min_gain=objective.in_gain_units(plan.rules.min_gain),
            cost_of_split=objective.in_gain_units(plan.rules.cost_of_split),
        )
        n_rows = self.table.n_rows
        tree_ns = 1000 + 2 * n_rows * (rules.max_features + 4) * min(rules.max_depth, n_rows.bit_length())
        # A tree can be as deep as it is long, with a pass over its rows at each level.
        self.worst_ns = max(tree_ns, n_rows * min(rules.max_depth, n_rows) // 8)
        most_parts = 1 if rules.max_depth < DEPTH_FOR_PARTS else min(max(tree_ns // PART_NS, 1), MOST_PARTS)
        self.n_workers = count_workers(n_jobs, n_members * most_parts, tree_ns / most_parts)
        self.most_parts = most_parts
        per_worker = max(min(2 * ROUND // tree_ns, BATCH_BYTES // (4 * n_rows), 256), 1)
        self.batch_size = min(n_members, self.n_workers * per_worker)

        sizes = self.table.n_categories
        if plan.feature is not None:
            sizes = None if sizes is None else sizes[[plan.feature]]
            self.table = table_of(column_of(self.table, plan.feature)[:, None], sizes)
        self.columns: Any
        if isinstance(self.table, SparseTable):
            self.columns = code_sparse_columns(self.table)
        elif plan.threshold is None:
            self.columns = code_columns(self.table, n_jobs)
        else:
            self.columns = code_declared_split(self.table.values, plan.threshold)
        self.all_features = np.arange(self.table.n_features, dtype=np.uint32)
        self.n_categories = np.zeros(len(self.columns.features), np.int32)  # For each column.
        self.n_categories[: self.table.n_features] = 0 if sizes is None else sizes

        self.max_nodes = 2 * min(n_rows, 2 ** min(rules.max_depth, 31))
        largest = int(self.n_categories.max())
        self.items_a_node = objective.n_outputs * (objective.leaf_kind == nodes.OUTPUTS)
        self.items_a_node += -(-largest // nodes.SET_BITS) * (largest > nodes.SET_BITS)
        self.max_items = min(self.max_nodes * self.items_a_node, 4 * n_rows) + self.items_a_node

        n_entries = max(self.batch_size, self.n_workers)
        trees = Trees(np.zeros((n_entries, 5), np.int64), objective.leaf_kind)
        self.batch = growth.Batch(np.zeros((n_entries, 8), np.int64), trees)
        self.is_cancelled = np.zeros(1, bool)
        self.growers = Team(growth.grow_trees, self._growth_job, self.n_workers)
        self.finishers = Team(
            growth.finish_trees, lambda: growth.FinishingJob(self.batch, self.table), self.n_workers
        )

    def _growth_job(self) -> growth.GrowthJob:
        objective, n_rows = self.objective, self.table.n_rows
        categories = None
        if self.n_categories.any():
            n_cells = objective.n_outputs * (int(self.n_categories.max()) + 1)
            n_cells = min(n_cells, n_rows) if objective.matrix is None else n_cells
            categories = Categories.allocate(self.n_categories, objective.n_outputs, n_cells)
        grower = Grower(
            objective.new_criterion(),
            Bag.allocate(n_rows),
            SparseSearch.allocate(self.columns)
            if isinstance(self.table, SparseTable)
            else Search.allocate(n_rows, self.table.n_features, categories),
            np.empty((n_rows, 5), np.int64),
            math.prod(objective.impurity_factors),
            self.items_a_node,
            self.is_cancelled,
        )
        return growth.GrowthJob(
            self.batch, self.columns, objective.order, objective.targets, self.rules, self.seed, grower
        )

    def fit(self, start: int, counts: Array, features: Array | None = None) -> Grove:
        """One tree for each row of `counts`, at most `batch_size`, numbered from replicate `start`.

        Counts are C-contiguous int32, or floats, which act as weights on single copies. Each row of
        `features` lists the `plan.rules.n_features` that one tree may use; a declared feature overrides it.
        """
        self.is_cancelled[0] = False
        try:
            return interruptibly(partial(self._fit, start, counts, features), self.worst_ns)
        finally:
            self.is_cancelled[0] = True  # Ctrl-C leaves the trees growing on another thread.

    def _fit(self, start: int, counts: Array, features: Array | None) -> Grove:
        n_trees, inputs = len(counts), self.batch.inputs[: len(counts)]
        weights = None
        if balances_bags(self.plan.class_weight):
            weights = np.array([balance(self.training, bag) for bag in counts])
        if counts.dtype.kind == "f":
            weights, counts = counts if weights is None else counts * weights, np.ones(counts.shape, np.int32)
        if weights is None:
            inputs[:, growth.WEIGHTS_AT] = 0 if self.weights is None else self.weights.ctypes.data
        else:
            weights = np.array(
                [tamed(row if self.weights is None else row * self.weights) for row in weights]
            )
            inputs[:, growth.WEIGHTS_AT] = _addresses_of_rows(weights)
        if features is None or self.plan.feature is not None:
            inputs[:, growth.FEATURES_AT] = self.all_features.ctypes.data
        else:
            features = np.ascontiguousarray(features, np.uint32)
            inputs[:, growth.FEATURES_AT] = _addresses_of_rows(features)
        inputs[:, growth.REPLICATE] = np.arange(start, start + n_trees)
        inputs[:, growth.COUNTS_AT] = _addresses_of_rows(counts)

        # Threads that have no tree of their own each grow a part of one.
        n_parts = min(max(self.n_workers // n_trees, 1), self.most_parts)
        parts = self.batch.inputs[: n_parts * n_trees]
        parts.reshape(n_parts, n_trees, -1)[1:] = inputs
        parts[:, growth.PART], parts[:, growth.N_PARTS] = np.arange(len(parts)) // n_trees, n_parts

        is_pruned = self.rules.max_leaves or self.rules.cost_of_split
        notes = np.empty((len(parts), self.max_nodes if is_pruned else 0), NOTE)
        parts[:, growth.NOTES_AT] = _addresses_of_rows(notes) if is_pruned else 0
        rooms = self._grow(start, n_trees, n_parts)
        return self._finish(self._prune(rooms) if is_pruned else rooms)

    def _make_rooms(self, trees: Trees, n_trees: int) -> list[tuple[Array, Array]]:
        """Pages that a tree does not reach are never touched, and shrinking an array does not copy it."""
        rooms = [
            (np.empty(self.max_nodes, nodes.NODE), np.empty(self.max_items, nodes.ITEM))
            for _ in range(n_trees)
        ]
        trees.entries[:n_trees, : nodes.DEPTH] = [
            (a.ctypes.data, len(a), b.ctypes.data, len(b)) for a, b in rooms
        ]
        return rooms

    def _grow(self, start: int, n_trees: int, n_parts: int) -> list[tuple[Array, Array]]:
        entries = self.batch.trees.entries[: n_parts * n_trees]
        while True:
            rooms = self._make_rooms(self.batch.trees, len(entries))
            self.growers.run(0, len(entries))
            sizes = entries[:, nodes.N_NODES].tolist()
            if CANCELLED in sizes:
                raise KeyboardInterrupt
            if EMPTY_BAG in sizes:
                bag = start + sizes.index(EMPTY_BAG)
                raise ValueError(f"bag {bag} has no rows with a positive count and sample_weight")
            n_items = entries[:, nodes.N_ITEMS].reshape(n_parts, n_trees).sum(axis=0)
            if OUT_OF_ITEMS not in sizes and n_items.max() <= self.max_items:
                break
            self.max_items *= 4
        if n_parts > 1:
            growth.graft_parts(self.batch, n_trees, (self.max_nodes, self.max_items), self.n_categories)
        return rooms[:n_trees]

    def _prune(self, grown: list[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
        pruned = self.batch.trees._replace(entries=self.batch.trees.entries.copy())
        rooms = self._make_rooms(pruned, len(grown))
        job = growth.PruningJob(self.batch, self.rules, self.n_categories, pruned)
        Team(growth.prune_trees, lambda: job, self.n_workers).run(0, len(grown))
        self.batch.trees.entries[:] = pruned.entries
        return rooms

    def _finish(self, rooms: list[tuple[Array, Array]]) -> Grove:
        entries = self.batch.trees.entries[: len(rooms)]
        bounds = np.concatenate([[0], np.cumsum(entries[:, nodes.N_NODES] // 2 + 1)])
        impurities = np.empty(bounds[-1], np.float32)
        self.batch.inputs[: len(rooms), growth.IMPURITIES_AT] = impurities.ctypes.data + 4 * bounds[:-1]
        self.finishers.run(0, len(rooms))

        trees, plan = [], self.plan
        for (room, items), (_, n_nodes, _, n_items, depth), first in zip(
            rooms, entries.tolist(), bounds.tolist(), strict=False
        ):
            room.resize(n_nodes, refcheck=False)
            items.resize(n_items, refcheck=False)
            if plan.feature is not None and n_nodes > 1:
                room["feature"][0] = plan.feature
                if plan.threshold is not None:
                    room["value"][0] = math.nextafter(plan.threshold, -math.inf)
            trees.append(FittedTree(room, items, impurities[first : first + n_nodes // 2 + 1], depth))
        return Grove(tuple(trees), self.objective.leaf_kind, self.objective.n_outputs, plan.criterion)


def _addresses_of_rows(matrix: Array) -> Array:
    return matrix.ctypes.data + matrix.strides[0] * np.arange(len(matrix))
