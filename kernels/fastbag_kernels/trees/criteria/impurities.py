"""The impurities of classes, each written as a score that is larger for a purer node.

A child's score depends on its weight and on the sum of one term for each class. All of these are vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from ...compiler import kernel, simd, subroutine
from ...compiler.dtypes import Floats
from ...compiler.simd import Vector
from ..lanes import lane_indices

TABLE_SIZE = 2**12

_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_TWO_TO_52 = int(np.float64(2.0**52).view(np.int64))
_ODD_RECIPROCALS = tuple(2 / k for k in range(19, 0, -2))


@subroutine
def logarithm(x: Vector) -> Vector:
    """The natural logarithm of positive, normal doubles: to about an ulp, and the same on every machine."""
    pattern = simd.reinterpret(x, np.int64)
    biased = (pattern - _ROOT_HALF + (1023 << 52)) & (2047 << 52)
    mantissa = simd.reinterpret(pattern - biased + (1023 << 52), np.float64)  # Within √2 of 1.
    exponent = simd.reinterpret(simd.reinterpret(biased, np.uint64) >> 52 | _TWO_TO_52, np.float64)
    # log m = 2 atanh z. Pairing the terms halves the chain of dependent operations.
    z = (mantissa - 1.0) / (mantissa + 1.0)
    square = z * z
    series = square * _ODD_RECIPROCALS[0] + _ODD_RECIPROCALS[1]
    for k in range(2, len(_ODD_RECIPROCALS), 2):
        series = series * (square * square) + (square * _ODD_RECIPROCALS[k] + _ODD_RECIPROCALS[k + 1])
    return (exponent - (2.0**52 + 1023)) * math.log(2) + z * series


class Gini(NamedTuple):
    """Scores Σ w² / W."""

    pure_score: float = 1.0  # The score of one unit of weight in a pure leaf.

    @subroutine
    def term(self, weight: Vector) -> Vector:
        return weight * weight

    @subroutine
    def score(self, terms: Vector, weight: Vector) -> Vector:
        return terms / weight

    @subroutine
    def curvature(self, share: float) -> float:
        """A child of weight W with an excess S of a class of this share gains at most this times S² / W."""
        return 1.0

    @subroutine
    def tolerance(self, weight: float) -> float:
        return 2.0**-49 * weight


@subroutine
def _x_log_x(x: Vector) -> Vector:
    """A weight that was found by subtraction can be below zero, and then counts as zero."""
    return simd.maximum(x, 0.0) * logarithm(simd.maximum(x, 2.0**-1000))


@kernel
def _tabulate(table: Floats) -> None:
    for first in range(0, len(table), 4):
        simd.store(table, first, _x_log_x(simd.convert(lane_indices() + first, np.float64)))


class Entropy(NamedTuple):
    """Scores Σ w log w - W log W."""

    table: Floats  # The values of w log w for small integers, which most weights are.
    pure_score: float = 0.0

    @classmethod
    def allocate(cls) -> "Entropy":
        _tabulate(table := np.empty(TABLE_SIZE))
        return cls(table)

    @subroutine
    def term(self, weight: Vector) -> Vector:
        places = simd.convert(simd.minimum(weight, TABLE_SIZE - 1.0), np.int32) & TABLE_SIZE - 1
        if simd.bits(simd.convert(places, np.float64) != weight):
            return _x_log_x(weight)
        return simd.gather(self.table, simd.reinterpret(places, np.uint32))

    @subroutine
    def score(self, terms: Vector, weight: Vector) -> Vector:
        return terms - self.term(weight)

    @subroutine
    def curvature(self, share: float) -> float:
        """The same bound as `Gini.curvature`. It holds since log x is at most x - 1."""
        return 1.0 / share

    @subroutine
    def tolerance(self, weight: float) -> float:
        exponent = (np.float64(weight).view(np.int64) >> 52) - 1023
        return 2.0**-49 * weight * (abs(exponent) + 2)
