"""Sorts rows once, so that the kernels can score their ranking at any counts."""

import math
from functools import partial

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints
from fastbag_kernels.drivers.stages import RankingJob
from fastbag_kernels.statistics.ranking import RankedClass, Ranking

from ..parallel.launch import count_callers, interruptibly, launch_calls

SORT_NS = 50
FEWEST_IN_PART, SAMPLED_FOR_PART = 2**14, 256


def sort_rows(values: Floats, n_jobs: int | None = 1) -> tuple[Ints, Floats]:
    """The order of the rows, which is the same on every machine, and their values in that order."""
    sort = _sort if len(values) < 2 * FEWEST_IN_PART else partial(_sort_in_parts, n_jobs=n_jobs)
    return interruptibly(partial(sort, values), 2 * SORT_NS * len(values))


def _sort(values: Floats) -> tuple[Ints, Floats]:
    order = values.argsort()
    ordered = values[order]
    if np.count_nonzero(ordered[1:] == ordered[:-1]):  # The faster sort leaves ties in any order.
        order = values.argsort(kind="stable")
        ordered = values[order]
    return order, ordered


def _sort_in_parts(values: Floats, n_jobs: int | None) -> tuple[Ints, Floats]:
    """Each thread picks out the values between two cuts, and sorts them."""
    n_parts = count_callers(n_jobs, len(values) // FEWEST_IN_PART, SORT_NS * FEWEST_IN_PART)
    if n_parts == 1:
        return _sort(values)
    sample = np.sort(values[:: len(values) // (SAMPLED_FOR_PART * n_parts)])
    sample = sample[sample == sample]
    cuts = sample[np.arange(1, n_parts) * len(sample) // n_parts] if len(sample) else sample
    order, ordered = np.empty(len(values), np.int64), np.empty_like(values)

    def sort_part(part: int) -> None:
        is_below = values < cuts[part - 1] if part else np.zeros(len(values), bool)
        rows = np.flatnonzero(~is_below & (values < cuts[part]) if part < len(cuts) else ~is_below)
        first = np.count_nonzero(is_below)
        within, ordered[first : first + len(rows)] = _sort(values[rows])
        order[first : first + len(rows)] = rows[within]

    launch_calls(sort_part, range(len(cuts) + 1), SORT_NS * len(values) / n_parts, n_jobs)
    return order, ordered


def find_levels(values: Floats, n_jobs: int | None = 1) -> tuple[Ints, Int32s]:
    """The order of the rows, and the position of each one's value among the distinct ones."""
    order, ordered = sort_rows(values, n_jobs)
    levels = np.empty(len(values), np.int32)
    levels[order] = np.append(0, (ordered[1:] != ordered[:-1]).cumsum())
    return order, levels


def rank_rows(
    is_positive: Array, scores: Floats, unit_of_row: Int32s, weight: Floats | None, n_jobs: int | None = 1
) -> Ranking:
    """`unit_of_row` says which of the counts each row takes."""
    if weight is not None:  # A power of two keeps products in range, and rounds nothing.
        weight = weight / math.ldexp(0.5, math.frexp(weight.max())[1])
    classes, keys = [], []
    for rows in is_positive.nonzero()[0], (~is_positive).nonzero()[0]:
        order, ordered = sort_rows(-scores[rows], n_jobs)
        ranked = rows[order]
        weights = np.ones(len(rows)) if weight is None else weight[ranked]
        classes.append(RankedClass(unit_of_row[ranked], weights))
        keys.append(ordered)
    return Ranking(
        classes[0],
        classes[1],
        keys[1].searchsorted(keys[0], "left").astype(np.int32),
        keys[1].searchsorted(keys[0], "right").astype(np.int32),
        keys[0].searchsorted(keys[0], "right").astype(np.int32),
    )


def ranking_job(ranking: Ranking, is_precision: bool, tile: Array, interim: Floats) -> RankingJob:
    """The job that writes the AUC, or average precision, of each row of counts in `tile` to `interim`."""
    false = np.empty(len(ranking.negatives.units) + 1)
    true = np.empty(len(ranking.positives.units) + 1 if is_precision else 0)
    return RankingJob(tile, ranking, false, true, interim)
