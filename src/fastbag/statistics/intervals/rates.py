"""Wilson's intervals for rates, which hold even where every resample agrees."""

from functools import partial
from typing import NamedTuple, TypeGuard

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ...inputs.labels import encode_labels
from ...metrics.confusion import ConfusionScore
from ...metrics.scores import RankingScore
from ..builtin.metrics import MetricStatistic
from ..builtin.statistic import spans_flags
from ..data.columns import DataColumn
from ..data.samples import Sample
from ..plan.expression import Expression
from ..plan.plan import Plan
from ..terms.statistic import Statistic
from .contrasts import combine_arms
from .ends import Rule, find_student_quantiles
from .totals import Totals, find_totals, list_mean_terms

MOST_FOR_POISSON = 3  # Events, up to which Wilson's end toward 0 is too near (Brown, Cai and DasGupta 2001).


class Rates(NamedTuple):
    """Each has a row for each arm, and a column for each output. All are NaN for an output that is no rate."""

    rate: Floats
    n_trials: Floats  # As many independent ones as would give its variance (Korn and Graubard 1998).
    degrees: Floats
    correlation: Floats  # With the other arm.

    def count_rarer(self) -> Floats:
        """The events or their absences, whichever are fewer in any arm."""
        return (np.minimum(self.rate, 1 - self.rate) * self.n_trials).min(axis=0)


def list_rates(expression: Expression) -> Array | bool:
    """Which of its outputs are rates in every arm."""
    are_rates: Array | bool = bool(terms := list_mean_terms(expression))
    for term in terms:
        are_rates = are_rates & term.are_rates
    return are_rates


@np.errstate(all="ignore")
def find_rates(plan: Plan) -> Rates:
    blocks = []
    for expression in plan.expressions:
        block = np.full((len(expression.estimate), len(plan.inputs.arms), len(Rates._fields)), np.nan)
        if (are_rates := np.full(len(block), list_rates(expression))).any():
            block[are_rates] = _describe(expression).T[are_rates]
        blocks.append(block)
    return Rates(*plan.layout.join(blocks).T)


def _describe(expression: Expression) -> Floats:
    arms = list(map(find_totals, list_mean_terms(expression)))
    rates = np.clip(expression.estimates, 0, 1)
    variances = np.array([arm.add(arm.influences**2) for arm in arms])
    n_trials, degrees = np.array(list(map(_count_trials, arms, rates, variances))).swapaxes(0, 1)
    correlation = np.zeros(rates.shape)
    if len(arms) > len(expression.samples):
        # Newcombe's correction for continuity, without which a few disagreements would be significant.
        covariance = arms[0].add(arms[0].influences * arms[1].influences)
        covariance -= np.clip(covariance, 0, 0.5 / n_trials.prod(axis=0))
        correlation[:] = np.where(variances.all(axis=0), covariance / np.sqrt(variances.prod(axis=0)), 0)
    return np.array([rates, n_trials, degrees, correlation])


def _count_trials(arm: Totals, rate: Floats, variance: Floats) -> tuple[Floats, Floats]:
    sample, n_units = arm.sample, arm.count_units()
    if sample.design.groups is None:
        n_trials = n_units if sample.weight is None else count_trials(rate, variance, n_units, n_units)
        return n_trials, np.full(len(rate), np.inf)
    n_rows = arm.add(
        sample.units.total(np.ones(sample.units.n_rows) * (1 if sample.repeats is None else sample.repeats))[
            None
        ]
    )
    degrees = np.maximum(n_units - 1, 1)
    return count_trials(rate, variance * n_units / degrees, n_units, n_rows), degrees


def count_trials(rate: Floats, variance: Floats, n_units: Floats, n_rows: Floats) -> Floats:
    """Where all rows agree, nothing shows that a group's rows are more than one trial."""
    return np.where(rate * (1 - rate) > 1e-15, np.minimum(rate * (1 - rate) / variance, n_rows), n_units)


