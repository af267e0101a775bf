"""A term is one statistic bound to its data. Threads run terms as stages over tiles of counts."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.compiler.frames import make_frames
from fastbag_kernels.drivers import segments, stages
from fastbag_kernels.sampling.blocks import BlocksSampler
from fastbag_kernels.statistics.block_sums import accumulate, tabulate_blocks
from fastbag_kernels.statistics.segments import WIDTH
from fastbag_kernels.statistics.sums import LANES
from fastbag_kernels.statistics.wide_sums import PANEL, size_of_panels

from ...parallel.launch import GRAIN, LAUNCH_ROUND, Task, ThreadedTask, count_workers, interruptibly, rounds
from ...sampling.design import Design, draws_batches
from ..data.samples import Sample

Designs = Mapping[Sample, Design]

TILE_BYTES = 2**17
RAW_BYTES = 2**20
STAGE_BINDING_NS = 20_000
MANY_STAGES = 64  # Beyond this many, even one thread calls them from compiled code.
MANY_FEATURES = 8  # From this many, a blocked matrix product is the faster way to their sums.
MOST_STACKED = 2**24  # Values of features that may be copied to join others.
# Many features do not stay in the cache, so each pass over them serves a taller tile.
TALL_TILE, TALL_TILE_COUNTS = 64, 2**23


def pad(n: int) -> int:
    return -(-n // LANES) * LANES


def as_outputs(values: Any) -> Floats:
    array = np.asarray(list(values.values()) if isinstance(values, dict) else values)
    if array.dtype.kind not in "biuf" or array.size == 0:
        raise TypeError(f"statistic must return real numbers, got {values!r}")
    return array.astype(np.float64, copy=False)


class Term:
    """Gives `shape` values for each resample of its `samples`, by way of `width` raw numbers."""

    samples: list[Sample]
    shape: tuple[int, ...] = ()
    output_names: Sequence[Any] | None = None  # Along the last axis of `shape`.
    width = 1
    item_ns = 0.0
    largest_batch = 2**62  # Resamples that it can work on at once.
    smallest_batch = 1  # Resamples that make its Python time in each batch worth while.
    tile_multiple = 1  # Of which a tile's height must be one.
    is_serial = False
    runs_in_python = False
    is_one_at_a_time = False  # Whether Python calls a function for each resample.
    is_users = False
    summed: Floats | None = None  # The features whose sums are its first raw numbers.
    tells_groups_apart = False  # Whether it reads their labels, and so may weigh them in any way.
    takes_fractions = True  # Whether the counts given to `at` need not be whole.

    def add_stages(self, pipeline: "Pipeline", raw: Floats) -> None:
        """Have `pipeline` fill `raw`."""

    def fill_in_python(self, raw: Floats, designs: Designs, start: int, n_jobs: int | None) -> None:
        """Or fill `raw` here, for the replicates from `start`."""

    def finish(self, raw: Array) -> Array:
        """From (width, B) to (outputs, B). Called with NumPy's warnings off."""
        return raw

    def estimate(self) -> Floats:
        return self.at([sample.population for sample in self.samples])

    def at(self, counts: list[Floats]) -> Floats:
        """The outputs at given counts of each sample's units. A term that adds sums needs its own."""
        pipeline, raw = Pipeline({}, 0, LANES, {}), np.zeros((self.width, LANES))
        for sample, units in zip(self.samples, counts, strict=True):
            pipeline.tiles[sample] = np.zeros((1, pad(len(units))))
            pipeline.tiles[sample][0, : len(units)] = units
        self.add_stages(pipeline, raw)
        pipeline.run(0, 1)
        return self.finish(raw[:, :1])[:, 0]

    def at_each(self, sample: Sample, counts: Floats) -> Floats:
        """The outputs in columns, at each row of `counts` for `sample`, with any other sample left as it is."""
        values = np.empty((math.prod(self.shape), len(counts)))
        for k, own in enumerate(counts):
            values[:, k] = self.at([own if s is sample else s.population for s in self.samples])
        return values

    def split(self) -> Sequence["Term"]:
        """A term for each series, if this one holds several."""
        return [self]

    def leave_units_out(self) -> Floats | None:
        """The outputs without one copy of each unit in turn, if the term has a quick way to them."""
        return None


