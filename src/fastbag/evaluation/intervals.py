"""The interval for the true loss of the model that was fitted on all rows, from the resamples already scored.

`simulations/validation.py` measures how often it covers.
"""

import math
from typing import NamedTuple

from fastbag_kernels.statistics.normal import normal_quantile
from fastbag_kernels.statistics.student import student_quantile

from ..metrics.logistic import Calibration
from ..metrics.losses import Metric
from ..sampling.design import Design
from ..sampling.schemes import Blocks
from ..statistics.intervals.ends import clip_level
from ..statistics.result import ConfidenceInterval
from .formulas import INCLUSION
from .result import PredictionError

_WIDEST = 20.0  # In logarithms.


class Spreads(NamedTuple):
    """Standard deviations over the resamples. The first two are scaled from the rows left out to as many as all."""

    out_of_bag: float  # It holds the noise of the rows, and more than all of the change in the model.
    of_rows: float  # Of the figure out of bag less that on all rows, from which the model's change cancels.
    of_model: float  # Of the figure on all rows.
    n_resamples: int


def find_interval(
    result: PredictionError, metric: Metric, design: Design, spreads: Spreads
) -> ConfidenceInterval:
    if spreads.n_resamples < 2:
        low, high = (-math.inf, math.inf) if metric.is_custom else metric.limits
        return ConfidenceInterval(low, high)
    tail = clip_level((1 - result.confidence_level) / 2)
    if metric.counts_mistakes and result.loo_bootstrap == result.estimate == metric.perfect:
        # With no mistake the resamples show no spread, so take Clopper and Pearson's interval for a count of 0.
        ends = [metric.perfect, metric.perfect + metric.sign * (1 - tail ** (1 / _count_units(design)))]
        return ConfidenceInterval(min(ends), max(ends))
    z = -normal_quantile(tail)
    t = student_quantile(z, _count_degrees(design, spreads.n_resamples))
    if metric.is_two_sided:
        # A fit calibrates itself to its own rows, so their noise and its change are one thing, seen twice.
        noise = math.hypot(spreads.of_rows, spreads.of_model) / math.sqrt(2)
        error = math.hypot(noise, (1 - INCLUSION) * (result.apparent - result.loo_bootstrap))
        error = error if error < spreads.out_of_bag else spreads.out_of_bag
        return ConfidenceInterval(result.estimate - t * error, _highest_centre(result, metric) + t * error)
    reach = t * _gain_of_blend(result) * math.hypot(spreads.out_of_bag, spreads.of_rows) / math.sqrt(2)
    ends = _spread_about(result.estimate, reach, metric)
    # Err1 is too bad, since its fits saw fewer rows, and .632+ can be too good.
    if result.recommended != "size_corrected":
        ends += _spread_about((result.loo_bootstrap + result.point632plus) / 2, reach, metric)
    return ConfidenceInterval(min(ends), max(ends))


def _highest_centre(result: PredictionError, metric: Metric) -> float:
    """Fits on fewer distinct rows are noisier, and so have a lower calibration slope than the fit on all."""
    if not (isinstance(metric, Calibration) and metric.is_slope):
        return result.estimate
    if result.recommended == "point632plus" and math.isfinite(result.optimism):
        # The optimism-corrected slope is about as much too high as .632+ is too low.
        return max(result.estimate, (result.estimate + result.optimism_corrected) / 2)
    return max(result.estimate, result.estimate / math.sqrt(result.inclusion))


def _gain_of_blend(result: PredictionError) -> float:
    """How far .632+ moves when the apparent figure and Err1 both move by 1. The overfitting rate moves with them."""
    rate, inclusion = result.overfitting_rate, result.inclusion
    if result.recommended != "point632plus" or not 0 < rate < 1:
        return 1.0
    return 1 + inclusion * (1 - inclusion) * (rate / (1 - (1 - inclusion) * rate)) ** 2


def _count_units(design: Design) -> float:
    """The number of independent rows, groups or blocks."""
    return design.units.n_units / (design.scheme.length if isinstance(design.scheme, Blocks) else 1)


def _count_degrees(design: Design, n_resamples: int) -> float:
    """A spread is uncertain both where the resamples are few and where the independent units are."""
    of_resamples, of_units = n_resamples - 1, max(_count_units(design) - len(design.units.stratum_sizes), 1)
    return max(1 / (1 / of_resamples + 1 / of_units), 1.0)


def _spread_about(centre: float, reach: float, metric: Metric) -> list[float]:
    """A figure varies less near its limits, so the ends are set off in the logarithm of its distances from them."""
    if metric.is_custom:
        return [centre - reach, centre + reach]
    error, largest = metric.error(centre), metric.error(metric.worst)
    if 0 < error < largest:
        share = error / largest
        ratio = math.exp(min(reach / error / (1 - share), _WIDEST))
        errors = [error * factor / (1 - share + share * factor) for factor in (1 / ratio, ratio)]
    else:
        errors = [min(max(error + step, 0.0), largest) for step in (-reach, reach)]
    return [metric.perfect + metric.sign * each for each in errors]
