"""How much a least-squares fit rests on each of its units. No replicate depends on this, so it may use BLAS."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ..data.samples import find_scale

VALUES_AT_ONCE = 2**17
_RIDGE = 1e-11  # It keeps a fit without one unit solvable, and makes huge what only that unit determines.
_UNDETERMINED = 1e14  # The least variance that an output then has, over its variance on all the units.
_NO_RESIDUALS = 1e-18  # Of y's largest square. Rounding leaves less in groups that have effects of their own.


class Equations(NamedTuple):
    """Each unit's part in the normal equations of a fit."""

    # Their upper triangle, line by line, with y's column last. A first row of ones may be left out.
    summands: Floats
    copies: Floats
    contrasts: Floats  # A row for each output, which is that combination of the unknowns. It may be NaN.
    rests_on_one_unit: Array  # The outputs that are known to.
    are_rows: bool  # Whether each unit is one.
    bounds: Ints | None = None  # Of the strata's units, if there are several.
    is_linear: bool = True  # Or else it is one step of another fit, and its residuals are not y's own.


class NormalEquations:
    """Each of its `contrasts` has a variance of 1 if the errors have, and its output is `sizes` times as large."""

    def __init__(self, equations: Equations) -> None:
        self.equations, p = equations, equations.contrasts.shape[1]
        self.rows, self.columns = (each[:-1] for each in np.triu_indices(p + 1))  # Of each summand.
        entries = np.empty((p + 1, p + 1), np.intp)
        entries[self.rows, self.columns] = entries[self.columns, self.rows] = np.arange(len(self.rows))
        self.entries = entries[:p]  # The summand in each place of X'X, and then of X'y.
        totals = sum(summands @ equations.copies[units] for units, summands in self._list_units(1))
        table = np.take(totals, self.entries)
        self.gram = table[:, :p] + np.diag(np.where(table.diagonal() > 0, _RIDGE * table.diagonal(), 1))
        self.bread = np.linalg.inv(self.gram)
        self.solution = self.bread @ table[:, p]
        scales = find_scale(equations.contrasts)[:, None]
        contrasts = equations.contrasts / scales
        sizes = np.sqrt((contrasts @ self.bread * contrasts).sum(axis=1, keepdims=True))
        self.contrasts, self.sizes = contrasts / sizes, (sizes * scales)[:, 0]

    def _list_units(self, n_values: int) -> Iterator[tuple[slice, Floats]]:
        """Ranges of units, each with its summands. Each unit needs room for `n_values`."""
        summands = self.equations.summands
        step = max(VALUES_AT_ONCE // max(n_values, len(summands)), 16)
        for first in range(0, summands.shape[1], step):
            part = summands[:, first : first + step]
            is_whole = len(part) == len(self.rows)
            yield slice(first, first + step), part if is_whole else np.vstack([np.ones(part.shape[1]), part])

    def _factors_of(self, left: Floats, right: Floats) -> Floats:
        """The factor of each summand in `left @ (X'X, X'y) @ right`, for each row of those."""
        i, j = self.rows, self.columns
        return left[:, i] * right[:, j] + (i < j) * left[:, j] * right[:, i]

    def count_effective_units(self) -> Floats:
        """Kish's number, from the units' shares of each variance: by their leverage, or their scores if it is less."""
        directions = np.column_stack([self.contrasts @ self.bread, np.zeros(len(self.contrasts))])
        of_leverages = self._factors_of(directions, directions)
        of_scores = self._factors_of(directions, np.append(-self.solution, 1)[None])
        totals, squares = np.zeros((2, 2, len(directions)))
        for units, summands in self._list_units(len(directions)):
            shares = np.array([of_leverages @ summands, np.square(of_scores @ summands)])
            totals += shares @ self.equations.copies[units]
            squares += np.square(shares) @ self.equations.copies[units]
        return np.fmin(*totals**2 / squares)

    def describe_residuals(self) -> tuple[float, float]:
        """The standard deviation and the skewness of the units' residuals. The first unknown is the intercept."""
        copies, entries = self.equations.copies, self.entries[0]
        residuals, factors = np.empty(len(copies)), np.append(-self.solution, 1)
        for units, summands in self._list_units(1):
            weights = summands[0]
            residuals[units] = np.where(weights > 0, factors @ summands[entries] / np.sqrt(weights), 0)
        n_units, squares = copies.sum(), copies * residuals * residuals
        variance = squares.sum() / n_units
        if not (self.equations.is_linear and variance > _NO_RESIDUALS * self.gram[0, 0] / n_units):
            return 0.0, 0.0
        return np.sqrt(variance), squares @ residuals / n_units / variance**1.5

    def _solve_without(self, grams: Floats, contrasts: Floats) -> Floats:
        """For each unit, the inverse of X'X without it, times the contrasts in columns."""
        if not self.equations.are_rows:
            return np.linalg.solve(self.gram - grams, contrasts.T[None])
        directions, leverages = self.bread @ contrasts.T, grams.reshape(len(grams), -1) @ self.bread.ravel()
        moves = self.bread @ (grams @ directions)
        return directions + moves / np.maximum(1 - leverages, _RIDGE)[:, None, None]

    def leave_units_out(self, outputs: Array) -> tuple[Floats, Floats]:
        """A row of changes for each unit, whose squares add up to the variances, and the degrees of freedom.

        A variance is a quadratic form in the errors. `traces` and `squares` are the trace of its matrix and the sum
        of that one's squares, but for the part that `links` gathers, which lies between units.
        """
        contrasts, copies, p = np.nan_to_num(self.contrasts[outputs]), self.equations.copies, len(self.bread)
        changes, links = np.empty((len(copies), len(contrasts))), np.zeros((len(contrasts), p, p))
        traces, squares, largest = np.zeros((3, len(contrasts)))
        for units, summands in self._list_units(p * max(p, len(contrasts))):
            tables = summands.T[:, self.entries]
            grams = np.ascontiguousarray(tables[..., :p])
            directions = self._solve_without(grams, contrasts)
            changes[units] = np.einsum("upc,up->uc", directions, tables[..., p] - grams @ self.solution)
            moved = grams @ directions
            fitted = self.bread @ moved
            own, shared = np.einsum("upc,upc->uc", directions, moved), np.einsum("upc,upc->uc", fitted, moved)
            traces += copies[units] @ (own - shared)
            squares += copies[units] @ (own * (own - 2 * shared))
            links += np.ascontiguousarray(fitted.T * copies[units]) @ np.ascontiguousarray(
                moved.transpose(2, 0, 1)
            )
            largest = np.maximum(largest, own.max(axis=0))
        degrees = traces**2 / (squares + np.einsum("cij,cji->c", links, links))
        n_strata = self._centre_in_strata(changes)
        changes *= np.sqrt(copies)[:, None] * np.nan_to_num(self.sizes[outputs] / np.sqrt(traces))
        changes[0, (largest > _UNDETERMINED) | self.equations.rests_on_one_unit[outputs]] = np.inf
        return changes, np.fmax(np.fmin(degrees, copies.sum() - n_strata), 1)

    def _centre_in_strata(self, changes: Floats) -> int:
        """Returns their number."""
        bounds, copies = self.equations.bounds, self.equations.copies[:, None]
        if bounds is None:
            return 1
        totals, lengths = np.add.reduceat(copies, bounds[:-1]), np.diff(bounds)
        changes -= (np.add.reduceat(copies * changes, bounds[:-1]) / totals).repeat(lengths, axis=0)
        changes *= np.sqrt(totals / (totals - 1)).repeat(lengths, axis=0)
        return len(totals)
