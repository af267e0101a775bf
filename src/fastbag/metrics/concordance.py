"""Harrell's C: how well risk scores rank right-censored times."""

from dataclasses import dataclass

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s
from fastbag_kernels.statistics.rank_correlation import ConcordanceJob, RankedPairs, write_concordance

from .ranking import find_levels
from .scores import AtCounts, Score
from .targets import Targets


@dataclass(frozen=True, kw_only=True)
class Concordance(Score):
    """A pair counts if one row has an event and the other outlasts it, as a row censored at that time does."""

    for_classes: bool = False
    for_survival: bool = True

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        pairs = pair_rows(y, predicted, np.arange(len(y), dtype=np.int32), targets.weights)
        job = concordance_job(pairs, np.empty((1, len(y))), np.empty((1, 1)))

        def at_counts(counts: Array) -> float:
            job.tile[0] = counts
            write_concordance(job, 0, 1)
            return job.interim.item()

        return at_counts

    def _pair_at_random(self, targets: Targets, outputs: Floats) -> float:
        return 0.5


def pair_rows(outcomes: Array, risks: Floats, units: Int32s, weights: Floats) -> RankedPairs:
    """The rows from the latest, as `ConcordanceJob` takes them."""
    ends = 2 * find_levels(-outcomes["time"])[1] + outcomes["event"]
    order = ends.argsort(kind="stable")
    return RankedPairs(units[order], weights[order], ends[order], find_levels(risks)[1][order])


def concordance_job(pairs: RankedPairs, tile: Array, interim: Floats) -> ConcordanceJob:
    return ConcordanceJob(tile, pairs, np.empty(pairs.y_levels.max() + 1), interim)
