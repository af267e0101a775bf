"""Votes that come as arrays of outputs, from members that are not trees."""

from ..compiler import kernel
from ..compiler.dtypes import Floats, Ints
from .tally import Tally


@kernel
def add_outputs(tally: Tally, rows: Ints, outputs: Floats) -> tuple[float, float]:
    """One member's votes on `rows`. Returns the total loss after them, and the weight that they first cover."""
    newly_covered = 0.0
    for i in range(len(rows)):
        for output in range(outputs.shape[1]):
            tally.add(rows[i], output, outputs[i, output])
        newly_covered += tally.close_vote(rows[i])
    return tally.total_loss(0, len(tally.votes)), newly_covered
