"""Intervals for quantiles from order statistics. No resample reaches beyond the data, but the true quantile may.

The number of rows beyond the true quantile is binomial. That gives the chance that it lies below each row.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s

from ..builtin.order import OrderStatistic
from ..plan.expression import Expression
from ..plan.plan import Plan
from ..segments.each import EachSegment
from ..segments.passes import SegmentWindows
from ..terms.term import Term
from .contrasts import combine_arms
from .ends import Rule
from .functions import evaluate_resample
from .rates import count_trials

MOST_TRIALS = 10**10  # More are counted as so many, which keeps the table of chances small.


class OrderEnds(NamedTuple):
    """One arm's estimate, some of its values in rising order, and the chance that the truth lies below each."""

    estimate: float
    values: Floats
    levels: Floats


class _Quantile(NamedTuple):
    """The rows are in rising order."""

    q: float
    estimate: float
    values: Floats
    weights: Floats  # Of one copy of each row.
    units: Int32s
    copies: Floats  # Of all the sample's units.

    def share_by_unit(self, is_counted: Array | bool = True) -> tuple[Floats, Array]:
        """The copies of the units that have rows, and the share of all the weight that one copy has in those rows."""
        numbers, places = np.unique(self.units, return_inverse=True)
        whole = (self.weights * self.copies[self.units]).sum()
        return self.copies[numbers], np.bincount(places, self.weights * is_counted / whole)


def is_thin(q: float, n_units: float, fewest: float) -> bool:
    """Whether it lies beyond a quartile, with fewer than `fewest` units expected further out."""
    return abs(q - 0.5) > 0.25 and min(q, 1 - q) * n_units < fewest - 1e-9


@np.errstate(all="ignore")
def find_order_ends(plan: Plan, fewest: float) -> dict[int, list[OrderEnds]]:
    """For each output that is a quantile in a thin tail, those of its arms. If `fewest` is infinite, for any."""
    blocks = []
    for expression in plan.expressions:
        block = np.full(len(expression.estimate), None, object)
        if (
            isinstance(term := expression.terms[0], OrderStatistic | SegmentWindows | EachSegment)
            or term.is_users
        ):
            for output, arms in _list_outputs(expression, fewest):
                block[output] = list(map(_find_ends, arms))
        blocks.append(block)
    return {k: arms for k, arms in enumerate(plan.layout.join(blocks).tolist()) if arms}


def _list_outputs(expression: Expression, fewest: float) -> Iterator[tuple[int, list[_Quantile]]]:
    for part, outputs, _ in expression.list_parts():
        places = range(len(expression.estimate))[outputs]
        arms = list(zip(part.terms, part.estimates, strict=True))
        if fewest < math.inf and not any(_may_be_thin(term, fewest) for term, _ in arms):
            continue
        for k, place in enumerate(places):
            found = [_read(term, k, estimate.item(k)) for term, estimate in arms]
            quantiles = [each for each in found if each is not None]
            if len(quantiles) == len(arms) and (
                fewest == math.inf or any(is_thin(each.q, _count_units(each), fewest) for each in quantiles)
            ):
                yield place, quantiles


def _may_be_thin(term: Term, fewest: float) -> bool:
    """A quick test, which spares most calls the reading of their rows."""
    if not isinstance(term, OrderStatistic | SegmentWindows):
        return term.is_users
    is_plain = isinstance(term, OrderStatistic) and term.sample.fixed_total is not None
    return is_thin(term.proportion, term.sample.units.n_copies if is_plain else 0, fewest)


def _count_units(quantile: _Quantile) -> float:
    """Kish's effective number."""
    copies, shares = quantile.share_by_unit()
    return float(1 / (copies * shares**2).sum())


def _read(term: Term, output: int, estimate: float) -> _Quantile | None:
    if not isinstance(term, OrderStatistic | SegmentWindows):
        return _recognise(term, output, estimate) if term.is_users else None
    rows = slice(None) if isinstance(term, OrderStatistic) else slice(*term.rows.bounds[output : output + 2])
    values, units, weights = term.rows.values[rows], term.rows.units[rows], term.rows.weights[rows]
    if term.is_trimmed or len(values) == 0:
        return None
    return _Quantile(term.proportion, estimate, values, weights, units, term.samples[0].population)


