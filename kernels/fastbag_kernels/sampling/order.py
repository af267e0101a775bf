"""From counts to a sequence of draws."""

from ..compiler import subroutine
from ..compiler.dtypes import Array, int64, uint64
from .sampler import clear
from .streams import Stream, below


@subroutine
def list_draws(draws: Array, counts: Array, first_unit: int, stream: Stream) -> tuple[int, Stream]:
    """Start `draws` with `counts[u]` copies of each `first_unit + u`, in random order. Returns how many."""
    size = 0
    for unit in range(len(counts)):
        size += int64(counts[unit])
    # Mark where each unit's run starts and carry the marks forward: no branch depends on a count.
    clear(draws[:size])
    position = 0
    for unit in range(len(counts)):
        if position < size:
            draws[uint64(position)] = unit
        position += int64(counts[unit])
    unit = 0
    for position in range(size):
        unit = max(unit, draws[position])
        other, stream = below(stream, position + 1)
        draws[position] = draws[uint64(other)]
        draws[uint64(other)] = first_unit + unit
    return size, stream
