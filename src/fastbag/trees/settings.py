"""A tree's parameters, checked and resolved against the data."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

from fastbag_kernels.trees.search.choice import Rules

from ..estimator import parameters
from ..inputs.parameters import MAX_DRAWS, check_choice, check_fraction, check_integer, is_integer
from ..inputs.training import Training

REGRESSION_CRITERIA = ("squared_error",)
CLASSIFICATION_CRITERIA = "gini", "entropy", "log_loss"


@dataclass(frozen=True)
class Plan:
    """How to grow each tree."""

    criterion: str
    rules: Rules
    feature: int | None = None  # The only one that may be used.
    threshold: float | None = None  # The only one that may be used.


@parameters
class TreeParameters:
    """The parameters that trees and forests share. `DecisionTreeRegressor` describes them."""

    _: KW_ONLY
    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    max_features: int | float | str | None = None

    def _plan(self, training: Training, n_features: int | None = None) -> Plan:
        """For trees that each use `n_features` of the features: by default, all."""
        n_features = n_features or training.table.n_features
        n_rows = training.table.n_rows
        leaf = _count_of_rows("min_samples_leaf", self.min_samples_leaf, n_rows, 1)
        split = _count_of_rows("min_samples_split", self.min_samples_split, n_rows, 2)
        depth = MAX_DRAWS if self.max_depth is None else check_integer("max_depth", self.max_depth)
        n_tried = _count_of_features(self.max_features, n_features)
        rules = Rules(min(depth, MAX_DRAWS), max(split, 2 * leaf), leaf, n_features, n_tried)
        return Plan(check_criterion(self.criterion, training), rules)


def check_criterion(criterion: str, training: Training) -> str:
    choices = REGRESSION_CRITERIA if training.classes is None else CLASSIFICATION_CRITERIA
    return check_choice("criterion", criterion, choices)


def _count_of_rows(name: str, value: Any, n_rows: int, fewest: int) -> int:
    if is_integer(value):
        return check_integer(name, value, low=fewest, high=MAX_DRAWS)
    return max(math.ceil(check_fraction(name, value) * n_rows), fewest)


def _count_of_features(value: Any, n_features: int) -> int:
    if value is None:
        return n_features
    if isinstance(value, str):
        rule = math.sqrt if check_choice("max_features", value, ("sqrt", "log2")) == "sqrt" else math.log2
        return max(int(rule(n_features)), 1)
    if is_integer(value):
        return min(check_integer("max_features", value, low=1), n_features)
    return max(int(check_fraction("max_features", value) * n_features), 1)
