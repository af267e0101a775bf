"""Logistic regression on weighted rows, by Newton's method.

Where the classes are separated, the likelihood rises for ever along some direction, and its curvature there falls
by a constant factor with each step. Such a direction ends as a lost pivot, just as collinear columns do. The
coefficients that change along it are infinite, and the others converge. A pivot that is lost from the start shows
collinear columns, whose coefficients are undefined.
"""

import math
from typing import NamedTuple

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import Floats
from ..sampling.sampler import clear
from .least_squares import ROWS_IN_REGISTERS, VECTOR_SIZE

BLOCK = 256  # Rows whose columns stay in the first cache.
MOST_PASSES = 300

# Steps are measured by the most that they could change any row's log odds.
_TOLERANCE = 1e-14
_KEEPS_CURVATURE = 1e-3
_LOST = 1e-11  # A pivot's share of what it could be.
_SEPARATED = 1e-7  # Once one is lost, a row with a smaller chance of the other class determines nothing.
_UNCHANGED = 1e-6  # The share of its scale by which a coefficient may move along a null direction.

_LARGEST_EXPONENT = 200.0  # Products of smaller chances would be subnormal, and slow.
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest whole number in the last bits.
_LOG_TWO_HIGH, _LOG_TWO_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))


@subroutine
def _exp_of_minus(x: simd.Vector) -> simd.Vector:
    """To the last bit or two, from IEEE arithmetic alone."""
    x = simd.minimum(x, _LARGEST_EXPONENT)
    rounded = x * (1 / _LOG_TWO_HIGH) + _ROUNDER
    halvings = rounded - _ROUNDER
    rest = (halvings * _LOG_TWO_HIGH - x) + halvings * _LOG_TWO_LOW
    square, series = rest * rest, simd.splat(_EXP_SERIES[0], ROWS_IN_REGISTERS)
    for k in range(1, len(_EXP_SERIES), 2):  # Two terms at a time halve the wait for the last.
        series = series * square + (rest * _EXP_SERIES[k] + _EXP_SERIES[k + 1])
    exponents = simd.reinterpret(rounded, np.int64) << 52
    return simd.reinterpret(simd.reinterpret(series, np.int64) - exponents, np.float64)


@subroutine
def _add_totals(sums: Floats, j: int, a: simd.Vector, b: simd.Vector, c: simd.Vector, d: simd.Vector) -> None:
    totals = simd.lanes((simd.total(a), simd.total(b), simd.total(c), simd.total(d)))
    simd.store(sums, j, simd.load(sums, j, 4) + totals)


class LogisticRows(NamedTuple):
    """The data. Rows are padded with zeros to a multiple of `ROWS_IN_REGISTERS`."""

    columns: Floats  # One in each row. They are nearly orthogonal, with a mean square near 1.
    signs: Floats  # 1 for the positive class, and -1 for the other.
    offsets: Floats  # Added to the log odds. It may be empty.
    extents: Floats  # Each column's largest magnitude.
    transform: Floats  # From the columns' coefficients, one in each row, to the outputs.


