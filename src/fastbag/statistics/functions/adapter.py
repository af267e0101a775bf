"""How a Python function is handed the rows of one resample, or of a batch of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..data.columns import broadcast_series
from ..data.missing import in_any_series
from ..data.samples import Arguments
from ..terms.term import as_outputs
from .group_labels import GroupLabels, find_group_labels
from .labels import OutputLabels, find_labels

# For each that is called alone, or else for ().
LabelsBySeries = Mapping[tuple[int, ...], OutputLabels | None]


class CallConvention(NamedTuple):
    is_vectorised: bool
    takes_slices: bool  # One series at a time, and not whole rows.
    weights: str | None  # The keyword that gets the rows' weights.
    takes_frames: bool = False
    output_labels: LabelsBySeries | None = None  # To which it must keep, from another arm or segment.


class FunctionAdapter:
    """A function with its data. Its methods take each sample's `rows`, and the first sample's weights for them."""

    last_returned: object = None

    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, convention: CallConvention
    ) -> None:
        self.function, self.output_labels = function, dict(convention.output_labels or {})
        self.is_vectorised, self.takes_slices, self.keyword = convention[:3]
        self.owners = [sample for sample, _ in arguments]
        self.samples = list(dict.fromkeys(self.owners))
        self.has_gaps = any(sample.missing is not None for sample in self.samples)
        self.outer: tuple[int, ...] = ()  # The shape of the series that are called one by one.
        self._copy_arguments(arguments)

    def _copy_arguments(self, arguments: Arguments) -> None:
        self.arrays = [np.array(column.values, order="C") for _, column in arguments]
        if self.is_vectorised or self.takes_slices:
            outer = broadcast_series([column for _, column in arguments])
            self.arrays = [np.broadcast_to(array, (*outer, array.shape[-1])) for array in self.arrays]
            self.outer = outer if self.takes_slices else ()
        self.sources = list(zip(map(self.samples.index, self.owners), self.arrays, strict=True))
        self.is_flat = all(array.ndim == 1 for array in self.arrays)
        if self.has_gaps and self.is_vectorised and self._keeps_series_apart():
            self.outer = self.arrays[0].shape[:-1]

    def _keeps_series_apart(self) -> bool:
        """Whether a vectorised function gives a value for each series, as far as the complete rows tell."""
        rows = [np.flatnonzero(sample.complete_rows()) for sample in self.samples]
        outer = self.arrays[0].shape[:-1]
        if min(map(len, rows)) < 2 or is_empty(rows, self.weights_of(rows[0])):
            return True
        return np.asarray(self._call(self.take(rows), self.weights_of(rows[0]))).shape[-len(outer) :] == outer

    def weights_of(self, rows: Array) -> Floats | None:
        if self.keyword is None:
            return None
        weight = self.samples[0].weight
        return np.ones(rows.shape) if weight is None else weight[rows]

    def take(self, rows: Sequence[Array]) -> list[Array]:
        """The arguments on each sample's `rows`, whose axes become their last ones."""
        return [array.take(rows[owner], -1) for owner, array in self.sources]

    def find_group_labels(self, arguments: Arguments) -> GroupLabels | None:
        return find_group_labels(arguments)

    def take_relabelled(self, rows: Sequence[Array], labels: GroupLabels, of_rows: Array) -> list[Array]:
        """As `take` does, with other labels of groups."""
        drawn = self.take(rows)
        for position in labels.positions:
            drawn[position] = np.broadcast_to(of_rows, drawn[position].shape).copy()
        return drawn

    def _call(self, drawn: Sequence[Array], weights: Floats | None) -> object:
        keywords: dict[str, object] = {"axis": -1} if self.is_vectorised else {}
        if weights is not None and self.keyword is not None:
            keywords[self.keyword] = (
                np.broadcast_to(weights, drawn[0].shape) if self.is_vectorised else weights
            )
        if not (self.is_vectorised or self.is_flat):
            drawn = [array if array.ndim == 1 else np.moveaxis(array, -1, 0) for array in drawn]
        return self.function(*drawn, **keywords)

    def on_one(self, drawn: Sequence[Array], weights: Floats | None, rows: Sequence[Array] = ()) -> Floats:
        """The outputs from what `take` gave for one resample. `rows` tell where its gaps are."""
        if self.has_gaps:
            return self._stack(self._call_around_gaps(drawn, weights, rows))
        if self.outer:
            return self._stack(
                [self._read(self._call([a[k] for a in drawn], weights), k) for k in np.ndindex(self.outer)]
            )
        return as_outputs(self._read(self._call(drawn, weights)))

    def _read(self, values: object, series: tuple[int, ...] = ()) -> object:
        """Values that have labels are put in the order that they first had."""
        self.last_returned = values
        if series not in self.output_labels:
            labels = self.output_labels[series] = find_labels(values)
        elif labels := self.output_labels[series]:
            labels.refuse_row_numbers(values, self.samples[0].units.n_rows)
        return values if labels is None else labels.arrange(values)

    def try_out(
        self, drawn: Sequence[Array], weights: Floats | None, rows: Sequence[Array]
    ) -> tuple[Floats | None, LabelsBySeries]:
        """What `on_one` gives, or None if it fails, and its labels. Those known so far play no part."""
        known, self.output_labels = self.output_labels, {}
        try:
            return self.on_one(drawn, weights, rows).copy(), self.output_labels
        except Exception:
            return None, {}
        finally:
            self.output_labels = known

    def ignore_row_numbers(self, rows: Sequence[Array], weights: Floats | None) -> None:
        """pandas gives `nlargest` the numbers of its rows, and `value_counts` labels that look the same."""
        if not any(labels and labels.may_number_rows() for labels in self.output_labels.values()):
            return
        moved_rows = [np.roll(listed, 1) for listed in rows]
        moved_weights = None if weights is None else np.roll(weights, 1)
        in_place = self.try_out(self.take(rows), weights, rows)[1]
        moved = self.try_out(self.take(moved_rows), moved_weights, moved_rows)[1]
        for series, labels in in_place.items():
            self.output_labels[series] = labels and labels.without_row_numbers(moved.get(series))

    def _stack(self, values: list[object]) -> Floats:
        """The series' values, with the axes of the series last."""
        stacked = as_outputs(values)
        return np.moveaxis(stacked, 0, -1).reshape(stacked.shape[1:] + self.outer)

    def _call_around_gaps(
        self, drawn: Sequence[Array], weights: Floats | None, rows: Sequence[Array]
    ) -> list[object]:
        """A series that the resample leaves empty gets NaN."""
        present = {}
        for sample, of_sample in zip(self.samples, rows, strict=True):
            gaps = np.zeros(len(of_sample), bool)
            if sample.missing is not None:
                gaps = sample.missing.take(of_sample, axis=-1)
            is_missing = gaps if self.outer else in_any_series(gaps)
            present[sample] = np.broadcast_to(~is_missing, (*self.outer, len(of_sample)))
        values: dict[tuple[int, ...], Any] = {}
        for index in np.ndindex(self.outer):
            kept = [present[sample][index] for sample in self.owners]
            parts = [array[index][..., mask] for array, mask in zip(drawn, kept, strict=True)]
            kept_weights = None if weights is None else weights[kept[0]]
            if not is_empty([mask.nonzero()[0] for mask in kept], kept_weights):
                values[index] = self._read(self._call(parts, kept_weights), index)
        undefined = np.full(np.shape(next(iter(values.values()), 0)), np.nan)
        return [values.get(index, undefined) for index in np.ndindex(self.outer)]

    def on_batch(self, rows: Sequence[Array], weights: Floats | None, shape: tuple[int, ...]) -> Floats:
        """The outputs in columns, from resamples in rows. Only a vectorised function takes `weights` here."""
        drawn, size = self.take(rows), len(rows[0])
        if self.is_vectorised:
            values = as_outputs(self._read(self._call(drawn, weights)))
            self.require_shape(values.shape, (*shape, size))
            return values.reshape(-1, size)
        is_direct = self.is_flat and self.output_labels[()] is None
        call = self.function if is_direct else lambda *arrays: self.on_one(arrays, None)
        # Copied at once, in case the function returns one buffer each time.
        results = list(map(np.array, map(call, *(np.moveaxis(array, -2, 0) for array in drawn))))
        for found in {result.shape for result in results}:
            self.require_shape(found, shape)
        return as_outputs(results).reshape(size, -1).T

    def require_shape(self, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
        if found != wanted:
            advice = ". If it ignores axis, pass vectorized=False" if self.is_vectorised else ""
            raise ValueError(
                f"statistic must return the same shape for every resample: expected {wanted}, got {found}{advice}"
            )


def is_empty(rows: Sequence[Array], weights: Floats | None) -> bool:
    return not all(map(len, rows)) or (weights is not None and not weights.any())
