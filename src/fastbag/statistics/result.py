"""What a bootstrap returns, and the choice of its interval."""

import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..inputs.parameters import check_choice, check_real
from ..sampling.schemes import Bayesian, Blocks, Multinomial
from ..tables import format_table
from .intervals import End, Replicates
from .jackknife import accelerations
from .plan import Plan
from .studentized import studentize

METHODS = {name.lower(): name for name in ("percentile", "basic", "normal", "BC", "BCa", "studentized")}
ALTERNATIVES = "two-sided", "less", "greater"
MOST_SHOWN = 20
_REMEDY = "If a rare class or value is missing from them, pass it as strata= so that every resample keeps it"


class UndefinedReplicatesWarning(RuntimeWarning):
    """The statistic was NaN or infinite on some resamples, which the results leave out."""


class ConfidenceInterval(NamedTuple):
    low: Any
    high: Any


class Request(NamedTuple):
    confidence_level: float
    method: str
    alternative: str


def check_request(plan: Plan, confidence_level: float, method: str | None, alternative: str) -> Request:
    """The interval asked for, with the method that suits the design if none is named."""
    if check_real("confidence_level", confidence_level, low=0, high=1) in (0, 1):
        raise ValueError(f"confidence_level must be above 0 and below 1, got {confidence_level}")
    alternative = check_choice("alternative", str(alternative).lower(), ALTERNATIVES)
    scheme = plan.samples[0].design.scheme
    if method is None:
        if isinstance(scheme, (Blocks, Bayesian)) or not plan.has_estimate:
            method = "percentile"
        else:
            method = "BCa" if plan.is_full_size else "basic"
    else:
        method = METHODS.get(str(method).lower()) or check_choice("method", method, METHODS.values())
    if method == "BCa" and isinstance(scheme, Blocks):
        raise ValueError(
            'method "BCa" is not valid with Blocks: its jackknife treats the rows as independent. '
            'Use "percentile", "basic", "normal" or "BC"'
        )
    if method == "studentized" and not isinstance(scheme, Multinomial):
        raise ValueError(
            f'method "studentized" is not valid with {scheme}: the standard error of each resample is that '
            "of independent draws with replacement. Use Multinomial()"
        )
    if method in ("BC", "BCa", "studentized") and not plan.is_centred:
        cause = "strata get unequal shares" if plan.has_estimate else "a function cannot see draw_weight"
        raise ValueError(
            f'method "{method}" needs the statistic of the population that is drawn from, but {cause}. '
            'Use "percentile", "basic" or "normal"'
        )
    return Request(float(confidence_level), method, alternative)


class Evidence:
    """The replicates, and what some intervals need beyond them, worked out when first asked for."""

    def __init__(self, plan: Plan, values: Floats, n_jobs: int | None, progress: bool | None) -> None:
        self.plan, self.values, self.n_jobs, self.progress = plan, values, n_jobs, progress
        self.acceleration: list[float] | None = None
        self.pivots: tuple[Floats, Floats] | None = None

    def __getstate__(self) -> dict[str, Any]:
        # A lambda cannot be pickled, and a result should be.
        has_function = any(term.is_users for term in self.plan.terms)
        return {**vars(self), "plan": self.plan.without_terms()} if has_function else vars(self)

    def summarise(self) -> list[Replicates]:
        plan = self.plan
        outputs = [
            Replicates(self.values[k], estimate, plan.shrinkage, plan.is_centred)
            for k, estimate in enumerate(plan.estimate.tolist())
        ]
        if not plan.has_estimate:
            for output in outputs:
                output.estimate = output.centre
        return outputs

    def _require_terms(self, method: str) -> Plan:
        if not self.plan.terms:
            raise ValueError(f'method "{method}" must call the statistic, but a pickled result drops it')
        return self.plan

    def _rule(self, method: str, k: int, output: Replicates) -> Callable[[float], End]:
        n_resamples = self.values.shape[1]
        if method == "BCa":
            if self.acceleration is None:
                self.acceleration = accelerations(self._require_terms(method), n_resamples)
            return partial(output.corrected, acceleration=self.acceleration[k])
        if method == "studentized":
            if self.pivots is None:
                plan = self._require_terms(method)
                self.pivots = studentize(plan, 0, n_resamples, self.n_jobs, self.progress)
            return partial(output.studentized, pivots=self.pivots[0][k], standard_error=self.pivots[1][k])
        return output.corrected if method == "BC" else getattr(output, method)

    def find_ends(self, outputs: list[Replicates], request: Request) -> list[tuple[float, ...]]:
        """For each output: the low end, its error, the high end and its error."""
        alpha = (1 - request.confidence_level) / (2 if request.alternative == "two-sided" else 1)
        alpha = min(max(alpha, 2.0**-53), 1 - 2.0**-53)
        ends: list[tuple[float, ...]] = []
        for k, output in enumerate(outputs):
            rule = self._rule(request.method, k, output)
            if output.is_constant:
                rule = output.only_value
            low = (-math.inf, 0.0) if request.alternative == "less" else rule(alpha)
            high = (math.inf, 0.0) if request.alternative == "greater" else rule(1 - alpha)
            ends.append(low + high)
            output.sorted = None  # One output's copy at a time.
        return ends


