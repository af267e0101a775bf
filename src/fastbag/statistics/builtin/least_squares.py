"""Ordinary least squares on each resample, from sums of products.

Normal equations square the condition number, so the columns are first made nearly orthogonal, and a resample's
equations are then close to diagonal. BLAS is avoided because its bits vary with the machine.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.statistics.least_squares import eliminate, solve

from ...parallel.launch import interruptibly
from ..data.samples import Sample
from ..terms.term import Term
from .basis import Basis, find_basis, sum_products
from .equations import Equations
from .moments import Moments

MOST_PRODUCTS = 2**29
ROWS_FOR_BASIS, ROWS_A_COLUMN = 512, 8
# The share of each column's squares that a basis from some rows must leave, on all of them.
_LEAST_PIVOT = 0.1
_CHUNK = 2**16  # Sums to solve at once, which stay in the cache.
_FEWEST_SYSTEMS = 32


class LeastSquares(Moments):
    """The intercept and then a slope for each row of `x`. A constant row stands for the intercept.

    Only the `shown` ones are outputs. The residuals are multiplied by `inflation`.

    Attributes
    ----------
    transform : that of the basis, without the redundant columns
    places : each output's position among the coefficients of those columns, or -1 if it cannot be estimated
    rests_on_one_unit : the outputs that are known to, although no leverage shows it
    """

    rests_on_one_unit: Array

    def __init__(
        self, sample: Sample, x: Floats, y: Floats, *, shown: slice = slice(None), inflation: float = 1.0
    ) -> None:
        regressors = Regressors.of(x, y)
        p = sum(map(len, regressors.blocks))
        if (p + 1) * (p + 2) // 2 * sample.units.n_units > MOST_PRODUCTS:
            raise ValueError(
                f'X is too large for "ols", which keeps at most {MOST_PRODUCTS:,} products: one for each pair of '
                "columns in each row. Absorb its categories with fastbag.ols(absorb=...), or use fastbag.weighted "
                "with a solver of your own"
            )
        self.sample, self.samples, places = sample, [sample.whole], np.arange(p)
        weights = sample.row_weights()
        rows = np.flatnonzero(weights[sample.reference] > 0)
        basis = self._try_some_rows(regressors.blocks, rows, weights) if inflation == 1 else None
        if basis is None:
            regressors, basis, places = regressors.without_redundant(sample, rows, weights)
            if sample.is_chunk and places.min() < 0:  # Other rows may tell its columns apart.
                raise ValueError(
                    '"ols" is undefined on the data: a column of X is a combination of the others'
                )
            self._sum_products(regressors.blocks, basis)
        if inflation != 1:  # In a basis from all the rows, y is its own residuals.
            self.summands[self.lines[1:] - 1 - (sample.fixed_total is not None)] *= inflation
        self.transform, self.places = regressors.transform(basis), places[shown]
        self.shape, self.rests_on_one_unit = self.places.shape, np.zeros(len(self.places), bool)

    def _sum_products(self, blocks: list[Floats], basis: Basis) -> None:
        self.lines = np.append(
            0, np.arange(len(basis.scales), 1, -1).cumsum()
        )  # Where each of the triangle's starts.
        self._set_summands(sum_products(self.sample, blocks, basis))

    def _try_some_rows(self, blocks: list[Floats], rows: Ints, weights: Floats) -> Basis | None:
        """A basis from evenly spaced rows serves if it proves nearly orthogonal on all."""
        stride = len(rows) // max(ROWS_FOR_BASIS, ROWS_A_COLUMN * sum(map(len, blocks)))
        if stride <= 1 or self.sample.is_chunk:
            return None
        basis, is_redundant = find_basis(self.sample, blocks, rows[::stride], weights)
        if is_redundant.any():
            return None
        self._sum_products(blocks, basis)
        if self._is_nearly_orthogonal():
            return basis
        del self.summands, self.summed  # Or there would be two sets at once.
        return None

    def _is_nearly_orthogonal(self) -> bool:
        sums = self._with_total(self.sum_population(), self.sample.units.n_copies)
        squares = sums[self.lines[:-1]]
        is_dropped = solve_in_basis(sums, len(squares))[1]
        is_kept = ~is_dropped & (sums[self.lines[:-1]] > _LEAST_PIVOT * squares)
        return bool(is_kept.all() and np.isfinite(sums).all())

    def as_equations(self) -> Equations:
        contrasts, units = self.transform[:-1, :-1].T[self.places] / self.transform[-1, -1], self.sample.units
        contrasts[self.places < 0] = np.nan
        bounds = units.bounds if len(units.bounds) > 2 and units.stratum_totals.min() > 1 else None
        summands, copies = self.summands[:, : units.n_units], self.sample.population
        return Equations(summands, copies, contrasts, self.rests_on_one_unit, units.groups is None, bounds)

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
            coefficients[:, part] = _solve(self._with_total(sums[:, part], total), self.transform)[
                self.places
            ]
        coefficients[self.places < 0] = np.nan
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
        if (intercept := find_constant(x)) is None:
            return cls([x, y[None]])
        return cls([x[:intercept], x[intercept + 1 :], y[None]], intercept, x[intercept, 0])

    def without_redundant(
        self, sample: Sample, rows: Ints, weights: Floats
    ) -> tuple["Regressors", Basis, Ints]:
        """The columns that are no combination of earlier ones on `rows`, and their basis.

        With those, each old coefficient's position among the new ones, or -1 if it cannot be estimated.
        """
        basis, is_redundant = find_basis(sample, self.blocks, rows, weights)
        if not is_redundant.any():
            return self, basis, np.arange(len(is_redundant) - 1)
        order = np.insert(np.arange(1, len(is_redundant) - 1), self.intercept, 0)  # Of X, in the basis.
        is_kept = ~is_redundant[order]
        places = np.where(basis.find_estimable(is_redundant)[order], is_kept.cumsum() - 1, -1)
        blocks = [np.concatenate(self.blocks[:-1])[~is_redundant[1:-1]], self.blocks[-1]]
        kept = Regressors(blocks, int(is_kept[: self.intercept].sum()), self.constant)
        return kept, basis.take(~is_redundant), places

    def transform(self, basis: Basis) -> Floats:
        """That of the basis, with the old columns in the order of X."""
        transform, moved = basis.transform(self.constant), slice(self.intercept + 1)
        if self.intercept:
            transform[:, moved] = np.roll(transform[:, moved], -1, axis=1)
        return transform


def find_constant(x: Floats) -> int | None:
    """The first row that is constant and not 0."""
    few = x[:, :: x.shape[1] // 16 + 1]
    candidates = np.flatnonzero((few == x[:, :1]).all(axis=1) & (x[:, 0] != 0)).tolist()
    return next((j for j in candidates if (x[j] == x[j, 0]).all()), None)
