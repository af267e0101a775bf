"""How a Python function is handed resampled data frames."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ...inputs.rows import as_array
from ...tables import library_of, series_names_of
from ..data.columns import DataColumn, take_rows
from ..data.samples import Arguments
from .adapter import CallConvention, FunctionAdapter
from .group_labels import GroupLabels, holds_labels
from .labels import are_close, find_keys, is_unnamed_integers, list_figures, read_outputs, simplify


class _Source(NamedTuple):
    """A frame, a series or an array, with its rows first."""

    data: Any
    has_row_numbers: bool = False  # Whether its pandas index merely numbers the rows.
    may_have_row_numbers: bool = False  # Whether that index has other distinct integers, and no name.

    @classmethod
    def of(cls, column: DataColumn) -> "_Source":
        if column.source is None:
            return cls(np.array(np.moveaxis(column.values, -1, 0), order="C"))
        if column.library != "pandas":
            return cls(column.source)
        index = column.labels
        if not is_unnamed_integers(index):
            return cls(column.source.copy())
        is_default = np.array_equal(index, np.arange(len(index)))
        return cls(column.source.copy(), is_default, not is_default and index.is_unique)

    def take(self, rows: Array) -> Any:
        """An index goes with its rows. Row numbers start again from 0, since repeated ones break pandas' alignment."""
        drawn = take_rows(self.data, rows)
        if self.has_row_numbers:
            drawn.index = range(len(rows))
        return drawn

    def take_each(self, rows: Array) -> Iterator[Any]:
        """A resample for each row of `rows`. Polars and Arrow are slow to start a take, but cut a slice at no cost."""
        if library_of(self.data) not in ("polars", "pyarrow"):
            return map(self.take, rows)
        whole = take_rows(self.data, rows.ravel())
        return (whole.slice(first, rows.shape[1]) for first in range(0, rows.size, rows.shape[1]))


class FrameAdapter(FunctionAdapter):
    """Each argument is of the kind that the user passed, with its rows first. Rows with gaps are left out whole."""

    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, convention: CallConvention
    ) -> None:
        super().__init__(function, arguments, convention)
        self.keys: list[Hashable] | None = None  # Of the frame that it returns.
        self.has_answered = False
        self.complete = [sample.complete_rows() for sample in self.samples]
        # An argument, its column or None, and each group's label.
        self.labelled: list[tuple[int, Hashable, Any]] = []

    def _copy_arguments(self, arguments: Arguments) -> None:
        self.arrays, self.is_flat = [column.values for _, column in arguments], True
        self.frames = [(self.samples.index(sample), _Source.of(column)) for sample, column in arguments]

    def take(self, rows: Sequence[Array]) -> list[Any]:
        return [source.take(rows[owner]) for owner, source in self.frames]

    def renumber_unless_read(self, rows: Sequence[Array], weights: Floats | None) -> None:
        """The row numbers that a filter leaves look like years. They are read if blank labels change the outputs."""
        places = [k for k, (_, source) in enumerate(self.frames) if source.may_have_row_numbers]
        if not places:
            return
        blanks, drawn = [np.array([object() for _ in listed]) for listed in rows], self.take(rows)
        for k in places:
            drawn[k].index = blanks[self.frames[k][0]]
        with warnings.catch_warnings(action="ignore"):  # pandas warns that it cannot sort the blanks.
            found = self.try_out(drawn, weights, rows)[0]
        expected = self.try_out(self.take(rows), weights, rows)[0]
        if found is not None and expected is not None and are_close(found, expected):
            for k in places:
                owner, source = self.frames[k]
                self.frames[k] = owner, source._replace(has_row_numbers=True)

    def on_one(self, drawn: Sequence[Any], weights: Floats | None, rows: Sequence[Array] = ()) -> Floats:
        if self.has_gaps:
            kept = [
                complete[listed].nonzero()[0] for complete, listed in zip(self.complete, rows, strict=True)
            ]
            if not all(map(len, kept)):
                return np.array(np.nan)
            drawn = [
                source._replace(data=data).take(kept[owner])
                for data, (owner, source) in zip(drawn, self.frames, strict=True)
            ]
            weights = None if weights is None else weights[kept[0]]
        returned = self._call(drawn, weights)
        if not self.has_answered:
            self.keys, self.has_answered = find_keys(returned), True
        values = self._read(simplify(returned) if self.keys is None else list_figures(returned, self.keys))
        self.last_returned = returned
        return read_outputs(values)

    def on_batch(self, rows: Sequence[Array], weights: Floats | None, shape: tuple[int, ...]) -> Floats:
        values = []
        for drawn in zip(*(source.take_each(rows[owner]) for owner, source in self.frames), strict=True):
            values.append(self.on_one(drawn, None).copy())
            self.require_shape(values[-1].shape, shape)
        return np.reshape(values, (len(values), -1)).T

    def find_group_labels(self, arguments: Arguments) -> GroupLabels | None:
        """The labels that it gives are the groups' numbers, which are then looked up in each column of labels."""
        sample = self.samples[0]
        if sample.group_labels is None or len(self.samples) > 1:
            return None
        labels, n_series = GroupLabels(sample.units, [], sample.units.numbers), 0
        for position, (_, column) in enumerate(arguments):
            source = column.values if column.source is None else column.source
            names = [None] if column.values.ndim == 1 else series_names_of(source) or []
            for name in names:
                series = source if name is None else source[name]
                if holds_labels(series, sample.group_labels):
                    self.labelled.append(
                        (position, name, _without_index(take_rows(series, labels.first_rows)))
                    )
            n_series += len(names) or 1
        return labels if 0 < len(self.labelled) < n_series else None

    def take_relabelled(self, rows: Sequence[Array], labels: GroupLabels, of_rows: Array) -> list[Any]:
        drawn = self.take(rows)
        for position, name, of_units in self.labelled:
            n_new = of_rows.max() + 1 - len(of_units)
            if n_new > 0:
                values = as_array("groups", of_units)
                series = np.concatenate([values, GroupLabels.invent(values, n_new)])[of_rows]
            else:
                series = take_rows(of_units, of_rows)
            drawn[position] = _replace(drawn[position], name, series)
        return drawn


def _without_index(series: Any) -> Any:
    if library_of(series) != "pandas":
        return series
    return (
        series.to_numpy() if isinstance(series.dtype, np.dtype) and series.dtype != object else series.array
    )


def _replace(data: Any, name: Hashable, labels: Any) -> Any:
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
    return (
        series.alias(whole.name) if name is None else whole.with_columns(series.alias(str(name)))
    ).to_native()
