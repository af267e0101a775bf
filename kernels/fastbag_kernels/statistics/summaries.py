"""What intervals need to know of replicates and of jackknife values, without copying them."""

import math

import numpy as np

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, uint64

TIE_IN_ULPS = 4 * 2.0**-52
TIE_IN_RANGES = 1e-12
OUTPUTS_AT_ONCE = 4  # Outputs that are summarised at once, since each sum must wait for its last addition.

# What the intervals of one output need to know.
SUMMARY = np.dtype(
    [
        # Set beforehand:
        ("estimate", float),
        ("centre", float),  # About which the replicates scatter.
        ("shrinkage", float),  # Scales a replicate's deviation to that of a resample of full size.
        ("is_corrected", bool),  # Whether all results allow for few units, by the next two.
        ("variance_ratio", float),
        ("degrees", float),
        # Set by `summarise`:
        ("n", np.int64),  # The replicates that are not NaN.
        ("finite_mean", float),
        ("deviation", float),  # Of full size.
        ("scale", float),  # From the replicates' deviation to the standard error.
        ("standard_error", float),
        ("shift", float),  # The mean less the centre, scaled.
        ("bias", float),  # The same, unless the true centre is unknown.
        ("skewness", float),
        ("kurtosis", float),
        ("share_below", float),  # Below the centre, with ties as half.
        ("is_at_bound", bool),  # Whether some tie with the centre, and the rest lie on one side.
        ("is_constant", bool),  # Whether they differ by no more than rounding does.
        # Set for one kind of interval:
        ("n_ranked", np.int64),  # The defined replicates, or their defined t values.
        ("acceleration", float),
        ("pivot_unit", float),  # The standard error that t values multiply, or NaN for `deviation`.
        ("lowest", float),  # No end lies beyond these.
        ("highest", float),
    ],
    align=True,
)


@subroutine
def _rows_from(first: int, n_rows: int) -> tuple[int, int, int, int]:
    """One for each lane. The last row stands for any after it."""
    last = n_rows - 1
    return (
        uint64(first),
        uint64(min(first + 1, last)),
        uint64(min(first + 2, last)),
        uint64(min(first + 3, last)),
    )


@subroutine
def _lanes_at(values: Floats, first: int, column: int) -> simd.Vector:
    (a, b, c, d), place = _rows_from(first, len(values)), uint64(column)
    return simd.lanes((values[a, place], values[b, place], values[c, place], values[d, place]))


@subroutine
def _add_where(total: simd.Vector, mask: simd.Vector, values: simd.Vector) -> simd.Vector:
    return total + simd.where(mask, values, 0.0)


@subroutine
def _sum_and_range(
    values: Floats, first: int, centre: simd.Vector, are_finite: bool
) -> tuple[simd.Vector, ...]:
    """The finite values' number, sum about `centre`, lowest and highest; then the count of each infinity."""
    zero, one = simd.splat(0.0, OUTPUTS_AT_ONCE), simd.splat(1.0, OUTPUTS_AT_ONCE)
    n, n_lowest, n_highest, shift, low, high = zero, zero, zero, zero, zero + math.inf, zero - math.inf
    for column in range(values.shape[1]):
        value = lowest = highest = _lanes_at(values, first, column)
        change = value - centre
        if not are_finite:
            is_finite = abs(value) < math.inf
            n, change = _add_where(n, is_finite, one), simd.where(is_finite, change, 0.0)
            lowest, highest = simd.where(is_finite, value, low), simd.where(is_finite, value, high)
            n_lowest = _add_where(n_lowest, value <= -math.inf, one)
            n_highest = _add_where(n_highest, value >= math.inf, one)
        shift += change
        low, high = simd.where(lowest < low, lowest, low), simd.where(highest > high, highest, high)
    return zero + float(values.shape[1]) if are_finite else n, shift, low, high, n_lowest, n_highest


