"""Scores of predictions that are means or ratios of something in each row."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..inputs.labels import encode_labels
from . import moments
from .samples import Sample
from .terms import Term


def find_positives(statistic: str, labels: Array) -> Array:
    """Which labels are of the positive class: the greater of two, or else 1."""
    classes, codes = encode_labels("y_true", labels, len(labels))
    if len(classes) > 2:
        raise ValueError(
            f'"{statistic}" needs two classes, got {len(classes)}. The data must be (y_true, y_score), '
            "in that order"
        )
    listed = classes.tolist()
    if len(listed) == 1 and listed[0] not in (-1, 0, 1):
        raise ValueError(f'"{statistic}" needs two classes, got only {listed[0]!r}')
    if len(listed) == 1:
        return (classes == 1)[codes]
    return codes == 1


def are_two_probabilities(scores: Array) -> bool:
    """Whether `scores` is what `predict_proba` gives for two classes, and not the scores of two models."""
    if scores.shape[:-1] != (2,) or scores.dtype.kind != "f":
        return False
    return not ((scores < 0).any() or (abs(scores.sum(axis=0) - 1) > 1e-5).any())


def _check_predicted(statistic: str, y: Array, predicted: Array) -> None:
    if any(a.dtype.kind == "f" and (a != np.floor(a)).any() for a in (y, predicted)):
        raise ValueError(f'"{statistic}" compares labels, but got fractions. Pass, say, y_score > 0.5')
    if isinstance(y[0], str) != isinstance(predicted[0], str):
        raise ValueError(f'"{statistic}" compares labels, but got {y[0]!r} beside {predicted[0]!r}')


def _check_probabilities(statistic: str, probabilities: Floats) -> None:
    low, high = probabilities.min(), probabilities.max()
    if low < 0 or high > 1:
        raise ValueError(f'"{statistic}" needs probabilities, but y_score runs from {low:g} to {high:g}')


def accuracy(sample: Sample, y: Array, predicted: Array) -> Term:
    _check_predicted("accuracy", y, predicted)
    return moments.mean(sample, (y == predicted).astype(float))


def f1(sample: Sample, y: Array, predicted: Array) -> Term:
    _check_predicted("f1", y, predicted)
    true, flagged = find_positives("f1", np.concatenate([y, predicted])).reshape(2, -1)
    return moments.ratio(sample, np.where(true & flagged, 2.0, 0.0), true.astype(float) + flagged)


def squared_error(sample: Sample, y: Floats, predicted: Floats) -> Term:
    return moments.mean(sample, (y - predicted) ** 2)


def absolute_error(sample: Sample, y: Floats, predicted: Floats) -> Term:
    return moments.mean(sample, np.abs(y - predicted))


def brier(sample: Sample, y: Array, probabilities: Floats) -> Term:
    _check_probabilities("brier", probabilities)
    return squared_error(sample, find_positives("brier", y), probabilities)


def log_loss(sample: Sample, y: Array, probabilities: Floats) -> Term:
    _check_probabilities("log_loss", probabilities)
    of_truth = np.where(find_positives("log_loss", y), probabilities, 1 - probabilities)
    return moments.mean(sample, -np.log(of_truth.clip(2.0**-52, 1 - 2.0**-52)))
