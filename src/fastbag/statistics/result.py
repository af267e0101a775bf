"""What a bootstrap returns, and the choice of its interval."""

import itertools
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..tables import format_table
from .corrections import Correction, find_corrections
from .interval_options import IntervalOptions, check_interval
from .intervals import BootstrapDistribution, End
from .jackknife import Influence, find_acceleration, find_influences
from .plan import BootstrapPlan
from .studentized import studentize

MOST_SHOWN = 20
FEWEST_DEGREES_TO_NARROW = 30
# Up to this level, a few resamples are usually a trial run, and only the result's `repr` remarks on them.
USUAL_LEVEL = 0.95


class UndefinedReplicatesWarning(RuntimeWarning):
    """The statistic was NaN on some resamples, which the results leave out."""


class ConfidenceInterval(NamedTuple):
    low: Any
    high: Any


class Replicates:
    """The replicates, and what some intervals need beyond them, worked out when first asked for."""

    def __init__(
        self, plan: BootstrapPlan, values: Floats, n_jobs: int | None, progress: bool | None
    ) -> None:
        self.plan, self.values, self.n_jobs, self.progress = plan, values, n_jobs, progress
        self.acceleration: list[float] | None = None
        self.corrections: list[Correction] | None = None
        self.pivots: tuple[Floats, Floats] | None = None

    def __getstate__(self) -> dict[str, Any]:
        # A lambda cannot be pickled, and a result should be.
        has_function = any(term.is_users for term in self.plan.terms)
        return {**vars(self), "plan": self.plan.without_terms()} if has_function else vars(self)

    def summarise(self) -> list[BootstrapDistribution]:
        plan = self.plan
        corrections = self._find_corrections("expanded") if plan.is_corrected else None
        return [
            BootstrapDistribution(
                self.values[k], estimate, centre, plan.shrinkage, corrections[k] if corrections else None
            )
            for k, (estimate, centre) in enumerate(
                zip(plan.estimate.tolist(), plan.centre.tolist(), strict=True)
            )
        ]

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
            self.corrections = find_corrections(self._require_terms(method), self._run_jackknife)
        return self.corrections

    def _rule(self, method: str, k: int, output: BootstrapDistribution) -> Callable[[float], End]:
        if method == "studentized":  # Its t values allow for few units themselves.
            if self.pivots is None:
                plan = self._require_terms(method)
                self.pivots = studentize(plan, 0, self.values.shape[1], self.n_jobs, self.progress)
            return partial(output.studentized, pivots=self.pivots[0][k], standard_error=self.pivots[1][k])
        if method == "normal":
            return output.normal
        if method == "expanded":
            return partial(output.widened, output.percentile, self._find_corrections(method)[k])
        rule: Callable[[float], End]
        correction = output.correction
        if method in ("BC", "BCa"):
            is_few = correction is not None and correction.degrees < FEWEST_DEGREES_TO_NARROW
            acceleration = self._find_accelerations()[k] if method == "BCa" else 0.0
            rule = partial(
                output.corrected_outward if is_few else output.corrected, acceleration=acceleration
            )
        elif method == "percentile" and self.plan.is_tapered:
            rule = output.quantiles.at
        else:
            rule = getattr(output, method)
        return rule if correction is None else partial(output.widened, rule, correction)

    def find_ends(
        self, outputs: list[BootstrapDistribution], options: IntervalOptions
    ) -> list[tuple[float, ...]]:
        """For each output: the low end, its error, the high end and its error."""
        alpha = options.tail
        ends: list[tuple[float, ...]] = []
        for k, output in enumerate(outputs):
            rule = self._rule(options.method, k, output)
            if output.is_constant:
                rule = output.only_value
            elif self.plan.is_corrected or options.method == "expanded":
                rule = partial(_within, self.plan.limits_of(k), rule)
            low = (-math.inf, 0.0) if options.alternative == "less" else rule(alpha)
            high = (math.inf, 0.0) if options.alternative == "greater" else rule(1 - alpha)
            ends.append(low + high)
            output.sorted = None  # One output's copy at a time.
        return ends


def _within(limits: tuple[float, float], rule: Callable[[float], End], level: float) -> End:
    value, error = rule(level)
    return (value, error) if limits[0] <= value <= limits[1] else (min(max(value, limits[0]), limits[1]), 0.0)


