"""Spearman's correlation, with ties at their midranks. A weight counts as that many copies of its row."""

from functools import partial

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s
from fastbag_kernels.statistics.rank_correlation import (
    RankedPairs,
    SpearmanJob,
    add_concordance,
    write_spearman,
)

from ...metrics.ranking import find_levels
from ...parallel.launch import interruptibly
from ..data.samples import Sample
from ..terms.pipeline import Pipeline
from ..terms.term import Term
from .moments import scale_weights

_ROUNDING = 2.0**-44


class Spearman(Term):
    def __init__(self, sample: Sample, x: Floats, y: Floats) -> None:
        self.sample, self.samples, self.item_ns = sample, [sample.whole], 4.0 * len(x)
        (order, x_levels), (_, y_levels) = find_levels(x, sample.n_jobs), find_levels(y, sample.n_jobs)
        weights = scale_weights(sample)
        self.pairs = RankedPairs(
            sample.units.numbers[order], weights[order], x_levels[order], y_levels[order]
        )
        self.n_levels = int(x_levels.max()) + 1, int(y_levels.max()) + 1

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        drawn, x_ranks, y_ranks = map(np.empty, (len(self.pairs.units), *self.n_levels))
        job = SpearmanJob(pipeline.tile(self.sample), self.pairs, drawn, x_ranks, y_ranks, interim)
        pipeline.add(write_spearman, job)

    def finish(self, interim: Array) -> Array:
        return np.where(abs(interim) > 1 - _ROUNDING, np.sign(interim), interim)

    def leave_units_out(self) -> Floats | None:
        """Without a row, every other's centred rank moves toward that row's by half of its weight."""
        if self.sample.design.groups is not None:
            return None
        units, copy, x, y = self.pairs
        weights, half = copy * self.sample.population[units], copy / 2
        a, b = -_above_less_below(x, weights) / 2, -_above_less_below(y, weights) / 2

        def products_left(one: Floats, other: Floats, moved: Floats, concordance: Floats) -> Floats:
            return (
                (weights * one * other).sum() - copy * one * other - half * moved + half * half * concordance
            )

        def spread_left(levels: Int32s, ranks: Floats) -> Floats:
            untied = weights.sum() - np.bincount(levels, weights)[levels]
            squares = products_left(ranks, ranks, 2 * _above_less_below(levels, weights * ranks), untied)
            return np.sqrt(np.where(squares > _ROUNDING * (weights * ranks**2).sum(), squares, np.nan))

        moved = _above_less_below(x, weights * b) + _above_less_below(y, weights * a)
        products = products_left(a, b, moved, _concordance(x, y, weights))
        left_out = np.empty((1, len(units)))
        left_out[0, units] = products / spread_left(x, a) / spread_left(y, b)
        return self.finish(left_out)


def centred_ranks(values: Floats) -> Floats:
    """Each value's midrank, less their mean."""
    return -_above_less_below(find_levels(values)[1], np.ones(len(values))) / 2


def _above_less_below(levels: Int32s, values: Floats) -> Floats:
    """For each row, the sum of the values at higher levels than its own, less that at lower ones."""
    at_level = np.bincount(levels, values)
    through = at_level.cumsum()
    return (through[-1] - 2 * through + at_level)[levels]


def _concordance(x: Int32s, y: Int32s, weights: Floats) -> Floats:
    """For each row, the weight of the others that agree with it in order, less that of those that disagree."""
    return (
        agreement_with_earlier(x, y, weights) - agreement_with_earlier(x[::-1], y[::-1], weights[::-1])[::-1]
    )


def agreement_with_earlier(x: Int32s, y: Int32s, weights: Floats) -> Floats:
    """For each row, the weight of the rows of earlier x that lie below it in y, less that of those above."""
    sums, rows = np.zeros(len(x)), (x.copy(), y.copy(), weights.copy())
    interruptibly(partial(add_concordance, sums, *rows, np.zeros(y.max() + 1)), 100 * len(x))
    return sums
