"""One compact tree that imitates an ensemble."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Floats

from ..docstrings import documented
from ..ensembles.bags import draw_counts
from ..ensembles.prediction import decide
from ..ensembles.state import EnsembleState
from ..foreign.table import ForeignTable
from ..inputs.columns import held_out
from ..inputs.parameters import RandomState, check_fraction
from ..inputs.targets import Classes, likeliest
from ..metrics.formulas import r_squared
from ..sampling.design import Design
from ..sampling.schemes import Subsample
from ..trees.fitted import FittedTrees
from ..trees.shares import as_class_shares, choose_targets
from .glossary import ARGUMENTS
from .trees import DecisionTreeClassifier, DecisionTreeRegressor


@dataclass(frozen=True, repr=False, eq=False)
class Distillation:
    """One small tree that imitates an ensemble. It is what the ensemble's `distill` returns.

    Attributes
    ----------
    tree : DecisionTreeRegressor or DecisionTreeClassifier
        The tree, which was fitted to the ensemble's predictions or probabilities.
    fidelity : float
        On the rows that the tree did not see, its R² against the ensemble's predictions or probabilities.
    n_held_out : int
        The number of those rows.
    n_leaves, depth : int
        The size of the tree.
    n_ensemble_leaves : int or None
        The leaves of all the ensemble's trees, or None if its members are another library's.
    seed : int
        The `random_state` that repeats the result.
    agreement : float or None
        For a classifier, the share of the held-out rows on which the tree and the ensemble give the same class.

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
    agreement: float | None = None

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
        # Before `agreement` had a field of its own, it was a classifier's fidelity.
        metric = "agreement" if self.tree._classifies and self.agreement is None else "R²"
        agreement = "" if self.agreement is None else f" and agreement {self.agreement:.3f}"
        return (
            f"Distillation: {self.n_leaves:,} leaves{against}, depth {self.depth}; "
            f"fidelity ({metric}) {self.fidelity:.3f}{agreement} on {self.n_held_out:,} rows held out"
        )


def distill(
    state: EnsembleState,
    X: Any,
    outputs: Floats,
    holdout: float,
    groups: ArrayLike | None,
    random_state: RandomState,
    settings: dict[str, Any],
) -> Distillation:
    """`outputs` are the ensemble's for X. A regression tree on probabilities minimises their Brier score."""
    members, classes = state.members, state.classes
    scheme = Subsample(check_fraction("holdout", holdout))
    design = Design(len(outputs), scheme=scheme, groups=groups, random_state=random_state)
    is_held = draw_counts(design, 0, 1, 1)[0] > 0
    if is_held.all():
        raise ValueError(f"holdout={holdout} leaves no rows of X to fit the tree on")
    if isinstance(members, FittedTrees):
        constraints = getattr(state.estimator, "monotonic_cst", None)
        settings = {
            "categorical_features": list(map(state.schema.refer_to, state.schema.categorical)),
            "monotonic_cst": constraints,
            **({"date_parts": True} if state.schema.parts else {}),
            **settings,
        }
    settings, table = {"random_state": design.seed, **settings}, ForeignTable(X)
    shown, held = (table.take(np.flatnonzero(rows)) for rows in (~is_held, is_held))
    tree: DecisionTreeRegressor | DecisionTreeClassifier
    if classes is None:
        tree = DecisionTreeRegressor().set_params(**settings).fit(shown, decide(None, outputs[~is_held]))
    else:
        tree = _fit_probabilities(shown, outputs[~is_held], classes, settings)
    with held_out():
        wanted, found = outputs[is_held], tree._outputs(tree._fitted(), held)
    if classes is None:
        fidelity, agreement = r_squared(wanted, found, None), None
    else:  # The classes are pooled, so that one which hardly varies hardly counts.
        centre = wanted.mean(axis=0)
        fidelity = r_squared((wanted - centre).ravel(), (found - centre).ravel(), None)
        agrees = likeliest(classes, wanted) == likeliest(classes, found)
        agreement = float(agrees.reshape(len(found), -1).all(axis=1).mean())
    n_leaves = members.n_leaves if isinstance(members, FittedTrees) else None
    size = tree.get_n_leaves(), tree.get_depth()
    return Distillation(tree, fidelity, len(found), *size, n_leaves, design.seed, agreement)


def _fit_probabilities(
    X: Any, probabilities: Floats, classes: Classes, settings: dict[str, Any]
) -> DecisionTreeClassifier:
    """The splits that lower the squared error of probabilities most are those that lower their Gini impurity most."""
    tree = DecisionTreeClassifier().set_params(**settings)
    if tree.criterion != "gini" or tree.class_weight is not None:
        raise ValueError(
            "distill imitates the ensemble's probabilities by their squared error, so it takes no criterion or "
            "class_weight for a classifier"
        )
    shared = {name: value for name, value in settings.items() if name not in ("criterion", "class_weight")}
    state = DecisionTreeRegressor(**shared).fit(X, choose_targets(probabilities, classes))._fitted()
    members = as_class_shares(state.trees("distill"), classes)
    return tree._set_state(replace(state, classes=classes, members=members))
