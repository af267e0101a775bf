"""Chooses the builder that grows a batch of trees, and gives each thread its scratch.

`ClassificationBuilder` and `RegressionBuilder` are fast, and `TreeBuilder` grows whatever they cannot. All three
find the same splits.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s
from fastbag_kernels.drivers.growth import Builder
from fastbag_kernels.sparse.entries import SparseColumns
from fastbag_kernels.trees.bag import Bag
from fastbag_kernels.trees.classification.builder import ClassificationBuilder, fit_in_entries
from fastbag_kernels.trees.classification.codes import ByteCodes
from fastbag_kernels.trees.classification.several import MAX_CLASSES
from fastbag_kernels.trees.coding.codes import Columns
from fastbag_kernels.trees.coding.duplicates import DistinctRows
from fastbag_kernels.trees.growth.builder import TreeBuilder
from fastbag_kernels.trees.monotonic import Constraints
from fastbag_kernels.trees.nodes import SECOND_CLASS
from fastbag_kernels.trees.regression.builder import RegressionBuilder
from fastbag_kernels.trees.regression.codes import RowCodes
from fastbag_kernels.trees.regression.samples import Samples
from fastbag_kernels.trees.table import Table

from ..inputs.class_weights import balances_bags
from .buffers import TreeBuffers
from .duplicates import all_rows, find_distinct_rows, find_firsts
from .layouts import lay_out_bytes, lay_out_rows, with_room_for_ranks
from .objective import Objective
from .orders import RankLayout
from .searches import choose_search
from .settings import TreeSettings

DEPTH_FOR_MERGING = 4  # A shallower tree costs less than finding the duplicates among its rows.
CACHED_CELLS = 2**19  # A table of this size stays in the cache.
WIDEST_WEIGHTS = 2.0**30  # `RegressionBuilder` subtracts sums of weights, so it would lose a lighter row.

# A builder for one thread, the codes as it takes them, and the rows.
Grower = tuple[Builder, Columns | SparseColumns | ByteCodes | RowCodes, DistinctRows]


@dataclass
class Growers:
    """Each builder's codes are laid out when it is first needed."""

    settings: TreeSettings
    objective: Objective
    table: Table
    columns: Columns | SparseColumns
    layout: RankLayout
    by_node: Int32s  # The number of categories of each column whose order each node finds for itself.
    weights: Floats | None
    weighs_counts: bool  # Whether a row's count becomes its weight.
    buffers: TreeBuffers
    is_cancelled: Array
    n_jobs: int | None

    def choose(self, counts: Array) -> Callable[[], Grower]:
        """For a batch. Builders take turns only if they give the same bits, so that batches change no result."""
        objective, has_floats = self.objective, counts.dtype.kind == "f"
        if not self._is_plain():
            return self._general
        is_weighted = has_floats or self.weighs_counts or self._has_weights
        if objective.is_squared_error and self._tries_enough() and self._row_codes:
            return self._weighted_regression if is_weighted else self._regression
        is_gini = objective.criterion == "gini" and objective.n_targets == 1
        if not is_gini or has_floats or self.weighs_counts or not 2 <= objective.n_outputs <= MAX_CLASSES:
            return self._general
        if is_weighted and not self._weighs_two_classes:
            return self._general
        return (
            self._classification
            if self._byte_codes and fit_in_entries(counts, objective.n_outputs)
            else self._general
        )

    @property
    def _has_weights(self) -> bool:
        return self.weights is not None or balances_bags(self.settings.class_weight)

    @cached_property
    def _weighs_two_classes(self) -> bool:
        """Whether a row's weight depends only on which of two classes it is in."""
        if self.objective.n_outputs != 2:
            return False
        if self.weights is None:
            return True
        by_class = np.ones(2)
        labels = self.objective.targets[: len(self.weights)].astype(np.intp)
        by_class[labels] = self.weights
        return bool(
            by_class.max() <= WIDEST_WEIGHTS * by_class.min() and (by_class[labels] == self.weights).all()
        )

    def _tries_enough(self) -> bool:
        """Whether a tree repays `RegressionBuilder`, which lays out the table again and reads whole rows."""
        rules, n_rows, n_features = self.settings.rules, self.table.n_rows, self.table.n_features
        if rules.max_depth < 2:
            return False
        if 3 * rules.max_features >= 2 * n_features:
            return True
        is_regression = self.objective.leaf_kind != SECOND_CLASS
        return is_regression and rules.max_features >= n_features // 3 and n_rows * n_features <= CACHED_CELLS

    def _is_plain(self) -> bool:
        """Whether a tree takes the best cuts of dense columns, limited only in its depth and its nodes' sizes."""
        settings = self.settings
        if settings.is_random or settings.needs_gains or settings.rules.min_weight_fraction_leaf:
            return False
        if settings.directions is not None or settings.threshold is not None:
            return False
        return isinstance(self.columns, Columns) and not self.by_node.any()

    @cached_property
    def _byte_codes(self) -> ByteCodes | None:
        assert isinstance(self.columns, Columns)
        return lay_out_bytes(self.columns, self.layout, self.n_jobs)

    @cached_property
    def _row_codes(self) -> RowCodes | None:
        assert isinstance(self.columns, Columns)
        if (weights := self.weights) is not None and weights.max() > WIDEST_WEIGHTS * weights[
            weights > 0
        ].min():
            return None
        return lay_out_rows(self.columns, self.layout, self.n_jobs)

    @cached_property
    def _distinct_rows(self) -> DistinctRows:
        if self.weights is not None or self.settings.rules.max_depth < DEPTH_FOR_MERGING:
            return all_rows(self.objective)
        return find_distinct_rows(self.objective, self.columns)

    @cached_property
    def _firsts(self) -> Int32s:
        """Merged classes would have shares that are rounded twice, so only a regression ignores the targets."""
        if self.settings.rules.max_depth < DEPTH_FOR_MERGING:
            return np.empty(0, np.int32)
        return find_firsts(self.objective, self.columns, self.objective.leaf_kind == SECOND_CLASS)

    @cached_property
    def _search(self) -> tuple[Columns | SparseColumns, Callable[[], object]]:
        return choose_search(
            self.settings, self.objective, self.table, self.columns, self.layout, self.by_node
        )

    @property
    def _impurity_unit(self) -> float:
        return min(math.prod(self.objective.impurity_factors), sys.float_info.max)

    @property
    def _n_tried(self) -> int:
        """The most columns that one node tries. A feature with missing values has two, and may be drawn twice."""
        has_second = len(self.columns.features) > len(self.columns.second_columns)
        return self.settings.rules.max_features * (1 + has_second)

    def _general(self) -> Grower:
        objective, constraints, (columns, new_search) = self.objective, None, self._search
        if (directions := self.settings.directions) is not None:
            constraints = Constraints.allocate(
                np.array(directions, float)[columns.features], objective.n_rows
            )
        builder = TreeBuilder(
            objective.new_criterion(),
            Bag.allocate(objective.n_rows),
            new_search(),
            constraints,
            np.empty((objective.n_rows, 5), np.int64),
            self._impurity_unit,
            self.buffers.items_per_node,
            self.is_cancelled,
        )
        return builder, columns, self._distinct_rows

    def _classification(self) -> Grower:
        assert self._byte_codes is not None
        sizes = self.objective.n_rows, self.objective.n_outputs, self.table.n_features, self._n_tried
        builder = ClassificationBuilder.allocate(
            *sizes, self._has_weights, self.buffers.max_nodes, self.is_cancelled
        )
        return builder, with_room_for_ranks(self._byte_codes), self._distinct_rows

    def _regression(self, is_weighted: bool = False) -> Grower:
        codes, objective = self._row_codes, self.objective
        assert codes is not None
        units, has_classes = (objective.unit, self._impurity_unit), objective.leaf_kind == SECOND_CLASS
        samples = Samples.allocate(objective.n_rows, self._firsts, is_weighted, *units, has_classes)
        n_tried = min(self._n_tried, len(self.columns.features))
        builder = RegressionBuilder.allocate(
            codes, samples, self.settings.tries_all, n_tried, self.buffers.max_nodes, self.is_cancelled
        )
        return builder, with_room_for_ranks(codes), all_rows(objective)

    def _weighted_regression(self) -> Grower:
        return self._regression(is_weighted=True)
