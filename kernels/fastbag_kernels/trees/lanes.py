"""Four columns are searched at once, one in each lane of a vector."""

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.simd import Vector

LANES = 4
WIDE = 4 * LANES  # Four entries of four lanes.
MOST_BUCKETS = 256
NO_GAIN = -np.inf
# A side's weight is the node's less the other's, which rounding can leave at zero. It is held above this share.
SMALLEST_SHARE = 2.0**-52


@subroutine
def zeros() -> Vector:
    return simd.splat(0.0, LANES)


@subroutine
def numbered() -> Vector:
    return simd.lanes((np.int64(0), np.int64(1), np.int64(2), np.int64(3)))


@subroutine
def repeated(vector: Vector) -> Vector:
    """Four copies, end to end."""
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
def goes_left(points: Vector, row: int, cuts: Vector) -> Vector:
    """1.0 where the codes of `row` in `points` are at most the 4 x 4 `cuts`, and 0.0 elsewhere."""
    return simd.where(repeated(simd.load(points, LANES * row, LANES)) <= cuts, 1.0, 0.0)
