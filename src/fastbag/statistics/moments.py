"""Statistics that are functions of a few sums.

Each formula takes the total weight and then its sums. It serves the replicates, the estimate and the
jackknife, and, run on complex numbers, gives its own gradient. Sums are taken about a central value, so
data far from zero loses nothing.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics.sums import sum_the_others

from ..parallel.launch import interruptibly
from .samples import Sample
from .terms import Pipeline, Term, pad

Formula = Callable[..., Array]

# A variance below this share of the squares that it came from is rounding.
_ROUNDING = 2.0**-47


def make_features(sample: Sample, n: int, by_row: Iterable[Array], weight: Floats | None) -> Floats:
    """Each unit's weighted sum of `n` arrays, after its weight if the total of that is not fixed."""
    units, has_weights = sample.units, sample.fixed_total is None
    features = np.zeros((has_weights + n, pad(units.n_units)))
    if has_weights:
        features[0, : units.n_units] = units.n_members if weight is None else units.total(weight)
    for k, values in enumerate(by_row, has_weights):
        features[k, : units.n_units] = units.total(values if weight is None else weight * values)
    return features


def sum_at(features: Floats, counts: Floats) -> Floats:
    """The features' sums at the units' `counts`, as one column."""
    return np.add.reduce(features[:, : len(counts)] * counts, 1, keepdims=True)


def sum_population(sample: Sample, features: Floats) -> Floats:
    """The features' sums, as one column. Without `frequency`, the population is all ones."""
    if sample.units.copies is not None:
        return sum_at(features, sample.population)
    return np.add.reduce(features, 1, keepdims=True)


class Moments(Term):
    def __init__(self, sample: Sample, formula: Formula, *by_row: Array) -> None:
        self._bind(sample, formula, make_features(sample, len(by_row), by_row, sample.weight))

    def _bind(self, sample: Sample, formula: Formula, features: Floats) -> None:
        self.sample, self.samples, self.formula, self.features = sample, [sample.whole], formula, features
        self.width, self.item_ns = len(features), 0.1 * features.size

    def add_stages(self, pipeline: Pipeline, raw: Floats) -> None:
        pipeline.add_sums(self.sample, self.features, raw)

    def apply(self, sums: Array, total: Any) -> Array:
        """The outputs from `sums`, and from `total` if they do not hold the weight."""
        rows = map(sums.__getitem__, range(len(sums)))  # Several times faster than iterating.
        values = self.formula(*rows) if self.sample.fixed_total is None else self.formula(total, *rows)
        return values if self.shape else values[None]

    def finish(self, raw: Array) -> Array:
        if self.sample.fraction == 1:
            return self.apply(raw, self.sample.fixed_total)
        # Scale to a resample of full size. Only a sum would show it, and it must estimate the same total.
        return self.apply(raw / self.sample.fraction, self.sample.units.n_copies)

    def estimate(self) -> Floats:
        return self._apply_once(sum_population(self.sample, self.features), float(self.sample.units.n_copies))

    def at(self, counts: list[Floats]) -> Floats:
        return self._apply_once(sum_at(self.features, counts[0]), float(np.add.reduce(counts[0])))

    def _apply_once(self, sums: Floats, total: float) -> Floats:
        if self.shape:
            return self.apply(sums, total)[:, 0]
        return self.apply(sums[:, 0], total)  # Scalars are several times faster than arrays of one.

    def _sum_the_others(self) -> tuple[Floats, float]:
        population = self.sample.population
        others = np.empty((self.width, len(population)))
        interruptibly(partial(sum_the_others, others, self.features, population), 10 * others.size)
        return others, self.sample.units.n_copies - 1.0

    def leave_units_out(self) -> Floats:
        return self.apply(*self._sum_the_others())


def centred(sample: Sample, x: Floats) -> tuple[float, Floats]:
    """A value amid the others, which no outlier moves, and the deviations from it."""
    rows = sample.reference
    if sample.units.frequency is not None:  # Most rows may be far from most observations.
        ends = sample.row_weights().cumsum()
        counted = x[ends.searchsorted(np.arange(0.5, 15) / 15 * ends[-1])]
    else:
        counted = x[rows] if sample.weight is None else x[rows][sample.weight[rows] > 0]
    few = sorted(counted[:: len(counted) // 16 + 1].tolist())
    centre = few[len(few) // 2]
    return centre, x - centre if sample.weight is None else np.where(sample.weight > 0, x - centre, 0)


def scaled(sample: Sample, x: Floats) -> tuple[float, Floats]:
    """A power of two, and `x` in units of it, so that squares neither overflow nor vanish."""
    unit = math.ldexp(0.5, math.frexp(np.abs(x[sample.reference]).max())[1])
    return unit, x / unit


def _mean(centre: float, total: Array, deviations: Array) -> Array:
    return centre + deviations / total


def _sum(centre: float, total: Array, deviations: Array) -> Array:
    return centre * total + deviations


def _squares_about_mean(total: Array, first: Array, second: Array) -> Array:
    squares = second - first * (first / total)
    return np.where(squares.real <= _ROUNDING * second.real, 0, squares)


def _variance(unit: float, total: Array, first: Array, second: Array) -> Array:
    return _squares_about_mean(total, first, second) / total * unit * unit


def _deviation(unit: float, total: Array, first: Array, second: Array) -> Array:
    return np.sqrt(_squares_about_mean(total, first, second) / total) * unit


def _ignoring_total(combine: Formula, total: Array, *sums: Array) -> Array:
    return combine(*sums)


def _correlation(total: Array, x: Array, xx: Array, y: Array, yy: Array, xy: Array) -> Array:
    spread = np.sqrt(_squares_about_mean(total, x, xx)) * np.sqrt(_squares_about_mean(total, y, yy))
    r = np.where(spread == 0, np.nan, (xy - x * (y / total)) / spread)
    return np.where(abs(r.real) > 1 - _ROUNDING, np.sign(r.real), r)


def _determination(total: Array, y: Array, yy: Array, squared_errors: Array) -> Array:
    squares = _squares_about_mean(total, y, yy)
    return 1 - squared_errors / np.where(squares == 0, np.nan, squares)


def mean(sample: Sample, x: Floats) -> Term:
    centre, deviations = centred(sample, x)
    return Moments(sample, partial(_mean, centre), deviations)


def total(sample: Sample, x: Floats) -> Term:
    centre, deviations = centred(sample, x)
    return Moments(sample, partial(_sum, centre), deviations)


def variance(sample: Sample, x: Floats, formula: Formula = _variance) -> Term:
    unit, z = scaled(sample, centred(sample, x)[1])
    return Moments(sample, partial(formula, unit), z, z * z)


deviation = partial(variance, formula=_deviation)


def of_sums(combine: Formula, sample: Sample, *by_row: Floats) -> Term:
    return Moments(sample, partial(_ignoring_total, combine), *by_row)


def correlation(sample: Sample, x: Floats, y: Floats) -> Term:
    x, y = (scaled(sample, centred(sample, values)[1])[1] for values in (x, y))
    return Moments(sample, _correlation, x, x * x, y, y * y, x * y)


def determination(sample: Sample, y: Floats, predicted: Floats) -> Term:
    unit, z = scaled(sample, centred(sample, y)[1])
    return Moments(sample, _determination, z, z * z, ((y - predicted) / unit) ** 2)
