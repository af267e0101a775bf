"""A user's function of a bootstrap's outputs, as a plan of its own on the same terms."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..data.names import STATISTIC, label_last_axis
from ..functions.layouts import Layout, find_layout
from ..terms.statistic import UNLIMITED
from ..terms.term import as_outputs
from .plan import BootstrapPlan


class DerivedPlan(BootstrapPlan):
    """All the terms form one entry, since each output may depend on them all."""

    is_derived = True

    @np.errstate(all="ignore")
    def __init__(self, source: BootstrapPlan, function: Callable[[Any], Any], is_vectorised: bool) -> None:
        vars(self).update(source.__getstate__())
        self.source, self.function, self.is_vectorised = source, function, is_vectorised
        self.entries, self.contrast, self.limits = [source.terms], None, [UNLIMITED]
        self.has_segment_axis = False
        self.names = (f"{getattr(function, '__name__', type(function).__name__)}({', '.join(source.names)})",)
        arranged = source.arrange(source.estimate[:, None].copy())
        returned = function(arranged if is_vectorised else arranged[..., 0][()])
        self.shape = _as_numbers(returned).shape[: -1 if is_vectorised else None]
        self.layout = find_layout(returned)
        self.axes = label_last_axis(self.shape, self.layout and self.layout.names(len(self.shape)))
        self.estimate = self.transform(source.estimate[:, None])[:, 0]
        if isinstance(function, np.ufunc):
            self.names = tuple(f"{function.__name__}({name})" for name in source.names)
            self.axes = [
                a._replace(labels=self.names) if a.title == STATISTIC else a for a in source.axes or ()
            ]
        if source._centre is not None:
            self._centre = self.transform(source._centre[:, None])[:, 0]

    @np.errstate(all="ignore")
    def transform(self, outputs: Floats) -> Floats:
        """The function of each column of the source's outputs. It gets a copy, which it may overwrite."""
        arranged, n_columns = self.source.arrange(outputs), outputs.shape[1]
        if self.is_vectorised:
            values = _as_numbers(self.function(arranged.copy()), self.layout)
            self._require_shape(values.shape, (*self.shape, n_columns))
            return np.ascontiguousarray(values.reshape(-1, n_columns))
        values = np.empty((n_columns, *self.shape))
        for k, own in enumerate(np.moveaxis(arranged, -1, 0).copy()):
            value = self.function(own)
            if self.shape or not isinstance(value, float):
                self._require_shape((value := _as_numbers(value, self.layout)).shape, self.shape)
            values[k] = value
        return np.ascontiguousarray(values.reshape(n_columns, -1).T)

    def _require_shape(self, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
        if found != wanted:
            advice = ". If it is vectorized, it must keep the last axis" * self.is_vectorised
            raise ValueError(
                f"function must return the same shape for every resample: expected {wanted}, got {found}{advice}"
            )

    def assemble(self, values: list[Array]) -> Array:
        if values[0].ndim == 1:
            return self.transform(self.source.assemble(values)[:, None])[:, 0]
        n_columns = max(own.shape[1] for own in values)
        return self.transform(self.source.assemble([np.broadcast_to(v, (len(v), n_columns)) for v in values]))

    def combine(self, values: Sequence[Array]) -> Array:
        return self.assemble(list(values))

    def split(self) -> Iterator[BootstrapPlan]:
        yield self

    def without_terms(self) -> BootstrapPlan:
        plan = super().without_terms()
        for name in "source", "function":
            vars(plan).pop(name, None)
        return plan


def _as_numbers(values: Any, layout: Layout | None = None) -> Floats:
    try:
        return as_outputs(values) if layout is None else layout.arrange(values)
    except TypeError:
        raise TypeError(f"function must return real numbers, got {values!r}") from None
