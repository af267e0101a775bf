"""Which of a plan's outputs are points of curves: where they lie, and how near their intervals' ends may come."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..builtin.curve_terms import Calibration, Curve, wilson_end
from ..plan.plan import BootstrapPlan
from ..segments.each import EachSegment
from ..terms.term import Term
from .ends import End


def list_curves(term: Term) -> list[Curve | None]:
    """The term's curve, or that of each segment. The list is empty for any other statistic."""
    if isinstance(term, Curve):
        return [term]
    if not (isinstance(term, EachSegment) and isinstance(next(iter(term.parts.values())).terms[0], Curve)):
        return []
    found = {k: [own for own in part.terms if isinstance(own, Curve)] for k, part in term.parts.items()}
    n_series = len(next(iter(found.values())))
    return [
        found[k][series] if k in found else None for series in range(n_series) for k in range(term.shape[-1])
    ]


def _list_points(plan: BootstrapPlan) -> dict[int, tuple[Sequence[Curve], int]]:
    """For each output that is a point of a curve: the curve of each arm, and which point."""
    if plan.is_derived or not any(map(list_curves, plan.terms)):
        return {}
    points: dict[int, tuple[Sequence[Curve], int]] = {}
    first = 0
    for entry in plan.entries:
        n_outputs, n_segments = len(plan.estimates[entry[0]]), plan.shape[0] if plan.has_segment_axis else 1
        for k, curves in enumerate(zip(*map(list_curves, entry), strict=True)):
            if arms := [curve for curve in curves if curve and all(curves)]:
                (series, segment), n_points = divmod(k, n_segments), arms[0].width
                start = first + series * n_points * n_segments + segment
                points |= {start + point * n_segments: (arms, point) for point in range(n_points)}
        first += n_outputs
    return points


def has_curves(plan: BootstrapPlan) -> bool:
    """Whether all its outputs are points of curves."""
    return not plan.is_derived and bool(plan.entries) and all(list_curves(entry[0]) for entry in plan.entries)


def find_grid(plan: BootstrapPlan) -> Floats | None:
    if not has_curves(plan):
        return None
    grid = np.full(len(plan.estimate), np.nan)
    for k, (arms, point) in _list_points(plan).items():
        grid[k] = arms[0].grid[point]
    return plan.arrange(grid)


def find_wideners(plan: BootstrapPlan) -> dict[int, Callable[[End, float], End]]:
    """For each point that has replicates, what takes an end at a level no nearer than its rows allow."""
    wideners: dict[int, Callable[[End, float], End]] = {}
    for k, (arms, point) in _list_points(plan).items():
        if len(arms) > 1 and isinstance(arms[0], Calibration):
            raise ValueError(
                "calibration_curve gives each arm bins of its own, so their rates cannot be compared. "
                'Compare "brier" or "calibration_slope", or plot both curves'
            )
        if plan.contrast is not operator.truediv and math.isfinite(estimate := plan.estimate.item(k)):
            innermost = partial(arms[0].innermost_end, point)
            if len(arms) > 1:
                innermost = partial(_innermost_difference, estimate, min(arm.count_at(point) for arm in arms))
            wideners[k] = partial(_widened, innermost, plan.limits_of(k))
    return wideners


def _innermost_difference(estimate: float, n_rows: float, level: float) -> float:
    """The arms may disagree on a share of rows that is too small to have shown in so many."""
    return estimate + math.copysign(wilson_end(0, n_rows, max(level, 1 - level)), level - 0.5)


def _widened(
    innermost: Callable[[float], float], limits: tuple[float, float], found: End, level: float
) -> End:
    value, error = found
    end = min(max((min if level < 0.5 else max)(value, innermost(level)), limits[0]), limits[1])
    return (value, error) if end == value or math.isnan(value) else (end, 0.0)
