"""Shifts a forest's quantiles outward until, out of bag, no level has too many targets beyond it.

This is conformalized quantile regression (Romano, Patterson and Candès 2019), with out-of-bag rows in place of
held-out ones. As in locally weighted conformal inference (Lei and others 2018), each residual is measured in
the mean absolute error of rows like it, which here are those with a similar centre. Nothing is shifted inward,
since rows that are related make out-of-bag results look too good.
"""

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..ensembles.quantile_shifts import CALIBRATED_LEVELS, QuantileShifts

MEDIAN = len(CALIBRATED_LEVELS) // 2
MOST_KNOTS, ROWS_A_KNOT = 10, 30
# Added to each scale, as a share of their mean. Plain quantiles follow the noise already, and a prediction does not.
QUANTILE_FLOOR, PREDICTION_FLOOR = 0.05, 0.001


def learn_shifts(targets: Floats, out_of_bag: Floats, weights: Floats, is_monotone: bool) -> QuantileShifts:
    """`out_of_bag` has what is to be shifted, by row, output and each of `CALIBRATED_LEVELS`."""
    weights = weights / weights.max()
    by_output = zip(targets.T, out_of_bag.swapaxes(0, 1), strict=True)
    knots, shifts = zip(*(_learn_output(*own, weights, is_monotone) for own in by_output), strict=True)
    n_effective = weights.sum() ** 2 / (weights**2).sum()
    return QuantileShifts(np.array(knots), np.array(shifts), is_monotone, float(1 / (n_effective + 1)))


def _learn_output(
    targets: Floats, out_of_bag: Floats, weights: Floats, is_monotone: bool
) -> tuple[Floats, Floats]:
    """The knots, and the shifts by knot and level. Shifts rise with the level, so no levels cross."""
    centres = out_of_bag[:, MEDIAN]
    knots, scales = _find_scales(centres, np.abs(targets - centres), weights)
    scales += PREDICTION_FLOOR if is_monotone else QUANTILE_FLOOR
    scores = (targets - out_of_bag.T) / np.interp(centres, knots, scales)
    lower, upper = -_upper_scores(-scores[MEDIAN::-1], weights), _upper_scores(scores[MEDIAN:], weights)
    lower[0] = upper[0] = upper[0] if is_monotone else 0.0
    shifts = np.outer(scales, np.r_[np.minimum.accumulate(lower)[:0:-1], np.maximum.accumulate(upper)])
    return knots, _widen_until_rising(knots, shifts) if is_monotone else shifts


def _find_scales(centres: Floats, errors: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For equal shares of the rows in order of centre: the middle centre, and the mean error over that of all."""
    n_knots = np.clip(len(centres) // ROWS_A_KNOT, 1, MOST_KNOTS)
    points = np.quantile(centres, np.linspace(0, 1, 2 * n_knots + 1), method="nearest")
    is_inside = (points[:-1:2, None] <= centres) & (centres <= points[2::2, None])
    scales = np.array([np.average(errors[rows], weights=weights[rows]) for rows in is_inside])
    return points[1::2], scales / (scales.mean() or 1.0)


def _upper_scores(scores: Floats, weights: Floats) -> Floats:
    """For the levels from the median up, which each have a row of `scores`, the score that reaches the level."""
    shares = weights / (weights.sum() + weights.mean())  # A new row would have the rest.
    levels, order = CALIBRATED_LEVELS[MEDIAN:], scores.argsort(kind="stable")
    n_short = (shares[order].cumsum(axis=1)[:, :-1] < levels[:, None]).sum(axis=1)
    return np.take_along_axis(scores, order, axis=1)[np.arange(len(levels)), n_short]


def _widen_until_rising(knots: Floats, shifts: Floats) -> Floats:
    """No quantile then falls as the prediction rises."""
    quantiles = knots[:, None] + shifts
    lower = np.minimum.accumulate(quantiles[::-1, :MEDIAN])[::-1]
    upper = np.maximum.accumulate(quantiles[:, MEDIAN:])
    return np.hstack([lower, upper]) - knots[:, None]


def shift_quantiles(
    calibration: QuantileShifts, output: int, plain: Floats, levels: Floats, targets: Floats
) -> Floats:
    """`plain` has a column for each of `levels`, and a last one for the centres.

    Each result is rounded to one of the distinct `targets`, which keeps their ties and their range.
    """
    shifted = plain[:, :-1] + calibration.at(output, plain[:, -1], levels)
    above = np.minimum(np.searchsorted(targets, shifted), len(targets) - 1)
    low, high = targets[np.maximum(above - 1, 0)], targets[above]
    rounded = np.where(shifted - low < high - shifted, low, high)
    is_open = np.minimum(levels, 1 - levels) < calibration.least_tail * (1 - 1e-9)
    rounded[:, is_open] = np.copysign(np.inf, levels[is_open] - 0.5)
    return np.where(np.isnan(shifted), np.nan, rounded)
