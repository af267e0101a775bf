"""Several stages as one set of trees, whose plain mean is the prediction.

The model is the sum of each stage's mean times its step. So a leaf holds its own value times that step, times the
number of all the trees over the number in its stage. Prediction, SHAP and exports then need know nothing of stages.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..trees.fitted import FittedTrees
from ..trees.shrinkage import scale_leaves
from .combining import select_members
from .origins import Origins
from .record import Record
from .state import EnsembleState


class Part(NamedTuple):
    """The trees of one kind in one stage, on the first replicates of a seed of their own."""

    trees: FittedTrees
    estimator: object  # An unfitted tree with their parameters.
    record: Record  # With their "seed", "stage" and "step", and whatever else was chosen for them.


def join_stages(parts: Sequence[Part]) -> tuple[FittedTrees, Origins]:
    sizes = [len(part.trees) for part in parts]
    stage_sizes = np.bincount([part.record["stage"] for part in parts], sizes)
    factors = (part.record["step"] * sum(sizes) / stage_sizes[part.record["stage"]] for part in parts)
    first, *others = (
        part.trees if factor == 1 else scale_leaves(part.trees, factor)
        for part, factor in zip(parts, factors, strict=True)
    )
    fits, replicates = np.arange(len(parts)).repeat(sizes), np.concatenate([np.arange(n) for n in sizes])
    records, estimators = [part.record for part in parts], [part.estimator for part in parts]
    return first.joined(others), Origins(records, estimators, fits, replicates)


def first_stage(state: EnsembleState) -> EnsembleState:
    """The trees that were fitted to y itself, as an ordinary ensemble. Any other model is its own first stage."""
    if state.origins is None:
        return state
    is_first = np.array([record.get("stage", 1) == 1 for record in state.origins.records])[state.origins.fits]
    if is_first.all():
        return state
    selected = select_members(state, np.flatnonzero(is_first))
    return replace(selected, members=scale_leaves(selected.trees("first_stage"), is_first.mean()))
