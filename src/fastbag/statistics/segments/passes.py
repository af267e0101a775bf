"""The terms that serve all segments in one pass over the counts, and the choice of a term for a statistic."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.drivers import segments as stages
from fastbag_kernels.statistics.segments import WIDTH, RankedSegments, SegmentSolver, SortedSegments

from ...metrics.ranking import sort_rows
from ...parallel.launch import interruptibly
from ...sampling.schemes import Wild
from ..builtin.basis import sum_products_by_segment
from ..builtin.least_squares import MOST_PRODUCTS, LeastSquares, Regressors
from ..builtin.metrics import RankingTerm
from ..builtin.moments import Moments, find_scale, make_features
from ..builtin.order import OrderStatistic
from ..builtin.statistic import BuiltIn
from ..data.samples import Arguments, Sample
from ..terms.statistic import BoundTerms, Statistic
from ..terms.term import MANY_FEATURES, Pipeline, Term
from .each import MOST_BLOCKS, EachSegment, SegmentTerm, take_segment

VALUES_IN_CACHE = 2**13
# Beyond these, in a mean segment, it is faster to bind each one alone. In one pass, a ranking's jackknife reads every
# pair of a cell and a row, and many sums lose the blocked matrix product.
MOST_PAIRS_TO_RANK, MOST_PRODUCTS_TO_FIT = 2**21, 2**15


def bind_by_segment(statistic: Statistic, arms: Sequence[Arguments]) -> list[BoundTerms]:
    """For each arm: terms that give each output for every segment in turn, and the shape of one segment's."""
    shape = None
    if isinstance(statistic, BuiltIn):
        if statistic.make_term is LeastSquares and all(map(SegmentFits.suits, arms)):
            fits = _bind_cells(replace(statistic, make_term=SegmentFits), arms)
            return [(own, found[:-1]) for own, found in fits]
        bound = list(map(statistic.bind, arms))  # This checks all the data, and shows the kind of its terms.
        terms, shape = [term for own, _ in bound for term in own], bound[0][1]
        if all(type(term) is Moments for term in terms):
            return _convert(SegmentSums, _bind_cells(statistic, arms))
        if all(isinstance(term, OrderStatistic) and term.has_whole_weights for term in terms):
            return _convert(SegmentWindows, bound)
        if all(map(SegmentRankings.suits, terms)):
            return _convert(SegmentRankings, bound)
    take = functools.cache(take_segment)  # Paired arms share their samples.
    each = [EachSegment(statistic, arm, take, shape) for arm in arms]
    return [([term], term.shape[:-1]) for term in each]


def _bind_cells(statistic: Statistic, arms: Sequence[Arguments]) -> list[BoundTerms]:
    by_cell = functools.cache(Sample.by_cell)
    return [statistic.bind([(by_cell(sample), column) for sample, column in arm]) for arm in arms]


def _convert(kind: Callable[[Any], Term], bound: list[BoundTerms]) -> list[BoundTerms]:
    return [(list(map(kind, terms)), shape) for terms, shape in bound]


def _sum_the_others(sample: Sample, features: Floats) -> Floats:
    others = np.empty((len(features), sample.cells.n_units))
    arguments = others, features, sample.population, sample.cells.bounds
    interruptibly(partial(stages.sum_the_others_by_segment, *arguments), 10 * others.size)
    return others


class SegmentSums(SegmentTerm):
    """From a term whose features are those of cells, and whose constants have a row for each segment."""

    def __init__(self, term: Moments) -> None:
        self.term, self.cells = term, term.sample.cells
        self._count_units([term.sample])
        self.shape, self.width = (self.cells.n_segments,), len(term.features) * self.cells.n_segments
        self.item_ns = 0.1 * term.features.size + 2 * self.width

    def add_stages(self, pipeline: Pipeline, raw: Floats) -> None:
        cells, columns = self.cells, pipeline.columns(self.samples[0])
        job = stages.SegmentSumsJob(columns, cells.unit_of_cell, cells.bounds, self.term.features, raw)
        pipeline.add(stages.write_segment_sums, job)

    def finish(self, raw: Array) -> Array:
        sums, fraction = raw.reshape(-1, *self.shape, raw.shape[1]), self.term.sample.fraction
        outputs, step = np.empty(sums.shape[1:]), VALUES_IN_CACHE // raw.shape[1] + 1
        for first in range(0, len(outputs), step):
            chosen = slice(first, first + step)
            own = sums[:, chosen] if fraction == 1 else sums[:, chosen] / fraction
            outputs[chosen] = self.term.formula(*self._constants(chosen), *own)
        return self._void(outputs)

    def _constants(self, segments: Any) -> list[Any]:
        return [own[segments] if np.ndim(own) else own for own in self.term.constants]

    def at(self, counts: list[Floats]) -> Floats:
        cells = self.cells
        features = self.term.features[:, : cells.n_units] * counts[0][cells.unit_of_cell]
        return self.term.formula(
            *self.term.constants, *(cells.sum_by_segment(own)[:, None] for own in features)
        )[:, 0]

    def leave_cells_out(self) -> Floats:
        constants = self._constants((self.cells.segment_of_cell, 0))
        return self.term.formula(*constants, *_sum_the_others(self.term.sample, self.term.features))[None]


