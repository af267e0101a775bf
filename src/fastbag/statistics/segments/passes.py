"""The terms that serve all segments in one pass over the counts, and the choice of a term for a statistic."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Floats, Ints
from fastbag_kernels.drivers import segments as stages
from fastbag_kernels.statistics.segments import WIDTH, RankedSegments, SortedSegments

from ...metrics.ranking import sort_rows
from ...parallel.launch import interruptibly
from ..builtin.least_squares import LeastSquares
from ..builtin.metrics import RankingTerm
from ..builtin.moments import Moments, make_summands
from ..builtin.order import OrderStatistic
from ..builtin.statistic import BuiltIn
from ..data.samples import Arguments
from ..terms.pipeline import Pipeline
from ..terms.statistic import BoundTerms, Statistic
from ..terms.term import Term
from .each import bind_each_segment
from .fits import SegmentFits
from .term import SegmentMoments, SegmentTerm, SubunitSample, sum_the_others, transpose_counts

# In one pass, a ranking's jackknife reads every pair of a subunit and a row. Beyond this many in a mean segment, it is
# faster to bind each one alone.
MOST_PAIRS_TO_RANK = 2**21


def bind_by_segment(statistic: Statistic, arms: Sequence[Arguments]) -> list[BoundTerms]:
    """For each arm: terms that give each output for every segment in turn, and the shape of one segment's."""
    statistic, shape = statistic.for_parts(arms), None
    if isinstance(statistic, BuiltIn):
        if statistic.make_term is LeastSquares and all(map(SegmentFits.suits, arms)):
            fits = _bind_subunits(replace(statistic, make_term=SegmentFits), arms)
            return [(terms, found[:-1]) for terms, found in fits]
        bound = list(map(statistic.bind, arms))  # This checks all the data, and shows the kind of its terms.
        terms, shape = [term for of_arm, _ in bound for term in of_arm], bound[0][1]
        if all(type(term) is Moments for term in terms):
            return _convert(SegmentMoments, _bind_subunits(statistic, arms))
        if all(isinstance(term, OrderStatistic) and term.has_whole_weights for term in terms):
            return _convert(SegmentWindows, bound)
        if all(map(SegmentRankings.suits, terms)):
            return _convert(SegmentRankings, bound)
    return bind_each_segment(statistic, arms, shape)


def _bind_subunits(statistic: Statistic, arms: Sequence[Arguments]) -> list[BoundTerms]:
    by_subunit = functools.cache(SubunitSample)
    return [statistic.bind([(by_subunit(sample), column) for sample, column in arm]) for arm in arms]


def _convert(kind: Callable[[Any], Term], bound: list[BoundTerms]) -> list[BoundTerms]:
    return [(list(map(kind, terms)), shape) for terms, shape in bound]


