"""Fits and marks a range of resamples, which needs no other range."""

from collections.abc import Iterator
from dataclasses import dataclass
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

from ..ensembles.members import Learner, draw_counts
from ..estimators.bagging import make_learner
from ..inputs.training import Training
from ..metrics.losses import Loss, Metric, Score
from ..metrics.targets import Targets
from ..parallel.launch import launch
from ..sampling.design import Design
from .fitting import outputs_on_all_rows
from .loss_moments import suits_delta_method

SUM_NS = 3


class ScoredResamples(NamedTuple):
    """A run of resamples."""

    optimisms: Floats
    votes: Ints
    by_resample: ResampleLosses | None  # None for a score of a whole sample.
    scores: (
        Floats | None
    )  # By resample, the score or mean loss out of bag and its `excess`, if they are needed.


@dataclass(frozen=True)
class ResampleScorer:
    """Resample b depends on b alone, so any process can mark any range."""

    learner: Learner
    table: Any
    targets: Targets
    metric: Metric
    design: Design
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        estimator: Any,
        training: Training,
        targets: Targets,
        metric: Metric,
        design: Design,
        n_resamples: int,
        n_jobs: int | None,
    ) -> "ResampleScorer":
        learner = make_learner(estimator, training, design.seed, n_resamples, n_jobs)
        return cls(learner, training.table, targets, metric, design, n_jobs)

    @property
    def batch_size(self) -> int:
        return self.learner.batch_size

    def batches(self, start: int, stop: int) -> Iterator[ScoredResamples]:
        for first in range(start, stop, self.batch_size):
            counts = draw_counts(self.design, first, min(first + self.batch_size, stop), self.n_jobs)
            runs = outputs_on_all_rows(
                self.learner, first, counts, self.table, self.metric.response, self.n_jobs
            )
            for outputs in runs:
                bags, counts = counts[: len(outputs)], counts[len(outputs) :]
                out_of_bag = self.design.out_of_bag(bags)
                if isinstance(self.metric, Score):
                    figures = np.array(
                        [self._score(*each) for each in zip(outputs, bags, out_of_bag, strict=True)]
                    )
                    yield ScoredResamples(figures[:, 0], out_of_bag.sum(axis=0), None, figures[:, 1:])
                else:
                    optimisms, by_resample = self._sum_losses(outputs, bags)
                    yield ScoredResamples(
                        optimisms,
                        out_of_bag.sum(axis=0),
                        by_resample,
                        self._mean_losses(by_resample, out_of_bag),
                    )

    def _mean_losses(self, by_resample: ResampleLosses, out_of_bag: Array) -> Floats | None:
        if suits_delta_method(self.design):
            return None
        with np.errstate(invalid="ignore"):
            means = by_resample.totals[:, OUT_OF_BAG] / (out_of_bag * self.targets.weights).sum(axis=1)
        return np.column_stack([means, np.full(len(means), np.nan)])

    def _score(self, outputs: Floats, bag: Array, out_of_bag: Array) -> tuple[float, float, float]:
        """One resample's optimism, its score out of bag, and the excess of that."""
        assert isinstance(self.metric, Score)
        score = self.metric.bind(self.targets, outputs)
        optimism = score(np.ones_like(bag)) - score(bag)
        if not out_of_bag.any():
            return optimism, np.nan, np.nan
        return (
            optimism,
            score(out_of_bag.astype(bag.dtype)),
            self.metric.excess(self.targets, outputs, out_of_bag),
        )

    def _sum_losses(self, outputs: Floats, counts: Array) -> tuple[Floats, ResampleLosses]:
        assert isinstance(self.metric, Loss)
        units, weights, n_members = self.design.units, self.targets.weights, len(counts)
        shape = n_members, units.n_units
        by_resample = ResampleLosses(np.zeros(shape), np.zeros(shape, np.int32), np.zeros((n_members, 4)))
        job = LossSumsJob(
            self.metric.of_members(self.targets, outputs, self.n_jobs),
            counts,
            weights,
            units.numbers,
            by_resample,
        )
        launch(sum_losses, lambda: job, n_members, SUM_NS * len(weights), n_jobs=self.n_jobs)
        totals = by_resample.totals.T
        if not np.isfinite(totals[ON_ALL]).all():
            raise ValueError("the loss is too large for a float: rescale y")
        with np.errstate(invalid="ignore"):
            return totals[ON_ALL] / weights.sum() - totals[ON_BAG] / totals[OF_BAG], by_resample
