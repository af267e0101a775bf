"""Every form that `statistic` may take, and the terms that each makes of the data."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numba
import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ..inputs.parameters import check_real
from ..inputs.rows import as_floats, check_finite
from . import metrics, moments
from .functions import Arguments, CompiledFunction, PythonFunction, broadcast_series
from .least_squares import LeastSquares
from .order import Window
from .ranking import Auc, AveragePrecision
from .samples import Column
from .terms import Term

# Terms, and the shape of all their outputs together.
Bound = tuple[list[Term], tuple[int, ...]]


class Statistic:
    name: str
    n_columns: int | None = None  # Where known.
    is_paired = False
    is_built_in = False

    def bind(self, arguments: Arguments) -> Bound:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class _BuiltIn(Statistic):
    name: str
    make_term: Callable[..., Term] = field(compare=False)
    n_columns: int = 1
    n_labels: int = 0  # Leading columns that hold labels, not numbers.

    is_built_in = True

    @property
    def is_paired(self) -> bool:  # type: ignore[override]
        return self.n_columns > 1

    def bind(self, arguments: Arguments) -> Bound:
        if len(arguments) != self.n_columns:
            wanted = "a pair of arrays" if self.is_paired else "one sample (fastbag.compare takes two)"
            raise ValueError(f'"{self.name}" takes {wanted}, got {len(arguments)}')
        sample, columns = arguments[0][0], [column for _, column in arguments]
        arrays = [c.values if k < self.n_labels else _as_numbers(c) for k, c in enumerate(columns)]
        if self.make_term is LeastSquares:
            if arrays[0].ndim > 2 or arrays[1].ndim > 1:
                raise ValueError('"ols" takes (X, y): a matrix or a vector, and a vector')
        elif shape := broadcast_series(columns):
            arrays = [np.broadcast_to(array, (*shape, array.shape[-1])) for array in arrays]
            return [self.make_term(sample, *(a[index] for a in arrays)) for index in np.ndindex(shape)], shape
        term = self.make_term(sample, *arrays)
        return [term], term.shape


def _as_numbers(column: Column) -> Array:
    values = column.values
    if values.dtype != np.float64 or np.count_nonzero(np.isfinite(values)) < values.size:
        values = as_floats(column.name, values)
        check_finite(column.name, values.T)
    return values


class _Weighted(Statistic):
    is_paired = True

    def __init__(self, function: Any) -> None:
        self.function, self.name = function, function.__name__

    def bind(self, arguments: Arguments) -> Bound:
        term = CompiledFunction(self.function, arguments)
        return [term], term.shape


class _Callable(Statistic):
    def __init__(self, function: Callable[..., Any], vectorized: bool | None, batch: int | None) -> None:
        self.function, self.batch = function, batch
        self.name = getattr(function, "__name__", type(function).__name__)
        try:
            parameters = dict(inspect.signature(function).parameters)
        except ValueError:  # Many functions written in C have no signature.
            parameters = {}
        has_axis = parameters.pop("axis", None) is not None
        self.is_vectorised = has_axis if vectorized is None else vectorized
        kinds = [p.kind for p in parameters.values() if p.default is p.empty and p.kind < p.KEYWORD_ONLY]
        self.n_columns = None if inspect.Parameter.VAR_POSITIONAL in kinds else len(kinds) or None

    def bind(self, arguments: Arguments) -> Bound:
        term = PythonFunction(self.function, arguments, self.is_vectorised, self.batch)
        return [term], term.shape


def quantile(q: float) -> Statistic:
    """The statistic `np.quantile(x, q)`, for `q` between 0 and 1."""
    q = check_real("q", q, low=0, high=1)
    return _BuiltIn(f"quantile({q})", partial(Window, proportion=q, is_trimmed=False))


def trimmed_mean(proportion: float) -> Statistic:
    """The statistic `scipy.stats.trim_mean(x, proportion)`: the mean without that share at each end."""
    if (proportion := check_real("proportion", proportion, low=0, high=0.5)) == 0.5:
        raise ValueError('proportion must be below 0.5, which would leave no rows. Use "median"')
    return _BuiltIn(f"trimmed_mean({proportion})", partial(Window, proportion=proportion, is_trimmed=True))


def weighted(function: Callable[..., Any]) -> Statistic:
    """A statistic from your own `@njit` function, which runs inside the parallel loop.

    It is called as `function(counts, *columns)` and returns a number or a vector. `counts` says how often
    each row is in the resample: int64, or float64 under `Bayesian`, `sample_weight` or `draw_weight`. The
    columns are the arrays of the data, paired and read-only, with their rows first.
    """
    if not (inspect.isfunction(function) or numba.extending.is_jitted(function)):
        raise TypeError(f"weighted takes a function that Numba can compile, got {function!r}")
    return _Weighted(numba.njit(function) if inspect.isfunction(function) else function)


_BY_NAME = {
    statistic.name: statistic
    for statistic in (
        _BuiltIn("mean", moments.mean),
        _BuiltIn("sum", moments.total),
        _BuiltIn("var", moments.variance),
        _BuiltIn("std", moments.deviation),
        _BuiltIn("median", partial(Window, proportion=0.5, is_trimmed=False)),
        _BuiltIn("ratio", moments.ratio, 2),
        _BuiltIn("pearson", moments.correlation, 2),
        _BuiltIn("ols", LeastSquares, 2),
        _BuiltIn("auc", Auc, 2, n_labels=1),
        _BuiltIn("average_precision", AveragePrecision, 2, n_labels=1),
        _BuiltIn("accuracy", metrics.accuracy, 2, n_labels=2),
        _BuiltIn("f1", metrics.f1, 2, n_labels=2),
        _BuiltIn("mse", metrics.squared_error, 2),
        _BuiltIn("mae", metrics.absolute_error, 2),
        _BuiltIn("r2", moments.determination, 2),
        _BuiltIn("brier", metrics.brier, 2, n_labels=1),
        _BuiltIn("log_loss", metrics.log_loss, 2, n_labels=1),
    )
}
_NUMPYS = {id(getattr(np, name)): _BY_NAME[name] for name in ("mean", "sum", "var", "std", "median")}


def look_up(statistic: Any, vectorized: bool | None, batch: int | None) -> Statistic:
    if isinstance(statistic, str):
        if statistic not in _BY_NAME:
            raise ValueError(f"statistic must be one of {', '.join(map(repr, _BY_NAME))}, got {statistic!r}")
        return _BY_NAME[statistic]
    if isinstance(statistic, Statistic):
        return statistic
    if not callable(statistic):
        raise TypeError(f"statistic must be a name, a function or a list of them, got {statistic!r}")
    return _NUMPYS.get(id(statistic)) or _Callable(statistic, vectorized, batch)