class SegmentWindows(SegmentTerm):
    """From an order statistic of all the rows."""

    def __init__(self, term: OrderStatistic) -> None:
        self.sample = sample = term.sample.by_cell()
        self.proportion, self.is_trimmed, cells = term.proportion, len(term.anchors) > 1, sample.cells
        self._count_units([sample])
        self.order = order = cells.sort_by_segment(term.order)
        self.shape, self.width, self.item_ns = (cells.n_segments,), cells.n_segments, 0.2 * len(order)
        bounds = cells.segment_of_row[order].searchsorted(np.arange(cells.n_segments + 1, dtype=np.int32))
        ends = np.append(0, sample.row_weights()[order].cumsum())
        first, totals = ends[bounds[:-1]], np.diff(ends[bounds])

        def find_position(levels: Any) -> Ints:
            positions = ends.searchsorted(first + levels * totals, "right") - 1
            return np.maximum(np.minimum(positions, bounds[1:] - 1), bounds[:-1])

        q, n_units = self.proportion, np.maximum(self.sizes[sample.whole][1], 1)
        self.anchors = np.column_stack([find_position(level) for level in (q, 1 - q)[: len(term.anchors)]])
        starts = find_position(q - 3.5 * np.sqrt(q * (1 - q) / n_units) - 1 / n_units)
        is_below = np.zeros(cells.n_rows)
        is_below[order] = np.arange(len(order)) < starts.repeat(np.diff(bounds))
        self.features = make_features(sample, [is_below], sample.weight)
        weights = np.ones(len(order)) if sample.weight is None else sample.weight[order]
        self.rows = SortedSegments(term.x[order], sample.whole.units.numbers[order], weights, bounds, starts)

    def add_stages(self, pipeline: Pipeline, raw: Floats) -> None:
        cells, cuts = self.sample.cells, np.empty(WIDTH)
        sums = pipeline.columns(self.samples[0]), cells.unit_of_cell, cells.bounds, self.features
        job = stages.SegmentWindowsJob(*sums, self.rows, self.proportion, self.is_trimmed, cuts, raw)
        pipeline.add(stages.write_segment_windows, job)

    def leave_cells_out(self) -> Floats:
        sample, cells, rows = self.sample, self.sample.cells, self.rows
        segments, positions = cells.segment_of_row[self.order], np.arange(len(self.order))
        centres = rows.values.take(self.anchors.sum(axis=1) // 2, mode="clip") * self.is_trimmed
        values = rows.values - centres[segments] if self.is_trimmed else rows.values
        by_row = np.zeros((1 + 2 * self.is_trimmed, cells.n_rows))
        for below, anchors in zip(by_row, self.anchors.T, strict=False):
            below[self.order] = positions < anchors[segments]
        if self.is_trimmed:
            by_row[2, self.order] = values * (by_row[1] - by_row[0])[self.order]
        sums = _sum_the_others(sample, make_features(sample, by_row, sample.weight))
        raw, numbers = np.concatenate([sums, sums[:1]]), cells.numbers[self.order]
        anchors, ranked = self.anchors - rows.bounds[:-1, None], rows._replace(values=values, units=numbers)
        arguments = raw, ranked, self.proportion, anchors, sample.population[None], cells.bounds
        interruptibly(partial(stages.leave_cells_out_of_windows, *arguments), 50 * cells.n_units)
        return raw[-1:] + centres[cells.segment_of_cell]


class SegmentRankings(SegmentTerm):
    """From the AUC or the average precision of all the rows."""

    @staticmethod
    def suits(term: Term) -> bool:
        if not isinstance(term, RankingTerm) or len(term.scores) != term.sample.units.n_rows:
            return False
        cells = term.sample.cells
        return bool((np.diff(cells.bounds) * np.diff(cells.row_bounds)).mean() <= MOST_PAIRS_TO_RANK)

    def __init__(self, term: RankingTerm) -> None:
        self.sample = sample = term.sample.by_cell()
        self._count_units([sample])
        cells = sample.cells
        self.shape, self.width, self.item_ns = (cells.n_segments,), cells.n_segments, 0.4 * cells.n_rows
        self.order = order = cells.sort_by_segment(sort_rows(-term.scores)[0])
        scores, is_last, weights = term.scores[order], np.ones(len(order), bool), np.ones(len(order))
        is_last[:-1] = scores[1:] != scores[:-1]
        is_last[cells.row_bounds - 1] = True
        if sample.weight is not None:  # A power of two keeps products in range, and rounds nothing.
            scales = find_scale(cells.find_largest(sample.weight)[:, None])
            weights = sample.weight[order] / scales.repeat(np.diff(cells.row_bounds))
        units, positives = sample.whole.units.numbers[order], weights * term.is_positive[order]
        self.rows = RankedSegments(
            units, positives, weights - positives, is_last, cells.row_bounds, term.is_precision
        )

    def add_stages(self, pipeline: Pipeline, raw: Floats) -> None:
        job = stages.SegmentRankingsJob(pipeline.columns(self.samples[0]), self.rows, raw)
        pipeline.add(stages.write_segment_rankings, job)

    def leave_cells_out(self) -> Floats:
        cells = self.sample.cells
        sizes, n_rows, left_out = np.diff(cells.bounds), np.diff(cells.row_bounds), np.empty(cells.n_units)
        places = cells.numbers[self.order] - cells.bounds[:-1].repeat(n_rows)
        rows, columns = self.rows._replace(units=places.astype(np.int32)), scratch(WIDTH * int(sizes.max()))
        arguments = left_out, rows, self.sample.population, cells.bounds, columns
        interruptibly(partial(stages.leave_cells_out_of_rankings, *arguments), 0.4 * (sizes * n_rows).sum())
        return left_out[None]


class SegmentFits(SegmentTerm):
    """`LeastSquares` on a sample by cell. Each segment has a basis of its own."""

    @staticmethod
    def suits(arguments: Arguments) -> bool:
        sample, x = arguments[0]
        cells, n_sums = sample.cells, math.comb(x.values.size // sample.units.n_rows + 3, 2)
        is_quick = (n_sums - 2 * MANY_FEATURES) * cells.n_units <= MOST_PRODUCTS_TO_FIT * cells.n_segments
        is_held = n_sums * cells.n_units <= MOST_PRODUCTS
        return is_quick and is_held and not isinstance(sample.design.scheme, Wild)

    def __init__(self, sample: Sample, x: Floats, y: Floats) -> None:
        self.sample, regressors, n_segments = sample, Regressors.of(x, y), sample.cells.n_segments
        self._count_units([sample])
        basis, self.features = sum_products_by_segment(sample, regressors.blocks)
        if np.isnan(basis.scales[0]).all():
            raise ValueError(
                '"ols" is undefined in every segment: a column of X is a combination of the others'
            )
        transform = regressors.transform(basis)
        self.transforms = np.ascontiguousarray(np.moveaxis(transform[:, :-1], -1, 0))
        self.y_scales, p = transform[-1, -1].copy(), len(transform) - 1
        self.shape, self.width = (p, n_segments), p * n_segments
        self._ask_for_tall_tiles()
        self.item_ns = 0.08 * self.features.size + 0.5 * self.width * len(self.features)

    def _new_solver(self, n_blocks: int) -> SegmentSolver:
        p, n_lanes = self.shape[0], WIDTH * min(n_blocks, MOST_BLOCKS)
        sums, coefficients, work = (
            scratch(n * n_lanes).reshape(n, -1) for n in (len(self.features), p, p + 1)
        )
        is_dropped = scratch(p * n_lanes, bool).reshape(p, -1)
        return SegmentSolver(self.transforms, self.y_scales, sums, coefficients, is_dropped, work)

    def add_stages(self, pipeline: Pipeline, raw: Floats) -> None:
        cells = self.sample.cells
        sums = pipeline.columns(self.samples[0]), cells.unit_of_cell, cells.bounds, self.features
        pipeline.add(
            stages.write_segment_fits, stages.SegmentFitsJob(*sums, self._new_solver(len(sums[0])), raw)
        )

    def leave_cells_out(self) -> Floats:
        cells, others = self.sample.cells, _sum_the_others(self.sample, self.features)
        left_out = np.empty((self.shape[0], cells.n_units))
        fit = partial(stages.fit_by_cell, left_out, others, self._new_solver(2), cells.bounds)
        interruptibly(fit, self.shape[0] * others.size)
        return left_out
