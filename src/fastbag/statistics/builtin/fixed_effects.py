"""Least squares with sets of fixed effects, whose coefficients are never estimated.

A set is *nested* if each of its levels lies in one unit. No resample then changes a level's means, so taking them
out once is exact. Other sets become hidden dummies if those are cheap. Or else they too are taken out once, which
leaves the estimate exact, and the replicates right to first order.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s
from fastbag_kernels.statistics.fixed_effects import absorb_effects
from fastbag_kernels.statistics.least_squares import COLLINEAR

from ...inputs.labels import encode_labels
from ...parallel.launch import interruptibly
from ..data.samples import Sample, find_scale
from .least_squares import LeastSquares

# Of the hidden dummies: their pairs in all the units, and their values in all the rows.
MOST_HIDDEN_PRODUCTS, MOST_HIDDEN_VALUES = 2**17, 2**22
MOST_STEPS = 10_000
_CONVERGED, _ABSORBED = (
    1e-12,
    1e-8,
)  # Shares of a column's size. An error of e moves a coefficient by e squared.


class AbsorbedLeastSquares(LeastSquares):
    """A slope for each row of `x` but the last `n_sets`, which hold the codes of levels."""

    def __init__(self, sample: Sample, x: Floats, y: Floats, *, n_sets: int) -> None:
        if sample.is_chunk:
            raise ValueError(
                "absorb needs all the rows of a level at once: pass data.compute() for a Dask array"
            )
        n_slopes, weights = len(x) - n_sets, sample.row_weights()
        sets = [encode_labels("absorb", codes.astype(np.int32), len(y))[1] for codes in x[n_slopes:]]
        losses = [_find_loss(sample, levels, weights > 0) for levels in sets]
        nested = [levels for levels, loss in zip(sets, losses, strict=True) if loss == 0]
        crossed = [levels for levels, loss in zip(sets, losses, strict=True) if loss > 0]
        n_hidden = sum(int(levels.max()) for levels in crossed)
        columns = np.vstack([x[:n_slopes], y])
        columns -= sample.find_centre(columns)
        columns[:, weights == 0] = 0
        if (
            n_hidden**2 * sample.units.n_units <= MOST_HIDDEN_PRODUCTS
            and n_hidden * len(y) <= MOST_HIDDEN_VALUES
        ):
            dummies = [levels == np.arange(1, levels.max() + 1)[:, None] for levels in crossed]
            columns, crossed = np.vstack([columns[:-1], *dummies, columns[-1]]), []
        _take_out(columns, nested, weights)
        inflation, are_lone = 1.0, [False] * n_slopes
        if crossed:
            if sum(losses) >= 1:
                raise ValueError("absorb leaves no residuals: it has as many levels as the data has rows")
            inflation = 1 / math.sqrt(1 - sum(losses))
            are_lone = [_varies_in_one_unit(sample, column) for column in columns[:-1]]
            _take_out(columns, sets, weights)
        super().__init__(sample, columns[:-1], columns[-1], shown=slice(1, n_slopes + 1), inflation=inflation)
        self.rests_on_one_unit = np.array(are_lone)


def _find_loss(sample: Sample, levels: Int32s, is_counted: Array) -> float:
    """The share of the units' residual variance that a set takes: 1 / k in a level that k > 1 units share."""
    units, levels = sample.units, levels[is_counted]
    n_rows = n_units = np.bincount(levels, None if units.frequency is None else units.frequency[is_counted])
    if units.groups is not None:
        cells = np.sort(levels * np.int64(units.n_units) + units.groups[is_counted])
        n_units = np.bincount(cells[np.diff(cells, prepend=-1) > 0] // units.n_units)
    is_shared = n_units > 1
    return float((n_rows[is_shared] / n_units[is_shared]).sum() / max(n_rows[n_rows > 1].sum(), 1))


def _varies_in_one_unit(sample: Sample, column: Floats) -> bool:
    """Taking out a crossed set would spread it over all the units, and hide that."""
    sizes = np.abs(column)
    varies = sample.units.total(1.0 * (sizes > _ABSORBED * sizes.max())) > 0
    return bool(sample.population[varies].sum() == 1)


def _take_out(columns: Floats, sets: Sequence[Int32s], weights: Floats) -> None:
    """Replace each column by its residuals, or by zeros if those are only rounding."""
    if not sets:
        return
    largest = max(sets, key=np.max)
    steps = [(_Effects([largest], weights), COLLINEAR)]
    if len(sets) > 1:  # The largest has by then taken what could swamp the rest.
        steps.append((_Effects(sets, weights), _ABSORBED))
    for column in columns:
        for effects, least in steps:
            scale = find_scale(column)
            residuals = effects.find_residuals(column / scale)
            residuals[weights == 0] = 0
            column[:] = residuals * scale if np.abs(residuals).max() > least else 0


class _Effects:
    def __init__(self, sets: Sequence[Int32s], weights: Floats) -> None:
        firsts = np.cumsum([0, *(levels.max() + 1 for levels in sets[:-1])], dtype=np.int32)
        self.levels, self.weights = np.column_stack(sets) + firsts, weights / find_scale(weights)
        totals = np.concatenate([np.bincount(levels, self.weights) for levels in sets])
        self.reciprocals = 1 / np.where(totals > 0, totals, np.inf)

    def _absorb(self, residuals: Floats, values: Floats, effects: Floats) -> Floats:
        sums = np.empty(len(effects))
        arguments = residuals, sums, values, effects, self.levels, self.weights
        interruptibly(partial(absorb_effects, *arguments), 3.0 * self.levels.size)
        return sums

    def find_residuals(self, values: Floats) -> Floats:
        """By conjugate gradients. The first step takes out the levels' means, which is all that one set needs."""
        effects, residuals, zeros = (
            np.zeros(len(self.reciprocals)),
            np.empty(len(values)),
            np.zeros(len(values)),
        )
        sums, direction, last_size = self._absorb(residuals, values, effects), effects.copy(), 1.0
        least = _CONVERGED**2 * (self.weights * values * values).sum()
        for _ in range(MOST_STEPS):
            means = sums * self.reciprocals
            size = (sums * means).sum()
            if size <= least:
                self._absorb(residuals, values, effects)
                return residuals
            direction, last_size = means + size / last_size * direction, size
            changes = self._absorb(residuals, zeros, direction)
            step = -size / (direction * changes).sum()
            effects += step * direction
            sums += step * changes
        raise ValueError(
            f"the fixed effects did not converge in {MOST_STEPS:,} steps, because too few rows link their levels. "
            "Absorb fewer sets"
        )
