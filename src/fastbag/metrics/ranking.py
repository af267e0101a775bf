"""Sorts rows once, so that the kernels can score their ranking at any counts."""

import math

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints
from fastbag_kernels.drivers.stages import RankingJob
from fastbag_kernels.statistics.ranking import RankedClass, Ranking

from ..parallel.launch import interruptibly


def sort_rows(values: Floats) -> tuple[Ints, Floats]:
    """The order of the rows, which is the same on every machine, and their values in that order."""
    order = interruptibly(values.argsort, 50 * len(values))
    ordered = values[order]
    if np.count_nonzero(ordered[1:] == ordered[:-1]):  # The faster sort leaves ties in any order.
        order = interruptibly(lambda: values.argsort(kind="stable"), 100 * len(values))
    return order, ordered


def rank_rows(is_positive: Array, scores: Floats, unit_of_row: Int32s, weight: Floats | None) -> Ranking:
    """`unit_of_row` says which of the counts each row takes."""
    if weight is not None:  # A power of two keeps products in range, and rounds nothing.
        weight = weight / math.ldexp(0.5, math.frexp(weight.max())[1])
    classes, keys = [], []
    for rows in np.flatnonzero(is_positive), np.flatnonzero(~is_positive):
        order, ordered = sort_rows(-scores[rows])
        weights = np.ones(len(rows)) if weight is None else weight[rows[order]]
        classes.append(RankedClass(unit_of_row[rows[order]], weights))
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
