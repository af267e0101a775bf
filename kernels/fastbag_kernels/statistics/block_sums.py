"""A summand's sum over a block bootstrap, in one step a block."""

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Floats, Ints, uint64


@kernel
def accumulate(cumulative: Floats, summand: Floats) -> None:
    """Write the sum of the first k values at 2k, and beside it what rounding took from that sum.

    Without the second part, one outlier would erase the blocks that come after it.
    """
    total = lost = cumulative[0] = cumulative[1] = 0.0
    for unit in range(len(summand)):
        before, total = total, total + summand[unit]
        added = total - before
        lost += (before - (total - added)) + (summand[unit] - added)  # Knuth's two-sum.
        cumulative[2 * unit + 2], cumulative[2 * unit + 3] = total, lost


@subroutine
def _sum_between(cumulative: Floats, start: int, stop: int) -> float:
    rounded = cumulative[uint64(2 * stop)] - cumulative[uint64(2 * start)]
    return rounded + (cumulative[uint64(2 * stop + 1)] - cumulative[uint64(2 * start + 1)])


@subroutine
def sum_runs(cumulative: Floats, runs: Ints) -> float:
    """`runs` holds the start and the stop of each."""
    total = 0.0
    for run in range(len(runs) // 2):
        total += _sum_between(cumulative, runs[2 * run], runs[2 * run + 1])
    return total


@kernel
def tabulate_blocks(table: Floats, cumulative: Floats, bounds: Ints, length: int) -> None:
    """The sum over the block from each start: whole, and then cut as a series' last block is."""
    for h in range(len(bounds) - 1):
        first, last = bounds[h], bounds[h + 1]
        for shift, size in (0, length), (bounds[-1], (last - first - 1) % length + 1):
            for start in range(first, last):
                wrapped = _sum_between(cumulative, first, first + max(start + size - last, 0))
                table[shift + start] = _sum_between(cumulative, start, min(start + size, last)) + wrapped


@subroutine
def sum_chosen(table: Floats, chosen: Ints) -> float:
    even = odd = 0.0
    for pair in range(len(chosen) // 2):
        even, odd = even + table[uint64(chosen[2 * pair])], odd + table[uint64(chosen[2 * pair + 1])]
    return even + odd + (table[chosen[-1]] if len(chosen) % 2 else 0.0)
