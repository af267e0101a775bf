"""What calibration adds to a forest's quantiles, by level and by the size of the prediction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

_TAIL = np.array([0, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4])
CALIBRATED_LEVELS = np.r_[_TAIL, 0.5, 1 - _TAIL[::-1]]  # They are part of the saved format.


class QuantileShifts(NamedTuple):
    """A row's centre is its plain median, and its shifts are added to its plain quantiles.

    If `is_monotone`, the forest's prediction stands in for both, since only that obeys the constraints.
    """

    knots: Floats  # For each output, centres in rising order.
    shifts: Floats  # By output, knot and each of `CALIBRATED_LEVELS`.
    is_monotone: bool
    least_tail: float  # A level that is nearer than this to 0 or 1 has an open end.

    def at(self, output: int, centres: Floats, levels: Floats) -> Floats:
        """By centre and level."""
        by_knot = [np.interp(levels, CALIBRATED_LEVELS, own) for own in self.shifts[output]]
        return np.column_stack([np.interp(centres, self.knots[output], own) for own in np.transpose(by_knot)])


def no_shifts(n_outputs: int) -> QuantileShifts:
    return QuantileShifts(
        np.zeros((n_outputs, 1)), np.zeros((n_outputs, 1, len(CALIBRATED_LEVELS))), False, 0.0
    )


def average_shifts(parts: Sequence[QuantileShifts], n_members: Sequence[int]) -> QuantileShifts:
    """Each member counts once. Where only some are constrained, the shifts of the others serve for all."""
    is_monotone = all(part.is_monotone for part in parts)
    weights = np.array(n_members) * [part.is_monotone == is_monotone for part in parts]
    positions = np.linspace(0, 1, max(part.knots.shape[1] for part in parts))
    knots = np.quantile(np.hstack([part.knots for part in parts]), positions, axis=1).T
    shifts = [[part.at(*own, CALIBRATED_LEVELS) for own in enumerate(knots)] for part in parts]
    mean = np.average(shifts, axis=0, weights=weights / weights.sum())
    return QuantileShifts(knots.copy(), mean, is_monotone, max(part.least_tail for part in parts))
