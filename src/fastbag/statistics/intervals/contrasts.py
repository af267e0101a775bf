"""The interval of a difference or a ratio, from what is known of each arm."""

from collections.abc import Callable, Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from .ends import Rule

# From levels, with a row for each output, to the ends of one arm's intervals.
ArmRule = Callable[[Floats], Floats]


@np.errstate(all="ignore")
def solve_fieller(sides: Floats, reach: Floats, lean: Floats, reach_of_b: Floats) -> Floats:
    """The change in the ratio r = a / b at which a - r b is just as far from 0 as its interval reaches.

    At the estimate, and in units of b, that interval reaches as far as `reach`, and b's own as far as `reach_of_b`.
    `lean` is the second times their correlation. For a difference, both of those are 0. An end with no such ratio
    is open (Fieller 1954).
    """
    divisor = sides * lean + np.sqrt(lean * lean + 1 - reach_of_b * reach_of_b)
    return np.where(reach == 0, 0, sides * np.where(divisor > 0, reach / divisor, np.inf))


def combine_arms(
    arms: Sequence[ArmRule], estimates: Floats, correlation: Floats, contrast: str | None
) -> Rule:
    """Each arm adds the variance that its own end implies (Newcombe 1998; Donner and Zou 2012).

    `estimates` has a row for each arm. The ends have no Monte Carlo error.
    """
    a, b, correlation = estimates[0, :, None], estimates[-1, :, None], correlation[:, None]

    def find_contrast(levels: Floats) -> Floats:
        sides = np.sign(levels - 0.5)
        if contrast == "difference":
            return a - b + sides * _add(abs(arms[0](levels) - a), abs(arms[1](1 - levels) - b), correlation)
        of_a = abs(arms[0](np.where(b > 0, levels, 1 - levels)) - a) / abs(b)
        of_b = abs(arms[1](np.where(a < 0, levels, 1 - levels)) - b) / abs(b)
        ratio = a / b
        reach = _add(of_a, ratio * of_b, correlation)
        lean = (correlation * of_a - ratio * of_b) * of_b / reach
        # A denominator with no bound brings the ratio to 0, and no further unless the numerator changes its sign.
        is_zero = np.isinf(of_b) & (sides * ratio < 0) & (of_a <= abs(ratio))
        return np.where(is_zero, 0, ratio + solve_fieller(sides, reach, lean, of_b))

    @np.errstate(all="ignore")
    def find_ends(levels: Floats) -> Floats:
        levels = np.broadcast_to(levels, (len(a), levels.shape[1]))
        return with_errors(find_contrast(levels) if contrast else arms[0](levels), 0.0)

    return find_ends


def _add(one: Floats, other: Floats, correlation: Floats) -> Floats:
    """The standard deviation of a difference. Open ends have no correlation."""
    correlated = np.sqrt(np.maximum(one * one + other * other - 2 * correlation * one * other, 0))
    return np.where(correlation == 0, np.hypot(one, other), correlated)


def with_errors(ends: Floats, errors: Array | float) -> Floats:
    """As a `Rule` gives them."""
    both = np.empty((len(ends), 2 * ends.shape[1]))
    both[:, ::2], both[:, 1::2] = ends, errors
    return both
