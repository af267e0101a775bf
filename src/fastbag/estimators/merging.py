"""`merge`: one ensemble from several."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ..ensembles.combining import merge_states
from ..ensembles.record import plain
from ..ensembles.state import EnsembleState
from ..foreign.conventions import clone, predicts_survival
from ..inputs.targets import is_first_positive
from .ensemble import Ensemble
from .self_tuning import AutoForest

Model = TypeVar("Model", bound=Ensemble)


def merge(models: Iterable[Model]) -> Model:
    """Make one ensemble of all the members of several, which may have been fitted on different rows.

    Each member has one vote, so a larger model counts for more. The models are not changed, and they share their
    trees with the result. A model that lacks some of the others' categories or classes has its trees copied, to
    number them afresh. It treats those categories as missing, and gives those classes a probability of 0.

    The result has no out-of-bag results. It knows its members' bags, which `inbag_counts`, `predict_std` and
    the like need, only if the fits differ in nothing but their seeds and their numbers of members.

    Parameters
    ----------
    models : iterable of forests or bagging ensembles
        Fitted models with the same columns. They must be all regressors or all classifiers.

    Returns
    -------
    forest or bagging ensemble
        A model with the class and parameters of the first, and the members of each in turn. Its
        `monotonic_cst` is None unless all the models had the same, and the same classes.

    Raises
    ------
    NotFittedError
        If a model has not been fitted.
    TypeError
        If one is not an ensemble of fastbag's, or regressors are mixed with classifiers.
    ValueError
        If there is no model, or one was fitted with ``keep_members=False``. If they differ in their columns,
        in the number, names or order of their outputs, or in `criterion` or `voting`, or only some have
        fastbag's own trees. The message names the difference.

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x] for x in range(20)], ["low"] * 10 + ["high"] * 10
    >>> parts = [fb.RandomForestClassifier(10, random_state=seed).fit(X, y) for seed in range(3)]
    >>> forest = fb.merge(parts)
    >>> len(forest), forest.predict([[2], [17]]).tolist()
    (30, ['low', 'high'])
    """
    if hasattr(models, "fit") or not np.iterable(models):
        raise TypeError(f"merge takes a list of ensembles, got {models!r}")
    if not (listed := list(models)):
        raise ValueError("merge needs at least one model")
    for model in listed:
        if isinstance(model, AutoForest):
            raise TypeError("merge cannot take a self-tuning forest, whose trees work only as a whole")
        if not isinstance(model, Ensemble):
            raise TypeError(
                f"merge takes fastbag's forests and bagging ensembles, got {model!r}. For an ensemble of one "
                "member, take a slice such as model[3:4]"
            )
    if len({model._classifies for model in listed}) > 1:
        raise TypeError("merge cannot mix regressors with classifiers")
    if len(set(map(predicts_survival, listed))) > 1:
        raise TypeError("merge cannot mix survival forests with other models")
    if len({model._votes_hard() for model in listed}) > 1:
        raise ValueError("merge needs models with the same voting, but some are 'soft' and some 'hard'")
    states = [model._fitted() for model in listed]
    _require_same_additions(listed)
    _require_same_outputs(states)
    state = merge_states(states)
    if _keeps_constraints(states):
        return listed[0]._with_state(state)
    free = clone(state.estimator).set_params(monotonic_cst=None)
    merged = listed[0]._with_state(replace(state, estimator=free))
    for holder in merged, getattr(merged, "estimator", None):  # A forest, or a bagging ensemble's learner.
        if hasattr(holder, "monotonic_cst"):
            vars(holder)["monotonic_cst"] = None
    return merged


def _require_same_outputs(states: list[EnsembleState]) -> None:
    """Outputs that had no names, as those of an array, are matched by position."""
    records = [record for state in states for record in state.list_origins().records]
    named = [record["outputs"] for record in records if "outputs" in record]
    for labels in named:
        if labels != named[0]:
            raise ValueError(
                f"merge needs models with the same outputs in the same order, but y had the columns {named[0]} in "
                f"one and {labels} in another"
            )


def _keeps_constraints(states: list[EnsembleState]) -> bool:
    """Whether the first model's monotonic constraints, if it has any, hold in all. They refer to its classes."""
    first, *others = (
        plain(
            [getattr(state.estimator, "monotonic_cst", None), state.classes, is_first_positive(state.classes)]
        )
        for state in states
    )
    return first[0] is None or all(other == first for other in others)


def _require_same_additions(models: list[Model]) -> None:
    """What a subclass adds to a fit, such as a shift of the targets, could not be applied to some members only."""
    kinds = {type(model) for model in models}
    if all(kind.__module__.startswith("fastbag.") for kind in kinds):
        return
    if len(kinds) > 1:
        raise TypeError("merge cannot mix a subclass of fastbag's models with any other class")
    held: list[Any] = [vars(model) for model in models]
    for name in sorted({name for own in held for name in own if name.endswith("_") and name[0] != "_"}):
        first, *others = (own.get(name) for own in held)
        if not all(other is first or np.array_equal(other, first) for other in others):
            raise ValueError(f"merge cannot combine the attribute {name}, in which the models differ")
