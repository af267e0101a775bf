"""The running out-of-bag prediction of every row, and its loss."""

from typing import NamedTuple

from ..compiler import simd, subroutine
from ..compiler.dtypes import Floats, Int32s, Ints, uint64


class VoteAccumulator(NamedTuple):
    """The out-of-bag sums of all rows.

    Members vote in order, so the sums have the same bits however the rows are shared among threads.
    """

    sums: Floats  # One column for each output or class.
    votes: Ints
    # Each row's predicted class, which is the first with the largest sum. Empty unless there is one class target.
    leaders: Int32s
    losses: Floats  # Each row's weighted loss, or zero before its first vote. Padded to whole vectors.
    targets: Floats  # One column for each output, which holds its value or its class.
    weights: Floats
    bounds: Ints  # Where each output's classes start in `sums`, then the end. Only for several such outputs.

    @subroutine
    def add(self, row: int, output: int, amount: float) -> None:
        """Count part of a member's vote."""
        i = uint64(row)
        self.sums[i, uint64(output)] += amount
        # Most votes go to the class that is already predicted, and so change no loss.
        if len(self.leaders) and output != self.leaders[i]:
            margin = self.sums[i, uint64(output)] - self.sums[i, uint64(self.leaders[i])]
            if margin > 0 or (margin == 0 and output < self.leaders[i]):
                self.leaders[i], self.losses[i] = output, self.weights[i] * (output != self.targets[i, 0])

    @subroutine
    def finish_vote(self, row: int) -> float:
        """Update a row's loss after a member's last `add`. Returns the row's weight if this was its first vote."""
        i = uint64(row)
        self.votes[i] += 1
        if len(self.leaders):
            if self.votes[i] > 1:
                return 0.0
            loss = 1.0 * (self.leaders[i] != self.targets[i, 0])
        elif len(self.bounds):
            loss = 1.0 * self._has_wrong_class(i)
        else:
            loss = 0.0
            for output in range(self.sums.shape[1]):
                loss += (self.sums[i, output] / self.votes[i] - self.targets[i, output]) ** 2
            if self.sums.shape[1] > 1:
                loss /= self.sums.shape[1]
        self.losses[i] = self.weights[i] * loss
        return self.weights[i] * (self.votes[i] == 1)

    @subroutine
    def _has_wrong_class(self, row: int) -> bool:
        for output in range(len(self.bounds) - 1):
            first = predicted = self.bounds[output]
            for other in range(first + 1, self.bounds[output + 1]):
                predicted = other if self.sums[row, other] > self.sums[row, predicted] else predicted
            if predicted - first != self.targets[row, output]:
                return True
        return False

    @subroutine
    def total_loss(self, start: int, stop: int) -> float:
        """The loss of a block of rows. A running total would keep the rounding error of any outlier."""
        sums = simd.splat(0.0, 16)
        for first in range(start, stop, 16):
            sums += simd.load(self.losses, first, 16)
        return simd.total(sums)
