"""Block bootstraps: runs of neighbouring units, laid end to end until they are as long as the series."""

from typing import NamedTuple

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, int64, uint64
from .elementary import exponentials, log_of
from .sampler import clear
from .streams import COUNTS, Stream, below, digits_per_word, fair_word, next_word, open_stream, take

LANES = 4


@subroutine
def _add_block(runs: Ints, n_words: int, start: int, length: int, first: int, last: int) -> int:
    """A block that passes the series' end is two runs. Writing both always saves a branch."""
    stop = start + length
    runs[uint64(n_words)], runs[uint64(n_words + 1)] = start, min(stop, last)
    runs[uint64(n_words + 2)], runs[uint64(n_words + 3)] = first, first + stop - last
    return n_words + 2 + 2 * (stop > last)


@subroutine
def _draw_geometric(
    runs: Ints, n_words: int, first: int, last: int, mean: float, stream: Stream
) -> tuple[int, Stream]:
    """A geometric length is an exponential, rounded up."""
    scale, n_left = -1 / log_of(1 - 1 / mean), last - first
    while n_left > 0:
        a, stream = next_word(stream)
        b, stream = next_word(stream)
        c, stream = next_word(stream)
        d, stream = next_word(stream)
        lengths = exponentials(simd.lanes((a, b, c, d))) * scale
        for lane in range(LANES):
            if n_left > 0:
                offset, stream = below(stream, last - first)
                length = min(1 + int64(lengths[lane]), n_left)
                n_words = _add_block(runs, n_words, first + offset, length, first, last)
                n_left -= length
    return n_words, stream


class BlocksSampler(NamedTuple):
    """Each stratum is a series that is no shorter than `length`. It needs 4 words of scratch per unit, plus 4."""

    seed: int
    bounds: Ints
    length: float
    wraps: bool
    is_geometric: bool

    @subroutine
    def draw_starts(self, starts: Ints, replicate: int) -> int:
        """Write where each block of fixed length starts, and return their number.

        A series' last block is cut to fit, and is marked by adding the number of units to its start.
        """
        stream, length, n_blocks = open_stream(self.seed, replicate, COUNTS), int64(self.length), 0
        for h in range(len(self.bounds) - 1):
            first, n_units = self.bounds[h], self.bounds[h + 1] - self.bounds[h]
            n_starts = n_units if self.wraps else n_units - length + 1
            per_word, bound = digits_per_word(n_starts)
            end = n_blocks + (n_units - 1) // length + 1
            while n_blocks < end:
                word, stream = fair_word(stream, bound)
                for _ in range(min(per_word, end - n_blocks)):
                    offset, word = take(word, n_starts)
                    starts[uint64(n_blocks)] = first + offset
                    n_blocks += 1
            starts[n_blocks - 1] += self.bounds[-1]
        return n_blocks

    @subroutine
    def draw_runs(self, runs: Ints, replicate: int) -> int:
        """Write the start and stop of each run, in order, and return the number of words written."""
        n_words, n_units = 0, self.bounds[-1]
        if self.is_geometric:
            stream = open_stream(self.seed, replicate, COUNTS)
            for h in range(len(self.bounds) - 1):
                first, last = self.bounds[h], self.bounds[h + 1]
                n_words, stream = _draw_geometric(runs, n_words, first, last, self.length, stream)
            return n_words
        starts, length, h = runs[3 * n_units + 3 :], int64(self.length), 0
        for block in range(self.draw_starts(starts, replicate)):
            first, last = self.bounds[h], self.bounds[h + 1]
            if starts[block] < n_units:
                n_words = _add_block(runs, n_words, starts[block], length, first, last)
            else:
                cut = (last - first - 1) % length + 1
                n_words, h = _add_block(runs, n_words, starts[block] - n_units, cut, first, last), h + 1
        return n_words

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        n_words = self.draw_runs(scratch, replicate)
        # Add 1 at each start and -1 at each stop, then accumulate. `counts` may be unable to hold a -1.
        steps = scratch[n_words : n_words + len(counts) + 1]
        clear(steps)
        for word in range(0, n_words, 2):
            steps[uint64(scratch[word])] += 1
            steps[uint64(scratch[word + 1])] -= 1
        count = 0
        for unit in range(len(counts)):
            count += steps[unit]
            counts[unit] = count


@kernel
def expect_moving_counts(counts: Floats, bounds: Ints, length: int) -> None:
    """Each unit's mean count under moving blocks, which reach the ends of a series less often."""
    for h in range(len(bounds) - 1):
        series = counts[bounds[h] : bounds[h + 1]]
        n_whole, cut = divmod(len(series), length)
        n_starts = len(series) - length + 1
        for unit in range(len(series)):
            n_before = min(unit + 1, n_starts)
            in_whole, in_cut = n_before - max(unit + 1 - length, 0), n_before - max(unit + 1 - cut, 0)
            series[unit] = (n_whole * in_whole + max(in_cut, 0)) / n_starts
