"""Fits a learner on a range of resamples, and scores each fit."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.drivers.errors import (
    OF_BAG,
    ON_ALL,
    ON_BAG,
    OUT_OF_BAG,
    LossSumsJob,
    ResampleLosses,
    sum_losses,
)

from ..ensembles.bags import draw_counts
from ..inputs.training import Training
from ..metrics.losses import Loss, Metric
from ..metrics.scores import Score
from ..metrics.targets import Targets
from ..parallel.launch import launch
from ..sampling.design import Design
from .fitting import make_learner, outputs_on_all_rows
from .loss_moments import suits_delta_method

SUM_NS = 3


class ScoredResamples(NamedTuple):
    """A run of resamples. A score of a whole sample has no `losses`."""

    optimisms: Floats
    votes: Ints
    losses: ResampleLosses | None
    # By resample, the score or mean loss out of bag and its `excess`, if they are needed.
    scores: Floats | None


class ResampleScorer:
    """Resample b depends on b alone, so any process can score any range."""

    def __init__(
        self,
        estimator: Any,
        training: Training,
        metric: Metric,
        design: Design,
        n_resamples: int,
        n_jobs: int | None,
    ) -> None:
        self.learner = make_learner(estimator, training, design.seed, n_resamples, n_jobs)
        self.table, self.targets = training.table, Targets.of(training)
        self.batch_size = self.learner.batch_size
        self.metric, self.design, self.n_jobs = metric, design, n_jobs

    def batches(self, start: int, stop: int) -> Iterator[ScoredResamples]:
        metric, n_jobs = self.metric, self.n_jobs
        for first in range(start, stop, self.batch_size):
            counts = draw_counts(self.design, first, min(first + self.batch_size, stop), n_jobs)
            for outputs in outputs_on_all_rows(
                self.learner, first, counts, self.table, metric.response, n_jobs
            ):
                bags, counts = counts[: len(outputs)], counts[len(outputs) :]
                out_of_bag = self.design.out_of_bag(bags)
                if isinstance(metric, Loss):
                    yield self._sum_losses(metric.of_members(self.targets, outputs, n_jobs), bags, out_of_bag)
                else:
                    figures = np.array(list(map(self._score, outputs, bags, out_of_bag)))
                    yield ScoredResamples(figures[:, 0], out_of_bag.sum(axis=0), None, figures[:, 1:])

    def _score(self, outputs: Floats, bag: Array, out_of_bag: Array) -> tuple[float, float, float]:
        """One resample's optimism, its score out of bag, and the excess of that."""
        assert isinstance(self.metric, Score)
        score = self.metric.bind(self.targets, outputs)
        optimism = score(np.ones_like(bag)) - score(bag)
        if not out_of_bag.any():
            return optimism, np.nan, np.nan
        excess = self.metric.excess(self.targets, outputs, out_of_bag)
        return optimism, score(out_of_bag.astype(bag.dtype)), excess

    def _sum_losses(self, by_row: Floats, bags: Array, out_of_bag: Array) -> ScoredResamples:
        units, weights, n_members = self.design.units, self.targets.weights, len(bags)
        shape = n_members, units.n_units
        losses = ResampleLosses(np.zeros(shape), np.zeros(shape, np.int32), np.zeros((n_members, 4)))
        job = LossSumsJob(by_row, bags, weights, units.numbers, losses)
        launch(sum_losses, lambda: job, n_members, SUM_NS * len(weights), n_jobs=self.n_jobs)
        totals, scores = losses.totals.T, None
        if not np.isfinite(totals[ON_ALL]).all():
            raise ValueError("the loss is too large for a float: rescale y")
        with np.errstate(invalid="ignore"):
            optimisms = totals[ON_ALL] / weights.sum() - totals[ON_BAG] / totals[OF_BAG]
            if not suits_delta_method(self.design):
                means = totals[OUT_OF_BAG] / (out_of_bag * weights).sum(axis=1)
                scores = np.column_stack([means, np.full(n_members, np.nan)])
        return ScoredResamples(optimisms, out_of_bag.sum(axis=0), losses, scores)
