"""Least squares in all the segments at once."""

import itertools
import math
from functools import partial

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Floats
from fastbag_kernels.drivers import segments as stages
from fastbag_kernels.statistics.least_squares import COLLINEAR
from fastbag_kernels.statistics.segments import WIDTH, SegmentSolver

from ...parallel.launch import interruptibly
from ..builtin.basis import Basis
from ..builtin.least_squares import MOST_PRODUCTS, Regressors, solve_fits
from ..builtin.moments import centred
from ..data.samples import Arguments, Sample
from ..terms.pipeline import Pipeline
from ..terms.schedule import MANY_FEATURES
from .term import MOST_BLOCKS, SegmentSums, SegmentTerm, sum_the_others, transpose_counts

# Beyond this, in a mean segment, it is faster to bind each one alone, whose sums are a blocked matrix product.
MOST_PRODUCTS_TO_FIT = 2**15


class SegmentFits(SegmentTerm):
    """`LeastSquares` on a `CellSample`. Each segment has a basis of its own."""

    @staticmethod
    def suits(arguments: Arguments) -> bool:
        sample, x = arguments[0]
        cells, n_sums = sample.cells, math.comb(x.values.size // sample.units.n_rows + 3, 2)
        is_quick = (n_sums - 2 * MANY_FEATURES) * cells.n_units <= MOST_PRODUCTS_TO_FIT * cells.n_segments
        is_held = n_sums * cells.n_units <= MOST_PRODUCTS
        return is_quick and is_held

    def __init__(self, sample: Sample, x: Floats, y: Floats) -> None:
        self.sample, regressors, n_segments = sample, Regressors.of(x, y), sample.cells.n_segments
        self._count_units([sample])
        basis, self.features = _sum_products(sample, regressors.blocks)
        if np.isnan(basis.scales[0]).all():
            raise ValueError(
                '"ols" is undefined in every segment: a column of X is a combination of the others'
            )
        self.transform = transform = regressors.transform(basis)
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
        sums = transpose_counts(pipeline, self.sample), cells.unit_of_cell, cells.bounds, self.features
        pipeline.add(
            stages.write_segment_fits, stages.SegmentFitsJob(*sums, self._new_solver(len(sums[0])), raw)
        )

    def leave_units_out(self) -> Floats:
        cells, others = self.sample.cells, sum_the_others(self.sample, self.features)
        left_out = np.empty((self.shape[0], cells.n_units))
        fit = partial(stages.fit_by_cell, left_out, others, self._new_solver(2), cells.bounds)
        interruptibly(fit, self.shape[0] * others.size)
        return left_out

    def as_sums(self) -> SegmentSums:
        formulas = {k: partial(solve_fits, transform=self.transform[..., k]) for k in range(self.shape[-1])}
        return SegmentSums(self.sample, self.features, self.shape, formulas)


def _sum_products(sample: Sample, blocks: list[Floats]) -> tuple[Basis, Floats]:
    """A basis for each segment of a `CellSample`, and each cell's features in its own.

    The scales are NaN for a segment in which a column of X is a combination of the others.
    """
    cells, n_columns = sample.cells, 1 + sum(map(len, blocks))
    weights, sizes = sample.row_weights()[cells.members], np.diff(cells.row_bounds)
    centres, scales = np.zeros((n_columns, len(sizes))), np.ones((n_columns, len(sizes)))
    columns, shares = np.empty((n_columns, len(weights))), np.zeros((n_columns, *scales.shape))
    columns[0] = weights > 0
    for j, values in enumerate(itertools.chain(*blocks), 1):
        centres[j, :, None], deviations = centred(sample, values)
        scales[j] = sample.find_scale(deviations)[:, 0]
        columns[j] = deviations[cells.members] / scales[j].repeat(sizes)
    for i, column in enumerate(columns[:-1]):
        scales[:, cells.reduce_members(np.maximum, np.abs(column)) < COLLINEAR] = np.nan
        weighted = weights * column
        squares = cells.reduce_members(np.add, weighted * column)
        for j in range(i + 1, n_columns):
            shares[j, i] = cells.reduce_members(np.add, weighted * columns[j]) / squares
            columns[j] -= shares[j, i].repeat(sizes) * column
    features, line = np.empty((n_columns * (n_columns + 1) // 2 - 1, cells.n_units)), 0
    weights = np.ones(cells.n_rows) if sample.weight is None else sample.weight[cells.members]  # Of one copy.
    for i, column in enumerate(columns[:-1]):
        lines = features[line : line + n_columns - i]
        line += len(lines)
        if cells.n_units == cells.n_rows:
            np.multiply(weights * column, columns[i:], out=lines)
        else:
            np.add.reduceat(weights * column * columns[i:], cells.member_bounds[:-1], axis=1, out=lines)
    return Basis(centres, scales, shares), features
