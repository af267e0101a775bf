"""Empirical Bayes for ratios: the jackknife's variance at a row, over the variance of the members there.

With few members, Monte Carlo noise swamps one row's ratio. But the true ratio differs little from row to row, so
each is shrunk towards a pooled one. The constants come from `simulations/calibration.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

ROW_SPREAD = 0.3  # The standard deviation of the true ratios of rows, as a share of their mean.
DEEP_RATIO = 0.08  # Typical of a deep forest.
PRIOR_SPREAD = 0.85  # Of the pooled ratio's logarithm.
UNKNOWN_LIKENESS = 0.1
N_POINTS, REACH = 256, 5.0  # Of the quadrature, and its reach in standard deviations.
N_SHIFTS = 4
MOST_BORROWED = 0.5
SKEW_ALLOWANCE = 1.1  # A share's errors are skewed, so at their true size 1.96 of them cover only about 91%.


class Pooled(NamedTuple):
    ratio: float
    doubt: float  # The noise in the rows' mean ratio, over the size that the prior expects of it.
    spreads: Floats  # For each output, the members' standard deviation at a typical row.
    likeness: float


def likeness(deviations: Floats) -> float:
    """The mean squared correlation, over members, of two columns. Each has mean 0 and variance 1."""
    n_members, n_columns = deviations.shape
    if n_columns < 2:
        return UNKNOWN_LIKENESS
    rng = np.random.default_rng(0)
    order = rng.permutation(n_columns)
    shuffled, shifts = deviations[:, order], range(1, min(N_SHIFTS + 1, n_columns))
    products = [(shuffled * np.roll(shuffled, shift, axis=1)).sum(axis=0) for shift in shifts]
    return max(float(np.mean(np.square(products))) / (n_members - 1) ** 2 - 1 / (n_members - 1), 0.0)


def pool(ratios: Floats, spreads: Floats, alike: float, noise: float, ceiling: float) -> Pooled:
    """From ratios and spreads by row and output. Each ratio has that `noise`, and the rows that `likeness`.

    The pooled ratio is a posterior mean, under a log-normal prior. A smooth learner, whose members err alike at
    all rows, has a ratio near 1.
    """
    largest = np.maximum(spreads.max(axis=0), 2.0**-1000)
    typical = largest * np.sqrt(((spreads / largest) ** 2).mean(axis=0))
    if not (n_rows := np.count_nonzero(spreads.any(axis=1))):
        return Pooled(min(ceiling, 1.0), 0.0, typical, alike)
    mean, noise = float(ratios[spreads > 0].mean()), noise * math.sqrt(alike + (1 - alike) / n_rows)
    centre = max(math.sqrt(alike), DEEP_RATIO) * min(ceiling, 1.0)
    high = min(max(mean, 0.0) + REACH * noise, ceiling)
    grid = np.linspace(min(max(mean - REACH * noise, 0.0), high), high, 2 * N_POINTS + 1)[1::2]
    logs = -0.5 * (((grid - mean) / noise) ** 2 + (np.log(grid / centre) / PRIOR_SPREAD) ** 2) - np.log(grid)
    return Pooled(float(np.average(grid, weights=np.exp(logs - logs.max()))), noise / centre, typical, alike)


def shrink(ratios: Floats, pooled: float, noise: float, ceiling: float) -> Floats:
    """Each ratio keeps the share of its distance from the pooled one that is not noise."""
    trust = 1 / (1 + (noise / (ROW_SPREAD * pooled)) ** 2)
    return np.clip(pooled + trust * (ratios - pooled), (1 - trust) * pooled / 2, ceiling)


def raise_spreads(spreads: Floats, pooled: Pooled, are_shares: bool) -> Floats:
    """Move spreads that are below the typical one towards it, as far as the ratio says that few rows decide them.

    Trees agree wherever those few rows happen to, and a class's share then has no spread at all. A regression's
    spread can truly differ by orders of magnitude, so it is raised only a little.
    """
    share = min(pooled.ratio, MOST_BORROWED)
    raised = np.maximum(np.hypot(math.sqrt(1 - share) * spreads, math.sqrt(share) * pooled.spreads), spreads)
    return SKEW_ALLOWANCE * raised if are_shares else np.minimum(raised, (1 + share) * spreads)
