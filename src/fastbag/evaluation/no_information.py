"""The mean loss over all pairs of a target and a prediction, without forming the pairs."""

from collections.abc import Callable

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.voting.losses import SMALLEST_PROBABILITY

from .truth import Truth

MOST_PAIRS = 25_000_000
FEWEST_SHIFTS = 16


def squared(truth: Truth, outputs: Floats) -> float:
    y, predicted = truth.targets - truth.targets[0], outputs[:, 0] - truth.targets[0]
    return truth.mean((y - truth.mean(y)) ** 2) + truth.mean((predicted - truth.mean(y)) ** 2)


def absolute(truth: Truth, outputs: Floats) -> float:
    """Each gap between neighbouring values counts for the pairs that lie on opposite sides of it."""
    values = np.concatenate([truth.targets, outputs[:, 0]])
    order = values.argsort(kind="stable")
    shares = np.tile(truth.weights / truth.weights.sum(), 2)[order]
    is_target = order < len(truth)
    below = [(shares * side).cumsum()[:-1] for side in (is_target, ~is_target)]
    above = [(shares * side)[::-1].cumsum()[::-1][1:] for side in (is_target, ~is_target)]
    return float((np.diff(values[order]) * (below[0] * above[1] + below[1] * above[0])).sum())


def zero_one(truth: Truth, outputs: Floats) -> float:
    return truth.mean(1 - truth.class_shares()[outputs.argmax(axis=1)])


def log(truth: Truth, outputs: Floats) -> float:
    return -truth.mean((np.log(np.maximum(outputs, SMALLEST_PROBABILITY)) * truth.class_shares()).sum(axis=1))


def brier(truth: Truth, outputs: Floats) -> float:
    shares = truth.class_shares()
    total = truth.mean(((outputs - shares) ** 2 + shares * (1 - shares)).sum(axis=1))
    return total / 2 if len(shares) == 2 else total


def by_pairs(loss: Callable[[Array, Array], Floats], truth: Truth, predicted: Array) -> float:
    """For any loss. In regression beyond `MOST_PAIRS`, each row meets an equal, random few of the others."""
    n_rows = len(truth)
    if truth.classes is not None:
        means = [
            truth.mean(loss(truth.classes[np.full(n_rows, k)], predicted)) for k in range(len(truth.classes))
        ]
        return float((truth.class_shares() * means).sum())
    order = np.random.default_rng(0).permutation(n_rows)
    y, predicted, weights = truth.targets[order], predicted[order], truth.weights[order]
    total = weight = 0.0
    for shift in range(1, 1 + min(n_rows, max(MOST_PAIRS // n_rows, FEWEST_SHIFTS))):
        products = weights * np.roll(weights, shift)
        total += (products * loss(np.roll(y, shift), predicted)).sum()
        weight += products.sum()
    return float(total / weight)
