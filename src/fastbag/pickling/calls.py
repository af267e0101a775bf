"""A call of `bootstrap` or `compare` as plain values, from which a result can run its statistic again."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ..inputs.labels import levels_of, with_levels, without_levels
from ..metrics.choosing import metric
from ..sampling.schemes import Scheme
from ..statistics.builtin.curves import calibration_curve, precision_recall_curve, roc_curve
from ..statistics.builtin.lookup import OneStatistic, look_up_all
from ..statistics.builtin.order import quantile, trimmed_mean
from ..statistics.builtin.regression import ols
from ..statistics.builtin.statistic import BuiltIn, Recipe
from ..statistics.data.columns import DataColumn
from ..statistics.data.layout import Axis
from ..statistics.data.samples import Sample
from ..statistics.plan.plan import PlanInputs
from ..statistics.prepare import Data, prepare

MAKERS: dict[str, Callable[..., OneStatistic]] = {
    maker.__name__: maker
    for maker in (quantile, trimmed_mean, metric, ols, roc_curve, precision_recall_curve, calibration_curve)
}


class CallColumn(NamedTuple):
    name: str
    values: Array  # With the rows along the last axis.
    series_names: Sequence[Hashable] | None = None
    library: str | None = None
    levels: Sequence[Hashable] | None = None  # If the values are labels of an ordered type.


class Call(NamedTuple):
    statistics: list[Recipe]
    is_list: bool
    columns: list[list[CallColumn]]  # Of each sample.
    by_row: list[dict[str, Any]]  # Each sample's keywords, or None. `by` holds positions among `segments`.
    arm_sizes: list[int]  # The columns in each arm.
    segments: Axis | None
    contrast: str | None
    scheme: Scheme
    seed: int
    nan_policy: str


def describe_call(inputs: PlanInputs) -> Call:
    samples, first_arm = inputs.samples, [column for _, column in inputs.arms[0]]
    recipes = []
    for statistic in inputs.statistics:
        assert isinstance(statistic, BuiltIn)
        name, options = statistic.recipe or (statistic.name, {})
        positive = statistic.name_positive(first_arm)  # Stored, in case the default should change.
        recipes.append(
            (name, options | {"pos_label": positive} if positive is not None and options else options)
        )
    return Call(
        statistics=recipes,
        is_list=inputs.is_list,
        columns=[[_describe_column(column) for column in sample.columns] for sample in samples],
        by_row=[_list_keywords(sample) for sample in samples],
        arm_sizes=[len(arm) for arm in inputs.arms],
        segments=inputs.segments,
        contrast=inputs.contrast,
        scheme=inputs.scheme,
        seed=samples[0].design.seed,
        nan_policy="propagate" if all(sample.missing is None for sample in samples) else "omit",
    )


def _describe_column(column: DataColumn) -> CallColumn:
    levels = levels_of(column.values)
    values = column.values if levels is None else without_levels(column.values)
    return CallColumn(column.name, values, column.series_names, column.library, levels)


def _list_keywords(sample: Sample) -> dict[str, Any]:
    return {
        "groups": sample.design.groups,
        "strata": sample.design.strata,
        "counts": sample.design.given,
        "frequency": sample.units.frequency,
        "sample_weight": sample.sample_weight,
        "by": sample.segment_of_row,
    }


def read_call(call: Call) -> PlanInputs | None:
    """None if this release refuses the call. The result then opens, as one of a user's function does."""
    columns = [
        [DataColumn(c.name, with_levels(c.values, c.levels), None, c.series_names, c.library) for c in paired]
        for paired in call.columns
    ]
    by_row = [{name: value for name, value in given.items() if value is not None} for given in call.by_row]
    try:
        statistics = look_up_all([_make_statistic(*recipe) for recipe in call.statistics])
        data = Data(statistics, call.is_list, columns, by_row, call.arm_sizes, call.segments)
        return prepare(data, call.contrast, call.scheme, call.seed, call.nan_policy)
    except (TypeError, ValueError):
        return None


def _make_statistic(name: str, options: dict[str, Any]) -> OneStatistic:
    if name in MAKERS:
        return MAKERS[name](**options)
    return getattr(np, name) if name.startswith("nan") else name