@kernel
def summarise(outputs: Array, values: Floats) -> None:
    """Fill in the `SUMMARY` of each row of `values`. Its moments are those of the finite ones."""
    zero, one = simd.splat(0.0, OUTPUTS_AT_ONCE), simd.splat(1.0, OUTPUTS_AT_ONCE)
    for first in range(0, len(values), OUTPUTS_AT_ONCE):
        a, b, c, d = _rows_from(first, len(values))
        centre = simd.lanes((outputs[a].centre, outputs[b].centre, outputs[c].centre, outputs[d].centre))
        n, shift, low, high, n_lowest, n_highest = _sum_and_range(values, first, centre, True)
        are_finite = simd.bits(abs(shift) < math.inf) == 2**OUTPUTS_AT_ONCE - 1
        if not are_finite:
            n, shift, low, high, n_lowest, n_highest = _sum_and_range(values, first, centre, False)
        shift /= n
        # Equal resamples added up in another order differ in their last bits, and are still ties.
        tie = TIE_IN_ULPS * abs(centre) + TIE_IN_RANGES * simd.minimum(abs(high - centre), abs(centre - low))
        unit = 1.0 / simd.maximum(high - low, 1e-300)
        n_halves, second, third, fourth = 2.0 * n_lowest, zero, zero, zero
        for column in range(values.shape[1]):
            value = _lanes_at(values, first, column)
            change = value - centre
            halves = simd.where(change < zero - tie, 2.0, simd.where(change <= tie, one, 0.0))
            z = (change - shift) * unit
            if not are_finite:
                is_finite = abs(value) < math.inf
                halves, z = simd.where(is_finite, halves, 0.0), simd.where(is_finite, z, 0.0)
            n_halves += halves
            second, third, fourth = second + z * z, third + z * z * z, fourth + (z * z) * (z * z)
        n_defined, kurtosis = n + n_lowest + n_highest, n * fourth / (second * second)
        is_at_bound = simd.bits(
            ((abs(low - centre) <= tie) & (n_lowest < one))
            | ((abs(high - centre) <= tie) & (n_highest < one))
        )
        is_constant = simd.bits((n >= n_defined) & (n > zero) & (high - low <= TIE_IN_ULPS * abs(centre)))
        for k in range(min(OUTPUTS_AT_ONCE, len(values) - first)):
            output, mean = outputs[first + k], shift[k]
            deviation = math.sqrt(second[k] / max(n[k] - 1, 1.0)) / unit[k] if n_defined[k] else math.nan
            if n[k] < n_defined[k]:
                deviation = math.inf
                mean = (math.inf if n_highest[k] else 0.0) - (math.inf if n_lowest[k] else 0.0)
            output.is_at_bound, output.is_constant = is_at_bound >> k & 1, is_constant >> k & 1
            deviation = 0.0 if output.is_constant else deviation
            scale = output.shrinkage * (math.sqrt(output.variance_ratio) if output.is_corrected else 1.0)
            output.n = output.n_ranked = int(n_defined[k])
            output.deviation, output.standard_error = output.shrinkage * deviation, scale * deviation
            output.scale = scale
            output.shift = output.bias = scale * scale * mean
            output.skewness, output.kurtosis = third[k] / second[k] * math.sqrt(n[k] / second[k]), kurtosis[k]
            output.share_below = n_halves[k] / (2 * n_defined[k])
            output.lowest, output.highest = -math.inf, math.inf
            output.finite_mean = centre[k] + shift[k]


@subroutine
def _influence_moments(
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
        squares = 0.0
        for u in range(bounds[h], bounds[h + 1]):
            z = left_out[u] / largest
            squares, third = squares + copies[u] * z * z, third + copies[u] * z * z * z
        shares[h], second = squares, second + squares
    for h in range(len(shares)):
        shares[h] /= second
    return largest * math.sqrt(second), third / (second * math.sqrt(second))


@kernel
def write_influences(
    moments: Floats,
    shares: Floats,
    left_out: Floats,
    estimates: Floats,
    fold_sizes: Floats,
    copies: Floats,
    bounds: Ints,
    first_strata: Ints,
) -> None:
    """Those two in a column of `moments`, for each row of `left_out` and of `shares`, in every segment in turn.

    Segment s has the strata from `first_strata[s]` to `first_strata[s + 1]`.
    """
    n_segments = len(first_strata) - 1
    for output in range(len(estimates)):
        row, segment = divmod(output, n_segments)
        first, last = first_strata[segment], first_strata[segment + 1]
        moments[0, output], moments[1, output] = _influence_moments(
            left_out[row],
            estimates[output],
            fold_sizes,
            copies,
            bounds[first : last + 1],
            shares[row][first:last],
        )
