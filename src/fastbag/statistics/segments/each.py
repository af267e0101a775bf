"""Any statistic, bound to each segment alone, as one term."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints
from fastbag_kernels.drivers import segments as stages
from fastbag_kernels.statistics.segments import WIDTH

from ...sampling.design import Design
from ..data.samples import Arguments, Sample
from ..data.segments import NO_SEGMENT
from ..functions.callables import PythonFunction
from ..functions.labels import UnknownLabelError
from ..functions.statistic import PythonStatistic
from ..terms.pipeline import Designs, Pipeline, pad
from ..terms.schedule import add_terms, find_wide_sums, split_by_term
from ..terms.statistic import BoundTerms, Statistic
from ..terms.term import SumsTerm, Term
from .term import SegmentSums, SegmentTerm

Take = Callable[[Sample, int], tuple[Sample, Ints]]  # `take_segment`, with a cache.

MOST_INTERIM = 2**23  # Interim values of all segments, that one batch of resamples may have.
# The counts, or row numbers, that are drawn at once for a Python function.
MOST_COUNTS, MOST_LISTED = 2**25, 2**21
TALLEST_BATCH = 4096


def bind_each_segment(
    statistic: Statistic, arms: Sequence[Arguments], shape: tuple[int, ...] | None
) -> list[BoundTerms]:
    """`shape` is that of one segment's outputs, where it is known."""
    take = functools.cache(take_segment)  # Paired arms share their samples.
    try:
        terms = [EachSegment(statistic, arm, take, shape) for arm in arms]
    except UnknownLabelError:
        if not isinstance(statistic, PythonStatistic):
            raise
        segments = range(arms[0][0][0].subunits.n_segments)
        statistic.gather_labels(
            _take_arguments(arm, take, k) for arm in arms for k in segments if _has_rows(arm, k)
        )
        terms = [EachSegment(statistic, arm, take, shape) for arm in arms]
    return [([term], term.shape[:-1]) for term in terms]


def _has_rows(arguments: Arguments, segment: int) -> bool:
    return all(
        sample.subunits.bounds[segment] < sample.subunits.bounds[segment + 1] for sample, _ in arguments
    )


def _take_arguments(arguments: Arguments, take: Take, segment: int) -> Arguments:
    taken = []
    for sample, column in arguments:
        part, position = take(sample, segment)[0], list(map(id, sample.columns)).index(id(column))
        taken.append((part, part.columns[position]))
    return taken


class BoundSegment(NamedTuple):
    """A statistic bound to one segment. For each sample, it has a sample of its own rows, and their places."""

    terms: list[Term]
    samples: Sequence[Sample]
    rows: Sequence[Ints]
    units: list[Int32s]


class _PartDesign(Design):
    """It describes a segment's units, and never draws."""

    keeps_size = False


def take_segment(sample: Sample, segment: int) -> tuple[Sample, Ints]:
    units, rows = sample.units, sample.subunits.rows_of(segment)
    groups, strata = (None if codes is None else codes[rows] for codes in (units.groups, units.strata))
    frequency = None if units.frequency is None else units.frequency[rows]
    design = _PartDesign(len(rows), groups=groups, strata=strata, frequency=frequency, random_state=0)
    design.is_fractional = sample.design.is_fractional
    weight = None if sample.sample_weight is None else sample.sample_weight[rows]
    part = Sample(design, [column.take(rows) for column in sample.columns], weight)
    part.fraction = sample.fraction
    part.group_labels = None if sample.group_labels is None else sample.group_labels[rows]
    if sample.missing is not None and sample.missing[..., rows].any():
        part.missing = sample.missing[..., rows]
    return part, rows


