"""Each unit's part in a least-squares fit: its scores and its leverage. All of it is in the fit's own basis."""

import functools
import itertools
import math

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..builtin.least_squares import MOST_PRODUCTS, LeastSquares
from ..data.samples import Sample

_ROUNDING = 2.0**-46
_VALUES_AT_ONCE = 2**15
_FULL_LEVERAGE = 1 - 1e-9
_UNCHANGED = 1e-7  # The share of a coefficient that may lie along a direction that one unit decides.


class Sandwich:
    """Matrices have a column for each unit of positive weight. Under `frequency`, each copy of a row is one.

    Attributes
    ----------
    copies : how many columns each of the sample's units has
    lines : line i holds the products of column i of X with itself and the later ones
    gram, bread : X'X, with a last axis of length 1, and its inverse
    scores, fit_changes : X' times the residuals, and `bread` times those
    contrasts, scales : a coefficient is its row of the first, applied to the fit, times its entry in the second
    """

    def __init__(self, fit: LeastSquares) -> None:
        lines, self.copies = _list_lines(fit)
        self.lines, self.n_units = [line[:-1] for line in lines], lines[0].shape[1]
        self.gram = _symmetric([line.sum(axis=1, keepdims=True) for line in self.lines])
        self.bread = _invert(self.gram.copy(), self.gram.diagonal()[0])[..., 0]
        with_y = np.array([line[-1] for line in lines])
        self.scores = with_y - self.times(multiply(self.bread, with_y.sum(axis=1, keepdims=True)))
        if (abs(self.scores) <= _ROUNDING * np.sqrt([lines[0][0] * line[0] for line in lines])).all():
            self.scores[:] = 0
        self.fit_changes = multiply(self.bread, self.scores)
        contrasts = fit.transform[:-1, :-1].T[fit.places]
        largest = abs(contrasts).max(axis=1)
        self.contrasts, self.scales = contrasts / largest[:, None], largest / fit.transform[-1, -1]

    def times(self, vectors: Floats) -> Floats:
        """Each unit's own X'X, times its column of `vectors`, or times their only one."""
        product = np.zeros((len(vectors), self.n_units))
        for i, line in enumerate(self.lines):
            product[i] += (line * vectors[i:]).sum(axis=0)
            product[i + 1 :] += line[1:] * vectors[i]
        return product

    @functools.cached_property
    def _breads_without(self) -> Floats:
        grams = _symmetric(self.lines)
        return _invert(np.subtract(self.gram, grams, out=grams), self.gram.diagonal()[0])

    def solve_without(self, vectors: Floats) -> Floats:
        """The inverse of X'X without each unit, times its column of `vectors`, or times their only one."""
        return np.array([(row * vectors).sum(axis=0) for row in self._breads_without])

    def jackknife(self, scores: Floats, contrast: Floats) -> Floats:
        """From the `scores` of the fit in which `contrast` is fixed, those of that fit without each unit."""
        moves, direction = self.solve_without(scores), self.solve_without(contrast.T)
        moves -= direction * ((contrast.T * moves).sum(axis=0) / (contrast.T * direction).sum(axis=0))
        return scores + self.times(moves)

    def find_dependent(self) -> Array:
        """Which coefficients are undetermined without some one unit. Its residuals then hide their error."""
        shares = 2 * self.bread - np.diag(self.bread.diagonal())
        leverages = sum((line * shares[i, i:, None]).sum(axis=0) for i, line in enumerate(self.lines))
        root = np.linalg.cholesky(self.bread)
        contrasts, is_dependent = self.contrasts @ root, np.zeros(len(self.contrasts), bool)
        for unit in np.flatnonzero(leverages > _FULL_LEVERAGE):
            values, vectors = np.linalg.eigh(
                root.T @ _symmetric([line[:, unit] for line in self.lines]) @ root
            )
            along = np.linalg.norm(contrasts @ vectors[:, values > _FULL_LEVERAGE], axis=1)
            is_dependent |= along > _UNCHANGED * np.linalg.norm(contrasts, axis=1)
        return is_dependent


def multiply(left: Floats, right: Floats) -> Floats:
    """A matrix product whose bits, unlike those of BLAS, are the same on every machine."""
    product = left[:, :1] * right[0]
    for i in range(1, len(right)):
        product += left[:, i, None] * right[i]
    return product


def check_size(sample: Sample, n_columns: int) -> None:
    """Under `frequency`, each observation has its own products of pairs of columns, in all the segments together."""
    if sample.units.copies is None:
        return
    n_copies = int(sample.units.copies @ (sample.units.total(sample.row_weights()) > 0))
    most = MOST_PRODUCTS // (math.comb(n_columns + 3, 2) - 2)
    if n_copies > most:
        raise ValueError(
            f"Wild() gives each observation a weight of its own, so frequency may total at most {most:,} here, "
            f"got {n_copies:,}. Use Multinomial()"
        )


def _list_lines(fit: LeastSquares) -> tuple[list[Floats], Array]:
    units, summands = fit.sample.units, fit.summands[:, : fit.sample.units.n_units]
    is_fixed = fit.sample.fixed_total is not None
    ends = np.maximum(fit.lines - is_fixed, 0)
    lines = [summands[first:last] for first, last in itertools.pairwise(ends)]
    if is_fixed:
        lines[0] = np.vstack([np.ones(units.n_units), lines[0]])
    copies = (lines[0][0] > 0) * (1 if units.copies is None else units.copies)
    return lines if (copies == 1).all() else [line.repeat(copies, axis=1) for line in lines], copies


def _symmetric(lines: list[Floats]) -> Floats:
    matrix = np.empty((len(lines), *lines[0].shape))
    for i, line in enumerate(lines):
        matrix[i, i:] = matrix[i:, i] = line
    return matrix


def _invert(matrices: Floats, sizes: Floats) -> Floats:
    """In place, along the last axis, by Gauss-Jordan elimination.

    An unknown whose pivot is only rounding, beside its entry in `sizes`, is dropped.
    """
    for i, line in enumerate(matrices):
        reciprocal = 1 / np.where(line[i] > (1 - _FULL_LEVERAGE) * sizes[i], line[i], np.inf)
        factors = matrices[:, i].copy()
        matrices[:, i], line[i], factors[i] = 0, 1, 0
        line *= reciprocal
        step = _VALUES_AT_ONCE // line.size + 1
        for first in range(0, len(matrices), step):
            matrices[first : first + step] -= factors[first : first + step, None] * line
    return matrices
