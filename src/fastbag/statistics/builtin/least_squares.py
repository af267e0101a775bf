"""Ordinary least squares on each resample, from sums of products.

Normal equations square the condition number, so the columns are first made nearly orthogonal, and a resample's
equations are then close to diagonal. BLAS is avoided because its bits vary with the machine.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics.least_squares import solve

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
        is_dropped = _eliminate(sums, np.zeros((len(squares), len(squares))))[1]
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
            coefficients[:, part] = solve_fits(self._with_total(sums[:, part], total), self.transform)
        return coefficients


def solve_fits(sums: Array, transform: Floats) -> Array:
    """The coefficients of the columns of X, from normal equations in the basis of `transform`. Overwrites `sums`."""
    fitted = _eliminate(sums, np.ascontiguousarray(transform[:-1, :-1]))[0]
    return (fitted - transform[-1, :-1, None]) / transform[-1, -1]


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


def _eliminate(sums: Array, transform: Floats) -> tuple[Array, Array]:
    """The solutions times `transform`, and which unknowns were dropped. Overwrites `sums`."""
    p, n_systems = len(transform), sums.shape[1]
    fitted, is_dropped = np.empty((p, n_systems), sums.dtype), np.empty((p, n_systems), bool)
    work = np.empty((p + 1, n_systems), sums.dtype)
    interruptibly(partial(solve, sums, transform, fitted, is_dropped, work), 0.2 * p * sums.size)
    return fitted, is_dropped
