"""Users' compiled functions of counts, as terms."""

import inspect
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.compiler.signals import deferring_signals
from fastbag_kernels.drivers import stages

from ...inputs.rows import as_floats, read_only
from ...inputs.signatures import without_annotations
from ..data.columns import DataColumn
from ..data.samples import Arguments
from ..terms.pipeline import Pipeline
from ..terms.statistic import BoundTerms, Statistic
from ..terms.term import Term, as_outputs


class CompiledFunction(Term):
    """`function(counts, *columns)`. The counts are int64 unless some weight makes them fractions."""

    is_users = True

    def __init__(self, function: Any, arguments: Arguments) -> None:
        self.function, self.sample = function, arguments[0][0]
        self.samples = [self.sample]
        self.columns = tuple(_rows_first(column) for _, column in arguments)
        sample = self.sample
        self.takes_fractions = sample.sample_weight is not None or sample.design.is_fractional
        self.dtype = np.float64 if self.takes_fractions else np.int64
        with deferring_signals():
            self._call(sample.population)  # Compiles it.
        began = time.perf_counter_ns()
        self._estimate = self._call(sample.population)
        self.item_ns = float(time.perf_counter_ns() - began)  # Only a call can tell.
        if self._estimate.ndim > 1:
            raise ValueError(f"statistic must return a number or a vector, got shape {self._estimate.shape}")
        self.shape, self.width = self._estimate.shape, self._estimate.size
        # Parallel loops cannot nest.
        self.is_serial = bool(getattr(function, "targetoptions", {}).get("parallel"))

    def _call(self, counts: Floats) -> Floats:
        weight = 1 if self.sample.weight is None else self.sample.weight
        by_row = (self.sample.units.of_rows(counts) * weight).astype(self.dtype)
        return as_outputs(self.function(by_row, *self.columns))

    def estimate(self) -> Floats:
        return self._estimate.ravel()

    def at(self, counts: list[Floats]) -> Floats:
        return self._call(counts[0]).ravel()

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        sample = self.sample
        weight = np.empty(0, self.dtype) if sample.weight is None else sample.weight.astype(self.dtype)
        scratch = np.empty(sample.units.n_rows, self.dtype)
        tile, mapping = pipeline.tile(sample), sample.units.mapping
        job = stages.FunctionJob(tile, self.function, self.columns, mapping, weight, scratch, interim)
        pipeline.add(stages.write_function_vectors if self.shape else stages.write_function_values, job)


def _rows_first(column: DataColumn) -> Array:
    values = column.values if column.values.dtype.kind in "biu" else as_floats(column.name, column.values)
    return read_only(np.array(np.moveaxis(values, -1, 0), values.dtype.newbyteorder("="), order="C"))


class _Weighted(Statistic):
    is_paired = True

    def __init__(self, function: Any) -> None:
        self.function, self.name = function, function.__name__

    def bind(self, arguments: Arguments) -> BoundTerms:
        term = CompiledFunction(self.function, arguments)
        return [term], term.shape


def weighted(function: Callable[..., Any]) -> Statistic:
    """Make a statistic from your own Numba function, which then runs inside the parallel loop.

    The function is never given a resampled copy of the data. It gets the data as it is, with the number of times
    that each row was drawn.

    Parameters
    ----------
    function : callable
        It is called as ``function(counts, *columns)``, and returns a number or a vector. ``counts`` says how often
        each row is in the resample. Its type is int64, or float64 under `Bayesian` or ``sample_weight``. The
        columns are the arrays of the data, paired and read-only, with their rows first. A plain Python function
        is compiled with ``numba.njit``.

    Returns
    -------
    statistic
        An object to pass as the ``statistic`` argument of `bootstrap` or `compare`.

    Raises
    ------
    TypeError
        If ``function`` is neither a Python function nor one that Numba has compiled.

    Examples
    --------
    >>> import fastbag as fb
    >>> def harmonic_mean(counts, x):
    ...     total = reciprocals = 0.0
    ...     for row in range(len(x)):
    ...         total += counts[row]
    ...         reciprocals += counts[row] / x[row]
    ...     return total / reciprocals
    >>> float(fb.bootstrap([1.0, 2.0, 2.0, 4.0, 4.0], fb.weighted(harmonic_mean), random_state=0).estimate)
    2.0
    """
    if not (inspect.isfunction(function) or numba.extending.is_jitted(function)):
        raise TypeError(f"weighted takes a function that Numba can compile, got {function!r}")
    return _Weighted(numba.njit(without_annotations(function)) if inspect.isfunction(function) else function)
