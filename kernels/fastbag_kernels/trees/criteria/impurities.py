"""Impurities of classes, each as a score that a split raises: the larger, the purer.

A side's score depends on its weight and on the sum of one term for each class. All are vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from ...compiler import simd, subroutine
from ...compiler.simd import Vector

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

    pure_score: float = 1.0  # For a unit of weight in a leaf of its own.

    @subroutine
    def term(self, weight: Vector) -> Vector:
        return weight * weight

    @subroutine
    def score(self, terms: Vector, weight: Vector) -> Vector:
        return terms / weight

    @subroutine
    def tolerance(self, weight: float) -> float:
        return 2.0**-49 * weight


class Entropy(NamedTuple):
    """Scores Σ w log w - W log W."""

    pure_score: float = 0.0

    @subroutine
    def term(self, weight: Vector) -> Vector:
        return weight * logarithm(simd.maximum(weight, 2.0**-1000))

    @subroutine
    def score(self, terms: Vector, weight: Vector) -> Vector:
        return terms - self.term(weight)

    @subroutine
    def tolerance(self, weight: float) -> float:
        exponent = (np.float64(weight).view(np.int64) >> 52) - 1023
        return 2.0**-49 * weight * (abs(exponent) + 2)
