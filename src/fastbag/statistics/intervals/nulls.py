"""The value that a test takes for each output if it is given none, and any value that cannot be tested."""

import math
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..builtin.metrics import MetricStatistic
from ..builtin.statistic import BuiltIn
from ..data.layout import UNLIMITED
from ..plan.derived import OutputFunction
from ..plan.plan import Plan

N_PROBES = 32  # Replicates' deviations that are tried about a null, each in both directions.


class Nulls(NamedTuple):
    """For each output, with NaN for none."""

    values: Floats
    are_effects: bool  # Whether they are known to mean "no effect". A mean's 0 need not.
    extremes: Floats | None = None  # A function's least or greatest value, which no replicate reaches.


def find_nulls(plan: Plan) -> Nulls:
    layout, values = plan.layout, np.empty(math.prod(plan.layout.shape))
    if layout.contrast is not None:
        return Nulls(np.full(len(values), float(layout.contrast == "ratio")), True)
    are_effects = True
    for statistic, of_statistic in zip(plan.inputs.statistics, layout.by_statistic(values), strict=True):
        is_effect = statistic.limits == (-1, 1) or (
            isinstance(statistic, BuiltIn) and statistic.is_regression
        )
        is_free = statistic.limits == UNLIMITED and not isinstance(statistic, MetricStatistic)
        of_statistic[:] = 0 if is_effect or is_free else np.nan
        are_effects &= is_effect
    return Nulls(values, are_effects)


@np.errstate(all="ignore")
def pass_on_nulls(nulls: Nulls, function: OutputFunction, estimate: Floats, replicates: Floats) -> Nulls:
    """A function's null is its value at the source's nulls."""
    values = _evaluate(function, nulls.values[:, None])[:, 0]
    if np.isnan(nulls.values).any() and not function.is_elementwise:
        values[:] = np.nan
    # Outputs that have no null may still be equal.
    centre = np.where(np.isnan(nulls.values), estimate[np.isfinite(estimate)].mean(), nulls.values)[:, None]
    deviations = np.nan_to_num(replicates[:, :N_PROBES] - estimate[:, None], posinf=0, neginf=0)
    probed = _evaluate(function, centre + np.hstack([0 * centre, deviations, -deviations]))
    sides = np.sign(probed[:, 1:] - probed[:, :1])
    is_extreme = (abs(sides.sum(axis=1)) == abs(sides).sum(axis=1)) & (abs(sides).mean(axis=1) > 0.5)
    extremes = np.where(is_extreme, probed[:, 0], np.nan)
    return Nulls(np.where(values == extremes, np.nan, values), nulls.are_effects, extremes)


def _evaluate(function: OutputFunction, outputs: Floats) -> Floats:
    try:
        values = function(outputs)
    except Exception:  # It may be defined only near the estimate.
        return np.full((math.prod(function.layout.shape), outputs.shape[1]), np.nan)
    return np.where(np.isfinite(values), values, np.nan)
