"""Logarithm and exponential from IEEE arithmetic alone. A platform's own may differ in the last bit."""

import math

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import uint64

LARGEST_RATE = 16.0

_LOG_TWO = 0.6931471805599453
_ROOT_HALF = 0x3FE6A09E667F3BCD  # The bits of sqrt(1/2).
_ATANH_SERIES = tuple(2 / k for k in range(21, 0, -2))
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))


@subroutine
def log(x: simd.Vector) -> simd.Vector:
    """The logarithm of positive, normal doubles."""
    bits = simd.reinterpret(x, np.int64)
    exponent = (bits - _ROOT_HALF) >> 52
    fraction = simd.reinterpret(bits - (exponent << 52), np.float64)  # Between sqrt(1/2) and sqrt(2).
    s = (fraction - 1.0) / (fraction + 1.0)
    square, series = s * s, s * 0.0
    for coefficient in _ATANH_SERIES:
        series = series * square + coefficient
    return simd.convert(simd.convert(exponent, np.int32), np.float64) * _LOG_TWO + s * series


@subroutine
def log_of(x: float) -> float:
    return log(simd.splat(x, 1))[0]


@subroutine
def log_of_one_plus(x: float) -> float:
    """log(1 + x), precise for a small x too. The second factor undoes the rounding of 1 + x."""
    rounded = 1 + x
    return x if rounded == 1 else log_of(rounded) * (x / (rounded - 1))


@subroutine
def exponentials(words: simd.Vector) -> simd.Vector:
    """A positive standard exponential from each random word."""
    one_to_two = simd.reinterpret((words >> uint64(12)) | uint64(0x3FF << 52), np.float64)
    return 0.0 - log(one_to_two - (1 - 2.0**-53))


@subroutine
def exp_of_minus(rate: simd.Vector) -> simd.Vector:
    """exp(-rate), to 14 digits, for a rate between 0 and LARGEST_RATE, or for a vector of them."""
    series = rate * 0.0
    for coefficient in _EXP_SERIES:
        series = series * (rate / 64) + coefficient
    for _ in range(6):
        series *= series
    return 1 / series
