"""Scores of a whole sample, as functions of the rows' counts. Of two classes, the second is positive."""

from collections.abc import Callable

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..estimator import r_squared
from ..sampling.design import Design
from ..statistics.samples import Sample
from ..statistics.terms import Term
from .truth import Truth

AtCounts = Callable[[Array], float]


def _require_two_classes(outputs: Floats) -> None:
    if outputs.shape[1] != 2:
        raise ValueError(f"this loss needs two classes, got {outputs.shape[1]}")


def _ratio(above: Floats, below: Floats) -> AtCounts:
    return lambda counts: float((counts * above).sum() / (counts * below).sum())


def ranking(kind: Callable[..., Term], truth: Truth, outputs: Floats) -> AtCounts:
    _require_two_classes(outputs)
    if not np.ptp(truth.targets):
        return lambda counts: np.nan
    term = kind(
        Sample(Design(len(truth), random_state=0), [], truth.sample_weight), truth.targets, outputs[:, 1]
    )
    return lambda counts: float(term.at([counts.astype(float)])[0])


def accuracy(truth: Truth, outputs: Floats) -> AtCounts:
    return _ratio(truth.weights * (outputs.argmax(axis=1) == truth.targets), truth.weights)


def f1(truth: Truth, outputs: Floats) -> AtCounts:
    _require_two_classes(outputs)
    flagged = outputs.argmax(axis=1)
    return _ratio(truth.weights * 2 * truth.targets * flagged, truth.weights * (truth.targets + flagged))


def determination(truth: Truth, outputs: Floats) -> AtCounts:
    def at_counts(counts: Array) -> float:
        weights = truth.weights * counts
        y, predicted = truth.targets[weights > 0], outputs[weights > 0, 0]
        return r_squared(y, predicted, weights[weights > 0]) if len(y) and np.ptp(y) else np.nan

    return at_counts
