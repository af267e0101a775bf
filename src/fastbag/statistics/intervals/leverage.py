"""Student's interval for a coefficient that rests on few rows or groups, however many the data has.

A fit bends toward the units of high leverage, so their residuals hide their errors, and so do the resamples. The
jackknife's standard error, HC3 or CR3, makes up for that. As in Hansen (2025), it is scaled to have no bias if the
errors are independent and of equal variance, and has Satterthwaite's degrees of freedom under that model.

That model fails if the residuals are skewed, because a sample that lacks large ones has a low estimate and a small
error at once. The degrees of freedom then come from the residuals, an end is moved by Johnson's (1978) term for
skewness, and the error is no less than the classical one (Angrist and Pischke 2009).
"""

from collections.abc import Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..builtin.equations import Equations, NormalEquations
from ..builtin.least_squares import LeastSquares
from ..builtin.logistic import LogisticTerm
from ..plan.expression import Expression
from ..plan.plan import Plan
from ..segments.each import EachSegment
from ..segments.fits import SegmentFits
from ..terms.term import Term
from .contrasts import with_errors
from .corrections import COCHRANS_COUNT
from .ends import Rule, find_student_quantiles

N_FIGURES = 3
_NONLINEAR = 1e-7  # The share of its change by which a linear function may miss.


