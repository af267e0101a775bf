"""Which outputs are points of curves, and how near to the estimate the ends of their intervals may come."""

import math
from collections.abc import Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..builtin.curve_terms import CalibrationCurve, Curve, CurvePoint, wilson_end
from ..plan.plan import Plan
from .ends import Rule


@np.errstate(all="ignore")
def list_points(plan: Plan) -> list[CurvePoint | None]:
    """For each output, the point that it is on the first arm's curve, with the fewest rows that any arm has there."""
    blocks = []
    for expression in plan.expressions:
        points: list[CurvePoint | None] = [None] * len(expression.estimate)
        for part, outputs, _ in expression.list_parts(keeps_small=True):
            arms = [term for term in part.terms if isinstance(term, Curve)]
            if len(arms) > 1 and isinstance(arms[0], CalibrationCurve):
                raise ValueError(
                    "calibration_curve gives each arm bins of its own, so their rates cannot be compared. "
                    'Compare "brier" or "calibration_slope", or plot both curves'
                )
            if arms:
                by_arm = zip(*(arm.list_points() for arm in arms), strict=True)
                points[outputs] = [each[0]._replace(n_rows=min(p.n_rows for p in each)) for each in by_arm]
        blocks.append(np.fromiter(points, object))
    return plan.layout.join(blocks).tolist()


def widen_rule(
    rule: Rule, points: Sequence[CurvePoint | None], estimates: Floats, is_difference: bool
) -> Rule:
    """The same rule, with no end of a point nearer than its rows allow."""
    lowest = -1.0 if is_difference else 0.0

    def find_ends(levels: Floats) -> Floats:
        ends = rule(levels)
        by_output = np.broadcast_to(levels, (len(ends), levels.shape[1])).tolist()
        for k, (point, estimate, found) in enumerate(
            zip(points, estimates.tolist(), ends.tolist(), strict=True)
        ):
            if point is None or not math.isfinite(estimate):
                continue
            for j, level in enumerate(by_output[k]):
                innermost = (
                    _innermost_difference(point, estimate, level)
                    if is_difference
                    else point.innermost_end(level)
                )
                end = min(found[2 * j], innermost) if level < 0.5 else max(found[2 * j], innermost)
                end = min(max(end, lowest), 1.0)
                if end != found[2 * j] and not math.isnan(found[2 * j]):
                    ends[k, 2 * j], ends[k, 2 * j + 1] = end, 0.0
        return ends

    return find_ends


def _innermost_difference(point: CurvePoint, estimate: float, level: float) -> float:
    """The arms may disagree on a share of rows that is too small to have shown in so many."""
    return estimate + math.copysign(wilson_end(0, point.n_rows, max(level, 1 - level)), level - 0.5)
