"""Users' own statistics: compiled functions of counts, and Python functions of resampled arrays."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.drivers import stages
from fastbag_kernels.statistics.sums import LANES

from ..inputs.rows import as_floats, read_only
from .samples import Column, Sample
from .terms import Designs, Term, Worker

BATCH_BYTES = 2**20  # Larger batches leave the cache, and cost fresh pages each time.

# Columns, each with the sample that it is drawn with.
Arguments = Sequence[tuple[Sample, Column]]


class CompiledFunction(Term):
    """`function(counts, *columns)`. The counts are int64 unless some weight makes them fractions."""

    is_users = True

    def __init__(self, function: Any, arguments: Arguments) -> None:
        self.function, self.sample = function, arguments[0][0]
        self.samples = [self.sample]
        self.columns = tuple(_rows_first(column) for _, column in arguments)
        sample = self.sample
        is_whole = sample.weight is None and sample.units.shares is None and not sample.design.is_fractional
        self.dtype = np.int64 if is_whole else np.float64
        self._call(sample.population)  # Compiles it.
        began = time.perf_counter_ns()
        self._estimate = self._call(sample.population)
        self.item_ns = float(time.perf_counter_ns() - began)  # Only a call can tell.
        if self._estimate.ndim > 1:
            raise ValueError(f"statistic must return a number or a vector, got shape {self._estimate.shape}")
        self.shape, self.width = self._estimate.shape, self._estimate.size
        self.is_serial = bool(function.targetoptions.get("parallel"))  # Parallel loops cannot nest.

    def _call(self, counts: Floats) -> Floats:
        weight = 1 if self.sample.weight is None else self.sample.weight
        by_row = (self.sample.units.of_rows(counts) * weight).astype(self.dtype)
        return _as_outputs(self.function(by_row, *self.columns))

    def estimate(self) -> Floats:
        return self._estimate.ravel()

    def at(self, counts: list[Floats]) -> Floats:
        return self._call(counts[0]).ravel()

    def add_stages(self, worker: Worker, raw: Floats) -> None:
        sample = self.sample
        weight = np.empty(0, self.dtype) if sample.weight is None else sample.weight
        scratch = np.empty(sample.units.n_rows, self.dtype)
        tile, mapping = worker.tile(sample), sample.units.mapping
        job = stages.FunctionJob(tile, self.function, self.columns, mapping, weight, scratch, raw)
        worker.add(stages.write_function_vectors if self.shape else stages.write_function_values, job)


def _rows_first(column: Column) -> Array:
    values = column.values if column.values.dtype.kind in "biu" else as_floats(column.name, column.values)
    return read_only(np.array(np.moveaxis(values, -1, 0), values.dtype.newbyteorder("="), order="C"))


def _as_outputs(values: Any) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or array.size == 0:
        raise TypeError(f"statistic must return real numbers, got {values!r}")
    return array.astype(np.float64, copy=False)


class PythonFunction(Term):
    """A function of resampled arrays, called as SciPy calls it."""

    is_users = True

    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, is_vectorised: bool, batch: int | None
    ) -> None:
        self.function, self.is_vectorised = function, is_vectorised
        self.owners = [sample for sample, _ in arguments]
        self.samples = list(dict.fromkeys(self.owners))
        for sample in self.samples:
            if sample.weight is not None or sample.design.is_fractional:
                cause = "Bayesian()" if sample.weight is None else "sample_weight"
                raise ValueError(
                    f"{cause} needs a statistic that takes weights, and a function of resampled arrays has "
                    "no place for them. Use a built-in statistic or fastbag.weighted"
                )
        # It cannot be shown a weighted population.
        self.has_estimate = all(sample.units.shares is None for sample in self.samples)
        self.arrays = [np.array(column.values, order="C") for _, column in arguments]
        # A matrix beside a vector, such as (X, y), has no slices in common with it, so it stays whole.
        self.takes_slices = not is_vectorised and len({array.ndim for array in self.arrays}) == 1
        if is_vectorised or self.takes_slices:
            outer = broadcast_series([column for _, column in arguments])
            self.arrays = [np.broadcast_to(array, (*outer, array.shape[-1])) for array in self.arrays]
        all_rows = [np.arange(sample.units.n_rows) for sample in self.samples]
        self._estimate = _as_outputs(self._call(*self._take(all_rows))).copy()
        self.shape, self.width = self._estimate.shape, self._estimate.size
        n_values = sum(a.size * max(s.fraction, 1) for s, a in zip(self.owners, self.arrays, strict=True))
        self.batch = batch or max(int(BATCH_BYTES // (8 * n_values)), 1)
        self.largest_batch = LANES * self.batch  # Whole tiles, and whole batches.

    def _take(self, rows: Sequence[Array]) -> list[Array]:
        """The arguments on each sample's `rows`, whose axes become their last ones."""
        rows_of = dict(zip(self.samples, rows, strict=True))
        return [array.take(rows_of[s], axis=-1) for s, array in zip(self.owners, self.arrays, strict=True)]

    def _call(self, *drawn: Array) -> Any:
        if self.is_vectorised:
            return self.function(*drawn, axis=-1)
        outer = drawn[0].shape[:-1]
        if self.takes_slices and outer:
            values = _as_outputs([self.function(*(a[index] for a in drawn)) for index in np.ndindex(outer)])
            return np.moveaxis(values, 0, -1).reshape(values.shape[1:] + outer)
        return self.function(*(a if a.ndim == 1 else np.moveaxis(a, -1, 0) for a in drawn))

    def _require_shape(self, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
        if found != wanted:
            advice = ". If it ignores axis, pass vectorized=False" * self.is_vectorised
            raise ValueError(
                f"statistic must return the same shape for every resample: expected {wanted}, got {found}{advice}"
            )

    def _on_one(self, rows: Sequence[Array]) -> Floats:
        if any(drawn.size == 0 for drawn in rows):
            return np.full(self.width, np.nan)
        values = _as_outputs(self._call(*self._take(rows)))
        self._require_shape(values.shape, self.shape)
        return values.ravel()

    def _on_batch(self, rows: Sequence[Array]) -> Floats:
        """The outputs in columns, from each sample's resamples in rows."""
        drawn, size = self._take(rows), len(rows[0])
        if self.is_vectorised:
            values = _as_outputs(self._call(*drawn))
            self._require_shape(values.shape, (*self.shape, size))
            return values.reshape(-1, size)
        call = self.function if all(array.ndim == 1 for array in self.arrays) else self._call
        # Copied at once, in case the function returns one buffer each time.
        results = list(map(np.array, map(call, *(np.moveaxis(array, -2, 0) for array in drawn))))
        for shape in {result.shape for result in results}:
            self._require_shape(shape, self.shape)
        return _as_outputs(results).reshape(size, -1).T

    def estimate(self) -> Floats:
        return self._estimate.ravel()

    def at(self, counts: list[Floats]) -> Floats:
        return self._on_one(
            [s.units.of_rows(c).nonzero()[0] for s, c in zip(self.samples, counts, strict=True)]
        )

    def fill_in_python(self, raw: Floats, designs: Designs, start: int, n_jobs: int | None) -> None:
        for first in range(0, raw.shape[1], self.batch):
            last = min(first + self.batch, raw.shape[1])
            rows: Any = [designs[s].list_rows(start + first, start + last, n_jobs) for s in self.samples]
            if any(isinstance(each, list) for each in rows):  # They differ in length.
                for item, own in enumerate(zip(*rows, strict=True), first):
                    raw[:, item] = self._on_one(own)
            else:
                raw[:, first:last] = self._on_batch(rows)


def broadcast_series(columns: Sequence[Column]) -> tuple[int, ...]:
    """The shape that the columns share apart from their rows."""
    shapes = {column.values.shape[:-1] for column in columns}
    try:
        return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError as error:
        listed = ", ".join(f"{column.name} has {column.values.shape[:-1]}" for column in columns)
        raise ValueError(f"the samples' shapes, apart from axis, do not broadcast: {listed}") from error
