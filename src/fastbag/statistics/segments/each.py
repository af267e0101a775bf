"""A statistic of each segment, as one term.

A segment's resample is its part of a resample of all the rows. Any statistic can be bound to each segment alone.
`segment_passes` has the terms that serve all segments in one pass.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints
from fastbag_kernels.drivers import segments as stages
from fastbag_kernels.statistics.segments import WIDTH

from ...sampling.design import Design
from ...sampling.schemes import Blocks
from ..data.samples import Arguments, Sample
from ..data.segments import NO_SEGMENT, Cells
from ..functions.callables import PythonFunction
from ..terms.statistic import Statistic
from ..terms.term import TALL_TILE_COUNTS, Designs, Pipeline, Term, find_wide_sums, pad

MOST_RAW = 2**23  # Raw numbers of all segments, that one batch of resamples may have.
# The counts, or row numbers, that are drawn at once for a Python function.
MOST_COUNTS, MOST_LISTED = 2**25, 2**21
TALLEST_BATCH = 4096
MOST_BLOCKS = 4  # Of `WIDTH` replicates, in a tall tile.


class SegmentTerm(Term):
    """The last axis of its shape has the segments. One with fewer than two units has no replicates.

    Attributes
    ----------
    sizes : for each sample, what `Cells.count_units` gives for the rows that the term reads
    """

    tile_multiple = WIDTH

    def _count_units(self, samples: Sequence[Sample]) -> None:
        self.samples, self.sizes = [sample.whole for sample in samples], {}
        for sample in samples:
            cells = sample.cells
            weights = cells.n_members if sample.weight is None else cells.total(sample.weight)
            self.sizes[sample.whole] = cells.count_units(
                np.sign(weights) if self.tells_groups_apart else weights
            )
        self.is_too_small = np.logical_or.reduce([n_units < 2 for n_units, _ in self.sizes.values()])

    def _ask_for_tall_tiles(self) -> None:
        n_blocks = TALL_TILE_COUNTS // (WIDTH * self.samples[0].units.n_units)
        self.tile_multiple = WIDTH * min(max(n_blocks, 1), MOST_BLOCKS)

    def _void(self, outputs: Array) -> Array:
        outputs[..., self.is_too_small, :] = np.nan
        return outputs.reshape(-1, outputs.shape[-1])

    def finish(self, raw: Array) -> Array:
        return self._void(raw.reshape(*self.shape, -1))

    def at(self, counts: list[Floats]) -> Floats:
        is_small = counts[0].max() < 256 and (counts[0] == np.floor(counts[0])).all()
        pipeline, raw = Pipeline({}, 0, 1, {}), np.empty((self.width, 1))
        tile = pipeline.tiles[self.samples[0]] = np.empty(
            (1, len(counts[0])), np.uint8 if is_small else float
        )
        tile[0] = counts[0]
        self.add_stages(pipeline, raw)
        pipeline.run(0, 1)
        return raw[:, 0]

    def leave_cells_out(self) -> Floats:
        """A row for each output of a segment, with its value without one copy of each cell."""
        raise NotImplementedError


class Part(NamedTuple):
    """A statistic bound to one segment. For each sample, it has a sample of its own rows, and their places."""

    terms: list[Term]
    samples: list[Sample]
    rows: list[Ints]
    units: list[Int32s]


class _PartDesign(Design):
    """It describes a segment's units, and never draws."""

    keeps_size = False


def take_segment(sample: Sample, segment: int) -> tuple[Sample, Ints]:
    units, rows = sample.units, sample.cells.rows_of(segment)
    by_row: dict[str, Any] = {"groups": units.groups, "strata": units.strata, "frequency": units.frequency}
    design = _PartDesign(
        len(rows), random_state=0, **{k: own[rows] for k, own in by_row.items() if own is not None}
    )
    design.is_fractional = sample.design.is_fractional
    weight = None if sample.sample_weight is None else sample.sample_weight[rows]
    part = Sample(design, [column.take(rows) for column in sample.columns], weight)
    part.fraction = sample.fraction
    part.group_labels = None if sample.group_labels is None else sample.group_labels[rows]
    if sample.missing is not None and (missing := sample.missing[..., rows]).any():
        part.missing = missing
    return part, rows


