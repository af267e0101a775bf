"""The tasks that write replicates to a matrix, with one row for each replicate."""

from typing import NamedTuple

from ..compiler import kernel
from ..compiler.dtypes import Array, Int32s, Ints
from ..sampling.blocks import BlocksSampler
from ..sampling.multinomial import MultinomialSampler
from ..sampling.order import list_draws, shuffle_values
from ..sampling.sampler import BatchSampler, Sampler, spread_to_rows
from ..sampling.sequences import fill_uniformly
from ..sampling.streams import COUNTS, ORDER, open_stream


class CountsJob(NamedTuple):
    sampler: Sampler
    scratch: Ints
    first_replicate: int
    counts: Array
    unit_of_row: Int32s  # Empty if the units are the rows, in order.
    unit_counts: Array  # Scratch, of the same type as `counts`.


@kernel
def write_counts(job: CountsJob, start: int, stop: int) -> None:
    for item in range(start, stop):
        counts = job.counts[item]
        unit_counts = job.unit_counts if len(job.unit_of_row) else counts
        job.sampler.fill_counts(unit_counts, job.scratch, job.first_replicate + item)
        spread_to_rows(counts, unit_counts, job.unit_of_row)


class BatchCountsJob(CountsJob):
    sampler: BatchSampler


@kernel
def write_counts_at_once(job: BatchCountsJob, start: int, stop: int) -> None:
    job.sampler.fill_batch(job.counts[start:stop], job.scratch, job.first_replicate + start)
    for item in range(start, stop):
        for unit in range(len(job.unit_counts)):
            job.unit_counts[unit] = job.counts[item, unit]
        spread_to_rows(job.counts[item], job.unit_counts, job.unit_of_row)


class ShuffleJob(NamedTuple):
    seed: int
    bounds: Ints
    first_replicate: int
    counts: Int32s
    draws: Ints  # As wide as the largest replicate.


@kernel
def write_shuffled(job: ShuffleJob, start: int, stop: int) -> None:
    """The units that `counts` holds, stratum by stratum, in random order within each."""
    for item in range(start, stop):
        stream = open_stream(job.seed, job.first_replicate + item, ORDER)
        position = 0
        for h in range(len(job.bounds) - 1):
            first, last = job.bounds[h], job.bounds[h + 1]
            size, stream = list_draws(job.draws[item, position:], job.counts[item, first:last], first, stream)
            position += size


class FewDrawsJob(NamedTuple):
    """For replicates with far fewer draws than units, in every stratum, which are listed without being counted."""

    sampler: MultinomialSampler
    first_replicate: int
    draws: Ints


@kernel
def write_few_draws(job: FewDrawsJob, start: int, stop: int) -> None:
    """The units that the sampler would count, stratum by stratum."""
    seed, bounds, sizes = job.sampler
    for item in range(start, stop):
        stream, position = open_stream(seed, job.first_replicate + item, COUNTS), 0
        for h in range(len(sizes)):
            draws = job.draws[item, position : position + sizes[h]]
            stream = fill_uniformly(draws, bounds[h], bounds[h + 1] - bounds[h], stream)
            position += sizes[h]


@kernel
def shuffle_few_draws(job: FewDrawsJob, start: int, stop: int) -> None:
    """Puts sorted draws in the order that `write_shuffled` gives them."""
    seed, _, sizes = job.sampler
    for item in range(start, stop):
        stream, position = open_stream(seed, job.first_replicate + item, ORDER), 0
        for size in sizes:
            stream = shuffle_values(job.draws[item, position : position + size], stream)
            position += size


class RunsJob(NamedTuple):
    sampler: BlocksSampler
    runs: Ints
    first_replicate: int
    draws: Ints


@kernel
def write_runs(job: RunsJob, start: int, stop: int) -> None:
    """The units of a block bootstrap, in the order drawn."""
    for item in range(start, stop):
        position = 0
        for word in range(0, job.sampler.draw_runs(job.runs, job.first_replicate + item), 2):
            for unit in range(job.runs[word], job.runs[word + 1]):
                job.draws[item, position] = unit
                position += 1
