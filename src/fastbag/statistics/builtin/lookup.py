"""The statistic that a name or a function stands for."""

import math
import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...inputs.parameters import check_flag
from ...metrics import registry
from ...metrics.choosing import with_options
from ...metrics.options import MetricOptions
from ...metrics.scorers import is_scikit_learns, read_scorer
from ..data.arguments import as_in_scipy, check_count
from ..functions.signatures import CallOptions
from ..functions.statistic import PythonStatistic
from ..terms.statistic import Statistic
from . import moments
from .least_squares import LeastSquares
from .logistic import LogisticStatistic, logistic
from .metrics import MetricStatistic
from .order import OrderStatistic
from .rank_correlation import Spearman
from .statistic import BuiltIn

_BY_NAME = {
    statistic.name: statistic
    for statistic in (
        BuiltIn("mean", moments.mean, takes_matrices=True),
        BuiltIn("sum", moments.total, takes_matrices=True),
        BuiltIn("var", moments.variance, limits=(0, math.inf), takes_matrices=True),
        BuiltIn("std", moments.deviation, limits=(0, math.inf), takes_matrices=True),
        BuiltIn("median", partial(OrderStatistic, proportion=0.5, is_trimmed=False)),
        BuiltIn("ratio", partial(moments.of_sums, operator.truediv), 2, takes_matrices=True),
        BuiltIn("pearson", moments.correlation, 2, limits=(-1, 1), takes_matrices=True),
        BuiltIn("spearman", Spearman, 2, limits=(-1, 1), takes_ranks=True),
        BuiltIn("ols", LeastSquares, 2, is_regression=True),
        LogisticStatistic("logistic", logistic, 2, is_regression=True),
        *map(MetricStatistic.of, registry.BY_NAME, registry.BY_NAME.values()),
    )
}
_NUMPYS = {id(getattr(np, name)): _BY_NAME[name] for name in ("mean", "sum", "var", "std", "median")}
_NUMPYS |= {
    id(getattr(np, f"nan{each.name}")): replace(each, name=f"nan{each.name}", skips_missing=True)
    for each in _NUMPYS.values()
}


def _look_up(statistic: Any, options: CallOptions) -> Statistic:
    if isinstance(statistic, str):
        if statistic not in _BY_NAME:
            raise ValueError(f"statistic must be one of {', '.join(map(repr, _BY_NAME))}, got {statistic!r}")
        return _BY_NAME[statistic]
    if isinstance(statistic, MetricOptions):
        return MetricStatistic.of(statistic.name + statistic.suffix, with_options(statistic))
    if isinstance(statistic, Statistic):
        return statistic
    if not callable(statistic):
        raise TypeError(f"statistic must be a name, a function or a list of them, got {statistic!r}")
    return _NUMPYS.get(id(statistic)) or _look_up_function(statistic, options)


def _look_up_function(function: Any, options: CallOptions) -> Statistic:
    statistic = PythonStatistic(function, options)
    if not is_scikit_learns(getattr(function, "func", function)) or hasattr(function, "_score_func"):
        return statistic
    if (metric := (scorer := read_scorer(function)).built_in) is None:
        return statistic
    return MetricStatistic.of(scorer.name + metric.suffix, metric, fallback=statistic, scorer=scorer)


def look_up_all(
    statistic: Any,
    vectorized: bool | None = None,
    batch: int | None = None,
    axis: int = 0,
    has_weights: bool = False,
) -> list[Statistic]:
    vectorized = None if vectorized is None else as_in_scipy(check_flag, "vectorized", vectorized)
    batch = None if batch is None else check_count("batch", batch, 1)
    options = CallOptions(vectorized, batch, axis, has_weights)
    listed = statistic if isinstance(statistic, (list, tuple)) and statistic else [statistic]
    return [_look_up(each, options) for each in listed]
