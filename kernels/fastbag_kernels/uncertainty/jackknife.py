"""The jackknife: the sum over units of the squared covariance of the prediction with being in the bag.

With that centred in N, one row a member, and centred predictions t, the plain estimate is |N't|² / B². A
member paired with itself inflates that. Leaving those pairs out, with Székely and Rizzo's U-centring, makes
it exactly unbiased for the value that endless members would give.
"""

import math
from typing import NamedTuple

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Floats
from ..compiler.simd import Vector

WIDTH = 16  # Predictions that are treated at once.


class Bags(NamedTuple):
    """All that the estimate needs of the counts."""

    matrix: Floats  # N', or the lower triangle of NN' with half its diagonal. It has an even number of rows.
    is_triangle: bool
    own_pairs: Floats  # For each member, what to take off for each unit of its t².
    scale: float  # From what is left to a variance.


class JackknifeJob(NamedTuple):
    bags: Bags
    outputs: Floats  # One row a member.
    tile: Floats
    ratios: Floats  # For each column of outputs: the estimate over the members' variance,
    spreads: Floats  # and their standard deviation.


@subroutine
def _centre(job: JackknifeJob, first: int, n_columns: int) -> Vector:
    """Fill the tile with deviations from the mean, in units that keep squares in range. Returns half those."""
    n_members = len(job.outputs)
    largest, total = simd.splat(2.0**-1000, WIDTH), simd.splat(0.0, WIDTH)
    for b in range(n_members):
        for i in range(n_columns):
            job.tile[b * WIDTH + i] = job.outputs[b, first + i] / 2 - job.outputs[0, first + i] / 2
        largest = simd.maximum(largest, simd.absolute(simd.load(job.tile, b * WIDTH, WIDTH)))
    for b in range(n_members):
        total += simd.load(job.tile, b * WIDTH, WIDTH) / largest
    for b in range(n_members):
        simd.store(job.tile, b * WIDTH, simd.load(job.tile, b * WIDTH, WIDTH) / largest - total / n_members)
    return largest


@subroutine
def _squared_length(bags: Bags, tile: Floats) -> Vector:
    """|N't|² for each column of the tile, which ends in a row of zeros."""
    total, n_members = simd.splat(0.0, WIDTH), len(bags.own_pairs)
    for k in range(0, len(bags.matrix), 2):
        upper = lower = simd.splat(0.0, WIDTH)
        for b in range(min(k + 2, n_members) if bags.is_triangle else n_members):
            t = simd.load(tile, b * WIDTH, WIDTH)
            upper += t * bags.matrix[k, b]
            lower += t * bags.matrix[k + 1, b]
        if bags.is_triangle:
            pairs = upper * simd.load(tile, k * WIDTH, WIDTH)
            pairs += lower * simd.load(tile, (k + 1) * WIDTH, WIDTH)
            total += pairs + pairs
        else:
            total += upper * upper + lower * lower
    return total


@kernel
def estimate_ratios(job: JackknifeJob, start: int, stop: int) -> None:
    """Items are tiles of columns."""
    bags, n_members = job.bags, len(job.outputs)
    for first in range(start * WIDTH, stop * WIDTH, WIDTH):
        n_columns = min(WIDTH, len(job.ratios) - first)
        half_units = _centre(job, first, n_columns)
        estimates, squares = _squared_length(bags, job.tile), simd.splat(0.0, WIDTH)
        for b in range(n_members):
            t = simd.load(job.tile, b * WIDTH, WIDTH)
            estimates, squares = estimates - t * t * bags.own_pairs[b], squares + t * t
        for i in range(n_columns):
            variance = squares[i] / (n_members - 1)
            job.ratios[first + i] = estimates[i] * bags.scale / variance if variance > 0 else 0.0
            job.spreads[first + i] = 2 * math.sqrt(variance) * half_units[i]
