"""The interface of every scheme's sampler, which turns a replicate's number into its counts.

Samplers draw units, which are rows or whole groups, numbered so that stratum h is the range from
`bounds[h]` to `bounds[h + 1]`. A sampler is a NamedTuple that is never written to, so threads share it.
"""

from typing import NamedTuple, Protocol

from ..compiler import subroutine
from ..compiler.dtypes import Array, Int32s, Ints, uint64


class Sampler(Protocol):
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        """Overwrite `counts` with the number of times that each unit is drawn."""


class BatchSampler(Sampler, Protocol):
    """One that is several times faster on many replicates at once."""

    def fill_batch(self, counts: Array, scratch: Ints, first_replicate: int) -> None:
        """Overwrite the start of each row of `counts` with a replicate's."""


class GivenSampler(NamedTuple):
    """Counts that the user drew."""

    counts: Int32s

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        for unit in range(len(counts)):
            counts[unit] = self.counts[replicate, unit]


@subroutine
def spread_to_rows(row_counts: Array, unit_counts: Array, unit_of_row: Int32s) -> None:
    for row in range(len(unit_of_row)):
        row_counts[row] = unit_counts[uint64(unit_of_row[row])]


@subroutine
def clear(counts: Array) -> None:
    for unit in range(len(counts)):
        counts[unit] = 0
