"""`n_estimators="auto"`: whether the out-of-bag loss has stopped falling."""

import math

import numpy as np

from ..inputs.training import Training
from ..metrics.choosing import score_rows
from ..sampling.design import Design
from .judging import Judge
from .out_of_bag import OutOfBag
from .settings import EnsembleSettings

# Where the loss is judged. These are fixed, so that threads and batches have no say.
CHECKPOINTS = 50, 75, 100, 150, 200, 300, 400, 600, 800, 1200, 1600, 2400
FIFTHS = 3, 4, 5  # Of a checkpoint: the sizes at which a loss without a curve is taken.
FLAT = 0.01


class Stopping:
    def __init__(self, settings: EnsembleSettings, training: Training, design: Design) -> None:
        judge = Judge.of_ensemble(settings.loss, "predict", training, settings.estimator, design)
        self.metric, self.judged = judge.metric, judge.judged
        self.has_curve = self.metric.name in ("squared", "zero_one") and not callable(settings.loss)
        self.sizes = [] if self.has_curve else sorted({c * k // 5 for c in CHECKPOINTS for k in FIFTHS})
        self.errors: dict[int, float] = {}

    def observe(self, out_of_bag: OutOfBag) -> None:
        """To be called when the members that have voted reach each of `sizes`, or oftener."""
        if (size := len(out_of_bag)) in self.sizes:
            accumulator = out_of_bag.accumulator
            rows = np.flatnonzero(accumulator.votes * accumulator.weights)
            outputs = accumulator.sums[rows] / accumulator.votes[rows, None]
            value = score_rows(self.metric, self.judged, rows, outputs)
            self.errors[size] = self.metric.error(value)

    def is_flat(self, out_of_bag: OutOfBag, checkpoint: int) -> bool:
        """Whether the error has lately moved by under 1%, or under a third of its sampling noise."""
        if self.has_curve:  # Means of three parts of its second half, since single rows make it jitter.
            parts = np.array_split(out_of_bag.curve()[checkpoint // 2 : checkpoint], 3)
            errors = [math.fsum(part) / len(part) for part in parts]
        else:
            errors = [self.errors.get(checkpoint * k // 5, math.nan) for k in FIFTHS]
        training, error = out_of_bag.training, abs(errors[-1])
        n_rows = training.table.n_rows
        noise = error * math.sqrt(2 / n_rows)
        if training.classes is not None:
            noise = noise if self.metric.is_soft else math.sqrt(max(error * (1 - error), 0) / n_rows)
            noise = max(noise, 2 / n_rows)
        return bool(np.ptp(errors) <= max(FLAT * error, noise / 3))
