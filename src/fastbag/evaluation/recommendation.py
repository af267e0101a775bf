"""Which figure of a prediction error to report, and what weakens the others."""

import math

import numpy as np

from ..ensembles.out_of_bag import GOOD_COVERAGE
from ..metrics.losses import Metric
from ..metrics.targets import Targets
from .result import CHECK_632, FEWEST_VOTES, NOT_632, Caveat, PredictionError

NEAR_ZERO = 0.01
FULL_OVERFITTING = 0.9  # From this rate on, .632+ gives the apparent error a weight of under 6%.
LARGEST_MISCALIBRATION = 0.5  # Of an apparent figure that is still worth blending.


def recommend(result: PredictionError, metric: Metric, targets: Targets) -> str:
    """.632+, unless it leans on an apparent error that says little about new rows.

    A learner that memorises has a small apparent error whatever the signal. .632+ discounts that only as far as
    Err1 nears γ, which the memorised noise inflates. `simulations/error_estimates.py` compares the rules.
    """
    if result.size_corrected is not None:
        return "size_corrected"
    if metric.is_two_sided:
        return "point632plus" if _is_calibrated(result, metric) else "loo_bootstrap"
    if result.overfitting_rate >= FULL_OVERFITTING:
        return "point632plus"
    apparent, out_of_bag, blend = map(
        metric.error, (result.apparent, result.loo_bootstrap, result.point632plus)
    )
    overfits = out_of_bag > 2 * apparent or math.isinf(out_of_bag)
    if metric.is_quadratic:  # Twice in the units of y; or only the blend does better than the mean.
        mean = np.full((len(targets), 1), targets.mean(targets.values))
        of_mean = metric.error(metric.overall(targets, mean))
        overfits = out_of_bag > 4 * apparent or blend < of_mean <= out_of_bag
    return "loo_bootstrap" if overfits else "point632plus"


def _is_calibrated(result: PredictionError, metric: Metric) -> bool:
    """On its own rows. The slope of a learner that memorises is far above 1 there, or undefined."""
    return metric.error(result.apparent) <= LARGEST_MISCALIBRATION


def _memorises(result: PredictionError, metric: Metric) -> bool:
    """A learner that is only timid has a high slope too, but keeps most of it on other rows."""
    apparent, out_of_bag = result.apparent - metric.perfect, result.loo_bootstrap - metric.perfect
    return not (_is_calibrated(result, metric) or out_of_bag / apparent > 0.5)


def find_caveats(result: PredictionError, metric: Metric) -> list[Caveat]:
    """The caveats that rate plain .632. A score's error is its distance from the perfect score."""
    figures = result.apparent, result.loo_bootstrap, result.point632, result.no_information
    apparent, out_of_bag, point632, no_information = map(metric.error, figures)
    error = f"distance from {metric.perfect:g}" if metric.perfect else "error"
    caveats, remedy = [], NOT_632
    if metric.is_two_sided:
        # A fit by maximum likelihood has a perfect apparent calibration, however good it is.
        apparent = out_of_bag = math.nan
        if result.overfitting_rate > 0.5 or (
            result.no_information != result.apparent and _memorises(result, metric)
        ):
            cause = "The calibration on the training rows says little about new rows: the learner overfits."
            caveats.append(Caveat(cause, remedy, 0.5))
    if apparent < NEAR_ZERO * (1 if metric.counts_mistakes else no_information):
        cause = f"The apparent {error} is near zero: the learner memorises its rows, so .632 is too good."
        caveats.append(Caveat(cause, remedy, 0.3))
    if out_of_bag - apparent > 0.5 * out_of_bag > 0:
        cause = f"The {error} out of bag is more than twice the apparent one: the learner overfits."
        caveats.append(Caveat(cause, remedy, 0.2))
    if result.coverage < GOOD_COVERAGE:
        cause = f"Only {result.coverage:.0%} of the rows were ever left out."
        caveats.append(Caveat(cause, "Raise n_resamples, or draw smaller resamples.", 0.3))
    if out_of_bag > 1.5 * point632 > 0:
        cause = f"The {error} out of bag is over 1.5 times that of .632, which rests on the apparent one."
        caveats.append(Caveat(cause, CHECK_632))
    votes = result.votes.mean()
    if votes < FEWEST_VOTES:
        cause = f"A row has only {votes:.3g} votes on average, so the figures vary from seed to seed."
        wanted = math.ceil(1.1 * result.n_resamples * FEWEST_VOTES / votes)
        caveats.append(Caveat(cause, f"Raise n_resamples to {wanted:,}."))
    return caveats
