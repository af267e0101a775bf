"""What intervals need to know of replicates and of jackknife values, without copying them."""

import math

from ..compiler import kernel
from ..compiler.dtypes import Floats, Ints

TIE_IN_ULPS = 4 * 2.0**-52
TIE_IN_RANGES = 1e-12


@kernel
def summarise(
    values: Floats, centre: float
) -> tuple[int, int, float, float, float, float, float, bool, bool]:
    """Describe the values that are not NaN.

    Returns their number, and that of the finite ones; the mean less `centre`, standard deviation, skewness
    and kurtosis of the finite ones; the share below `centre`, with ties as half; whether some tie with it and
    the rest lie on one side; and whether they differ by no more than rounding does.
    """
    n = n_lowest = n_highest = 0
    shift, low, high = 0.0, math.inf, -math.inf
    for value in values:
        if math.isfinite(value):
            n, shift = n + 1, shift + (value - centre)
            low, high = (
                value if value < low else low,
                value if value > high else high,
            )  # Faster than min and max.
        else:
            n_lowest, n_highest = n_lowest + (value < 0), n_highest + (value > 0)
    shift /= n
    # Equal resamples added up in another order differ in their last bits, and are still ties.
    tie = TIE_IN_ULPS * abs(centre) + TIE_IN_RANGES * min(abs(high - centre), abs(centre - low))
    scale = 1 / max(high - low, 1e-300)
    n_halves, second, third, fourth = 2 * n_lowest, 0.0, 0.0, 0.0
    for value in values:
        if math.isfinite(value):
            n_halves += (value - centre < -tie) + (value - centre <= tie)
            z = (value - centre - shift) * scale
            second, third, fourth = second + z * z, third + z * z * z, fourth + (z * z) * (z * z)
    deviation = math.sqrt(second / max(n - 1, 1)) / scale
    skewness, kurtosis = third / second * math.sqrt(n / second), n * fourth / (second * second)
    n_defined = n + n_lowest + n_highest
    is_at_bound = (abs(low - centre) <= tie and not n_lowest) or (abs(high - centre) <= tie and not n_highest)
    is_constant = n == n_defined and high - low <= TIE_IN_ULPS * abs(centre)
    share_below = n_halves / (2 * n_defined)
    return n_defined, n, shift, deviation, skewness, kurtosis, share_below, is_at_bound, is_constant


@kernel
def influence_moments(
    left_out: Floats, estimate: float, fold_sizes: Floats, copies: Floats, bounds: Ints, shares: Floats
) -> tuple[float, float]:
    """The standard deviation and skewness that jackknife values imply. Overwrites `left_out`.

    Value u lacks `fold_sizes[u]` observations, and stands for `copies[u]` such values. Undefined values are
    ignored. Each stratum's share of the variance is written to `shares`.
    """
    largest = 0.0
    for h in range(len(bounds) - 1):
        size = counted = total = shares[h] = 0.0
        for u in range(bounds[h], bounds[h + 1]):
            size += copies[u] * fold_sizes[u]
        for u in range(bounds[h], bounds[h + 1]):
            left_out[u] = (estimate - left_out[u]) * (size - fold_sizes[u]) / size
            if math.isfinite(left_out[u]):
                counted, total = counted + copies[u] * fold_sizes[u], total + copies[u] * left_out[u]
        for u in range(bounds[h], bounds[h + 1]):
            left_out[u] = (
                left_out[u] - fold_sizes[u] * (total / counted) if math.isfinite(left_out[u]) else 0.0
            )
            largest = max(largest, abs(left_out[u]))
    if largest == 0:
        return 0.0, 0.0
    second = third = 0.0
    for h in range(len(shares)):
        own = 0.0
        for u in range(bounds[h], bounds[h + 1]):
            z = left_out[u] / largest
            own, third = own + copies[u] * z * z, third + copies[u] * z * z * z
        shares[h], second = own, second + own
    for h in range(len(shares)):
        shares[h] /= second
    return largest * math.sqrt(second), third / (second * math.sqrt(second))
