"""The metrics' formulas. Where there is a positive class, labels come as booleans that are true of it."""

import math

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.voting.losses import SMALLEST_PROBABILITY


def squared_error(y: Array, predicted: Floats) -> Floats:
    return (y - predicted) ** 2


def absolute_error(y: Floats, predicted: Floats) -> Floats:
    return np.abs(y - predicted)


def pinball_loss(y: Floats, predicted: Floats, quantile: float = 0.5) -> Floats:
    return (y - predicted) * (quantile - (y < predicted))


def poisson_deviance(y: Floats, predicted: Floats) -> Floats:
    """A forest predicts 0 where it has seen only zeros, so the mean has a floor, as the log loss's probability has."""
    if (y < 0).any():
        raise ValueError(f'"poisson" needs a y that is never negative, but it holds {y.min():g}')
    mean = np.maximum(predicted, SMALLEST_PROBABILITY)
    return 2 * (y * np.log(np.where(y > 0, y, 1) / mean) - y + mean)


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
def determination(y: Floats, predicted: Floats, weights: Floats | None) -> float:
    """R², or NaN if the targets that have weight are all equal."""
    offsets = y - y[0 if weights is None else weights.argmax()]  # All zero if those targets tie.
    unit = np.abs(offsets).max() or 1.0  # Keeps squares in range.
    offsets /= unit
    spread = _mean((offsets - _mean(offsets, weights)) ** 2, weights)
    error = _mean(((y - predicted) / unit) ** 2, weights)
    return float(1 - error / spread) if spread > 0 else math.nan


def _mean(values: Floats, weights: Floats | None) -> np.float64:
    return values.mean() if weights is None else (values * weights).sum() / weights.sum()


def r_squared(y: Floats, predicted: Floats, weights: Floats | None) -> float:
    """R² as an estimator's `score` gives it: the mean over several outputs, and never undefined.

    For a constant target it is 1 if that is predicted exactly and 0 if not, as in scikit-learn.
    """
    if y.ndim == 2:
        return float(np.mean([r_squared(a, b, weights) for a, b in zip(y.T, predicted.T, strict=True)]))
    score = determination(y, predicted, weights)
    return float(_mean(1.0 * (y != predicted), weights) == 0) if math.isnan(score) else score
