"""Fits and marks a range of resamples, which needs no other range."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.drivers.errors import OF_BAG, ON_ALL, ON_BAG, Marks, MarksJob, write_marks

from ..ensembles.bagging import make_learner
from ..ensembles.members import Learner, draw_counts
from ..inputs.training import Training
from ..launch import launch
from ..sampling.design import Design
from .losses import Loss, Measure, Score
from .trials import outputs_on_all_rows
from .truth import Truth

MARK_NS = 3


class Marked(NamedTuple):
    """A run of resamples."""

    optimisms: Floats
    votes: Ints
    marks: Marks | None  # None for a score of a whole sample.


@dataclass(frozen=True)
class Examiner:
    """Resample b depends on b alone, so any process can mark any range."""

    learner: Learner
    table: Any
    truth: Truth
    measure: Measure
    design: Design
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        estimator: Any,
        training: Training,
        truth: Truth,
        measure: Measure,
        design: Design,
        n_resamples: int,
        n_jobs: int | None,
    ) -> "Examiner":
        learner = make_learner(estimator, training, design.seed, n_resamples, n_jobs)
        return cls(learner, training.table, truth, measure, design, n_jobs)

    @property
    def batch_size(self) -> int:
        return self.learner.batch_size

    def batches(self, start: int, stop: int) -> Iterator[Marked]:
        for first in range(start, stop, self.batch_size):
            counts = draw_counts(self.design, first, min(first + self.batch_size, stop), self.n_jobs)
            runs = outputs_on_all_rows(
                self.learner, first, counts, self.table, not self.measure.is_soft, self.n_jobs
            )
            for outputs in runs:
                bags, counts = counts[: len(outputs)], counts[len(outputs) :]
                optimisms, marks = self._judge(outputs, bags)
                yield Marked(optimisms, self.design.out_of_bag(bags).sum(axis=0), marks)

    def _judge(self, outputs: Floats, counts: Array) -> tuple[Floats, Marks | None]:
        if isinstance(self.measure, Score):
            scores, ones = (self.measure.bind(self.truth, own) for own in outputs), np.ones_like(counts[0])
            return np.array(
                [score(ones) - score(bag) for score, bag in zip(scores, counts, strict=True)]
            ), None
        assert isinstance(self.measure, Loss)
        units, weights, n_members = self.design.units, self.truth.weights, len(counts)
        shape = n_members, units.n_units
        marks = Marks(np.zeros(shape), np.zeros(shape, np.int32), np.zeros((n_members, 4)))
        job = MarksJob(
            self.measure.of_members(self.truth, outputs, self.n_jobs), counts, weights, units.numbers, marks
        )
        launch(write_marks, lambda: job, n_members, MARK_NS * len(weights), n_jobs=self.n_jobs)
        totals = marks.totals.T
        if not np.isfinite(totals[ON_ALL]).all():
            raise ValueError("the loss is too large for a float: rescale y")
        with np.errstate(invalid="ignore"):
            return totals[ON_ALL] / weights.sum() - totals[ON_BAG] / totals[OF_BAG], marks
