"""Tests that invert an interval, and the levels at which many intervals hold together.

Both work on any rule for the ends, so they keep each method's corrections.
"""

from collections.abc import Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics.intervals import write_levels

from .ends import Rule, clip_level

FURTHEST_SCORE = 8.0  # The normal quantile of about the smallest tail that 1 - tail can hold.
N_HALVINGS = 40


def find_tails(rule: Rule, nulls: Floats, signs: Sequence[float]) -> Floats:
    """The largest chance that each output's ends can leave beyond themselves, and still admit its null value.

    `signs` has 1 for a lower end, and -1 for an upper one.
    """
    shape, sides = (len(nulls), len(signs)), np.array(signs)
    bounds, scores, levels = sides * nulls[:, None], np.full(shape, FURTHEST_SCORE), np.empty(shape)
    write_levels(levels, scores, sides, 0.0)
    is_always = sides * rule(levels)[:, ::2] <= bounds
    for halving in range(N_HALVINGS):
        step = FURTHEST_SCORE / 2**halving
        write_levels(levels, scores, sides, step)
        np.subtract(scores, step, out=scores, where=~(sides * rule(levels)[:, ::2] <= bounds))
    write_levels(levels, scores, np.abs(sides), 0.0)
    return np.where(is_always, 1.0, levels).min(axis=1)


class JointLevels:
    """For each tail that single intervals may leave, the chance that any of them misses.

    That is the share of resamples in which some output is at least so extreme among its own replicates (Mandel
    and Betensky 2008). Ranks weigh all outputs alike, whatever their scale or skewness.
    """

    def __init__(
        self, values: Floats, has_lower: bool, has_upper: bool, is_exact: Array | bool = False
    ) -> None:
        """An output that `is_exact` may miss even where its replicates are tied, so it breaks their ties at random."""
        n_resamples, n_sides = values.shape[1], has_lower + has_upper
        ranks, n_varying = np.full(n_resamples, float(n_resamples)), 0
        for k, (replicates, breaks_ties) in enumerate(
            zip(values, np.broadcast_to(is_exact, len(values)), strict=True)
        ):
            order = replicates.argsort()[: np.count_nonzero(replicates == replicates)]
            ranked = replicates[order]
            if breaks_ties:
                order = order[np.lexsort([np.random.default_rng(k).random(len(order)), ranked])]
                ranked = np.arange(len(order), dtype=float)
            if len(order) and ranked[0] < ranked[-1]:
                below = ranked.searchsorted(ranked, "right") if has_lower else len(order)
                above = len(order) - ranked.searchsorted(ranked, "left") if has_upper else len(order)
                ranks[order] = np.minimum(ranks[order], np.minimum(below, above) * (n_resamples / len(order)))
                n_varying += 1
        self.n_varying, self.n_sides = max(n_varying, 1), n_sides
        self.tails = np.arange(n_resamples + 1) / n_resamples
        shares = np.bincount(np.rint(ranks).astype(np.intp), minlength=n_resamples + 1).cumsum() / n_resamples
        alone = n_sides * self.tails
        self.misses = np.maximum(shares, alone) if n_varying > 1 else alone

    def tail_for(self, miss: float) -> float:
        return clip_level(float(np.interp(miss, self.misses, self.tails)))

    def miss_at(self, tails: Floats) -> Floats:
        return np.interp(tails, self.tails, self.misses)

    def share_tail(self, n_outputs: int, tails: Floats) -> Floats:
        """What so many outputs may leave on each side between them, where each single interval leaves `tails`."""
        return self.miss_at(tails) * min(n_outputs / self.n_varying, 1) / self.n_sides
