"""How a Python function is handed resampled data frames, and whether it wants them."""

import contextlib
import re
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ...inputs.rows import as_array
from ...inputs.signatures import read_parameters
from ...tables import library_of
from ..data.samples import Arguments, DataColumn, take_rows
from .adapter import CallConvention, FunctionAdapter
from .group_labels import GroupLabels
from .pandas_blocks import PandasBlocks, has_row_numbers
from .returned_values import find_keys, list_cells, read_outputs, simplify

_NOTHING: Mapping[Any, Any] = {}


def asks_for_frames(function: Callable[..., Any], names: Iterable[Any]) -> bool:
    """Whether a parameter is annotated as a frame, or the function's own text quotes the name of a column."""
    hints = []
    with contextlib.suppress(ValueError):  # Many functions written in C have no signature.
        hints = [str(each.annotation) for each in read_parameters(function).values()]
    if any(re.search(r"\b(DataFrame|Table)\b", hint) and "array" not in hint.lower() for hint in hints):
        return True
    code = getattr(function, "__code__", None)
    return code is not None and not set(names).isdisjoint(_list_strings(code))


def _list_strings(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, types.CodeType | tuple):
        for each in constant if isinstance(constant, tuple) else constant.co_consts:
            yield from _list_strings(each)


class FrameAdapter(FunctionAdapter):
    """Each argument is of the kind that the user passed, with its rows first. Rows with gaps are left out whole."""

    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, convention: CallConvention
    ) -> None:
        super().__init__(function, arguments, convention)
        self.keys: list[Any] | None = None  # Of the frame that it returns.
        self.has_answered = False
        self.complete = [sample.complete_rows() for sample in self.samples]
        # An argument, its column or None, and each group's label.
        self.labelled: list[tuple[int, Any, Any]] = []

    def _copy_arguments(self, arguments: Arguments) -> None:
        self.arrays, self.is_flat = [column.values for _, column in arguments], True
        self.sources = [(self.samples.index(sample), _copy(column)) for sample, column in arguments]

    def take(self, rows: Sequence[Array]) -> list[Any]:
        return [_take(source, rows[owner]) for owner, source in self.sources]

    def on_one(self, drawn: Sequence[Any], weights: Floats | None, rows: Sequence[Array] = ()) -> Floats:
        if self.has_gaps:
            kept = [complete[own].nonzero()[0] for complete, own in zip(self.complete, rows, strict=True)]
            if not all(map(len, kept)):
                return np.array(np.nan)
            drawn = [_take(own, kept[owner]) for own, (owner, _) in zip(drawn, self.sources, strict=True)]
            weights = None if weights is None else weights[kept[0]]
        returned = self._call(drawn, weights)
        if not self.has_answered:
            self.keys, self.has_answered = find_keys(returned), True
        values = self._read(simplify(returned) if self.keys is None else list_cells(returned, self.keys))
        self.last_returned = returned
        return read_outputs(values)

    def on_batch(self, rows: Sequence[Array], weights: Floats | None, shape: tuple[int, ...]) -> Floats:
        values = []
        for drawn in zip(*(_take_each(source, rows[owner]) for owner, source in self.sources), strict=True):
            values.append(self.on_one(drawn, None).copy())
            self.require_shape(values[-1].shape, shape)
        return np.reshape(values, (len(values), -1)).T

    def find_labels(self, arguments: Arguments) -> GroupLabels | None:
        """The labels that it gives are the groups' numbers, which are then looked up in each column of labels."""
        sample = self.samples[0]
        if sample.group_labels is None or len(self.samples) > 1:
            return None
        labels, n_series = GroupLabels(sample.units, [], sample.units.numbers), 0
        for position, (_, column) in enumerate(arguments):
            source = column.values if column.source is None else column.source
            names = [None] if column.values.ndim == 1 else column.series_names or []
            for name in names:
                series = source if name is None else source[name]
                if np.array_equal(as_array("data", series), sample.group_labels):
                    self.labelled.append(
                        (position, name, _without_index(take_rows(series, labels.first_rows)))
                    )
            n_series += len(names) or 1
        return labels if 0 < len(self.labelled) < n_series else None

    def take_relabelled(self, rows: Sequence[Array], labels: GroupLabels, of_rows: Array) -> list[Any]:
        replaced: list[dict[Any, Any]] = [{} for _ in self.sources]
        for position, name, of_units in self.labelled:
            if (n_new := of_rows.max() + 1 - len(of_units)) > 0:
                values = as_array("groups", of_units)
                series = np.concatenate([values, GroupLabels.invent(values, n_new)])[of_rows]
            else:
                series = take_rows(of_units, of_rows)
            replaced[position][name] = series
        return [_take(source, rows[0], own) for (_, source), own in zip(self.sources, replaced, strict=True)]


def _without_index(series: Any) -> Any:
    if library_of(series) != "pandas":
        return series
    return (
        series.to_numpy() if isinstance(series.dtype, np.dtype) and series.dtype != object else series.array
    )


def _copy(column: DataColumn) -> Any:
    if column.source is None:
        return np.array(np.moveaxis(column.values, -1, 0), order="C")
    if column.library != "pandas":
        return column.source
    return PandasBlocks(column.source) if PandasBlocks.can_hold(column.source) else column.source.copy()


def _take(source: Any, rows: Array, replaced: Mapping[Any, Any] = _NOTHING) -> Any:
    """pandas' row numbers start again from 0, since repeated ones would break its alignment. Other labels stay."""
    if isinstance(source, PandasBlocks):
        return source.take(rows, replaced)
    drawn = take_rows(source, rows)
    if library_of(source) == "pandas" and has_row_numbers(source):
        drawn.index = range(len(rows))
    for name, labels in replaced.items():
        drawn = _replace(drawn, name, labels)
    return drawn


def _take_each(source: Any, rows: Array) -> Iterator[Any]:
    """A resample for each row of `rows`. Polars and Arrow are slow to start a take, but cut a slice at no cost."""
    if library_of(source) in ("polars", "pyarrow"):
        whole = take_rows(source, rows.ravel())
        return (whole.slice(first, rows.shape[1]) for first in range(0, rows.size, rows.shape[1]))
    return (_take(source, own) for own in rows)


def _replace(data: Any, name: Any, labels: Any) -> Any:
    """A frame with other labels in its column `name`, or those labels in place of a series."""
    if isinstance(data, np.ndarray):
        return labels
    import narwhals.stable.v2 as nw

    if library_of(data) == "pandas":  # narwhals would take longer than most statistics do.
        if name is None:
            return type(data)(labels, data.index, name=data.name)
        data[name] = labels
        return data
    whole = nw.from_native(data, allow_series=True)
    if isinstance(labels, np.ndarray):
        series = nw.new_series("", labels.tolist(), backend=whole.implementation)
    else:
        series = nw.from_native(labels, series_only=True)
    return (series.alias(whole.name) if name is None else whole.with_columns(series.alias(name))).to_native()
