"""A tree's parameters, checked and resolved against the data."""

import math
from dataclasses import dataclass
from typing import Any

from fastbag_kernels.trees.rules import Rules

from ..inputs.class_weights import ClassWeight
from ..inputs.features import CategoricalFeatures
from ..inputs.parameters import (
    MAX_DRAWS,
    check_choice,
    check_flag,
    check_fraction,
    check_integer,
    check_real,
    is_integer,
)
from ..inputs.training import Training
from .monotonic import MonotonicConstraints, read_directions

REGRESSION_CRITERIA = "squared_error", "friedman_mse", "absolute_error", "poisson"
CLASSIFICATION_CRITERIA = "gini", "entropy", "log_loss"
SPLITTERS = "best", "random"
SYNONYMS = {"friedman_mse": "squared_error", "log_loss": "entropy"}  # Each pair ranks splits alike.


@dataclass(frozen=True)
class TreeSettings:
    """How to grow each tree."""

    criterion: str
    rules: Rules
    feature: int | None = None  # The only one that may be used.
    threshold: float | None = None  # The only one that may be used.
    class_weight: ClassWeight = None
    draws_features: bool = False  # Whether each tree is given features of its own, which may repeat.
    is_member: bool = False  # Of an ensemble, and so with one order of each column's categories.
    is_random: bool = False  # Whether a node tries one random threshold in each feature, and not all of them.
    directions: tuple[int, ...] | None = None  # Each feature's monotonic constraint, if any has one.
    keeps_gains: bool = False  # Of the splits, to the last bit.
    shrinkage: float = 0.0  # Only for a member.

    @property
    def tries_all(self) -> bool:
        """Whether each node tries every feature of the table, once."""
        return self.rules.max_features == self.rules.n_features and not self.draws_features

    @property
    def needs_gains(self) -> bool:
        """Whether anything reads the size of a split's gain."""
        rules = self.rules
        return bool(
            rules.min_impurity_decrease or rules.ccp_alpha or rules.max_leaf_nodes or self.keeps_gains
        )

    @property
    def keeps_values(self) -> bool:
        """Whether the splits keep their own values and gains, since these do not follow from the leaves."""
        return self.directions is not None or self.criterion == "absolute_error"


@dataclass(eq=False, repr=False, kw_only=True)
class TreeParameters:
    """The parameters that trees and forests share, as the user gave them."""

    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    categorical_features: CategoricalFeatures = "from_dtype"
    monotonic_cst: MonotonicConstraints = None
    date_parts: bool | None = None


def add_date_parts(training: Training, tree: object, is_member: bool) -> Training:
    """The data, with the parts of its dates if a tree with those parameters is to split on them.

    A constrained date has none, since a prediction that rises with time cannot follow a cycle.
    """
    choice = getattr(tree, "date_parts", None)
    is_wanted = is_member if choice is None else check_flag("date_parts", choice)
    is_declared = any(
        getattr(tree, name, None) is not None for name in ("feature", "threshold")
    )  # A stump's split.
    if is_declared or not (is_wanted and training.schema.columns):
        return training
    directions = read_directions(getattr(tree, "monotonic_cst", None), training) or ()
    constrained = {feature for feature, direction in enumerate(directions) if direction}
    return training.with_parts(training.schema.choose_parts(training.table, constrained))


def resolve_settings(
    given: TreeParameters, splitter: str, training: Training, n_features: int | None = None
) -> TreeSettings:
    """For trees that each use `n_features` of the columns of X: by default, all.

    With the parts of dates, a node tries the same share of the columns as it would without them.
    """
    n_features = n_features or training.schema.n_features
    n_encoded = n_features + len(training.schema.parts)
    n_rows = training.table.n_rows
    leaf = _count_of_rows("min_samples_leaf", given.min_samples_leaf, n_rows, 1)
    split = _count_of_rows("min_samples_split", given.min_samples_split, n_rows, 2)
    depth = MAX_DRAWS if given.max_depth is None else check_integer("max_depth", given.max_depth)
    n_tried = round(count_of_features(given.max_features, n_features) * n_encoded / n_features)
    leaves = (
        0 if given.max_leaf_nodes is None else check_integer("max_leaf_nodes", given.max_leaf_nodes, low=2)
    )
    rules = Rules(
        max_depth=min(depth, leaves - 1 if leaves else MAX_DRAWS, MAX_DRAWS),
        min_samples_split=max(split, 2 * leaf),
        min_samples_leaf=leaf,
        n_features=n_encoded,
        max_features=n_tried,
        min_weight_fraction_leaf=check_real(
            "min_weight_fraction_leaf", given.min_weight_fraction_leaf, low=0, high=0.5
        ),
        min_impurity_decrease=check_real("min_impurity_decrease", given.min_impurity_decrease, low=0),
        ccp_alpha=check_real("ccp_alpha", given.ccp_alpha, low=0),
        max_leaf_nodes=leaves,
    )
    return TreeSettings(
        _check_criterion(given.criterion, training),
        rules,
        class_weight=getattr(given, "class_weight", None),
        directions=read_directions(given.monotonic_cst, training),
        is_random=check_choice("splitter", splitter, SPLITTERS) == "random",
    )


def resolve_stump(
    criterion: str, feature: Any, threshold: Any, training: Training, n_features: int | None
) -> TreeSettings:
    schema, given = training.schema, feature
    if feature is not None:
        feature = schema.find_feature("feature", feature)
    elif threshold is not None:
        if schema.n_features > 1:
            raise ValueError(f"threshold needs a feature as well, since X has {schema.n_features}")
        feature = 0
    if threshold is not None:
        if feature in schema.categorical:
            raise ValueError(f"threshold cannot split feature {given!r}, which is categorical")
        threshold = check_real("threshold", schema.as_number("threshold", feature, threshold))
    n_features = (n_features or schema.n_features) + len(schema.parts) if feature is None else 1
    rules = Rules(1, 2, 1, n_features, n_features)
    return TreeSettings(_check_criterion(criterion, training), rules, feature, threshold)


def _check_criterion(criterion: str, training: Training) -> str:
    if training.is_survival:
        return "log_rank"
    choices = REGRESSION_CRITERIA if training.classes is None else CLASSIFICATION_CRITERIA
    return SYNONYMS.get(check_choice("criterion", criterion, choices), criterion)


def _count_of_rows(name: str, value: Any, n_rows: int, fewest: int) -> int:
    if is_integer(value):
        return check_integer(name, value, low=fewest, high=MAX_DRAWS)
    return max(math.ceil(check_fraction(name, value) * n_rows), fewest)


def count_of_features(value: Any, n_features: int) -> int:
    if value is None:
        return n_features
    if isinstance(value, str):
        rule = math.sqrt if check_choice("max_features", value, ("sqrt", "log2")) == "sqrt" else math.log2
        return max(int(rule(n_features)), 1)
    if is_integer(value):
        return min(check_integer("max_features", value, low=1), n_features)
    return max(int(check_fraction("max_features", value) * n_features), 1)