def make_rate_rule(rates: Rates, outputs: Ints | slice, contrast: str | None) -> Rule:
    rate, n_trials, degrees, correlation = (field[:, outputs] for field in rates)
    arms = [partial(find_wilson_ends, *arm) for arm in zip(rate, n_trials, degrees.copy(), strict=True)]
    return combine_arms(arms, rate, correlation[0], contrast)


@np.errstate(all="ignore")
def find_wilson_ends(rate: Floats, n_trials: Floats, degrees: Floats, levels: Floats) -> Floats:
    z, n = abs(find_student_quantiles(levels, degrees)), n_trials[:, None]
    events = (
        np.where(levels < 0.5, rate[:, None], 1 - rate[:, None]) * n
    )  # An upper end is the lower of the rest.
    lower = events * events / (n * (events + z * z / 2 + z * np.sqrt(events * (1 - events / n) + z * z / 4)))
    poisson = events * (1 - 1 / (9 * events) - z / (3 * np.sqrt(events))) ** 3 / n  # Byar's approximation.
    lower = np.fmax(np.where(events < MOST_FOR_POISSON + 0.5, np.minimum(lower, poisson), lower), 0)
    return np.where(levels < 0.5, lower, 1 - lower)


def is_score(statistic: Statistic) -> TypeGuard[MetricStatistic]:
    """Whether it judges classes by counting mistakes."""
    return isinstance(statistic, MetricStatistic) and isinstance(
        statistic.metric, ConfusionScore | RankingScore
    )


@np.errstate(all="ignore")
def count_trials_of_scores(plan: Plan, estimate: Floats) -> Floats:
    """For a score such as AUC or F1, about as many trials as a rate would need to vary as it does. Otherwise NaN."""
    layout, n_trials = plan.layout, np.full(len(estimate), np.nan)
    sample, y = plan.inputs.arms[0][0]
    for k, statistic in enumerate(plan.inputs.statistics):
        if not is_score(statistic) or layout.contrast or y.values.ndim > 1:
            continue
        metric = statistic.metric
        m, n = _count_classes(sample, y, layout.n_segments)
        found = np.where(m * n > 0, 2 * m * n / (m + n), m + n)
        if isinstance(metric, RankingScore) and not metric.is_precision:  # Newcombe (2006), method 5.
            auc = layout.by_statistic(estimate)[k]
            factor = 1 + ((m + n) / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
            found = np.where(m * n > 0, m * n / factor, found)
        layout.by_statistic(n_trials)[k] = found
    return n_trials


def _count_classes(sample: Sample, y: DataColumn, n_segments: int) -> tuple[Floats, Floats]:
    """Each segment's observations of one of two classes, and of the other. Of more classes, all are the first."""
    rows = slice(None) if sample.missing is None else sample.complete_rows()
    labels = y.values[rows]
    codes = labels.astype(np.intp) if spans_flags(labels) else encode_labels(y.name, labels, len(labels))[1]
    places = codes if codes.max() < 2 else np.zeros_like(codes)
    if sample.segment_of_row is not None:
        places = places + 2 * sample.segment_of_row[rows]
    frequency = None if sample.units.frequency is None else sample.units.frequency[rows]
    sizes = np.bincount(places, frequency, 2 * n_segments).astype(float)
    return sizes[::2, None], sizes[1::2, None]


def widen_to_wilson(rule: Rule, score: Floats, n_trials: Floats) -> Rule:
    """The same rule, with no end nearer than that of a rate from `n_trials`, where those are not NaN."""
    rate, degrees = np.clip(score, 0, 1), np.full(len(score), np.inf)

    def find_ends(levels: Floats) -> Floats:
        ends, wilson = rule(levels), find_wilson_ends(rate, n_trials, degrees, levels)
        is_further = (np.sign(levels - 0.5) * (wilson - ends[:, ::2]) > 0) & (n_trials > 0)[:, None]
        ends[:, ::2][is_further], ends[:, 1::2][is_further] = wilson[is_further], 0
        return ends

    return find_ends
