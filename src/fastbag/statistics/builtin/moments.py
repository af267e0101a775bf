"""Statistics that are functions of a few sums.

Each formula takes the total weight and then its sums. It serves the replicates, the estimate and the
jackknife, and, run on complex numbers, gives its own gradient. Sums are taken about a central value, so
data far from zero loses nothing.
"""

import copy
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics.sums import sum_the_others

from ...parallel.launch import interruptibly
from ..data.samples import Sample, find_scale
from ..terms.pipeline import Pipeline, pad
from ..terms.schedule import MANY_SUMMANDS
from ..terms.term import SumsTerm, Term

Formula = Callable[..., Array]
Form = Literal["mean", "total", "ratio"]

# A variance below this share of the squares that it came from is rounding.
ROUNDING = 2.0**-47


def make_summands(sample: Sample, by_row: Sequence[Array] | Array, weight: Floats | None) -> Floats:
    """Each unit's weighted sums of arrays, after its weight if the total of that is not fixed.

    An array is one series, or a matrix with one in each row.
    """
    units, has_weights, n_series = sample.units, sample.fixed_total is None, math.prod(by_row[0].shape[:-1])
    shape = has_weights + len(by_row) * n_series, pad(units.n_units)
    summands = np.zeros(shape) if n_series == 1 else scratch(math.prod(shape)).reshape(shape)
    if has_weights:
        summands[0, : units.n_units] = units.n_members if weight is None else units.total(weight)
    for k, values in enumerate(by_row):
        first = has_weights + k * n_series
        summands[first : first + n_series, : units.n_units] = units.total(
            values if weight is None else weight * values
        )
    return summands


def sum_at(summands: Floats, counts: Floats) -> Floats:
    """The summands' sums at the units' `counts`, as one column."""
    return np.add.reduce(summands[:, : len(counts)] * counts, 1, keepdims=True)


def sum_population(sample: Sample, summands: Floats) -> Floats:
    """The summands' sums, as one column. Without `frequency`, the population is all ones."""
    if sample.units.copies is not None:
        return sum_at(summands, sample.population)
    return np.add.reduce(summands, 1, keepdims=True)


