"""The statistic of every resample, and the rule that each method has for the ends of an interval."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics import intervals as kernels

from ...inputs.parameters import check_integer
from ..plan import workers
from ..plan.derived import DerivedPlan
from ..plan.plan import BootstrapPlan
from .bands import find_wideners
from .corrections import Correction, find_corrections
from .ends import End, Method, RankedOutputs, list_batches, set_corrections, summarise_outputs
from .inversion import JointLevels, Rule, find_tails
from .jackknife import Influence, find_acceleration, find_influences
from .options import IntervalOptions
from .segment_corrections import find_segment_corrections, pass_on_corrections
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


class Replicates:
    """The replicates, and what some intervals need beyond them, worked out when first asked for."""

    def __init__(
        self, plan: BootstrapPlan, n_resamples: int, n_jobs: int | None, progress: bool | None
    ) -> None:
        check_integer("n_resamples", n_resamples, low=1, high=MAX_STORED // len(plan.estimate))
        self.plan, self.n_jobs, self.progress = plan, n_jobs, progress
        self.values = np.empty((len(plan.estimate), n_resamples))  # An executor fills it.
        self.acceleration: list[float] | None = None
        self.corrections: list[Correction] | None = None
        self.pivots: tuple[Floats, Floats] | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "wideners"}
        # A lambda cannot be pickled, and a result should be.
        return state | {"plan": self.plan.without_terms()} if self.plan.calls_users_code else state

    @cached_property
    def wideners(self) -> dict[int, Callable[[End, float], End]]:
        return find_wideners(self.plan)

    def fill(self, start: int) -> None:
        """Draw the replicates from `start` on, in this process and in any that it starts."""
        workers.fill(self.plan, self.values[:, start:], start, self.n_jobs, self.progress)

    def summarise(self) -> Array:
        """A record of the kernels' type `SUMMARY` for each output."""
        plan = self.plan
        if plan.is_by_segment:  # Replicates say nothing of an estimate that does not exist.
            self.values[~np.isfinite(plan.estimate)] = np.nan
        corrections = self._find_corrections("expanded") if plan.is_corrected else None
        return summarise_outputs(self.values, plan.estimate, plan.centre, plan.shrinkage, corrections)

    def _require_terms(self, method: str) -> BootstrapPlan:
        if not self.plan.terms:
            raise ValueError(f'method "{method}" must call the statistic, but a pickled result drops it')
        return self.plan

    def _run_jackknife(self) -> list[Sequence[Influence]]:
        influences = find_influences(self._require_terms("BCa"), self.values.shape[1])
        self.acceleration = list(map(find_acceleration, influences))
        return influences

    def _find_accelerations(self) -> list[float]:
        if self.acceleration is None:
            self._run_jackknife()
        return self.acceleration or []

    def _find_corrections(self, method: str) -> list[Correction]:
        if self.corrections is None:
            find = find_segment_corrections if self.plan.has_segment_axis else find_corrections
            self.corrections = find(self._require_terms(method), self._run_jackknife)
        return self.corrections

    def _prepare(self, outputs: Array, name: str, is_joint: bool) -> Method:
        """Add to the summaries what the method needs."""
        plan = self.plan
        if name == "BCa":
            outputs["acceleration"] = self._find_accelerations()
        elif name == "expanded" and not plan.is_corrected:
            set_corrections(outputs, self._find_corrections(name))
        elif name == "studentized":
            if self.pivots is None:
                n_resamples = self.values.shape[1]
                self.pivots = studentize(
                    self._require_terms(name), 0, n_resamples, self.n_jobs, self.progress
                )
            outputs["pivot_unit"] = self.pivots[1]
        if plan.is_corrected or name == "expanded" or is_joint:
            size = len(outputs) // len(plan.limits)
            for first in range(0, len(outputs), size):
                own = outputs[first : first + size]
                own["lowest"], own["highest"] = plan.limits_of(first)
        # The normal interval and t values allow for few units themselves.
        is_widened = name == "expanded" or (plan.is_corrected and name not in ("normal", "studentized"))
        kind = kernels.UNSCALED if name == "percentile" and plan.is_tapered else _KINDS[name]
        return Method(kind, is_widened, is_joint and name != "normal")

    def _rules(self, outputs: Array, name: str, is_joint: bool) -> Iterator[tuple[slice, Rule]]:
        """Batches of outputs, each with the rule for its ends. Only one batch's values are copied at a time."""
        method, wideners = self._prepare(outputs, name, is_joint), self.wideners
        for batch in list_batches(self.values):
            own, values = outputs[batch], self.values[batch]
            if name == "studentized" and self.pivots is not None:
                values = _choose_pivots(own, values, self.pivots[0][batch])
            rule: Rule = RankedOutputs(own, values, method).find_ends
            if wideners:
                rule = partial(_widen, [wideners.get(batch.start + k) for k in range(len(own))], rule)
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
        return "BC" if method in ("BCa", "studentized") and not self.plan.terms else method

    def derive(self, function: Callable[[Any], Any], is_vectorised: bool) -> "Replicates":
        """The replicates of a function of the outputs."""
        plan = DerivedPlan(self.plan, function, is_vectorised)
        plan.require_defined()
        derived = type(self)(plan, self.values.shape[1], self.n_jobs, self.progress)
        derived.values = plan.transform(self.values)
        if plan.is_by_segment and plan.terms:
            self._find_corrections("expanded")
        if self.corrections is not None and (plan.is_by_segment or not plan.terms):
            derived.corrections = pass_on_corrections(
                plan, self.summarise()["standard_error"], self.corrections
            )
        return derived


def _choose_pivots(outputs: Array, values: Floats, pivots: Floats) -> Floats:
    """The values of which a studentized interval takes quantiles: t values, unless the replicates do not vary."""
    if (is_constant := outputs["is_constant"]).any():
        pivots = np.where(is_constant[:, None], values, pivots)
    outputs["n_ranked"] = np.count_nonzero(pivots == pivots, axis=1)
    if outputs["n"][outputs["n_ranked"] == 0].any():
        raise ValueError('no resample has a standard error, so "studentized" has no interval. Use "BCa"')
    return pivots


def _widen(wideners: list[Callable[[End, float], End] | None], rule: Rule, levels: Floats) -> Floats:
    ends = rule(levels)
    pairs, levels = ends.reshape(len(ends), -1, 2), np.broadcast_to(levels, (len(ends), levels.shape[1]))
    for k, (widen, found, own) in enumerate(zip(wideners, pairs.tolist(), levels.tolist(), strict=True)):
        if widen is not None:
            pairs[k] = [widen((end, error), level) for (end, error), level in zip(found, own, strict=True)]
    return ends
