"""The intervals and p-values of the wild bootstrap, which impose the null."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self, cast

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ...parallel.launch import rounds
from ...sampling.schemes import Wild
from ..intervals.inversion import JointLevels
from ..intervals.options import DEFAULT, IntervalOptions
from ..intervals.replicates import Replicates
from ..plan.derived import OutputFunction
from ..plan.plan import Plan, make_plan
from .regression import WildRegression, WildTest
from .sandwich import multiply
from .term import WildFits, share_weights

MOST_KEPT = 2**23  # Replicates, of all outputs together, whose pivots are kept for later calls.
SIDES = {"two-sided": 0, "greater": 1, "less": -1}
_INVERSES = {"exp": np.log, "expm1": np.log1p}
_NONLINEAR = 1e-7  # The share of the replicates' range by which a linear function may miss them.


class LinearOutputs(NamedTuple):
    """Each is a linear function of the coefficients in one segment, or the exponential of one."""

    segments: Ints
    factors: Floats  # A row for each output, with the factor of each coefficient.
    estimates: Floats  # Of the linear functions.
    exponential: str | None = None  # "exp" or "expm1".


@dataclass(eq=False, repr=False)
class WildReplicates(Replicates):
    linear: LinearOutputs | None = None  # None if some output is not of that form.
    # Worked out when first asked for:
    fits: Sequence[WildRegression | None] = ()
    tests: dict[int, WildTest] = field(default_factory=dict)

    @classmethod
    def allocate(cls, plan: Plan, n_resamples: int, n_jobs: int | None, progress: bool | None) -> Self:
        replicates = super().allocate(plan, n_resamples, n_jobs, progress)
        fits = replicates.fits = cast(WildFits, plan.terms[0]).fits
        n_coefficients = len(replicates.estimate) // len(fits)
        segments = np.arange(len(fits)).repeat(n_coefficients)
        factors = np.tile(np.eye(n_coefficients), (len(fits), 1))
        replicates.linear = LinearOutputs(segments, factors, replicates.estimate)
        replicates.corrections = np.array([fit.correction if fit else (1.0, 1.0) for fit in fits])[segments]
        return replicates

    def method_for_derived(self, method: str) -> str:
        return "expanded" if method in ("restricted", DEFAULT) and self.linear is None else method

    def find_dependent(self) -> Array:
        return np.isnan(self.values).all(axis=1) & np.isfinite(self.estimate)

    def _require_linear(self) -> LinearOutputs:
        if self.linear is None:
            raise ValueError(
                'method "restricted" is not valid with a function of the coefficients that is not linear: it '
                'cannot impose that null. Use "expanded"'
            )
        return self.linear

    def _list_tests(self) -> Iterator[tuple[int, WildTest]]:
        """Those of the outputs that have replicates."""
        segments, factors, estimates, _ = self._require_linear()
        if not self.fits:
            plan = (
                make_plan(self.inputs) if self.is_derived and self.inputs else self.require_plan("restricted")
            )
            self.fits = cast(WildFits, plan.terms[0]).fits
        n_resamples, order = self.values.shape[1], segments.argsort(kind="stable").tolist()
        shared = share_weights(self.fits, 0, n_resamples)
        for position, _ in rounds(0, len(order), 1, self.progress, "test"):
            k = order[position]
            fit, test = self.fits[segments[k]], self.tests.get(k)
            if fit and not math.isnan(self.values[k, 0]):
                if test is None:
                    stored = shared.take(segments[k], self.n_jobs) if shared else None
                    test = fit.test(factors[k], estimates.item(k), n_resamples, self.n_jobs, stored)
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
            weights = cast(Wild, self.resampling.scheme).weights
            remedy = "Lower confidence_level" if weights == "webb" else 'Use Wild("webb")'
            warnings.warn(
                f"{n_unbounded} of the intervals are infinite: so few {weights} weights have too few "
                f"patterns to reject any value at this level. {remedy}",
                RuntimeWarning,
                stacklevel=5 if is_first else 3,
            )
        exponential = self._require_linear().exponential
        if exponential is not None:
            with np.errstate(all="ignore"):
                ends[:, 1::2] = np.where(ends[:, 1::2] == 0, 0, ends[:, 1::2] * np.exp(ends[:, ::2]))
                ends[:, ::2] = getattr(np, exponential)(ends[:, ::2])
        return ends

    def find_p_values(self, nulls: Floats, options: IntervalOptions, is_joint: bool) -> Floats:
        if options.method != "restricted":
            return super().find_p_values(nulls, options, is_joint)
        exponential = self._require_linear().exponential
        if exponential is not None:
            with np.errstate(divide="ignore"):
                nulls = _INVERSES[exponential](np.maximum(nulls, getattr(np, exponential)(-math.inf)))
        side, p_values = SIDES[options.alternative], np.full(len(nulls), np.nan)
        for k, test in self._list_tests():
            p_values[k] = test.p_value(nulls.item(k), side)
        if is_joint and len(nulls) > 1:
            return np.minimum(self._joint_levels(options).miss_at(p_values if side else p_values / 2), 1)
        return p_values

    def derive(self, function: OutputFunction) -> Self:
        derived = super().derive(function)
        derived.linear, derived.tests = None, {}
        if not self.resampling.is_by_segment:
            derived.corrections = self.find_corrections()[:1].repeat(len(derived.values), axis=0)
        if self.linear is None or self.linear.exponential is not None:
            return derived
        if function.function is np.exp or function.function is np.expm1:
            derived.linear = self.linear._replace(exponential=function.function.__name__)
            derived.tests = self.tests
        else:
            derived.linear = self._find_linear(self.linear, function, derived)
        return derived

    @np.errstate(all="ignore")
    def _find_linear(
        self, linear: LinearOutputs, function: OutputFunction, derived: Self
    ) -> LinearOutputs | None:
        """A function is linear if its slopes at the estimate give all its replicates."""
        is_void = np.isnan(derived.values).all(axis=1)
        segments = np.full(len(derived.values), -1)
        factors = np.zeros((len(derived.values), linear.factors.shape[1]))
        misses = derived.values - derived.estimate[:, None]
        for segment in np.unique(linear.segments):
            outputs = np.flatnonzero(linear.segments == segment)
            changes = np.nan_to_num(self.values[outputs] - self.estimate[outputs, None])
            steps = abs(changes).max(axis=1)
            nudged = np.repeat(self.estimate[:, None], len(outputs), axis=1)
            nudged[outputs, np.arange(len(outputs))] += steps
            slopes = np.where(steps > 0, (function(nudged) - derived.estimate[:, None]) / steps, 0)
            moved = np.flatnonzero(slopes.any(axis=1) & ~is_void)
            if (segments[moved] >= 0).any():
                return None
            segments[moved], factors[moved] = segment, multiply(slopes[moved], linear.factors[outputs])
            misses[moved] -= multiply(slopes[moved], changes)
        is_met = abs(misses).max(axis=1) <= _NONLINEAR * np.ptp(derived.values, axis=1)
        if not (is_met | is_void).all():
            return None
        return LinearOutputs(np.where(segments < 0, linear.segments[0], segments), factors, derived.estimate)
