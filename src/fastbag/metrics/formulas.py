"""The metrics' formulas. Where there is a positive class, labels come as booleans that are true of it."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.voting.losses import SMALLEST_PROBABILITY


def squared_error(y: Array, predicted: Floats) -> Floats:
    return (y - predicted) ** 2


def absolute_error(y: Floats, predicted: Floats) -> Floats:
    return np.abs(y - predicted)


def is_right(y: Array, predicted: Array) -> Floats:
    return (y == predicted).astype(float)


def is_wrong(y: Array, predicted: Array) -> Floats:
    return (y != predicted).astype(float)


def log_loss(is_positive: Array, probabilities: Floats) -> Floats:
    of_true_class = np.where(is_positive, probabilities, 1 - probabilities)
    return -np.log(of_true_class.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))


def relative_error(y: Floats, predicted: Floats) -> Floats:
    if not y.all():
        raise ValueError(
            f'"mape" divides by y, which is 0 in {len(y) - np.count_nonzero(y):,} rows. Use "mae"'
        )
    return np.abs((y - predicted) / y)


def squares_and_ones(y: Floats, predicted: Floats) -> tuple[Floats, Floats]:
    return squared_error(y, predicted), np.ones(len(y))


def root_of_ratio(numerator: Array, denominator: Array) -> Array:
    return np.sqrt(numerator / denominator)


@np.errstate(over="ignore")  # It is then minus infinity.
def r_squared(actual: Floats, predicted: Floats, weights: Floats | None) -> float:
    """R² as an estimator's `score` gives it: the mean over several outputs, and never undefined.

    For a constant target it is 1 if that is predicted exactly and 0 if not, as in scikit-learn.
    """
    if actual.ndim == 2:
        return float(np.mean([r_squared(a, b, weights) for a, b in zip(actual.T, predicted.T, strict=True)]))
    offsets = actual - actual[0]
    unit = np.abs(offsets).max() or 1.0  # Keeps squares in range.
    offsets /= unit
    spread = np.average((offsets - np.average(offsets, weights=weights)) ** 2, weights=weights)
    error = np.average(((actual - predicted) / unit) ** 2, weights=weights)
    return float(1 - error / spread if spread else error == 0)
