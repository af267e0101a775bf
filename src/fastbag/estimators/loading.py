"""`load`, and the models that a file may name."""

import os
from typing import Any

from ..ensembles.state import EnsembleState
from ..foreign.fitted import FittedEstimators
from ..storage.file import ModelFileError
from ..storage.models import ModelParts, read_model
from .bagging import BaggingClassifier, BaggingRegressor
from .forests import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from .saving import list_hiding, put_together
from .self_tuning import AutoForestClassifier, AutoForestRegressor
from .survival import RandomSurvivalForest, SurvivalTree
from .trees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    SingleTree,
    StumpClassifier,
    StumpRegressor,
)

MODELS = {
    kind.__name__: kind
    for kind in (
        *(DecisionTreeClassifier, DecisionTreeRegressor, StumpClassifier, StumpRegressor),
        *(ExtraTreeClassifier, ExtraTreeRegressor, ExtraTreesClassifier, ExtraTreesRegressor),
        *(RandomForestClassifier, RandomForestRegressor, BaggingClassifier, BaggingRegressor),
        *(RandomSurvivalForest, SurvivalTree, AutoForestClassifier, AutoForestRegressor),
    )
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one.

    Nothing in the file is run, and every index in it is checked.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    model
        A model of the class that was saved, with its parameters and all that it had learned.

    Raises
    ------
    ModelFileError
        If the file is damaged, truncated, from a newer release, or no model at all.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import fastbag as fb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "stump.fastbag")
    ...     fb.StumpRegressor().fit([[0], [1]], [10, 20]).save(path)
    ...     fb.load(path).predict([[1]])
    array([20.])
    """
    return read_model(path, _new_model)


def _new_model(parts: ModelParts) -> Any:
    """A file is trusted less than a pickle, which can run code anyway."""
    if (kind := MODELS.get(parts.name)) is None:
        raise ModelFileError(f"this release of fastbag has no model called {parts.name!r}")
    if hidden := list_hiding(kind, parts.attributes):
        raise ValueError(f"its attribute {hidden[0]!r} would hide one of the class")
    model = put_together(object.__new__(kind), parts)
    if isinstance(parts.state, EnsembleState) and not _has_sound_learners(parts.state, model._classifies):
        raise ValueError("its members do not agree with the rest")
    return model


def _has_sound_learners(state: EnsembleState, classifies: bool) -> bool:
    """The members are trees, or else whole models, each of which was checked as it was read."""
    nested = state.members.members if isinstance(state.members, FittedEstimators) else None
    kinds = SingleTree if nested is None else tuple(MODELS.values())
    learners: list[Any] = [state.estimator, *(member.model for member in nested or ())]
    if not all(isinstance(learner, kinds) for learner in learners):
        return False
    return state.estimator._state is None and all(learner._classifies == classifies for learner in learners)