@np.errstate(all="ignore")
def find_fit_errors(plan: Plan, is_derived: bool, fewest: float) -> Floats:
    """A row for each output, with its standard error, its degrees of freedom, and the skewness to allow for.

    They are NaN unless it is a linear function of coefficients, and rests on under `fewest` units of some fit.
    """
    blocks, is_function = [], is_derived or plan.layout.contrast == "ratio"
    for expression in plan.expressions:
        terms, n_segments = expression.terms, plan.layout.n_segments
        block = np.full((len(expression.estimate) // n_segments, n_segments, N_FIGURES), np.nan)
        blocks.append(block.reshape(-1, N_FIGURES))
        if is_function and plan.resampling.is_by_segment:
            continue
        for segment, found in enumerate(zip(*map(_list_equations, terms), strict=True)):
            fits = [each for each in found if each is not None]
            if len(fits) < len(terms):
                continue
            if is_function:
                fits = _follow_function(expression, fits)
            elif plan.layout.contrast:
                fits[1] = fits[1]._replace(contrasts=-fits[1].contrasts)
            block[:, segment] = _combine(fits, len(plan.samples) == 1, fewest)
    return np.where(np.isfinite(plan.estimate)[:, None], plan.layout.join(blocks), np.nan)


def _list_equations(term: Term) -> Sequence[Equations | None]:
    """Those of each segment."""
    if isinstance(term, LeastSquares | LogisticTerm):
        return [term.as_equations()]
    if isinstance(term, SegmentFits):
        return [None if is_small else term.as_equations(k) for k, is_small in enumerate(term.is_too_small)]
    assert isinstance(term, EachSegment)
    parts = [None if is_small else term.parts.get(k) for k, is_small in enumerate(term.is_too_small)]
    return [part and _list_equations(part.terms[0])[0] for part in parts]


def _follow_function(expression: Expression, fits: Sequence[Equations]) -> list[Equations]:
    """With the contrasts of the expression's outputs, which are NaN for those that are not linear."""
    estimates, unmoved = [each[:, None] for each in expression.estimates], expression.estimate[:, None]
    contrasts = [np.nan_to_num(fit.contrasts) for fit in fits]
    slopes, moves = [], []
    try:
        for k, estimate in enumerate(expression.estimates):
            steps = np.nan_to_num(estimate + np.copysign(abs(contrasts[k]).sum(axis=1), estimate), nan=1)
            nudged = [*estimates[:k], estimates[k] + np.diag(steps), *estimates[k + 1 :]]
            slopes.append((expression.combine(nudged) - unmoved) / steps)
            moves.append(steps * np.sin(np.arange(len(steps)) + k + 1) ** 2)  # In no special direction.
        moved = expression.combine(
            [each + move[:, None] for each, move in zip(estimates, moves, strict=True)]
        )
    except (ArithmeticError, ValueError):  # No linear function fails.
        return []
    parts = np.hstack(slopes) * np.concatenate(moves)
    is_linear = abs((moved - unmoved)[:, 0] - parts.sum(axis=1)) <= _NONLINEAR * abs(parts).sum(axis=1)
    return [
        fit._replace(
            contrasts=np.where(is_linear[:, None], slope @ of_fit, np.nan),
            rests_on_one_unit=(slope != 0) @ fit.rests_on_one_unit,
        )
        for fit, slope, of_fit in zip(fits, slopes, contrasts, strict=True)
    ]


def _combine(equations: Sequence[Equations], share_units: bool, fewest: float) -> Floats | float:
    """The figures for the sums of several fits' outputs. Independent fits are pooled by Welch's rule."""
    fits = list(map(NormalEquations, equations))
    is_wanted = np.any([fit.count_effective_units() < fewest for fit in fits], axis=0)
    if not is_wanted.any():
        return np.nan
    changes, degrees = zip(*(fit.leave_units_out(is_wanted) for fit in fits), strict=True)
    if share_units:
        changes, degrees = (sum(changes),), (np.min(degrees, axis=0),)
    errors = np.array([np.hypot.reduce(each, initial=0) for each in changes])
    total = np.hypot.reduce(errors)
    pooled_degrees = np.fmax(1 / ((errors / total) ** 4 / degrees).sum(axis=0), 1)
    figures = np.column_stack([total, pooled_degrees, np.zeros(len(total))])
    deviations, skewnesses = zip(*(fit.describe_residuals() for fit in fits), strict=True)
    is_skewed = (total > 0) & (total < np.inf) & _is_skewed(equations, skewnesses, pooled_degrees)
    if is_skewed.any():
        shares = np.concatenate(changes) / total
        roots = np.sqrt(np.concatenate([each.copies for each in equations[: len(changes)]]))[:, None]
        n_effective = 1 / np.square(shares * shares / roots).sum(axis=0)
        if len(changes) == len(fits) and all(each.are_rows for each in equations):
            classical = [fit.sizes[is_wanted] * each for fit, each in zip(fits, deviations, strict=True)]
            total = np.fmax(total, np.hypot.reduce(np.nan_to_num(classical)))
        widened = total, np.fmin(pooled_degrees, n_effective), (shares * shares * shares / roots).sum(axis=0)
        figures[is_skewed] = np.column_stack(widened)[is_skewed]
    of_all = np.full((len(is_wanted), N_FIGURES), np.nan)
    of_all[is_wanted] = figures
    return of_all


def _is_skewed(equations: Sequence[Equations], skewnesses: Sequence[float], degrees: Floats) -> Array:
    """By Cochran's rule, for the residuals of some fit whose skewness is over twice its error on normal data."""
    pairs = zip(equations, np.square(skewnesses), strict=True)
    largest = max((square for fit, square in pairs if square > 4 * 6 / fit.copies.sum()), default=0)
    return COCHRANS_COUNT * largest > degrees


def make_jackknife_rule(estimate: Floats, fit_errors: Floats) -> Rule:
    skewness = fit_errors[:, 2:]  # It has no column in older pickles.

    @np.errstate(invalid="ignore")
    def find_ends(levels: Floats) -> Floats:
        t = find_student_quantiles(levels, np.fmax(fit_errors[:, 1], 1))
        if (np.abs(skewness) > 0).any():
            z = find_student_quantiles(levels, np.full(len(t), np.inf))
            t += np.where(skewness * z > 0, skewness * (2 * z * z + 1) / 6, 0)
        return with_errors(estimate[:, None] + np.where(t == 0, 0, t * fit_errors[:, :1]), 0.0)

    return find_ends
