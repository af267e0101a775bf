"""The table that chooses the method of each output's interval, where the user names none."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ...sampling.schemes import Bayesian, Wild
from ..builtin.metrics import MetricStatistic
from ..data.layout import OutputLayout
from ..data.misuse import is_stratified_by
from ..plan.expression import Expression
from ..plan.plan import Plan
from ..plan.resampling import Resampling
from .corrections import COCHRANS_COUNT, MANY_DEGREES
from .functions import as_built_in_mean, reads_order
from .jackknife import Influence
from .leverage import N_FIGURES, find_fit_errors
from .means import Means, has_t_values
from .rates import Rates, count_trials_of_scores, find_rates, is_score, list_rates
from .tails import OrderEnds, find_order_ends

FEWEST_EXPECTED = 10  # Rows beyond a quantile, or mistakes in a score: the usual rule for a binomial count.
FEWEST_TO_STUDENTIZE = (
    10  # Units, in all and in a mean stratum. Resamples of fewer often have almost no variance.
)

Which = Array | bool  # For each output, or for all at once.


@dataclass(eq=False)
class Facts:
    """What the table asks about a call. Each is worked out only if a row needs it."""

    layout: OutputLayout
    resampling: Resampling
    estimate: Floats
    plan: Plan | None
    is_derived: bool
    find_corrections: Callable[[], Floats]
    run_jackknife: Callable[[], list[list[Influence]]]

    def _ask(self, plan: Plan | None, question: Callable[[Expression], Which]) -> Which:
        if plan is None:
            return False
        answers = list(map(question, plan.expressions))
        if len(answers) == 1 and isinstance(answers[0], bool):
            return answers[0]
        return self.layout.join(list(map(np.full, [len(e.estimate) for e in plan.expressions], answers)))

    @functools.cached_property
    def knows_design(self) -> bool:
        """Given counts may stand for any design, and a Dask array's rows are out of reach."""
        return self.plan is not None and all(sample.design.given is None for sample in self.plan.samples)

    @functools.cached_property
    def own_plan(self) -> Plan | None:
        """The plan, if its outputs are the statistics themselves, of units that are known to be independent."""
        is_own = self.knows_design and not (self.is_derived or self.resampling.rules.draws_blocks)
        return (as_built_in_mean(self.plan) or self.plan) if self.plan and is_own else None

    @property
    def reads_order(self) -> Which:
        return self._ask(self.plan, reads_order)

    @property
    def is_comparison(self) -> bool:
        return self.plan is not None and (len(self.plan.samples) > 1 or bool(self.plan.inputs.contrast))

    @functools.cached_property
    def has_few_units(self) -> Which:
        return self.knows_design and self.find_corrections()[:, 1] < MANY_DEGREES

    @functools.cached_property
    def is_far_from_normal(self) -> Which:
        """Whether it has few units, or some sample's influences are too skewed for their number."""
        if not self.knows_design or np.count_nonzero(self.has_few_units) == len(self.estimate):
            return self.knows_design
        by_expression = self.run_jackknife()
        skewness = self.layout.join([np.abs([each.skewness for each in of]).max(0) for of in by_expression])
        return self.has_few_units | (skewness**2 * COCHRANS_COUNT > 1)

    @functools.cached_property
    def is_rate(self) -> Which:
        return self._ask(self.own_plan, list_rates)

    @functools.cached_property
    def rates(self) -> Rates:
        assert self.own_plan is not None
        return find_rates(self.own_plan)

    @property
    def is_binomial(self) -> Which:
        """Under groups, strata or weights, resampling describes a rate better, unless it has few events."""
        if self.own_plan is None or not np.count_nonzero(self.is_rate):
            return False
        if all(s.units.groups is s.units.strata is None and s.weight is None for s in self.own_plan.samples):
            return self.is_rate
        return self.rates.count_rarer() < COCHRANS_COUNT

    @functools.cached_property
    def thin_tails(self) -> dict[int, list[OrderEnds]]:
        return {} if self.own_plan is None else find_order_ends(self.own_plan, FEWEST_EXPECTED)

    @functools.cached_property
    def quantiles(self) -> dict[int, list[OrderEnds]]:
        return {} if self.own_plan is None else find_order_ends(self.own_plan, math.inf)

    def is_among(self, outputs: Mapping[int, object]) -> Which:
        return bool(outputs) and np.isin(np.arange(len(self.estimate)), list(outputs))

    @functools.cached_property
    def trials_of_scores(self) -> Floats:
        """NaN, except for a score that rests on few mistakes."""
        if self.own_plan is None or not any(map(is_score, self.own_plan.inputs.statistics)):
            return np.full(len(self.estimate), np.nan)
        n_trials = count_trials_of_scores(self.own_plan, self.estimate)
        return np.where(n_trials * (1 - self.estimate) < FEWEST_EXPECTED, n_trials, np.nan)

    @functools.cached_property
    def has_t_values(self) -> Which:
        resampling = self.resampling
        is_drawn = resampling.is_full_size and "studentized" not in resampling.rules.refused
        return is_drawn and self._ask(self.own_plan, has_t_values)

    @functools.cached_property
    def means(self) -> Means:
        assert self.own_plan is not None
        return Means(self.own_plan)

    @functools.cached_property
    def is_doubtful_mean(self) -> Which:
        """A sample that happens to lack large values looks normal. So every contrast is in doubt, and one doubtful
        segment speaks for all.
        """
        if self.own_plan is None or not np.count_nonzero(self.has_t_values):
            return False
        if any(
            s.units.n_copies < FEWEST_TO_STUDENTIZE * len(s.units.stratum_sizes)
            for s in self.own_plan.samples
        ):
            return False
        is_doubtful = self.has_t_values & (self.find_corrections()[:, 1] > FEWEST_TO_STUDENTIZE - 1.5)
        if self.layout.contrast:
            return is_doubtful
        is_far = is_doubtful & self.is_far_from_normal
        if not self.layout.has_segment_axis:
            return is_far
        by_segment = is_far.reshape(self.layout.n_segments, -1)
        return is_doubtful & np.tile(by_segment.any(axis=0), len(by_segment))

    def find_fit_errors(self, fewest: float) -> Floats:
        """NaN, except for a coefficient that rests on under `fewest` units."""
        resampling = self.resampling
        if self.plan and self.knows_design and resampling.has_fits and not resampling.rules.draws_blocks:
            return find_fit_errors(self.plan, self.is_derived, fewest)
        return np.full((len(self.estimate), N_FIGURES), np.nan)

    @functools.cached_property
    def errors_of_few(self) -> Floats:
        return self.find_fit_errors(MANY_DEGREES)

    @functools.cached_property
    def errors_of_all(self) -> Floats:
        return self.find_fit_errors(math.inf)

    @property
    def is_lopsided(self) -> Which:
        """Whether the smaller arm is too small to show the tail that the larger has."""
        if not (self.layout.contrast and np.count_nonzero(self.is_doubtful_mean)):
            return False
        return self.is_doubtful_mean & (self.means.errors.pooled_skewness**2 * COCHRANS_COUNT > 1)


