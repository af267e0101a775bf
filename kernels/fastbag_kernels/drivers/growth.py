"""Tasks that grow a batch of trees, one for each row of counts."""

from typing import NamedTuple

import numpy as np

from ..compiler import kernel
from ..compiler.dtypes import Array, Floats, Ints
from ..compiler.machine import array_at
from ..sampling.streams import FEATURES, next_word, open_stream
from ..trees.bag import Sample
from ..trees.codes import Columns
from ..trees.growth import Grower, set_thresholds
from ..trees.nodes import DEPTH, N_NODES, N_SHARES, Trees
from ..trees.search.choice import Rules
from ..trees.table import Table

_COUNT, _WEIGHT, _FEATURE = np.dtype(np.int32), np.dtype(np.float64), np.dtype(np.uint32)


class Batch(NamedTuple):
    """Python refills these between launches."""

    first_replicate: Ints
    addresses: Ints  # For each tree, of its counts, its weights (0 for none) and its features.
    trees: Trees  # Room for the largest tree possible, then the size that it came to.


class GrowthJob(NamedTuple):
    columns: Columns
    order: Array
    targets: Floats
    rules: Rules
    seed: int
    batch: Batch
    grower: Grower


class ThresholdsJob(NamedTuple):
    table: Table
    trees: Trees


@kernel
def grow_trees(job: GrowthJob, start: int, stop: int) -> None:
    batch = job.batch
    for member in range(start, stop):
        addresses, n_rows = batch.addresses[member], job.columns.codes.n_rows
        counts = array_at(addresses[0], n_rows, _COUNT)
        weights = array_at(addresses[1], n_rows if addresses[1] else 0, _WEIGHT)
        features = array_at(addresses[2], job.rules.n_features, _FEATURE)
        sample = Sample(job.order, job.targets, counts, weights, features)
        key, _ = next_word(open_stream(job.seed, batch.first_replicate[0] + member, FEATURES))
        entry = batch.trees.entries[member]
        entry[N_NODES], entry[N_SHARES], entry[DEPTH] = job.grower.grow(
            job.columns, sample, job.rules, key, batch.trees.get(member)
        )


@kernel
def finish_trees(job: ThresholdsJob, start: int, stop: int) -> None:
    """Apart from growth, so that growth is compiled once for floats of any width."""
    for member in range(start, stop):
        set_thresholds(job.trees.get(member).nodes, job.table)
