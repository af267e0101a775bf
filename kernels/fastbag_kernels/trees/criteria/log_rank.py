"""The log-rank statistic of right-censored times, whose leaves hold risk scores.

A *step* is a time at which a node has events, of weight d among the weight Y that is at risk. Its hazard is d / Y. If
the left child has L of that Y, a split gains U² / V, where U is the left child's events less those that the hazards
lead one to expect, and V is the sum over the steps of c L (Y - L), with c = d (Y - d) / (Y² (Y - 1)).

U is a sum over the left child's rows. V would take a pass over the steps for each cut, but with C the running sum of c,
the sum of c L² is that of w w' min(C, C') over all pairs of its rows. So a sweep needs only the weight of the rows on
the left that outlast the next one, and the sum of w C over the others, and a tree of partial sums gives both.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Floats, Int32s, int64, uint64
from ...compiler.machine import leading_zeros
from ...compiler.simd import Vector
from ..bag import Bag
from ..cuts import Cuts

# Steps are numbered from the latest. A last one, which has no events, holds the rows that end before any.
STEP = np.dtype(
    [
        ("hazard", "f8"),
        ("at_risk", "f8"),
        ("factor", "f8"),  # c.
        # Sums over this step and the earlier ones: of the hazard, of c, and of c Y.
        ("hazards", "f8"),
        ("factors", "f8"),
        ("variances", "f8"),
        ("level", "i8"),
        ("n_at_risk", "i8"),  # The rows.
    ]
)
# The weight, U and V of the left child, and the sum of w C over its rows.
Sweep = tuple[float, float, float, float]


@subroutine
def unpack_target(target: float) -> tuple[int, bool]:
    """A row's level, which is the number of distinct event times up to its own, and whether it has an event.

    The target is twice the level, plus 1 if the row is censored.
    """
    return int64(target) >> 1, int64(target) & 1 == 0


class RiskSummary(NamedTuple):
    start: int
    stop: int
    weight: float
    is_pure: bool
    impurity: float  # Zero, since the statistic compares two children and has no value for one node.
    tolerance: float
    n_steps: int
    latest: int  # The position in the node of its latest row,
    direction: int  # and what to add for the next.
    least_variance: float  # Any less is rounding error.


class LogRank(NamedTuple):
    """Trusts that a node's rows are in rising or falling order of their targets. It needs a `SweepSearch`."""

    n_event_times: int
    lightest: float  # The weight that counts as one observation in Y - 1.
    steps: Array  # STEP.
    places: Int32s  # For each row of the node, the latest step at which it is at risk.
    # A tree with four children to a parent. For each child: the sums of w and w C over its earlier siblings.
    partial_sums: Floats

    @classmethod
    def allocate(cls, capacity: int, n_event_times: int, lightest: float) -> "LogRank":
        steps, places = scratch(n_event_times + 1, STEP), scratch(capacity, np.int32)
        return cls(n_event_times, lightest, steps, places, scratch(4 * n_event_times + 256))

    @subroutine
    def summarise(self, bag: Bag, start: int, stop: int) -> RiskSummary:
        latest, direction = 0, 1
        if bag.targets[uint64(start)] < bag.targets[uint64(stop - 1)]:
            latest, direction = stop - start - 1, -1
        n_steps, weight, lightest = self._list_steps(bag, start, stop - start, latest, direction)
        last = self.steps[uint64(n_steps)]
        last["hazards"] = last["factors"] = last["variances"] = 0.0
        hazards = factors = variances = all_variances = 0.0
        for place in range(n_steps - 1, -1, -1):
            step = self.steps[uint64(place)]
            events, at_risk = step["hazard"], step["at_risk"]
            step["hazard"] = hazard = events / at_risk
            step["factor"] = hazard * (1 - hazard) / (at_risk - lightest) if at_risk > events else 0.0
            step["hazards"] = hazards = hazards + hazard
            step["factors"] = factors = factors + step["factor"]
            step["variances"] = variances = variances + step["factor"] * at_risk
            all_variances += step["factor"] * at_risk * at_risk
        tolerance, least_variance = 2.0**-42 * weight, 2.0**-48 * all_variances
        return RiskSummary(
            start, stop, weight, variances == 0, 0.0, tolerance, n_steps, latest, direction, least_variance
        )

    @subroutine
    def _list_steps(
        self, bag: Bag, start: int, n_rows: int, latest: int, direction: int
    ) -> tuple[int, float, float]:
        """Leaves each step's events in its hazard. Returns the number of steps, the weight, and the least weight."""
        n_steps, at_risk, events, lightest = 0, 0.0, 0.0, self.lightest
        for i in range(n_rows):
            position = latest + direction * i
            target, weight = bag.targets[uint64(start + position)], bag.weights[uint64(start + position)]
            level, is_event = unpack_target(target)
            at_risk, events, lightest = at_risk + weight, events + weight * is_event, min(lightest, weight)
            step, self.places[uint64(position)] = self.steps[uint64(n_steps)], n_steps
            step["hazard"], step["at_risk"], step["level"], step["n_at_risk"] = events, at_risk, level, i + 1
            following = position + direction * (i + 1 < n_rows)
            ends_step = is_event & ((bag.targets[uint64(start + following)] != target) | (i + 1 == n_rows))
            n_steps, events = n_steps + ends_step, events * (not ends_step)
        return n_steps, at_risk, lightest

    @subroutine
    def leaf_value(self, node: RiskSummary, items: Array, n_items: int) -> tuple[float, int]:
        """The risk score: the sum of the cumulative hazard over all the event times."""
        risk = 0.0
        for step in self.steps[: node.n_steps]:
            risk += step["hazard"] * (self.n_event_times + 1 - step["level"])
        return risk, n_items

    @subroutine
    def max_gain(self, node: RiskSummary, bag: Bag) -> float:
        return np.inf

    @subroutine
    def gains_at(self, node: RiskSummary, bag: Bag, cuts: Cuts) -> tuple[None, Vector, Vector]:
        weight = excess = variance = cuts.zeros()
        for i in range(node.stop - node.start):
            row = node.latest + node.direction * i
            step, left = self.steps[uint64(self.places[uint64(row)])], cuts.goes_left(row)
            weight = simd.exact_multiply_add(left, bag.weights[uint64(node.start + row)], weight)
            excess = simd.exact_multiply_add(left, self.amount(node, bag, 0, row), excess)
            ends_step = (step["n_at_risk"] == i + 1) & (step["hazards"] > 0)
            variance += weight * (step["at_risk"] - weight) * (step["factor"] if ends_step else 0.0)
        return None, weight, excess * excess / simd.maximum(variance, variance * 0.0 + node.least_variance)

    @subroutine
    def start_sweep(self, node: RiskSummary) -> Sweep:
        first = 0
        for level in range(_count_levels(node)):
            for _ in range((node.n_steps >> 2 * level + 2) + 1):
                simd.store(self.partial_sums, first, simd.splat(0.0, 8))
                first += 8
        return 0.0, 0.0, 0.0, 0.0

    @subroutine
    def move_row_left(
        self, node: RiskSummary, bag: Bag, state: Sweep, position: int
    ) -> tuple[Sweep, float, float]:
        left, excess, variance, all_factors = state
        place, weight = int64(self.places[uint64(position)]), bag.weights[uint64(node.start + position)]
        step = self.steps[uint64(place)]
        own = weight * step["factors"]
        later_weight, later_factors = self._enter(node, place, weight, own)
        shared = later_weight * step["factors"] + (all_factors - later_factors)
        variance += weight * (step["variances"] - own - 2 * shared)
        left, excess = left + weight, excess + self.amount(node, bag, 0, position)
        gain = excess * excess / max(variance, node.least_variance)
        return (left, excess, variance, all_factors + own), left, gain

    @subroutine
    def _enter(self, node: RiskSummary, place: int, weight: float, factors: float) -> tuple[float, float]:
        """Add a row to the partial sums. Returns their totals over the later steps."""
        children = simd.lanes((0.0, 0.0, 1.0, 1.0, 2.0, 2.0, 3.0, 3.0))
        added = simd.lanes((weight, factors, weight, factors, weight, factors, weight, factors))
        totals, first, last = simd.splat(0.0, 2), 0, node.n_steps
        for _ in range(_count_levels(node)):
            child, place, last = place & 3, place >> 2, last >> 2
            parent = first + 8 * place
            totals += simd.load(self.partial_sums, parent + 2 * child, 2)
            sums = simd.load(self.partial_sums, parent, 8) + simd.where(children > child, added, 0.0)
            simd.store(self.partial_sums, parent, sums)
            first += 8 * (last + 1)
        return totals[0], totals[1]

    @subroutine
    def count_channels(self, node: RiskSummary) -> int:
        return 1

    @subroutine
    def rows_of(self, node: RiskSummary, channel: int) -> tuple[int, int]:
        return 0, node.stop - node.start

    @subroutine
    def amount(self, node: RiskSummary, bag: Bag, channel: int, row: int) -> float:
        """What the row adds to U: its weight times its martingale residual."""
        _, is_event = unpack_target(bag.targets[uint64(node.start + row)])
        expected = self.steps[uint64(self.places[uint64(row)])]["hazards"]
        return bag.weights[uint64(node.start + row)] * (is_event - expected)


@subroutine
def _count_levels(node: RiskSummary) -> int:
    """Of the tree of partial sums."""
    return 65 - leading_zeros(node.n_steps) >> 1
