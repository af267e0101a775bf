"""A hash of a table's values that does not depend on their layout in memory."""

import numpy as np

from ..compiler import kernel, subroutine
from ..compiler.dtypes import uint64
from ..sampling.streams import GOLDEN, Word, mix
from ..trees.table import Table


@subroutine
def _hash_cell(table: Table, row: int, feature: int) -> Word:
    value = table.at(row, feature) + 0.0  # Turns -0 into 0.
    bits = np.float64(value).view(np.uint64) if value == value else GOLDEN
    return mix(bits ^ (GOLDEN * uint64(row * table.n_features + feature + 1)))


@kernel
def hash_table(table: Table) -> Word:
    """The sum of a hash of each value and its place, so cells can be read in whichever order is fastest."""
    total = uint64(0)
    if table.row_step == 1:
        for feature in range(table.n_features):
            for row in range(table.n_rows):
                total += _hash_cell(table, row, feature)
    else:
        for row in range(table.n_rows):
            for feature in range(table.n_features):
                total += _hash_cell(table, row, feature)
    return total
