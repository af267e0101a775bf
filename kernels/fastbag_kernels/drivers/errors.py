"""Tasks that turn members' outputs into losses, and losses into the sums behind a prediction error."""

from typing import NamedTuple

from ..compiler import kernel
from ..compiler.dtypes import Floats, Int32s, uint64
from ..voting.losses import loss_of

# The columns of `Marks.totals`: weighted losses on all rows and on the bag, the bag's weight, and the loss
# out of bag.
ON_ALL, ON_BAG, OF_BAG, OUT_OF_BAG = range(4)
N_MOMENTS = 12


class LossesJob(NamedTuple):
    kind: int
    outputs: Floats  # By member, row and output.
    targets: Floats
    losses: Floats


class Marks(NamedTuple):
    """How a run of members did, with one row a member. A unit is a row of the data, or a group."""

    unit_losses: Floats  # Weighted, and zero unless the unit is out of bag.
    unit_counts: Int32s
    totals: Floats


class MarksJob(NamedTuple):
    losses: Floats
    counts: Int32s
    weights: Floats
    unit_of_row: Int32s
    marks: Marks  # All zero at first.


class MomentsJob(NamedTuple):
    marks: Marks
    scale: float  # Of unit losses, to keep their squares in range.
    centred: Floats  # Each member's out-of-bag total, scaled, less a constant near their mean.
    moments: Floats  # One row a unit.


@kernel
def write_losses(job: LossesJob, start: int, stop: int) -> None:
    for member in range(start, stop):
        for row in range(len(job.targets)):
            job.losses[member, row] = loss_of(job.kind, job.outputs[member, row], job.targets[row])


@kernel
def write_marks(job: MarksJob, start: int, stop: int) -> None:
    for member in range(start, stop):
        unit_losses, unit_counts = job.marks.unit_losses[member], job.marks.unit_counts[member]
        on_all = on_bag = of_bag = out_of_bag = 0.0
        for row in range(len(job.weights)):
            unit, count = uint64(job.unit_of_row[row]), job.counts[member, row]
            loss = job.weights[row] * job.losses[member, row]
            on_all += loss
            on_bag += count * loss
            of_bag += count * job.weights[row]
            unit_losses[unit] += loss
            unit_counts[unit] = max(unit_counts[unit], count)
        for unit in range(len(unit_counts)):
            unit_losses[unit] *= unit_counts[unit] == 0
            out_of_bag += unit_losses[unit]
        totals = job.marks.totals[member]
        totals[ON_ALL], totals[ON_BAG], totals[OF_BAG], totals[OUT_OF_BAG] = (
            on_all,
            on_bag,
            of_bag,
            out_of_bag,
        )


@kernel
def add_moments(job: MomentsJob, start: int, stop: int) -> None:
    """Add the members, in order, to the sums of units `start` to `stop`."""
    for member in range(len(job.centred)):
        q = job.centred[member]
        for unit in range(start, stop):
            n = 1.0 * job.marks.unit_counts[member, uint64(unit)]
            loss, out = job.scale * job.marks.unit_losses[member, uint64(unit)], 1.0 * (n == 0)
            sums = job.moments[uint64(unit)]
            for k, factor in enumerate((out, n, n * n)):
                sums[3 * k] += factor
                sums[3 * k + 1] += factor * q
                sums[3 * k + 2] += factor * q * q
            sums[9] += loss
            sums[10] += loss * q
            sums[11] += loss * loss
