"""A nearly orthogonal basis for the columns of a regression, and each unit's sums of products in it.

The columns come as `blocks`: matrices with a column of the data in each row, and y last. A column of ones goes
before them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.statistics.least_squares import (
    COLLINEAR,
    ROWS_IN_REGISTERS,
    UNROLLED,
    VECTOR_SIZE,
    add_products,
    change_basis,
)

from ..data.samples import Sample, find_scale
from ..terms.pipeline import pad

MOST_IN_TABLES = 2**24
_VALUES_IN_CACHE = 2**16
_NO_PART = 1e-7


class Basis(NamedTuple):
    """New column j is `(column - centres[j]) / scales[j]`, less `shares[j, i]` of each new column i before it.

    The arrays may have a last axis of segments, which the transform then has too.
    """

    centres: Floats
    scales: Floats
    shares: Floats

    def transform(self, constant: float) -> Floats:
        """The matrix that gives the new columns from the old, if the first of those holds `constant`."""
        transform, diagonal = np.zeros_like(self.shares), np.arange(len(self.scales))
        transform[diagonal, diagonal] = 1 / self.scales
        transform[:, 0] -= self.centres / self.scales
        for i in range(len(transform) - 1):
            transform[i + 1 :] -= self.shares[i + 1 :, i, None] * transform[i]
        transform[:, 0] /= constant
        return transform

    def find_estimable(self, is_redundant: Array) -> Array:
        """For the ones and each column of X, whether it has no part in the combination that a redundant one is."""
        parts = np.abs(self.transform(1.0)[is_redundant, :-1])
        parts[:, 0] /= 1 + parts @ np.abs(self.centres[:-1])
        parts[:, 1:] *= self.scales[1:-1]
        return np.asarray((parts <= _NO_PART).all(axis=0))

    def take(self, columns: Array) -> "Basis":
        return Basis(self.centres[columns], self.scales[columns], self.shares[np.ix_(columns, columns)])


def find_basis(sample: Sample, blocks: list[Floats], rows: Ints, weights: Floats) -> tuple[Basis, Array]:
    """By modified Gram-Schmidt on `rows`. With it, which columns are there combinations of those before them."""
    centres = np.concatenate([[0], *(sample.find_centre(block)[:, 0] for block in blocks)])
    columns, weights = np.ones((len(centres), len(rows))), weights[rows]
    np.concatenate([block[:, rows] for block in blocks], out=columns[1:])
    columns -= centres[:, None]
    scales, shares = find_scale(columns), np.zeros((len(columns), len(columns)))
    columns /= scales[:, None]
    step, is_redundant = max(_VALUES_IN_CACHE // len(rows), 1), np.zeros(len(columns), bool)
    for i, column in enumerate(columns[:-1]):
        if np.abs(column).max() < COLLINEAR:
            is_redundant[i] = True
            continue
        weighted = weights * column
        squares = (weighted * column).sum()
        for first in range(i + 1, len(columns), step):
            later = columns[first : first + step]
            shares[first : first + step, i] = (later * weighted).sum(axis=1) / squares
            later -= shares[first : first + step, i, None] * column
    return Basis(centres, scales, shares), is_redundant


def _in_basis(sample: Sample, blocks: list[Floats], basis: Basis) -> Iterator[tuple[slice, Floats]]:
    """Ranges of rows, with their new columns at the start of a matrix that is used again for the next."""
    n_rows, n_columns = sample.units.n_rows, len(basis.centres)
    n_steps = min(max(_VALUES_IN_CACHE // n_columns, 512), n_rows) // ROWS_IN_REGISTERS + 1
    step = n_steps * ROWS_IN_REGISTERS
    # Its rows start in different cache sets.
    columns = scratch(n_columns * (step + VECTOR_SIZE)).reshape(n_columns, -1)
    columns[0] = 1
    for first in range(0, n_rows, step):
        rows = slice(first, min(first + step, n_rows))
        values = columns[1:, : rows.stop - first]
        np.concatenate([block[:, rows] for block in blocks], out=values)
        values -= basis.centres[1:, None]
        if sample.weight is not None:
            values[:, sample.weight[rows] == 0] = 0
        change_basis(columns, rows.stop - first, basis.scales, basis.shares)
        yield rows, columns


def sum_products(sample: Sample, blocks: list[Floats], basis: Basis) -> Floats:
    """The summands of the normal equations: their upper triangle, without the total weight if that is fixed."""
    units, n_columns = sample.units, len(basis.centres)
    summands = scratch((n_columns * (n_columns + 1) // 2 - 1) * pad(units.n_units)).reshape(
        -1, pad(units.n_units)
    )
    if units.groups is not None:
        _sum_by_group(summands[:, : units.n_units], sample, blocks, basis)
        return summands
    for rows, columns in _in_basis(sample, blocks, basis):
        values, line = columns[:, : rows.stop - rows.start], 0
        weighted = values if sample.weight is None else values * sample.weight[rows]
        for i in range(n_columns - 1):
            lines = summands[line : line + n_columns - i]
            line += len(lines)
            if units.of_row is None:
                np.multiply(weighted[i], values[i:], out=lines[:, rows])
            else:
                lines[:, units.of_row[rows]] = weighted[i] * values[i:]
    return summands if sample.fixed_total is None else summands[1:]


def _sum_by_group(summands: Floats, sample: Sample, blocks: list[Floats], basis: Basis) -> None:
    units, n_columns = sample.units, len(basis.centres)
    ends = np.arange(VECTOR_SIZE, n_columns + VECTOR_SIZE, VECTOR_SIZE)
    starts = np.append(0, VECTOR_SIZE * np.minimum(ends, -(-n_columns // UNROLLED) * UNROLLED).cumsum())
    i, j = np.triu_indices(n_columns)
    entries = (starts[j // VECTOR_SIZE] + i * VECTOR_SIZE + j % VECTOR_SIZE)[:-1]
    work = scratch(ROWS_IN_REGISTERS * ends[-1]).reshape(ROWS_IN_REGISTERS, -1)
    # A table is mostly padding if the columns are few, so very many groups take several passes.
    n_tables = max(max(summands.size, MOST_IN_TABLES) // starts[-1], 1)
    step = _VALUES_IN_CACHE // len(entries) + 1
    for first in range(0, units.n_units, n_tables):
        part = summands[:, first : first + n_tables]
        tables = scratch(part.shape[1] * starts[-1]).reshape(part.shape[1], -1)
        for rows, columns in _in_basis(sample, blocks, basis):
            weights = np.ones(rows.stop - rows.start) if sample.weight is None else sample.weight[rows].copy()
            add_products(tables, columns, weights, units.numbers[rows] - first, work)
        for group in range(0, len(tables), step):
            part[:, group : group + step] = tables[group : group + step, entries].T