class LogisticSolver(NamedTuple):
    """One thread's state. The caller sets `weights` and `coefficients`, from which the search starts."""

    rows: LogisticRows
    weights: Floats
    coefficients: Floats
    residuals: Floats  # Weighted.
    curvatures: Floats  # Of one block.
    gradient: Floats  # With room for three more entries, as each row of `hessian` has.
    hessian: Floats  # Its lower triangle.
    factors: Floats  # L of L D L' below the diagonal, and 1 / D on it, or 0 for a lost pivot.
    step: Floats

    @subroutine
    def predict(self, first: int, n_rows: int, least_chance: float) -> None:
        """Set the residuals and curvatures of a block. A row that is surer than `least_chance` has no curvature."""
        rows, stride = self.rows, self.rows.columns.shape[1]
        for row in range(0, n_rows, ROWS_IN_REGISTERS):
            odds = simd.splat(0.0, ROWS_IN_REGISTERS)
            if len(rows.offsets):
                odds = simd.load(rows.offsets, first + row, ROWS_IN_REGISTERS)
            for j in range(len(self.coefficients)):
                odds += (
                    simd.load(rows.columns, j * stride + first + row, ROWS_IN_REGISTERS)
                    * self.coefficients[j]
                )
            ratio = _exp_of_minus(abs(odds))
            likelier = 1.0 / (1.0 + ratio)
            rarer = ratio * likelier
            signs = simd.load(rows.signs, first + row, ROWS_IN_REGISTERS)
            weights = simd.load(self.weights, first + row, ROWS_IN_REGISTERS)
            misses = simd.where(odds * signs > 0.0, rarer, likelier)
            simd.store(self.residuals, first + row, weights * signs * misses)
            simd.store(
                self.curvatures, row, simd.where(rarer > least_chance, weights * rarer * likelier, 0.0)
            )

    @subroutine
    def _column(self, j: int, row: int) -> simd.Vector:
        """The last column stands for any after it."""
        columns = self.rows.columns
        return simd.load(columns, min(j, len(columns) - 1) * columns.shape[1] + row, VECTOR_SIZE)

    @subroutine
    def add_to_gradient(self, j: int, first: int, n_rows: int) -> None:
        """Add a block's part of four entries, from entry j."""
        a = b = c = d = simd.splat(0.0, VECTOR_SIZE)
        for k in range(n_rows // VECTOR_SIZE):
            row = first + k * VECTOR_SIZE
            residuals = simd.load(self.residuals, row, VECTOR_SIZE)
            a, b = a + residuals * self._column(j, row), b + residuals * self._column(j + 1, row)
            c, d = c + residuals * self._column(j + 2, row), d + residuals * self._column(j + 3, row)
        _add_totals(self.gradient, j, a, b, c, d)

    @subroutine
    def add_to_hessian(self, i: int, j: int, first: int, n_rows: int) -> None:
        """The same for lines i and i - 1, which share the loads of four columns."""
        a = b = c = d = e = f = g = h = simd.splat(0.0, VECTOR_SIZE)
        for k in range(n_rows // VECTOR_SIZE):
            row, curvatures = (
                first + k * VECTOR_SIZE,
                simd.load(self.curvatures, k * VECTOR_SIZE, VECTOR_SIZE),
            )
            one, other = curvatures * self._column(i, row), curvatures * self._column(max(i - 1, 0), row)
            w, x, y, z = (
                self._column(j, row),
                self._column(j + 1, row),
                self._column(j + 2, row),
                self._column(j + 3, row),
            )
            a, b, c, d = a + one * w, b + one * x, c + one * y, d + one * z
            e, f, g, h = e + other * w, f + other * x, g + other * y, h + other * z
        _add_totals(self.hessian[i], j, a, b, c, d)
        if i > 0:
            _add_totals(self.hessian[i - 1], j, e, f, g, h)

    @subroutine
    def differentiate(self, needs_hessian: bool, least_chance: float) -> None:
        """One pass over the rows."""
        p = len(self.coefficients)
        clear(self.gradient)
        for i in range(p * needs_hessian):
            clear(self.hessian[i])
        for first in range(0, len(self.weights), BLOCK):
            n_rows = min(BLOCK, len(self.weights) - first)
            self.predict(first, n_rows, least_chance)
            for j in range(0, p, 4):
                self.add_to_gradient(j, first, n_rows)
                for i in range(p - 1 if needs_hessian else -1, j - 1, -2):
                    self.add_to_hessian(i, j, first, n_rows)

    @subroutine
    def factorise(self, size: float) -> bool:
        """Whether a pivot is lost, being next to nothing beside its column's curvature or `size`."""
        factors, is_any_lost = self.factors, False
        for i in range(len(factors)):
            for j in range(i):
                entry = self.hessian[i, j]
                for k in range(j):
                    entry -= factors[i, k] * factors[j, k]
                factors[i, j] = entry
            pivot = self.hessian[i, i]
            for j in range(i):
                pivot -= factors[i, j] * factors[i, j] * factors[j, j]
                factors[i, j] *= factors[j, j]
            is_kept = pivot > _LOST * max(self.hessian[i, i], size)
            factors[i, i] = 1 / pivot if is_kept else 0.0
            is_any_lost |= not is_kept
        return is_any_lost

    @subroutine
    def substitute_back(self) -> None:
        for i in range(len(self.step) - 1, 0, -1):
            for j in range(i):
                self.step[j] -= self.factors[i, j] * self.step[i]

    @subroutine
    def find_step(self) -> None:
        for i in range(len(self.step)):
            entry = self.gradient[i]
            for j in range(i):
                entry -= self.factors[i, j] * self.step[j]
            self.step[i] = entry
        for i in range(len(self.step)):
            self.step[i] *= self.factors[i, i]
        self.substitute_back()

    @subroutine
    def slope(self) -> float:
        """Of the log likelihood, along the step."""
        total = 0.0
        for j in range(len(self.step)):
            total += self.gradient[j] * self.step[j]
        return total

    @subroutine
    def reach(self, coefficients: Floats) -> float:
        total = 0.0
        for j in range(len(coefficients)):
            total += abs(coefficients[j]) * self.rows.extents[j]
        return total

    @subroutine
    def weigh_rarer_class(self) -> float:
        positive = negative = simd.splat(0.0, VECTOR_SIZE)
        for row in range(0, len(self.weights), VECTOR_SIZE):
            weights, signs = (
                simd.load(self.weights, row, VECTOR_SIZE),
                simd.load(self.rows.signs, row, VECTOR_SIZE),
            )
            positive += simd.where(signs > 0.0, weights, 0.0)
            negative += simd.where(signs < 0.0, weights, 0.0)
        return min(simd.total(positive), simd.total(negative))

    @subroutine
    def maximise(self, size: float, outputs: Floats) -> bool:
        """Whether it converged. If it lost a pivot, a last pass finds the factors without the separated rows.

        It sets to NaN the `outputs` that collinear columns leave undefined.
        """
        reach = slope = 0.0
        needs_hessian, is_any_lost, has_converged = True, False, False
        for n_passes in range(MOST_PASSES):
            self.differentiate(needs_hessian, _SEPARATED * has_converged)
            # Curvature changes by a factor of at most exp(reach), so any other step has raised the likelihood.
            if reach > 1 and self.slope() < -slope / (2 + reach) and not has_converged:
                reach, slope = reach / 2, slope / 2
                for j in range(len(self.step)):
                    self.step[j] /= 2
                    self.coefficients[j] -= self.step[j]
                continue
            drift = 0.0 if needs_hessian else reach  # Since the Hessian was found.
            if needs_hessian:
                is_any_lost = self.factorise(size)
            for j in range(len(self.step) * (is_any_lost and n_passes == 0)):
                if self.factors[j, j] == 0:
                    self.mark_undetermined(outputs, j, math.nan)
            if has_converged:
                return True
            self.find_step()
            reach, slope = self.reach(self.step), self.slope()
            for j in range(len(self.step)):
                self.coefficients[j] += self.step[j]
            has_converged = min(reach * (reach + drift), reach / self.reach(self.coefficients)) <= _TOLERANCE
            if has_converged and not is_any_lost:
                return True
            needs_hessian = has_converged or reach > _KEEPS_CURVATURE or not needs_hessian
        return False

    @subroutine
    def mark_undetermined(self, outputs: Floats, lost: int, factor: float) -> None:
        """Multiply by `factor` the outputs that change along the null direction of a lost pivot."""
        transform, largest = self.rows.transform, 0.0
        for j in range(len(self.step)):
            self.step[j] = j == lost
        self.substitute_back()
        for j in range(len(self.step)):
            largest = max(largest, abs(self.step[j]))
        for k in range(len(outputs)):
            change = scale = 0.0
            for j in range(len(self.step)):
                change, scale = change + transform[j, k] * self.step[j], scale + abs(transform[j, k])
            if abs(change) > _UNCHANGED * scale * largest:
                outputs[k] *= factor

    @subroutine
    def solve(self, outputs: Floats, separated: float) -> None:
        """An output that runs off toward infinity is multiplied by `separated`."""
        size = self.weigh_rarer_class()
        clear(outputs)
        has_converged = size > 0 and self.maximise(size, outputs)
        n_lost = 0
        for j in range(len(self.step)):
            n_lost += self.factors[j, j] == 0
        for k in range(len(outputs)):
            if not (has_converged and n_lost):  # A far row may have hidden a pivot at first.
                outputs[k] = 0.0 if has_converged else math.nan
            for j in range(len(self.step)):
                outputs[k] += self.rows.transform[j, k] * self.coefficients[j]
        for j in range(len(self.step) * has_converged):
            if self.factors[j, j] == 0:
                self.mark_undetermined(outputs, j, separated)
