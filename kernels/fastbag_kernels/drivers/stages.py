"""The stages of a bootstrap, and the task that runs them in turn.

One stage draws a tile of counts, small enough to stay in the cache, and the others read it. Each is a task,
compiled alone and called by address, so any design meets any set of statistics without compiling more.

A stage's range is at most one tile. Item i has row `i - start` of the tile, and column i, modulo their
number, of `interim`, the numbers that the statistic is finished from.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, uint64
from ..compiler.frames import task_raises
from ..sampling.blocks import BlocksSampler
from ..sampling.sampler import BatchSampler, Sampler, clear, spread_to_rows
from ..statistics.block_sums import sum_chosen, sum_runs
from ..statistics.order import NO_UNIT, SortedRows, copies_to_cut
from ..statistics.ranking import Ranking
from ..statistics.sums import sum_squares_in_strata, sum_tile
from ..statistics.wide_sums import sum_wide_tile


class StageError(Exception):
    """A stage raised on the tile that starts at `PipelineJob.failed[0]`."""


class PipelineJob(NamedTuple):
    frames: Ints  # One bound stage a row.
    tile_height: int
    failed: Ints


@kernel
def run_pipeline(job: PipelineJob, start: int, stop: int) -> None:
    for first in range(start, stop, job.tile_height):
        for stage in range(len(job.frames)):
            if task_raises(job.frames[stage], first, min(first + job.tile_height, stop)):
                job.failed[0] = first
                raise StageError


class DrawJob(NamedTuple):
    sampler: Sampler
    scratch: Ints
    first_replicate: int
    n_units: int
    tile: Array


@kernel
def draw_tile(job: DrawJob, start: int, stop: int) -> None:
    for item in range(start, stop):
        counts = job.tile[item - start][: job.n_units]
        job.sampler.fill_counts(counts, job.scratch, job.first_replicate + item)


class BatchDrawJob(NamedTuple):
    sampler: BatchSampler
    scratch: Ints
    first_replicate: int
    tile: Array


@kernel
def draw_tile_at_once(job: BatchDrawJob, start: int, stop: int) -> None:
    job.sampler.fill_batch(job.tile[: stop - start], job.scratch, job.first_replicate + start)


class SumsJob(NamedTuple):
    tile: Array
    summands: Floats
    interim: Floats


@kernel
def write_sums(job: SumsJob, start: int, stop: int) -> None:
    sum_tile(job.interim, start % job.interim.shape[1], job.tile, stop - start, job.summands)


class WideSumsJob(NamedTuple):
    tile: Array
    summands: Floats
    panels: Floats  # Scratch.
    lines: Ints  # Each summand's row of `interim`.
    interim: Floats


@kernel
def write_wide_sums(job: WideSumsJob, start: int, stop: int) -> None:
    column = start % job.interim.shape[1]
    sum_wide_tile(job.interim, job.lines, column, job.tile, stop - start, job.summands, job.panels)


class BlockSumsJob(NamedTuple):
    sampler: BlocksSampler
    scratch: Ints
    first_replicate: int
    tables: Floats  # One a summand.
    interim: Floats


@kernel
def write_block_sums(job: BlockSumsJob, start: int, stop: int) -> None:
    """Sums in one step a block, with no counts. A table has the sum for each start of a fixed block."""
    column = start % job.interim.shape[1] - start
    for item in range(start, stop):
        starts = job.scratch[: job.sampler.draw_starts(job.scratch, job.first_replicate + item)]
        for k in range(len(job.tables)):
            job.interim[k, column + item] = sum_chosen(job.tables[k], starts)


@kernel
def write_run_sums(job: BlockSumsJob, start: int, stop: int) -> None:
    """The same for blocks of any length. A table holds running totals."""
    column = start % job.interim.shape[1] - start
    for item in range(start, stop):
        runs = job.scratch[: job.sampler.draw_runs(job.scratch, job.first_replicate + item)]
        for k in range(len(job.tables)):
            job.interim[k, column + item] = sum_runs(job.tables[k], runs)


class WindowJob(NamedTuple):
    """Reads sums from `interim`, and writes the statistic to its last row.

    The sums are: the total weight, unless it is fixed; the weight below each anchor; and, for a trimmed
    mean, the area between the two.
    """

    tile: Array
    rows: SortedRows
    proportion: float
    anchors: Ints
    fixed_total: float  # Or 0.
    is_jackknife: bool  # Item u is then the tile's first row without one copy of unit u.
    interim: Floats


@kernel
def write_windows(job: WindowJob, start: int, stop: int) -> None:
    rows, k = job.rows, 0 if job.fixed_total else 1
    for item in range(start, stop):
        sums = job.interim[:, start % job.interim.shape[1] + item - start]
        counts, skipped = (job.tile[0], item) if job.is_jackknife else (job.tile[item - start], NO_UNIT)
        total = job.fixed_total if job.fixed_total else sums[0]
        if len(job.anchors) == 1:
            sums[-1] = rows.quantile(counts, skipped, job.proportion, total, job.anchors[0], sums[k])
        else:
            cut = copies_to_cut(job.proportion, total)
            lost = rows.area_to(counts, skipped, job.anchors[0], sums[k], cut)
            gained = rows.area_to(counts, skipped, job.anchors[1], sums[k + 1], total - cut)
            sums[-1] = (sums[k + 2] - lost + gained) / (total - 2 * cut)


class RankingJob(NamedTuple):
    tile: Array
    ranking: Ranking
    false: Floats
    true: Floats  # Empty for the AUC.
    interim: Floats


@kernel
def write_ranking_scores(job: RankingJob, start: int, stop: int) -> None:
    for item in range(start, stop):
        counts, column = job.tile[item - start], item % job.interim.shape[1]
        if len(job.true):
            job.interim[0, column] = job.ranking.average_precision(counts, job.false, job.true)
        else:
            job.interim[0, column] = job.ranking.auc(counts, job.false)


class VarianceJob(NamedTuple):
    tile: Array
    summands: Floats
    bounds: Ints  # Of the strata's units.
    gradients: Floats  # By summand, output and item.
    influence: Floats  # Scratch.
    interim: Floats


@kernel
def write_variances(job: VarianceJob, start: int, stop: int) -> None:
    influence = job.influence
    for item in range(start, stop):
        for output in range(len(job.interim)):
            clear(influence)
            for k in range(len(job.summands)):
                slope, summand = job.gradients[k, output, item], job.summands[k]
                for unit in range(len(influence)):
                    influence[unit] += slope * summand[unit]
            variance = sum_squares_in_strata(job.tile[item - start], influence, job.bounds)
            job.interim[output, item % job.interim.shape[1]] = variance


class FunctionJob(NamedTuple):
    tile: Array
    function: Callable[..., Any]
    columns: tuple[Array, ...]
    unit_of_row: Int32s  # Empty if the units are the rows, in order.
    sample_weight: Array  # Of the type of `row_counts`, or empty.
    row_counts: Array  # Scratch.
    interim: Floats


@subroutine
def _weigh_rows(job: FunctionJob, counts: Array) -> None:
    if len(job.unit_of_row):
        spread_to_rows(job.row_counts, counts, job.unit_of_row)
    else:
        for row in range(len(job.row_counts)):
            job.row_counts[row] = counts[row]
    for row in range(len(job.sample_weight)):
        job.row_counts[uint64(row)] *= job.sample_weight[row]


@functools.partial(kernel, allocates=True)
def write_function_values(job: FunctionJob, start: int, stop: int) -> None:
    for item in range(start, stop):
        _weigh_rows(job, job.tile[item - start])
        job.interim[0, item % job.interim.shape[1]] = job.function(job.row_counts, *job.columns)


@functools.partial(kernel, allocates=True)
def write_function_vectors(job: FunctionJob, start: int, stop: int) -> None:
    for item in range(start, stop):
        _weigh_rows(job, job.tile[item - start])
        values = job.function(job.row_counts, *job.columns)
        if len(values) != len(job.interim):
            raise ValueError("statistic must return the same number of values for every resample")
        for output in range(len(values)):
            job.interim[output, item % job.interim.shape[1]] = values[output]
