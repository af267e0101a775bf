"""Fits trees to one data set, a batch of counts at a time."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from fastbag_kernels.compiler.dtypes import Array
from fastbag_kernels.drivers import growth
from fastbag_kernels.sparse.entries import SparseColumns
from fastbag_kernels.trees.coding.codes import Columns
from fastbag_kernels.trees.coding.duplicates import DistinctRows

from ..inputs.class_weights import balance, balances_bags, favours_any, weigh_rows
from ..inputs.features import column_of, table_of
from ..inputs.training import Training
from ..parallel.launch import ROUND, ThreadedTask, count_workers, interruptibly
from .buffers import TreeBuffers, addresses_of_rows
from .coding import code_declared_split, code_table
from .fitted import FittedTrees
from .growers import Growers
from .objective import Objective, in_safe_range
from .orders import lay_out_ranks, read_responses
from .settings import TreeSettings
from .shrinkage import shrink
from .survival import SurvivalObjective

# Threads wait for one another at the end of a batch, so it is as long as memory and a progress bar allow.
BATCH_BYTES, BATCH_NS = 2**23, 20 * ROUND  # Of counts, and of work, for each thread.
# Threads that share a tree all grow its top, so it must be deep and large enough.
DEPTH_FOR_PARTS, PART_NS, MOST_PARTS = 8, 1_000_000, 8
ROWS_IN_PARTS = 2**24  # Each has scratch for all rows, so more than two parts stay within this many.


class TreeLearner:
    """Holds the rank codes and each thread's scratch, none of which grows with the number of trees."""

    def __init__(
        self,
        settings: TreeSettings,
        training: Training,
        seed: int,
        n_members: int,
        n_jobs: int | None,
        columns: Columns | SparseColumns | None = None,
    ) -> None:
        """`columns` are the rank codes of the table, if it has been ranked already."""
        self.settings, self.training, self.seed = settings, training, seed
        kind = SurvivalObjective if training.is_survival else Objective
        self.objective = objective = kind(settings.criterion, training, settings.directions is not None)
        weights = weigh_rows(settings.class_weight, training)
        if weights is not None and (rates := training.draw_rates) is not None:
            weights = np.divide(in_safe_range(weights), rates, out=np.zeros(len(rates)), where=rates > 0)
        self.weights = None if weights is None else in_safe_range(weights)
        # Copies of a rare class would fill a leaf by themselves, and leave its weight nothing to outweigh.
        has_least_sizes = settings.rules.min_samples_split > 2
        self.counts_rows_once = (
            settings.is_member and has_least_sizes and favours_any(settings.class_weight, training)
        )
        self.rules = settings.rules._replace(
            min_impurity_decrease=objective.in_gain_units(settings.rules.min_impurity_decrease),
            ccp_alpha=objective.in_gain_units(settings.rules.ccp_alpha),
        )
        self._share_work(n_members, n_jobs)

        table, sizes = training.table, training.table.n_categories
        if settings.feature is not None:
            sizes = None if sizes is None else sizes[[settings.feature]]
            table = table_of(column_of(table, settings.feature)[:, None], sizes)
            columns = None
        if settings.threshold is None:
            self.columns = columns or code_table(table, n_jobs)
        else:
            self.columns = code_declared_split(table.values, settings.threshold)
        self.all_features = np.arange(table.n_features, dtype=np.uint32)
        n_categories = np.zeros(len(self.columns.features), np.int32)
        n_categories[: table.n_features] = 0 if sizes is None else sizes

        no_categories = np.zeros_like(n_categories)
        by_node, by_tree = (
            (no_categories, n_categories)
            if settings.is_member or settings.is_random
            else (n_categories, no_categories)
        )
        self.layout = lay_out_ranks(table, by_tree)

        self.is_cancelled = np.zeros(1, bool)
        self.buffers = TreeBuffers(
            table,
            objective,
            replace(settings, rules=self.rules),
            by_node,
            self.layout,
            self.batch_size,
            self.n_workers,
        )
        self.growers = Growers(
            replace(settings, rules=self.rules),
            objective,
            table,
            self.columns,
            self.layout,
            by_node,
            self.weights,
            self.counts_rows_once,
            self.buffers,
            self.is_cancelled,
            n_jobs,
        )
        self.order = self._orderers().run if len(self.layout.spans) else None
        self.builders: dict[str, ThreadedTask] = {}

    def _share_work(self, n_members: int, n_jobs: int | None) -> None:
        rules, n_rows = self.rules, self.objective.n_rows
        step_ns = 20 if self.settings.criterion in ("absolute_error", "log_rank") else 2
        tree_ns = 1000 + step_ns * n_rows * (rules.max_features + 4) * min(
            rules.max_depth, n_rows.bit_length()
        )
        # A tree can be as deep as it is long, with a pass over its rows at each level. That is rare,
        # and a background thread costs several per cent, so it counts at a sixth.
        worst_ns = max(tree_ns, n_rows * min(rules.max_depth, n_rows) // 48)
        most_parts = min(tree_ns // PART_NS, MOST_PARTS, max(ROWS_IN_PARTS // n_rows, 2))
        self.most_parts = max(most_parts, 1) if rules.max_depth >= DEPTH_FOR_PARTS else 1
        self.n_workers = count_workers(n_jobs, n_members * self.most_parts, tree_ns / self.most_parts)
        per_worker = max(min(BATCH_NS // tree_ns, BATCH_BYTES // (4 * n_rows), 256), 1)
        self.batch_size = min(n_members, self.n_workers * per_worker)
        # The estimate for a whole batch is on the high side, and so it too counts at a sixth.
        self.worst_ns = max(worst_ns, tree_ns * self.batch_size // (6 * self.n_workers))

    def _orderers(self) -> ThreadedTask:
        assert isinstance(self.columns, Columns)
        responses = read_responses(self.training, self.objective.unit, self.settings.criterion)
        spans = self.layout.spans
        shared, n_codes = (self.buffers.batch, self.columns.codes, spans), np.diff(spans[:, 1:]).max()
        return ThreadedTask(
            growth.order_categories,
            lambda: growth.OrderingJob(
                *shared, self.seed, self.objective.new_orderer(responses, int(n_codes))
            ),
            min(self.n_workers, self.batch_size),
        )

    def _choose_builders(self, counts: Array) -> ThreadedTask:
        new_grower = self.growers.choose(counts)
        if new_grower.__name__ not in self.builders:
            task = ThreadedTask(growth.grow_trees, lambda: self._growth_job(*new_grower()), self.n_workers)
            self.builders[new_grower.__name__] = task
        return self.builders[new_grower.__name__]

    def _growth_job(
        self, builder: growth.Builder, columns: object, distinct: DistinctRows
    ) -> growth.GrowthJob:
        objective, merged_counts = self.objective, np.empty(len(distinct.firsts), np.int32)
        shared = self.buffers.batch, columns, objective.order, objective.targets, self.rules, self.seed
        return growth.GrowthJob(*shared, builder, distinct, merged_counts)

    def fit(self, start: int, counts: Array, features: Array | None = None) -> FittedTrees:
        """One tree for each row of `counts`, at most `batch_size`, numbered from replicate `start`.

        Counts are C-contiguous int32, or floats, which act as weights on single copies. Each row of
        `features` lists the `settings.rules.n_features` that one tree may use; a declared feature overrides it.
        """
        builders = self._choose_builders(counts)
        self.is_cancelled[0] = False
        try:
            trees = interruptibly(partial(self._fit, builders, start, counts, features), self.worst_ns)
        finally:
            self.is_cancelled[0] = True  # Ctrl-C would leave the trees growing on another thread.
        if isinstance(self.objective, SurvivalObjective):
            return self.objective.with_steps(trees, counts, self.n_workers)
        return shrink(trees, self.settings.shrinkage, self.n_workers)

    def _fit(self, builders: ThreadedTask, start: int, counts: Array, features: Array | None) -> FittedTrees:
        settings, n_trees, inputs = self.settings, len(counts), self.buffers.batch.inputs[: len(counts)]
        weights = None
        if balances_bags(settings.class_weight):
            weights = np.array([balance(self.training, bag) for bag in counts])
        if counts.dtype.kind == "f" or self.counts_rows_once:
            weights, counts = counts * (1.0 if weights is None else weights), np.ones(counts.shape, np.int32)
        if weights is None:
            inputs[:, growth.WEIGHTS_AT] = 0 if self.weights is None else self.weights.ctypes.data
        else:
            shared = 1.0 if self.weights is None else self.weights
            weights = np.array([in_safe_range(row * shared) for row in weights])
            inputs[:, growth.WEIGHTS_AT] = addresses_of_rows(weights)
        if features is None or settings.feature is not None:
            inputs[:, growth.FEATURES_AT] = self.all_features.ctypes.data
        else:
            features = np.ascontiguousarray(self.training.schema.add_parts_to(features), np.uint32)
            inputs[:, growth.FEATURES_AT] = addresses_of_rows(features)
        inputs[:, growth.REPLICATE] = np.arange(start, start + n_trees)
        inputs[:, growth.COUNTS_AT] = addresses_of_rows(counts)

        # Threads that would have no tree of their own each grow a part of one.
        n_parts = max(min(self.n_workers // n_trees, self.most_parts), 1)
        trees = self.buffers.build(self.order, builders.run, n_trees, n_parts)
        if settings.feature is not None:
            for root in (tree.nodes[0] for tree in trees if len(tree.nodes) > 1):
                root["feature"] = settings.feature
                if settings.threshold is not None:
                    root["value"] = math.nextafter(settings.threshold, -math.inf)
        return FittedTrees(
            tuple(trees), self.objective.leaf_kind, self.objective.n_outputs, settings.criterion
        )
