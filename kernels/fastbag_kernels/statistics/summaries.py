"""What intervals need to know of replicates and of jackknife values, without copying them."""

import math

from ..compiler import kernel
from ..compiler.dtypes import Floats, Ints

TIE_IN_ULPS = 4 * 2.0**-52
TIE_IN_RANGES = 1e-12
LIGHTEST_UNIT = 1e-9  # Leaving out less than this changes a statistic by less than its rounding.


@kernel
def summarise(values: Floats, centre: float) -> tuple[int, float, float, float, float, float, bool]:
    """Describe the finite values.

    Returns their number, mean less `centre`, standard deviation, skewness, kurtosis, share below `centre`
    with ties as half, and whether they differ by no more than rounding does.
    """
    n, shift, low, high = 0, 0.0, math.inf, -math.inf
    for value in values:
        if math.isfinite(value):
            n, shift, low, high = n + 1, shift + (value - centre), min(low, value), max(high, value)
    shift /= n
    # Equal resamples added up in another order differ in their last bits, and are still ties.
    tie = TIE_IN_ULPS * abs(centre) + TIE_IN_RANGES * min(abs(high - centre), abs(centre - low))
    scale = 1 / max(high - low, 1e-300)
    n_halves, second, third, fourth = 0, 0.0, 0.0, 0.0
    for value in values:
        if math.isfinite(value):
            n_halves += (value - centre < -tie) + (value - centre <= tie)
            z = (value - centre - shift) * scale
            second, third, fourth = second + z * z, third + z * z * z, fourth + (z * z) * (z * z)
    deviation = math.sqrt(second / max(n - 1, 1)) / scale
    skewness, kurtosis = third / second * math.sqrt(n / second), n * fourth / (second * second)
    is_constant = high - low <= TIE_IN_ULPS * abs(centre)
    return n, shift, deviation, skewness, kurtosis, n_halves / (2 * n), is_constant


@kernel
def influence_moments(left_out: Floats, estimate: float, masses: Floats, bounds: Ints) -> tuple[float, float]:
    """The standard deviation and skewness that jackknife values imply. Overwrites `left_out`.

    `masses[u]` is the mean number of draws of what was left out for value u. Undefined values are ignored.
    """
    largest = 0.0
    for h in range(len(bounds) - 1):
        size = counted = total = 0.0
        for u in range(bounds[h], bounds[h + 1]):
            size += masses[u]
        for u in range(bounds[h], bounds[h + 1]):
            influence = (estimate - left_out[u]) * (size - masses[u]) / (size * masses[u])
            left_out[u] = math.nan
            if masses[u] > LIGHTEST_UNIT and math.isfinite(influence):
                left_out[u], counted, total = influence, counted + masses[u], total + masses[u] * influence
        for u in range(bounds[h], bounds[h + 1]):
            left_out[u] = 0.0 if math.isnan(left_out[u]) else left_out[u] - total / counted
            largest = max(largest, abs(left_out[u]))
    if largest == 0:
        return 0.0, 0.0
    second = third = 0.0
    for u in range(len(left_out)):
        z = left_out[u] / largest
        second, third = second + masses[u] * z * z, third + masses[u] * z * z * z
    return largest * math.sqrt(second), third / (second * math.sqrt(second))