class Pipeline:
    """One thread's stages, and the tiles of counts that they share."""

    def __init__(
        self, designs: Designs, first_replicate: int, tile_height: int, tables: dict[int, Floats]
    ) -> None:
        self.tables = tables  # Sums over blocks, which all threads share, by the identity of the features.
        self.designs, self.first_replicate, self.tile_height = designs, first_replicate, tile_height
        self.stages: list[tuple[Task, Any]] = []
        self.tiles: dict[Sample, Array] = {}
        self.transposed: dict[Sample, Array] = {}
        self.panels: dict[Sample, Floats] = {}
        self.summed: set[int] = set()  # The identities of features that already have a stage.
        self.scratch: dict[Design, Ints] = {}

    def add(self, task: Task, job: Any) -> None:
        self.stages.append((task, job))

    def tile(self, sample: Sample) -> Array:
        """The sample's counts. The first request adds the stage that draws them."""
        if (sample := sample.whole) not in self.tiles:
            design, n_units = self.designs[sample], sample.units.n_units
            is_small = not design.is_fractional and design.fits(255)
            tile = np.zeros((self.tile_height, pad(n_units)), np.uint8 if is_small else np.float64)
            sampler, words, first = design.sampler, design.new_scratch(), self.first_replicate
            if draws_batches(sampler):
                self.add(stages.draw_tile_at_once, stages.BatchDrawJob(sampler, words, first, tile))
            else:
                self.add(stages.draw_tile, stages.DrawJob(sampler, words, first, n_units, tile))
            self.tiles[sample] = tile
        return self.tiles[sample]

    def columns(self, sample: Sample) -> Array:
        """The sample's counts, transposed for its segments to read. The first request adds that stage."""
        if sample not in self.transposed:
            tile = self.tile(sample)
            n_blocks = -(-len(tile) // WIDTH)
            columns = scratch(n_blocks * WIDTH * tile.shape[1], tile.dtype.type).reshape(n_blocks, -1)
            self.add(segments.transpose_tile, segments.TransposeJob(tile, columns))
            self.transposed[sample] = columns
        return self.transposed[sample]

    def add_terms(self, terms: Sequence[Term], wide_sums: Sequence["_WideSums"], raw: Floats) -> None:
        """`raw` is that of all the terms."""
        for wide in wide_sums:
            self.add_wide_sums(wide, raw)
        line = 0
        for term in terms:
            term.add_stages(self, raw[line : (line := line + term.width)])

    def add_wide_sums(self, wide: "_WideSums", raw: Floats) -> None:
        """Sum the features of some terms now, ahead of those terms' own stages. `raw` is that of all terms."""
        tile = self.tile(wide.sample)
        if wide.sample not in self.panels:
            self.panels[wide.sample] = scratch(size_of_panels(tile))
        job = stages.WideSumsJob(tile, wide.features, self.panels[wide.sample], wide.lines, raw)
        self.add(stages.write_wide_sums, job)
        self.summed.update(map(id, wide.parts))

    def add_sums(self, sample: Sample, features: Floats, raw: Floats) -> None:
        """Fill the first rows of `raw` with the features' sums."""
        design = self.designs[sample.whole]
        if isinstance(sampler := design.sampler, BlocksSampler):
            if id(features) not in self.tables:
                self.tables[id(features)] = _tabulate(features, sampler)
            if design not in self.scratch:
                self.scratch[design] = design.new_scratch()
            tables = self.tables[id(features)]
            job = stages.BlockSumsJob(sampler, self.scratch[design], self.first_replicate, tables, raw)
            self.add(stages.write_run_sums if sampler.is_geometric else stages.write_block_sums, job)
        elif id(features) not in self.summed:
            self.add(stages.write_sums, stages.SumsJob(self.tile(sample), features, raw))

    def run(self, start: int, stop: int) -> None:
        for first in range(start, stop, self.tile_height):
            last = min(first + self.tile_height, stop)
            for task, job in self.stages:
                task(job, first, last)


def _tabulate(features: Floats, sampler: BlocksSampler) -> Floats:
    tables = np.empty((len(features), 2 * features.shape[1] + 2))
    for k in range(len(features)):
        accumulate(tables[k], features[k])
        if not sampler.is_geometric:
            tabulate_blocks(tables[k], tables[k].copy(), sampler.bounds, int(sampler.length))
    return tables


class _WideSums(NamedTuple):
    """The features of one term, or of several stacked, and the row of all terms' raw numbers for each."""

    sample: Sample
    parts: Sequence[Floats]
    features: Floats
    lines: Ints


def find_wide_sums(terms: Sequence[Term], designs: Designs) -> list[_WideSums]:
    """Terms with few features each are stacked, so that they too share their passes over the counts."""
    stacks: dict[tuple[Sample, int], list[tuple[Floats, range]]] = {}
    line, sizes = 0, dict.fromkeys(designs, 0)
    for term in terms:
        sample, features = term.samples[0], term.summed
        if features is not None and not isinstance(designs[sample].sampler, BlocksSampler):
            is_stacked = len(features) < MANY_FEATURES and sizes[sample] + features.size <= MOST_STACKED
            sizes[sample] += is_stacked * features.size
            key = sample, -1 if is_stacked else line
            stacks.setdefault(key, []).append((features, range(line, line + len(features))))
        line += term.width
    found = []
    for (sample, _), stack in stacks.items():
        parts, ranges = zip(*stack, strict=True)
        if len(lines := np.fromiter(itertools.chain(*ranges), np.int64)) >= MANY_FEATURES:
            found.append(_WideSums(sample, parts, np.vstack(parts) if len(parts) > 1 else parts[0], lines))
    return found


class _ParallelPipelines:
    """Pipelines with the same stages, each on a thread."""

    def __init__(self, pipelines: list[Pipeline], grain: int) -> None:
        self.pipelines, self.grain = pipelines, grain
        frames = [
            make_frames(stage[0][0], [job for _, job in stage])
            for stage in zip(*(pipeline.stages for pipeline in pipelines), strict=True)
        ]
        failed = np.zeros((len(pipelines), 1), np.int64)
        parts = zip(np.stack(frames, axis=1), failed, strict=True)
        jobs = (stages.PipelineJob(own, pipelines[0].tile_height, flag) for own, flag in parts)
        self.task = ThreadedTask(stages.run_pipeline, jobs.__next__, len(pipelines))

    def run(self, start: int, stop: int) -> None:
        with contextlib.suppress(stages.StageError):
            return self.task.run(start, stop, self.grain)
        # Only a direct call lets the stage's own exception out.
        self.pipelines[0].run(int(self.task.jobs[0].failed[0]), stop)


def run_terms(
    terms: Sequence[Term], designs: Designs, start: int, stop: int, n_jobs: int | None, progress: bool | None
) -> Iterator[tuple[slice, list[Floats]]]:
    """Replicates `start` to `stop` in batches: their place in that range, and each term's raw numbers.

    The next batch overwrites those. A replicate's bits do not depend on the range that it is part of.
    """
    n_items = stop - start
    item_ns, n_units, width, largest_batch, is_serial = 0.0, 0, 0, n_items, False
    multiple, smallest_batch = 1, 1
    for design in designs.values():
        item_ns, n_units = item_ns + design.replicate_ns, n_units + design.units.n_units
    for term in terms:
        item_ns, width = item_ns + term.item_ns, width + term.width
        largest_batch, is_serial = min(largest_batch, term.largest_batch), is_serial or term.is_serial
        multiple, smallest_batch = max(multiple, term.tile_multiple), max(smallest_batch, term.smallest_batch)
    worth_ns = max(item_ns - STAGE_BINDING_NS * (len(terms) + 2) / max(n_items, 1), 0)
    n_threads = count_workers(n_jobs, 1 if is_serial else -(-n_items // LANES), LANES * worth_ns)

    most_raw = RAW_BYTES * min(len(terms), 32) // (8 * width)  # Each term costs Python time in each batch.
    # Eight replicates make a pass over the features cheap, where there are enough for all threads.
    height = max(TILE_BYTES // n_units, 2 * LANES)
    if wide_sums := find_wide_sums(terms, designs) if width >= MANY_FEATURES else []:
        tall = min(TALL_TILE, TALL_TILE_COUNTS // n_units)
        height, most_raw = max(min(height, 2 * TALL_TILE), tall) // PANEL * PANEL, max(most_raw, tall)
    height = min(height, most_raw, n_items // n_threads)
    height = pad(-(-max(height, 1) // multiple) * multiple)
    step = max(min(int(n_threads * LAUNCH_ROUND // item_ns), most_raw), smallest_batch)
    step = max(min(max(step // height, n_threads) * height, largest_batch), 1)
    all_raw = np.empty((width, pad(step)))
    ends = itertools.accumulate(term.width for term in terms)
    raws = [all_raw[end - term.width : end] for term, end in zip(terms, ends, strict=True)]
    tables: dict[int, Floats] = {}
    pipelines = [Pipeline(designs, start, height, tables) for _ in range(n_threads)]
    for pipeline in pipelines:
        pipeline.add_terms(terms, wide_sums, all_raw)
    grain = height * max(int(GRAIN // (height * item_ns)), 1)
    n_stages = len(pipelines[0].stages)
    is_compiled = n_stages > (0 if n_threads > 1 else MANY_STAGES) and (n_threads > 1 or n_items > 2 * height)
    runner = _ParallelPipelines(pipelines, grain) if is_compiled else pipelines[0]

    for first, last in rounds(0, n_items, pad(step), progress, "resample"):
        interruptibly(partial(runner.run, first, last), item_ns * (last - first) / n_threads)
        batch = [raw[:, : last - first] for raw in raws]
        for term, raw in zip(terms, batch, strict=True):
            term.fill_in_python(raw, designs, start + first, n_jobs)
        yield slice(first, last), batch