class SegmentWindows(SegmentTerm):
    """From an order statistic of all the rows."""

    def __init__(self, term: OrderStatistic) -> None:
        self.sample = sample = SubunitSample(term.sample)
        self.proportion, self.is_trimmed, subunits = term.proportion, term.is_trimmed, sample.subunits
        self._count_units([sample])
        self.order = order = subunits.sort_by_segment(term.order)
        self.shape, self.width, self.item_ns = (subunits.n_segments,), subunits.n_segments, 0.2 * len(order)
        bounds = subunits.segment_of_row[order].searchsorted(
            np.arange(subunits.n_segments + 1, dtype=np.int32)
        )
        ends = np.append(0, sample.row_weights()[order].cumsum())
        first, totals = ends[bounds[:-1]], np.diff(ends[bounds])

        def find_position(levels: float | Floats) -> Ints:
            positions = ends.searchsorted(first + levels * totals, "right") - 1
            return np.maximum(np.minimum(positions, bounds[1:] - 1), bounds[:-1])

        q, n_units = self.proportion, np.maximum(self.sizes[sample.whole][1], 1)
        self.anchors = np.column_stack([find_position(level) for level in (q, 1 - q)[: len(term.anchors)]])
        starts = find_position(q - 3.5 * np.sqrt(q * (1 - q) / n_units) - 1 / n_units)
        is_below = np.zeros(subunits.n_rows)
        is_below[order] = np.arange(len(order)) < starts.repeat(np.diff(bounds))
        self.summands = make_summands(sample, [is_below], sample.weight)
        weights = np.ones(len(order)) if sample.weight is None else sample.weight[order]
        self.rows = SortedSegments(term.x[order], sample.whole.units.numbers[order], weights, bounds, starts)

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        sums, cuts = self._list_sums(pipeline, self.sample, self.summands), np.empty(WIDTH)
        job = stages.SegmentWindowsJob(*sums, self.rows, self.proportion, self.is_trimmed, cuts, interim)
        pipeline.add(stages.write_segment_windows, job)

    def leave_units_out(self) -> Floats:
        sample, subunits, rows = self.sample, self.sample.subunits, self.rows
        segments, positions = subunits.segment_of_row[self.order], np.arange(len(self.order))
        centres = rows.values.take(self.anchors.sum(axis=1) // 2, mode="clip") * self.is_trimmed
        values = rows.values - centres[segments] if self.is_trimmed else rows.values
        by_row = np.zeros((1 + 2 * self.is_trimmed, subunits.n_rows))
        for below, anchors in zip(by_row, self.anchors.T, strict=False):
            below[self.order] = positions < anchors[segments]
        if self.is_trimmed:
            by_row[2, self.order] = values * (by_row[1] - by_row[0])[self.order]
        sums = sum_the_others(sample, make_summands(sample, by_row, sample.weight))
        interim, numbers = np.concatenate([sums, sums[:1]]), subunits.numbers[self.order]
        anchors, ranked = self.anchors - rows.bounds[:-1, None], rows._replace(values=values, units=numbers)
        arguments = interim, ranked, self.proportion, anchors, sample.population[None], subunits.bounds
        interruptibly(partial(stages.leave_subunits_out_of_windows, *arguments), 50 * subunits.n_units)
        return interim[-1:] + centres[subunits.segment_of_subunit]


class SegmentRankings(SegmentTerm):
    """From the AUC or the average precision of all the rows."""

    @staticmethod
    def suits(term: Term) -> bool:
        if not isinstance(term, RankingTerm) or len(term.scores) != term.sample.units.n_rows:
            return False
        subunits = term.sample.subunits
        return bool((np.diff(subunits.bounds) * np.diff(subunits.row_bounds)).mean() <= MOST_PAIRS_TO_RANK)

    def __init__(self, term: RankingTerm) -> None:
        self.sample = sample = SubunitSample(term.sample)
        self._count_units([sample])
        subunits = sample.subunits
        self.shape, self.width = (subunits.n_segments,), subunits.n_segments
        self.item_ns = 0.4 * subunits.n_rows
        self.order = order = subunits.sort_by_segment(sort_rows(-term.scores)[0])
        scores, is_last, weights = term.scores[order], np.ones(len(order), bool), np.ones(len(order))
        is_last[:-1] = scores[1:] != scores[:-1]
        is_last[subunits.row_bounds - 1] = True
        if sample.weight is not None:  # A power of two keeps products in range, and rounds nothing.
            scales = sample.find_scale(sample.weight)[:, 0]
            weights = sample.weight[order] / scales.repeat(np.diff(subunits.row_bounds))
        units, positives = sample.whole.units.numbers[order], weights * term.is_positive[order]
        self.rows = RankedSegments(
            units, positives, weights - positives, is_last, subunits.row_bounds, term.is_precision
        )

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        job = stages.SegmentRankingsJob(transpose_counts(pipeline, self.sample), self.rows, interim)
        pipeline.add(stages.write_segment_rankings, job)

    def leave_units_out(self) -> Floats:
        subunits = self.sample.subunits
        sizes, n_rows = np.diff(subunits.bounds), np.diff(subunits.row_bounds)
        left_out = np.empty(subunits.n_units)
        places = subunits.numbers[self.order] - subunits.bounds[:-1].repeat(n_rows)
        rows, columns = self.rows._replace(units=places.astype(np.int32)), scratch(WIDTH * int(sizes.max()))
        arguments = left_out, rows, self.sample.population, subunits.bounds, columns
        interruptibly(
            partial(stages.leave_subunits_out_of_rankings, *arguments), 0.4 * (sizes * n_rows).sum()
        )
        return left_out[None]
