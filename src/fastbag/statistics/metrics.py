"""The registry's metrics as terms. There is a case for each class of metric, and none for any one metric."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.drivers.stages import write_ranking_scores
from fastbag_kernels.statistics.ranking import RankedClass

from ..metrics.losses import Loss, Metric
from ..metrics.ranking import rank_rows, ranking_job
from ..metrics.scores import Determination, MeanScore, RankingScore, SumsScore
from . import moments
from .samples import Sample
from .terms import Pipeline, Term


def metric_term(metric: Metric, sample: Sample, y: Array, predicted: Array) -> Term:
    y, predicted = metric.read_arrays(y, predicted)
    if isinstance(metric, Loss | MeanScore):
        return moments.mean(sample, metric.formula(y, predicted))
    if isinstance(metric, SumsScore):
        return moments.of_sums(metric.combine, sample, *metric.formula(y, predicted))
    if isinstance(metric, RankingScore):
        return _RankingTerm(sample, y, predicted, metric.is_precision)
    assert isinstance(metric, Determination)
    return moments.determination(sample, y, predicted)


class _RankingTerm(Term):
    def __init__(self, sample: Sample, is_positive: Array, scores: Floats, is_precision: bool) -> None:
        self.sample, self.samples, self.item_ns = sample, [sample.whole], 1.5 * len(scores)
        self.ranking = rank_rows(is_positive, scores, sample.units.numbers, sample.weight)
        self.is_precision = is_precision

    def add_stages(self, pipeline: Pipeline, raw: Floats) -> None:
        job = ranking_job(self.ranking, self.is_precision, pipeline.tile(self.sample), raw)
        pipeline.add(write_ranking_scores, job)

    def leave_units_out(self) -> Floats | None:
        """For the AUC, take a unit's pairs out of those in the wrong order, ties being half."""
        if self.is_precision:
            return None
        positives, negatives, above, through, _ = self.ranking
        population, n_negatives = self.sample.population, len(negatives.units)
        true, false = (rows.weights * population[rows.units] for rows in (positives, negatives))

        def by_copy(rows: RankedClass, values: Array) -> Array:
            return np.bincount(rows.units, values, len(population)) / population

        of_positives = true * _mean_weight_before(false, above, through)
        arrivals = sum(np.bincount(ends, true, n_negatives + 1) for ends in (above, through))
        of_negatives = false * (true.sum() - np.cumsum(arrivals)[:-1] / 2)
        wrong = of_positives.sum() - by_copy(positives, of_positives) - by_copy(negatives, of_negatives)
        if self.sample.design.groups is not None:  # Pairs within a group have been taken out twice.
            keys = negatives.units * np.int64(n_negatives + 1) + np.arange(n_negatives)
            order, starts = keys.argsort(), positives.units * np.int64(n_negatives + 1)
            first, *ends = (keys[order].searchsorted(starts + offsets) for offsets in (0, above, through))
            before_group = _mean_weight_before(false[order], first, first)
            within = _mean_weight_before(false[order], *ends) - before_group
            wrong += by_copy(positives, true * within)
        n_true, n_false = by_copy(positives, true), by_copy(negatives, false)
        return 1 - wrong[None] / (
            ((n_true * population).sum() - n_true) * ((n_false * population).sum() - n_false)
        )


def _mean_weight_before(weights: Floats, one_end: Array, other_end: Array) -> Floats:
    cumulative = np.concatenate([[0], weights.cumsum()])
    return (cumulative[one_end] + cumulative[other_end]) / 2
