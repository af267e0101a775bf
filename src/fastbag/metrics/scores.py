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


def ranking(kind: Callable[..., Term], truth: Targets, outputs: Floats) -> AtCounts:
    _require_two_classes(outputs)
    if not np.ptp(truth.targets):
        return lambda counts: np.nan
    term = kind(truth.sample, truth.targets, outputs[:, 1])
    return lambda counts: float(term.at([counts.astype(float)])[0])


def accuracy(truth: Targets, outputs: Floats) -> AtCounts:
    return _ratio(truth.weights * (outputs.argmax(axis=1) == truth.targets), truth.weights)


def f1(truth: Targets, outputs: Floats) -> AtCounts:
    _require_two_classes(outputs)
    flagged = outputs.argmax(axis=1)
    return _ratio(truth.weights * 2 * truth.targets * flagged, truth.weights * (truth.targets + flagged))


def determination(truth: Targets, outputs: Floats) -> AtCounts:
    """Three counts a resample are scored, so all that does not depend on them is done once."""
    row_weights, unit = truth.weights, np.ptp(truth.targets)  # Keeps squares in range.
    squares = ((truth.targets - outputs[:, 0]) / unit) ** 2

    def at_counts(counts: Array) -> float:
        weights = row_weights * counts
        offsets = (truth.targets - truth.targets[weights.argmax()]) / unit  # All zero if these rows tie.
        offsets -= (weights * offsets).sum() / weights.sum()
        spread = (weights * offsets * offsets).sum()
        return float(1 - (weights * squares).sum() / spread) if spread > 0 else np.nan

    return at_counts
