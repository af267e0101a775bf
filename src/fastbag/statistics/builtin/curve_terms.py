"""A classifier's curves as terms, with the least width that an interval for each point may have.

Every point is a share of some rows. Where all of those agree, so does every resample, although the true share may
differ. And no resample has a threshold beyond the data's most extreme score. So an end is never taken inside
Wilson's (1927) for that many rows, nor inside what a threshold beyond the scores could give.
"""

import functools
import math

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics import curves as kernels
from fastbag_kernels.statistics.normal import normal_quantile
from fastbag_kernels.statistics.ranking import RankedClass

from ...metrics.labels import check_probabilities
from ...metrics.ranking import sort_rows
from ..data.samples import Sample
from ..terms.term import Pipeline, Term
from .moments import find_scale, scale_weights


class Curve(Term):
    """The height of a curve at each point of `grid`. `n_above` is the number of rows above each threshold."""

    kind: int
    name: str
    axes: tuple[str, str]  # What the grid and the heights are.

    def __init__(self, sample: Sample, is_positive: Array, scores: Floats) -> None:
        self.sample, self.samples = sample, [sample.whole]
        order, negated = sort_rows(-scores)
        if sample.weight is not None:
            order, negated = order[sample.weight[order] > 0], negated[sample.weight[order] > 0]
        self.order, self.scores, self.is_positive = order, -negated, is_positive[order]

    def _prepare(self, grid: Floats, n_above: Array) -> None:
        sample, self.grid, self.n_above = self.sample, grid, n_above
        self.shape, self.width, self.item_ns = grid.shape, len(grid), 1.5 * len(self.order) + 20 * len(grid)
        weight = scale_weights(sample)
        self.output_names, self.classes = [float(f"{x:.6g}") for x in grid.tolist()], []
        for is_member in self.is_positive, ~self.is_positive:
            rows, n_members = (
                self.order[is_member],
                np.append(0, is_member.cumsum())[n_above].astype(np.int32),
            )
            self.classes.append((RankedClass(sample.units.numbers[rows], weight[rows]), n_members))

    def add_stages(self, pipeline: Pipeline, raw: Floats) -> None:
        true, false = (kernels.Tally(rows, n, np.empty(len(rows.units) + 1)) for rows, n in self.classes)
        job = kernels.CurveJob(pipeline.tile(self.sample), self.kind, true, false, self.grid, raw)
        pipeline.add(kernels.write_curves, job)

    def finish(self, raw: Array) -> Array:
        return np.minimum(raw, 1)

    @functools.cached_property
    def heights(self) -> Floats:
        return self.estimate()

    @functools.cached_property
    def _weights(self) -> tuple[Floats, Floats]:
        """For each sorted row: the total of its observations' weights, and of their squares."""
        own, frequency = self.sample.sample_weight, self.sample.units.frequency
        weight = np.ones(len(self.order)) if own is None else own[self.order] / find_scale(own)
        total = weight if frequency is None else weight * frequency[self.order]
        return total, total * weight

    @functools.cached_property
    def prevalence(self) -> float:
        return float(np.average(self.is_positive, weights=self._weights[0]))

    def _count_rows(self, rows: Array) -> float:
        """Kish's effective number of them."""
        total, squares = self._weights
        return float(total[rows].sum() ** 2 / squares[rows].sum())

    def count_at(self, point: int) -> float:
        """The number of rows of which the height at `point` is a share."""
        raise NotImplementedError

    def innermost_end(self, point: int, level: float) -> float:
        """The end at `level` may not be nearer to the estimate than this."""
        return wilson_end(self.heights.item(point), self.count_at(point), level)


class _ThresholdCurve(Curve):
    def __init__(self, sample: Sample, is_positive: Array, scores: Floats, *, grid: Floats) -> None:
        super().__init__(sample, is_positive, scores)
        self._prepare(grid, np.flatnonzero(np.r_[True, self.scores[1:] != self.scores[:-1], True]))

    @functools.cached_property
    def n_true(self) -> float:
        return self._count_rows(self.is_positive)


class Roc(_ThresholdCurve):
    kind, name, axes = kernels.ROC, "roc_curve", ("false positive rate", "true positive rate")

    @functools.cached_property
    def n_false(self) -> float:
        return self._count_rows(~self.is_positive)

    def count_at(self, point: int) -> float:
        return self.n_true

    def innermost_end(self, point: int, level: float) -> float:
        if (rate := self.grid.item(point)) == 1:
            return 1.0
        if level < 0.5 and (1 - rate) ** self.n_false > level:
            return 0.0
        if level > 0.5 and rate**self.n_false > 1 - level:
            return 1.0
        return super().innermost_end(point, level)


class PrecisionRecall(_ThresholdCurve):
    kind, name, axes = kernels.PRECISION_RECALL, "precision_recall_curve", ("recall", "precision")

    def count_at(self, point: int) -> float:
        return max(self.grid.item(point) * self.n_true, 1) / self.heights.item(point)

    def innermost_end(self, point: int, level: float) -> float:
        recall, precision, tail = self.grid.item(point), self.heights.item(point), min(level, 1 - level)
        if (1 - recall) ** self.n_true > tail:
            return float(level > 0.5)
        if level < 0.5 and recall**self.n_true > tail:
            return wilson_end(min(precision, self.prevalence), self.n_true / self.prevalence, level)
        return super().innermost_end(point, level)


class Calibration(Curve):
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

    def count_at(self, point: int) -> float:
        return self.n_rows.item(point)


def wilson_end(share: float, n: float, level: float) -> float:
    z = normal_quantile(level)
    end = (n * share + z * z / 2 + z * math.sqrt(n * share * (1 - share) + z * z / 4)) / (n + z * z)
    return min(max(end, 0.0), 1.0)
