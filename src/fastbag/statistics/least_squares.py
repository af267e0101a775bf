"""Ordinary least squares on each resample, from sums of products.

Normal equations square the condition number, so the columns are first made orthogonal on the whole sample,
where a resample's equations are close to diagonal. BLAS is avoided because its bits vary with the machine.
"""

import itertools
from functools import partial

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from .moments import Moments, centred, make_features, scaled
from .samples import Sample

MOST_PRODUCTS = 2**29
_CHUNK = 2**18  # Sums to solve at once, since elimination copies them.
_COLLINEAR = 1e-11  # The share of a column's size that may be left once the others are taken out of it.


class LeastSquares(Moments):
    """The intercept and then a slope for each row of `x`. A constant row stands for the intercept."""

    def __init__(self, sample: Sample, x: Floats, y: Floats) -> None:
        x = np.atleast_2d(x)
        is_constant = (x == x[:, :1]).all(axis=1) & (x[:, 0] != 0)
        if not is_constant.any():
            x, is_constant = np.vstack([np.ones(len(y)), x]), np.append(True, is_constant)
        if (len(x) + 1) * (len(x) + 2) // 2 * sample.units.n_units > MOST_PRODUCTS:
            raise ValueError(
                f'X is too large for "ols", which keeps at most {MOST_PRODUCTS:,} products: one for each pair of '
                "columns in each row. Use fastbag.weighted with a solver of your own"
            )
        order = np.argsort(~is_constant, kind="stable")
        basis, recipe = _orthogonalise(sample, np.vstack([x[order], y]))
        pairs = list(itertools.combinations_with_replacement(range(len(basis)), 2))[1:-1]
        features = make_features(sample, len(pairs), (basis[i] * basis[j] for i, j in pairs), sample.weight)
        self.shape = (len(x),)
        self._bind(sample, partial(_coefficients, recipe[:, order.argsort()], recipe[-1, -1]), features)

    def leave_units_out(self) -> Floats:
        others, totals = self._sum_the_others()
        n_chunks = min(others.size // _CHUNK + 1, others.shape[1])
        parts = np.array_split(others, n_chunks, axis=1), np.array_split(totals, n_chunks)
        return np.concatenate(list(map(self.apply, *parts)), axis=1)


def _orthogonalise(sample: Sample, columns: Floats) -> tuple[Floats, Floats]:
    """Gram-Schmidt in place: `basis = recipe @ columns`. The first column is constant, and becomes 1."""
    weight = np.ones(columns.shape[1]) if sample.weight is None else sample.weight
    recipe, rows = np.eye(len(columns)), sample.reference
    recipe[0] /= columns[0, 0]
    columns[0] = 1
    for j in range(1, len(columns)):
        centre, deviations = centred(sample, columns[j])
        unit, columns[j] = scaled(sample, deviations)
        recipe[j] = (recipe[j] - centre * recipe[0]) / unit
        for i in range(j):
            weighted = weight[rows] * columns[i, rows]
            share = (weighted * columns[j, rows]).sum() / (weighted * columns[i, rows]).sum()
            columns[j] -= share * columns[i]
            recipe[j] -= share * recipe[i]
        if j < len(columns) - 1 and np.abs(columns[j, weight > 0]).max() < _COLLINEAR:
            raise ValueError('"ols" is undefined on the data: a column of X is a combination of the others')
    return columns, recipe


def _coefficients(recipe: Floats, y_scale: float, *sums: Array) -> Array:
    """Solve by elimination. `sums` is the equations' upper triangle, row by row, with y's column last."""
    p, entries = recipe.shape[1], iter(sums)
    rows = [np.stack(np.broadcast_arrays(*itertools.islice(entries, p + 1 - i))) for i in range(p)]
    diagonal = [row[0].real.copy() for row in rows]
    for i, row in enumerate(rows):
        row[0] = np.where(row[0].real > _COLLINEAR * diagonal[i], row[0], np.nan)
        for j in range(i + 1, p):
            rows[j] = rows[j] - row[j - i] / row[0] * row[j - i :]
    solution: list[Array] = []
    for row in reversed(rows):
        known = sum(entry * value for entry, value in zip(row[1:-1], solution, strict=True))
        solution.insert(0, (row[-1] - known) / row[0])
    fitted = sum(parts[:, None] * value for parts, value in zip(recipe[:-1], solution, strict=True))
    return (fitted - recipe[-1][:, None]) / y_scale
