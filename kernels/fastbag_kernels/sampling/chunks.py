"""Draws one chunk's part of a resample, for rows that are spread over many chunks."""

from typing import NamedTuple

from ..compiler import subroutine
from ..compiler.dtypes import Array, Ints
from .multinomial import fill_multinomial
from .streams import COUNTS, open_stream


class ChunkSampler(NamedTuple):
    """Replicate b has `sizes[b]` draws. Counts before `first_row` are left as they are."""

    seed: int
    first_row: int
    sizes: Ints

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        stream = open_stream(self.seed, replicate, COUNTS)
        fill_multinomial(counts[self.first_row :], self.sizes[replicate], stream)
