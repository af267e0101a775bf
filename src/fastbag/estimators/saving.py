"""Models taken apart for storage, and put together from it."""

import dataclasses
import os
from typing import Any

import numpy as np

from ..ensembles.record import complete_record
from ..ensembles.state import EnsembleState
from ..foreign.conventions import predicts_survival
from ..inputs.parameters import GENERATORS
from ..storage import models
from ..storage.file import ModelFileError
from ..storage.models import ModelParts
from ..trees.fitted import FittedTrees
from .attributes import Fitted
from .parameters import declared_parameters

UNSAVED = "_state", "_is_member"


def _take_apart(model: Any) -> ModelParts:
    held, declared = vars(model).copy(), declared_parameters(model)
    attributes = {name: value for name, value in held.items() if name not in declared and name not in UNSAVED}
    return ModelParts(type(model).__name__, declared, attributes, held.get("_state"))


def list_hiding(kind: type, attributes: dict[str, Any]) -> list[str]:
    """The attributes that would hide a method or a constant of the class. A file may not have any."""
    return [name for name in attributes if hasattr(kind, name) and type(getattr(kind, name)) is not Fitted]


def _plain_parts(model: Any) -> ModelParts | None:
    """For a file, which holds no code. None for what is not a model."""
    if not hasattr(type(model), "_set_state"):
        return None
    if not type(model).__module__.startswith("fastbag."):
        raise TypeError(f"save cannot write the code of {type(model).__name__}. Pickle the model instead")
    parts = _take_apart(model)
    if hidden := list_hiding(type(model), parts.attributes):
        raise TypeError(
            f"save cannot write the attribute {hidden[0]!r}, which hides one of the class. Give it another name"
        )
    if parts.state is not None and isinstance(model.random_state, (*GENERATORS, np.random.SeedSequence)):
        parts.parameters["random_state"] = parts.state.seed
    if hasattr(
        columns := parts.parameters.get("categorical_features"), "to_list"
    ):  # Such as `frame.columns`.
        parts.parameters["categorical_features"] = list(columns)  # type: ignore[arg-type]
    return parts


def save(model: Any, path: str | os.PathLike[str]) -> None:
    models.write_model(path, model, _plain_parts)


def to_pickle(model: Any) -> dict[str, Any]:
    return models.to_pickle(_take_apart(model))


def from_pickle(model: Any, pickled: dict[str, Any]) -> None:
    with models.loading("the pickled model"):
        put_together(model, models.from_pickle(pickled))


def put_together(model: Any, parts: ModelParts) -> Any:
    """A parameter that is newer than the parts keeps its default, which is an attribute of the class."""
    if unknown := parts.parameters.keys() - declared_parameters(model):
        raise ModelFileError(f"{parts.name} has no parameter {min(unknown)!r} yet: upgrade fastbag")
    vars(model).update(parts.parameters | parts.attributes)
    if (state := parts.state) is None:
        return model
    is_ensemble = isinstance(getattr(type(model), "n_estimators_", None), Fitted)
    kind = isinstance(state, EnsembleState), state.classes is not None, state.is_survival
    if kind != (is_ensemble, model._classifies, predicts_survival(model)):
        raise ValueError(f"its state is not that of a {parts.name}")
    if isinstance(state, EnsembleState):
        if state.origins is not None and isinstance(state.members, FittedTrees):
            for tree in state.origins.estimators:
                if not hasattr(type(tree), "tree_") or tree._classifies != model._classifies:
                    raise ValueError("its origins do not agree with the rest")
        state = dataclasses.replace(state, record=complete_record(state.record, model, state.design))
    model._state = state
    return model