class EachSegment(SegmentTerm):
    """Its raw numbers say whether each part's resample is empty, and are then those of each part's terms."""

    def __init__(
        self,
        statistic: Statistic,
        arguments: Arguments,
        take: Callable[[Sample, int], tuple[Sample, Ints]],
        shape: tuple[int, ...] | None,
    ) -> None:
        samples = list(dict.fromkeys(sample for sample, _ in arguments))
        self._count_units(samples)
        if self.is_too_small.all():
            raise ValueError(NO_SEGMENT)
        self.axis = samples[0].cells.axis
        self.parts: dict[int, Part] = {}
        for segment in range(len(self.axis.labels)):
            # A fit may have no solution in a segment. Any function may fail on one that is too small to resample.
            excused = [Exception] * bool(self.is_too_small[segment]) + [ValueError] * statistic.is_built_in
            with contextlib.suppress(*excused), self._naming(segment):
                part, found = self._bind(statistic, arguments, [take(sample, segment) for sample in samples])
                shape = found if shape is None and not self.is_too_small[segment] else shape
                if found != shape and not (statistic.is_built_in or self.is_too_small[segment]):
                    raise ValueError(
                        f"statistic must return one shape for every segment, got {shape} and {found}"
                    )
                self.parts[segment] = part
        self.parts = {
            k: part for k, part in self.parts.items() if self._n_outputs(part) == math.prod(shape or ())
        }
        if shape is None or not self.parts:
            raise ValueError(
                f"{statistic.name} is undefined in every segment, or each has too few rows or groups"
            )
        self.shape = (*shape, len(self.axis.labels))
        self._describe([term for part in self.parts.values() for term in part.terms])

    @staticmethod
    def _n_outputs(part: Part) -> int:
        return sum(math.prod(term.shape) for term in part.terms)

    def _bind(
        self, statistic: Statistic, arguments: Arguments, taken: list[tuple[Sample, Ints]]
    ) -> tuple[Part, tuple[int, ...]]:
        own, rows = (
            dict(zip(self.samples, [part for part, _ in taken], strict=True)),
            [rows for _, rows in taken],
        )
        columns = {id(c): part for s in own for c, part in zip(s.columns, own[s].columns, strict=True)}
        terms, shape = statistic.bind([(own[sample], columns[id(column)]) for sample, column in arguments])
        terms = [series for term in terms for series in term.split()]  # So that those of two arms match.
        units = [
            own[s].units.of_units("by", s.units.numbers[r]) for s, r in zip(self.samples, rows, strict=True)
        ]
        return Part(terms, list(own.values()), rows, units), shape

    def _describe(self, terms: list[Term]) -> None:
        self.width = len(self.parts) + sum(term.width for term in terms)
        self.item_ns = sum(term.item_ns + 20 for term in terms) + self.samples[0].cells.n_units
        self.output_names = terms[0].output_names
        self.is_users, self.is_serial = (
            any(getattr(t, name) for t in terms) for name in ("is_users", "is_serial")
        )
        self.takes_fractions = all(term.takes_fractions for term in terms)
        if any(term.tells_groups_apart for term in terms):
            self.tells_groups_apart = True
            self._count_units(self.samples)
        self.runs_in_python = all(term.runs_in_python for term in terms)
        self.is_one_at_a_time = all(term.is_one_at_a_time for term in terms)
        # Each part costs Python time in each batch, and a few misses of the cache in each tile.
        self._ask_for_tall_tiles()
        self.smallest_batch = min(4 * len(self.parts), MOST_RAW // self.width, TALLEST_BATCH)
        if self.runs_in_python:
            n_rows = sum(sample.units.n_rows for sample in self.samples)
            most = MOST_LISTED if isinstance(self.samples[0].design.scheme, Blocks) else MOST_COUNTS
            tallest = WIDTH if self.is_one_at_a_time else TALLEST_BATCH
            self.smallest_batch = self.largest_batch = max(
                min(most // n_rows, MOST_RAW // self.width, tallest), 1
            )

    @contextlib.contextmanager
    def _naming(self, segment: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            error.add_note(
                f"This was in the segment {self.axis.labels[segment]!r}. A resample may hold fewer of its rows than "
                "the data does, unless you pass the same labels as strata="
            )
            raise

    def _split_raw(self, raw: Array) -> Iterator[tuple[int, Part, Array, Array]]:
        """Each part, with whether its resamples are empty, and its terms' raw numbers."""
        line = len(self.parts)
        for is_empty, (segment, part) in zip(raw, self.parts.items(), strict=False):
            yield segment, part, is_empty, raw[line : (line := line + sum(term.width for term in part.terms))]

    def add_stages(self, pipeline: Pipeline, raw: Floats) -> None:
        if self.runs_in_python:
            return
        tile, parts = pipeline.tile(self.samples[0]), self.parts.values()
        shared = scratch(len(tile) * pad(max(len(part.units[0]) for part in parts)), tile.dtype)
        pipeline.designs = {**pipeline.designs, **{part.samples[0]: part.samples[0].design for part in parts}}
        for _, part, is_empty, own in self._split_raw(raw):
            sample, units = part.samples[0], part.units[0]
            own_tile = pipeline.tiles[sample] = shared[: len(tile) * pad(len(units))].reshape(len(tile), -1)
            is_consecutive = bool((units[1:] - units[:-1] == 1).all())
            pipeline.add(
                stages.write_segment_tile,
                stages.SegmentTileJob(tile, units, is_consecutive, own_tile, is_empty),
            )
            pipeline.add_terms(part.terms, find_wide_sums(part.terms, {sample: sample.design}), own)

    def fill_in_python(self, raw: Floats, designs: Designs, start: int, n_jobs: int | None) -> None:
        if not self.runs_in_python:
            return
        n_items, is_ordered = raw.shape[1], isinstance(self.samples[0].design.scheme, Blocks)
        drawn: list[Any] = [
            _list_by_segment(sample.cells, designs[sample].list_rows(start, start + n_items, n_jobs))
            if is_ordered
            else _count_by_unit(designs[sample], start, n_items, n_jobs)
            for sample in self.samples
        ]
        for segment, part, is_empty, own in self._split_raw(raw):
            is_empty[:], term = False, part.terms[0]
            assert isinstance(term, PythonFunction)
            with self._naming(segment):
                if self.is_too_small[segment]:
                    own[:] = np.nan
                elif is_ordered:
                    places = zip(part.rows, drawn, strict=True)
                    term.fill_from_rows(
                        own, [[rows.searchsorted(r[segment]) for r in of] for rows, of in places]
                    )
                else:
                    term.fill_from_counts(
                        own, [of[:, units] for units, of in zip(part.units, drawn, strict=True)]
                    )

    def finish(self, raw: Array) -> Array:
        outputs = np.full((math.prod(self.shape[:-1]), self.shape[-1], raw.shape[1]), np.nan)
        for segment, part, _, own in self._split_raw(raw):
            line = output = 0
            for term in part.terms:
                values = term.finish(own[line : (line := line + term.width)])
                outputs[output : (output := output + len(values)), segment] = values
        places, items = (raw[: len(self.parts)] != 0).nonzero()
        outputs[:, np.array(list(self.parts))[places], items] = np.nan
        return self._void(outputs)

    def _gather(self, values: Iterator[tuple[int, list[Floats]]]) -> Floats:
        outputs = np.full((math.prod(self.shape[:-1]), self.shape[-1]), np.nan)
        for segment, own in values:
            outputs[:, segment] = np.concatenate(own)
        return outputs.ravel()

    def estimate(self) -> Floats:
        return self._gather((k, [term.estimate() for term in part.terms]) for k, part in self.parts.items())

    def at(self, counts: list[Floats]) -> Floats:
        drawn = {
            k: [c[units] for c, units in zip(counts, part.units, strict=True)]
            for k, part in self.parts.items()
        }
        return self._gather(
            (k, [term.at(own) for term in self.parts[k].terms])
            for k, own in drawn.items()
            if all(map(np.any, own))
        )


def _count_by_unit(design: Design, start: int, n_items: int, n_jobs: int | None) -> Array:
    is_small = not design.is_fractional and design.fits(255)
    return design.count_units(start, n_items, n_jobs, np.int32 if is_small else np.float64)


def _list_by_segment(cells: Cells, resamples: Any) -> list[list[Ints]]:
    """Each resample's rows in each segment, in the order in which they were drawn."""
    listed = []
    for rows in map(cells.sort_by_segment, resamples):
        listed.append(np.split(rows, cells.segment_of_row[rows].searchsorted(np.arange(1, cells.n_segments))))
    return listed