class EachSegment(SegmentTerm):
    """Its interim values say whether each part's resample is empty, and are then those of each part's terms."""

    def __init__(
        self, statistic: Statistic, arguments: Arguments, take: Take, shape: tuple[int, ...] | None
    ) -> None:
        samples = list(dict.fromkeys(sample for sample, _ in arguments))
        self._count_units(samples)
        if self.is_too_small.all():
            raise ValueError(NO_SEGMENT)
        self.axis = samples[0].subunits.axis
        self.parts: dict[int, BoundSegment] = {}
        for segment in range(len(self.axis.labels)):
            # A fit may have no solution in a segment. Any function may fail on one that is too small to resample.
            excused: tuple[type[Exception], ...] = (ValueError,) if statistic.is_built_in else ()
            if self.is_too_small[segment]:
                excused = (Exception,)
            with contextlib.suppress(*excused), self._naming(segment):
                part, found = self._bind(statistic, arguments, take, segment)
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
    def _n_outputs(part: BoundSegment) -> int:
        return sum(math.prod(term.shape) for term in part.terms)

    def _bind(
        self, statistic: Statistic, arguments: Arguments, take: Take, segment: int
    ) -> tuple[BoundSegment, tuple[int, ...]]:
        parts, rows = zip(*(take(sample, segment) for sample in self.samples), strict=True)
        units = [
            part.units.of_units("by", sample.units.numbers[of_part])
            for sample, part, of_part in zip(self.samples, parts, rows, strict=True)
        ]
        terms, shape = statistic.bind(_take_arguments(arguments, take, segment))
        terms = [series for term in terms for series in term.split()]  # So that those of two arms match.
        return BoundSegment(terms, parts, rows, units), shape

    def _describe(self, terms: list[Term]) -> None:
        self.width = len(self.parts) + sum(term.width for term in terms)
        self.item_ns = sum(term.item_ns + 20 for term in terms) + self.samples[0].subunits.n_units
        self.output_names = terms[0].output_names
        self.is_users = any(term.is_users for term in terms)
        self.is_serial = any(term.is_serial for term in terms)
        self.takes_fractions = all(term.takes_fractions for term in terms)
        if any(term.tells_groups_apart for term in terms):
            self.tells_groups_apart = True
            self._count_units(self.samples)
        self.runs_in_python = all(term.runs_in_python for term in terms)
        self.is_one_at_a_time = all(term.is_one_at_a_time for term in terms)
        # Each part costs Python time in each batch, and a few misses of the cache in each tile.
        self._ask_for_tall_tiles()
        self.smallest_batch = min(4 * len(self.parts), MOST_INTERIM // self.width, TALLEST_BATCH)
        if self.runs_in_python:
            n_rows = sum(sample.units.n_rows for sample in self.samples)
            most = MOST_LISTED if self.samples[0].rules.draws_blocks else MOST_COUNTS
            tallest = WIDTH if self.is_one_at_a_time else TALLEST_BATCH
            self.smallest_batch = self.largest_batch = max(
                min(most // n_rows, MOST_INTERIM // self.width, tallest), 1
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

    def _split_interim(self, interim: Array) -> Iterator[tuple[int, BoundSegment, Array, Array]]:
        """Each part, with whether its resamples are empty, and its terms' interim values."""
        line = len(self.parts)
        for is_empty, (segment, part) in zip(interim, self.parts.items(), strict=False):
            width = sum(term.width for term in part.terms)
            yield segment, part, is_empty, interim[line : line + width]
            line += width

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        if self.runs_in_python:
            return
        tile, parts = pipeline.tile(self.samples[0]), self.parts.values()
        shared = scratch(len(tile) * pad(max(len(part.units[0]) for part in parts)), tile.dtype)
        pipeline.designs = {**pipeline.designs, **{part.samples[0]: part.samples[0].design for part in parts}}
        for _, part, is_empty, of_part in self._split_interim(interim):
            sample, units = part.samples[0], part.units[0]
            pipeline.tiles[sample] = shared[: len(tile) * pad(len(units))].reshape(len(tile), -1)
            job = stages.SegmentTileJob(tile, units, pipeline.tiles[sample], is_empty)
            pipeline.add(stages.write_segment_tile, job)
            add_terms(pipeline, part.terms, find_wide_sums(part.terms, {sample: sample.design}), of_part)

    def fill_in_python(self, interim: Floats, designs: Designs, start: int, n_jobs: int | None) -> None:
        if not self.runs_in_python:
            return
        stop, is_ordered = start + interim.shape[1], self.samples[0].rules.draws_blocks
        draw = _list_by_segment if is_ordered else _count_by_unit
        drawn = [draw(sample, designs[sample], start, stop, n_jobs) for sample in self.samples]
        for segment, part, is_empty, of_part in self._split_interim(interim):
            is_empty[:], term = False, part.terms[0]
            assert isinstance(term, PythonFunction)
            with self._naming(segment):
                if self.is_too_small[segment]:
                    of_part[:] = np.nan
                elif is_ordered:
                    pairs = zip(part.rows, drawn, strict=True)
                    rows = [
                        [kept.searchsorted(each[segment]) for each in resamples] for kept, resamples in pairs
                    ]
                    term.fill_from_rows(of_part, rows)
                else:
                    counts = [
                        np.take(each, units, axis=1) for units, each in zip(part.units, drawn, strict=True)
                    ]
                    term.fill_from_counts(of_part, counts)

    def finish(self, interim: Array) -> Array:
        outputs = np.full((math.prod(self.shape[:-1]), self.shape[-1], interim.shape[1]), np.nan)
        for segment, part, _, of_part in self._split_interim(interim):
            output = 0
            for term, of_term in zip(part.terms, split_by_term(part.terms, of_part), strict=True):
                values = term.finish(of_term)
                outputs[output : output + len(values), segment] = values
                output += len(values)
        places, items = (interim[: len(self.parts)] != 0).nonzero()
        outputs[:, np.array(list(self.parts))[places], items] = np.nan
        return self._void(outputs)

    def _gather(self, values: Iterator[tuple[int, list[Floats]]]) -> Floats:
        outputs = np.full((math.prod(self.shape[:-1]), self.shape[-1]), np.nan)
        for segment, of_terms in values:
            outputs[:, segment] = np.concatenate(of_terms)
        return outputs.ravel()

    def estimate(self) -> Floats:
        return self._gather((k, [term.estimate() for term in part.terms]) for k, part in self.parts.items())

    def at(self, counts: list[Floats]) -> Floats:
        drawn = {
            k: [c[units] for c, units in zip(counts, part.units, strict=True)]
            for k, part in self.parts.items()
        }
        return self._gather(
            (k, [term.at(of_part) for term in self.parts[k].terms])
            for k, of_part in drawn.items()
            if all(map(np.any, of_part))
        )

    def as_sums(self) -> SegmentSums | None:
        terms = {k: part.terms[0] for k, part in self.parts.items() if len(part.terms) == 1}
        sums = {k: term for k, term in terms.items() if isinstance(term, SumsTerm)}
        if len(sums) < len(self.parts) or len({term.width for term in sums.values()}) > 1:
            return None
        sample = self.samples[0]
        summands = np.zeros((next(iter(sums.values())).width, sample.subunits.n_units))
        for k, term in sums.items():
            subunits = term.sample.units.of_units("by", sample.subunits.numbers[self.parts[k].rows[0]])
            summands[:, subunits] = term.summands[:, : len(subunits)]
        return SegmentSums(sample, summands, self.shape, {k: term.finish for k, term in sums.items()})


def _count_by_unit(sample: Sample, design: Design, start: int, stop: int, n_jobs: int | None) -> Any:
    is_small = not design.is_fractional and design.fits(255)
    return design.count_units(start, stop - start, n_jobs, np.int32 if is_small else np.float64)


def _list_by_segment(
    sample: Sample, design: Design, start: int, stop: int, n_jobs: int | None
) -> list[list[Ints]]:
    """Each resample's rows in each segment, in the order in which they were drawn."""
    subunits, listed = sample.subunits, []
    for rows in map(subunits.sort_by_segment, design.list_rows(start, stop, n_jobs)):
        starts = subunits.segment_of_row[rows].searchsorted(np.arange(1, subunits.n_segments))
        listed.append(np.split(rows, starts))
    return listed