@dataclass(frozen=True, repr=False, eq=False)
class BootstrapResult:
    """Numbers for one statistic; arrays for a vector, for many columns or for several statistics.

    Attributes
    ----------
    estimate : the statistic of the data
    bootstrap_distribution : the statistic of each resample, along the last axis
    standard_error, bias : from the defined replicates, scaled to full size and corrected for few units
    confidence_interval : its `low` and `high` ends
    monte_carlo_error : the standard deviation of each end from seed to seed
    degenerate : whether the interval has no width, as on constant data
    n_undefined : resamples on which the statistic is NaN, which are left out
    names : of the statistics, in the order of the first axis if there are several
    seed : the `random_state` that repeats the result
    """

    estimate: Any
    bootstrap_distribution: Floats
    standard_error: Any
    bias: Any
    confidence_interval: ConfidenceInterval
    monte_carlo_error: ConfidenceInterval
    degenerate: Any
    n_undefined: Any
    confidence_level: float
    method: str
    alternative: str
    names: tuple[str, ...]
    seed: int
    _replicates: Replicates = field(repr=False)

    @property
    def n_resamples(self) -> int:
        return self.bootstrap_distribution.shape[-1]

    @property
    def acceleration(self) -> Any:
        """BCa's acceleration."""
        self.interval(method="BCa")
        return _shaped(self._replicates.acceleration, self.bootstrap_distribution.shape[:-1])

    def interval(
        self, confidence_level: float | None = None, method: str | None = None, alternative: str | None = None
    ) -> ConfidenceInterval:
        """Another interval from the same replicates. What is not given stays as it was."""
        replicates = self._replicates
        level = self.confidence_level if confidence_level is None else confidence_level
        method = self.method if method is None else method
        alternative = self.alternative if alternative is None else alternative
        options = check_interval(replicates.plan, level, method, alternative)
        _warn_of_shortage(options, self.n_resamples, stacklevel=3)
        low, _, high, _ = zip(*replicates.find_ends(replicates.summarise(), options), strict=True)
        shape = self.bootstrap_distribution.shape[:-1]
        return ConfidenceInterval(_shaped(low, shape), _shaped(high, shape))

    def __repr__(self) -> str:
        shape = self.bootstrap_distribution.shape[:-1]
        columns = self.estimate, self.standard_error, self.bias, *self.confidence_interval
        rows: list[list[Any]] = [["", "estimate", "std. error", "bias", "low", "high", ""]]
        for index in itertools.islice(np.ndindex(shape), MOST_SHOWN):
            name, rest = (self.names[index[0]], index[1:]) if len(self.names) > 1 else (self.names[0], index)
            numbers = [np.asarray(column)[index] for column in columns]
            flag = "degenerate" * bool(np.asarray(self.degenerate)[index])
            rows.append([name + (str(list(rest)) if rest else ""), *numbers, flag])
        lines = [
            f"BootstrapResult: {100 * self.confidence_level:g}% {self.method} interval, "
            f"{self.n_resamples:,} resamples, seed {self.seed}",
            format_table(rows, digits=6),
        ]
        if math.prod(shape) > MOST_SHOWN:
            lines.append(f"  and {math.prod(shape) - MOST_SHOWN:,} more")
        if np.any(self.n_undefined):
            lines.append(
                _describe_undefined(np.ravel(self.n_undefined).tolist(), self.n_resamples, self.names)
            )
        options = IntervalOptions(self.confidence_level, self.method, self.alternative)
        if shortage := options.describe_shortage(self.n_resamples):
            lines.append(shortage)
        return "\n".join(lines)


def _shaped(values: Any, shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    return np.array(values, dtype).reshape(shape) if shape else dtype(values[0])


def _describe_undefined(n_undefined: list[int], n_resamples: int, names: tuple[str, ...]) -> str:
    n_affected, subject = sum(map(bool, n_undefined)), "The statistic is"
    if n_affected < len(n_undefined):
        subject = f"{n_affected} of the {len(n_undefined)} outputs {'is' if n_affected == 1 else 'are'}"
    if all(name.split()[-1:] == ["auc"] for name in names):
        remedy = "Pass the labels as strata=: every resample then holds both classes, and the AUC ignores their shares"
    else:
        remedy = (
            "It rests on a few rows that those lack, so its interval is rough until you have more such rows. "
            "Stratifying by class would make it too narrow, unless it ignores the classes' shares, as recall does"
        )
    share = f"{'up to ' * (n_affected > 1)}{max(n_undefined):,} of {n_resamples:,}"
    return f"{subject} undefined on {share} resamples, left out. {remedy}."


def _warn_of_shortage(options: IntervalOptions, n_resamples: int, stacklevel: int) -> None:
    if options.confidence_level > USUAL_LEVEL and (shortage := options.describe_shortage(n_resamples)):
        warnings.warn(shortage, RuntimeWarning, stacklevel=stacklevel)


def make_result(
    replicates: Replicates,
    options: IntervalOptions,
    shape: tuple[int, ...],
    names: tuple[str, ...],
    seed: int,
) -> BootstrapResult:
    outputs, n_resamples = replicates.summarise(), replicates.values.shape[1]
    n_undefined = [n_resamples - output.n for output in outputs]
    _warn_of_shortage(options, n_resamples, stacklevel=5)
    if most := max(n_undefined):
        if most == n_resamples:
            raise ValueError("the statistic is undefined (NaN) on every resample, although not on the data")
        message = _describe_undefined(n_undefined, n_resamples, names)
        warnings.warn(message, UndefinedReplicatesWarning, stacklevel=4)
    rows, is_degenerate = [], []
    for output, ends in zip(outputs, replicates.find_ends(outputs, options), strict=True):
        rows.append((output.estimate, output.standard_error, output.bias, *ends))
        is_degenerate.append(output.is_constant or ends[0] == ends[2])
    columns = np.array(rows).T.reshape(-1, *shape) if shape else map(np.float64, rows[0])
    estimate, standard_error, bias, low, low_error, high, high_error = columns
    return BootstrapResult(
        estimate,
        replicates.values.reshape(*shape, n_resamples),
        standard_error,
        bias,
        ConfidenceInterval(low, high),
        ConfidenceInterval(low_error, high_error),
        _shaped(is_degenerate, shape, bool),
        _shaped(n_undefined, shape, int),
        *options,
        names,
        seed,
        replicates,
    )
