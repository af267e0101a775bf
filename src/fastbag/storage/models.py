"""A model as versioned state, for files and for pickles alike.

Every attribute goes in but those that are worked out on demand, so a new one needs no code here.
"""

import contextlib
import dataclasses
import functools
import os
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ..inputs.parameters import GENERATORS
from ..version import __version__
from . import file
from .checks import check_model
from .file import FORMAT, ModelFileError
from .values import Encoder, decode

# How damage shows while a model is put together.
DAMAGE = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError, struct.error


class Storable:
    """Subclasses are dataclasses, whose fields are their parameters."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file of plain arrays and JSON, for `fastbag.load`.

        A failure leaves an earlier file at `path` whole. A model that holds code, such as another library's
        learners, is refused with a TypeError: pickle it.
        """
        encoder = Encoder(_nested_model, is_exact=False)
        file.write(path, {"fastbag": __version__, "model": _saved(encoder, self)}, encoder.arrays)

    def _catch_up(self) -> None:
        """Once loaded, supply what an earlier release did not save."""

    def __getstate__(self) -> dict[str, Any]:
        encoder = Encoder(lambda _, value: {"object": value}, is_exact=True)
        model = _take_apart(encoder, self, {})
        return {"format": FORMAT, "fastbag": __version__, "model": model, "arrays": encoder.arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with _loading("the pickled model"):
            file.require_format(state["format"])
            _put_together(self, state["model"], state["arrays"], is_pickle=True)


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote to `path`. Nothing in the file is run, and every index in it is checked.

    Raises `ModelFileError` if the file is damaged, truncated, from a newer release, or no model at all.
    """
    with open(os.fspath(path), "rb") as opened, _loading(repr(os.fspath(path))):
        document, arrays = file.read(opened)
        return _new_model(document["model"], arrays)


@contextlib.contextmanager
def _loading(source: str) -> Iterator[None]:
    try:
        yield
    except ModelFileError as error:
        raise ModelFileError(f"Cannot load {source}: {error}") from None
    except DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModelFileError(f"Cannot load {source}: it is damaged: {cause}") from error


@functools.cache
def _own_classes() -> dict[str, type]:
    import fastbag  # Not at the top, since its models derive from this module.

    public = (getattr(fastbag, name) for name in fastbag.__all__)
    return {each.__name__: each for each in public if isinstance(each, type) and issubclass(each, Storable)}


def _parameters(model: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(model)]


def _take_apart(encoder: Encoder, model: Any, replacements: dict[str, Any]) -> dict[str, Any]:
    parts: dict[str, Any] = {"class": type(model).__name__, "parameters": {}, "attributes": {}}
    parameters = _parameters(model)
    for name, value in (vars(model) | replacements).items():
        if isinstance(getattr(type(model), name, None), functools.cached_property):
            continue
        try:
            parts["parameters" if name in parameters else "attributes"][name] = encoder.encode(value)
        except _NotPlain as refusal:
            remedy = "Pickle the model instead"
            if name == "oob_score":
                remedy += ", or call set_params(oob_score=True), which keeps the results"
            raise TypeError(f"save writes only plain data, but {name} holds {refusal}. {remedy}") from None
    return parts


class _NotPlain(Exception):
    pass


def _saved(encoder: Encoder, model: Any) -> dict[str, Any]:
    if type(model) not in _own_classes().values():
        raise TypeError(f"save cannot write the code of {type(model).__name__}. Pickle the model instead")
    replacements = {}
    if isinstance(model.random_state, (*GENERATORS, np.random.SeedSequence)) and hasattr(model, "seed_"):
        replacements["random_state"] = model.seed_
    columns: Any = getattr(model, "categorical_features", None)
    if hasattr(columns, "to_list"):  # Such as `frame.columns`.
        replacements["categorical_features"] = list(columns)
    return _take_apart(encoder, model, replacements)


def _nested_model(encoder: Encoder, value: Any) -> Any:
    if not isinstance(value, Storable):
        raise _NotPlain(f"an object of type {type(value).__module__}.{type(value).__qualname__}")
    return {"model": _saved(encoder, value)}


def _new_model(parts: dict[str, Any], arrays: list[Array]) -> Any:
    if parts["class"] not in _own_classes():
        raise ModelFileError(f"this release of fastbag has no model called {parts['class']!r}")
    model: Any = object.__new__(_own_classes()[parts["class"]])
    _put_together(model, parts, arrays, is_pickle=False)
    return model


def _put_together(model: Any, parts: dict[str, Any], arrays: list[Array], *, is_pickle: bool) -> None:
    def other(kind: str, contents: Any) -> Any:
        if kind != ("object" if is_pickle else "model"):
            raise ModelFileError(f"this release of fastbag cannot read a value of the kind {kind!r}")
        return contents if is_pickle else _new_model(contents, arrays)

    if unknown := parts["parameters"].keys() - _parameters(model):
        raise ModelFileError(f"{parts['class']} has no parameter {min(unknown)!r} yet: upgrade fastbag")
    if not is_pickle and (hidden := [name for name in parts["attributes"] if hasattr(type(model), name)]):
        raise ValueError(f"its attribute {hidden[0]!r} would hide one of the class")
    # A parameter that is newer than the state keeps the default, which is an attribute of the class.
    forms = parts["parameters"] | parts["attributes"]
    vars(model).update({name: decode(form, arrays, other) for name, form in forms.items()})
    check_model(model, may_be_foreign=is_pickle)
    model._catch_up()
