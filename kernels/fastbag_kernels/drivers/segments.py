"""The stages of a bootstrap by segment. They follow the rules of `stages.py`.

A subunit is the rows that one unit has in one segment. Segment s has those from `bounds[s]` to `bounds[s + 1]`, and
`units` has the unit of each. `columns` has a row for each `WIDTH` rows of the tile.
"""

from typing import NamedTuple

from ..compiler import kernel, simd
from ..compiler.dtypes import Array, Floats, Int32s, Ints, uint64
from ..sampling.sampler import clear
from ..statistics.order import SortedRows
from ..statistics.segments import (
    WIDTH,
    RankedSegments,
    Runs,
    SegmentSolver,
    SortedSegments,
    store_lanes,
    sum_three,
    transpose,
)
from ..statistics.sums import LANES, sum_the_others
from .stages import WindowJob, write_windows


class TransposeJob(NamedTuple):
    tile: Array
    columns: Array


@kernel
def transpose_tile(job: TransposeJob, start: int, stop: int) -> None:
    for row in range(0, stop - start, WIDTH):
        transpose(job.columns[row // WIDTH], job.tile, row, stop - start - 1)


class SegmentSumsJob(NamedTuple):
    columns: Array
    units: Int32s
    bounds: Ints
    summands: Floats  # Of the subunits.
    interim: Floats  # By summand, and then by segment.


@kernel
def write_segment_sums(job: SegmentSumsJob, start: int, stop: int) -> None:
    n_segments, n_summands = len(job.bounds) - 1, len(job.summands)
    for row in range(0, stop - start, WIDTH):
        columns, column = job.columns[row // WIDTH], start % job.interim.shape[1] + row
        for segment in range(n_segments):
            first, last = job.bounds[segment], job.bounds[segment + 1]
            for k in range(0, n_summands, 3):
                if k + 2 < n_summands:
                    a, b, c = sum_three(columns, job.units, job.summands, k, first, last)
                    store_lanes(job.interim[(k + 2) * n_segments + segment], column, c, stop - start - row)
                else:
                    a, b, _ = sum_three(columns, job.units, job.summands, k, first, last)
                store_lanes(job.interim[k * n_segments + segment], column, a, stop - start - row)
                if k + 1 < n_summands:
                    store_lanes(job.interim[(k + 1) * n_segments + segment], column, b, stop - start - row)


class SegmentVariancesJob(NamedTuple):
    columns: Array
    runs: Runs
    gradients: Floats  # By summand, output and item. Each output comes for every segment in turn.
    gradient: Floats  # Scratch, for those of one output in `WIDTH` items.
    interim: Floats


@kernel
def write_segment_variances(job: SegmentVariancesJob, start: int, stop: int) -> None:
    n_segments = len(job.runs.first_runs) - 1
    for row in range(0, stop - start, WIDTH):
        columns, column = job.columns[row // WIDTH], start % job.interim.shape[1] + row
        n_lanes = min(stop - start - row, WIDTH)
        job.runs.count_draws(columns)
        for output in range(len(job.interim)):
            for k in range(len(job.gradient)):
                for lane in range(n_lanes):
                    job.gradient[k, lane] = job.gradients[k, output, uint64(start + row + lane)]
            variances = job.runs.sum_squares(columns, output % n_segments, job.gradient)
            store_lanes(job.interim[output], column, variances, n_lanes)


class SegmentWindowsJob(NamedTuple):
    columns: Array
    units: Int32s
    bounds: Ints
    summands: Floats  # Each subunit's weight, and the part of it that lies before its segment's start.
    rows: SortedSegments
    proportion: float
    is_trimmed: bool
    cuts: Floats  # Scratch.
    interim: Floats


@kernel
def write_segment_windows(job: SegmentWindowsJob, start: int, stop: int) -> None:
    for row in range(0, stop - start, WIDTH):
        columns, column = job.columns[row // WIDTH], start % job.interim.shape[1] + row
        for segment in range(len(job.interim)):
            first, last = job.bounds[segment], job.bounds[segment + 1]
            total, below, _ = sum_three(columns, job.units, job.summands, 0, first, last)
            means = job.rows.window_means(
                columns, segment, total, below, job.proportion, job.is_trimmed, job.cuts
            )
            store_lanes(job.interim[segment], column, means, stop - start - row)


@kernel
def leave_subunits_out_of_windows(
    interim: Floats, rows: SortedSegments, proportion: float, anchors: Ints, population: Floats, bounds: Ints
) -> None:
    """The jackknife of `write_windows`, for each segment. The units of `rows` are subunits."""
    for segment in range(len(anchors)):
        first, last = rows.bounds[segment], rows.bounds[segment + 1]
        ordered = SortedRows(rows.values[first:last], rows.units[first:last], rows.weights[first:last])
        if first < last:
            job = WindowJob(population, ordered, proportion, anchors[segment], 0.0, True, interim)
            write_windows(job, bounds[segment], bounds[segment + 1])


class SegmentRankingsJob(NamedTuple):
    columns: Array
    rows: RankedSegments
    interim: Floats


@kernel
def write_segment_rankings(job: SegmentRankingsJob, start: int, stop: int) -> None:
    for row in range(0, stop - start, WIDTH):
        columns, column = job.columns[row // WIDTH], start % job.interim.shape[1] + row
        for segment in range(len(job.interim)):
            store_lanes(job.interim[segment], column, job.rows.scores(columns, segment), stop - start - row)


@kernel
def leave_subunits_out_of_rankings(
    left_out: Floats, rows: RankedSegments, population: Floats, bounds: Ints, columns: Floats
) -> None:
    """Each lane lacks a copy of one subunit. The units of `rows` are subunits, counted from their segment's first."""
    for segment in range(len(bounds) - 1):
        first, n_subunits = bounds[segment], bounds[segment + 1] - bounds[segment]
        for subunit in range(n_subunits):
            simd.store(columns, subunit * WIDTH, simd.splat(population[first + subunit], WIDTH))
        for subunit in range(0, n_subunits, WIDTH):
            for lane in range(min(WIDTH, n_subunits - subunit)):
                columns[(subunit + lane) * WIDTH + lane] -= 1
            store_lanes(left_out, first + subunit, rows.scores(columns, segment), n_subunits - subunit)
            for lane in range(min(WIDTH, n_subunits - subunit)):
                columns[(subunit + lane) * WIDTH + lane] += 1


class SegmentFitsJob(NamedTuple):
    columns: Array
    units: Int32s
    bounds: Ints
    summands: Floats  # Of the subunits.
    solver: SegmentSolver
    interim: Floats  # By coefficient, and then by segment.


@kernel
def write_segment_fits(job: SegmentFitsJob, start: int, stop: int) -> None:
    n_segments, n_summands, sums = len(job.bounds) - 1, len(job.summands), job.solver.sums
    for segment in range(n_segments):
        first, last = job.bounds[segment], job.bounds[segment + 1]
        for row in range(0, stop - start, sums.shape[1]):
            for lane in range(0, sums.shape[1], WIDTH):
                columns = job.columns[min(row + lane, stop - start - 1) // WIDTH]
                for k in range(0, n_summands, 3):
                    a, b, c = sum_three(columns, job.units, job.summands, k, first, last)
                    simd.store(sums[min(k + 2, n_summands - 1)], lane, c)
                    simd.store(sums[min(k + 1, n_summands - 1)], lane, b)
                    simd.store(sums[k], lane, a)
            column = start % job.interim.shape[1] + row
            job.solver.fit(job.interim, segment, n_segments, column, stop - start - row, segment)


@kernel
def fit_columns(coefficients: Floats, sums: Floats, solver: SegmentSolver, bounds: Ints) -> None:
    """Solve the columns of `sums` from `bounds[s]` to `bounds[s + 1]` in the basis of segment s."""
    for segment in range(len(bounds) - 1):
        last = bounds[segment + 1]
        for column in range(bounds[segment], last, solver.sums.shape[1]):
            for k in range(len(sums)):
                for lane in range(solver.sums.shape[1]):
                    solver.sums[k, lane] = sums[k, min(column + lane, last - 1)]
            solver.fit(coefficients, 0, 1, column, last - column, segment)


class SegmentTileJob(NamedTuple):
    tile: Array
    units: Int32s
    segment_tile: Array
    is_empty: Floats  # A row of `interim`.


@kernel
def write_segment_tile(job: SegmentTileJob, start: int, stop: int) -> None:
    """Copy out one segment's counts. An empty resample gets its first unit, so that nothing divides by 0."""
    n_units = len(job.units)
    for row in range(stop - start):
        counts, copied = job.tile[row], job.segment_tile[row]
        for unit in range(n_units):
            copied[unit] = counts[uint64(job.units[unit])]
        clear(copied[n_units:])
        is_empty = True
        for first in range(0, len(copied), LANES):
            if simd.bits(simd.load(copied, first, LANES) > 0):
                is_empty = False
                break
        copied[0] += is_empty
        job.is_empty[start % len(job.is_empty) + row] = is_empty


@kernel
def sum_the_others_by_segment(others: Floats, summands: Floats, population: Floats, bounds: Ints) -> None:
    for segment in range(len(bounds) - 1):
        first, last = bounds[segment], bounds[segment + 1]
        sum_the_others(others[:, first:last], summands[:, first:last], population[first:last])
