"""The interval of a monotone function of an output, which is that function of the output's own ends.

The ends are kept as a table by level, so that a result needs neither the function nor its source again.
"""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..plan.derived import OutputFunction
from .contrasts import with_errors
from .ends import Rule, clip_level, find_student_quantiles

_SCORES = *np.arange(0.25, 1.5, 0.25), *np.arange(1.5, 4, 0.125), 4, 4.5, 5, 6
_TAILS = 0.1, 0.05, 0.025, 0.01, 0.005, clip_level(0), *(NormalDist().cdf(-z) for z in _SCORES)


class EndsByLevel(NamedTuple):
    """A row for each output, and a column for each of the rising `levels`."""

    levels: Floats
    ends: Floats
    errors: Floats


@np.errstate(all="ignore")
def transform_ends(
    function: OutputFunction, estimate: Floats, find_ends: Callable[[Floats], Floats], own_tail: float
) -> EndsByLevel | None:
    """None unless each of the function's outputs rises or falls with the source's output in the same place."""
    tails = np.sort([own_tail, *(tail for tail in _TAILS if abs(tail / own_tail - 1) > 1e-4)])
    tails = tails[tails < 0.5]
    levels = np.concatenate([tails, [0.5], 1 - tails[::-1]])
    found, middle = find_ends(levels[None]), len(tails)
    source, errors = found[:, ::2], found[:, 1::2]
    source[:, middle] = estimate
    shuffled = np.random.default_rng(0).integers(len(levels), size=(len(source), 16))
    try:
        ends, nudged = function(source), function(source + errors)
        of_shuffled = function(np.take_along_axis(source, shuffled, 1))
    except (ArithmeticError, ValueError):  # An end lies where the function is undefined.
        return None
    steps = np.diff(ends)
    is_falling = (steps < 0).any(axis=1)
    is_alone = np.allclose(of_shuffled, np.take_along_axis(ends, shuffled, 1), 1e-12, 0, equal_nan=True)
    if not is_alone or (is_falling & (steps > 0).any(axis=1)).any():
        return None
    errors = np.nan_to_num(abs(nudged - ends), posinf=0)
    ends[is_falling], errors[is_falling] = ends[is_falling, ::-1], errors[is_falling, ::-1]
    return EndsByLevel(
        levels, np.where(np.isnan(ends), np.where(levels < 0.5, -np.inf, np.inf), ends), errors
    )


def interpolate_ends(table: EndsByLevel) -> Rule:
    """Between two levels, an end is linear in the normal score."""
    ends, errors, scores = table.ends, table.errors, _find_scores(table.levels[None])[0]

    @np.errstate(all="ignore")
    def find_ends(levels: Floats) -> Floats:
        places = np.interp(_find_scores(levels), scores, np.arange(len(scores)))
        places = np.broadcast_to(places, (len(ends), levels.shape[1]))
        below, above = (np.take_along_axis(ends, f(places).astype(np.intp), 1) for f in (np.floor, np.ceil))
        between = np.where(np.isinf(below), below, below + places % 1 * (above - below))
        return with_errors(between, np.take_along_axis(errors, np.rint(places).astype(np.intp), 1))

    return find_ends


def _find_scores(levels: Floats) -> Floats:
    return find_student_quantiles(levels, np.full(len(levels), np.inf))
