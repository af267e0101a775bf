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
# The mean square of a column, in its own units, that orthogonalising may leave in place of 0.
_ROUNDING = 1e-26
_UNCHANGED = 1e-7  # The share of its scale by which a coefficient may move along a null direction.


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
        basis, transform = _orthogonalise(sample, np.vstack([x[order], y]))
        pairs = list(itertools.combinations_with_replacement(range(len(basis)), 2))[1:-1]
        features = make_features(sample, len(pairs), (basis[i] * basis[j] for i, j in pairs), sample.weight)
        self.shape = (len(x),)
        self._bind(sample, partial(_coefficients, transform[:, order.argsort()], transform[-1, -1]), features)

    def leave_units_out(self) -> Floats:
        others, total = self._sum_the_others()
        n_chunks = min(others.size // _CHUNK + 1, others.shape[1])
        parts = np.array_split(others, n_chunks, axis=1)
        return np.concatenate([self.apply(part, total) for part in parts], axis=1)


def _orthogonalise(sample: Sample, columns: Floats) -> tuple[Floats, Floats]:
    """Gram-Schmidt in place: `basis = transform @ columns`. The first column is constant, and becomes 1."""
    weight = sample.row_weights()
    transform, rows = np.eye(len(columns)), sample.reference
    transform[0] /= columns[0, 0]
    columns[0] = 1
    for j in range(1, len(columns)):
        centre, deviations = centred(sample, columns[j])
        unit, columns[j] = scaled(sample, deviations)
        transform[j] = (transform[j] - centre * transform[0]) / unit
        for i in range(j):
            weighted = weight[rows] * columns[i, rows]
            share = (weighted * columns[j, rows]).sum() / (weighted * columns[i, rows]).sum()
            columns[j] -= share * columns[i]
            transform[j] -= share * transform[i]
        if j < len(columns) - 1 and np.abs(columns[j, weight > 0]).max() < _COLLINEAR:
            raise ValueError('"ols" is undefined on the data: a column of X is a combination of the others')
    return columns, transform


def _coefficients(transform: Floats, y_scale: float, *sums: Array) -> Array:
    """Solve by elimination. `sums` is the equations' upper triangle, row by row, with y's column last.

    Where a resample makes columns collinear, only the coefficients that this leaves undetermined are NaN.
    """
    p, entries = transform.shape[1], iter(sums)
    rows = [np.stack(np.broadcast_arrays(*itertools.islice(entries, p + 1 - i))) for i in range(p)]
    rounding = _ROUNDING * rows[0][0].real
    floors = [np.maximum(_COLLINEAR * row[0].real, rounding) for row in rows]
    dropped = {}
    for i, row in enumerate(rows):
        if np.count_nonzero(is_pivot := row[0].real > floors[i]) < len(is_pivot):
            dropped[i] = ~is_pivot
            row[0, dropped[i]], row[1:, dropped[i]] = 1, 0
        for j in range(i + 1, p):
            rows[j] = rows[j] - row[j - i] / row[0] * row[j - i :]
    solution: list[Array] = []
    for row in reversed(rows):
        known = sum(entry * value for entry, value in zip(row[1:-1], solution, strict=True))
        solution.insert(0, (row[-1] - known) / row[0])
    fitted = sum(parts[:, None] * value for parts, value in zip(transform[:-1], solution, strict=True))
    coefficients = (fitted - transform[-1][:, None]) / y_scale
    for j, resamples in dropped.items():
        is_free = _find_undetermined(transform[: j + 1], [row.real for row in rows[:j]], resamples)
        coefficients[:, resamples] = np.where(is_free, np.nan, coefficients[:, resamples])
    return coefficients


def _find_undetermined(transform: Floats, rows: list[Floats], resamples: Array) -> Array:
    """The coefficients that change along the null direction of the column that follows the eliminated `rows`."""
    j = len(rows)
    direction = np.ones((j + 1, np.count_nonzero(resamples)))
    for i in reversed(range(j)):
        row = rows[i][: j - i + 1, resamples]
        direction[i] = -(row[1:] * direction[i + 1 :]).sum(axis=0) / row[0]
    change = np.einsum("ic,ir->cr", transform, direction)
    return abs(change) > _UNCHANGED * np.outer(abs(transform).sum(axis=0), abs(direction).max(axis=0))
