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


def f1_terms(is_positive: Array, is_flagged: Array) -> tuple[Floats, Floats]:
    """Twice the true positives, and the positives plus the predicted positives."""
    return np.where(is_positive & is_flagged, 2.0, 0.0), is_positive.astype(float) + is_flagged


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
