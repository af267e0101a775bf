"""One compact tree that imitates an ensemble."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..ensembles.members import draw_counts
from ..foreign.table import ForeignTable
from ..inputs.columns import held_out
from ..inputs.parameters import RandomState, check_fraction
from ..sampling.design import Design
from ..sampling.schemes import Subsample
from ..trees.fitted import FittedTrees
from .trees import DecisionTreeClassifier, DecisionTreeRegressor


@dataclass(frozen=True, repr=False, eq=False)
class Distillation:
    """A tree fitted to an ensemble's predictions.

    Attributes
    ----------
    tree : the fitted tree, which `predict` calls
    fidelity : on the `n_held_out` rows that the tree did not see, R² against the ensemble's predictions, or
        the share of rows on which the two give the same class
    n_leaves, depth : the tree's size
    n_ensemble_leaves : None if the members are foreign learners
    seed : the `random_state` that repeats the result
    """

    tree: DecisionTreeRegressor | DecisionTreeClassifier
    fidelity: float
    n_held_out: int
    n_leaves: int
    depth: int
    n_ensemble_leaves: int | None
    seed: int

    def predict(self, X: Any) -> Any:
        return self.tree.predict(X)

    def __repr__(self) -> str:
        against = "" if self.n_ensemble_leaves is None else f" in place of {self.n_ensemble_leaves:,}"
        metric = "agreement" if self.tree._classifies else "R²"
        return (
            f"Distillation: {self.n_leaves:,} leaves{against}, depth {self.depth}; "
            f"fidelity ({metric}) {self.fidelity:.3f} on {self.n_held_out:,} rows held out"
        )


def distill(
    model: Any,
    X: Any,
    holdout: float,
    groups: ArrayLike | None,
    random_state: RandomState,
    settings: dict[str, Any],
) -> Distillation:
    members, predicted = model._kept(), model.predict(X)
    scheme = Subsample(check_fraction("holdout", holdout))
    design = Design(len(predicted), scheme=scheme, groups=groups, random_state=random_state)
    is_held = draw_counts(design, 0, 1, 1)[0] > 0
    if is_held.all():
        raise ValueError(f"holdout={holdout} leaves no rows of X to fit the tree on")
    tree = DecisionTreeClassifier() if model._classifies else DecisionTreeRegressor()
    if isinstance(members, FittedTrees):
        settings = {"categorical_features": model._schema_.categorical, **settings}
    tree.set_params(**{"random_state": design.seed, "n_jobs": model.n_jobs, **settings})
    table = ForeignTable(X)
    tree.fit(table.take(np.flatnonzero(~is_held)), predicted[~is_held])
    with held_out():
        fidelity = tree.score(table.take(np.flatnonzero(is_held)), predicted[is_held])
    n_leaves = (
        sum(len(each.nodes) // 2 + 1 for each in members.trees) if isinstance(members, FittedTrees) else None
    )
    size = tree.get_n_leaves(), tree.get_depth()
    return Distillation(tree, fidelity, int(is_held.sum()), *size, n_leaves, design.seed)
