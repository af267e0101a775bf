"""The loss of one row's outputs. A target is a value, or the position of a class among the outputs."""

import math

from ..compiler import subroutine
from ..compiler.dtypes import Floats, int64

SQUARED, ABSOLUTE, ZERO_ONE, LOG, BRIER = range(5)
SMALLEST_PROBABILITY = 2.0**-52


@subroutine
def loss_of(kind: int, outputs: Floats, target: float) -> float:
    if kind == SQUARED:
        return (outputs[0] - target) ** 2
    if kind == ABSOLUTE:
        return abs(outputs[0] - target)
    label = int64(target)
    if kind == LOG:
        return -math.log(max(outputs[label], SMALLEST_PROBABILITY))
    if kind == ZERO_ONE:
        leader, largest = 0, outputs[0]
        for other in range(1, len(outputs)):
            leader = other if outputs[other] > largest else leader
            largest = max(largest, outputs[other])
        return 1.0 * (leader != label)
    total = 0.0
    for other in range(len(outputs)):
        total += (outputs[other] - 1.0 * (other == label)) ** 2
    return total / 2 if len(outputs) == 2 else total
