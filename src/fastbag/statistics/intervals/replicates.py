"""The statistic of every resample, and the rule that each method has for the ends of an interval."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics import intervals as kernels

from ...inputs.parameters import check_integer
from ..builtin.curve_terms import CurvePoint
from ..data.layout import UNLIMITED, OutputLayout
from ..plan import workers
from ..plan.derived import OutputFunction, derive_plan
from ..plan.plan import Plan, PlanInputs, make_plan, require_defined
from ..plan.resampling import Resampling
from .bands import list_points, widen_rule
from .corrections import find_corrections, pass_on_corrections
from .ends import Method, Rule, list_batches, make_rule, set_corrections, summarise_outputs
from .inversion import JointLevels, find_tails
from .jackknife import Influence, find_acceleration, find_influences
from .options import IntervalOptions
from .studentized import studentize

MAX_STORED = 2**31  # Replicates, of all outputs together, that a result may hold: 16 GiB.
_KINDS = {
    "percentile": kernels.PERCENTILE,
    "expanded": kernels.PERCENTILE,
    "basic": kernels.BASIC,
    "normal": kernels.NORMAL,
    "BC": kernels.CORRECTED,
    "BCa": kernels.CORRECTED,
    "studentized": kernels.STUDENTIZED,
}


@dataclass(eq=False, repr=False)
class Replicates:
    """Each array has a row for each output. Only the jackknife and t values need more than the plain fields."""

    layout: OutputLayout
    resampling: Resampling
    estimate: Floats
    values: Floats
    centre: Floats | None = None  # About which the values scatter, if that is not the estimate.
    points: Sequence[CurvePoint | None] = ()  # If some outputs are points of curves.
    is_derived: bool = False  # Whether the outputs are a user's function of those that `inputs` give.
    # Worked out when first asked for:
    acceleration: Floats | None = None
    corrections: Floats | None = None
    pivots: tuple[Floats, Floats] | None = None  # What `studentize` gives.
    # What works those out:
    inputs: PlanInputs | None = None  # None if they hold a user's function, or are not all in this process.
    plan: Plan | None = None
    n_jobs: int | None = None
    progress: bool | None = None

    @classmethod
    def allocate(cls, plan: Plan, n_resamples: int, n_jobs: int | None, progress: bool | None) -> Self:
        """Replicates that an executor has yet to fill."""
        estimate = plan.estimate
        require_defined(estimate, plan.layout, plan.resampling)
        values = allocate_values(len(estimate), n_resamples)
        replicates = cls(plan.layout, plan.resampling, estimate, values, plan.find_centre())
        replicates.plan, replicates.n_jobs, replicates.progress = plan, n_jobs, progress
        if not any(term.is_users for term in plan.terms):
            replicates.inputs = plan.inputs
        if any(statistic.is_curve for statistic in plan.inputs.statistics):
            replicates.points = list_points(plan)
        return replicates

    def fill(self, start: int) -> None:
        """Draw the replicates from `start` on, in this process and in any that it starts."""
        assert self.plan is not None
        workers.fill(self.plan, self.values[:, start:], start, self.n_jobs, self.progress)

    def find_plan(self) -> Plan | None:
        """A result that was pickled makes its plan again."""
        if self.plan is None and self.inputs is not None and not self.is_derived:
            self.plan = make_plan(self.inputs)
        return self.plan

    def require_plan(self, method: str) -> Plan:
        plan = self.find_plan()
        if plan is None:
            raise ValueError(
                f'method "{method}" must run the statistic on the data again. That is not available when data is a '
                "Dask array, nor once a result is pickled that held your own function"
            )
        return plan

    def summarise(self) -> Array:
        """A record of the kernels' type `SUMMARY` for each output."""
        resampling = self.resampling
        if resampling.is_by_segment:  # Replicates say nothing of an estimate that does not exist.
            self.values[~np.isfinite(self.estimate)] = np.nan
        corrections = self.find_corrections() if resampling.is_corrected else None
        return summarise_outputs(self.values, self.estimate, self.centre, resampling.shrinkage, corrections)

    def _run_jackknife(self) -> list[list[Influence]]:
        expressions, n_resamples = self.require_plan("BCa").expressions, self.values.shape[1]
        influences = [find_influences(expression, n_resamples) for expression in expressions]
        self.acceleration = self.layout.join(list(map(find_acceleration, influences)))
        return influences

    def find_corrections(self) -> Floats:
        if self.corrections is None:
            self.corrections = find_corrections(self.require_plan("expanded"), self._run_jackknife)
        return self.corrections

    def _find_pivots(self) -> tuple[Floats, Floats]:
        if self.pivots is None:
            plan, n_resamples = self.require_plan("studentized"), self.values.shape[1]
            self.pivots = studentize(plan, 0, n_resamples, self.n_jobs, self.progress)
        return self.pivots

    def _prepare(self, outputs: Array, name: str, is_joint: bool) -> Method:
        """Add to the summaries what the method needs."""
        is_corrected = self.resampling.is_corrected
        if name == "BCa":
            if self.acceleration is None:
                self._run_jackknife()
            outputs["acceleration"] = self.acceleration
        elif name == "expanded":
            set_corrections(outputs, self.find_corrections())
        elif name == "studentized":
            outputs["pivot_unit"] = self._find_pivots()[1]
        if is_corrected or name == "expanded" or is_joint:
            for k, limits in enumerate(self.layout.limits):
                if limits != UNLIMITED:
                    of_statistic = self.layout.by_statistic(outputs)[k]
                    of_statistic["lowest"], of_statistic["highest"] = limits
        # The normal interval and t values allow for few units themselves.
        is_widened = name == "expanded" or (is_corrected and name not in ("normal", "studentized"))
        kind = kernels.UNSCALED if name == "percentile" and self.resampling.is_tapered else _KINDS[name]
        return Method(kind, is_widened, is_joint and name != "normal")

    @property
    def widens_points(self) -> bool:
        return bool(self.points) and self.layout.contrast != "ratio"

    def _rules(self, outputs: Array, name: str, is_joint: bool) -> Iterator[tuple[slice, Rule]]:
        """Batches of outputs, each with the rule for its ends. Only one batch's values are copied at a time."""
        method = self._prepare(outputs, name, is_joint)
        for batch in list_batches(self.values):
            values = self.values[batch]
            if name == "studentized":
                values = _choose_pivots(outputs[batch], values, self._find_pivots()[0][batch])
            rule = make_rule(outputs[batch], values, method)
            if self.widens_points:
                rule = widen_rule(
                    rule, self.points[batch], self.estimate[batch], self.layout.contrast is not None
                )
            yield batch, rule

    def _joint_levels(self, options: IntervalOptions) -> JointLevels:
        has_low, has_high = options.alternative != "less", options.alternative != "greater"
        if options.method in ("basic", "studentized"):  # Each end comes from the replicates at the other.
            has_low, has_high = has_high, has_low
        return JointLevels(self.values, has_low, has_high)

    def find_ends(self, outputs: Array, options: IntervalOptions, is_joint: bool = False) -> Floats:
        """For each output: the low end, its error, the high end and its error."""
        alpha, is_joint = options.tail, is_joint and len(outputs) > 1
        if is_joint:
            alpha = self._joint_levels(options).tail_for(1 - options.confidence_level)
        levels = np.array([[alpha, 1 - alpha]])
        found = [rule(levels) for _, rule in self._rules(outputs, options.method, is_joint)]
        ends = found[0] if len(found) == 1 else np.concatenate(found)
        if options.alternative == "less":
            ends[:, :2] = -math.inf, 0.0
        elif options.alternative == "greater":
            ends[:, 2:] = math.inf, 0.0
        return ends

    def find_p_values(self, nulls: Floats, options: IntervalOptions, is_joint: bool) -> Floats:
        """For each output, one less the highest level at which the interval leaves out its null value."""
        outputs, is_joint = self.summarise(), is_joint and len(nulls) > 1
        sides = {"two-sided": (1.0, -1.0), "less": (-1.0,), "greater": (1.0,)}[options.alternative]
        tails = np.empty(len(outputs))
        for batch, rule in self._rules(outputs, options.method, is_joint):
            tails[batch] = find_tails(rule, nulls[batch], sides)
        tails[outputs["n"] == 0] = np.nan
        fewest = 0 if options.method == "normal" else len(sides) / (outputs["n"] + 1)
        misses = self._joint_levels(options).miss_at(tails) if is_joint else len(sides) * tails
        return np.minimum(np.maximum(misses, fewest), 1)

    def method_for_derived(self, method: str) -> str:
        """What takes the place of the source's method, if these replicates came from `derive`."""
        return "BC" if method in ("BCa", "studentized") and self.plan is None else method

    def derive(self, function: OutputFunction) -> Self:
        """The replicates of a function of the outputs."""
        estimate, plan = function(self.estimate), self.find_plan()
        is_by_segment = self.resampling.is_by_segment
        require_defined(estimate, function.layout, self.resampling)
        _check_size(len(estimate), self.values.shape[1])
        derived = replace(self, layout=function.layout, estimate=estimate, values=function(self.values))
        derived.points, derived.is_derived = (), True
        derived.acceleration = derived.corrections = derived.pivots = None
        derived.plan = None if plan is None else derive_plan(plan, function, estimate)
        if self.centre is not None:
            is_known = self.resampling.keeps_proportions
            derived.centre = function(self.centre) if is_known else np.full(len(estimate), np.nan)
        if plan is not None and is_by_segment:
            self.find_corrections()
        if self.corrections is not None and (plan is None or is_by_segment):
            derived.corrections = self._pass_on_corrections(function, derived.values)
        return derived

    def _pass_on_corrections(self, function: OutputFunction, values: Floats) -> Floats:
        if function.is_elementwise:
            return self.find_corrections()
        outputs = self.summarise()
        set_corrections(outputs, self.find_corrections())
        return pass_on_corrections(function, outputs, self.layout.n_segments, values, self.resampling.degrees)


def allocate_values(n_outputs: int, n_resamples: int) -> Floats:
    _check_size(n_outputs, n_resamples)
    return np.empty((n_outputs, n_resamples))


def _check_size(n_outputs: int, n_resamples: int) -> None:
    check_integer("n_resamples", n_resamples, low=1, high=MAX_STORED // n_outputs)


def _choose_pivots(outputs: Array, values: Floats, pivots: Floats) -> Floats:
    """The values of which a studentized interval takes quantiles: t values, unless the replicates do not vary."""
    if outputs["is_constant"].any():
        pivots = np.where(outputs["is_constant"][:, None], values, pivots)
    outputs["n_ranked"] = np.count_nonzero(pivots == pivots, axis=1)
    if outputs["n"][outputs["n_ranked"] == 0].any():
        raise ValueError('no resample has a standard error, so "studentized" has no interval. Use "BCa"')
    return pivots
