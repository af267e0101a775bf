"""Scores fits on the rows that they did not see."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats, Ints

from ..metrics.losses import Loss, Metric
from ..metrics.targets import Targets
from ..sampling.design import Design
from .loss_moments import error_of_mean


def score_held_out(metric: Metric, targets: Targets, rows: Ints, outputs: Floats) -> float:
    """The figure of one fit, from its `outputs` on `rows`. It is NaN if it is undefined, or there are none."""
    return metric.overall(targets[rows], outputs) if len(rows) else math.nan


class FoldScores:
    """The figure of each fold. Their mean is the error, so it suits a score of a whole sample."""

    def __init__(self, metric: Metric, targets: Targets) -> None:
        self.metric, self.targets = metric, targets
        self.by_fold: list[float] = []

    def add(self, rows: Sequence[Ints], outputs: Iterable[Floats]) -> None:
        """Take the next folds: the rows that each holds out, and its fit's outputs on them."""
        for held_out, of_fit in zip(rows, outputs, strict=True):
            self.by_fold.append(score_held_out(self.metric, self.targets, held_out, of_fit))

    def summarise(self, design: Design) -> tuple[float, float]:
        """The error and its standard error, which is NaN if only one fold has a figure."""
        defined = np.array([figure for figure in self.by_fold if not math.isnan(figure)])
        error, n_defined = float(defined.mean()), len(defined)
        if n_defined == 1:
            return error, math.nan
        spread = math.inf if math.isinf(error) else math.hypot(*(defined - error).tolist())
        return error, spread / math.sqrt(n_defined * (n_defined - 1))


class FoldLosses:
    """The same for a loss that each row has. The error is the mean over the rows, and not over the folds."""

    def __init__(self, loss: Loss, targets: Targets) -> None:
        self.loss, self.targets, self.weights = loss, targets, targets.weights
        self.by_fold: list[float] = []
        self.sums, self.votes = np.zeros((2, len(targets)))

    def add(self, rows: Sequence[Ints], outputs: Iterable[Floats]) -> None:
        """The folds are scored together, because each may hold a single row."""
        n_folds, all_rows = len(rows), np.concatenate(rows)
        folds = np.arange(n_folds).repeat([len(held_out) for held_out in rows])
        losses = np.empty(0)
        if len(all_rows):
            losses = self.loss.of_rows(self.targets[all_rows], np.concatenate(list(outputs)))
        np.add.at(self.sums, all_rows, losses)
        np.add.at(self.votes, all_rows, 1.0)
        weights = self.weights[all_rows]
        with np.errstate(invalid="ignore"):
            means = np.bincount(folds, weights * losses, n_folds) / np.bincount(folds, weights, n_folds)
        self.by_fold += means.tolist()

    def summarise(self, design: Design) -> tuple[float, float]:
        shares = self.weights * (self.votes > 0)
        shares /= shares.sum()
        means = self.sums / np.maximum(self.votes, 1)
        error = float((shares * means).sum())
        return error, error_of_mean(design.units.total(shares * (means - error)), design)
