"""A model's parts as a versioned document, for files and for pickles alike."""

import contextlib
import os
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fastbag_kernels.compiler.dtypes import Array

from ..ensembles.state import ModelState
from ..version import __version__
from . import file
from .checks import check_state
from .file import FORMAT, ModelFileError
from .migration import migrate
from .states import state_from_fields, state_to_fields
from .values import Encoder, decode

# How damage shows while a model is put together.
DAMAGE = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError, struct.error


class ModelParts(NamedTuple):
    name: str  # Of its class.
    parameters: dict[str, Any]
    attributes: dict[str, Any]  # Those that a user or a subclass has set.
    state: ModelState | None


class _NotPlain(Exception):
    pass


def write_model(
    path: str | os.PathLike[str], model: Any, take_apart: Callable[[Any], ModelParts | None]
) -> None:
    """`take_apart` is also tried on any value that is not plain data, in case it is a nested model."""

    def encode_model(encoder: Encoder, value: Any) -> Any:
        if (parts := take_apart(value)) is None:
            raise _NotPlain(f"an object of type {type(value).__module__}.{type(value).__qualname__}")
        return {"model": _encode(encoder, parts)}

    encoder = Encoder(encode_model, is_exact=False)
    file.write(path, {"fastbag": __version__, **encode_model(encoder, model)}, encoder.arrays)


def to_pickle(parts: ModelParts) -> dict[str, Any]:
    encoder = Encoder(lambda _, value: {"object": value}, is_exact=True)
    return {
        "format": FORMAT,
        "fastbag": __version__,
        "model": _encode(encoder, parts),
        "arrays": encoder.arrays,
    }


def _encode(encoder: Encoder, parts: ModelParts) -> dict[str, Any]:
    def encode(name: str, value: Any) -> Any:
        try:
            return encoder.encode(value)
        except _NotPlain as refusal:
            remedy = "Pickle the model instead"
            if name == "oob_score":
                remedy += ", or call set_params(oob_score=True), which keeps the results"
            raise TypeError(f"save writes only plain data, but {name} holds {refusal}. {remedy}") from None

    fields = {} if parts.state is None else state_to_fields(parts.state)
    sections = {"parameters": parts.parameters, "attributes": parts.attributes, "state": fields}
    encoded = {
        key: {name: encode(name, value) for name, value in each.items()} for key, each in sections.items()
    }
    return {"class": parts.name, **encoded}


def read_model(path: str | os.PathLike[str], put_together: Callable[[ModelParts], Any]) -> Any:
    with open(os.fspath(path), "rb") as opened, loading(repr(os.fspath(path))):
        number, document, arrays = file.read(opened)

        def decode_model(form: dict[str, Any]) -> Any:
            return put_together(_decode(form, number, arrays, "model", decode_model))

        return decode_model(document["model"])


def from_pickle(pickled: dict[str, Any]) -> ModelParts:
    file.require_format(pickled["format"])
    return _decode(pickled["model"], pickled["format"], pickled["arrays"], "object", lambda value: value)


def _decode(
    form: dict[str, Any],
    number: int,
    arrays: list[Array],
    other_kind: str,
    decode_other: Callable[[Any], Any],
) -> ModelParts:
    """`other_kind` is the one kind that may appear beside those of plain data."""

    def other(kind: str, contents: Any) -> Any:
        if kind != other_kind:
            raise ModelFileError(f"this release of fastbag cannot read a value of the kind {kind!r}")
        return decode_other(contents)

    def section(key: str) -> dict[str, Any]:
        return {name: decode(value, arrays, other) for name, value in form[key].items()}

    attributes, fields = migrate(number, section)
    state = state_from_fields(fields) if fields else None
    if state is not None:
        check_state(state, is_pickled=other_kind == "object")
    return ModelParts(form["class"], section("parameters"), attributes, state)


@contextlib.contextmanager
def loading(source: str) -> Iterator[None]:
    try:
        yield
    except ModelFileError as error:
        raise ModelFileError(f"Cannot load {source}: {error}") from None
    except DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModelFileError(f"Cannot load {source}: it is damaged: {cause}") from error
