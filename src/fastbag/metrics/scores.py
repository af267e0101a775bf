"""The metrics that score a whole sample, as functions of how often each row is counted."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.drivers.stages import write_ranking_scores

from . import no_information
from .losses import RANKS, Metric
from .ranking import rank_rows, ranking_job
from .targets import Targets

AtCounts = Callable[[Array], float]


@dataclass(frozen=True)
class Score(Metric):
    _: KW_ONLY
    is_maximised: bool = True
    perfect: float = 1.0
    worst: float = 0.0

    def bind(self, targets: Targets, outputs: Floats) -> AtCounts:
        """The score at any counts of the rows; NaN where it is undefined."""
        with np.errstate(all="ignore"):
            at_counts = self._bind(targets, *self.read_outputs(targets, outputs))
        return np.errstate(all="ignore")(at_counts)

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        """Each resample is scored at three sets of counts, so this does all that does not depend on them."""
        raise NotImplementedError

    def overall(self, targets: Targets, outputs: Floats) -> float:
        return self.bind(targets, outputs)(np.ones(len(targets), np.int32))

    def excess(self, targets: Targets, outputs: Floats, is_scored: Array) -> float:
        """How much more predictions unrelated to the targets score on these few rows than on many. NaN if nothing."""
        return math.nan


@dataclass(frozen=True)
class MeanScore(Score):
    """The weighted mean of `formula`, which gives a number for each row."""

    formula: Callable[[Array, Array], Floats]

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        weights = targets.weights
        weighted = weights * self.formula(y, predicted)
        return lambda counts: float((counts * weighted).sum() / (counts * weights).sum())


@dataclass(frozen=True)
class SumsScore(Score):
    """`combine` of the weighted sums of the arrays that `formula` gives, each with a number for each row.

    `combine` must work on arrays, and on complex numbers, which is how a studentized interval finds its gradient.
    """

    formula: Callable[[Array, Array], tuple[Floats, ...]]
    combine: Callable[..., Array]

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        weights = targets.weights
        weighted = [weights * values for values in self.formula(y, predicted)]
        return lambda counts: float(self.combine(*[(counts * values).sum() for values in weighted]))


@dataclass(frozen=True, kw_only=True)
class RankingScore(Score):
    """The area under the ROC curve or, if `is_precision`, average precision. Their formulas are kernels."""

    is_precision: bool = False
    responses: tuple[str, ...] = RANKS

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        if y.all() or not y.any():
            return lambda counts: math.nan
        ranking = rank_rows(y, predicted, np.arange(len(y), dtype=np.int32), targets.sample_weight)
        job = ranking_job(ranking, self.is_precision, np.empty((1, len(y))), np.empty((1, 1)))

        def at_counts(counts: Array) -> float:
            job.tile[0] = counts
            write_ranking_scores(job, 0, 1)
            return job.raw.item()

        return at_counts

    def excess(self, targets: Targets, outputs: Floats, is_scored: Array) -> float:
        if not self.is_precision:
            return math.nan
        is_positive, scores = self.read_outputs(targets, outputs)
        return no_information.excess_precision(is_positive[is_scored], scores[is_scored])


class Determination(Score):
    """R². It is not a `SumsScore`, because its squares must be taken about a value amid the targets."""

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        row_weights, unit = targets.weights, np.ptp(y)  # Keeps squares in range.
        squares = ((y - predicted) / unit) ** 2

        def at_counts(counts: Array) -> float:
            weights = row_weights * counts
            offsets = (y - y[weights.argmax()]) / unit  # All zero if these rows tie.
            offsets -= (weights * offsets).sum() / weights.sum()
            spread = (weights * offsets * offsets).sum()
            return float(1 - (weights * squares).sum() / spread) if spread > 0 else np.nan

        return at_counts
