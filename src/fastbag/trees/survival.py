"""The objective of survival trees, and the steps of their leaves' curves."""

from dataclasses import replace

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.survival.curves import RISK_SET, STEP_WIDTH, StepsJob, list_steps
from fastbag_kernels.survival.orders import ResidualOrderer
from fastbag_kernels.trees.coding.orders import CategoryOrderer, Responses
from fastbag_kernels.trees.criteria.log_rank import LogRank
from fastbag_kernels.trees.lanes import LANES

from ..inputs.survival import as_outcomes
from ..inputs.training import Training
from ..parallel.launch import launch
from .fitted import FittedTrees
from .objective import Objective, in_safe_range

STEP_NS = 20


class SurvivalObjective(Objective):
    """Its leaves hold a risk score, as those of a regression tree hold a mean."""

    def __init__(self, criterion: str, training: Training, is_constrained: bool) -> None:
        super().__init__(criterion, training, is_constrained)
        assert training.times is not None
        self.table, self.times = training.table, training.times["time"].copy()
        self.event_times = self.times[training.times["event"]]
        self.weights = None if training.weights is None else in_safe_range(training.weights)
        outcomes = as_outcomes(training.targets)
        self.by_row = 2.0 * self.event_times.searchsorted(outcomes["time"], "right") + ~outcomes["event"]
        self.order[:-LANES] = self.by_row.argsort(kind="stable")
        self.targets, self.unit, self.impurity_factors = self.by_row[self.order], 1.0, (1.0, 1.0)

    def new_criterion(self) -> LogRank:
        """The lightest row is one observation, so the units of the weights do not matter."""
        lightest = 1.0 if self.weights is None else float(self.weights[self.weights > 0].min())
        return LogRank.allocate(self.n_rows, len(self.event_times), lightest)

    def new_orderer(self, responses: Responses, n_codes: int) -> ResidualOrderer:
        orderer = CategoryOrderer.allocate(responses._replace(targets=scratch(self.n_rows)[:, None]), n_codes)
        hazards, endings = (scratch(len(self.event_times) + 1) for _ in range(2))
        return ResidualOrderer(orderer, self.by_row, hazards, endings)

    def with_steps(self, forest: FittedTrees, counts: Array, n_jobs: int | None) -> FittedTrees:
        """The trees that were grown on `counts`, with their leaves' curves."""
        leaves = forest.leaves(self.table, n_jobs)
        weights: Floats = counts * (1.0 if self.weights is None else self.weights)
        order = self.order[:-LANES][::-1].copy()
        targets = self.by_row[order]
        steps, n_steps = np.empty((len(forest), self.n_rows, STEP_WIDTH)), np.empty(len(forest), np.int64)
        n_nodes = max(len(tree.nodes) for tree in forest.trees)

        def make_job() -> StepsJob:
            risk_sets = scratch(n_nodes, RISK_SET)
            return StepsJob(order, targets, self.event_times, leaves, weights, risk_sets, steps, n_steps)

        launch(list_steps, make_job, len(forest), STEP_NS * self.n_rows, n_jobs=n_jobs)
        trees = (tree._replace(steps=steps[b, : n_steps[b]].flatten()) for b, tree in enumerate(forest.trees))
        return replace(forest, trees=tuple(trees), times=self.times)
