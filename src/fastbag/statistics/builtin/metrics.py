"""The registry's metrics as statistics. There is a case for each class of metric, and none for any one metric."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s
from fastbag_kernels.drivers.metrics import ScatterJob, write_scattered_sums
from fastbag_kernels.drivers.stages import write_ranking_scores
from fastbag_kernels.statistics.ranking import RankedClass
from fastbag_kernels.statistics.sums import sum_the_others

from ...inputs.labels import levels_of, list_labels
from ...inputs.rows import read_only
from ...metrics.confusion import ClassScore, ConfusionScore, TableSums
from ...metrics.labels import (
    are_flags,
    are_probabilities,
    check_direction,
    check_overlap,
    find_classes,
    match_columns,
)
from ...metrics.logistic import CLIPPED, Calibration, count_clipped
from ...metrics.losses import RANKS, CompiledLoss, Loss, Metric
from ...metrics.ranking import rank_rows, ranking_job
from ...metrics.scorers import Scorer
from ...metrics.scores import Determination, MeanScore, RankingScore, SumsScore
from ...metrics.targets import Targets
from ..data.columns import DataColumn
from ..data.missing import in_any_series
from ..data.samples import Arguments, Sample, find_scale
from ..functions.statistic import PythonStatistic
from ..terms.pipeline import Pipeline
from ..terms.statistic import BoundTerms
from ..terms.term import Term
from . import moments
from .logistic import LogisticTerm
from .statistic import BuiltIn, spans_flags

# Up to these sizes, a confusion table's sums are dense summands, which have an exact jackknife and a gradient.
FEW_SUMS, MOST_DENSE_SUMS, MOST_DENSE_VALUES = 12, 96, 2**22


@dataclass(frozen=True, repr=False, kw_only=True)
class MetricStatistic(BuiltIn):
    """A metric of `(y_true, y_pred)`."""

    metric: Metric
    # If it stands for one of scikit-learn's functions: that function, which gets any data that the metric cannot.
    fallback: PythonStatistic | None = None
    scorer: Scorer | None = None  # What that function says of its own positive class.
    is_for_parts: bool = False  # Whether it will be bound to arms or segments, which may lack classes.

    @classmethod
    def of(cls, name: str, metric: Metric, **fields: Any) -> "MetricStatistic":
        n_labels = 1 if metric.is_soft else 2 * metric.for_classes
        options = {key: getattr(metric, key) for key in ("pos_label", "average", "threshold", "quantile")}
        fields["recipe"] = "metric", {"name": metric.name.removesuffix(metric.suffix), **options}
        metric = replace(metric, name=name)
        make_term = partial(metric_term, metric)
        fields |= {"metric": metric, "takes_ranks": metric.responses == RANKS}
        return cls(name, make_term, 2, n_labels, metric.limits, **fields)

    def _with_metric(self, **changes: Any) -> Self:
        assert isinstance(self.make_term, partial)
        metric = replace(self.metric, **changes)
        make_term = partial(self.make_term.func, metric, **self.make_term.keywords)
        return replace(self, make_term=make_term, metric=metric)

    def _check_whole(self, arguments: Arguments) -> None:
        """The checks that a segment or a chunk has too few rows for."""
        if len(arguments) != 2 or self.is_for_parts or arguments[0][0].is_chunk:
            return
        y, predicted = (column.values for _, column in arguments)
        if self.n_labels == 2 and y.ndim == 1:
            for series in predicted.reshape(-1, len(y)):
                check_overlap(self.name, y, series)
        elif self.metric.is_soft and self.metric.pos_label is None and self.scorer is None:
            self._check_direction(arguments[0][0], *(column for _, column in arguments))

    def _check_direction(self, sample: Sample, y: DataColumn, scores: DataColumn) -> None:
        if levels_of(y.values) is None or y.values.ndim > 1 or scores.values.dtype.kind != "f":
            return
        counts = sample.complete_rows() * (1 if sample.units.frequency is None else sample.units.frequency)
        if counts.any() and not self._has_a_score_for_each_class(y, scores):
            check_direction(self.name, y.values, scores.values, counts, self.metric.threshold)

    def is_on_labels(self, columns: list[DataColumn]) -> bool:
        """Whether all that it reads of each row is the cell of the confusion table."""
        is_hard = self.metric.for_classes and (not self.metric.is_soft or self.metric.threshold is not None)
        return is_hard and len(columns) % 2 == 0 and not self._falls_back(columns[:2])

    def _falls_back(self, columns: list[DataColumn]) -> bool:
        if self.fallback is None or len(columns) != 2 or columns[0].values.ndim > 1:
            return self.fallback is not None
        scores = columns[1].values
        if scores.ndim == 1:
            return False
        lacks_average = isinstance(self.metric, RankingScore) and self.metric.is_binary and len(scores) > 2
        return lacks_average or not (self.metric.is_soft and are_probabilities(scores))

    def is_by_series(self, columns: list[DataColumn]) -> bool:
        return self.fallback is None and super().is_by_series(columns)

    def for_parts(self, arms: Sequence[Arguments]) -> Self:
        for arm in arms:
            self._check_whole(arm)
        return replace(self._for_classes(arms), is_for_parts=True)

    def _for_classes(self, arms: Sequence[Arguments]) -> Self:
        """With the positive class, and the class of each column of scores, which one arm or segment may not show."""
        first = [column for _, column in arms[0]]
        if len(first) != 2 or self._falls_back(first) or not (self.metric.is_binary or self.metric.is_soft):
            return self
        classes = find_classes([column.values for arm in arms for _, column in arm[: self.n_labels]])
        positive = self._choose_positive(classes) if self.metric.pos_label is None else self.metric.pos_label
        return self._with_metric(pos_label=positive, columns=self._name_columns(classes, *first))

    def name_positive(self, columns: list[DataColumn]) -> Hashable:
        """The positive class, if a reader of the figure needs to be told it."""
        if self.metric.pos_label is not None:
            return None if self.name.endswith(self.metric.suffix) else self.metric.pos_label
        if len(columns) != 2 or not (self.metric.is_binary or self.metric.is_soft):
            return None
        if spans_flags(columns[0].values) or self._falls_back(columns):
            return None
        return self._choose_positive(find_classes([column.values for column in columns[: self.n_labels]]))

    def _choose_positive(self, classes: Array) -> Hashable:
        """None if there are not two classes, or if they are flags."""
        if len(classes) != 2 or are_flags(classes):
            return None
        positive = None if self.scorer is None else self.scorer.find_own_positive(classes)
        return self.metric.find_positive(classes) if positive is None else positive

    def _name_columns(self, classes: Array, y: DataColumn, scores: DataColumn) -> tuple[Hashable, ...] | None:
        """A frame whose columns are named after the classes is read by those names, except by scikit-learn."""
        if not self._has_a_score_for_each_class(y, scores):
            return None
        named = match_columns(classes, scores.series_names) if self.scorer is None else None
        if named is None and len(classes) == len(scores.values):
            named = list_labels(classes)
        return None if named is None else tuple(named)

    def _has_a_score_for_each_class(self, y: DataColumn, scores: DataColumn) -> bool:
        """Otherwise the columns of the scores are those of several models."""
        if not (self.metric.is_soft and y.values.ndim == 1 and scores.values.ndim == 2):
            return False
        if self.metric.columns is not None or are_probabilities(scores.values):
            return True
        return not self.metric.is_binary and len(find_classes([y.values])) > 2

    def _convert(self, columns: list[DataColumn]) -> list[Array]:
        """A score meets a threshold in its own precision, as in NumPy."""
        arrays, scores = super()._convert(columns), columns[-1].values
        return (
            [arrays[0], scores] if self.metric.threshold is not None and scores.dtype.kind == "f" else arrays
        )

    def bind(self, arguments: Arguments) -> BoundTerms:
        columns = [column for _, column in arguments]
        if self.fallback is not None and self._falls_back(columns):
            return self.fallback.bind(arguments)
        if len(columns) != 2:
            return super().bind(arguments)
        has_matrix = columns[0].values.ndim < columns[1].values.ndim
        if not self.is_for_parts and (self.scorer is not None or has_matrix):
            return MetricStatistic.bind(self.for_parts([arguments]), arguments)
        self._check_whole(arguments)
        if not self._has_a_score_for_each_class(*columns):
            return super().bind(arguments)
        sample, (y, scores) = arguments[0][0], columns
        if sample.missing is not None:
            gaps = in_any_series(sample.missing)
            sample = sample.without(gaps)
            scores = scores._replace(values=np.where(gaps, 1 / len(scores.values), scores.values))
        term = self.make_term(sample, *self._convert([y, scores]))
        return [term], term.shape


def metric_term(metric: Metric, sample: Sample, y: Array, predicted: Array) -> Term:
    y, predicted = metric.read_arrays(y, predicted)
    if isinstance(metric, CompiledLoss) and predicted.ndim > 1:
        targets = Targets(read_only(y.astype(float)), np.arange(predicted.shape[1]), None)
        return moments.mean(sample, metric.of_rows(targets, predicted), metric.counts_mistakes)
    if isinstance(metric, Loss | MeanScore):
        return moments.mean(sample, metric.formula(y, predicted), metric.counts_mistakes)
    if isinstance(metric, SumsScore):
        return moments.of_sums(metric.combine, sample, *metric.formula(y, predicted))
    if isinstance(metric, ClassScore) and metric.average is None:
        return moments.ratio(sample, *metric.parts_by_row(y, predicted), metric.divide)
    if isinstance(metric, ConfusionScore):
        return _confusion_term(metric, sample, y, predicted)
    if isinstance(metric, RankingScore):
        rankings = metric.split(y, predicted, sample.units.numbers, sample.weight)
        parts = [RankingTerm(sample, *each, metric.is_precision) for each in rankings]
        return parts[0] if len(parts) == 1 else _AverageTerm(metric, sample, y, parts)
    if isinstance(metric, Calibration):
        if n_clipped := count_clipped(y, predicted):
            warnings.warn(f"{n_clipped:,} of the rows {CLIPPED}", RuntimeWarning, stacklevel=2)
        return LogisticTerm(sample, metric.model(y, predicted))
    assert isinstance(metric, Determination)
    return moments.determination(sample, y, predicted)


def _confusion_term(metric: ConfusionScore, sample: Sample, y: Array, predicted: Array) -> Term:
    layout = TableSums.of(y, predicted)
    if sample.is_chunk and len(layout.is_real) > 2:
        raise ValueError(
            f'"{metric.name}" takes only two classes when data is a Dask array. Pass data.compute()'
        )
    rows, lines = layout.list_entries(y, predicted)
    formula = partial(_of_table, metric, layout, 1.0 if sample.weight is None else find_scale(sample.weight))
    if layout.n_sums > FEW_SUMS and (
        layout.n_sums > MOST_DENSE_SUMS or layout.n_sums * len(y) > MOST_DENSE_VALUES
    ):
        return _ScatteredSums(sample, rows, lines, layout.n_sums, formula)
    by_row = np.zeros((layout.n_sums, len(y)), bool)
    by_row[lines, rows] = True
    return moments.of_sums(partial(_of_rows, formula), sample, *by_row)


def _of_table(metric: ConfusionScore, layout: TableSums, unit: float, sums: Array) -> Array:
    """A power of two as the `unit` keeps products in range, and rounds nothing."""
    return metric.of_table(layout.table(sums if unit == 1 else sums / unit))


def _of_rows(formula: moments.Formula, *sums: Array) -> Array:
    return formula(np.array(sums))


class _ScatteredSums(Term):
    """`formula` of a matrix of sums to which few rows add: each of `rows` adds its weight to its entry of `lines`."""

    def __init__(
        self, sample: Sample, rows: Array, lines: Array, n_lines: int, formula: moments.Formula
    ) -> None:
        self.formula = formula
        self.sample, self.samples, self.width = sample, [sample.whole], n_lines
        keys, places = np.unique(sample.units.numbers[rows] * np.int64(n_lines) + lines, return_inverse=True)
        self.units, self.lines = (each.astype(np.int32) for each in np.divmod(keys, n_lines))
        weights = None if sample.weight is None else sample.weight[rows]
        self.weights = np.bincount(places, weights).astype(float)
        self.item_ns = len(keys) + 20.0 * n_lines

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        job = ScatterJob(
            pipeline.tile(self.sample), self.units, self.lines, self.weights, np.empty(self.width), interim
        )
        pipeline.add(write_scattered_sums, job)

    def finish(self, interim: Array) -> Array:
        return self.formula(interim)[None]

    def leave_units_out(self) -> Floats | None:
        population = self.sample.population
        if self.width * len(population) > MOST_DENSE_VALUES:
            return None
        summands, others = np.zeros((2, self.width, len(population)))
        summands[self.lines, self.units] = self.weights
        sum_the_others(others, summands, population)
        return self.finish(others)


class _AverageTerm(_ScatteredSums):
    """Its interim values are each class's weight, and then each one's score against the rest."""

    def __init__(self, metric: RankingScore, sample: Sample, y: Array, parts: list["RankingTerm"]) -> None:
        super().__init__(sample, np.arange(len(y)), y, 2 * len(parts), partial(_average, metric))
        self.parts, self.item_ns = parts, self.item_ns + sum(part.item_ns for part in parts)

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        super().add_stages(pipeline, interim)
        for line, part in enumerate(self.parts, len(self.parts)):
            part.add_stages(pipeline, interim[line : line + 1])

    def leave_units_out(self) -> None:
        """The scores are not sums."""


def _average(metric: RankingScore, interim: Array) -> Array:
    totals, scores = np.split(interim, 2)
    return metric.combine(scores, totals)


class RankingTerm(Term):
    def __init__(
        self,
        sample: Sample,
        is_positive: Array,
        scores: Floats,
        units: Int32s,
        weights: Floats | None,
        is_precision: bool,
    ) -> None:
        self.sample, self.samples, self.item_ns = sample, [sample.whole], 1.5 * len(scores)
        self.ranking = rank_rows(is_positive, scores, units, weights, sample.n_jobs)
        self.is_positive, self.scores, self.is_precision = is_positive, scores, is_precision

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        job = ranking_job(self.ranking, self.is_precision, pipeline.tile(self.sample), interim)
        pipeline.add(write_ranking_scores, job)

    def leave_units_out(self) -> Floats | None:
        """For the AUC, take a unit's pairs out of those in the wrong order, ties being half."""
        if self.is_precision:
            return None
        positives, negatives, above, through, _ = self.ranking
        population, n_negatives = self.sample.population, len(negatives.units)
        true, false = (rows.weights * population[rows.units] for rows in (positives, negatives))

        def by_copy(rows: RankedClass, values: Array) -> Array:
            by_unit = np.bincount(rows.units, values, len(population))
            return by_unit if self.sample.units.copies is None else by_unit / population

        of_positives = true * _mean_weight_before(false, above, through)
        arrivals = np.bincount(above, true, n_negatives + 1) + np.bincount(through, true, n_negatives + 1)
        of_negatives = false * (true.sum() - arrivals.cumsum()[:-1] / 2)
        wrong = of_positives.sum() - by_copy(positives, of_positives) - by_copy(negatives, of_negatives)
        if len(true) + len(false) > len(population):  # Pairs within a unit have been taken out twice.
            keys = negatives.units * np.int64(n_negatives + 1) + np.arange(n_negatives)
            order, starts = keys.argsort(), positives.units * np.int64(n_negatives + 1)
            first, *ends = (keys[order].searchsorted(starts + offsets) for offsets in (0, above, through))
            before_group = _mean_weight_before(false[order], first, first)
            within = _mean_weight_before(false[order], *ends) - before_group
            wrong += by_copy(positives, true * within)
        n_true, n_false = by_copy(positives, true), by_copy(negatives, false)
        n_pairs = ((n_true * population).sum() - n_true) * ((n_false * population).sum() - n_false)
        return 1 - wrong[None] / n_pairs


def _mean_weight_before(weights: Floats, one_end: Array, other_end: Array) -> Floats:
    cumulative = np.zeros(len(weights) + 1)
    weights.cumsum(out=cumulative[1:])
    return (cumulative[one_end] + cumulative[other_end]) / 2
