"""More stages of a bootstrap, as `stages` describes them: logistic regressions, and tables of many classes."""

from typing import NamedTuple

from ..compiler import kernel
from ..compiler.dtypes import Array, Floats, Int32s, uint64
from ..sampling.sampler import clear
from ..statistics.logistic import LogisticSolver


class LogisticJob(NamedTuple):
    tile: Array
    unit_of_row: Int32s
    sample_weight: Floats
    start: Floats  # The coefficients from which every search starts.
    solver: LogisticSolver
    separated: float  # Infinity or NaN: the size of a coefficient that has no finite best value.
    interim: Floats


@kernel
def write_logistic_fits(job: LogisticJob, start: int, stop: int) -> None:
    solver = job.solver
    for item in range(start, stop):
        counts = job.tile[item - start]
        for row in range(len(job.unit_of_row)):
            solver.weights[row] = counts[uint64(job.unit_of_row[row])] * job.sample_weight[row]
        for j in range(len(job.start)):
            solver.coefficients[j] = job.start[j]
        solver.solve(job.interim[:, item % job.interim.shape[1]], job.separated)


class ScatterJob(NamedTuple):
    """Sums of summands that are mostly zero. Entry k adds its weight, for each draw of its unit, to its line."""

    tile: Array
    units: Int32s
    lines: Int32s
    weights: Floats
    sums: Floats  # Scratch.
    interim: Floats


@kernel
def write_scattered_sums(job: ScatterJob, start: int, stop: int) -> None:
    for item in range(start, stop):
        counts, column = job.tile[item - start], item % job.interim.shape[1]
        clear(job.sums)
        for k in range(len(job.units)):
            job.sums[uint64(job.lines[k])] += counts[uint64(job.units[k])] * job.weights[k]
        for line in range(len(job.sums)):
            job.interim[line, column] = job.sums[line]
