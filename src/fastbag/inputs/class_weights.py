"""`class_weight`, as weights of rows. They count in no score."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from .categories import locate_labels
from .labels import list_labels
from .parameters import check_real
from .targets import list_classes
from .training import Training

ClassWeight = str | Mapping[Any, float] | list[Mapping[Any, float]] | None

EACH_BAG = "balanced_subsample"
SMALLEST_WEIGHT = 2.0**-200  # On a scale where the largest is about 1.


def raise_smallest(weights: Floats, unit: float) -> Floats:
    """A copy in which no positive weight is so far below `unit` that a ratio could overflow."""
    return np.where(weights > 0, np.maximum(weights, SMALLEST_WEIGHT * unit), 0.0)


def balances_bags(class_weight: ClassWeight) -> bool:
    return isinstance(class_weight, str) and class_weight == EACH_BAG


@np.errstate(over="ignore", invalid="ignore")
def weigh_rows(class_weight: ClassWeight, training: Training) -> Floats | None:
    """`sample_weight` times the weight of each row's class. Several outputs' weights are multiplied."""
    if class_weight is None or training.classes is None or balances_bags(class_weight):
        return training.weights
    weights = np.ones(len(training.targets)) if training.weights is None else training.weights
    if isinstance(class_weight, str) and class_weight == "balanced":
        weights = raise_smallest(weights, weights.max())
        return _checked(weights * balance(training, weights / weights.max()))
    classes = list_classes(training.classes)
    mappings = class_weight if isinstance(class_weight, list) else [class_weight]
    if not all(isinstance(mapping, Mapping) for mapping in mappings):
        raise ValueError(
            "class_weight must be None, 'balanced', 'balanced_subsample', a dict or a list of dicts, "
            f"got {class_weight!r}"
        )
    if len(mappings) != len(classes):
        raise ValueError(f"class_weight needs a dict for each of {len(classes)} outputs, got {len(mappings)}")
    for mapping, labels, codes in zip(mappings, classes, _codes(training), strict=True):
        weights = weights * _look_up(mapping, labels)[codes]
    return _checked(weights)


def fix_balance(class_weight: ClassWeight, training: Training) -> ClassWeight:
    """For one target: in place of "balanced", the weights that it gives the classes of these rows."""
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        return class_weight
    labels, (codes,) = list_labels(list_classes(training.classes)[0]), _codes(training)  # type: ignore[arg-type]
    factors = np.zeros(len(labels))
    factors[codes] = balance(training, np.ones(len(codes)) if training.weights is None else training.weights)
    return dict(zip(labels, factors.tolist(), strict=True))


def favours_any(class_weight: ClassWeight, training: Training) -> bool:
    """Whether some class weighs more than another."""
    weights = weigh_rows(class_weight, replace(training, weights=None))
    return balances_bags(class_weight) or (weights is not None and bool(np.ptp(weights) > 0))


def _checked(weights: Floats) -> Floats:
    if not 0 < weights.max() < np.inf:
        raise ValueError("class_weight times sample_weight must be finite, and positive in some row")
    return weights


@np.errstate(over="ignore", invalid="ignore")
def balance(training: Training, amounts: Array) -> Floats:
    """The factor for each row that gives every class which has any an equal part of `amounts`."""
    factors = np.ones(len(amounts))
    for codes in _codes(training):
        totals = np.bincount(codes, amounts)
        even = totals.sum() / max(np.count_nonzero(totals), 1)
        factors *= np.divide(even, totals, out=np.zeros(len(totals)), where=totals > 0)[codes]
    return _checked(factors)


def _codes(training: Training) -> Array:
    return training.targets.reshape(len(training.targets), -1).T.astype(np.intp)


def _look_up(mapping: Any, labels: Array) -> Floats:
    """A class that is not listed weighs 1. A fold may lack a listed class, but both at once is a misspelling."""
    known, listed = list_labels(labels), list(mapping)
    places = locate_labels(known, listed)
    if -1 in places and -1 in (found := locate_labels(listed, known)):
        stray, absent = listed[found.index(-1)], known[places.index(-1)]
        raise ValueError(f"class_weight has {stray!r}, which is no class of y, and lacks {absent!r}")
    weights = [1 if place < 0 else mapping[listed[place]] for place in places]
    return np.array(
        [
            check_real(f"class_weight[{label!r}]", weight, low=0)
            for label, weight in zip(known, weights, strict=True)
        ]
    )
