"""Outputs as a function of terms: one term's own, or the contrast between those of two arms."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..data.samples import Sample
from ..data.segments import OneSegment, Subunits
from ..segments.each import EachSegment
from ..terms.term import Term

Combine = Callable[[Sequence[Array]], Array]


class Expression(NamedTuple):
    """It gives each of its outputs for every segment in turn. A call without `by` is one segment."""

    terms: Sequence[Term]
    samples: Sequence[Sample]
    combine: Combine  # From the outputs of its terms.
    estimates: Sequence[Floats]  # Of its terms.
    estimate: Floats
    is_by_segment: bool = False
    has_quick_jackknife: bool = True  # If its terms have one.
    is_smooth: bool = True  # Whether `combine` takes complex numbers.
    reads_all_series: bool = False  # Whether each output may depend on them all.

    @classmethod
    def of(
        cls, terms: Sequence[Term], samples: Sequence[Sample], combine: Combine, is_by_segment: bool = False
    ) -> "Expression":
        estimates = [term.estimate() for term in terms]
        return cls(terms, samples, combine, estimates, combine(estimates), is_by_segment)

    def divide(self, sample: Sample) -> Subunits | OneSegment:
        return sample.subunits if self.is_by_segment else OneSegment(sample.units)

    def leave_subunits_out(self, sample: Sample, subunits: Subunits | OneSegment) -> Floats | None:
        """A segment's outputs in rows, without one copy of each subunit in turn. None if there is no quick way."""
        if not self.has_quick_jackknife:
            return None
        values = []
        for term, estimate in zip(self.terms, self.estimates, strict=True):
            if sample not in term.samples:
                values.append(subunits.from_segments(estimate.reshape(-1, subunits.n_segments)))
                continue
            left_out = term.leave_units_out()
            if left_out is None:
                return None
            values.append(left_out)
        return self.combine(values)

    def split(self) -> Iterator["Expression"]:
        """An expression for each series, if its terms hold several."""
        if self.reads_all_series:
            yield self
            return
        for terms in zip(*(term.split() for term in self.terms), strict=True):
            series = Expression.of(terms, self.samples, self.combine, self.is_by_segment)
            yield series._replace(is_smooth=self.is_smooth)

    def list_parts(self, keeps_small: bool = False) -> Iterator["Part"]:
        """Itself, unless its terms are bound to each segment alone. Then one for each segment and series.

        Segments that are too small to resample are left out, unless it `keeps_small`.
        """
        terms = [term for term in self.terms if isinstance(term, EachSegment)]
        if not (terms and self.is_by_segment):
            yield Part(self, slice(None))
            return
        n_segments = terms[0].shape[-1]
        for segment in terms[0].parts:
            if not all(segment in t.parts and (keeps_small or not t.is_too_small[segment]) for t in terms):
                continue
            parts = [term.parts[segment] for term in terms]
            samples = list(dict.fromkeys(sample for part in parts for sample in part.samples))
            first = segment
            for series in zip(*(part.terms for part in parts), strict=True):
                last = first + math.prod(series[0].shape) * n_segments
                part = Expression.of(series, samples, self.combine)
                yield Part(part, slice(first, last, n_segments), segment)
                first = last


class Part(NamedTuple):
    """Some of an expression's outputs. Its samples stand for those of the whole, in the same order."""

    expression: Expression
    outputs: slice
    segment: int | None = None  # If it has only one of several.
