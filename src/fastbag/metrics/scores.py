"""Scores of a whole sample, as functions of the rows' counts. Of two classes, the second is positive."""

from collections.abc import Callable

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..statistics.terms import Term
from .targets import Targets

AtCounts = Callable[[Array], float]


def _require_two_classes(outputs: Floats) -> None:
    if outputs.shape[1] != 2:
        raise ValueError(f"this loss needs two classes, got {outputs.shape[1]}")


def _ratio(above: Floats, below: Floats) -> AtCounts:
    return lambda counts: float((counts * above).sum() / (counts * below).sum())


def ranking(kind: Callable[..., Term], targets: Targets, outputs: Floats) -> AtCounts:
    _require_two_classes(outputs)
    if not np.ptp(targets.values):
        return lambda counts: np.nan
    term = kind(targets.sample, targets.values, outputs[:, 1])
    return lambda counts: float(term.at([counts.astype(float)])[0])


def accuracy(targets: Targets, outputs: Floats) -> AtCounts:
    return _ratio(targets.weights * (outputs.argmax(axis=1) == targets.values), targets.weights)


def f1(targets: Targets, outputs: Floats) -> AtCounts:
    _require_two_classes(outputs)
    flagged = outputs.argmax(axis=1)
    return _ratio(
        targets.weights * 2 * targets.values * flagged, targets.weights * (targets.values + flagged)
    )


def determination(targets: Targets, outputs: Floats) -> AtCounts:
    """Three counts a resample are scored, so all that does not depend on them is done once."""
    row_weights, unit = targets.weights, np.ptp(targets.values)  # Keeps squares in range.
    squares = ((targets.values - outputs[:, 0]) / unit) ** 2

    def at_counts(counts: Array) -> float:
        weights = row_weights * counts
        offsets = (targets.values - targets.values[weights.argmax()]) / unit  # All zero if these rows tie.
        offsets -= (weights * offsets).sum() / weights.sum()
        spread = (weights * offsets * offsets).sum()
        return float(1 - (weights * squares).sum() / spread) if spread > 0 else np.nan

    return at_counts
