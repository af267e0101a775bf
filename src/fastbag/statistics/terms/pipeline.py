"""One thread's share of a bootstrap: a stage that draws a tile of counts, and the stages that read it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.drivers import stages
from fastbag_kernels.sampling.blocks import BlocksSampler
from fastbag_kernels.statistics.block_sums import accumulate, tabulate_blocks
from fastbag_kernels.statistics.sums import LANES
from fastbag_kernels.statistics.wide_sums import size_of_panels

from ...parallel.launch import Task
from ...sampling.design import Design, draws_batches
from ..data.samples import Sample

Designs = Mapping[Sample, Design]


def pad(n: int) -> int:
    return -(-n // LANES) * LANES


class WideSums(NamedTuple):
    """The summands of one term, or of several stacked, and the row of all terms' interim values for each."""

    sample: Sample
    parts: tuple[Floats, ...]
    summands: Floats
    lines: Ints


class Pipeline:
    """One thread's stages, and the tiles of counts that they share."""

    def __init__(
        self, designs: Designs, first_replicate: int, tile_height: int, tables: dict[int, Floats]
    ) -> None:
        self.designs, self.first_replicate, self.tile_height = designs, first_replicate, tile_height
        self.tables = tables  # What all threads share, by the identity of the summands that it comes from.
        self.stages: list[tuple[Task, object]] = []
        self.tiles: dict[Sample, Array] = {}
        self.buffers: dict[tuple[str, Sample], Array] = {}  # Any others that a sample's stages share.
        self.summed: set[int] = set()  # The identities of summands that already have a stage.

    def add(self, task: Task, job: object) -> None:
        self.stages.append((task, job))

    def run(self, start: int, stop: int) -> None:
        for first in range(start, stop, self.tile_height):
            last = min(first + self.tile_height, stop)
            for task, job in self.stages:
                task(job, first, last)

    def tile(self, sample: Sample) -> Array:
        """The sample's counts. The first request adds the stage that draws them."""
        sample = sample.whole
        if sample not in self.tiles:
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

    def add_sums(self, sample: Sample, summands: Floats, interim: Floats) -> None:
        """Fill the first rows of `interim` with the summands' sums."""
        if not sums_counts(self.designs[sample.whole]):
            self._add_block_sums(sample.whole, summands, interim)
        elif id(summands) not in self.summed:
            self.add(stages.write_sums, stages.SumsJob(self.tile(sample), summands, interim))

    def add_wide_sums(self, wide: WideSums, interim: Floats) -> None:
        """Sum the summands of some terms now, ahead of those terms' own stages. `interim` is that of all terms."""
        tile, key = self.tile(wide.sample), ("panels", wide.sample)
        if key not in self.buffers:
            self.buffers[key] = scratch(size_of_panels(tile))
        self.add(
            stages.write_wide_sums,
            stages.WideSumsJob(tile, wide.summands, self.buffers[key], wide.lines, interim),
        )
        self.summed.update(map(id, wide.parts))

    def _add_block_sums(self, sample: Sample, summands: Floats, interim: Floats) -> None:
        """A block's sums take one look-up in a table, and need no counts."""
        design, key = self.designs[sample], ("blocks", sample)
        sampler = design.sampler
        assert isinstance(sampler, BlocksSampler)
        if id(summands) not in self.tables:
            self.tables[id(summands)] = _tabulate(summands, sampler)
        if key not in self.buffers:
            self.buffers[key] = design.new_scratch()
        job = stages.BlockSumsJob(
            sampler, self.buffers[key], self.first_replicate, self.tables[id(summands)], interim
        )
        self.add(stages.write_run_sums if sampler.is_geometric else stages.write_block_sums, job)


def sums_counts(design: Design) -> bool:
    """Whether its sums are found from counts."""
    return not isinstance(design.sampler, BlocksSampler)


def _tabulate(summands: Floats, sampler: BlocksSampler) -> Floats:
    tables = np.empty((len(summands), 2 * summands.shape[1] + 2))
    for k in range(len(summands)):
        accumulate(tables[k], summands[k])
        if not sampler.is_geometric:
            tabulate_blocks(tables[k], tables[k].copy(), sampler.bounds, int(sampler.length))
    return tables
