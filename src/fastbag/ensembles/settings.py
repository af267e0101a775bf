"""An ensemble's parameters, checked and resolved against the data."""

from dataclasses import dataclass, replace
from typing import Any

from ..inputs.class_weights import ClassWeight
from ..inputs.parameters import check_integer, check_real
from ..metrics.losses import LossArgument
from ..sampling.schemes import Scheme
from ..trees.settings import TreeSettings
from .out_of_bag import OutOfBagScore

MAX_MEMBERS = 10**8


@dataclass(frozen=True)
class EnsembleSettings:
    estimator: Any  # An unfitted learner with the members' parameters.
    tree: TreeSettings | None  # The same for the kernels, if they can stand in for it.
    n_members: int | None  # None if the out-of-bag loss is to decide.
    scheme: Scheme | None
    feature_scheme: Scheme | None  # How each member's features are drawn, if it does not get them all.
    class_weight: ClassWeight  # A forest's own, which changes its draws.
    hard: bool
    oob_score: OutOfBagScore
    loss: LossArgument
    keeps_members: bool
    chooses_shrinkage: bool  # If so, `tree` has none.


def count_members(n_estimators: int | str) -> int | None:
    if not isinstance(n_estimators, str):
        return check_integer("n_estimators", n_estimators, low=1, high=MAX_MEMBERS)
    if n_estimators != "auto":
        raise ValueError(f"n_estimators must be an integer or 'auto', got {n_estimators!r}")
    return None


def add_shrinkage(tree: TreeSettings | None, shrinkage: float | str) -> TreeSettings | None:
    if isinstance(shrinkage, str) and shrinkage != "auto":
        raise ValueError(f"shrinkage must be a number or 'auto', got {shrinkage!r}")
    strength = 0.0 if isinstance(shrinkage, str) else check_real("shrinkage", shrinkage, low=0)
    if tree is None and shrinkage:
        raise ValueError("shrinkage needs fastbag's own trees or stumps as the estimator")
    return None if tree is None else replace(tree, shrinkage=strength)
