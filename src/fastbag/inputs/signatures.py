"""The parameters of a user's function."""

import inspect
import sys
from collections.abc import Callable, Mapping


def read_parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """Those of `inspect.signature`. An annotation may name something that only a type checker imports."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    return inspect.signature(function).parameters
