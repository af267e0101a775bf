"""What rounding leaves of a weight that is a very small share of its node's.

A search adds up the left child's rows, and finds the right child's sums by subtracting those from the node's.
Their error is then a share of the node's sums, however light the child. A gain can bear that, since a light child
adds little to it. A child's value, which is a ratio of two such sums, cannot.
"""

from typing import Any

from ..compiler import simd, subroutine
from ..compiler.dtypes import uint64
from ..compiler.simd import Vector
from .bag import Bag

SMALLEST_SHARE = 2.0**-52  # Of a sum. Any less may be lost when it is rounded.
LIGHT_SHARE = 2.0**-32  # Without weights, no row has less than this of its node.


@subroutine
def right_weight(total: float, left: Vector) -> Vector:
    """The right child's weight, for gains. It is positive even where subtraction gives zero or less."""
    return simd.maximum(total - left, total * SMALLEST_SHARE)


@subroutine
def have_known_values(total: float, left: Any) -> Any:
    """Whether both children are heavy enough to find their values by subtraction. `left` is a float or a vector."""
    return (left >= total * LIGHT_SHARE) & (total - left >= total * LIGHT_SHARE)


@subroutine
def find_origin(bag: Bag, start: int, stop: int, total: float) -> int:
    """The first row of a node that is not light. Its target is near enough to the mean to measure the others from."""
    while bag.weights[uint64(start)] < total * LIGHT_SHARE and start < stop - 1:
        start += 1
    return start
