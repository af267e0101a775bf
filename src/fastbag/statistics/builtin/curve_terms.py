"""A classifier's curves as terms, with the least width that an interval for each point may have.

Every point is a share of some rows. Where all of those agree, so does every resample, although the true share may
differ. And no resample has a threshold beyond the data's most extreme score. So an end is never taken inside
Wilson's (1927) for that many rows, nor inside what a threshold beyond the scores could give.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics import curves as kernels
from fastbag_kernels.statistics.normal import normal_quantile
from fastbag_kernels.statistics.ranking import RankedClass

from ...metrics.labels import check_probabilities
from ...metrics.ranking import sort_rows
from ..data.samples import Sample, find_scale
from ..terms.pipeline import Pipeline
from ..terms.term import Term
from .moments import scale_weights


class CurvePoint(NamedTuple):
    """One output of a curve. Numbers of rows are Kish's effective ones."""

    curve: str  # Its name.
    x: float
    height: float
    n_rows: float  # Of which the height is a share.
    n_positive: float
    n_negative: float
    prevalence: float

    def innermost_end(self, level: float) -> float:
        """The end at `level` may not be nearer to the estimate than this."""
        x, tail, is_low = self.x, min(level, 1 - level), level < 0.5
        if self.curve == Roc.name:
            if x == 1 or (level > 0.5 and x**self.n_negative > tail):
                return 1.0
            if is_low and (1 - x) ** self.n_negative > tail:
                return 0.0
        elif self.curve == PrecisionRecall.name:
            if (1 - x) ** self.n_positive > tail:
                return float(level > 0.5)
            if is_low and x**self.n_positive > tail:
                return wilson_end(min(self.height, self.prevalence), self.n_positive / self.prevalence, level)
        return wilson_end(self.height, self.n_rows, level)


class Curve(Term):
    """The height of a curve at each point of `grid`. `n_above` is the number of rows above each threshold."""

    kind: int
    name: str
    axes: tuple[str, str]  # What the grid and the heights are.

    def __init__(self, sample: Sample, is_positive: Array, scores: Floats) -> None:
        self.sample, self.samples = sample, [sample.whole]
        order, negated = sort_rows(-scores, sample.n_jobs)
        if sample.weight is not None:
            order, negated = order[sample.weight[order] > 0], negated[sample.weight[order] > 0]
        self.order, self.scores, self.is_positive = order, -negated, is_positive[order]

    def _prepare(self, grid: Floats, n_above: Array) -> None:
        sample, self.grid, self.n_above = self.sample, grid, n_above
        self.shape, self.width, self.item_ns = grid.shape, len(grid), 1.5 * len(self.order) + 20 * len(grid)
        weight = scale_weights(sample)
        self.output_names, self.classes = [float(f"{x:.6g}") for x in grid.tolist()], []
        for is_member in self.is_positive, ~self.is_positive:
            rows = self.order[is_member]
            n_members = np.append(0, is_member.cumsum())[n_above].astype(np.int32)
            self.classes.append((RankedClass(sample.units.numbers[rows], weight[rows]), n_members))

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        true, false = (kernels.Tally(rows, n, np.empty(len(rows.units) + 1)) for rows, n in self.classes)
        job = kernels.CurveJob(pipeline.tile(self.sample), self.kind, true, false, self.grid, interim)
        pipeline.add(kernels.write_curves, job)

    def finish(self, interim: Array) -> Array:
        return np.minimum(interim, 1)

    @functools.cached_property
    def _weights(self) -> tuple[Floats, Floats]:
        """For each sorted row: the total of its observations' weights, and of their squares."""
        given, frequency = self.sample.sample_weight, self.sample.units.frequency
        weight = np.ones(len(self.order)) if given is None else given[self.order] / find_scale(given)
        total = weight if frequency is None else weight * frequency[self.order]
        return total, total * weight

    def _count_rows(self, rows: Array) -> float:
        """Kish's effective number of them."""
        total, squares = self._weights
        return float(total[rows].sum() ** 2 / squares[rows].sum())

    def _count_at_points(self, heights: Floats, n_positive: float) -> Floats:
        """The number of rows of which each height is a share."""
        raise NotImplementedError

    def list_points(self) -> list[CurvePoint]:
        heights = self.estimate()
        n_positive, n_negative = self._count_rows(self.is_positive), self._count_rows(~self.is_positive)
        prevalence = float(np.average(self.is_positive, weights=self._weights[0]))
        points = np.column_stack([self.grid, heights, self._count_at_points(heights, n_positive)]).tolist()
        return [CurvePoint(self.name, x, y, n, n_positive, n_negative, prevalence) for x, y, n in points]


class _ThresholdCurve(Curve):
    def __init__(self, sample: Sample, is_positive: Array, scores: Floats, *, grid: Floats) -> None:
        super().__init__(sample, is_positive, scores)
        self._prepare(grid, np.flatnonzero(np.r_[True, self.scores[1:] != self.scores[:-1], True]))


class Roc(_ThresholdCurve):
    kind, name, axes = kernels.ROC, "roc_curve", ("false positive rate", "true positive rate")

    def _count_at_points(self, heights: Floats, n_positive: float) -> Floats:
        return np.full(len(heights), n_positive)


class PrecisionRecall(_ThresholdCurve):
    kind, name, axes = kernels.PRECISION_RECALL, "precision_recall_curve", ("recall", "precision")

    def _count_at_points(self, heights: Floats, n_positive: float) -> Floats:
        return np.maximum(self.grid * n_positive, 1) / heights


class CalibrationCurve(Curve):
    """Its grid is the mean prediction in each bin that has rows. A bin includes its upper edge."""

    kind, name, axes = kernels.CALIBRATION, "calibration_curve", ("predicted probability", "observed rate")

    def __init__(
        self, sample: Sample, is_positive: Array, scores: Floats, *, n_bins: int, strategy: str
    ) -> None:
        check_probabilities(self.name, scores)
        super().__init__(sample, is_positive, scores)
        rising, weights = self.scores[::-1], self._weights[0][::-1]
        edges = np.linspace(0, 1, n_bins + 1)[1:-1]
        if strategy == "quantile":
            through = weights.cumsum()
            edges = rising[through.searchsorted(edges * through[-1] * (1 - kernels.ROUNDING))]
        bounds = np.unique(np.r_[0, rising.searchsorted(edges, "right"), len(rising)])
        total, predicted, squares = (
            np.add.reduceat(each, bounds[:-1]) for each in (weights, weights * rising, self._weights[1][::-1])
        )
        self.n_rows = total**2 / squares
        self._prepare(predicted / total, len(rising) - bounds[::-1])

    def _count_at_points(self, heights: Floats, n_positive: float) -> Floats:
        return self.n_rows


CURVES = {curve.name: curve for curve in (Roc, PrecisionRecall, CalibrationCurve)}


def wilson_end(share: float, n: float, level: float) -> float:
    z = normal_quantile(level)
    end = (n * share + z * z / 2 + z * math.sqrt(n * share * (1 - share) + z * z / 4)) / (n + z * z)
    return min(max(end, 0.0), 1.0)
