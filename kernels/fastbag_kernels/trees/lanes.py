"""Vector operations for the search, which looks at four columns at once: one in each lane of a vector."""

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import Array, int64, uint64
from ..compiler.simd import Vector

LANES = 4
WIDE = 4 * LANES  # Four entries of four lanes.
MAX_BUCKETS = 256
NO_GAIN = -np.inf


def _partition_order(chosen: int) -> list[int]:
    lanes = sorted(range(LANES), key=lambda lane: lane if chosen >> lane & 1 else 2 * LANES - lane)
    return [2 * lane + half for lane in lanes for half in (0, 1)]


_PARTITION_ORDERS = np.array([_partition_order(chosen) for chosen in range(2**LANES)], np.int32)


@subroutine
def partitioned(vector: Vector, chosen: int) -> Vector:
    """Reorder four 64-bit lanes: first those whose bits are set in `chosen`, then the others in reverse.

    The result has the type int64.
    """
    order = simd.load(_PARTITION_ORDERS, 2 * LANES * chosen, 8)
    return simd.reinterpret(simd.permute(simd.reinterpret(vector, np.int32), order), np.int64)


@subroutine
def zeros() -> Vector:
    return simd.splat(0.0, LANES)


@subroutine
def lane_indices() -> Vector:
    return simd.lanes((np.int64(0), np.int64(1), np.int64(2), np.int64(3)))


@subroutine
def repeated(vector: Vector) -> Vector:
    """Four copies of a vector, end to end."""
    return simd.shuffle(vector, vector, (0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3))


@subroutine
def transposed(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    ac_low, bd_low = simd.shuffle(a, c, (0, 1, 4, 5)), simd.shuffle(b, d, (0, 1, 4, 5))
    ac_high, bd_high = simd.shuffle(a, c, (2, 3, 6, 7)), simd.shuffle(b, d, (2, 3, 6, 7))
    return (
        simd.shuffle(ac_low, bd_low, (0, 4, 2, 6)),
        simd.shuffle(ac_low, bd_low, (1, 5, 3, 7)),
        simd.shuffle(ac_high, bd_high, (0, 4, 2, 6)),
        simd.shuffle(ac_high, bd_high, (1, 5, 3, 7)),
    )


@subroutine
def four_from(values: Array, first: int) -> tuple[int, int, int, int]:
    """Four integers to index with. Taking them out of a vector would be slower."""
    a, b = int64(values[uint64(first)]), int64(values[uint64(first + 1)])
    c, d = int64(values[uint64(first + 2)]), int64(values[uint64(first + 3)])
    return a, b, c, d


@subroutine
def slots_of(slots: Array, row: int) -> int:
    """A row's four 16-bit histogram slots in one word.

    Loops fetch this one row ahead, so that no store has to wait for its address.
    """
    return simd.reinterpret(simd.load(slots, LANES * row, LANES), np.uint64)[0]


@subroutine
def slot(word: int, lane: int) -> int:
    return word >> uint64(16 * lane) & uint64(0xFFFF)
