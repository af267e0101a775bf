"""Student's t, for intervals from few units."""

import math

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Floats, Ints

MOST_DEGREES_TO_SOLVE = 1000
# The rows of `strata`: how many influences each has, its degrees of freedom, and the share of its variance
# that resampling shows.
SIZE, DEGREES, SHOWN = range(3)


@subroutine
def _beta_series(x: float, a: float, b: float) -> float:
    """The incomplete beta function, over x^a (1 - x)^b / (a B(a, b))."""
    total, term, n = 1.0, 1.0, 0
    while term > 1e-17 * total:
        term *= x * (a + b + n) / (a + 1 + n)
        total, n = total + term, n + 1
    return total


@subroutine
def _tail(t: float, degrees: float) -> tuple[float, float]:
    """The chance of a value above `t`, which is positive, and `t` times the density there."""
    half, x, y = degrees / 2, degrees / (degrees + t * t), t * t / (degrees + t * t)
    slope = math.exp(math.lgamma(half + 0.5) - math.lgamma(half) + half * math.log(x)) * math.sqrt(
        y / math.pi
    )
    if y < 0.5 and t < 4:  # Near the middle, the other series is slow.
        return 0.5 - slope * _beta_series(y, 0.5, half), slope
    return slope / degrees * _beta_series(x, half, 0.5), slope


@kernel
def student_quantile(z: float, degrees: float) -> float:
    """The quantile of t at the level where the normal's is `z`. `degrees` is at least 1, and need not be whole."""
    if z == 0 or degrees > MOST_DEGREES_TO_SOLVE:  # Fisher's expansion.
        return z * (
            1 + (z * z + 1) / (4 * degrees) + ((5 * z * z + 16) * z * z + 3) / (96 * degrees * degrees)
        )
    t, wanted = abs(z), math.erfc(abs(z) / math.sqrt(2)) / 2
    for _ in range(100):  # Newton's method on logarithms, where the tail is concave.
        tail, slope = _tail(t, degrees)
        step = math.log(tail / wanted) * tail / slope
        t *= math.exp(step)
        if abs(step) < 1e-8:
            break
    return math.copysign(t, z)


@kernel
def discount_unequal_units(strata: Floats, unit_weights: Floats, bounds: Ints) -> None:
    """Take each stratum's degrees of freedom from Kish's effective number of units: a few large ones decide."""
    for h in range(len(bounds) - 1):
        total = squares = 0.0
        for unit in range(bounds[h], bounds[h + 1]):
            total += unit_weights[unit]
        for unit in range(bounds[h], bounds[h + 1]):
            squares += (unit_weights[unit] / total) ** 2
        strata[DEGREES, h] = max(1 / squares - 1, 1.0) if total > 0 else 1.0


@subroutine
def _pool(variances: Floats, strata: Floats) -> tuple[float, float]:
    """The true variance over the resamples', and Welch's (1947) degrees of freedom.

    `variances` holds each stratum's sum of squared influences, in any units.
    """
    total = shown = squares = most = 0.0
    fewest = math.inf
    for h in range(len(variances)):
        n, degrees = strata[SIZE, h], strata[DEGREES, h]
        variance = variances[h] * n / (n - 1)
        total, shown = total + variance, shown + variance * strata[SHOWN, h]
        squares += variance * variance * (n - 1) / ((n + 1) * degrees)
        fewest, most = min(fewest, degrees), most + degrees
    return total / shown, min(max(total * total / squares - 2, fewest), most)


@kernel
def pool_variances(corrections: Floats, variances: Floats, strata: Floats) -> None:
    """Those two in a row of `corrections`, for each output's `variances[k, s]`, from the `strata[s]` of its segment."""
    for output in range(len(corrections)):
        row, segment = divmod(output, len(strata))
        corrections[output, 0], corrections[output, 1] = _pool(variances[row, segment], strata[segment])
