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
from ..terms.schedule import MANY_SUMMANDS
from .term import MOST_BLOCKS, SegmentSums, SegmentTerm, sum_the_others, transpose_counts

# Beyond this, in a mean segment, it is faster to bind each one alone, whose sums are a blocked matrix product.
MOST_PRODUCTS_TO_FIT = 2**15


class SegmentFits(SegmentTerm):
    """`LeastSquares` on a `SubunitSample`. Each segment has a basis of its own."""

    @staticmethod
    def suits(arguments: Arguments) -> bool:
        sample, x = arguments[0]
        subunits, n_sums = sample.subunits, math.comb(x.values.size // sample.units.n_rows + 3, 2)
        is_quick = (
            n_sums - 2 * MANY_SUMMANDS
        ) * subunits.n_units <= MOST_PRODUCTS_TO_FIT * subunits.n_segments
        is_held = n_sums * subunits.n_units <= MOST_PRODUCTS
        return is_quick and is_held

    def __init__(self, sample: Sample, x: Floats, y: Floats) -> None:
        self.sample, regressors, n_segments = sample, Regressors.of(x, y), sample.subunits.n_segments
        self._count_units([sample])
        basis, self.summands = _sum_products(sample, regressors.blocks)
        if np.isnan(basis.scales[0]).all():
            raise ValueError(
                '"ols" is undefined in every segment: a column of X is a combination of the others'
            )
        self.transform = transform = regressors.transform(basis)
        self.transforms = np.ascontiguousarray(np.moveaxis(transform[:, :-1], -1, 0))
        self.y_scales, p = transform[-1, -1].copy(), len(transform) - 1
        self.shape, self.width = (p, n_segments), p * n_segments
        self._ask_for_tall_tiles()
        self.item_ns = 0.08 * self.summands.size + 0.5 * self.width * len(self.summands)

    def _new_solver(self, n_blocks: int) -> SegmentSolver:
        p, n_lanes = self.shape[0], WIDTH * min(n_blocks, MOST_BLOCKS)
        sums, coefficients, work = (
            scratch(n * n_lanes).reshape(n, -1) for n in (len(self.summands), p, p + 1)
        )
        is_dropped = scratch(p * n_lanes, bool).reshape(p, -1)
        return SegmentSolver(self.transforms, self.y_scales, sums, coefficients, is_dropped, work)

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        subunits = self.sample.subunits
        sums = (
            transpose_counts(pipeline, self.sample),
            subunits.unit_of_subunit,
            subunits.bounds,
            self.summands,
        )
        pipeline.add(
            stages.write_segment_fits, stages.SegmentFitsJob(*sums, self._new_solver(len(sums[0])), interim)
        )

    def leave_units_out(self) -> Floats:
        subunits, others = self.sample.subunits, sum_the_others(self.sample, self.summands)
        left_out = np.empty((self.shape[0], subunits.n_units))
        fit = partial(stages.fit_by_subunit, left_out, others, self._new_solver(2), subunits.bounds)
        interruptibly(fit, self.shape[0] * others.size)
        return left_out

    def as_sums(self) -> SegmentSums:
        formulas = {k: partial(solve_fits, transform=self.transform[..., k]) for k in range(self.shape[-1])}
        return SegmentSums(self.sample, self.summands, self.shape, formulas)


def _sum_products(sample: Sample, blocks: list[Floats]) -> tuple[Basis, Floats]:
    """A basis for each segment of a `SubunitSample`, and each subunit's summands in its own.

    The scales are NaN for a segment in which a column of X is a combination of the others.
    """
    subunits, n_columns = sample.subunits, 1 + sum(map(len, blocks))
    weights, sizes = sample.row_weights()[subunits.members], np.diff(subunits.row_bounds)
    centres, scales = np.zeros((n_columns, len(sizes))), np.ones((n_columns, len(sizes)))
    columns, shares = np.empty((n_columns, len(weights))), np.zeros((n_columns, *scales.shape))
    columns[0] = weights > 0
    for j, values in enumerate(itertools.chain(*blocks), 1):
        centres[j, :, None], deviations = centred(sample, values)
        scales[j] = sample.find_scale(deviations)[:, 0]
        columns[j] = deviations[subunits.members] / scales[j].repeat(sizes)
    for i, column in enumerate(columns[:-1]):
        scales[:, subunits.reduce_members(np.maximum, np.abs(column)) < COLLINEAR] = np.nan
        weighted = weights * column
        squares = subunits.reduce_members(np.add, weighted * column)
        for j in range(i + 1, n_columns):
            shares[j, i] = subunits.reduce_members(np.add, weighted * columns[j]) / squares
            columns[j] -= shares[j, i].repeat(sizes) * column
    summands, line = np.empty((n_columns * (n_columns + 1) // 2 - 1, subunits.n_units)), 0
    # The weights of one copy.
    weights = np.ones(subunits.n_rows) if sample.weight is None else sample.weight[subunits.members]
    for i, column in enumerate(columns[:-1]):
        lines = summands[line : line + n_columns - i]
        line += len(lines)
        if subunits.n_units == subunits.n_rows:
            np.multiply(weights * column, columns[i:], out=lines)
        else:
            np.add.reduceat(weights * column * columns[i:], subunits.member_bounds[:-1], axis=1, out=lines)
    return Basis(centres, scales, shares), summands
