"""Tasks that write replicates out, one to a row."""

from typing import NamedTuple

from ..compiler import kernel
from ..compiler.dtypes import Array, Int32s
from ..sampling.sampler import Sampler


class CountsJob(NamedTuple):
    sampler: Sampler
    first_replicate: int
    counts: Array


class IndicesJob(NamedTuple):
    sampler: Sampler
    first_replicate: int
    indices: Array
    scratch: Int32s


@kernel
def write_counts(job: CountsJob, start: int, stop: int) -> None:
    for item in range(start, stop):
        job.sampler.fill_counts(job.counts[item], job.first_replicate + item)


@kernel
def write_indices(job: IndicesJob, start: int, stop: int) -> None:
    for item in range(start, stop):
        job.sampler.fill_indices(job.indices[item], job.scratch, job.first_replicate + item)
