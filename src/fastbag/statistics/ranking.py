"""The area under the ROC curve, and average precision."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.drivers.stages import RankingJob, write_ranking_scores
from fastbag_kernels.statistics.ranking import RankedClass, Ranking

from .metrics import find_positives
from .moments import scaled
from .order import sort_rows
from .samples import Sample
from .terms import Pipeline, Term


class _RankingScore(Term):
    counts_hits: bool

    def __init__(self, sample: Sample, is_positive: Array, scores: Floats) -> None:
        self.sample, self.samples, self.item_ns = sample, [sample.whole], 1.5 * len(scores)
        weight = None if sample.weight is None else scaled(sample, sample.weight)[1]
        classes, keys = [], []
        for rows in np.flatnonzero(is_positive), np.flatnonzero(~is_positive):
            order, ordered = sort_rows(-scores[rows])
            weights = np.ones(len(rows)) if weight is None else weight[rows[order]]
            classes.append(RankedClass(sample.units.numbers[rows[order]], weights))
            keys.append(ordered)
        self.ranking = Ranking(
            classes[0],
            classes[1],
            keys[1].searchsorted(keys[0], "left").astype(np.int32),
            keys[1].searchsorted(keys[0], "right").astype(np.int32),
            keys[0].searchsorted(keys[0], "right").astype(np.int32),
        )

    def add_stages(self, pipeline: Pipeline, raw: Floats) -> None:
        false = np.empty(len(self.ranking.negatives.units) + 1)
        true = np.empty(len(self.ranking.positives.units) + 1 if self.counts_hits else 0)
        pipeline.add(
            write_ranking_scores, RankingJob(pipeline.tile(self.sample), self.ranking, false, true, raw)
        )


class AveragePrecision(_RankingScore):
    counts_hits = True

    def __init__(self, sample: Sample, y: Array, scores: Floats) -> None:
        super().__init__(sample, find_positives("average_precision", y), scores)


class Auc(_RankingScore):
    counts_hits = False

    def __init__(self, sample: Sample, y: Array, scores: Floats) -> None:
        super().__init__(sample, find_positives("auc", y), scores)

    def leave_units_out(self) -> Floats:
        """Take the pairs that a unit is part of out of the pairs in the wrong order, ties being half."""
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
