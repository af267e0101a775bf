"""How `bootstrap` takes `Wild`: the calls that it admits, and the intervals and p-values of its replicates."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, cast

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ...parallel.launch import rounds
from ...sampling.schemes import Scheme, Wild
from ...sampling.units import Units
from ..builtin.least_squares import LeastSquares
from ..builtin.statistic import BuiltIn
from ..intervals.corrections import Correction
from ..intervals.inversion import JointLevels
from ..intervals.options import IntervalOptions
from ..intervals.replicates import Replicates
from ..plan.derived import DerivedPlan
from ..plan.plan import BootstrapPlan
from ..terms.statistic import Statistic
from .regression import WildFits, WildRegression, WildTest
from .sandwich import multiply

MOST_KEPT = 2**23  # Replicates, of all outputs together, whose pivots are kept for later calls.
SIDES = {"two-sided": 0, "greater": 1, "less": -1}
_INVERSES: dict[Any, np.ufunc] = {np.exp: np.log, np.expm1: np.log1p}
_NONLINEAR = 1e-7  # The share of the replicates' range by which a linear function may miss them.


class _AdmittedWild(Wild):
    """The scheme of a design whose one statistic draws its own weights."""

    def _sizes(self, units: Units) -> Ints:
        return units.stratum_totals

    def __repr__(self) -> str:
        return repr(Wild(**vars(self)))


def admit_wild(scheme: Scheme | None, statistics: list[Statistic], by_row: dict[str, Any]) -> Scheme | None:
    """The scheme with which to make the plan that `settle_wild` takes."""
    if not isinstance(scheme, Wild):
        return scheme
    ols = statistics[0]
    if len(statistics) > 1 or not (isinstance(ols, BuiltIn) and ols.make_term is LeastSquares):
        names = ", ".join(repr(each.name) for each in statistics)
        raise ValueError(
            f'Wild() reweights the residuals of "ols", and takes no other statistic, got {names}'
        )
    if "strata" in by_row:
        raise ValueError(
            "Wild() cannot be combined with strata: it keeps every row, so each stratum already keeps its size. "
            "Leave them out, or give X a dummy for each"
        )
    if "counts" in by_row:
        raise ValueError("Wild() cannot be combined with counts: it reweights residuals, and draws no rows")
    return _AdmittedWild(**vars(scheme))


def settle_wild(plan: BootstrapPlan) -> BootstrapPlan:
    """Under `Wild`, change a plan for "ols" to reweight the residuals."""
    if isinstance(scheme := plan.samples[0].design.scheme, Wild):
        term = WildFits(plan.terms[0], scheme)
        plan.entries, plan.terms, plan.estimates = [[term]], [term], {term: plan.estimate}
        plan.is_corrected, plan.remake = True, partial(_remake, plan.remake)
    return plan


def _remake(remake: Callable[[], BootstrapPlan]) -> BootstrapPlan:
    return settle_wild(remake())


@np.errstate(all="ignore")
def _exponentiate(function: Callable[[Any], Any], ends: Iterable[float]) -> tuple[float, ...]:
    """Two ends, each followed by its Monte Carlo error."""
    low, low_error, high, high_error = ends
    return (
        function(low),
        low_error and low_error * np.exp(low),
        function(high),
        high_error and high_error * np.exp(high),
    )


# A regression, and the factor of each of its coefficients in an output.
Linear = tuple[WildRegression | None, Floats]


class WildReplicates(Replicates):
    """`linear` describes each output, or is empty if some output is not linear in one fit's coefficients.

    `exponent` is set if they are exponentials of linear outputs. It holds those, and the function.
    """

    exponent: "tuple[WildReplicates, Callable[[Any], Any]] | None" = None

    def __init__(
        self, plan: BootstrapPlan, n_resamples: int, n_jobs: int | None, progress: bool | None
    ) -> None:
        super().__init__(plan, n_resamples, n_jobs, progress)
        self.linear: list[Linear] = []
        if not plan.is_derived:
            fits = cast(WildFits, plan.terms[0]).fits
            self.linear = [
                (fit, factors) for factors in np.eye(len(self.values) // len(fits)) for fit in fits
            ]
        self.corrections = [fit.correction if fit else Correction(1.0, 1.0) for fit, _ in self.linear]
        self.tests: dict[int, WildTest] = {}

    def method_for_derived(self, method: str) -> str:
        return "expanded" if method == "restricted" and not (self.linear or self.exponent) else method

    def _list_places(self) -> Ints:
        """Where each output is held, in the order that the result shows, which a function of them keeps."""
        return self.plan.arrange(np.arange(len(self.values))).ravel()

    def _list_tests(self) -> Iterator[tuple[int, WildTest]]:
        """Those of the outputs that have replicates."""
        if not self.linear:
            raise ValueError(
                'method "restricted" is not valid with a function of the coefficients that is not linear: it '
                'cannot impose that null. Use "expanded"'
            )
        n_resamples = self.values.shape[1]
        for k, _ in rounds(0, len(self.linear), 1, self.progress, "test"):
            fit, factors = self.linear[k]
            if fit and not math.isnan(self.values[k, 0]):
                test = self.tests.get(k) or fit.test(
                    factors, self.plan.estimate.item(k), n_resamples, self.n_jobs
                )
                if self.values.size <= MOST_KEPT:
                    self.tests[k] = test
                yield k, test

    def _joint_levels(self, options: IntervalOptions) -> JointLevels:
        if options.method != "restricted":
            return super()._joint_levels(options)
        t_values = np.zeros_like(self.values)
        for k, test in self._list_tests():
            t_values[k] = test.list_t_values()
        return JointLevels(t_values, options.alternative != "greater", options.alternative != "less")

    def find_ends(self, outputs: Array, options: IntervalOptions, is_joint: bool = False) -> Floats:
        if options.method != "restricted":
            return super().find_ends(outputs, options, is_joint)
        if self.exponent:
            source, function = self.exponent
            plain = source.find_ends(outputs, options, is_joint)
            plain[:] = [_exponentiate(function, plain[k]) for k in source._list_places()]
            return plain
        side, tail = SIDES[options.alternative], options.tail
        if is_joint and len(outputs) > 1:
            tail = self._joint_levels(options).tail_for(1 - options.confidence_level)
        # Too few resamples can reject nothing. Like other methods, it then goes as far as they do.
        level = max(tail if side else 2 * tail, 1 / (self.values.shape[1] + 1))
        ends = np.full((len(outputs), 4), np.nan)
        n_unbounded, is_first = 0, not self.tests  # The first ends are those of a new result.
        for k, test in self._list_tests():
            low = (-math.inf, 0.0) if side == -1 else test.end(level, 1, not side)
            high = (math.inf, 0.0) if side == 1 else test.end(level, -1, not side)
            ends[k] = low + high
            n_unbounded += math.isinf(low[0]) + math.isinf(high[0]) > abs(side)
        if n_unbounded:
            weights = cast(Wild, self.plan.samples[0].design.scheme).weights
            remedy = "Lower confidence_level" if weights == "webb" else 'Use Wild("webb")'
            warnings.warn(
                f"{n_unbounded} of the intervals are infinite: so few {weights} weights have too few "
                f"patterns to reject any value at this level. {remedy}",
                RuntimeWarning,
                stacklevel=5 if is_first else 3,
            )
        return ends

    def find_p_values(self, nulls: Floats, options: IntervalOptions, is_joint: bool) -> Floats:
        if options.method != "restricted":
            return super().find_p_values(nulls, options, is_joint)
        if self.exponent:
            source, function = self.exponent
            with np.errstate(divide="ignore"):
                nulls = _INVERSES[function](np.maximum(nulls, function(-math.inf)))
            places = source._list_places()
            return source.find_p_values(nulls[places.argsort()], options, is_joint)[places]
        side, p_values = SIDES[options.alternative], np.full(len(nulls), np.nan)
        for k, test in self._list_tests():
            p_values[k] = test.p_value(nulls.item(k), side)
        if is_joint and len(nulls) > 1:
            return np.minimum(self._joint_levels(options).miss_at(p_values if side else p_values / 2), 1)
        return p_values

    def derive(self, function: Callable[[Any], Any], is_vectorised: bool) -> "WildReplicates":
        derived = super().derive(function, is_vectorised)
        assert isinstance(derived, WildReplicates)
        if not self.plan.is_by_segment:
            derived.corrections = self._find_corrections("expanded")[:1] * len(derived.values)
        if self.linear and isinstance(function, np.ufunc) and function in _INVERSES:
            derived.exponent = self, function
        else:
            derived.linear = self._find_linear(derived) if self.linear else []
        return derived

    @np.errstate(all="ignore")
    def _find_linear(self, derived: Replicates) -> list[Linear]:
        """A function is linear if its slopes at the estimate give all its replicates."""
        assert isinstance(derived.plan, DerivedPlan)
        changes = np.nan_to_num(self.values - self.plan.estimate[:, None])
        steps, estimate = abs(changes).max(axis=1), derived.plan.estimate[:, None]
        rises = derived.plan.transform(self.plan.estimate[:, None] + np.diag(steps)) - estimate
        slopes = np.where(steps > 0, rises / steps, 0)
        misses = abs(derived.values - estimate - multiply(slopes, changes)).max(axis=1)
        if not (misses <= _NONLINEAR * np.ptp(derived.values, axis=1))[
            ~np.isnan(derived.values).all(axis=1)
        ].all():
            return []
        linear = []
        for own in slopes:
            used = np.flatnonzero(own).tolist() or [0]
            fits, factors = zip(*(self.linear[k] for k in used), strict=True)
            if len(set(fits)) > 1:
                return []
            linear.append((fits[0], multiply(own[None, used], np.array(factors))[0]))
        return linear
