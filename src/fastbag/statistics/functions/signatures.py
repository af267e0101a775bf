"""What a Python function's parameters, and the shapes of its data, say about how to call it."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from ...inputs.signatures import read_parameters
from ..data.samples import ANY_NUMBER, Arguments, DataColumn
from .adapter import CallConvention


class CallOptions(NamedTuple):
    """The keywords of a call that bear on it."""

    vectorized: bool | None = None
    batch: int | None = None
    axis: int = 0
    has_weights: bool = False


class Signature:
    def __init__(self, function: Callable[..., Any], options: CallOptions) -> None:
        try:
            parameters = dict(read_parameters(function))
        except ValueError:  # Many functions written in C have no signature.
            parameters = {}
        has_axis = parameters.pop("axis", None) is not None
        self.axis = options.axis
        self.is_vectorised = has_axis if options.vectorized is None else options.vectorized
        self.positional = [name for name, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.weights = parameters.get("sample_weight") or parameters.get("weights")
        if options.has_weights and self.weights is not None:
            del parameters[self.weights.name]
        kinds = [p.kind for p in parameters.values() if p.default is p.empty and p.kind < p.KEYWORD_ONLY]
        self.n_samples = len(kinds) or None  # Where known.
        if inspect.Parameter.VAR_POSITIONAL in kinds:
            is_wrapper = not has_axis and any(p.kind == p.VAR_KEYWORD for p in parameters.values())
            self.n_samples = None if is_wrapper else ANY_NUMBER

    def takes_slices(self, columns: list[DataColumn], is_paired: bool) -> bool:
        """SciPy's rule, but for the two cases that need whole rows: a metric, and a matrix beside a vector."""
        first = self.positional[0] if self.positional else ""
        is_metric = first == "y" or first.startswith("y_") or first.endswith("_true")
        if self.is_vectorised or (is_metric and is_paired and len(columns) > 1):
            return False
        return self.axis != 0 or len({column.values.ndim for column in columns}) == 1

    def convention(self, arguments: Arguments) -> CallConvention:
        columns, is_paired = [column for _, column in arguments], arguments[0][0] is arguments[-1][0]
        ranks = [column.values.ndim for column in columns]
        if self.is_vectorised and not is_paired and 0 <= self.axis < max(ranks) - min(ranks):
            raise ValueError(
                f"independent samples of {min(ranks)} and {max(ranks)} dimensions do not broadcast with their rows "
                f"on axis {self.axis}. Give the smaller one the axes that it lacks, as x[:, None] does"
            )
        weights = self._find_weights(arguments) if is_paired else None
        return CallConvention(self.is_vectorised, self.takes_slices(columns, is_paired), weights)

    def _find_weights(self, arguments: Arguments) -> str | None:
        """The parameter that gets weights, if there are any or it needs some, and if the data does not fill it."""
        sample, parameter = arguments[0][0], self.weights
        if parameter is None or parameter.name in self.positional[: len(arguments)]:
            return None
        has_weights = (
            sample.weight is not None or sample.units.copies is not None or sample.design.is_fractional
        )
        return parameter.name if has_weights or parameter.default is parameter.empty else None
