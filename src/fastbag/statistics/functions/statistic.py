"""A Python function as a statistic. Its signature and the type of the data say how it is called."""

import contextlib
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...inputs.signatures import read_parameters
from ..data.columns import ANY_NUMBER, DataColumn, has_only_numbers
from ..data.samples import Arguments
from ..terms.statistic import BoundTerms, Statistic
from .adapter import CallConvention, LabelsBySeries
from .callables import PythonFunction
from .labels import OutputLabels


class CallOptions(NamedTuple):
    """What a call says about its functions."""

    vectorized: bool | None = None
    as_frame: bool | None = None
    batch: int | None = None
    axis: int = 0
    has_weights: bool = False
    frames: Sequence[object] = ()  # Those in the data.
    names_columns: bool = False  # Whether a keyword names a column of one.


class PythonStatistic(Statistic):
    # From when it was last bound. Other arms and segments keep to them.
    output_labels: LabelsBySeries | None = None

    def __init__(self, function: Callable[..., object], options: CallOptions) -> None:
        self.function, self.options = function, options._replace(frames=())
        self.name = getattr(function, "__name__", type(function).__name__)
        self.skips_missing = self.name.startswith("nan") and getattr(np, self.name, None) is function
        try:
            parameters = dict(read_parameters(function))
        except ValueError:  # Many functions written in C have no signature.
            parameters = {}
        has_axis = parameters.pop("axis", None) is not None
        self.is_vectorised = has_axis and not options.as_frame
        if options.vectorized is not None:
            self.is_vectorised = options.vectorized
        self.positional = [name for name, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        weights = parameters.get("sample_weight") or parameters.get("weights")
        self.weights = None if weights is None else weights.name
        self.needs_weights = weights is not None and weights.default is weights.empty
        if options.has_weights and weights is not None:
            del parameters[weights.name]
        required = [p for p in parameters.values() if p.default is p.empty and p.kind < p.KEYWORD_ONLY]
        self.n_columns = len(required) or None
        if any(p.kind == p.VAR_POSITIONAL for p in required):
            is_wrapper = not has_axis and any(p.kind == p.VAR_KEYWORD for p in parameters.values())
            self.n_columns = None if is_wrapper else ANY_NUMBER
        self.takes_frames = False if self.is_vectorised else options.as_frame
        if self.takes_frames is None:
            is_annotated = any(_is_frame_type(p.annotation) for p in required)
            if is_annotated or options.names_columns or not all(map(has_only_numbers, options.frames)):
                self.takes_frames = True

    def is_by_series(self, columns: list[DataColumn]) -> bool:
        """A function of frames is too, so that it is resampled alike however it came to get them."""
        has_series = any(column.values.ndim > 1 for column in columns)
        return has_series and (self.is_vectorised or self._takes_slices(columns, True))

    def _takes_slices(self, columns: list[DataColumn], is_paired: bool) -> bool:
        """SciPy's rule, but for the two cases that need whole rows: a metric, and a matrix beside a vector."""
        first = self.positional[0] if self.positional else ""
        is_metric = first == "y" or first.startswith("y_") or first.endswith("_true")
        if self.is_vectorised or (is_metric and is_paired and len(columns) > 1):
            return False
        return self.options.axis != 0 or len({column.values.ndim for column in columns}) == 1

    def _find_weights(self, arguments: Arguments) -> str | None:
        """The parameter that gets weights, if there are any or it needs some, and if the data does not fill it."""
        sample = arguments[0][0]
        if sample is not arguments[-1][0] or self.weights in self.positional[: len(arguments)]:
            return None
        has_weights = (
            sample.weight is not None or sample.units.copies is not None or sample.design.is_fractional
        )
        return self.weights if has_weights or self.needs_weights else None

    def bind(self, arguments: Arguments) -> BoundTerms:
        if self.takes_frames is False or all(column.source is None for _, column in arguments):
            term = self._bind_arrays(arguments)
        elif self.takes_frames:
            term = self._bind_frames(arguments)
        else:
            term = self._bind_arrays_or_frames(arguments)
        self.output_labels = term.adapter.output_labels
        return [term], term.shape

    def _bind_arrays_or_frames(self, arguments: Arguments) -> PythonFunction:
        """Arrays are SciPy's meaning. A function that cannot take them has only the other one."""
        try:
            term = self._bind_arrays(arguments)
        except Exception as error:
            on_arrays = error
        else:
            self.takes_frames = False
            return term
        try:
            return self._bind_frames(arguments)
        except Exception as error:
            error.add_note(
                f"The statistic was given pandas, Polars or Arrow data. On arrays it raised {on_arrays!r}"
            )
            raise

    def _bind_frames(self, arguments: Arguments) -> PythonFunction:
        convention = CallConvention(False, False, self._find_weights(arguments), True, self.output_labels)
        term = PythonFunction(self.function, arguments, convention, self.options.batch)
        if term.adapter.last_returned is None and not (term.adapter.has_gaps or self.output_labels):
            raise TypeError("statistic must return real numbers, got None")
        self.takes_frames = True
        return term

    def _bind_arrays(self, arguments: Arguments) -> PythonFunction:
        columns, is_paired = [column for _, column in arguments], arguments[0][0] is arguments[-1][0]
        ranks, axis = [column.values.ndim for column in columns], self.options.axis
        if self.is_vectorised and not is_paired and 0 <= axis < max(ranks) - min(ranks):
            raise ValueError(
                f"independent samples of {min(ranks)} and {max(ranks)} dimensions do not broadcast with their rows "
                f"on axis {axis}. Give the smaller one the axes that it lacks, as x[:, None] does"
            )
        takes_slices, weights = self._takes_slices(columns, is_paired), self._find_weights(arguments)
        convention = CallConvention(self.is_vectorised, takes_slices, weights, False, self.output_labels)
        try:
            return PythonFunction(self.function, arguments, convention, self.options.batch)
        except (IndexError, ValueError):
            if not (takes_slices and is_paired and len(columns) > 1 and ranks[0] > 1):
                raise
        # It cannot work on one column of each paired table, so it is a function of whole rows, as a metric is.
        convention = convention._replace(takes_slices=False)
        return PythonFunction(self.function, arguments, convention, self.options.batch)

    def gather_labels(self, segments: Iterable[Arguments]) -> None:
        """Keep from now on to all the labels that its outputs have in any segment."""
        gathered: dict[tuple[int, ...], OutputLabels | None] = {}
        for arguments in segments:
            self.output_labels = None
            with contextlib.suppress(Exception):  # Binding the segment raises it again, if it matters.
                self.bind(arguments)
            found: LabelsBySeries = self.output_labels or {}
            for series, labels in found.items():
                known = gathered.get(series)
                gathered[series] = known.joined(labels) if known and labels else known or labels
        self.output_labels = gathered


def _is_frame_type(annotation: object) -> bool:
    """Whether it is a kind of frame or series, or text or a union that names one, and allows no array."""
    if annotation is inspect.Parameter.empty:
        return False
    text = str([base.__name__ for base in annotation.__mro__] if isinstance(annotation, type) else annotation)
    names_frame = re.search(r"\b(DataFrame|Series|Table)\b", text) is not None
    return names_frame and re.search(r"(?i)ndarray|ArrayLike", text) is None
