"""Spearman's correlation and Harrell's C at any counts, from rows that were sorted once.

A column's distinct values are its levels. The weight at each level gives the midranks, so a resample needs no sort.
"""

import math
from typing import NamedTuple

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, uint64
from ..sampling.sampler import clear


class RankedPairs(NamedTuple):
    """The rows, in rising order of x."""

    units: Int32s
    weights: Floats
    x_levels: Int32s
    y_levels: Int32s


class SpearmanJob(NamedTuple):
    tile: Array
    pairs: RankedPairs
    drawn: Floats  # Scratch, for each row.
    x_ranks: Floats  # Scratch, for each level.
    y_ranks: Floats
    interim: Floats


@subroutine
def _centre_ranks(levels: Floats, total: float) -> float:
    """Replace each level's weight by its midrank less the mean rank. Returns their weighted sum of squares."""
    below, squares = -total / 2, 0.0
    for level in range(len(levels)):
        weight = levels[level]
        levels[level] = rank = below + weight / 2
        below, squares = below + weight, squares + weight * rank * rank
    return squares


@kernel
def write_spearman(job: SpearmanJob, start: int, stop: int) -> None:
    units, weights, x_levels, y_levels = job.pairs
    drawn, x_ranks, y_ranks = job.drawn, job.x_ranks, job.y_ranks
    for item in range(start, stop):
        counts, total, products = job.tile[item - start], 0.0, 0.0
        clear(x_ranks)
        clear(y_ranks)
        for row in range(len(units)):
            drawn[row] = weight = counts[uint64(units[row])] * weights[row]
            x_ranks[uint64(x_levels[row])] += weight
            y_ranks[uint64(y_levels[row])] += weight
            total += weight
        # A lone level's weight was added up in the same order as the total, so its rank is exactly 0.
        spread = math.sqrt(_centre_ranks(x_ranks, total)) * math.sqrt(_centre_ranks(y_ranks, total))
        for row in range(len(units)):
            products += drawn[row] * x_ranks[uint64(x_levels[row])] * y_ranks[uint64(y_levels[row])]
        job.interim[0, item % job.interim.shape[1]] = products / spread


@subroutine
def _weight_below(tree: Floats, level: int) -> float:
    total = 0.0
    while level > 0:
        total += tree[level - 1]
        level &= level - 1
    return total


@subroutine
def _enter(tree: Floats, level: int, weight: float) -> None:
    while level < len(tree):
        tree[level] += weight
        level |= level + 1


@kernel
def add_concordance(out: Floats, x_levels: Int32s, y_levels: Int32s, weights: Floats, tree: Floats) -> None:
    """Add, for each row, the weight of the rows of earlier x that lie below it in y, less that of those above.

    Rows with equal x are neighbours. `tree` is zeros, one for each level of y, and becomes a Fenwick tree.
    """
    n_entered, total = 0, 0.0
    for row in range(len(out)):
        while x_levels[n_entered] != x_levels[row]:
            _enter(tree, y_levels[n_entered] + 0, weights[n_entered])
            n_entered, total = n_entered + 1, total + weights[n_entered]
        out[row] += _weight_below(tree, y_levels[row] + 0) + _weight_below(tree, y_levels[row] + 1) - total


class ConcordanceJob(NamedTuple):
    tile: Array
    pairs: RankedPairs  # x runs from the latest time, and is odd for an event. y is the risk.
    tree: Floats  # Scratch, for each level of y.
    interim: Floats


@kernel
def write_concordance(job: ConcordanceJob, start: int, stop: int) -> None:
    """Of the pairs of an event and a later row, the share in which the event has more risk. Ties are half."""
    units, weights, x_levels, y_levels = job.pairs
    for item in range(start, stop):
        counts, n_entered, entered, right, total = job.tile[item - start], 0, 0.0, 0.0, 0.0
        clear(job.tree)
        for row in range(len(units)):
            weight = counts[uint64(units[row])] * weights[row] * (x_levels[row] & 1)
            if weight > 0:
                while x_levels[n_entered] != x_levels[row]:
                    other = counts[uint64(units[n_entered])] * weights[n_entered]
                    if other > 0:
                        _enter(job.tree, y_levels[n_entered] + 0, other)
                    n_entered, entered = n_entered + 1, entered + other
                level = y_levels[row] + 0
                right += weight * (_weight_below(job.tree, level) + _weight_below(job.tree, level + 1)) / 2
                total += weight * entered
        job.interim[0, item % job.interim.shape[1]] = min(right, total) / total
