"""Poisson, hypergeometric and gamma variates, in a time that does not grow with their means.

All are exact, by inversion or rejection: no distribution is replaced by its normal limit. Tests of acceptance are
written in distances from the mode, so that they keep their precision on counts up to 2**52.
"""

import math
from decimal import Context, Decimal, localcontext
from typing import NamedTuple

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import int64
from .elementary import log_of, log_of_one_plus
from .streams import Stream, uniform

# The width of Stadlober's envelope is this many standard deviations, plus a constant.
_WIDTH_IN_DEVIATIONS = 2 * math.sqrt(2 / math.e)
_EXTRA_WIDTH = 3 - 2 * math.sqrt(3 / math.e)


def _exact_stirling_error(k: int) -> float:
    with localcontext(Context(prec=30)):  # Unlike a platform's logarithm, it is the same everywhere.
        ratio = Decimal(math.factorial(k)) / (k + 1) ** k / (Decimal(math.tau) * (k + 1)).sqrt()
        return float(ratio.ln() + k + 1)


_STIRLING_ERRORS = np.array([_exact_stirling_error(k) for k in range(16)])


@subroutine
def _stirling_error(k: float) -> float:
    """What log(k!) has beyond Stirling's formula at k + 1."""
    if k < len(_STIRLING_ERRORS):
        return _STIRLING_ERRORS[int64(k)]
    x = 1 / (k + 1)
    square = x * x
    return x * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680 - square / 1188))))


@subroutine
def curvature(m: float, step: float) -> float:
    """log((m + step)! / m!), less its linear part, step * log(m + 1)."""
    k = m + step
    return (k + 0.5) * log_of_one_plus(step / (m + 1)) - step + (_stirling_error(k) - _stirling_error(m))


class _PoissonDistribution(NamedTuple):
    mean: float
    variance: float
    mode: float
    largest: float

    @subroutine
    def log_ratio(self, step: float) -> float:
        """The logarithm of the chance of `mode + step`, over that of the mode."""
        return step * log_of(self.mean / (self.mode + 1)) - curvature(self.mode, step)


class _HypergeometricDistribution(NamedTuple):
    """The last three fields are the other cells of the two-by-two table, at the mode."""

    mean: float
    variance: float
    mode: float
    largest: float
    marked_left: float
    others_drawn: float
    others_left: float

    @subroutine
    def log_ratio(self, step: float) -> float:
        odds = (self.marked_left + 1) * (self.others_drawn + 1) / ((self.mode + 1) * (self.others_left + 1))
        rising = curvature(self.mode, step) + curvature(self.others_left, step)
        falling = curvature(self.marked_left, -step) + curvature(self.others_drawn, -step)
        return step * log_of(odds) - rising - falling


@subroutine
def _ratio_of_uniforms(
    distribution: _PoissonDistribution | _HypergeometricDistribution, stream: Stream
) -> tuple[int, Stream]:
    """Stadlober's (1990) method."""
    width = _WIDTH_IN_DEVIATIONS * math.sqrt(distribution.variance + 0.5) + _EXTRA_WIDTH
    while True:
        u, stream = uniform(stream)
        v, stream = uniform(stream)
        step = np.floor(distribution.mean - distribution.mode + 0.5 + width * (v - 0.5) / (1 - u))
        if 0 <= distribution.mode + step <= distribution.largest and 2 * log_of(
            1 - u
        ) <= distribution.log_ratio(step):
            return int64(distribution.mode + step), stream


@subroutine
def poisson(mean: int, stream: Stream) -> tuple[int, Stream]:
    return _ratio_of_uniforms(_PoissonDistribution(float(mean), float(mean), float(mean), 2.0**62), stream)


@subroutine
def hypergeometric(n: int, part: int, whole: int, stream: Stream) -> tuple[int, Stream]:
    """How many of `part` marked items are among `n` that are drawn from `whole` without replacement."""
    marked, drawn, k = min(part, whole - part), min(n, whole - n), 0  # The rarer side of each.
    if marked > 0 and drawn > 0:
        mean, mode = drawn * (marked / whole), np.floor((drawn + 1) * ((marked + 1) / (whole + 2)))
        variance, largest = mean * (1 - marked / whole) * (whole - drawn) / (whole - 1), min(marked, drawn)
        cells = marked - mode, drawn - mode, whole - marked - drawn + mode
        k, stream = _ratio_of_uniforms(
            _HypergeometricDistribution(mean, variance, mode, largest, *cells), stream
        )
    k = k if marked == part else drawn - k
    return k if drawn == n else part - k, stream


@subroutine
def _normal(stream: Stream) -> tuple[float, Stream]:
    """Marsaglia's polar method."""
    while True:
        u, stream = uniform(stream)
        v, stream = uniform(stream)
        x, y = 2 * u - 1, 2 * v - 1
        square = x * x + y * y
        if 0 < square < 1:
            return x * math.sqrt(-2 * log_of(square) / square), stream


@subroutine
def gamma(shape: int, stream: Stream) -> tuple[float, Stream]:
    """The sum of `shape` standard exponentials, by the method of Marsaglia and Tsang (2000)."""
    d = shape - 1 / 3
    while True:
        x, stream = _normal(stream)
        u, stream = uniform(stream)
        y = x / math.sqrt(9 * d)
        if y > -1 and log_of(1 - u) < x * x / 2 + d * (3 * (log_of_one_plus(y) - y) - y * y * (3 + y)):
            return d * (1 + y) * (1 + y) * (1 + y), stream
