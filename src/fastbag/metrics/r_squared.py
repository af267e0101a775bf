"""R²."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats


def r_squared(actual: Floats, predicted: Floats, weights: Floats | None) -> float:
    """For a constant target: 1 if it is predicted exactly and 0 if not, as in scikit-learn."""
    if actual.ndim == 2:
        return float(np.mean([r_squared(a, b, weights) for a, b in zip(actual.T, predicted.T, strict=True)]))
    offsets = actual - actual[0]
    unit = np.abs(offsets).max() or 1.0  # Keeps squares in range.
    offsets /= unit
    spread = np.average((offsets - np.average(offsets, weights=weights)) ** 2, weights=weights)
    error = np.average(((actual - predicted) / unit) ** 2, weights=weights)
    return float(1 - error / spread if spread else error == 0)
