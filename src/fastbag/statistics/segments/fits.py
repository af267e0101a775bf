"""Least squares in all the segments at once."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.drivers import segments as stages
from fastbag_kernels.statistics.least_squares import COLLINEAR
from fastbag_kernels.statistics.segments import WIDTH, SegmentSolver

from ...parallel.launch import interruptibly
from ..builtin.basis import Basis
from ..builtin.equations import Equations
from ..builtin.least_squares import MOST_PRODUCTS, Regressors, solve_in_basis
from ..builtin.moments import centred
from ..data.samples import Arguments, Sample
from ..terms.pipeline import Pipeline
from ..terms.schedule import MANY_SUMMANDS
from .term import MOST_BLOCKS, SegmentSums, SegmentTerm, sum_the_others

# Beyond this, in a mean segment, it is faster to bind each one alone, whose sums are a blocked matrix product.
MOST_PRODUCTS_TO_FIT = 2**15


class SegmentFits(SegmentTerm):
    """`LeastSquares` on a `SubunitSample`. Each segment has a basis of its own."""

    @staticmethod
    def suits(arguments: Arguments) -> bool:
        sample, x = arguments[0]
        subunits, n_sums = sample.subunits, math.comb(x.values.size // sample.units.n_rows + 3, 2)
        n_extra = (n_sums - 2 * MANY_SUMMANDS) * subunits.n_units
        is_quick = n_extra <= MOST_PRODUCTS_TO_FIT * subunits.n_segments
        is_held = n_sums * subunits.n_units <= MOST_PRODUCTS
        return is_quick and is_held

    def __init__(self, sample: Sample, x: Floats, y: Floats) -> None:
        self.sample, regressors, n_segments = sample, Regressors.of(x, y), sample.subunits.n_segments
        self._count_units([sample])
        basis, self.summands = _sum_products(sample, regressors.blocks)
        transform = regressors.transform(basis)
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
        sums = self._list_sums(pipeline, self.sample, self.summands)
        solver = self._new_solver(len(sums[0]))
        pipeline.add(stages.write_segment_fits, stages.SegmentFitsJob(*sums, solver, interim))

    def leave_units_out(self) -> Floats:
        return self.fit_columns(sum_the_others(self.sample, self.summands), self.sample.subunits.bounds)

    def fit_columns(self, sums: Floats, bounds: Ints) -> Floats:
        """The coefficients from each column of `sums`. Segment s has those from `bounds[s]` to `bounds[s + 1]`."""
        coefficients = np.empty((self.shape[0], sums.shape[1]))
        fit = partial(stages.fit_columns, coefficients, sums, self._new_solver(2), bounds)
        interruptibly(fit, self.shape[0] * sums.size)
        return coefficients

    def as_equations(self, segment: int) -> Equations:
        subunits, contrasts = self.sample.subunits, self.transforms[segment, :-1].T / self.y_scales[segment]
        units, is_known = slice(*subunits.bounds[segment : segment + 2]), np.zeros(len(contrasts), bool)
        return Equations(
            self.summands[:, units],
            self.sample.population[units],
            contrasts,
            is_known,
            subunits.groups is None,
        )

    def as_sums(self) -> SegmentSums:
        return _FitSums(self)


class _FitSums(SegmentSums):
    """The same fits from their normal equations. Their gradients cost one more solution for each coefficient."""

    def __init__(self, fits: SegmentFits) -> None:
        super().__init__(fits.sample, fits.summands, fits.shape, {})
        self.fits = fits

    def finish(self, interim: Array) -> Array:
        bounds = np.arange(self.shape[1] + 1) * interim.shape[1]
        sums = interim.real.reshape(len(self.summands), -1)  # `nudge` needs no complex solutions.
        coefficients = self.fits.fit_columns(np.ascontiguousarray(sums), bounds)
        return self._void(coefficients.reshape(*self.shape, -1))

    def nudge(self, sums: Floats, steps: Floats) -> Iterator[Array]:
        """A coefficient is t'g, where Ag = b. So it changes by (db - dA g)'c, where Ac = t."""
        p, by_segment = self.shape[0], sums.reshape(*steps.shape, -1)
        rows, columns = (each[:-1] for each in np.triu_indices(p + 1))  # Of each summand in (A, b).
        t = self.fits.transforms.transpose(1, 2, 0)[..., None] / self.fits.y_scales[:, None]
        equations, c = by_segment.copy(), np.empty((p, p, *by_segment.shape[1:]))
        g = solve_in_basis(equations, p)[0]
        for j in range(p):
            equations[:], equations[columns == p] = by_segment, t[:p, j]
            c[:, j] = solve_in_basis(equations, p)[0]
        outputs = (sum(t[i] * g[i] for i in range(p)) - t[p]).astype(complex)
        for step, i, j in zip(steps, rows, columns, strict=True):
            changes = c[i] * (step[:, None] if j == p else -step[:, None] * g[j])
            if i < j < p:
                changes -= c[j] * (step[:, None] * g[i])
            outputs.imag = changes
            yield outputs.reshape(-1, sums.shape[1])


def _sum_products(sample: Sample, blocks: list[Floats]) -> tuple[Basis, Floats]:
    """A basis for each segment of a `SubunitSample`, and each subunit's summands in its own.

    Where a column of X is a combination of those before it, it becomes zeros, which the solver then drops.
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
        is_redundant = subunits.reduce_members(np.maximum, np.abs(column)) < COLLINEAR
        column[is_redundant.repeat(sizes)] = 0
        weighted = weights * column
        squares = np.where(is_redundant, 1, subunits.reduce_members(np.add, weighted * column))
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
