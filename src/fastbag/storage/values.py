"""Python values as JSON and plain arrays, and back.

JSON's own values and lists stand for themselves. Any other is `{kind: contents}`, with a kind from this module,
so a file can name nothing else to call.
"""

import dataclasses
import datetime
import decimal
import importlib
import math
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ..ensembles.bags import design_arguments
from ..inputs.features import Schema
from ..inputs.labels import levels_of, with_levels, without_levels
from ..inputs.parameters import check_integer
from ..metrics.options import MetricOptions
from ..sampling.design import Design
from ..sampling.schemes import Balanced, Bayesian, Blocks, Multinomial, Poisson, Subsample
from .file import RECORDS

DEEPEST = 50


Request = bool | str | None


class Requests(dict[str, dict[str, Request]]):
    """What a model wants routed to it, by method and argument. scikit-learn's `clone` carries it over."""

    def __sklearn_clone__(self) -> "Requests":
        return Requests(self)


class Kind(NamedTuple):
    type: type
    take_apart: Callable[[Any], Any]  # Into simpler values.
    put_together: Callable[[Any], Any]


def _by_fields(kind: type) -> Kind:
    return Kind(kind, dataclasses.asdict, lambda fields: kind(**fields))


def _by_iso_format(kind: Any) -> Kind:
    return Kind(kind, kind.isoformat, kind.fromisoformat)


KINDS = {
    "float": Kind(float, repr, float),
    "bytes": Kind(bytes, bytes.hex, bytes.fromhex),
    "tuple": Kind(tuple, list, tuple),
    "set": Kind(set, list, set),
    "frozenset": Kind(frozenset, list, frozenset),
    "range": Kind(range, lambda value: [value.start, value.stop, value.step], lambda parts: range(*parts)),
    "decimal": Kind(decimal.Decimal, str, decimal.Decimal),
    "uuid": Kind(uuid.UUID, str, uuid.UUID),
    "date": _by_iso_format(datetime.date),
    "time": _by_iso_format(datetime.time),
    "datetime": _by_iso_format(datetime.datetime),
    "timedelta": Kind(
        datetime.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "requests": Kind(Requests, dict, Requests),
    "metric": _by_fields(MetricOptions),
    "schema": Kind(Schema, Schema.to_state, Schema.from_state),
    "design": Kind(Design, design_arguments, lambda state: Design(**state)),
    **{
        kind.__name__: _by_fields(kind)
        for kind in (Multinomial, Balanced, Subsample, Poisson, Bayesian, Blocks)
    },
}
NAMES = {kind.type: name for name, kind in KINDS.items()}
ZONED = datetime.time, datetime.datetime


class Encoder:
    """Gathers the arrays. `other` gives the form of a value that has no kind here, or raises."""

    def __init__(self, other: Callable[["Encoder", Any], Any], *, is_exact: bool) -> None:
        self.other, self.is_exact = other, is_exact
        self.arrays: list[Array] = []

    def encode(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if depth > DEEPEST or (self.is_exact and kind in ZONED):  # ISO text keeps only a zone's offset.
            return self.other(self, value)
        if kind is list:
            return [self.encode(item, depth + 1) for item in value]
        if kind is dict:
            if all(type(key) is str for key in value):
                return {"dict": {key: self.encode(item, depth + 1) for key, item in value.items()}}
            return {"pairs": self.encode([list(pair) for pair in value.items()], depth)}
        if kind in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            return self._encode_array(value, depth)
        if kind in NAMES:
            return {NAMES[kind]: self.encode(KINDS[NAMES[kind]].take_apart(value), depth + 1)}
        if not self.is_exact and kind.__module__.partition(".")[0] == "pandas":
            return self._encode_pandas(value, depth)
        return self.other(self, value)

    def _encode_pandas(self, value: Any, depth: int) -> Any:
        """Times become Python's own, which they equal, so that their file opens without pandas."""
        name = type(value).__name__
        if name == "Timestamp":
            return self.encode(value.to_numpy() if value.nanosecond else value.to_pydatetime(), depth)
        if name == "Timedelta":
            return self.encode(value.to_numpy() if value.nanoseconds else value.to_pytimedelta(), depth)
        if name == "NaTType":
            return self.encode(value.to_numpy(), depth)
        if name == "Interval":
            return {"interval": self.encode([value.left, value.right, value.closed], depth)}
        if name == "Period":
            return {"period": [value.ordinal, value.freqstr]}
        return self.other(self, value)

    def _encode_array(self, value: Any, depth: int) -> Any:
        if isinstance(value, np.ndarray) and (levels := levels_of(value)) is not None:
            return {"ordered": self.encode([without_levels(value), list(levels)], depth)}
        if value.dtype.kind == "O" and value.ndim == 1:
            return {"objects": self.encode(value.tolist(), depth)}
        if value.dtype.kind == "T" and value.ndim == 1 and not self.is_exact:
            return {"strings": self.encode(value.tolist(), depth)}
        if value.dtype.kind not in "biufcSUMm" and value.dtype not in RECORDS.values():
            return self.other(self, value)
        self.arrays.append(np.asarray(value))
        return {"scalar" if isinstance(value, np.generic) else "array": len(self.arrays) - 1}


def decode(form: Any, arrays: list[Array], other: Callable[[str, Any], Any]) -> Any:
    """`other` gives the value of a kind that is not one of this module's, or raises."""
    if type(form) is list:
        return [decode(item, arrays, other) for item in form]
    if type(form) is not dict:
        return form
    ((name, contents),) = form.items()
    if name in ("array", "scalar"):
        array = arrays[check_integer("an array's number", contents, high=len(arrays) - 1)]
        return array[()] if name == "scalar" else np.require(np.asarray(array), requirements=["C", "A"])
    if name == "dict":
        return {key: decode(item, arrays, other) for key, item in contents.items()}
    if name in _CONTAINERS:
        return _CONTAINERS[name](decode(contents, arrays, other))
    if name in KINDS:
        return KINDS[name].put_together(decode(contents, arrays, other))
    return other(name, contents)


def _pandas() -> Any:
    return importlib.import_module("pandas")


def _as_pandas_time(value: Any) -> Any:
    """An interval's ends can be no other kind of time."""
    is_time = isinstance(value, datetime.datetime | datetime.timedelta | np.datetime64 | np.timedelta64)
    return _pandas().Index([value])[0] if is_time else value


_CONTAINERS: dict[str, Callable[[Any], Any]] = {
    "pairs": dict,
    "interval": lambda parts: _pandas().Interval(*map(_as_pandas_time, parts)),
    "period": lambda parts: _pandas().Period(ordinal=parts[0], freq=parts[1]),
    "grove": dict,  # Format 1 wrapped the fields of its trees in this.
    "ordered": lambda parts: with_levels(*parts),
    "objects": lambda items: np.fromiter(items, object, len(items)),
    "strings": lambda items: np.array(items, np.dtypes.StringDType()),
}
