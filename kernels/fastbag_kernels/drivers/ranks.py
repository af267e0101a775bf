"""Tasks that turn a table into rank codes."""

from typing import NamedTuple

from ..compiler import kernel
from ..compiler.dtypes import Array, Int32s, Ints
from ..trees.ranks import READ_TOGETHER, Ranker, find_mode
from ..trees.table import Table


class RanksJob(NamedTuple):
    table: Table
    ranker: Ranker
    ranks: Array  # One row for each feature.
    highest: Ints
    has_missing: Array
    modes: Int32s


@kernel
def rank_features(job: RanksJob, start: int, stop: int) -> None:
    ranker = job.ranker
    for first in range(start, stop, READ_TOGETHER):
        last = min(first + READ_TOGETHER, stop)
        ranker.read(job.table, first, last)
        for feature in range(first, last):
            ranks = job.ranks[feature]
            job.highest[feature], job.has_missing[feature] = ranker.rank(
                ranker.values[feature - first], ranks
            )
            job.modes[feature] = find_mode(ranks, job.highest[feature])
