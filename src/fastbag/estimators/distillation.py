"""One compact tree that imitates an ensemble."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..docstrings import documented
from ..ensembles.bags import draw_counts
from ..ensembles.state import EnsembleState
from ..foreign.table import ForeignTable
from ..inputs.columns import held_out
from ..inputs.parameters import RandomState, check_fraction
from ..sampling.design import Design
from ..sampling.schemes import Subsample
from ..trees.fitted import FittedTrees
from .glossary import ARGUMENTS
from .trees import DecisionTreeClassifier, DecisionTreeRegressor


@dataclass(frozen=True, repr=False, eq=False)
class Distillation:
    """One small tree that imitates an ensemble. It is what the ensemble's `distill` returns.

    Attributes
    ----------
    tree : DecisionTreeRegressor or DecisionTreeClassifier
        The tree, which was fitted to the ensemble's predictions.
    fidelity : float
        On the rows that the tree did not see, its R² against the ensemble's predictions, or the share on
        which the two give the same class.
    n_held_out : int
        The number of those rows.
    n_leaves, depth : int
        The size of the tree.
    n_ensemble_leaves : int or None
        The leaves of all the ensemble's trees, or None if its members are another library's.
    seed : int
        The `random_state` that repeats the result.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).random((400, 2))
    >>> small = fb.RandomForestRegressor(random_state=0).fit(X, X[:, 0]).distill(X, max_depth=3)
    >>> small.n_leaves, small.fidelity > 0.95
    (8, True)
    """

    tree: DecisionTreeRegressor | DecisionTreeClassifier
    fidelity: float
    n_held_out: int
    n_leaves: int
    depth: int
    n_ensemble_leaves: int | None
    seed: int

    @documented(ARGUMENTS)
    def predict(self, X: Any) -> Any:
        """Predict with the small tree.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            Values or labels.

        Raises
        ------
        {ValueError, TypeError}
        """
        return self.tree.predict(X)

    def __repr__(self) -> str:
        against = "" if self.n_ensemble_leaves is None else f" in place of {self.n_ensemble_leaves:,}"
        metric = "agreement" if self.tree._classifies else "R²"
        return (
            f"Distillation: {self.n_leaves:,} leaves{against}, depth {self.depth}; "
            f"fidelity ({metric}) {self.fidelity:.3f} on {self.n_held_out:,} rows held out"
        )


def distill(
    state: EnsembleState,
    X: Any,
    predicted: Any,
    holdout: float,
    groups: ArrayLike | None,
    random_state: RandomState,
    settings: dict[str, Any],
) -> Distillation:
    members = state.members
    scheme = Subsample(check_fraction("holdout", holdout))
    design = Design(len(predicted), scheme=scheme, groups=groups, random_state=random_state)
    is_held = draw_counts(design, 0, 1, 1)[0] > 0
    if is_held.all():
        raise ValueError(f"holdout={holdout} leaves no rows of X to fit the tree on")
    tree = DecisionTreeRegressor() if state.classes is None else DecisionTreeClassifier()
    if isinstance(members, FittedTrees):
        constraints = getattr(state.estimator, "monotonic_cst", None)
        settings = {
            "categorical_features": list(map(state.schema.refer_to, state.schema.categorical)),
            "monotonic_cst": constraints,
            **settings,
        }
    tree.set_params(**{"random_state": design.seed, **settings})
    table = ForeignTable(X)
    tree.fit(table.take(np.flatnonzero(~is_held)), predicted[~is_held])
    with held_out():
        fidelity = tree.score(table.take(np.flatnonzero(is_held)), predicted[is_held])
    n_leaves = members.n_leaves if isinstance(members, FittedTrees) else None
    size = tree.get_n_leaves(), tree.get_depth()
    return Distillation(tree, fidelity, int(is_held.sum()), *size, n_leaves, design.seed)
