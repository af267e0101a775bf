"""Predictions from a state. An output is a predicted value or a class's probability, target after target."""

from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ..foreign.fitted import FittedEstimators
from ..inputs.targets import Classes, labels_at, likeliest, split_shares
from ..trees.fitted import FittedTrees
from .chunks import CHUNK_CELLS, chunks
from .state import ModelState, NoTreesError

FEW_CLASSES = 8  # With more, the probabilities of all rows would dwarf their labels.


def mean_outputs(
    state: ModelState, table: Any, hard: bool, n_jobs: int | None, for_labels: bool = False
) -> Floats:
    """Outputs `for_labels` need only put the same class first."""
    members = state.kept_members()
    state.check_voting(hard)
    if for_labels and isinstance(members, FittedTrees) and isinstance(state.classes, np.ndarray):
        sums = members.sum_outputs(table, hard, n_jobs, until_decided=True)
    else:
        sums = members.sum_outputs(table, hard, n_jobs)
    if len(members) > 1:
        sums /= len(members)
    return sums


def decide(classes: Classes | None, outputs: Floats) -> Array:
    """Predictions from outputs, which lie along the last axis."""
    if classes is not None:
        return labels_at(classes, likeliest(classes, outputs))
    return outputs[..., 0] if outputs.shape[-1] == 1 else outputs


def by_target(classes: Classes | None, outputs: Floats) -> Any:
    """Outputs in the shape that `predict_proba` gives them, or for a regressor, `predict`."""
    if classes is None:
        return decide(None, outputs)
    return split_shares(classes, outputs) if isinstance(classes, list) else outputs


def predict_labels(state: ModelState, table: Any, classes: Classes, hard: bool, n_jobs: int | None) -> Array:
    def labels_of(rows: Any) -> Array:
        return decide(classes, mean_outputs(state, rows, hard, n_jobs, for_labels=True))

    if (n_outputs := state.members.n_outputs) <= FEW_CLASSES:
        return labels_of(table)
    return np.concatenate([labels_of(part) for _, part in chunks(table, n_outputs)])


def predict_members(state: ModelState, table: Any, n_jobs: int | None) -> Array:
    members, classes = state.kept_members(), state.classes
    if isinstance(members, FittedTrees) and isinstance(classes, np.ndarray):
        return classes[members.majorities(table, n_jobs)]
    step = max(CHUNK_CELLS // (table.n_rows * members.n_outputs), 1)
    parts = (members[start : start + step] for start in range(0, len(members), step))
    return np.concatenate([decide(classes, part.member_outputs(table, n_jobs)) for part in parts])


def find_leaves(state: ModelState, table: Any, n_jobs: int | None) -> Ints:
    """With one row a member."""
    members = state.kept_members()
    if isinstance(members, FittedEstimators) and not hasattr(model := members.members[0].model, "apply"):
        raise NoTreesError(f"apply needs members that have leaves, and {type(model).__name__} has none")
    return members.leaves(table, n_jobs)
