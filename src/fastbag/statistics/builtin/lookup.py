"""The statistic that a name or a function stands for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...metrics import registry
from ...metrics.choosing import with_options
from ...metrics.options import MetricOptions
from ...metrics.scorers import is_scikit_learns, read_scorer
from ..functions.statistic import CallOptions, PythonStatistic
from ..terms.statistic import Statistic
from . import moments
from .concordance import ConcordanceStatistic, ConcordanceTerm
from .logistic import LogisticStatistic, logistic
from .metrics import MetricStatistic
from .order import OrderStatistic
from .rank_correlation import Spearman
from .regression import ols
from .statistic import BuiltIn

OneStatistic = str | Statistic | MetricOptions | Callable[..., object]
Statistics = OneStatistic | Sequence[OneStatistic]

_BY_NAME = {
    statistic.name: statistic
    for statistic in (
        BuiltIn("mean", moments.mean, takes_matrices=True),
        BuiltIn("sum", moments.total, takes_matrices=True),
        BuiltIn("var", moments.variance, limits=(0, math.inf), takes_matrices=True),
        BuiltIn("std", moments.deviation, limits=(0, math.inf), takes_matrices=True),
        BuiltIn("median", partial(OrderStatistic, proportion=0.5, is_trimmed=False)),
        BuiltIn("ratio", moments.ratio, 2, takes_matrices=True),
        BuiltIn("pearson", moments.correlation, 2, limits=(-1, 1), takes_matrices=True),
        BuiltIn("spearman", Spearman, 2, limits=(-1, 1), takes_ranks=True),
        ols(),
        LogisticStatistic("logistic", logistic),
        *map(MetricStatistic.of, registry.BY_NAME, registry.BY_NAME.values()),
        # It takes the place of the registry's entry, since its y has two columns.
        ConcordanceStatistic("c_index", ConcordanceTerm, 2, limits=(0, 1), takes_ranks=True),
    )
}
_NUMPYS = {id(getattr(np, name)): _BY_NAME[name] for name in ("mean", "sum", "var", "std", "median")}
_NUMPYS |= {
    id(getattr(np, f"nan{each.name}")): replace(each, name=f"nan{each.name}", skips_missing=True)
    for each in _NUMPYS.values()
}


def _look_up(statistic: object, options: CallOptions) -> Statistic:
    if isinstance(statistic, str):
        if statistic not in _BY_NAME:
            raise ValueError(f"statistic must be one of {', '.join(map(repr, _BY_NAME))}, got {statistic!r}")
        return _BY_NAME[statistic]
    if isinstance(statistic, MetricOptions) and with_options(statistic).for_survival:
        return _BY_NAME[statistic.name]
    if isinstance(statistic, MetricOptions):
        return MetricStatistic.of(statistic.name + statistic.suffix, with_options(statistic))
    if isinstance(statistic, Statistic):
        return statistic
    if not callable(statistic):
        raise TypeError(f"statistic must be a name, a function or a list of them, got {statistic!r}")
    if options.as_frame:
        return PythonStatistic(statistic, options)
    return _NUMPYS.get(id(statistic)) or _look_up_function(statistic, options)


def _look_up_function(function: Callable[..., object], options: CallOptions) -> Statistic:
    statistic = PythonStatistic(function, options)
    if not is_scikit_learns(getattr(function, "func", function)) or hasattr(function, "_score_func"):
        return statistic
    scorer = read_scorer(function)
    metric = scorer.built_in
    if metric is None:
        return statistic
    return MetricStatistic.of(scorer.name + metric.suffix, metric, fallback=statistic, scorer=scorer)


def look_up_all(statistic: Statistics, options: CallOptions | None = None) -> list[Statistic]:
    options = options or CallOptions()
    listed = statistic if isinstance(statistic, (list, tuple)) and statistic else [statistic]
    return [_look_up(each, options) for each in listed]
