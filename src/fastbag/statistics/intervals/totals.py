"""A mean, a rate or a ratio as the totals that each unit adds to its two sums."""

from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..builtin.moments import Moments
from ..data.samples import Sample
from ..plan.expression import Expression
from ..segments.term import SegmentMoments, SubunitSample

MeanTerm = Moments | SegmentMoments


def list_mean_terms(expression: Expression) -> list[MeanTerm]:
    """Those of its arms, or none unless all are means, totals or ratios of sums."""
    terms = [term for term in expression.terms if isinstance(term, MeanTerm) and term.form]
    return terms if len(terms) == len(expression.terms) else []


class Totals(NamedTuple):
    """Each has a row for each series, and a column for each unit, or under `by` for each subunit."""

    sample: Sample
    influences: Floats  # What one copy adds to the error of its output.
    shares: Floats  # Of its output's denominator. One row may stand for all.
    has_equal_shares: bool

    def add(self, values: Array) -> Floats:
        """For each output, the sum over its units' copies."""
        return add_by_output(self.sample, values)

    def spread(self, of_outputs: Array) -> Array:
        return spread_to_units(self.sample, of_outputs)

    def count_units(self) -> Floats:
        """Kish's effective number, for each output."""
        squares = self.add(self.shares * self.shares)
        return 1 / squares.repeat(len(self.influences) // len(self.shares))

    def find_largest(self) -> Floats:
        """For each output, the size of the largest influence."""
        sizes = abs(self.influences)
        if isinstance(self.sample, SubunitSample):
            return self.sample.subunits.reduce_subunits(np.maximum, sizes[0])
        return sizes.max(axis=1)


def add_by_output(sample: Sample, values: Floats) -> Floats:
    if sample.units.copies is not None:
        values = values * sample.population
    if isinstance(sample, SubunitSample):
        return sample.subunits.sum_by_segment(values[0])
    return np.add.reduce(values, 1)


def spread_to_units(sample: Sample, of_outputs: Array) -> Array:
    if isinstance(sample, SubunitSample):
        return sample.subunits.from_segments(of_outputs)[None]
    return of_outputs[:, None]


def split_sums(term: MeanTerm) -> tuple[Floats, Floats | None]:
    """What each unit adds to the numerator, less a constant for a mean, and to the denominator unless that is 1."""
    sample = term.sample
    summands, weights = term.summands[:, : sample.units.n_units], None
    if sample.fixed_total is None:
        summands, weights = summands[1:], summands[:1]
    if term.form == "ratio":
        return summands[: len(summands) // 2], summands[len(summands) // 2 :]
    if term.form == "total":
        totals = summands if weights is None else summands + term.constants[0] * weights
        return totals * sample.units.n_copies, None
    return summands, weights


def find_totals(term: MeanTerm) -> Totals:
    sample, (numerators, weights) = term.sample, split_sums(term)
    shares = np.ones((1, sample.units.n_units)) if weights is None else weights
    is_equal = weights is None or bool((weights == 1).all())
    whole = spread_to_units(sample, add_by_output(sample, shares))
    whole[whole == 0] = np.inf  # Such an output is undefined, and must not spoil the sums of others.
    shares, numerators = shares / whole, numerators / whole
    influences = numerators - spread_to_units(sample, add_by_output(sample, numerators)) * shares
    return Totals(sample, influences, shares, is_equal)
