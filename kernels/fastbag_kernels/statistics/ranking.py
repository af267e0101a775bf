"""Scores of a ranking, from rows that were sorted once."""

from typing import NamedTuple

from ..compiler import subroutine
from ..compiler.dtypes import Array, Floats, Int32s, uint64


class RankedClass(NamedTuple):
    """One class's rows, from the highest score down."""

    units: Int32s
    weights: Floats

    @subroutine
    def weight(self, position: int, counts: Array) -> float:
        return counts[uint64(self.units[position])] * self.weights[position]

    @subroutine
    def accumulate(self, cumulative: Floats, counts: Array) -> float:
        """Set `cumulative[k]` to the weight of the first k rows, and return that of all."""
        total = cumulative[0] = 0.0
        for position in range(len(self.units)):
            total += self.weight(position, counts)
            cumulative[position + 1] = total
        return total


class Ranking(NamedTuple):
    """For each positive row: how many rows score higher (`above`), or at least as high (`through`)."""

    positives: RankedClass
    negatives: RankedClass
    negatives_above: Int32s
    negatives_through: Int32s
    positives_through: Int32s

    @subroutine
    def auc(self, counts: Array, false: Floats) -> float:
        """The chance that a positive outscores a negative, with ties as half. `false` is scratch."""
        n_negative = self.negatives.accumulate(false, counts)
        n_positive = beaten = 0.0
        for position in range(len(self.negatives_above)):
            weight = self.positives.weight(position, counts)
            above, through = self.negatives_above[position], self.negatives_through[position]
            n_positive += weight
            beaten += weight * (2 * n_negative - false[uint64(above)] - false[uint64(through)])
        return beaten / (2 * n_positive * n_negative)

    @subroutine
    def average_precision(self, counts: Array, false: Floats, true: Floats) -> float:
        """The mean over positives of the precision at their score. `false` and `true` are scratch."""
        self.negatives.accumulate(false, counts)
        n_positive, total = self.positives.accumulate(true, counts), 0.0
        for position in range(len(self.negatives_above)):
            hits = true[uint64(self.positives_through[position])]
            flagged = hits + false[uint64(self.negatives_through[position])]
            total += self.positives.weight(position, counts) * (hits / max(flagged, 1e-300))
        return total / n_positive
