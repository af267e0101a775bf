"""Quantiles and trimmed means."""

from functools import partial

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.drivers.stages import WindowJob, write_windows
from fastbag_kernels.statistics.order import SortedRows
from fastbag_kernels.statistics.sums import sum_the_others

from ...inputs.parameters import check_real
from ...metrics.ranking import sort_rows
from ...parallel.launch import interruptibly
from ..data.samples import Sample
from ..terms.pipeline import Pipeline
from ..terms.statistic import Statistic
from ..terms.term import Term
from .moments import make_summands, sum_at, sum_population
from .statistic import BuiltIn

MOST_COPIES = 2**44  # Beyond this, one copy would be lost in the rounding of a resample's total.


def _weights_in_copies(sample: Sample) -> Floats | None:
    """The rows' weights, in units of the lightest unless they are whole, or that would be lost in rounding."""
    given = sample.sample_weight
    if given is None or sample.weight is None:
        return sample.weight
    total = sample.row_weights().sum()
    if (given == np.floor(given)).all() and (total <= MOST_COPIES or given.max() == 1):
        return sample.weight
    n_observations = 1 if sample.units.frequency is None else sample.units.frequency.sum()
    return sample.weight / max(given[given > 0].min(), total / max(1e9, 1e3 * n_observations))


class OrderStatistic(Term):
    """The quantile at `proportion`, or the mean without that share at each end.

    Whole weights are copies of a row. Of other weights only the ratios matter: the lightest is one copy.
    """

    def __init__(self, sample: Sample, x: Floats, *, proportion: float, is_trimmed: bool) -> None:
        self.sample, self.samples, self.proportion = sample, [sample.whole], proportion
        self.is_trimmed, weight = is_trimmed, _weights_in_copies(sample)
        order, values = sort_rows(x, sample.n_jobs)
        if weight is not None:
            order, values = order[weight[order] > 0], values[weight[order] > 0]
        units = sample.units.numbers[order]
        self.has_whole_weights = weight is sample.weight
        self.x, self.order = x, order
        weights = np.ones(len(order)) if weight is None else weight[order]

        self.population = sample.population
        cumulative = (weights if sample.units.copies is None else weights * self.population[units]).cumsum()
        levels = [proportion, 1 - proportion] if is_trimmed else [proportion]
        self.anchors = cumulative.searchsorted([level * cumulative[-1] for level in levels])
        by_row = np.zeros((len(levels) + is_trimmed, len(x)))
        for below, anchor in zip(by_row, self.anchors, strict=False):
            below[order[:anchor]] = 1
        self.centre = values[self.anchors.sum() // 2] if is_trimmed else 0.0
        if is_trimmed:
            values = values - self.centre
            by_row[2, order[slice(*self.anchors)]] = values[slice(*self.anchors)]
        self.rows = SortedRows(values, units, weights)
        self.summands = self.summed = make_summands(sample, by_row, weight)
        self.width, self.item_ns = len(self.summands) + 1, 30 + 0.1 * self.summands.size

    def _job(self, tile: Array, total: float, is_jackknife: bool, interim: Floats) -> WindowJob:
        return WindowJob(tile, self.rows, self.proportion, self.anchors, total, is_jackknife, interim)

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        pipeline.add_sums(self.sample, self.summands, interim)
        job = self._job(pipeline.tile(self.sample), self.sample.fixed_total or 0.0, False, interim)
        pipeline.add(write_windows, job)

    def finish(self, interim: Array) -> Array:
        return interim[-1:] + self.centre

    def _evaluate(self, counts: Floats, sums: Floats, totals: Floats, is_jackknife: bool) -> Floats:
        """The statistic at `counts`, from sums that hold their weight only if that is not fixed."""
        interim = np.concatenate(
            [totals[None], sums, sums[:1]] if self.sample.fixed_total else [sums, sums[:1]]
        )
        write_windows(self._job(counts[None], 0.0, is_jackknife, interim), 0, interim.shape[1])
        return self.finish(interim)

    def estimate(self) -> Floats:
        sums = sum_population(self.sample, self.summands)
        return self._evaluate(self.population, sums, self.population.sum(keepdims=True), False)[:, 0]

    def at(self, counts: list[Floats]) -> Floats:
        sums = sum_at(self.summands, counts[0])
        return self._evaluate(counts[0], sums, counts[0].sum(keepdims=True), False)[:, 0]

    def leave_units_out(self) -> Floats:
        others = np.empty((len(self.summands), len(self.population)))
        sum_the_others(others, self.summands, self.population)
        totals = np.full(len(self.population), self.sample.units.n_copies - 1.0)
        return interruptibly(partial(self._evaluate, self.population, others, totals, True), 30 * len(totals))


def quantile(q: float) -> Statistic:
    """Make the statistic ``np.quantile(x, q)``, for `bootstrap` and `compare`.

    The rows are sorted once for all resamples, so this is much faster than passing a function.

    Parameters
    ----------
    q : float
        The share of the data that lies below the quantile, from 0 to 1.

    Returns
    -------
    statistic
        An object to pass as the ``statistic`` argument.

    Raises
    ------
    ValueError
        If ``q`` is not between 0 and 1.
    TypeError
        If ``q`` is not a number.

    Examples
    --------
    >>> import fastbag as fb
    >>> float(fb.bootstrap(range(101), fb.quantile(0.9), random_state=0).estimate)
    90.0
    """
    q = check_real("q", q, low=0, high=1)
    make_term = partial(OrderStatistic, proportion=q, is_trimmed=False)
    return BuiltIn(f"quantile({q})", make_term, recipe=("quantile", {"q": q}))


def trimmed_mean(proportion: float) -> Statistic:
    """Make the statistic ``scipy.stats.trim_mean(x, proportion)``, for `bootstrap` and `compare`.

    It is the mean of the data without its lowest and highest values, so a few outliers do not move it.

    Parameters
    ----------
    proportion : float
        The share of the rows to leave out at each end. It must be at least 0 and below 0.5.

    Returns
    -------
    statistic
        An object to pass as the ``statistic`` argument.

    Raises
    ------
    ValueError
        If ``proportion`` is out of range.
    TypeError
        If ``proportion`` is not a number.

    Examples
    --------
    >>> import fastbag as fb
    >>> float(fb.bootstrap([1, 2, 3, 4, 1000], fb.trimmed_mean(0.2), random_state=0).estimate)
    3.0
    """
    if (proportion := check_real("proportion", proportion, low=0, high=0.5)) == 0.5:
        raise ValueError('proportion must be below 0.5, which would leave no rows. Use "median"')
    make_term = partial(OrderStatistic, proportion=proportion, is_trimmed=True)
    return BuiltIn(
        f"trimmed_mean({proportion})", make_term, recipe=("trimmed_mean", {"proportion": proportion})
    )
