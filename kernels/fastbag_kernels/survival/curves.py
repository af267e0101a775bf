"""The steps of each leaf's Nelson-Aalen curve, and the mean curve of the leaves that a row reaches.

A tree has a step for each distinct time of an event in each leaf, in rising order of leaf and then of time. No field
is used as an index, so steps from a damaged file are safe to read.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Ints, uint64
from ..compiler.machine import array_at
from ..trees.criteria.log_rank import unpack_target

STEP_WIDTH = 3
LEAF, TIME, HAZARD = range(STEP_WIDTH)
NO_LEAF = -1  # For a tree that does not vote on a row.

# A leaf, while its rows are visited from the latest.
RISK_SET = np.dtype([("at_risk", "f8"), ("events", "f8"), ("level", "i8"), ("place", "i8")])
_DOUBLE = np.dtype(np.float64)


class StepsJob(NamedTuple):
    order: Array  # The rows, from the latest. At equal times the censored come first.
    targets: Floats  # In that order, as `LogRank` takes them.
    event_times: Floats
    leaves: Ints  # By tree and row.
    weights: Floats  # Likewise: count times weight.
    risk_sets: Array  # RISK_SET, as scratch for each node.
    steps: Floats  # By tree, step and field.
    n_steps: Ints


@subroutine
def _place_steps(job: StepsJob, leaves: Ints, weights: Floats) -> int:
    """Empty the risk sets, and give each the end of its steps. Returns the number of steps."""
    for leaf in job.risk_sets:
        leaf["level"] = leaf["place"] = 0
    for i in range(len(job.order)):
        row, (level, is_event) = job.order[i], unpack_target(job.targets[i])
        leaf = job.risk_sets[uint64(leaves[row])]
        is_step = is_event & (weights[row] > 0) & (level != leaf["level"])
        leaf["place"] += is_step
        leaf["level"] = level if is_step else leaf["level"]
    n_steps = 0
    for leaf in job.risk_sets:
        leaf["place"] = n_steps = n_steps + leaf["place"]
        leaf["level"], leaf["at_risk"] = 0, 0.0
    return n_steps


@kernel
def list_steps(job: StepsJob, start: int, stop: int) -> None:
    for member in range(start, stop):
        leaves, weights = job.leaves[member], job.weights[member]
        job.n_steps[member] = _place_steps(job, leaves, weights)
        for i in range(len(job.order)):
            row, (level, is_event) = job.order[i], unpack_target(job.targets[i])
            leaf = job.risk_sets[uint64(leaves[row])]
            leaf["at_risk"] += weights[row]
            if is_event & (weights[row] > 0):
                if level != leaf["level"]:
                    leaf["level"], leaf["events"], leaf["place"] = level, 0.0, leaf["place"] - 1
                leaf["events"] += weights[row]
                step = job.steps[member, uint64(leaf["place"])]
                step[LEAF], step[TIME] = leaves[row], job.event_times[uint64(level - 1)]
                step[HAZARD] = leaf["events"] / leaf["at_risk"]


class CurvesJob(NamedTuple):
    steps: Ints  # For each tree, the address and the length of its steps, which lie end to end.
    leaves: Ints  # By tree and row.
    times: Floats  # In rising order.
    is_survival: (
        bool  # Whether to give the Kaplan-Meier curves' mean, and not that of the cumulative hazards.
    )
    curves: Floats  # By row and time. Zero at first.


@subroutine
def _count_below(values: Floats, stride: int, value: float) -> int:
    """How many of the values at multiples of `stride`, which rise, are below `value`."""
    first, n_left = 0, len(values) // stride
    while n_left > 1:
        half = n_left // 2
        first += half * (values[uint64((first + half) * stride)] < value)
        n_left -= half
    return first + (n_left > 0 and values[uint64(first * stride)] < value)


@subroutine
def _add_leaf(job: CurvesJob, steps: Floats, leaf: float, changes: Floats) -> None:
    """Add the change at each of a leaf's steps to the first of the times that is not before it."""
    column, surviving = 0, 1.0
    for first in range(STEP_WIDTH * _count_below(steps, STEP_WIDTH, leaf), len(steps), STEP_WIDTH):
        if steps[first + LEAF] != leaf:
            return
        if job.times[uint64(column)] < steps[first + TIME]:
            column = _count_below(job.times, 1, steps[first + TIME])
            if column == len(job.times):
                return
        change = surviving * steps[first + HAZARD]
        changes[uint64(column)] += change
        if job.is_survival:
            surviving -= change


@kernel
def write_curves(job: CurvesJob, start: int, stop: int) -> None:
    """A row on which no tree votes gets NaN."""
    for member in range(len(job.steps)):
        steps = array_at(job.steps[member, 0], job.steps[member, 1], _DOUBLE)
        for row in range(start, stop):
            if job.leaves[member, row] != NO_LEAF:
                _add_leaf(job, steps, np.float64(job.leaves[member, row]), job.curves[row])
    for row in range(start, stop):
        curve, total, n_votes = job.curves[row], 0.0, 0
        for member in range(len(job.steps)):
            n_votes += job.leaves[member, row] != NO_LEAF
        for column in range(len(curve)):
            total += curve[column]
            curve[column] = 1 - min(total, n_votes) / n_votes if job.is_survival else total / n_votes