class Row(NamedTuple):
    method: str
    applies: Callable[[Facts], Which]


# Each output takes the first row that applies to it. docs/intervals.md gives the reasons.
DEFAULTS = (
    Row("restricted", lambda f: isinstance(f.resampling.scheme, Wild)),
    Row("centred", lambda f: f.resampling.rules.draws_blocks and f.reads_order),
    Row("expanded", lambda f: f.resampling.rules.draws_blocks),
    Row("jackknife", lambda f: f.resampling.has_fits and f.errors_of_few[:, 0] >= 0),
    Row("Wilson", lambda f: f.is_binomial),
    Row("order", lambda f: f.is_among(f.thin_tails)),
    Row("expanded", lambda f: isinstance(f.resampling.scheme, Bayesian) and f.has_few_units),
    Row("percentile", lambda f: isinstance(f.resampling.scheme, Bayesian)),
    Row("basic", lambda f: not f.resampling.is_full_size),
    Row("BC", lambda f: f.layout.has_curves),  # A curve's steps make its jackknife noisy.
    Row("BC", lambda f: f.is_derived and f.plan is None),  # There is no jackknife without the data.
    Row("widened BCa", lambda f: f.trials_of_scores > 0),
    Row("pooled", lambda f: f.is_lopsided),
    Row("Fieller", lambda f: f.layout.contrast == "ratio" and f.is_doubtful_mean),
    Row("symmetric", lambda f: f.layout.contrast == "difference" and f.is_doubtful_mean),
    Row("widened studentized", lambda f: f.is_doubtful_mean),
    Row("expanded", lambda f: f.knows_design and f.layout.contrast == "ratio"),
    Row("expanded", lambda f: f.is_comparison and f.is_far_from_normal),
    Row("widened BCa", lambda f: f.has_few_units),
    Row("BCa", lambda f: True),
)

