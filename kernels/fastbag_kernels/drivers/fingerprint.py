"""A hash of a table's values that does not depend on their layout in memory."""

from typing import NamedTuple

import numpy as np

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Ints, int64, uint64
from ..compiler.machine import fetch_and_add
from ..sampling.streams import GOLDEN, Word, mix
from ..trees.table import Table


@subroutine
def _hash_cell(table: Table, row: int, feature: int) -> Word:
    value = table.at(row, feature) + 0.0  # Turns -0 into 0.
    bits = np.float64(value).view(np.uint64) if value == value else GOLDEN
    return mix(bits ^ (GOLDEN * uint64(row * table.n_features + feature + 1)))


class HashJob(NamedTuple):
    table: Table
    total: Ints  # One word, which wraps around.


@kernel
def hash_rows(job: HashJob, start: int, stop: int) -> None:
    """Add a hash of each value and its place to the total, so cells can be read in any order."""
    table, total = job.table, uint64(0)
    if table.row_step == 1:
        for feature in range(table.n_features):
            for row in range(start, stop):
                total += _hash_cell(table, row, feature)
    else:
        for row in range(start, stop):
            for feature in range(table.n_features):
                total += _hash_cell(table, row, feature)
    fetch_and_add(job.total, int64(total))
