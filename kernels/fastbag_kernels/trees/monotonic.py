"""Monotonic constraints, by scikit-learn's rule.

Each node has a range for its value. A split on a constrained feature must give children whose values are in that
range and in the right order, and the middle of the two then divides the range between them. Leaves are clipped to
their range, so that splits on other features cannot undo the order. A child that is too light for its value to
be known cannot be shown to be in order, so no split on a constrained feature has one.

Where these functions take None, there are no constraints and they compile to nothing. Otherwise the criterion
must be a `ConstrainedCriterion`.
"""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import scratch, simd, subroutine
from ..compiler.dtypes import Floats, uint64
from ..compiler.simd import Vector
from .bag import Bag
from .criteria import NodeSummary
from .cuts import ChosenCut
from .lanes import NO_GAIN
from .weights import have_known_values

LARGEST = float(np.finfo(np.float64).max)


class Constraints(NamedTuple):
    # For each column: 1 if values must rise with it, -1 if they must fall, and otherwise 0.
    directions: Floats
    ranges: Floats  # The lowest and highest value of the node at hand, and then of each pending right child.

    @classmethod
    def allocate(cls, directions: Floats, capacity: int) -> "Constraints":
        return cls(directions, scratch(2 * (capacity + 1), zeros=False))

    @subroutine
    def are_met(self, direction: Any, node: NodeSummary, left_weight: Any, left: Any, right: Any) -> Any:
        """For floats or vectors. Values that differ only by rounding count as equal."""
        rise = (right * 0.5 - left * 0.5) * direction
        slack = (abs(left) * 2.0**-48 + abs(right) * 2.0**-48) + abs(rise) * 2.0**-36
        low, high = self.ranges[0] - slack, self.ranges[1] + slack
        is_inside = (left >= low) & (right >= low) & (left <= high) & (right <= high)
        is_in_order = have_known_values(node.weight, left_weight) & (rise + slack >= 0.0)
        return (direction == 0.0) | (is_inside & is_in_order)


# What the searches call.


@subroutine
def directions_of(constraints: Constraints | None, columns: Vector) -> Vector:
    if constraints is None:
        return simd.convert(columns, np.float64)  # Any floats will do, since nothing reads them.
    return simd.gather(constraints.directions, columns)


@subroutine
def constrain(
    constraints: Constraints | None,
    directions: Vector,
    criterion: Any,
    node: NodeSummary,
    state: Any,
    left_weight: Vector,
    gains: Vector,
) -> Vector:
    """The gains of cuts or of a scan, with NO_GAIN for those that are not allowed."""
    if constraints is None:
        return gains
    if not simd.bits(directions != 0.0):
        return gains
    left, right = criterion.child_values(node, state)
    return simd.where(constraints.are_met(directions, node, left_weight, left, right), gains, NO_GAIN)


@subroutine
def allows_sweep(
    constraints: Constraints | None,
    column: int,
    step: int,
    criterion: Any,
    node: NodeSummary,
    state: Any,
    left_weight: float,
) -> bool:
    """Whether the cut that a sweep has reached is allowed. `step` is -1 if it started from the highest code."""
    if constraints is None:
        return True
    if constraints.directions[uint64(column)] == 0:
        return True
    left, right = criterion.swept_values(node, state)
    return constraints.are_met(constraints.directions[uint64(column)] * step, node, left_weight, left, right)


# What the builder calls.


@subroutine
def enter_node(constraints: Constraints | None, n_pending: int) -> None:
    """Take the range of the right child that is number `n_pending` in the stack, or of the root if that is -1."""
    if constraints is not None:
        if n_pending < 0:
            constraints.ranges[0], constraints.ranges[1] = -LARGEST, LARGEST
        simd.store(constraints.ranges, 0, simd.load(constraints.ranges, 2 * (n_pending + 1), 2))


@subroutine
def divide_range(
    constraints: Constraints | None,
    criterion: Any,
    node: NodeSummary,
    bag: Bag,
    column: int,
    cut: int,
    n_pending: int,
) -> None:
    """Take the left child's range, and put the right child's on the stack."""
    if constraints is not None:
        ranges, right, direction = (
            constraints.ranges,
            2 * (n_pending + 1),
            constraints.directions[uint64(column)],
        )
        simd.store(ranges, right, simd.load(ranges, 0, 2))
        if direction != 0:
            state = criterion.gains_at(node, bag, ChosenCut(bag.codes, cut))[0]
            values = criterion.child_values(node, state)[0]  # Those of both children, with no subtraction.
            middle = clip(constraints, values[0] * 0.5 + values[1] * 0.5)
            ranges[uint64(direction > 0)] = ranges[uint64(right + (direction < 0))] = middle


@subroutine
def clip(constraints: Constraints | None, value: float) -> float:
    if constraints is None:
        return value
    return min(max(constraints.ranges[0], value), constraints.ranges[1])
