"""The positive class, and checks on the labels and probabilities that a metric is given."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..inputs.labels import encode_labels

POSITIVE = 1  # The position of the positive class among two sorted ones: it is the greater label.


def flag_positive_class(metric: str, classes: Array) -> Array:
    """Whether each of the sorted classes is positive. A lone 1 is, and a lone 0 or -1 is not."""
    if len(classes) == 2:
        return np.arange(2) == POSITIVE
    if len(classes) > 2:
        raise ValueError(f'"{metric}" needs two classes, got {len(classes)}')
    if (label := classes.tolist()[0]) not in (-1, 0, 1):
        raise ValueError(f'"{metric}" needs two classes, got only {label!r}')
    return classes == 1


def flag_positive_rows(metric: str, labels: Array) -> Array:
    classes, codes = encode_labels("y_true", labels, len(labels))
    try:
        return flag_positive_class(metric, classes)[codes]
    except ValueError as error:
        raise ValueError(f"{error}. The data must be (y_true, y_score), in that order") from None


def are_two_probabilities(scores: Array) -> bool:
    """Whether `scores` is what `predict_proba` gives for two classes, and not the scores of two models."""
    if scores.shape[:-1] != (2,) or scores.dtype.kind != "f":
        return False
    return not ((scores < 0).any() or (abs(scores.sum(axis=0) - 1) > 1e-5).any())


def check_labels(metric: str, y: Array, predicted: Array) -> None:
    if any(a.dtype.kind == "f" and (a != np.floor(a)).any() for a in (y, predicted)):
        raise ValueError(f'"{metric}" compares labels, but got fractions. Pass, say, y_score > 0.5')
    if isinstance(y[0], str) != isinstance(predicted[0], str):
        raise ValueError(f'"{metric}" compares labels, but got {y[0]!r} beside {predicted[0]!r}')


def check_probabilities(metric: str, probabilities: Floats) -> None:
    low, high = probabilities.min(), probabilities.max()
    if low < 0 or high > 1:
        raise ValueError(f'"{metric}" needs probabilities, but y_score runs from {low:g} to {high:g}')
