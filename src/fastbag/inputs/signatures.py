"""The parameters of a user's function."""

import inspect
import sys
from collections.abc import Callable, Mapping
from types import FunctionType


def read_parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """Those of `inspect.signature`. An annotation may name something that only a type checker imports."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    return inspect.signature(function).parameters


def without_annotations(function: FunctionType) -> FunctionType:
    """A copy for Numba, which has no use for them and yet evaluates them."""
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
