"""Turns counts into a sequence of draws."""

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from .streams import Stream, below

LANES = 4


@subroutine
def shuffle_values(values: Array, stream: Stream) -> Stream:
    """Fisher and Yates's shuffle. The plus signs refuse rows and records, which are views and would not be swapped."""
    for position in range(len(values)):
        other, stream = below(stream, position + 1)
        values[position], values[uint64(other)] = +values[uint64(other)], +values[position]
    return stream


@subroutine
def list_draws(draws: Array, counts: Array, first_unit: int, stream: Stream) -> tuple[int, Stream]:
    """Start `draws` with `counts[u]` copies of each `first_unit + u`, in random order. Returns how many.

    The few places after those may be overwritten.
    """
    size = 0
    for unit in range(len(counts)):
        count = int64(counts[unit])
        if count <= LANES and size + LANES <= len(draws):  # One store avoids a loop's unpredictable exit.
            simd.store(draws, size, simd.splat(first_unit + unit, LANES))
        else:
            for position in range(size, size + count):
                draws[uint64(position)] = first_unit + unit
        size += count
    return size, shuffle_values(draws[:size], stream)


@kernel
def list_members(rows: Ints, drawn: Ints, members: Ints, bounds: Ints) -> None:
    """The rows of the groups in `drawn`, end to end. Group g's are from `bounds[g]` to `bounds[g + 1]` in `members`."""
    size = 0
    for group in drawn:
        first, length = bounds[uint64(group)], bounds[uint64(group + 1)] - bounds[uint64(group)]
        if length <= LANES and size + LANES <= len(rows) and first + LANES <= len(members):
            simd.store(rows, size, simd.load(members, first, LANES))
        else:
            for member in range(length):
                rows[uint64(size + member)] = members[uint64(first + member)]
        size += length
