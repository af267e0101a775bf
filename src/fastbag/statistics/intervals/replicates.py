"""The statistic of every resample, and the rule that each method has for the ends of an interval."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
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
from .defaults import NEEDS, Facts, choose_methods, name_methods, require_suited
from .ends import Method, Rule, limit_rule, list_batches, make_rule, set_corrections, summarise_outputs
from .inversion import JointLevels, find_tails
from .jackknife import Influence, find_acceleration, find_influences
from .leverage import make_jackknife_rule
from .means import (
    MeanErrors,
    Means,
    find_equal_tails,
    find_symmetric,
    list_similar_sizes,
    make_t_rule,
)
from .nulls import Nulls, find_nulls, pass_on_nulls
from .options import DEFAULT, WITHOUT_QUANTILES, IntervalOptions
from .rates import Rates, make_rate_rule, widen_to_wilson
from .studentized import studentize
from .tails import OrderEnds, make_order_rule
from .transforms import EndsByLevel, interpolate_ends, transform_ends

MAX_STORED = 2**31  # Replicates, of all outputs together, that a result may hold: 16 GiB.
_KINDS = {
    "percentile": kernels.PERCENTILE,
    "expanded": kernels.PERCENTILE,
    "centred": kernels.PERCENTILE,
    "basic": kernels.BASIC,
    "normal": kernels.NORMAL,
    "BC": kernels.CORRECTED,
    "BCa": kernels.CORRECTED,
    "widened BCa": kernels.OUTWARD,
    "studentized": kernels.STUDENTIZED,
}
_WIDENED = "expanded", "centred", "widened BCa"  # For few units, under any design.
BY_T_VALUES = "widened studentized", "symmetric", "Fieller", "pooled"

Batch = slice | Ints  # Of the outputs.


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
    defaults: dict[str, Array] | None = (
        None  # The outputs that each method serves, unless the user named one.
    )
    nulls: Nulls | None = None  # None in a pickle from before they were kept.
    # Worked out when first asked for:
    acceleration: Floats | None = None
    corrections: Floats | None = None
    pivots: tuple[Floats, Floats] | None = None  # What `studentize` gives.
    mean_errors: MeanErrors | None = None
    t_values: Floats | None = None
    rates: Rates | None = None
    fit_errors: Floats | None = None  # What `find_fit_errors` gives.
    order_ends: dict[int, list[OrderEnds]] | None = None
    trials_of_scores: Floats | None = None
    transformed: EndsByLevel | None = (
        None  # The ends by `defaults`, if they are a function of another result's.
    )
    # What works those out:
    influences: list[list[Influence]] | None = None
    means: Means | None = None  # Only until the t values are drawn.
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
        replicates.nulls = find_nulls(plan)
        if not any(term.is_users for term in plan.terms):
            replicates.inputs = plan.inputs
        if any(statistic.is_curve for statistic in plan.inputs.statistics):
            replicates.points = list_points(plan)
        return replicates

    def fill(self, start: int) -> None:
        """Draw the replicates from `start` on, in this process and in any that it starts."""
        assert self.plan is not None
        if self.means is not None and start == 0 and self.inputs is not None:
            self._draw_t_values(self.values)
        else:
            workers.fill(self.plan, self.values[:, start:], start, self.n_jobs, self.progress)

    def _draw_t_values(self, values: Floats | None) -> Floats:
        means, t_values = self.means or Means(self.require_plan("symmetric")), np.empty(self.values.shape)
        means.fill(t_values, values, 0, self.n_jobs, self.progress)
        self.t_values, self.means = t_values, None
        return t_values

    def settle(self, options: IntervalOptions) -> IntervalOptions:
        """With the table's choice in place of `DEFAULT`. It gathers what the methods need of the data."""
        method = options.method
        if method != DEFAULT and method not in (*NEEDS, "widened BCa"):
            return options
        plan = self.require_plan(method) if method in NEEDS else self.find_plan()
        facts = Facts(
            self.layout,
            self.resampling,
            self.estimate,
            plan,
            self.is_derived,
            self.find_corrections,
            self._run_jackknife,
        )
        if method == DEFAULT:
            self.defaults = choose_methods(facts)
            options = options._replace(method=name_methods(self.defaults))
        elif method in NEEDS:
            require_suited(method, facts)
        names = self.list_methods(options.method)
        if "Wilson" in names:
            self.rates = facts.rates
        if "jackknife" in names:
            self.fit_errors = facts.errors_of_few if method == DEFAULT else facts.errors_of_all
        if "order" in names:
            self.order_ends = facts.thin_tails if method == DEFAULT else facts.quantiles
        if "widened BCa" in names:
            self.trials_of_scores = facts.trials_of_scores
        if self.mean_errors is None and any(name in BY_T_VALUES for name in names):
            self.means, self.mean_errors = facts.means, facts.means.errors
        return options

    def list_methods(self, method: str) -> dict[str, Array]:
        """The outputs that each one serves, where `method` may name all the defaults together."""
        if self.defaults is not None and method == name_methods(self.defaults):
            return self.defaults
        return {method: np.ones(len(self.estimate), bool)}

    def is_served_by(self, method: str, names: Sequence[str]) -> Array:
        is_served = np.zeros(len(self.estimate), bool)
        for name, outputs in self.list_methods(method).items():
            if name in names:
                is_served |= outputs
        return is_served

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
                "Dask array, nor from your own replicates, nor once a result is pickled that held your own function"
            )
        return plan

    def summarise(self) -> Array:
        """A record of the kernels' type `SUMMARY` for each output."""
        resampling = self.resampling
        if resampling.may_lack_estimates:  # Replicates say nothing of an estimate that does not exist.
            self.values[~np.isfinite(self.estimate)] = np.nan
        corrections = self.find_corrections() if resampling.is_corrected else None
        outputs = summarise_outputs(
            self.values, self.estimate, self.centre, resampling.shrinkage, corrections
        )
        if self.fit_errors is not None:  # One separated resample would make a coefficient's infinite.
            is_lost = np.isinf(outputs["standard_error"]) & np.isfinite(self.fit_errors[:, 0])
            outputs["standard_error"][is_lost] = self.fit_errors[is_lost, 0]
        return outputs

    def find_dependent(self) -> Array:
        """The coefficients that cannot be estimated without one particular unit."""
        return (
            np.zeros(len(self.estimate), bool) if self.fit_errors is None else np.isinf(self.fit_errors[:, 0])
        )

    def _run_jackknife(self) -> list[list[Influence]]:
        if self.influences is None:
            expressions, n_resamples = self.require_plan("BCa").expressions, self.values.shape[1]
            self.influences = [find_influences(expression, n_resamples) for expression in expressions]
            self.acceleration = self.layout.join(list(map(find_acceleration, self.influences)))
        return self.influences

    def find_corrections(self) -> Floats:
        if self.corrections is None:
            self.corrections = find_corrections(self.require_plan("expanded"), self._run_jackknife)
        return self.corrections

    def _find_pivots(self) -> tuple[Floats, Floats]:
        if self.pivots is None:
            plan, n_resamples = self.require_plan("studentized"), self.values.shape[1]
            self.pivots = studentize(plan, 0, n_resamples, self.n_jobs, self.progress)
        return self.pivots

    def _prepare(self, outputs: Array, name: str, is_joint: bool) -> None:
        """Add to the summaries what the method needs."""
        if name in ("BCa", "widened BCa"):
            if self.acceleration is None:
                self._run_jackknife()
            outputs["acceleration"] = self.acceleration
        elif name == "studentized":
            outputs["pivot_unit"] = self._find_pivots()[1]
        elif name == "centred":
            outputs["centre"] = outputs["finite_mean"]
        if name in _WIDENED:
            set_corrections(outputs, self.find_corrections())
        if self.resampling.is_corrected or is_joint or name in _WIDENED or name in NEEDS:
            for k, limits in enumerate(self.layout.limits):
                if limits != UNLIMITED:
                    of_statistic = self.layout.by_statistic(outputs)[k]
                    of_statistic["lowest"], of_statistic["highest"] = limits

    @property
    def widens_points(self) -> bool:
        return bool(self.points) and self.layout.contrast != "ratio"

    def _rules(self, outputs: Array, method: str, joint: JointLevels | None) -> Iterator[tuple[Batch, Rule]]:
        """Batches of outputs, each with the rule for its ends. Only one batch's values are copied at a time."""
        methods = self.list_methods(method)
        if self.transformed is not None and methods is self.defaults:
            yield slice(None), limit_rule(interpolate_ends(self.transformed), outputs)
            return
        for name, is_served in methods.items():
            own = outputs if len(methods) == 1 else outputs.copy()
            self._prepare(own, name, joint is not None)
            places = None if len(methods) == 1 else np.flatnonzero(is_served)
            if name not in BY_T_VALUES or joint is None:
                for batch in list_batches(self.values[: np.count_nonzero(is_served)]):
                    chosen = batch if places is None else places[batch]
                    yield chosen, self._make_rule(own[chosen], chosen, name, joint is not None)
            else:
                yield from self._band_rules(own, method, name, joint)

    def _make_rule(self, outputs: Array, batch: Batch, name: str, is_joint: bool) -> Rule:
        contrast = self.layout.contrast
        if name == "Wilson":
            assert self.rates is not None
            return limit_rule(make_rate_rule(self.rates, batch, contrast), outputs)
        if name == "jackknife":
            assert self.fit_errors is not None
            return limit_rule(make_jackknife_rule(self.estimate[batch], self.fit_errors[batch]), outputs)
        if name == "order":
            assert self.order_ends is not None
            stand_in = next(iter(self.order_ends.values()))  # For an output that has no replicates.
            found = [self.order_ends.get(k, stand_in) for k in np.arange(len(self.estimate))[batch].tolist()]
            return limit_rule(make_order_rule(found, contrast), outputs)
        if name not in BY_T_VALUES:
            return self._rank_replicates(outputs, batch, name, is_joint)
        t_values = self._find_t_values()[batch]
        critical = (
            find_equal_tails(t_values) if name == "widened studentized" else find_symmetric(abs(t_values))
        )
        return self._make_t_rule(outputs, batch, name, critical)

    def _rank_replicates(self, outputs: Array, batch: Batch, name: str, is_joint: bool) -> Rule:
        # The normal interval and t values allow for few units themselves.
        is_widened = name in _WIDENED or (
            self.resampling.is_corrected and name not in ("normal", "studentized")
        )
        kind = kernels.UNSCALED if name == "percentile" and self.resampling.is_tapered else _KINDS[name]
        values, estimate = self.values[batch], self.estimate[batch]
        if name == "studentized":
            values = _choose_pivots(outputs, values, self._find_pivots()[0][batch])
        rule = make_rule(outputs, values, Method(kind, is_widened, is_joint and name != "normal"))
        if name == "widened BCa" and self.trials_of_scores is not None and (self.trials_of_scores > 0).any():
            rule = widen_to_wilson(rule, estimate, self.trials_of_scores[batch])
        if self.widens_points:
            points = [self.points[k] for k in np.arange(len(self.estimate))[batch].tolist()]
            rule = widen_rule(rule, points, estimate, self.layout.contrast is not None)
        return rule

    def _find_t_values(self) -> Floats:
        return self._draw_t_values(None) if self.t_values is None else self.t_values

    def _make_t_rule(self, outputs: Array, batch: Batch, name: str, critical: Rule) -> Rule:
        assert self.mean_errors is not None
        errors, corrections = self.mean_errors.take(batch), self.find_corrections()[batch]
        return limit_rule(
            make_t_rule(critical, self.estimate[batch], errors, corrections, name == "pooled"), outputs
        )

    def _band_rules(
        self, outputs: Array, method: str, name: str, joint: JointLevels
    ) -> Iterator[tuple[Batch, Rule]]:
        """Means of similar size take the critical value of their largest t value, and their share of the misses."""
        assert self.mean_errors is not None
        t_values, is_served = self._find_t_values(), self.list_methods(method)[name]
        means = np.flatnonzero(self.is_served_by(method, BY_T_VALUES))
        for similar in list_similar_sizes(self.mean_errors.n_units, means):
            if len(batch := similar[is_served[similar]]):
                largest = functools.reduce(np.fmax, (abs(t_values[k]) for k in similar))
                n_varying = max(int(np.count_nonzero(outputs["standard_error"][similar] > 0)), 1)
                critical = find_symmetric(largest[None], functools.partial(joint.share_tail, n_varying))
                yield batch, self._make_t_rule(outputs[batch], batch, name, critical)

    def _joint_levels(self, options: IntervalOptions) -> JointLevels:
        has_low, has_high = options.alternative != "less", options.alternative != "greater"
        if options.method in ("basic", "studentized"):  # Each end comes from the replicates at the other.
            has_low, has_high = has_high, has_low
        return JointLevels(
            self.values, has_low, has_high, self.is_served_by(options.method, ("Wilson", "order"))
        )

    def _find_ends_at(self, outputs: Array, method: str, joint: JointLevels | None, levels: Floats) -> Floats:
        ends = np.empty((len(outputs), 2 * levels.shape[1]))
        for batch, rule in self._rules(outputs, method, joint):
            ends[batch] = rule(levels)
        return ends

    def find_ends(self, outputs: Array, options: IntervalOptions, is_joint: bool = False) -> Floats:
        """For each output: the low end, its error, the high end and its error."""
        joint = self._joint_levels(options) if is_joint and len(outputs) > 1 else None
        alpha = options.tail if joint is None else joint.tail_for(1 - options.confidence_level)
        ends = self._find_ends_at(outputs, options.method, joint, np.array([[alpha, 1 - alpha]]))
        if options.alternative == "less":
            ends[:, :2] = -math.inf, 0.0
        elif options.alternative == "greater":
            ends[:, 2:] = math.inf, 0.0
        return ends

    def find_p_values(self, nulls: Floats, options: IntervalOptions, is_joint: bool) -> Floats:
        """For each output, one less the highest level at which the interval leaves out its null value."""
        outputs = self.summarise()
        joint = self._joint_levels(options) if is_joint and len(outputs) > 1 else None
        sides = {"two-sided": (1.0, -1.0), "less": (-1.0,), "greater": (1.0,)}[options.alternative]
        tails = np.empty(len(outputs))
        for batch, rule in self._rules(outputs, options.method, joint):
            tails[batch] = find_tails(rule, nulls[batch], sides)
        tails[outputs["n"] == 0] = np.nan
        fewest = np.where(
            self.is_served_by(options.method, WITHOUT_QUANTILES), 0, len(sides) / (outputs["n"] + 1)
        )
        misses = len(sides) * tails if joint is None else joint.miss_at(tails)
        return np.minimum(np.maximum(misses, fewest), 1)

    def method_for_derived(self, method: str) -> str:
        """What takes the place of the source's method, if these replicates came from `derive`."""
        if method in NEEDS or (self.plan is None and method in ("BCa", "widened BCa", "studentized")):
            return DEFAULT
        return method

    def pass_on(self, options: IntervalOptions, function: OutputFunction, derived: Self) -> IntervalOptions:
        """The interval for the replicates that `derive` gave, where `options` is that of these."""
        methods = self.list_methods(options.method)
        has_floor = self.trials_of_scores is not None and (self.trials_of_scores > 0).any()
        goes_beyond_replicates = (
            has_floor or self.transformed is not None or any(name in NEEDS for name in methods)
        )
        if goes_beyond_replicates and function.layout.shape == self.layout.shape:
            find_ends = functools.partial(self._find_ends_at, self.summarise(), options.method, None)
            derived.transformed = transform_ends(function, self.estimate, find_ends, options.tail)
        if derived.transformed is not None:
            derived.defaults = methods
            return options
        method = derived.method_for_derived(options.method if self.defaults is None else DEFAULT)
        return derived.settle(options._replace(method=method))

    def derive(self, function: OutputFunction) -> Self:
        """The replicates of a function of the outputs."""
        estimate, plan = function(self.estimate), self.find_plan()
        is_by_segment = self.resampling.is_by_segment
        require_defined(estimate, function.layout, self.resampling)
        _check_size(len(estimate), self.values.shape[1])
        derived = replace(self, layout=function.layout, estimate=estimate, values=function(self.values))
        derived.fit_errors = None
        derived.nulls = self.nulls and pass_on_nulls(self.nulls, function, self.estimate, self.values)
        derived.points, derived.is_derived, derived.transformed = (), True, None
        derived.defaults = derived.acceleration = derived.influences = derived.corrections = (
            derived.pivots
        ) = None
        derived.mean_errors = derived.t_values = derived.rates = derived.order_ends = (
            derived.trials_of_scores
        ) = None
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