_MEANS = "a mean, a total or a ratio of sums, under Multinomial()"
# The methods that only some statistics have, with a test for those and their description.
NEEDS: dict[str, tuple[Callable[[Facts], Which], str]] = {
    "Wilson": (lambda f: f.is_rate, "a rate, such as a mean of zeros and ones"),
    "jackknife": (
        lambda f: f.errors_of_all[:, 0] >= 0,
        'the coefficients of "ols" or "logistic", of independent rows or groups',
    ),
    "order": (lambda f: f.is_among(f.quantiles), "a quantile"),
    "widened studentized": (lambda f: not f.layout.contrast and f.has_t_values, f"one sample of {_MEANS}"),
    "symmetric": (
        lambda f: f.layout.contrast != "ratio" and f.has_t_values,
        f"{_MEANS}, or their difference",
    ),
    "Fieller": (lambda f: f.layout.contrast == "ratio" and f.has_t_values, f'contrast="ratio" of {_MEANS}'),
    "pooled": (lambda f: f.is_comparison and f.has_t_values, f"a comparison of {_MEANS}"),
}


def choose_methods(facts: Facts) -> dict[str, Array]:
    """The outputs that each method serves. One that has no estimate takes the method of another."""
    is_void = ~np.isfinite(facts.estimate)
    is_left, chosen = ~is_void, dict[str, Array]()
    for method, applies in DEFAULTS:
        answer = applies(facts)
        if answer is False or not np.count_nonzero(is_taken := is_left & answer):
            continue
        chosen[method] = chosen.get(method, False if chosen else is_void) | is_taken
        is_left = is_left & ~is_taken
        if not np.count_nonzero(is_left):
            break
    return chosen


def refuse_fixed_classes(plan: Plan) -> None:
    """Strata of one class each hide how the classes' shares vary. No method makes up for that."""
    for statistic in plan.inputs.statistics:
        if not (isinstance(statistic, MetricStatistic) and statistic.metric.for_classes):
            continue
        if statistic.metric.ignores_prevalence and statistic.metric.average in (None, "macro"):
            continue
        if any(is_stratified_by(*arm[0]) for arm in plan.inputs.arms):
            raise ValueError(
                f'strata fix the share of each class, on which "{statistic.name}" depends, so its interval would be '
                'too narrow. Leave strata out. If your study fixed those shares in advance, pass method="BCa"'
            )


def require_suited(method: str, facts: Facts) -> None:
    is_suited, description = NEEDS[method]
    if not np.all(is_suited(facts) | ~np.isfinite(facts.estimate)):
        raise ValueError(
            f'method "{method}" is not valid with this statistic and design: it is for {description}'
        )


def name_methods(chosen: Mapping[str, Array]) -> str:
    return ", ".join(chosen)
