"""What all the terms of a statistic by segment share, and the one for statistics that are made of sums.

A segment's resample is its part of a resample of all the rows.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints
from fastbag_kernels.drivers import segments as stages
from fastbag_kernels.statistics.segments import WIDTH, Runs

from ...parallel.launch import interruptibly
from ..builtin.moments import Moments
from ..data.samples import Sample, find_scale
from ..terms.pipeline import Pipeline
from ..terms.schedule import TALL_TILE_COUNTS
from ..terms.term import SumsTerm, Term

MOST_BLOCKS = 4  # Of `WIDTH` replicates, in a tall tile.
VALUES_IN_CACHE = 2**13
MOST_SUMS, TALLEST_BATCH = 2**21, 512  # In one batch, where each segment costs Python time in each.


class SubunitSample(Sample):
    """The draws of a sample, with summands for each subunit, and with an origin and units for them in each segment."""

    takes_matrices = False

    def __init__(self, sample: Sample) -> None:
        vars(self).update(vars(sample))
        vars(self).pop("population", None)
        self._whole, self.units, self.fixed_total = sample.whole, sample.subunits, None

    def find_centre(self, x: Floats) -> Floats:
        n_observations = np.ones(len(x), np.int64) if self.units.frequency is None else self.units.frequency
        if self.weight is not None:
            n_observations = n_observations * (self.weight > 0)
        return np.sort(x[self.subunits.spread_rows(n_observations, 15)])[:, 7:8]

    def find_scale(self, deviations: Floats) -> Floats:
        return find_scale(self.subunits.find_largest(np.abs(deviations))[:, None])[:, None]

    def for_rows(self, constant: Floats) -> Floats:
        return constant[:, 0][self.subunits.segment_of_row]


def transpose_counts(pipeline: Pipeline, sample: Sample) -> Array:
    """The sample's counts, laid out for its segments to read. The first request adds that stage."""
    key = "transposed", sample.whole
    if key not in pipeline.buffers:
        tile = pipeline.tile(sample)
        n_blocks = -(-len(tile) // WIDTH)
        pipeline.buffers[key] = scratch(n_blocks * WIDTH * tile.shape[1], tile.dtype.type).reshape(
            n_blocks, -1
        )
        pipeline.add(stages.transpose_tile, stages.TransposeJob(tile, pipeline.buffers[key]))
    return pipeline.buffers[key]


def sum_the_others(sample: Sample, summands: Floats) -> Floats:
    others = np.empty((len(summands), sample.subunits.n_units))
    arguments = others, summands, sample.population, sample.subunits.bounds
    interruptibly(partial(stages.sum_the_others_by_segment, *arguments), 10 * others.size)
    return others


class SegmentTerm(Term):
    """The last axis of its shape has the segments. One with fewer than two units has no replicates.

    `leave_units_out` gives a row for each output of a segment, with its value without one copy of each subunit.

    Attributes
    ----------
    sizes : for each sample, what `Subunits.count_units` gives for the rows that the term reads
    """

    tile_multiple = WIDTH

    def _count_units(self, samples: Sequence[Sample]) -> None:
        self.samples, self.sizes = [sample.whole for sample in samples], {}
        for sample in samples:
            subunits = sample.subunits
            weights = subunits.n_members if sample.weight is None else subunits.total(sample.weight)
            self.sizes[sample.whole] = subunits.count_units(
                np.sign(weights) if self.tells_groups_apart else weights
            )
        self.is_too_small = np.logical_or.reduce([n_units < 2 for n_units, _ in self.sizes.values()])

    def _ask_for_tall_tiles(self) -> None:
        n_blocks = TALL_TILE_COUNTS // (WIDTH * self.samples[0].units.n_units)
        self.tile_multiple = WIDTH * min(max(n_blocks, 1), MOST_BLOCKS)

    def _list_sums(
        self, pipeline: Pipeline, sample: Sample, summands: Floats
    ) -> tuple[Array, Int32s, Ints, Floats]:
        """The first fields of a job that sums each segment's `summands`."""
        subunits = sample.subunits
        return transpose_counts(pipeline, sample), subunits.unit_of_subunit, subunits.bounds, summands

    def _void(self, outputs: Array) -> Array:
        outputs[..., self.is_too_small, :] = np.nan
        return outputs.reshape(-1, outputs.shape[-1])

    def finish(self, interim: Array) -> Array:
        return self._void(interim.reshape(*self.shape, -1))

    def at(self, counts: list[Floats]) -> Floats:
        is_small = counts[0].max() < 256 and (counts[0] == np.floor(counts[0])).all()
        pipeline, interim = Pipeline({}, 0, 1, {}), np.empty((self.width, 1))
        pipeline.tiles[self.samples[0]] = counts[0][None].astype(np.uint8 if is_small else float)
        self.add_stages(pipeline, interim)
        pipeline.run(0, 1)
        return interim[:, 0]


class SegmentSums(SegmentTerm, SumsTerm):
    """Its interim values are each summand's sums in every segment. `formulas` finish those of each segment."""

    def __init__(
        self,
        sample: Sample,
        summands: Floats,
        shape: tuple[int, ...],
        formulas: Mapping[int, Callable[[Array], Array]],
    ) -> None:
        self.sample, self.summands, self.formulas, self.subunits = sample, summands, formulas, sample.subunits
        self._count_units([sample])
        self.shape, self.width = shape, len(summands) * self.subunits.n_segments
        self.item_ns = 0.1 * summands.size + 2 * self.width
        if formulas:
            self.smallest_batch = min(MOST_SUMS // self.width, TALLEST_BATCH)

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        sums = self._list_sums(pipeline, self.sample, self.summands)
        pipeline.add(stages.write_segment_sums, stages.SegmentSumsJob(*sums, interim))

    def finish(self, interim: Array) -> Array:
        sums = interim.reshape(-1, self.shape[-1], interim.shape[1])
        outputs = np.full((*self.shape, interim.shape[1]), np.nan, interim.dtype)
        for segment, formula in self.formulas.items():
            outputs[..., segment, :] = formula(sums[:, segment].copy())
        return self._void(outputs)

    def _sum_at(self, counts: Floats) -> Floats:
        """For each summand, a column of the segments' sums."""
        weighted = self.summands[:, : self.subunits.n_units] * self.subunits.from_units(counts)
        return np.array([self.subunits.sum_by_segment(summand) for summand in weighted])[:, :, None]

    def sum_population(self) -> Floats:
        return self._sum_at(self.samples[0].population).reshape(-1, 1)

    def find_sizes(self) -> Floats:
        of_subunits = np.abs(self.summands[:, : self.subunits.n_units])
        return np.array([self.subunits.reduce_subunits(np.maximum, summand) for summand in of_subunits])


class SegmentMoments(SegmentSums):
    """From a term on a `SubunitSample`, whose one formula has constants for each segment."""

    def __init__(self, term: Moments) -> None:
        super().__init__(term.sample, term.summands, (term.sample.subunits.n_segments,), {})
        self.formula, self.constants = term.formula, term.constants
        self.form, self.are_rates = term.form, term.are_rates

    def finish(self, interim: Array) -> Array:
        return self._apply(list(interim.reshape(-1, *self.shape, interim.shape[1])))

    def nudge(self, sums: Floats, steps: Floats) -> Iterator[Array]:
        """The other sums stay real, which is quicker."""
        by_summand = list(sums.reshape(*steps.shape, -1))
        for k, step in enumerate(steps):
            yield self._apply([*by_summand[:k], by_summand[k] + 1j * step[:, None], *by_summand[k + 1 :]])

    def _apply(self, sums: list[Array]) -> Array:
        outputs, fraction = np.empty(sums[0].shape, np.result_type(*sums)), self.sample.fraction
        step = VALUES_IN_CACHE // outputs.shape[1] + 1
        for first in range(0, len(outputs), step):
            chosen = slice(first, first + step)
            scaled = [each[chosen] if fraction == 1 else each[chosen] / fraction for each in sums]
            outputs[chosen] = self.formula(*(constant[chosen] for constant in self.constants), *scaled)
        return self._void(outputs)

    def at(self, counts: list[Floats]) -> Floats:
        return self.formula(*self.constants, *self._sum_at(counts[0]))[:, 0]

    def leave_units_out(self) -> Floats:
        constants = [self.subunits.from_segments(constant[:, 0]) for constant in self.constants]
        return self.formula(*constants, *sum_the_others(self.sample, self.summands))[None]


class SegmentVariance(SegmentTerm):
    """What one sample adds to the delta method's variances, given gradients by summand, output and item."""

    def __init__(self, sample: Sample, summands: Floats, gradients: Floats) -> None:
        self.samples, self.summands, self.gradients = [sample], summands, gradients
        self.width = gradients.shape[1]
        self.item_ns = 0.2 * self.width / sample.subunits.n_segments * summands.size

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        sample = self.samples[0]
        subunits, stratum_bounds = sample.subunits, sample.units.bounds
        runs = Runs(
            subunits.unit_of_subunit,
            self.summands,
            subunits.stratum_bounds,
            subunits.stratum_of_run,
            subunits.first_strata,
            stratum_bounds,
            scratch(WIDTH * len(stratum_bounds)),
        )
        gradient = scratch(WIDTH * len(self.summands)).reshape(-1, WIDTH)
        columns = transpose_counts(pipeline, sample)
        job = stages.SegmentVariancesJob(columns, runs, self.gradients, gradient, interim)
        pipeline.add(stages.write_segment_variances, job)
