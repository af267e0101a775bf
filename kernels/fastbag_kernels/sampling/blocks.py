"""Block bootstraps: runs of neighbouring units, laid end to end until they are as long as the series."""

from typing import NamedTuple

from ..compiler import simd, subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from .elementary import exponentials, log
from .sampler import clear
from .streams import COUNTS, digits_per_word, fair_word, next_word, open_stream, take


class BlocksSampler(NamedTuple):
    """Each stratum is a series, no shorter than `length`. Scratch: 4 words a unit."""

    seed: int
    bounds: Ints
    length: float
    wraps: bool
    is_geometric: bool

    @subroutine
    def draw_runs(self, runs: Ints, replicate: int) -> int:
        """Write the start and stop of each run, in order, and return the number of words written."""
        stream = open_stream(self.seed, replicate, COUNTS)
        length, n_words = int64(self.length), 0
        is_geometric = self.is_geometric and self.length > 1
        scale = -1 / log(simd.splat(1 - 1 / self.length, 1))[0] if is_geometric else 0.0
        for h in range(len(self.bounds) - 1):
            first, last = self.bounds[h], self.bounds[h + 1]
            n_left = last - first
            n_starts = n_left if self.wraps else n_left - length + 1
            per_word, bound = digits_per_word(n_starts)
            while n_left > 0:
                word, stream = fair_word(stream, bound)
                for _ in range(per_word):
                    offset, word = take(word, n_starts)
                    if is_geometric:
                        other, stream = next_word(stream)
                        length = 1 + int64(scale * exponentials(simd.splat(other, 1))[0])
                    stop = first + offset + min(length, n_left)
                    # A block that passes the end is two runs. Writing both always saves a branch.
                    runs[uint64(n_words)], runs[uint64(n_words + 1)] = first + offset, min(stop, last)
                    runs[uint64(n_words + 2)], runs[uint64(n_words + 3)] = first, first + stop - last
                    n_words += 2 + 2 * (stop > last)
                    n_left -= length
                    if n_left <= 0:
                        break
        return n_words

    @subroutine
    def fill_counts(self, counts: Array, scratch: Ints, replicate: int) -> None:
        n_words = self.draw_runs(scratch, replicate)
        # Mark each run's ends and add the marks up. The marks may be negative, which counts cannot hold.
        steps = scratch[n_words : n_words + len(counts) + 1]
        clear(steps)
        for word in range(0, n_words, 2):
            steps[uint64(scratch[word])] += 1
            steps[uint64(scratch[word + 1])] -= 1
        count = 0
        for unit in range(len(counts)):
            count += steps[unit]
            counts[unit] = count
