"""Runs terms on a range of replicates: on how many threads, and in tiles and batches of what size."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.compiler.frames import make_frames
from fastbag_kernels.drivers import stages
from fastbag_kernels.statistics.sums import LANES
from fastbag_kernels.statistics.wide_sums import PANEL

from ...parallel.launch import GRAIN, LAUNCH_ROUND, ThreadedTask, count_workers, interruptibly, rounds
from ..data.samples import Sample
from .pipeline import Designs, Pipeline, WideSums, pad, sums_counts
from .term import Term

TILE_BYTES = 2**17
INTERIM_BYTES = 2**20
STAGE_BINDING_NS = 20_000
MANY_SUMMANDS = 8  # From this many, a blocked matrix product is the faster way to their sums.
MOST_STACKED = 2**24  # Values of summands that may be copied to join others.
# Many summands do not stay in the cache, so each pass over them serves a taller tile.
TALL_TILE, TALL_TILE_COUNTS = 64, 2**23


def run_terms(
    terms: Sequence[Term], designs: Designs, start: int, stop: int, n_jobs: int | None, progress: bool | None
) -> Iterator[tuple[slice, list[Floats]]]:
    """Replicates `start` to `stop` in batches: their place in that range, and each term's interim values.

    The next batch overwrites those. A replicate's bits do not depend on the range that it is part of.
    """
    n_items, width = stop - start, sum([term.width for term in terms])
    wide_sums = find_wide_sums(terms, designs) if width >= MANY_SUMMANDS else []
    n_threads, height, batch_size, item_ns = _schedule(terms, designs, n_items, n_jobs, bool(wide_sums))
    all_interim = np.empty((width, batch_size))
    tables: dict[int, Floats] = {}
    pipelines = [Pipeline(designs, start, height, tables) for _ in range(n_threads)]
    for pipeline in pipelines:
        add_terms(pipeline, terms, wide_sums, all_interim)
    run = pipelines[0].run
    if n_threads > 1 and pipelines[0].stages:
        run = _ParallelPipelines(pipelines, grain=height * max(int(GRAIN // (height * item_ns)), 1)).run

    for first, last in rounds(0, n_items, batch_size, progress, "resample"):
        interruptibly(partial(run, first, last), item_ns * (last - first) / n_threads)
        batch = split_by_term(terms, all_interim[:, : last - first])
        for term, interim in zip(terms, batch, strict=True):
            term.fill_in_python(interim, designs, start + first, n_jobs)
        yield slice(first, last), batch


def split_by_term(terms: Sequence[Term], all_interim: Floats) -> list[Floats]:
    interims, line = [], 0
    for term in terms:
        interims.append(all_interim[line : line + term.width])
        line += term.width
    return interims


def finish_terms(terms: Sequence[Term], interims: Sequence[Array]) -> list[Array]:
    return [term.finish(interim) for term, interim in zip(terms, interims, strict=True)]


def add_terms(
    pipeline: Pipeline, terms: Sequence[Term], wide_sums: Sequence[WideSums], all_interim: Floats
) -> None:
    for wide in wide_sums:
        pipeline.add_wide_sums(wide, all_interim)
    for term, interim in zip(terms, split_by_term(terms, all_interim), strict=True):
        term.add_stages(pipeline, interim)


def _schedule(
    terms: Sequence[Term], designs: Designs, n_items: int, n_jobs: int | None, has_wide_sums: bool
) -> tuple[int, int, int, float]:
    """The threads, the replicates in a tile and in a batch, and the cost of one replicate."""
    item_ns, n_units, width, is_serial = 0.0, 0, 0, False
    multiple, smallest_batch, largest_batch = 1, 1, n_items
    for design in designs.values():
        item_ns, n_units = item_ns + design.replicate_ns, n_units + design.units.n_units
    for term in terms:
        item_ns, width = item_ns + term.item_ns, width + term.width
        largest_batch, is_serial = min(largest_batch, term.largest_batch), is_serial or term.is_serial
        multiple, smallest_batch = max(multiple, term.tile_multiple), max(smallest_batch, term.smallest_batch)
    worth_ns = max(item_ns - STAGE_BINDING_NS * (len(terms) + 2) / max(n_items, 1), 0)
    n_threads = count_workers(n_jobs, 1 if is_serial else -(-n_items // LANES), LANES * worth_ns)

    # Each term costs Python time in each batch.
    most_interim = INTERIM_BYTES * min(len(terms), 32) // (8 * width)
    # Eight replicates make a pass over the summands cheap, where there are enough for all threads.
    height = max(TILE_BYTES // n_units, 2 * LANES)
    if has_wide_sums:
        tall = min(TALL_TILE, TALL_TILE_COUNTS // n_units)
        height, most_interim = max(min(height, 2 * TALL_TILE), tall) // PANEL * PANEL, max(most_interim, tall)
    height = min(height, most_interim, n_items // n_threads)
    height = pad(-(-max(height, 1) // multiple) * multiple)
    batch_size = max(min(int(n_threads * LAUNCH_ROUND // item_ns), most_interim), smallest_batch)
    batch_size = min(max(batch_size // height, n_threads) * height, largest_batch)
    return n_threads, height, pad(max(batch_size, 1)), item_ns


def find_wide_sums(terms: Sequence[Term], designs: Designs) -> list[WideSums]:
    """Terms with few summands each are stacked, so that they too share their passes over the counts."""
    stacks: dict[tuple[Sample, int | None], list[tuple[Floats, range]]] = {}
    line, n_stacked = 0, dict.fromkeys(designs, 0)
    for term in terms:
        sample, summands = term.samples[0], term.summed
        if summands is not None and sums_counts(designs[sample]):
            is_stacked = len(summands) < MANY_SUMMANDS and n_stacked[sample] + summands.size <= MOST_STACKED
            if is_stacked:
                n_stacked[sample] += summands.size
            key = sample, None if is_stacked else line
            stacks.setdefault(key, []).append((summands, range(line, line + len(summands))))
        line += term.width
    found = []
    for (sample, _), stack in stacks.items():
        parts, ranges = zip(*stack, strict=True)
        lines = np.fromiter(itertools.chain(*ranges), np.int64)
        if len(lines) >= MANY_SUMMANDS:
            found.append(WideSums(sample, parts, np.vstack(parts) if len(parts) > 1 else parts[0], lines))
    return found


class _ParallelPipelines:
    """Pipelines with the same stages, each run by compiled code on a thread of its own."""

    def __init__(self, pipelines: list[Pipeline], grain: int) -> None:
        self.pipelines, self.grain = pipelines, grain
        frames = [
            make_frames(stage[0][0], [job for _, job in stage])
            for stage in zip(*(pipeline.stages for pipeline in pipelines), strict=True)
        ]
        failed = np.zeros((len(pipelines), 1), np.int64)
        parts = zip(np.stack(frames, axis=1), failed, strict=True)
        jobs = (stages.PipelineJob(bound, pipelines[0].tile_height, flag) for bound, flag in parts)
        self.task = ThreadedTask(stages.run_pipeline, jobs.__next__, len(pipelines))

    def run(self, start: int, stop: int) -> None:
        with contextlib.suppress(stages.StageError):
            return self.task.run(start, stop, self.grain)
        # Only a direct call lets the stage's own exception out.
        self.pipelines[0].run(int(self.task.jobs[0].failed[0]), stop)
