"""`load`, and the models that a file may name."""

import os
from typing import Any

from ..ensembles.state import EnsembleState
from ..storage.file import ModelFileError
from ..storage.models import ModelParts, read_model
from .attributes import Fitted
from .bagging import BaggingClassifier, BaggingRegressor
from .forests import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from .saving import put_together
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
    for name in parts.attributes:
        if hasattr(kind, name) and type(getattr(kind, name)) is not Fitted:
            raise ValueError(f"its attribute {name!r} would hide one of the class")
    model = put_together(object.__new__(kind), parts)
    if isinstance(parts.state, EnsembleState):
        tree = parts.state.estimator
        if (
            not isinstance(tree, SingleTree)
            or tree._classifies != model._classifies
            or tree._state is not None
        ):
            raise ValueError("its members do not agree with the rest")
    return model
