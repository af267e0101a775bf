"""Tasks that turn a table into rank codes."""

from typing import NamedTuple

from ..compiler import kernel
from ..compiler.dtypes import Array, Int32s, Ints
from ..trees.ranks import Ranker
from ..trees.table import Table


class RanksJob(NamedTuple):
    table: Table
    ranker: Ranker
    ranks: Array  # One row a feature.
    highest: Ints
    has_missing: Array
    modes: Int32s


@kernel
def rank_features(job: RanksJob, start: int, stop: int) -> None:
    for feature in range(start, stop):
        job.highest[feature], job.has_missing[feature] = job.ranker.rank(
            job.table, feature, job.ranks[feature]
        )
        job.modes[feature] = job.ranker.find_mode(job.ranks[feature], job.highest[feature])
