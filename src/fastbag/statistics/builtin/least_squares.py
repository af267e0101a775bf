"""Ordinary least squares on each resample, from sums of products.

Normal equations square the condition number, so the columns are first made nearly orthogonal, and a resample's
equations are then close to diagonal. BLAS is avoided because its bits vary with the machine.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics.least_squares import eliminate, solve

from ...parallel.launch import interruptibly
from ..data.samples import Sample
from ..terms.term import Term
from .basis import Basis, find_basis, sum_products
from .moments import Moments

MOST_PRODUCTS = 2**29
ROWS_FOR_BASIS, ROWS_A_COLUMN = 512, 8
# The share of each column's squares that a basis from some rows must leave, on all of them.
_LEAST_PIVOT = 0.1
_CHUNK = 2**16  # Sums to solve at once, which stay in the cache.
_FEWEST_SYSTEMS = 32


class LeastSquares(Moments):
    """The intercept and then a slope for each row of `x`. A constant row stands for the intercept."""

    def __init__(self, sample: Sample, x: Floats, y: Floats) -> None:
        regressors = Regressors.of(x, y)
        p = sum(map(len, regressors.blocks))
        if (p + 1) * (p + 2) // 2 * sample.units.n_units > MOST_PRODUCTS:
            raise ValueError(
                f'X is too large for "ols", which keeps at most {MOST_PRODUCTS:,} products: one for each pair of '
                "columns in each row. Use fastbag.weighted with a solver of your own"
            )
        self.sample, self.samples, self.shape = sample, [sample.whole], (p,)
        self.lines = np.append(0, np.arange(p + 1, 1, -1).cumsum())  # Where each of the triangle's starts.
        self.transform = regressors.transform(self._choose_basis(regressors.blocks))

    def _choose_basis(self, blocks: list[Floats]) -> Basis:
        """Sets the summands. A basis from evenly spaced rows serves if it proves nearly orthogonal on all."""
        sample, weights = self.sample, self.sample.row_weights()
        rows = np.flatnonzero(weights[sample.reference] > 0)
        stride = len(rows) // max(ROWS_FOR_BASIS, ROWS_A_COLUMN * self.shape[0])
        if stride > 1 and not sample.is_chunk:
            basis = find_basis(sample, blocks, rows[::stride], weights)
            if basis is not None:
                self._set_summands(sum_products(sample, blocks, basis))
                if self._is_nearly_orthogonal():
                    return basis
                del self.summands, self.summed  # Or there would be two sets at once.
        if (basis := find_basis(sample, blocks, rows, weights)) is None:
            raise ValueError('"ols" is undefined on the data: a column of X is a combination of the others')
        self._set_summands(sum_products(sample, blocks, basis))
        return basis

    def _is_nearly_orthogonal(self) -> bool:
        sums = self._with_total(self.sum_population(), self.sample.units.n_copies)
        squares = sums[self.lines[:-1]]
        is_dropped = solve_in_basis(sums, len(squares))[1]
        is_kept = ~is_dropped & (sums[self.lines[:-1]] > _LEAST_PIVOT * squares)
        return bool(is_kept.all() and np.isfinite(sums).all())

    def split(self) -> Sequence[Term]:
        return [self]

    def _with_total(self, sums: Array, total: float | Array | None) -> Array:
        """A copy that starts with the total weight."""
        if self.sample.fixed_total is None:
            return sums.copy()
        whole = np.empty((len(sums) + 1, sums.shape[1]), sums.dtype)
        whole[0], whole[1:] = total, sums
        return whole

    def apply(self, sums: Array, total: float | Array | None) -> Array:
        step = max(_CHUNK // len(sums) // _FEWEST_SYSTEMS, 1) * _FEWEST_SYSTEMS
        coefficients = np.empty((*self.shape, sums.shape[1]), sums.dtype)
        for first in range(0, sums.shape[1], step):
            part = slice(first, first + step)
            coefficients[:, part] = _solve(self._with_total(sums[:, part], total), self.transform)
        return coefficients


def _solve(sums: Array, transform: Floats) -> Array:
    """The coefficients of the columns of X, from normal equations in the basis of `transform`. Overwrites `sums`."""
    p, n_systems = len(transform) - 1, sums.shape[1]
    fitted, work = np.empty((p, n_systems), sums.dtype), np.empty((p + 1, n_systems), sums.dtype)
    of_x, is_dropped = np.ascontiguousarray(transform[:-1, :-1]), np.empty((p, n_systems), bool)
    interruptibly(partial(solve, sums, of_x, fitted, is_dropped, work), 0.2 * p * sums.size)
    return (fitted - transform[-1, :-1, None]) / transform[-1, -1]


def solve_in_basis(sums: Floats, p: int) -> tuple[Floats, Array]:
    """The `p` unknowns of normal equations along the first axis, and which were dropped. Overwrites `sums`."""
    systems = sums.reshape(len(sums), -1)
    work, is_dropped = np.empty((p + 1, systems.shape[1])), np.empty((p, systems.shape[1]), bool)
    interruptibly(partial(eliminate, systems, is_dropped, work), 0.2 * p * sums.size)
    return work[:p].reshape(p, *sums.shape[1:]), is_dropped


class Regressors(NamedTuple):
    """The columns as `basis` takes them. `intercept` is the place in X of the constant that stands for the ones."""

    blocks: list[Floats]
    intercept: int = 0
    constant: float = 1.0

    @classmethod
    def of(cls, x: Floats, y: Floats) -> "Regressors":
        x = np.atleast_2d(x)
        if (intercept := _find_constant(x)) is None:
            return cls([x, y[None]])
        return cls([x[:intercept], x[intercept + 1 :], y[None]], intercept, x[intercept, 0])

    def transform(self, basis: Basis) -> Floats:
        """That of the basis, with the old columns in the order of X."""
        transform, moved = basis.transform(self.constant), slice(self.intercept + 1)
        if self.intercept:
            transform[:, moved] = np.roll(transform[:, moved], -1, axis=1)
        return transform


def _find_constant(x: Floats) -> int | None:
    """The first row that is constant and not 0."""
    few = x[:, :: x.shape[1] // 16 + 1]
    candidates = np.flatnonzero((few == x[:, :1]).all(axis=1) & (x[:, 0] != 0)).tolist()
    return next((j for j in candidates if (x[j] == x[j, 0]).all()), None)