def _recognise(term: Term, output: int, estimate: float) -> _Quantile | None:
    """A function of one column is taken for a quantile of its tail, if it gives the most extreme value of a
    resample in which that fills the quartile. So do `np.max` and `np.percentile`, but no mean does.
    """
    sample = term.samples[0]
    column = sample.columns[0]
    if len(term.samples) + len(sample.columns) > 2 or column.is_unread or column.values.ndim > 1:
        return None
    if column.values.dtype.kind not in "iuf" or not column.values.min() <= estimate <= column.values.max():
        return None
    x, weights = column.values.astype(float), sample.row_weights()
    below, above = weights[x < estimate].sum() / weights.sum(), weights[x > estimate].sum() / weights.sum()
    if min(below, above) >= 0.25 or max(below, above) <= 0.5:
        return None
    extreme, counts = x.argmax() if above < below else x.argmin(), sample.population.copy()
    counts[sample.units.numbers[extreme]] += sample.units.n_copies // 2
    if evaluate_resample(term, counts)[output] != x[extreme]:
        return None
    order = x.argsort()
    through = weights[order].cumsum()
    q = float(np.interp(estimate, x[order], (through - through[0]) / (through[-1] - through[0])))
    own = np.ones(len(x)) if sample.weight is None else sample.weight[order]
    return _Quantile(q, estimate, x[order], own, sample.units.numbers[order], sample.population)


def _find_ends(quantile: _Quantile) -> OrderEnds:
    q, estimate, values, weights, units, all_copies = quantile
    if q < 0.5:
        mirrored = _find_ends(
            _Quantile(1 - q, -estimate, -values[::-1], weights[::-1], units[::-1], all_copies)
        )
        return OrderEnds(estimate, -mirrored.values[::-1], 1 - mirrored.levels[::-1])
    n_trials = n_units = _count_units(quantile)
    copies, shares = quantile.share_by_unit()
    if len(copies) < len(values):  # The rows of a group count for as much as they differ (Woodruff 1952).
        of_tail = quantile.share_by_unit(values > estimate)[1]
        rate = (copies * of_tail).sum()
        variance = (copies * (of_tail - rate * shares) ** 2).sum()
        n_trials = count_trials(rate, variance, np.array(n_units), np.array(len(values))).item()
    n = min(max(round(n_trials), 1), MOST_TRIALS)
    ranks, levels = _list_chances(n, 1 - q)
    from_top = (weights * all_copies[units])[::-1].cumsum()
    chosen = values[::-1][from_top.searchsorted((ranks - 0.5) / n * from_top[-1])]
    # However many rows they have, all the units may lie below the quantile.
    return OrderEnds(estimate, chosen[::-1], np.minimum(levels, 1 - q**n_units)[::-1])


def _list_chances(n: int, p: float) -> tuple[Floats, Floats]:
    """Numbers of events from 1 on, and the binomial chance of at least so many, where that is not nearly 0 or 1."""
    reach = 10 * math.sqrt(n * p) + 20
    events = np.arange(max(int(n * p - reach), 0) + 1.0, min(int(n * p + reach), n) + 1)
    logs = np.append(0, np.log((n + 1 - events) / events * (p / (1 - p))).cumsum())
    at_least = np.exp(logs - logs.max())[::-1].cumsum()[::-1]
    return events, at_least[1:] / at_least[0]


def make_order_rule(outputs: Sequence[Sequence[OrderEnds]], contrast: str | None) -> Rule:
    by_arm = list(zip(*outputs, strict=True))
    estimates = np.array([[each.estimate for each in arm] for arm in by_arm])
    return combine_arms(
        [partial(_look_up, arm) for arm in by_arm], estimates, np.zeros(len(outputs)), contrast
    )


def _look_up(outputs: Sequence[OrderEnds], levels: Floats) -> Floats:
    """The nearest value that is at least so far out."""
    ends = np.empty(levels.shape)
    for row, wanted, (estimate, values, chances) in zip(ends, levels, outputs, strict=True):
        lower = np.append(-np.inf, values)[chances.searchsorted(wanted, "right")]
        upper = np.append(values, np.inf)[chances.searchsorted(wanted)]
        row[:] = np.where(wanted < 0.5, np.minimum(lower, estimate), np.maximum(upper, estimate))
    return ends
