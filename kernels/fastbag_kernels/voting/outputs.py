"""Votes that come as arrays of outputs, from members that are not trees."""

from ..compiler import kernel
from ..compiler.dtypes import Floats, Ints
from .accumulator import VoteAccumulator


@kernel
def add_outputs(accumulator: VoteAccumulator, rows: Ints, outputs: Floats) -> tuple[float, float]:
    """Add one member's votes on `rows`.

    Returns the total loss after them, and the weight of the rows that had no vote before.
    """
    newly_covered = 0.0
    for i in range(len(rows)):
        for output in range(outputs.shape[1]):
            accumulator.add(rows[i], output, outputs[i, output])
        newly_covered += accumulator.finish_vote(rows[i])
    return accumulator.total_loss(0, len(accumulator.votes)), newly_covered
