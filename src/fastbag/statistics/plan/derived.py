"""A user's function of a bootstrap's outputs, and the plan that runs it on the same terms."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..data.layout import STATISTIC, UNLIMITED, OutputLayout, label_last_axis
from ..functions.labels import find_labels
from ..terms.term import as_outputs
from .expression import Combine, Expression
from .plan import Plan

MOST_FOR_A_FUNCTION = 2**20  # Jackknife values that a function of all the outputs may be called on.


class OutputFunction:
    """`layout` is that of its own outputs. One that `is_elementwise` keeps that of the source's."""

    @np.errstate(all="ignore")
    def __init__(
        self, function: Callable[[Any], Any], is_vectorised: bool, source: OutputLayout, estimate: Floats
    ) -> None:
        self.function, self.is_vectorised, self.source_shape = function, is_vectorised, source.shape
        self.is_elementwise = isinstance(function, np.ufunc) and function.nin == function.nout == 1
        name = getattr(function, "__name__", type(function).__name__)
        layout = source._replace(contrast=None, has_curves=False)
        if self.is_elementwise:
            names = tuple(f"{name}({each})" for each in source.statistics)
            axes = tuple(a._replace(labels=names) if a.title == STATISTIC else a for a in source.axes)
            self.layout = layout._replace(axes=axes, statistics=names, limits=(UNLIMITED,) * len(names))
            return
        arranged = estimate.reshape(*source.shape, 1).copy()
        returned = function(arranged if is_vectorised else arranged[..., 0][()])
        self.labels = None
        shape = self._read(returned).shape[: -1 if is_vectorised else None]
        self.labels = find_labels(returned)
        axes = tuple(label_last_axis(shape, self.labels and self.labels.names(len(shape))))
        names = (f"{name}({', '.join(source.statistics)})",)
        self.layout = layout._replace(
            axes=axes, statistics=names, limits=(UNLIMITED,), has_segment_axis=False
        )

    @np.errstate(all="ignore")
    def __call__(self, outputs: Floats) -> Floats:
        """Its values on a vector of the source's outputs, or on each column of a matrix of them."""
        if self.is_elementwise:
            return np.asarray(self.function(outputs), float)
        if outputs.ndim == 1:
            return self(outputs[:, None])[:, 0]
        shape, n_columns = self.layout.shape, outputs.shape[1]
        arranged = outputs.reshape(*self.source_shape, n_columns)
        # The function gets a copy, which it may overwrite.
        if self.is_vectorised:
            values = self._read(self.function(arranged.copy()), (*shape, n_columns))
            return np.ascontiguousarray(values.reshape(-1, n_columns))
        values = np.empty((n_columns, *shape))
        for k, replicate in enumerate(np.moveaxis(arranged, -1, 0).copy()):
            value = self.function(replicate)
            values[k] = value if isinstance(value, float) and not shape else self._read(value, shape)
        return np.ascontiguousarray(values.reshape(n_columns, -1).T)

    def _read(self, returned: object, shape: tuple[int, ...] | None = None) -> Floats:
        try:
            values = as_outputs(returned) if self.labels is None else self.labels.arrange(returned)
        except TypeError:
            raise TypeError(f"function must return real numbers, got {returned!r}") from None
        if shape is not None and values.shape != shape:
            advice = ". If it is vectorized, it must keep the last axis" if self.is_vectorised else ""
            raise ValueError(
                f"function must return the same shape for every resample: expected {shape}, got {values.shape}{advice}"
            )
        return values


def derive_plan(source: Plan, function: OutputFunction, estimate: Floats) -> Plan:
    """Unless the function is elementwise, each output may depend on all the terms, which form one expression."""
    if function.is_elementwise:
        expressions = []
        for each in source.expressions:
            combine = partial(_compose, function, each.combine)
            expressions.append(
                each._replace(combine=combine, estimate=function(each.estimate), is_smooth=False)
            )
        return source._replace(expressions=expressions, layout=function.layout)
    estimates = [each for expression in source.expressions for each in expression.estimates]
    n_values = sum(map(len, estimates)) * max(sample.units.n_units for sample in source.samples)
    is_quick = n_values <= MOST_FOR_A_FUNCTION and not source.resampling.is_by_segment
    combine = partial(_compose, function, partial(_assemble, source))
    whole = Expression(source.terms, source.samples, combine, estimates, estimate)
    whole = whole._replace(has_quick_jackknife=is_quick, is_smooth=False, reads_all_series=True)
    return source._replace(expressions=[whole], layout=function.layout)


def _compose(function: OutputFunction, combine: Combine, values: Sequence[Array]) -> Array:
    return function(combine(values))


def _assemble(source: Plan, values: Sequence[Array]) -> Array:
    """A term that is the same in every column may give only one."""
    n_columns = np.broadcast_shapes(*(each.shape[1:] for each in values))
    return source.assemble([np.broadcast_to(each, (len(each), *n_columns)) for each in values])
