"""The metrics that score a whole sample, as functions of how often each row is counted."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s
from fastbag_kernels.drivers.stages import write_ranking_scores

from . import formulas, no_information
from .labels import POSITIVE
from .losses import RANKS, Metric, RowFormula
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

    formula: RowFormula

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        weights = targets.weights
        weighted = weights * self.formula(y, predicted)
        return lambda counts: float((counts * weighted).sum() / (counts * weights).sum())

    def _pair_at_random(self, targets: Targets, outputs: Floats) -> float:
        return self._mean_over_pairs(self.formula, targets, outputs)


@dataclass(frozen=True)
class SumsScore(Score):
    """`combine` of the weighted sums of the arrays that `formula` gives, each with a number for each row.

    `combine` must work on arrays, and on complex numbers, which is how a studentized interval finds its gradient.
    """

    formula: Callable[[Array, Array], tuple[Floats, ...]]
    combine: Callable[..., Array]

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        return bind_sums(self.combine, targets, self.formula(y, predicted))


def bind_sums(combine: Callable[..., Array], targets: Targets, by_row: tuple[Floats, ...]) -> AtCounts:
    weighted = by_row if targets.sample_weight is None else [targets.weights * values for values in by_row]

    def at_counts(counts: Array) -> float:
        counts = counts.astype(float)  # Once, and not for each sum.
        return float(combine(*[(counts * values).sum() for values in weighted]))

    return at_counts


@dataclass(frozen=True, kw_only=True)
class RankingScore(Score):
    """The area under the ROC curve or, if `is_precision`, average precision. Their formulas are kernels.

    An average ranks each class against the rest. Of two classes there is only one ranking, as in scikit-learn.
    """

    is_precision: bool = False
    responses: tuple[str, ...] = RANKS
    is_binary: bool = True
    takes_average: bool = True

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        units, weights = np.arange(len(y), dtype=np.int32), targets.sample_weight
        parts = [self._bind_one(*each, len(y)) for each in self.split(y, predicted, units, weights)]
        if len(parts) == 1:
            return parts[0]
        weights = targets.weights
        return lambda counts: float(
            self.combine(
                np.array([part(counts) for part in parts]), np.bincount(y, counts * weights, len(parts))
            )
        )

    def _bind_one(
        self, y: Array, scores: Floats, units: Int32s, weights: Floats | None, n_units: int
    ) -> AtCounts:
        if y.all() or not y.any():
            return lambda counts: math.nan
        ranking = rank_rows(y, scores, units, weights)
        job = ranking_job(ranking, self.is_precision, np.empty((1, n_units)), np.empty((1, 1)))

        def at_counts(counts: Array) -> float:
            job.tile[0] = counts
            write_ranking_scores(job, 0, 1)
            return job.interim.item()

        return at_counts

    def split(
        self, y: Array, scores: Floats, units: Int32s, weights: Floats | None
    ) -> list[tuple[Array, Floats, Int32s, Floats | None]]:
        """The rankings of two classes that it is made of, as `rank_rows` takes them."""
        if scores.ndim == 1:
            return [(y, scores, units, weights)]
        n_classes = scores.shape[1]
        is_own = y[:, None] == np.arange(n_classes)
        if self.average == "micro":
            weights = None if weights is None else weights.repeat(n_classes)
            return [(is_own.ravel(), scores.ravel(), units.repeat(n_classes), weights)]
        return [(is_own[:, k], scores[:, k], units, weights) for k in range(n_classes)]

    def combine(self, scores: Array, totals: Array) -> Array:
        """The average of the classes' scores, given their total weights. Classes are along the first axis.

        They are added in order, so that the bits are the same for one resample as for many.
        """
        weights = totals if self.average == "weighted" else np.ones(totals.shape)
        return np.where(weights == 0, 0, weights * scores).cumsum(axis=0)[-1] / weights.cumsum(axis=0)[-1]

    def _pair_at_random(self, targets: Targets, outputs: Floats) -> float:
        y, scores = self.read_outputs(targets, outputs)
        if scores.ndim > 1 and self.average == "micro":
            # A common class's scores are higher, whatever the row.
            return super()._pair_at_random(targets, outputs)
        if not self.is_precision:
            return 0.5
        totals = np.bincount(y, targets.weights, 2 if scores.ndim == 1 else scores.shape[1])
        shares = totals / totals.sum()
        return float(shares[POSITIVE] if scores.ndim == 1 else self.combine(shares, shares))

    def excess(self, targets: Targets, outputs: Floats, is_scored: Array) -> float:
        if not self.is_precision:
            return math.nan
        y, scores = (each[is_scored] for each in self.read_outputs(targets, outputs))
        parts = self.split(y, scores, np.empty(0, np.int32), None)
        excesses = np.array([no_information.excess_precision(*part[:2]) for part in parts])
        return float(
            excesses[0] if len(parts) == 1 else self.combine(excesses, np.bincount(y, None, len(parts)))
        )


class Determination(Score):
    """R². It is not a `SumsScore`, because its squares must be taken about a value amid the targets."""

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        weights = targets.weights
        return lambda counts: formulas.determination(y, predicted, weights * counts)
