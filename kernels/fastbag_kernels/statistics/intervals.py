"""The ends of intervals, each with its Monte Carlo error.

An end at `level` is a value that the truth lies below with that chance.
"""

import math
from typing import Any, NamedTuple

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats
from .normal import normal_level, normal_quantile
from .student import student_quantile

End = tuple[float, float]
Summary = Any  # One record of the type `SUMMARY`, whose fields are attributes.

# UNSCALED is a plain quantile of the replicates. CORRECTED is Efron's BCa, or BC with no acceleration.
# OUTWARD is the further of that and PERCENTILE.
UNSCALED, PERCENTILE, BASIC, NORMAL, CORRECTED, STUDENTIZED, OUTWARD = range(7)

SMALLEST_TAIL = 2.0**-53
# Within these limits, an interval is widened by taking further quantiles. Beyond them it is stretched.
FEWEST_DEGREES_FOR_QUANTILES, LARGEST_RATIO_FOR_QUANTILES = 12, 1.1
FEWEST_DEGREES_TO_NARROW = 30  # From fewer, the corrections of BCa are mostly noise.
FEWEST_BEYOND = 8  # Replicates beyond an end of a joint band. An end that would have fewer is extrapolated.


class Ranked(NamedTuple):
    """The first `n` values are in rising order."""

    values: Floats
    n: int

    @subroutine
    def quantile(self, level: float, variance: float) -> End:
        """As NumPy finds it. `variance` is that of the level, for one value."""
        reach, top = 2 * math.sqrt(variance / self.n), self.n - 1
        first = int((level - reach) * top) if level > reach else 0
        last, rank = min(int((level + reach) * top) + 1, top), int(level * top)
        value, part = self.values[rank], level * top - rank
        above = self.values[min(rank + 1, top)]
        if part and math.isfinite(value):
            value += part * (above - value)
        rise = self.values[last] - self.values[first]
        return value, rise / max(last - first, 1) * top * reach / 2 if math.isfinite(value) else 0.0


@subroutine
def _percentile(output: Summary, ranked: Ranked, level: float, variance: float) -> End:
    value, error = ranked.quantile(level, variance)
    if (output.shrinkage != 1 or output.centre != output.estimate) and math.isfinite(value):
        value = output.estimate + output.shrinkage * (value - output.centre)
    return value, output.shrinkage * error


@subroutine
def _normal(output: Summary, level: float) -> End:
    z, error = normal_quantile(level), output.standard_error
    if math.isinf(error):
        return math.copysign(error, z), 0.0
    if output.is_corrected:
        z = student_quantile(z, output.degrees)
    weight = output.scale  # Of the replicates' mean in the bias, beside their deviation in the error.
    variance = weight * weight - weight * z * output.skewness + z * z * (output.kurtosis - 1) / 4
    return output.estimate - output.shift + z * error, error * math.sqrt(max(variance, 0.0) / output.n)


@subroutine
def _correct_level(output: Summary, level: float) -> tuple[float, float]:
    """The level of the quantile that BCa takes, and its variance."""
    below = min(max(output.share_below, 0.5 / output.n), 1 - 0.5 / output.n)
    z0 = normal_quantile(below)
    shifted = z0 + normal_quantile(level)
    stretch = 1 / max(1 - output.acceleration * shifted, 1e-9)  # Past the pole, it is the last replicate.
    z = z0 + shifted * stretch
    level = normal_level(z)
    # The corrected level and the replicates' own ranks both vary, and together.
    slope = math.exp((z0 * z0 - z * z) / 2) * (1 + stretch * stretch)
    covariance = min(level, below) - level * below
    return level, max(level * (1 - level) + slope * slope * below * (1 - below) - 2 * slope * covariance, 0.0)


@subroutine
def _by_method(output: Summary, ranked: Ranked, method: int, level: float) -> End:
    if method == NORMAL:
        return _normal(output, level)
    taken = 1 - level if method in (BASIC, STUDENTIZED) else level
    if method in (UNSCALED, STUDENTIZED):
        value, error = ranked.quantile(taken, taken * (1 - taken))
        if method == UNSCALED:
            return value, error
        unit = output.deviation if math.isnan(output.pivot_unit) else output.pivot_unit
        if unit == 0:
            return output.estimate, 0.0
        return output.estimate - (value * unit if value else 0.0), error * unit if error else 0.0
    plain = _percentile(output, ranked, taken, taken * (1 - taken))
    if method == BASIC:
        return output.estimate + (output.estimate - plain[0]), plain[1]
    # Ties at a bound hide how far beyond it each would be, and so any bias.
    if method == PERCENTILE or output.is_at_bound:
        return plain
    taken, variance = _correct_level(output, level)
    corrected = _percentile(output, ranked, taken, variance)
    is_inside = plain < corrected if level < 0.5 else plain > corrected
    is_few = output.is_corrected and output.degrees < FEWEST_DEGREES_TO_NARROW
    return plain if is_inside and (is_few or method == OUTWARD) else corrected


