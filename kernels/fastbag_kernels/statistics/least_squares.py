"""The steps of least squares: a change of basis, groups' sums of products, and many small systems at once."""

import math

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, uint64

VECTOR_SIZE, UNROLLED = 8, 4
ROWS_IN_REGISTERS = 4 * VECTOR_SIZE

COLLINEAR = 1e-11  # The share of a column's size that may be left once the others are taken out of it.
# The mean square of a column, in its own units, that orthogonalising may leave in place of 0.
_ROUNDING = 1e-26
_UNCHANGED = 1e-7  # The share of its scale by which a coefficient may move along a null direction.


@kernel
def change_basis(columns: Floats, n_rows: int, scales: Floats, shares: Floats) -> None:
    """Divide each column by its scale, and take from it its shares of the new columns before it.

    A column is a row of `columns`, with room for `n_rows` rounded up to a multiple of `ROWS_IN_REGISTERS`.
    """
    stride = columns.shape[1]
    for first in range(0, n_rows, ROWS_IN_REGISTERS):
        for j in range(1, len(columns)):
            values = simd.load(columns, j * stride + first, ROWS_IN_REGISTERS) / scales[j]
            for i in range(j):
                values -= simd.load(columns, i * stride + first, ROWS_IN_REGISTERS) * shares[j, i]
            simd.store(columns, j * stride + first, values)


@kernel
def add_products(tables: Floats, columns: Floats, weights: Floats, groups: Int32s, rows: Floats) -> None:
    """Add the weighted products of each row's pairs of columns to its group's table, if it has one.

    For each `VECTOR_SIZE` columns in turn, a table has their products with column 0, 1 and so on to the last of them.
    The number of columns is rounded up to a multiple of `UNROLLED` there, and of `VECTOR_SIZE` in the scratch `rows`.
    """
    width = rows.shape[1]
    for first in range(0, len(groups), len(rows)):
        n_rows = min(len(rows), len(groups) - first)
        for j in range(len(columns)):
            for row in range(n_rows):
                rows[row, j] = columns[j, uint64(first + row)]
        for row in range(n_rows):
            place, weight = groups[uint64(first + row)] * tables.shape[1], weights[uint64(first + row)]
            for j in range(0, width if 0 <= place < tables.size else 0, VECTOR_SIZE):
                weighted = simd.load(rows, row * width + j, VECTOR_SIZE) * weight
                for i in range(0, min(j + VECTOR_SIZE, len(columns)), UNROLLED):
                    for k in range(UNROLLED):
                        products = weighted * rows[row, uint64(i + k)]
                        simd.store(tables, place, simd.load(tables, place, VECTOR_SIZE) + products)
                        place += VECTOR_SIZE


@subroutine
def _subtract_product(target: Array, one: Array, other: Array) -> None:
    for system in range(len(target)):
        target[system] -= one[system] * other[system]


@subroutine
def _add_multiple(target: Array, values: Array, factor: float) -> None:
    for system in range(len(target)):
        target[system] += factor * values[system]


@subroutine
def _mark_undetermined(
    coefficients: Array, sums: Array, transform: Floats, dropped: int, direction: Array
) -> None:
    """Set to NaN those of one system's coefficients that change along the null direction of a dropped unknown."""
    p, largest = len(coefficients), 1.0
    direction[dropped] = 1
    for i in range(dropped - 1, -1, -1):
        line, total = i * (2 * p + 3 - i) // 2, 0.0
        for j in range(1, dropped - i + 1):
            total += sums[line + j].real * direction[i + j].real
        direction[i] = step = -total / sums[line].real
        largest = max(largest, abs(step))
    for j in range(p):
        change = scale = 0.0
        for i in range(dropped + 1):
            change, scale = change + transform[i, j] * direction[i].real, scale + abs(transform[i, j])
        if abs(change) > _UNCHANGED * scale * largest:
            coefficients[j] = math.nan


@kernel
def eliminate(sums: Array, is_dropped: Array, work: Array) -> bool:
    """Solve by elimination, in place, the normal equations in each column of `sums`, and tell if any is singular.

    Those are the upper triangle, line by line, with y's column last. An unknown whose pivot is lost in rounding
    is dropped, and set to 0. The solutions are left in `work`, which has one more row for scratch.
    """
    p, factors, line, is_any_dropped = len(is_dropped), work[-1], 0, False
    for i in range(p):
        for system in range(len(factors)):
            work[i, system] = max(COLLINEAR * sums[line, system].real, _ROUNDING * sums[0, system].real)
        line += p + 1 - i
    line = 0
    for i in range(p):
        for system in range(len(factors)):
            is_dropped[i, system] = not sums[line, system].real > work[i, system].real
            if is_dropped[i, system]:
                is_any_dropped = True
                for entry in range(p + 1 - i):
                    sums[line + entry, system] = entry == 0
        target = line + p + 1 - i
        for j in range(1, p - i):
            for system in range(len(factors)):
                factors[system] = sums[line + j, system] / sums[line, system]
            for entry in range(line + j, line + p + 1 - i):
                _subtract_product(sums[target], factors, sums[entry])
                target += 1
        line += p + 1 - i
    for i in range(p - 1, -1, -1):
        line -= p + 1 - i
        known = sums[line + p - i]
        for j in range(1, p - i):
            _subtract_product(known, sums[line + j], work[i + j])
        for system in range(len(factors)):
            work[i, system] = known[system] / sums[line, system]
    return is_any_dropped


@kernel
def solve(sums: Array, transform: Floats, coefficients: Array, is_dropped: Array, work: Array) -> None:
    """The solutions of `eliminate`, led back by `transform` to the original basis.

    There, only the coefficients that a dropped unknown leaves undetermined are NaN.
    """
    p, n_systems = coefficients.shape
    is_any_dropped = eliminate(sums, is_dropped, work)
    for j in range(p):
        for system in range(n_systems):
            coefficients[j, system] = 0
        for i in range(p):
            _add_multiple(coefficients[j], work[i], transform[i, j])
    for system in range(n_systems * is_any_dropped):
        for i in range(p):
            if is_dropped[i, system]:
                _mark_undetermined(coefficients[:, system], sums[:, system], transform, i, work[:, system])
