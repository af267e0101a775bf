"""Harrell's C: how well risk scores rank right-censored times."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s
from fastbag_kernels.statistics.rank_correlation import ConcordanceJob, RankedPairs, write_concordance

from ..parallel.launch import launch_calls
from .ranking import SORT_NS, find_levels
from .scores import AtCounts, Score
from .targets import Targets


@dataclass(frozen=True, kw_only=True)
class Concordance(Score):
    """A pair counts if one row has an event and the other outlasts it, as a row censored at that time does."""

    for_classes: bool = False
    for_survival: bool = True

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        pairs = pair_rows(y, predicted, np.arange(len(y), dtype=np.int32), targets.weights)
        return partial(_score_at, pairs)

    def _pair_at_random(self, targets: Targets, outputs: Floats) -> float:
        return 0.5


def pair_rows(outcomes: Array, risks: Floats, units: Int32s, weights: Floats) -> RankedPairs:
    """The rows from the latest, as `ConcordanceJob` takes them."""
    ends = 2 * find_levels(-outcomes["time"])[1] + outcomes["event"]
    order = ends.argsort(kind="stable")
    return RankedPairs(units[order], weights[order], ends[order], find_levels(risks)[1][order])


def concordance_job(pairs: RankedPairs, tile: Array, interim: Floats) -> ConcordanceJob:
    return ConcordanceJob(tile, pairs, np.empty(pairs.y_levels.max() + 1), interim)


def _score_at(pairs: RankedPairs, counts: Array) -> float:
    job = concordance_job(pairs, counts.astype(float)[None], np.empty((1, 1)))
    write_concordance(job, 0, 1)
    return job.interim.item()


def score_each(outcomes: Array, weights: Floats, risks: Floats, counts: Array, n_jobs: int | None) -> Floats:
    """C for each row of `risks`, at that row of `counts`. The times are sorted only once."""
    pairs, scores = (
        pair_rows(outcomes, risks[0], np.arange(len(outcomes), dtype=np.int32), weights),
        np.empty(len(risks)),
    )

    def score(k: int) -> None:
        levels = np.unique(risks[k, pairs.units], return_inverse=True)[1]
        scores[k] = _score_at(pairs._replace(y_levels=levels.astype(np.int32)), counts[k])

    launch_calls(score, range(len(risks)), 2 * SORT_NS * len(outcomes), n_jobs)
    return scores