@subroutine
def _clipped_level(z: float) -> float:
    return min(max(normal_level(z), SMALLEST_TAIL), 1 - SMALLEST_TAIL)


@subroutine
def _widen(output: Summary, level: float) -> tuple[float, float]:
    """A level and a stretch that take an end as much further out as Student's interval is than the naive one.

    A further quantile is a value that the statistic can have. But resamples of very few units have short
    tails, which hold no quantile that is far enough.
    """
    z, ratio = normal_quantile(level), output.variance_ratio
    t = math.sqrt(ratio) * student_quantile(z, output.degrees)
    if z == 0 or (output.degrees >= FEWEST_DEGREES_FOR_QUANTILES and ratio <= LARGEST_RATIO_FOR_QUANTILES):
        return _clipped_level(t), 1.0
    return level, t / z


@subroutine
def _reach_band(output: Summary, level: float) -> tuple[float, float]:
    """A level and a stretch for the end of a joint band, which lies far out in a tail.

    An interpolated quantile leaves one replicate's worth too much beyond it, which matters where there are few.
    Where there are too few, a nearer end is stretched as Student's would be.
    """
    tail, sign = (level, 1) if level < 0.5 else (1 - level, -1)
    nearer = max(tail, min(FEWEST_BEYOND / output.n, 0.25))
    shifted = max(nearer - (1 - 2 * nearer) / output.n, nearer / 2)
    far, near = normal_quantile(tail), normal_quantile(nearer)
    if output.is_corrected and nearer != tail:
        far, near = student_quantile(far, output.degrees), student_quantile(near, output.degrees)
    return 0.5 - sign * (0.5 - shifted), 1.0 if nearer == tail else far / near


@subroutine
def _stretch(output: Summary, end: End, factor: float) -> End:
    return end if factor == 1 else (output.estimate + factor * (end[0] - output.estimate), factor * end[1])


@subroutine
def _end(output: Summary, ranked: Ranked, method: int, is_widened: bool, is_band: bool, level: float) -> End:
    if not output.n:
        return math.nan, math.nan
    band = widening = 1.0
    if is_band and not output.is_constant:
        level, band = _reach_band(output, level)
    if is_widened and not output.is_constant:
        level, widening = _widen(output, level)
    end = _by_method(output, ranked, PERCENTILE if output.is_constant else method, level)
    value, error = _stretch(output, _stretch(output, end, widening), band)
    if output.is_constant:
        is_close = abs(value - output.estimate) <= 1e-14 * max(abs(value), abs(output.estimate))
        return output.estimate if is_close else value, 0.0
    if value < output.lowest or value > output.highest:
        return output.lowest if value < output.lowest else output.highest, 0.0
    return value, error


@kernel
def write_ends(
    ends: Floats,
    levels: Floats,
    outputs: Array,
    sorted_values: Floats,
    method: int,
    is_widened: bool,
    is_band: bool,
) -> None:
    """Set `ends[k]` to output k's end at each of `levels[k]`, and its error.

    The last row of `levels` stands for any after it.
    """
    for k in range(len(outputs)):
        ranked = Ranked(sorted_values[k], outputs[k].n_ranked)
        for j in range(levels.shape[1]):
            level = levels[min(k, len(levels) - 1), j]
            ends[k, 2 * j], ends[k, 2 * j + 1] = _end(outputs[k], ranked, method, is_widened, is_band, level)


@kernel
def write_levels(levels: Floats, scores: Floats, signs: Floats, step: float) -> None:
    """The levels of normal scores, each less `step` and then times its column's sign."""
    for k in range(len(scores)):
        for j in range(len(signs)):
            levels[k, j] = _clipped_level(signs[j] * (scores[k, j] - step))


@kernel
def write_student_quantiles(quantiles: Floats, levels: Floats, degrees: Floats) -> None:
    """A row for each of the `degrees`. The last row of `levels` stands for any after it."""
    for k in range(len(degrees)):
        for j in range(levels.shape[1]):
            level = min(max(levels[min(k, len(levels) - 1), j], SMALLEST_TAIL), 1 - SMALLEST_TAIL)
            z = normal_quantile(level)
            quantiles[k, j] = student_quantile(z, degrees[k]) if degrees[k] >= 1 else math.nan
