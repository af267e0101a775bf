"""Fits a learner on a range of resamples, and scores each fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.drivers.errors import (
    LEFT_OUT,
    N_TOTALS,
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
from ..metrics.logistic import Calibration, count_clipped
from ..metrics.losses import Loss, Metric
from ..metrics.scores import Score
from ..metrics.targets import Targets
from ..parallel.launch import launch
from ..sampling.design import Design
from .learners import Outputs, Predictor, make_learner

SUM_NS = 3


class ScoredResamples(NamedTuple):
    """A batch of resamples, by one metric. A score of a whole sample has no `losses`."""

    on_bags: Floats
    on_all: Floats
    out_of_bag: Floats
    excesses: Floats  # Of the scores out of bag, or NaN.
    votes: Ints
    losses: ResampleLosses | None
    n_clipped: int = 0  # Resamples whose calibration rests on `count_clipped` rows.


class ResampleScorer:
    """Resample b depends on b alone, so any process can score any range."""

    def __init__(
        self,
        estimator: Predictor,
        training: Training,
        metrics: list[Metric],
        design: Design,
        n_resamples: int,
        n_jobs: int | None,
    ) -> None:
        self.learner = make_learner(estimator, training, design.seed, n_resamples, n_jobs)
        self.table, self.targets = training.table, Targets.of(training)
        self.batch_size = self.learner.batch_size
        self.metrics, self.design, self.n_jobs = metrics, design, n_jobs
        self.unit_weights = design.units.total(self.targets.weights)
        self.responses = list(dict.fromkeys(metric.response for metric in metrics))

    def batches(self, start: int, stop: int) -> Iterator[list[ScoredResamples]]:
        for first in range(start, stop, self.batch_size):
            counts = draw_counts(self.design, first, min(first + self.batch_size, stop), self.n_jobs)
            for outputs in self.learner.predict(first, counts, self.table, self.responses):
                n_fits = len(outputs[self.responses[0]])
                bags, counts = counts[:n_fits], counts[n_fits:]
                yield self._score(outputs, bags)

    def _score(self, outputs: Outputs, bags: Array) -> list[ScoredResamples]:
        out_of_bag = self.design.out_of_bag(bags)
        votes = out_of_bag.sum(axis=0)
        scored = []
        for metric in self.metrics:
            if isinstance(metric, Loss):
                by_row = metric.of_members(self.targets, outputs[metric.response], self.n_jobs)
                scored.append(self._sum_losses(by_row, bags, votes))
            else:
                assert isinstance(metric, Score)
                scored.append(self._take_scores(metric, outputs[metric.response], bags, out_of_bag, votes))
        return scored

    def _take_scores(
        self, score: Score, outputs: Floats, bags: Array, out_of_bag: Array, votes: Ints
    ) -> ScoredResamples:
        on_bags, on_all, left_out, excesses = np.full((4, len(bags)), np.nan)
        n_clipped = 0
        for b, (of_fit, bag, is_out) in enumerate(zip(outputs, bags, out_of_bag, strict=True)):
            at_counts = score.bind(self.targets, of_fit)
            on_bags[b] = at_counts(bag)
            on_all[b] = at_counts(np.ones_like(bag))
            if is_out.any():
                left_out[b] = at_counts(is_out.astype(bag.dtype))
                excesses[b] = score.excess(self.targets, of_fit, is_out)
            if isinstance(score, Calibration):
                n_clipped += count_clipped(*score.read_outputs(self.targets, of_fit)) > 0
        return ScoredResamples(on_bags, on_all, left_out, excesses, votes, None, n_clipped)

    def _sum_losses(self, by_row: Floats, bags: Array, votes: Ints) -> ScoredResamples:
        units, weights, n_fits = self.design.units, self.targets.weights, len(bags)
        shape = n_fits, units.n_units
        losses = ResampleLosses(np.zeros(shape), np.zeros(shape, np.int32), np.zeros((n_fits, N_TOTALS)))
        job = LossSumsJob(by_row, bags, weights, self.unit_weights, units.numbers, losses)
        launch(sum_losses, lambda: job, n_fits, SUM_NS * len(weights), n_jobs=self.n_jobs)
        totals = losses.totals.T
        if not np.isfinite(totals[ON_ALL]).all():
            raise ValueError("the loss is too large for a float: rescale y")
        with np.errstate(invalid="ignore"):
            on_bags, on_all = totals[ON_BAG] / totals[OF_BAG], totals[ON_ALL] / weights.sum()
            means = totals[OUT_OF_BAG] / totals[LEFT_OUT]
        return ScoredResamples(on_bags, on_all, means, np.full(n_fits, np.nan), votes, losses)
