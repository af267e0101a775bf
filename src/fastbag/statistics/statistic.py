"""Every form that `statistic` may take, and the terms that each makes of the data."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numba
import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ..inputs.parameters import check_real
from ..inputs.rows import as_floats, check_finite, find_missing
from . import metrics, moments
from .callables import PythonFunction
from .compiled import Arguments, CompiledFunction, broadcast_series
from .least_squares import LeastSquares
from .missing import fill_gaps, in_any_series
from .order import OrderStatistic
from .plan import UNLIMITED, ValueRange
from .ranking import Auc, AveragePrecision
from .samples import DataColumn, Sample, require_values
from .signatures import CallOptions, Signature
from .terms import Term

# Terms, and the shape of all their outputs together.
Bound = tuple[list[Term], tuple[int, ...]]

_SHARE, _SIZE = (0, 1), (0, math.inf)


class Statistic:
    name: str
    n_columns: int | None = None  # Where known.
    is_paired = False
    is_built_in = False
    skips_missing = False  # As `np.nanmean` does.
    limits: ValueRange = UNLIMITED

    def is_by_series(self, columns: list[DataColumn]) -> bool:
        """Whether it is taken of each series of these paired columns alone, and not of whole rows."""
        return False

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
    limits: ValueRange = UNLIMITED
    takes_scores: bool = False  # Of the positive class.
    skips_missing: bool = False

    is_built_in = True

    @property
    def is_paired(self) -> bool:  # type: ignore[override]
        return self.n_columns > 1

    def is_by_series(self, columns: list[DataColumn]) -> bool:
        return self.make_term is not LeastSquares and any(column.values.ndim > 1 for column in columns)

    def bind(self, arguments: Arguments) -> Bound:
        if len(arguments) != self.n_columns:
            wanted = "a pair of arrays" if self.is_paired else "one sample (fastbag.compare takes two)"
            raise ValueError(f'"{self.name}" takes {wanted}, got {len(arguments)}')
        sample, columns = arguments[0][0], [column for _, column in arguments]
        missing = sample.missing
        if (
            self.takes_scores
            and columns[0].values.ndim == 1
            and metrics.are_two_probabilities(columns[1].values)
        ):
            columns[1] = DataColumn(columns[1].name, columns[1].values[1])
            missing = None if missing is None else in_any_series(missing)
        if self.skips_missing and missing is None and (gaps := find_missing(columns[0].values)).any():
            require_values(sample, missing := gaps)
        if missing is not None:
            return self._bind_around_gaps(sample, columns, missing)
        arrays = self._convert(columns)
        if self.make_term is LeastSquares:
            if arrays[0].ndim > 2 or arrays[1].ndim > 1:
                raise ValueError('"ols" takes (X, y): a matrix or a vector, and a vector')
        elif shape := broadcast_series(columns):
            arrays = [np.broadcast_to(array, (*shape, array.shape[-1])) for array in arrays]
            return [self.make_term(sample, *(a[index] for a in arrays)) for index in np.ndindex(shape)], shape
        term = self.make_term(sample, *arrays)
        return [term], term.shape

    def _convert(self, columns: list[DataColumn]) -> list[Array]:
        return [c.values if k < self.n_labels else _as_numbers(c) for k, c in enumerate(columns)]

    def _bind_around_gaps(self, sample: Sample, columns: list[DataColumn], missing: Array) -> Bound:
        """Each series shares the draws, and gives no weight to the rows that it lacks."""
        shape, terms = broadcast_series([*columns, DataColumn("the missing values", missing)]), []
        missing, *arrays = np.broadcast_arrays(missing, *(column.values for column in columns))
        for index in np.ndindex(shape):
            own = [
                DataColumn(c.name, fill_gaps(a[index], missing[index]))
                for c, a in zip(columns, arrays, strict=True)
            ]
            terms.append(self.make_term(sample.without(missing[index]), *self._convert(own)))
        return terms, shape


def _as_numbers(column: DataColumn) -> Array:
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
    def __init__(self, function: Callable[..., Any], options: CallOptions) -> None:
        self.function, self.signature, self.batch = function, Signature(function, options), options.batch
        self.name, self.n_columns = (
            getattr(function, "__name__", type(function).__name__),
            self.signature.n_samples,
        )
        self.skips_missing = self.name.startswith("nan") and getattr(np, self.name, None) is function

    def is_by_series(self, columns: list[DataColumn]) -> bool:
        has_series = any(column.values.ndim > 1 for column in columns)
        return has_series and (self.signature.is_vectorised or self.signature.takes_slices(columns, True))

    def bind(self, arguments: Arguments) -> Bound:
        convention = self.signature.convention(arguments)
        try:
            term = PythonFunction(self.function, arguments, convention, self.batch)
        except (IndexError, ValueError):
            are_tables = len(arguments) > 1 and arguments[0][1].values.ndim > 1
            if not (convention.takes_slices and are_tables and arguments[0][0] is arguments[-1][0]):
                raise
            # It cannot work on one column of each paired table, so it is a function of whole rows.
            term = PythonFunction(
                self.function, arguments, convention._replace(takes_slices=False), self.batch
            )
        return [term], term.shape


def quantile(q: float) -> Statistic:
    """The statistic `np.quantile(x, q)`, for `q` between 0 and 1."""
    q = check_real("q", q, low=0, high=1)
    return _BuiltIn(f"quantile({q})", partial(OrderStatistic, proportion=q, is_trimmed=False))


def trimmed_mean(proportion: float) -> Statistic:
    """The statistic `scipy.stats.trim_mean(x, proportion)`: the mean without that share at each end."""
    if (proportion := check_real("proportion", proportion, low=0, high=0.5)) == 0.5:
        raise ValueError('proportion must be below 0.5, which would leave no rows. Use "median"')
    return _BuiltIn(
        f"trimmed_mean({proportion})", partial(OrderStatistic, proportion=proportion, is_trimmed=True)
    )


def weighted(function: Callable[..., Any]) -> Statistic:
    """A statistic from your own `@njit` function, which runs inside the parallel loop.

    It is called as `function(counts, *columns)` and returns a number or a vector. `counts` says how often
    each row is in the resample: int64, or float64 under `Bayesian` or `sample_weight`. The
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
        _BuiltIn("var", moments.variance, limits=_SIZE),
        _BuiltIn("std", moments.deviation, limits=_SIZE),
        _BuiltIn("median", partial(OrderStatistic, proportion=0.5, is_trimmed=False)),
        _BuiltIn("ratio", moments.ratio, 2),
        _BuiltIn("pearson", moments.correlation, 2, limits=(-1, 1)),
        _BuiltIn("ols", LeastSquares, 2),
        _BuiltIn("auc", Auc, 2, n_labels=1, limits=_SHARE, takes_scores=True),
        _BuiltIn("average_precision", AveragePrecision, 2, n_labels=1, limits=_SHARE, takes_scores=True),
        _BuiltIn("accuracy", metrics.accuracy, 2, n_labels=2, limits=_SHARE),
        _BuiltIn("f1", metrics.f1, 2, n_labels=2, limits=_SHARE),
        _BuiltIn("mse", metrics.squared_error, 2, limits=_SIZE),
        _BuiltIn("mae", metrics.absolute_error, 2, limits=_SIZE),
        _BuiltIn("r2", moments.determination, 2, limits=(-math.inf, 1)),
        _BuiltIn("brier", metrics.brier, 2, n_labels=1, limits=_SHARE, takes_scores=True),
        _BuiltIn("log_loss", metrics.log_loss, 2, n_labels=1, limits=_SIZE, takes_scores=True),
    )
}
_NUMPYS = {id(getattr(np, name)): _BY_NAME[name] for name in ("mean", "sum", "var", "std", "median")}
_NUMPYS |= {
    id(getattr(np, f"nan{each.name}")): replace(each, name=f"nan{each.name}", skips_missing=True)
    for each in _NUMPYS.values()
}


def look_up(statistic: Any, options: CallOptions) -> Statistic:
    if isinstance(statistic, str):
        if statistic not in _BY_NAME:
            raise ValueError(f"statistic must be one of {', '.join(map(repr, _BY_NAME))}, got {statistic!r}")
        return _BY_NAME[statistic]
    if isinstance(statistic, Statistic):
        return statistic
    if not callable(statistic):
        raise TypeError(f"statistic must be a name, a function or a list of them, got {statistic!r}")
    return _NUMPYS.get(id(statistic)) or _Callable(statistic, options)
