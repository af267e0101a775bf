"""How a model's parameters are declared and found."""

import dataclasses
import functools
from typing import Any, TypeVar, dataclass_transform

from ..inputs.signatures import read_parameters

Class = TypeVar("Class", bound=type)


@dataclass_transform(eq_default=False)
def parameters(cls: Class) -> Class:
    """Make a class's annotated attributes its constructor's parameters. They are checked by `fit`."""
    return dataclasses.dataclass(eq=False, repr=False)(cls)  # type: ignore[return-value]


def declared_parameters(model: Any) -> dict[str, Any]:
    """fastbag's own, which a subclass's constructor need not all take."""
    return {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}


@functools.cache
def constructor_defaults(cls: type) -> dict[str, Any]:
    """A constructor with `**kwargs` is taken to pass them on to the next one."""
    defaults: dict[str, Any] = {}
    for base in cls.__mro__[:-1]:
        if constructor := vars(base).get("__init__"):
            arguments = list(read_parameters(constructor).values())[1:]
            named = (each for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
            defaults = {each.name: each.default for each in named} | defaults
            if not any(each.kind == each.VAR_KEYWORD for each in arguments):
                break
    return defaults
