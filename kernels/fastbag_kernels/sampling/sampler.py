"""The one sampler: from a replicate's number to its counts."""

from typing import NamedTuple

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, int64, uint64
from .multinomial import fill_multinomial
from .streams import COUNTS, ORDER, below, open_stream


class Sampler(NamedTuple):
    """A resampling design with its seed."""

    seed: int
    size: int

    @subroutine
    def fill_counts(self, counts: Array, replicate: int) -> None:
        """Overwrite `counts` with the number of times that each row is drawn."""
        fill_multinomial(counts, self.size, open_stream(self.seed, replicate, COUNTS))

    @subroutine
    def fill_indices(self, indices: Array, counts: Array, replicate: int) -> None:
        """The same draws as row numbers, in random order. `counts` is scratch."""
        self.fill_counts(counts, replicate)
        # Mark where each row's run starts and carry the marks forward: no branch depends on a count.
        for position in range(len(indices)):
            indices[position] = 0
        position = 0
        for row in range(len(counts)):
            if position < len(indices):
                indices[position] = row
            position += counts[row]
        stream = open_stream(self.seed, replicate, ORDER)
        row = 0
        for position in range(len(indices)):
            row = max(row, indices[position])
            other, stream = below(stream, position + 1)
            indices[position] = indices[uint64(other)]
            indices[uint64(other)] = row


@kernel
def fill_counts(out: Array, seed: int, replicate: int) -> None:
    """Overwrite the 1-d array `out` with one bootstrap replicate's counts over `len(out)` rows.

    The result is row `replicate` of `fastbag.counts(len(out), ..., random_state=seed)`. Call it from
    Python or from your own `@njit` and `prange` code; it allocates nothing.
    """
    if len(out) > 0:
        Sampler(int64(seed), len(out)).fill_counts(out, replicate)
