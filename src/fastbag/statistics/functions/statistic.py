"""A Python function as a statistic."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..data.samples import Arguments, DataColumn
from ..terms.statistic import BoundTerms, Statistic
from .adapter import Layouts
from .callables import PythonFunction
from .frames import asks_for_frames
from .signatures import CallOptions, Signature


class PythonStatistic(Statistic):
    # What it showed when it was last bound, to which other arms and segments keep.
    takes_frames = False
    layouts: Layouts | None = None

    def __init__(self, function: Callable[..., Any], options: CallOptions) -> None:
        self.function, self.signature, self.batch = function, Signature(function, options), options.batch
        self.name = getattr(function, "__name__", type(function).__name__)
        self.n_columns = self.signature.n_samples
        self.skips_missing = self.name.startswith("nan") and getattr(np, self.name, None) is function

    def is_by_series(self, columns: list[DataColumn]) -> bool:
        has_series = any(column.values.ndim > 1 for column in columns) and not self.takes_frames
        return has_series and (self.signature.is_vectorised or self.signature.takes_slices(columns, True))

    def wants_frames(self, names: Sequence[Any]) -> bool:
        return not self.signature.is_vectorised and asks_for_frames(self.function, names)

    def bind(self, arguments: Arguments) -> BoundTerms:
        """Frames become arrays, as in SciPy, unless the function asks for frames or fails on arrays."""
        columns = [column for _, column in arguments]
        if self.signature.is_vectorised or all(column.source is None for column in columns):
            return self._bind_arrays(arguments)
        names = [name for c in columns if c.values.ndim > 1 for name in c.series_names or ()]
        is_asked = self.takes_frames or self.wants_frames(names)
        first, second = (self._bind_frames, self._bind_arrays)[:: 1 if is_asked else -1]
        try:
            return first(arguments)
        except Exception as error:
            try:
                return second(arguments)
            except Exception as other:
                on_frames, on_arrays = (error, other) if is_asked else (other, error)
        on_frames.add_note(
            f"The statistic was given pandas, Polars or Arrow data. On arrays it raised {on_arrays!r}"
        )
        raise on_frames

    def _bind_frames(self, arguments: Arguments) -> BoundTerms:
        convention = self.signature.convention(arguments)._replace(
            takes_slices=False, takes_frames=True, layouts=self.layouts
        )
        term = PythonFunction(self.function, arguments, convention, self.batch)
        if term.adapter.last_returned is None and not (term.adapter.has_gaps or self.takes_frames):
            raise TypeError("statistic must return real numbers, got None")
        self.takes_frames, self.layouts = True, term.adapter.layouts
        return [term], term.shape

    def _bind_arrays(self, arguments: Arguments) -> BoundTerms:
        arguments = [(sample, column.with_values()) for sample, column in arguments]
        convention = self.signature.convention(arguments)._replace(layouts=self.layouts)
        try:
            term = PythonFunction(self.function, arguments, convention, self.batch)
        except (IndexError, ValueError):
            are_tables = len(arguments) > 1 and arguments[0][1].values.ndim > 1
            if not (convention.takes_slices and are_tables and arguments[0][0] is arguments[-1][0]):
                raise
            # It cannot work on one column of each paired table, so it is a function of whole rows.
            convention = convention._replace(takes_slices=False)
            term = PythonFunction(self.function, arguments, convention, self.batch)
        self.layouts = term.adapter.layouts
        return [term], term.shape