@dataclass(frozen=True, repr=False, eq=False)
class BootstrapResult:
    """Numbers for one statistic; arrays for a vector, for many columns or for several statistics.

    Attributes
    ----------
    estimate : the statistic of the data
    bootstrap_distribution : the statistic of each resample, along the last axis
    standard_error, bias : from the defined replicates, scaled to resamples of full size
    confidence_interval : its `low` and `high` ends
    monte_carlo_error : the standard deviation of each end from seed to seed
    degenerate : whether the interval has no width, as on constant data
    n_undefined : resamples on which the statistic is NaN or infinite, which are left out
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
    _evidence: Evidence = field(repr=False)

    @property
    def n_resamples(self) -> int:
        return self.bootstrap_distribution.shape[-1]

    @property
    def acceleration(self) -> Any:
        """BCa's acceleration."""
        self.interval(method="BCa")
        return _shaped(self._evidence.acceleration, self.bootstrap_distribution.shape[:-1])

    def interval(
        self, confidence_level: float | None = None, method: str | None = None, alternative: str | None = None
    ) -> ConfidenceInterval:
        """Another interval from the same replicates. What is not given stays as it was."""
        evidence = self._evidence
        level = self.confidence_level if confidence_level is None else confidence_level
        method = self.method if method is None else method
        alternative = self.alternative if alternative is None else alternative
        request = check_request(evidence.plan, level, method, alternative)
        low, _, high, _ = zip(*evidence.find_ends(evidence.summarise(), request), strict=True)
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
        if n_undefined := int(np.max(self.n_undefined)):
            lines.append(_describe_undefined(n_undefined, self.n_resamples))
        return "\n".join(lines)


def _shaped(values: Any, shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    return np.array(values, dtype).reshape(shape) if shape else dtype(values[0])


def _describe_undefined(n_undefined: int, n_resamples: int) -> str:
    return f"The statistic is undefined on {n_undefined:,} of {n_resamples:,} resamples, left out. {_REMEDY}."


def conclude(
    evidence: Evidence, request: Request, shape: tuple[int, ...], names: tuple[str, ...], seed: int
) -> BootstrapResult:
    outputs, n_resamples = evidence.summarise(), evidence.values.shape[1]
    n_undefined = [n_resamples - output.n for output in outputs]
    if most := max(n_undefined):
        if most == n_resamples:
            raise ValueError(f"the statistic is undefined (NaN or infinite) on every resample. {_REMEDY}")
        warnings.warn(_describe_undefined(most, n_resamples), UndefinedReplicatesWarning, stacklevel=4)
    rows, is_degenerate = [], []
    for output, ends in zip(outputs, evidence.find_ends(outputs, request), strict=True):
        rows.append((output.estimate, output.standard_error, output.bias, *ends))
        is_degenerate.append(output.is_constant or ends[0] == ends[2])
    columns = np.array(rows).T.reshape(-1, *shape) if shape else map(np.float64, rows[0])
    estimate, standard_error, bias, low, low_error, high, high_error = columns
    return BootstrapResult(
        estimate,
        evidence.values.reshape(*shape, n_resamples),
        standard_error,
        bias,
        ConfidenceInterval(low, high),
        ConfidenceInterval(low_error, high_error),
        _shaped(is_degenerate, shape, bool),
        _shaped(n_undefined, shape, int),
        *request,
        names,
        seed,
        evidence,
    )
