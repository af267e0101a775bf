"""The wild bootstrap of least squares: its replicates, its test with the null imposed, and the test's inversion.

The test is the restricted bootstrap-t that MacKinnon, Nielsen and Webb (2023) call WCR-C, or with the jackknife
WCR-S. Without groups, each row is a cluster.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics import wild as kernels
from fastbag_kernels.statistics.wild import REPLICATES_AT_ONCE, UNITS_AT_ONCE, StoredWeights

from ...parallel.launch import Task, launch
from ...sampling.schemes import Wild
from ..builtin.least_squares import LeastSquares
from ..data.schemes import name_unit
from .sandwich import Sandwich, multiply
from .weights import DISTRIBUTIONS, open_weights

End = tuple[float, float]  # With its Monte Carlo error.

MOST_UNUSED = 8  # Weights that a segment draws for each that it uses. Beyond this, it is given them.
LARGE_SHARE = 0.25  # Of the weight, in one unit that also has over twice the mean.
FARTHEST = 2.0**16  # In standard errors. Beyond it, rounding would hide which replicates are ties.
PRECISION, ROUGH_PRECISION = 2.0**-32, 2.0**-12


class WildTest(NamedTuple):
    """The test of one output, for any null. `side` is 1 for the upper tail, -1 for the lower and 0 for both."""

    estimate: float
    error: float  # The sandwich's, with no correction: any would cancel in the test.
    pivots: Floats
    n: int
    least: tuple[float, float] = 0.0, 0.0  # The smallest p-values: two-sided, and one-sided.

    def _chance(self, t: float, side: int) -> float:
        return max(kernels.chance_beyond(self.pivots, self.n, t, float(side)), self.least[abs(side)])

    @np.errstate(all="ignore")
    def list_t_values(self) -> Floats:
        """Those of the resamples in which the estimate is the truth."""
        if self.error == 0:
            return np.zeros(self.n)
        return self.pivots[kernels.CONSTANT, : self.n] / np.sqrt(self.pivots[kernels.SQUARES, : self.n])

    def p_value(self, null: float, side: int) -> float:
        if self.error == 0:
            is_null = math.isclose(self.estimate, null, rel_tol=1e-12)
            return 1.0 if is_null or side * (self.estimate - null) < 0 else 1 / (self.n + 1)
        t = min(max((self.estimate - null) / self.error, -FARTHEST), FARTHEST)
        return self._chance(t, side)

    def end(self, level: float, sign: int, is_two_sided: bool) -> End:
        """The null at which the p-value falls to `level`: below the estimate if `sign` is 1, or else above it."""
        if self.error == 0:
            return self.estimate, 0.0

        def chance(distance: float) -> float:
            return self._chance(sign * distance, 0 if is_two_sided else sign)

        search = partial(_find_crossing, chance, 0.0 if is_two_sided else -FARTHEST)
        distance = search(level, PRECISION)
        if math.isinf(distance):
            return -sign * distance, 0.0
        reach = 2 * math.sqrt(level * (1 - level) / self.n)
        spread = search(max(level - reach, 1 / (self.n + 1), self.least[not is_two_sided]), ROUGH_PRECISION)
        spread -= search(level + reach, ROUGH_PRECISION)
        return self.estimate - sign * distance * self.error, abs(spread) / 4 * self.error


def _find_crossing(chance: Callable[[float], float], nearest: float, level: float, precision: float) -> float:
    """The greatest distance that is not rejected, by doubling and then bisection."""
    inner, outer = nearest, 2.0
    while chance(outer) > level * (1 + 1e-12):
        if outer >= FARTHEST:
            return math.inf
        inner, outer = outer, 2 * outer
    while outer - inner > precision * max(abs(outer), 1):
        middle = (inner + outer) / 2
        inner, outer = (middle, outer) if chance(middle) > level * (1 + 1e-12) else (inner, middle)
    return inner


class WildRegression:
    """The coefficients of `fit` on its fitted values plus reweighted residuals.

    Its units take the weights at `places` among those that `seed` gives, or by default the first ones. If those
    are far apart they are its `shared_units`, and its methods must be given their `stored` weights.

    Attributes
    ----------
    summands : what each unit's residuals add to each coefficient, in units of the sandwich's `scales`
    is_dependent : the coefficients whose errors the residuals hide, and whose replicates are NaN
    correction : the usual one for few units, as in CR1 and HC1, or with the jackknife CR3
    jackknife : whether it is used, which by default it is if one unit is large
    """

    def __init__(self, fit: LeastSquares, scheme: Wild, seed: int, places: Array | None = None) -> None:
        sample, p = fit.sample, len(fit.transform) - 1
        self.width, self.scheme, self.seed, self.coefficients = len(fit.places), scheme, seed, fit.estimate()
        is_counted = sample.row_weights() > 0
        n = int((is_counted * (1 if sample.units.frequency is None else sample.units.frequency)).sum())
        if n <= p:
            raise ValueError(f"Wild() needs residuals, and so more rows than the {p} coefficients, got {n}")
        self.sandwich = sandwich = Sandwich(fit)
        self.is_dependent = sandwich.find_dependent() | fit.rests_on_one_unit | (fit.places < 0)
        n_units = sandwich.n_units
        if self.is_dependent.all() and fit.places.max() >= 0:
            raise ValueError(
                f"Wild() finds no coefficient's error. {describe_dependence(name_unit(sample.design))}"
            )
        ratio, fit_changes = n_units / (n_units - 1) * (n - 1) / (n - p), sandwich.fit_changes
        weights = sandwich.lines[0][0]
        has_large_unit = weights.max() > max(LARGE_SHARE, 2 / n_units) * weights.sum()
        self.jackknife = has_large_unit if scheme.jackknife is None else scheme.jackknife
        if self.jackknife:
            ratio, fit_changes = (n_units - 1) / n_units, sandwich.solve_without(sandwich.scores)
        self.correction = ratio, float(min(n_units - 1, n - p))
        self.places = np.arange(n_units) if places is None else places[sandwich.copies > 0]
        self.shared_units = self.places[:0]
        if self.places.max() > MOST_UNUSED * n_units:
            self.shared_units, self.places = self.places, np.arange(n_units)
        self.summands = self._by_unit(multiply(sandwich.contrasts, fit_changes))

    def _by_unit(self, matrix: Floats) -> Floats:
        """Transposed and padded, as the kernels take it."""
        table = np.zeros(((self.places.max() // UNITS_AT_ONCE + 1) * UNITS_AT_ONCE, len(matrix)))
        table[self.places] = matrix.T
        return table

    def _run(
        self,
        task: Task,
        tables: tuple[Floats, Floats],
        shape: tuple[int, int],
        start: int,
        n_jobs: int | None,
        stored: StoredWeights | None = None,
    ) -> Floats:
        """The task's output in an array of `shape`, padded on the right."""
        n_items = -(-shape[1] // REPLICATES_AT_ONCE)
        out = np.empty((shape[0], n_items * REPLICATES_AT_ONCE))

        def make_job() -> kernels.WildJob:
            weights = stored or open_weights(self.scheme.weights, self.seed)
            return kernels.WildJob(
                weights, start, *tables, scratch(tables[0].shape[1] * REPLICATES_AT_ONCE), out
            )

        launch(task, make_job, n_items, REPLICATES_AT_ONCE * find_cost(*tables), n_jobs=n_jobs)
        return out

    def fill(self, interim: Floats, start: int, n_jobs: int | None, stored: StoredWeights | None) -> None:
        tables = self.summands, self.summands[:0]
        sums = self._run(
            kernels.write_wild_sums, tables, (self.width, interim.shape[1]), start, n_jobs, stored
        )
        interim[:] = self.coefficients[:, None] + self.sandwich.scales[:, None] * sums[:, : interim.shape[1]]
        interim[self.is_dependent] = np.nan

    def test(
        self,
        factors: Floats,
        estimate: float,
        n_resamples: int,
        n_jobs: int | None,
        stored: StoredWeights | None,
    ) -> WildTest:
        """The test of a linear function of the coefficients.

        Imposing the null moves each unit's scores in proportion to the null's distance from the estimate.
        """
        sandwich, factors = self.sandwich, factors * self.sandwich.scales
        scale = float(abs(factors).max())
        if scale == 0:
            return WildTest(estimate, 0.0, np.empty((5, 0)), n_resamples)
        contrast = multiply(factors[None] / scale, sandwich.contrasts)
        direction = multiply(contrast, sandwich.bread)
        leverages, influences = sandwich.times(direction.T), multiply(direction, sandwich.scores)
        norm = math.sqrt((influences * influences).sum())
        if norm == 0:
            return WildTest(estimate, 0.0, np.empty((5, 0)), n_resamples)
        changes, fit_changes = leverages / (direction * contrast).sum(), sandwich.fit_changes
        if self.jackknife:
            scores, changes = (sandwich.jackknife(each, contrast) for each in (sandwich.scores, changes))
            influences, fit_changes = multiply(direction, scores), multiply(sandwich.bread, scores)
        summands = np.empty((2 * len(sandwich.bread) + 2, sandwich.n_units))
        summands[:1], summands[1:2] = influences / norm, multiply(direction, changes)
        summands[2::2], summands[3::2] = fit_changes / norm, multiply(sandwich.bread, changes)
        tables = self._by_unit(summands), self._by_unit(leverages)
        pivots = self._run(kernels.write_pivots, tables, (5, n_resamples), 0, n_jobs, stored)
        # Equal weights give back the data, so it ties with that share of the resamples.
        values, chances = map(np.array, DISTRIBUTIONS[self.scheme.weights])
        ties = np.diff(chances, append=1) ** sandwich.n_units
        return WildTest(
            estimate, norm * scale, pivots, n_resamples, (ties.sum() / 2, ties[values > 0].sum() / 2)
        )


def find_cost(summands: Floats, *leverages: Floats) -> float:
    """Of one replicate."""
    return 10 + 0.3 * len(summands) + 0.05 * summands.size + sum(0.1 * each.size for each in leverages)


def describe_dependence(unit: str) -> str:
    return (
        f"A coefficient that cannot be estimated without one particular {unit}, such as that of the {unit}'s own "
        "dummy, leaves no trace of its error in the residuals. To test a treatment that only one "
        f'{unit} had, use fastbag.permutation_test((treated, others), "mean") on a figure for each {unit}, such as its '
        "change from before to after"
    )
