"""Standard errors of an ensemble's predictions, by the infinitesimal jackknife (Wager, Hastie and Efron 2014)."""

import math
import warnings
from typing import Any

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.uncertainty.jackknife import WIDTH, Bags, JackknifeJob, estimate_errors

from ..ensembles.members import Members, draw_counts
from ..launch import launch
from ..sampling.design import Design
from ..sampling.schemes import Blocks, Subsample
from ..trees.grove import Grove
from .chunks import chunks

FEWEST_MEMBERS = 4
MOST_CELLS = 2**28  # Of the matrix in `Bags`.
TOLERABLE_NOISE = 0.5
# Bayesian weights are rounded to this grid, so that BLAS adds their products exactly, in whatever order.
GRID = 256
PANEL_CELLS, FEWEST_IN_PANEL, SLICE_CELLS = 2**21, 32, 2**17


class FewMembersWarning(UserWarning):
    """The ensemble has too few members for its rows, so standard errors are too large."""


def summarise_bags(design: Design, n_members: int, n_jobs: int | None) -> Bags:
    """Holds `n_members` times the lesser of that and the number of units."""
    units = design.units
    n_units, n_free = units.n_units, units.n_units - len(units.stratum_sizes)
    if isinstance(design.scheme, Blocks):
        raise ValueError("predict_std cannot use Blocks, which draws no row alone: pass blocks as groups")
    if n_members < FEWEST_MEMBERS:
        raise ValueError(f"predict_std needs at least {FEWEST_MEMBERS} members, got {n_members}")
    if n_members * min(n_members, n_units) > MOST_CELLS:
        raise ValueError(f"predict_std takes at most {math.isqrt(MOST_CELLS):,} members on this many rows")

    if is_triangle := n_units > n_members:
        matrix = _products(design, n_members, n_jobs)
        for axis in 0, 1:  # Centres the counts.
            matrix -= matrix.mean(axis=axis, keepdims=True)
        lengths = matrix.diagonal().copy()
        matrix = np.tril(matrix)
        np.fill_diagonal(matrix, lengths / 2)
    else:
        matrix = _panel(design, 0, n_members, n_jobs).T / (GRID if design.is_fractional else 1.0)
        matrix = np.ascontiguousarray(matrix - matrix.mean(axis=1, keepdims=True))
        lengths = (matrix * matrix).sum(axis=0)
    total = math.fsum(lengths)
    if total <= 0 or n_free == 0:
        raise ValueError("predict_std needs members fitted on different resamples, but all are the same")

    # Drawing without replacement damps each covariance by the share that is left out.
    is_damped = isinstance(design.scheme, Subsample) and design.size < n_units
    factor = n_free / n_units / (1 - design.size / n_units) ** 2 if is_damped else 1.0
    shares = np.ones(1) if units.shares is None else units.shares
    count_variance = factor * total / (n_members - 1) / n_free
    n_pairs = n_members * (n_members - 3)
    return Bags(
        matrix=np.pad(matrix, [(0, len(matrix) % 2), (0, 0)]),
        is_triangle=is_triangle,
        own_pairs=(n_members * lengths - total / (n_members - 1)) / (n_members - 2),
        scale=factor / n_pairs,
        noise=count_variance * math.sqrt(2 * n_free * math.fsum(shares**2) / len(shares) / n_pairs),
        ceiling=count_variance * float(shares.max()),  # By Bessel's inequality.
    )


def _panel(design: Design, start: int, stop: int, n_jobs: int | None) -> Array:
    """Some members' counts of each unit, as narrow integers."""
    dtype = np.uint16 if design.is_fractional else np.uint8 if design.fits(255) else np.int32
    panel, step = np.empty((stop - start, design.units.n_units), dtype), max(SLICE_CELLS // design.n_rows, 1)
    for first in range(start, stop, step):
        counts = design.units.of_units("counts", draw_counts(design, first, min(first + step, stop), n_jobs))
        panel[first - start :][:step] = np.rint(counts * GRID) if design.is_fractional else counts
    return panel


def _products(design: Design, n_members: int, n_jobs: int | None) -> Floats:
    """The inner product of each two members' counts. Panels are drawn again as needed, and never all held."""
    n_units, products = design.units.n_units, np.zeros((n_members, n_members))
    size = min(max(PANEL_CELLS // n_units, FEWEST_IN_PANEL), n_members)
    width = max(SLICE_CELLS // size, 256)
    for a in range(0, n_members, size):
        upper = _panel(design, a, min(a + size, n_members), n_jobs)
        for b in range(0, a + 1, size):
            lower = upper if a == b else _panel(design, b, b + size, n_jobs)
            block = products[a : a + size, b : b + size]
            for first in range(0, n_units, width):
                left, right = (panel[:, first : first + width].astype(np.float64) for panel in (upper, lower))
                block += left @ right.T
            products[b : b + size, a : a + size] = block.T
    products /= GRID**2 if design.is_fractional else 1
    return products


def standard_errors(members: Members, bags: Bags, table: Any, hard: bool, n_jobs: int | None) -> Floats:
    """For each row and output."""
    if (excess := bags.noise / (TOLERABLE_NOISE * bags.ceiling)) > 1:
        warnings.warn(
            f"{len(members)} members are too few for this many rows, so predict_std overstates the error. "
            f"Raise n_estimators to {math.ceil(len(members) * excess):,} or more.",
            FewMembersWarning,
            stacklevel=3,
        )
    errors = np.empty((table.n_rows, members.n_outputs))
    for rows, part in chunks(table, len(members) * members.n_outputs):
        if isinstance(members, Grove) and not hard:
            outputs = members.member_outputs(part, n_jobs)
        else:
            outputs = np.stack([members[b : b + 1].sum_outputs(part, hard, 1) for b in range(len(members))])
        _estimate(bags, outputs.reshape(len(members), -1), errors[rows].reshape(-1), n_jobs)
    return errors


def _estimate(bags: Bags, outputs: Floats, errors: Floats, n_jobs: int | None) -> None:
    def make_job() -> JackknifeJob:
        return JackknifeJob(bags, outputs, scratch((len(outputs) + 1) * WIDTH), errors)

    launch(estimate_errors, make_job, -(-len(errors) // WIDTH), 2 * bags.matrix.size + 3000, n_jobs=n_jobs)
