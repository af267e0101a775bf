"""The running out-of-bag prediction of every row, and its loss."""

from typing import NamedTuple

from ..compiler import simd, subroutine
from ..compiler.dtypes import Floats, Int32s, Ints, uint64


class VoteAccumulator(NamedTuple):
    """Members vote in order, so the sums have the same bits however rows are shared among threads."""

    sums: Floats  # One column an output or class.
    votes: Ints
    leaders: Int32s  # The first class with the largest sum. Empty for regression and for several outputs.
    losses: Floats  # Weighted; zero without a vote. Padded to whole vectors.
    targets: Floats  # One column an output: its value, or its class.
    weights: Floats
    bounds: Ints  # Where each output's classes start in `sums`, then the end. Only for several such outputs.

    @subroutine
    def add(self, row: int, output: int, amount: float) -> None:
        """Count part of a member's vote."""
        i = uint64(row)
        self.sums[i, uint64(output)] += amount
        if (
            len(self.leaders) and output != self.leaders[i]
        ):  # Most votes go to the leader, and change no loss.
            lead = self.sums[i, uint64(output)] - self.sums[i, uint64(self.leaders[i])]
            if lead > 0 or (lead == 0 and output < self.leaders[i]):
                self.leaders[i], self.losses[i] = output, self.weights[i] * (output != self.targets[i, 0])

    @subroutine
    def close_vote(self, row: int) -> float:
        """Follows a member's last `add` for a row. Returns the row's weight if this was its first vote."""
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
            first = leader = self.bounds[output]
            for other in range(first + 1, self.bounds[output + 1]):
                leader = other if self.sums[row, other] > self.sums[row, leader] else leader
            if leader - first != self.targets[row, output]:
                return True
        return False

    @subroutine
    def total_loss(self, start: int, stop: int) -> float:
        """Over a block of rows. Summed afresh, since a running total would keep the error of an outlier."""
        sums = simd.splat(0.0, 16)
        for first in range(start, stop, 16):
            sums += simd.load(self.losses, first, 16)
        return simd.total(sums)
