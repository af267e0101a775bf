"""ROC, precision-recall and calibration curves at any counts, from rows that were sorted once."""

import math
from typing import NamedTuple

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, uint64
from .ranking import RankedClass

ROC, PRECISION_RECALL, CALIBRATION = range(3)
ROUNDING = 2.0**-44  # A rate of 0.29 must reach 29 rows of 100.


class Tally(NamedTuple):
    """One class's weight above each threshold. The first threshold is above all rows, and the last below them."""

    rows: RankedClass
    n_above: Int32s
    cumulative: Floats  # Scratch.

    @subroutine
    def above(self, threshold: int) -> float:
        return self.cumulative[uint64(self.n_above[uint64(threshold)])]

    @subroutine
    def last_within(self, weight: float) -> int:
        """The last threshold, short of the very last, that has at most `weight` above it."""
        first, n = 0, len(self.n_above) - 1
        while n > 1:
            half = n >> 1
            first += half * (self.above(first + half) <= weight)
            n -= half
        return first


class CurveJob(NamedTuple):
    tile: Array
    kind: int
    true: Tally
    false: Tally
    grid: Floats  # Unused for calibration, whose thresholds are the edges of its bins.
    interim: Floats


@subroutine
def _hits_at(true: Tally, false: Tally, alarms: float) -> float:
    """The positives that are flagged with that many negatives. Tied scores are flagged evenly."""
    k = false.last_within(alarms * (1 + ROUNDING))
    share = max(alarms - false.above(k), 0.0) / (false.above(k + 1) - false.above(k))
    return true.above(k) + share * (true.above(k + 1) - true.above(k))


@kernel
def write_curves(job: CurveJob, start: int, stop: int) -> None:
    true, false, grid = job.true, job.false, job.grid
    for item in range(start, stop):
        counts, values = job.tile[item - start], job.interim[:, item % job.interim.shape[1]]
        n_true = true.rows.accumulate(true.cumulative, counts)
        n_false = false.rows.accumulate(false.cumulative, counts)
        for point in range(len(grid)):
            if job.kind == ROC:
                is_end = 0 < n_false <= grid[point] * n_false * (1 + ROUNDING)
                values[point] = (n_true if is_end else _hits_at(true, false, grid[point] * n_false)) / n_true
            elif job.kind == PRECISION_RECALL:
                k = true.last_within(grid[point] * n_true * (1 - ROUNDING)) + 1
                values[point] = true.above(k) / (true.above(k) + false.above(k)) if n_true else math.nan
            else:
                k = len(grid) - point
                events = true.above(k) - true.above(k - 1)
                values[point] = events / (events + (false.above(k) - false.above(k - 1)))
