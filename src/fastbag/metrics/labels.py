"""The positive class, and checks on the labels and probabilities that a metric is given."""

from collections.abc import Hashable, Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..inputs.categories import locate_labels, plain_label
from ..inputs.labels import encode_classes, find_positive, levels_of, list_labels, rank_labels, with_levels
from ..inputs.rows import find_missing

POSITIVE = 1  # The position of the positive class among a formula's two, which are False and True.
MOST_LISTED = 10
REVERSED_Z = 3  # Standard errors by which scores must run against the classes to be taken for the other's.
ROUNDING = 0.005  # Of a probability that was written with two decimals.
MOST_ROUNDING = 0.05  # Of the sum of a row of them.


def join_labels(arrays: Sequence[Array]) -> Array:
    """End to end, with the order of the first one's type."""
    return with_levels(np.concatenate(arrays), levels_of(arrays[0]))


def find_classes(arrays: Sequence[Array]) -> Array:
    """The sorted labels of them all, but for missing values."""
    labels = join_labels([array[~find_missing(array)] for array in arrays])
    return encode_classes("y_true", labels, len(labels))[0]


def are_flags(classes: Array) -> bool:
    """Whether the positive class goes without saying: it is 1 or True."""
    return list_labels(classes) in ([0, 1], [-1, 1]) and find_positive(classes) == 1


def choose_positive(metric: str, classes: Array, needs_order: bool) -> Hashable:
    """The positive one of two sorted classes. With `needs_order`, the alphabet may not decide that."""
    labels = list_labels(classes)
    if needs_order and any(isinstance(label, str | bytes) for label in labels) and not rank_labels(classes):
        raise ValueError(
            f'"{metric}" needs to know which of {_join(labels)} is the positive class. Say so with pos_label, as in '
            f"fastbag.metric(name, pos_label={labels[0]!r}), or give y an ordered categorical type"
        )
    return plain_label(labels[find_positive(classes)])


def flag_positive_class(metric: str, classes: Array, pos_label: Hashable = None, remedy: str = "") -> Array:
    """Whether each of the sorted classes is positive. Without `pos_label`, a lone 1 is, and a lone 0 or -1 is not."""
    labels = list_labels(classes)
    if pos_label is not None:
        (position,) = locate_labels([pos_label], labels)
        if position < 0 and (len(labels) > 1 or isinstance(pos_label, str) != isinstance(labels[0], str)):
            raise ValueError(
                f'pos_label={pos_label!r} is not a class of "{metric}". The classes are {_join(labels)}'
            )
        return np.arange(len(labels)) == position
    if len(labels) == 2:
        return np.arange(2) == find_positive(classes)
    if len(labels) > 2:
        raise ValueError(f'"{metric}" needs two classes, got {len(labels)}{remedy}')
    if labels[0] not in (-1, 0, 1):
        raise ValueError(f'"{metric}" needs two classes, got only {labels[0]!r}')
    return classes == 1


def flag_positive_rows(metric: str, labels: Array, order: str) -> Array:
    classes, codes = encode_classes("y", labels, len(labels))
    return flag_positive_class(metric, classes, remedy=f". The data must be {order}, in that order")[codes]


def are_probabilities(scores: Array) -> bool:
    """Whether `scores`, with its rows last, is what `predict_proba` gives, and not the scores of several models."""
    if scores.ndim != 2 or len(scores) < 2 or scores.dtype.kind != "f":
        return False
    tolerance = min(ROUNDING * len(scores), MOST_ROUNDING) + 1e-6
    return not ((scores < 0).any() or (abs(scores.sum(axis=0) - 1) > tolerance).any())


def match_columns(classes: Array, names: Sequence[Hashable] | None) -> list[Hashable] | None:
    """The class of each column of a frame of scores, if every one of `classes` has a column of its name."""
    if names is None:
        return None
    labels, columns = list_labels(classes), list(names)
    if columns == list(range(len(columns))) and 0 not in labels:  # These are pandas' default, and no names.
        return None
    positions = locate_labels(map(str, labels), list(map(str, columns)))
    if -1 in positions:
        return None
    for label, position in zip(labels, positions, strict=True):
        columns[position] = label
    return columns


def check_direction(metric: str, y: Array, scores: Array, counts: Array, threshold: float | None) -> None:
    """The second column from `predict_proba` is the lower level's, if an ordered type runs against the alphabet."""
    classes = find_classes([y])
    if len(classes) != 2 or find_positive(classes) == 1:
        return
    high, low = list_labels(classes)
    for series in scores.reshape(-1, len(y)):
        if _favours_negatives(y == classes[0], series if threshold is None else series >= threshold, counts):
            raise ValueError(
                f'"{metric}" takes {high!r} as the positive class, by the order of y\'s type, but the scores seem '
                f"to be those of {low!r}. The columns from predict_proba are sorted, so the second is that of "
                f"{low!r}: pass the whole matrix, or say whose the scores are with pos_label"
            )


def _favours_negatives(is_positive: Array, scores: Array, counts: Array) -> bool:
    """A clear correlation decides. Failing that, probabilities are those of the class that they forecast better."""
    with np.errstate(all="ignore"):
        covariance = np.cov(is_positive, scores, ddof=0, fweights=counts)
        z = covariance[0, 1] * np.sqrt(counts.sum() / covariance.diagonal().prod())
    if abs(z) > REVERSED_Z or scores.dtype == bool or scores.min() < 0 or scores.max() > 1:
        return bool(z < -REVERSED_Z)
    return bool(counts @ ((is_positive - 0.5) * (scores - 0.5)) < 0)  # The Brier score of 1 - scores is less.


def check_labels(metric: str, y: Array, predicted: Array) -> None:
    if any(a.dtype.kind == "f" and (a != np.floor(a)).any() for a in (y, predicted)):
        raise ValueError(
            f'"{metric}" compares labels, but got fractions. To cut scores, pass fastbag.metric({metric!r}, '
            "threshold=0.5)"
        )
    if isinstance(y[0], str) != isinstance(predicted[0], str):
        one, other = plain_label(y[0]), plain_label(predicted[0])
        raise ValueError(f'"{metric}" compares labels, but got {one!r} beside {other!r}')


def check_overlap(metric: str, y: Array, predicted: Array) -> None:
    """Labels that are spelled in two ways would all count as wrong. One class may be mistaken for one other."""
    if np.count_nonzero(y[:MOST_LISTED] == predicted[:MOST_LISTED]) or (y == predicted).any():
        return
    true, guessed = list_labels(find_classes([y])), list_labels(find_classes([predicted]))
    if len(true) > 1 and guessed and max(locate_labels(true, guessed)) < 0:
        check_labels(metric, np.array(true), np.array(guessed))
        raise ValueError(
            f'"{metric}" compares labels, but y_true has {_join(true)}, and y_pred has none of those: it has '
            f"{_join(guessed)}. Spell the classes alike in both"
        )


def _join(labels: Sequence[Hashable]) -> str:
    listed = ", ".join(map(repr, labels[:MOST_LISTED]))
    return f"{listed}, ..." if len(labels) > MOST_LISTED else listed


def check_probabilities(metric: str, probabilities: Floats) -> None:
    low, high = probabilities.min(), probabilities.max()
    if low < 0 or high > 1:
        raise ValueError(f'"{metric}" needs probabilities, but y_score runs from {low:g} to {high:g}')
    if probabilities.ndim > 1 and not are_probabilities(probabilities):
        raise ValueError(f'"{metric}" needs probabilities, but the rows of y_score do not add up to 1')