class Moments(SumsTerm):
    """`formula(*constants, total, *sums)`. The arrays `by_row` may hold many series, each with its constants."""

    form: Form | None = None  # If it is one of those, which have intervals of their own.
    are_rates: Array | bool = False  # Whether each series is the share of some rows that have an event.

    def __init__(
        self, sample: Sample, formula: Formula, *by_row: Array, constants: Sequence[Floats] = ()
    ) -> None:
        self.sample, self.samples, self.formula, self.constants = sample, [sample.whole], formula, constants
        self.shape = by_row[0].shape[:-1]
        self._set_summands(make_summands(sample, by_row, sample.weight))

    def _set_summands(self, summands: Floats) -> None:
        self.summands = self.summed = summands
        self.width = len(summands)
        self.item_ns = (0.1 if self.width < MANY_SUMMANDS else 0.04) * summands.size

    def split(self) -> Sequence[Term]:
        if not self.shape:
            return [self]
        terms = [copy.copy(self) for _ in range(self.shape[0])]
        weight_rows = [0] if self.sample.fixed_total is None else []
        for k, term in enumerate(terms):
            term.shape, term.constants = (), [constant[k, 0] for constant in self.constants]
            term.are_rates = np.broadcast_to(self.are_rates, self.shape)[k]
            term._set_summands(
                self.summands[[*weight_rows, *range(len(weight_rows) + k, self.width, len(terms))]]
            )
        return terms

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        pipeline.add_sums(self.sample, self.summands, interim)

    def apply(self, sums: Array, total: float | Array | None) -> Array:
        """The outputs from `sums`, and from `total` if they do not hold the weight."""
        if self.sample.fixed_total is None:
            total, sums = sums[0], sums[1:]
        if self.shape:
            moments = sums.reshape(len(sums) // self.shape[0], self.shape[0], sums.shape[1])
            return self.formula(*self.constants, total, *moments)
        rows = map(sums.__getitem__, range(len(sums)))  # Several times faster than iterating.
        return self.formula(*self.constants, total, *rows)[None]

    def finish(self, interim: Array) -> Array:
        if self.sample.fraction == 1:
            return self.apply(interim, self.sample.fixed_total)
        # Scale to a resample of full size. Only a sum would show it, and it must estimate the same total.
        return self.apply(interim / self.sample.fraction, self.sample.units.n_copies)

    def sum_population(self) -> Floats:
        return sum_population(self.sample, self.summands)

    def estimate(self) -> Floats:
        return self._apply_once(self.sum_population(), float(self.sample.units.n_copies))

    def at(self, counts: list[Floats]) -> Floats:
        return self._apply_once(sum_at(self.summands, counts[0]), float(np.add.reduce(counts[0])))

    def _apply_once(self, sums: Floats, total: float) -> Floats:
        if self.shape:
            return self.apply(sums, total)[:, 0]
        return self.apply(sums[:, 0], total)  # Scalars are several times faster than arrays of one.

    def leave_units_out(self) -> Floats:
        population = self.sample.population
        others = np.empty((self.width, len(population)))
        interruptibly(partial(sum_the_others, others, self.summands, population), 10 * others.size)
        return self.apply(others, self.sample.units.n_copies - 1.0)


def scale_weights(sample: Sample) -> Floats:
    """The weight of each row, in units that keep products in range and round nothing."""
    weight = sample.weight
    return np.ones(sample.units.n_rows) if weight is None else weight / find_scale(weight)


def centred(sample: Sample, x: Floats) -> tuple[Floats, Floats]:
    centre = sample.find_centre(x)
    deviations = x - sample.for_rows(centre)
    return centre, deviations if sample.weight is None else np.where(sample.weight > 0, deviations, 0)


def _standardised(sample: Sample, x: Floats) -> tuple[Floats, Floats]:
    """The scale of the deviations from the centre, and those in units of it."""
    deviations = centred(sample, x)[1]
    scale = sample.find_scale(deviations)
    return scale, np.divide(deviations, sample.for_rows(scale), out=deviations)


def _mean(centre: float, total: Array, deviations: Array) -> Array:
    return centre + deviations / total


def _sum(centre: float, total: Array, deviations: Array) -> Array:
    return centre * total + deviations


def _squares_about_mean(total: Array, first: Array, second: Array) -> Array:
    squares = second - first * (first / total)
    return np.where(squares.real <= ROUNDING * second.real, 0, squares)


def _variance(unit: float, total: Array, first: Array, second: Array) -> Array:
    return _squares_about_mean(total, first, second) / total * unit * unit


def _deviation(unit: float, total: Array, first: Array, second: Array) -> Array:
    return np.sqrt(_squares_about_mean(total, first, second) / total) * unit


def _ignoring_total(combine: Formula, total: Array, *sums: Array) -> Array:
    return combine(*sums)


def _correlation(total: Array, x: Array, xx: Array, y: Array, yy: Array, xy: Array) -> Array:
    spread = np.sqrt(_squares_about_mean(total, x, xx)) * np.sqrt(_squares_about_mean(total, y, yy))
    r = np.where(spread == 0, np.nan, (xy - x * (y / total)) / spread)
    return np.where(abs(r.real) > 1 - ROUNDING, np.sign(r.real), r)


def _determination(total: Array, y: Array, yy: Array, squared_errors: Array) -> Array:
    squares = _squares_about_mean(total, y, yy)
    return 1 - squared_errors / np.where(squares == 0, np.nan, squares)


def _are_flags(x: Floats) -> Array | bool:
    """For each series. The first row rules out most at once."""
    first = x[..., 0]
    return bool(((first == 0) | (first == 1)).any()) and ((x == 0) | (x == 1)).all(axis=-1)


def mean(sample: Sample, x: Floats, may_be_rate: bool = True) -> Term:
    centre, deviations = centred(sample, x)
    term = Moments(sample, _mean, deviations, constants=[centre])
    term.form, term.are_rates = "mean", may_be_rate and _are_flags(x)
    return term


def total(sample: Sample, x: Floats) -> Term:
    centre, deviations = centred(sample, x)
    term = Moments(sample, _sum, deviations, constants=[centre])
    term.form = "total"
    return term


def ratio(sample: Sample, parts: Floats, wholes: Floats, divide: Formula = operator.truediv) -> Term:
    term = Moments(sample, partial(_ignoring_total, divide), parts, wholes)
    term.form, term.are_rates = "ratio", _are_flags(wholes)
    if np.any(term.are_rates):
        term.are_rates = term.are_rates & _are_flags(parts) & np.array((parts <= wholes).all(axis=-1))
    return term


def variance(sample: Sample, x: Floats, formula: Formula = _variance) -> Term:
    unit, z = _standardised(sample, x)
    return Moments(sample, formula, z, z * z, constants=[unit])


deviation = partial(variance, formula=_deviation)


def of_sums(combine: Formula, sample: Sample, *by_row: Floats) -> Term:
    return Moments(sample, partial(_ignoring_total, combine), *by_row)


def correlation(sample: Sample, x: Floats, y: Floats) -> Term:
    x, y = (_standardised(sample, values)[1] for values in (x, y))
    return Moments(sample, _correlation, x, x * x, y, y * y, x * y)


def determination(sample: Sample, y: Floats, predicted: Floats) -> Term:
    unit, z = _standardised(sample, y)
    return Moments(sample, _determination, z, z * z, ((y - predicted) / sample.for_rows(unit)) ** 2)
