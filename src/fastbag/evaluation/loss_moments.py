"""Running sums over resamples, which give the leave-one-out bootstrap error (Err1) and its standard error."""

import math

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats
from fastbag_kernels.drivers.errors import (
    N_MOMENTS,
    ON_ALL,
    OUT_OF_BAG,
    MomentsJob,
    ResampleLosses,
    add_moments,
)

from ..parallel.launch import launch
from ..sampling.design import Design
from ..sampling.schemes import Blocks, Poisson, Subsample

VOTES, COUNT, LOSS, COUNT_Q = 0, 1, 3, 5  # Among the columns of `MomentsJob.moments`.
MOMENT_NS = 2
UNITS_IN_CACHE = 2**13
WIDEST_RANGE = 1e120  # Of scaled losses, whose squares are multiplied by squared counts and summed.


def add_in_order(total: float, values: Floats) -> float:
    """One at a time, so that the result does not depend on how the values were batched."""
    return float(np.concatenate([[total], values]).cumsum()[-1])


def error_of_mean(residuals: Floats, design: Design) -> float:
    """The standard error of a mean, from each unit's share of it less that unit's share of the weight."""
    residuals = residuals - _stratum_means(residuals, design)
    if isinstance(design.scheme, Blocks):  # Neighbours are not independent, but runs of them nearly are.
        residuals = np.add.reduceat(residuals, np.arange(0, len(residuals), math.ceil(design.scheme.length)))
    return math.hypot(*residuals.tolist())


def suits_delta_method(design: Design) -> bool:
    return not isinstance(design.scheme, Blocks) and design.units.shares is None


def _scale_for(value: float) -> float:
    """A power of two that keeps the squares of values like this one in range."""
    return 2.0 ** -max(math.frexp(value)[1], -1000)


def _stratum_means(values: Floats, design: Design) -> Floats:
    units = design.units
    return units.of_strata(np.add.reduceat(values, units.bounds[:-1]) / units.stratum_sizes)


class LossMoments:
    """Sums over resamples, for each unit, of products of four things.

    They are whether it is out of bag, its count, its loss when out of bag, and q: the resample's total loss
    out of bag, less that of the first resample.
    """

    def __init__(self, design: Design, weights: Floats, n_jobs: int | None) -> None:
        self.design, self.n_jobs = design, n_jobs
        self.weights = design.units.total(weights)
        self.scale = 1.0  # Of losses: a power of two that keeps their squares in range.
        self.moments = np.zeros((design.units.n_units, N_MOMENTS))
        self.n_resamples, self.origin, self.sum_q, self.sum_qq = 0, 0.0, 0.0, 0.0

    def add(self, losses: ResampleLosses) -> None:
        if self.n_resamples == 0:
            self.scale = _scale_for(losses.totals[0, ON_ALL])
            self.origin = float(losses.totals[0, OUT_OF_BAG])
        q = (losses.totals[:, OUT_OF_BAG] - self.origin) * self.scale
        if abs(q).max() > WIDEST_RANGE:
            raise ValueError(
                "Some resamples' losses are over 1e100 times the first's. Look for extreme values in y"
            )
        self.n_resamples += len(q)
        self.sum_q, self.sum_qq = add_in_order(self.sum_q, q), add_in_order(self.sum_qq, q * q)
        job = MomentsJob(losses, self.scale, q, self.moments)
        launch(add_moments, lambda: job, len(self.moments), 20 + MOMENT_NS * len(q), n_jobs=self.n_jobs)

    def _shares(self) -> tuple[Floats, Floats, float]:
        """Each unit's share of Err1, scaled, and of the weight with a vote; and that weight."""
        votes, losses = self.moments[:, VOTES], self.moments[:, LOSS]
        weights = self.weights * (votes > 0)
        total = float(weights.sum())
        if not total:
            raise ValueError("no row with any weight was left out of a resample: raise n_resamples")
        return losses / np.maximum(votes, 1) / total, weights / total, total

    def loo_bootstrap(self) -> float:
        return float(self._shares()[0].sum()) / self.scale

    def standard_error(self) -> tuple[float, bool]:
        """Err1's, and whether it is by the delta method. If not, it covers only the noise of the rows left out."""
        design, (shares, weights, total) = self.design, self._shares()
        residuals = shares - weights * shares.sum()
        of_rows = error_of_mean(residuals, design)
        if not suits_delta_method(design) or self.n_resamples < 2:
            return of_rows / self.scale, False
        influences, monte_carlo = self._influences(shares, residuals, total)
        variance = float((influences**2).sum()) - monte_carlo
        # What is left after the subtraction is uncertain by about this much.
        uncertainty = monte_carlo * math.sqrt(2 / len(shares))
        is_too_noisy = variance < uncertainty or of_rows**2 < uncertainty
        return (of_rows if is_too_noisy else math.sqrt(variance)) / self.scale, not is_too_noisy

    def _influences(self, shares: Floats, residuals: Floats, total: float) -> tuple[Floats, float]:
        """Each unit's derivative of Err1, and the sum of their variances by the jackknife over resamples.

        For the ordinary bootstrap, the derivative is Efron and Tibshirani's (1997)
        (2 + 1/(n-1)) (E_i - Err1) / n + sum_b (N_ib - mean N_i) q_b / votes_i.
        """
        design, B = self.design, self.n_resamples
        votes, n, nq = (self.moments[:, k].copy() for k in (VOTES, COUNT, COUNT_Q))
        mean_n, mean_q, divisor = n / B, self.sum_q / B, np.maximum(votes, 1)
        drawn, sizes = _stratum_means(mean_n, design), design.units.of_strata(design.units.stratum_sizes)
        # Counts vary less without replacement, and so does anything that they bring about.
        gain = np.ones(len(n))
        if isinstance(design.scheme, Subsample):
            np.divide(1, 1 - drawn, out=gain, where=drawn < 1)
        # Leaving one unit out of a resample makes room for the others, unless counts are independent.
        is_poisson = isinstance(design.scheme, Poisson)
        room = drawn if is_poisson else drawn * sizes / np.maximum(sizes - 1, 1)
        displaced = room * (shares if is_poisson else shares - _stratum_means(shares, design))
        covariance = nq - n * mean_q
        influences = (
            residuals - _stratum_means(residuals, design) + gain * (displaced + covariance / divisor / total)
        )
        parts = (slice(first, first + UNITS_IN_CACHE) for first in range(0, len(n), UNITS_IN_CACHE))
        squares = np.concatenate([self._sums_of_squares(self.moments[k], gain[k], room[k]) for k in parts])
        variances = (B - 1) / B * squares[votes > 0] / total**2
        return influences * (votes > 0), max(float(variances.sum()), 0.0)

    def _sums_of_squares(self, moments: Floats, gain: Floats, room: Floats) -> Floats:
        """For some units, the sum of squares of their influence about its mean, as each resample is left out."""
        votes, n, nn, loss, out_q, nq, nnq, loss_q, out_qq, nqq, nnqq, loss_loss = moments.T.copy()
        B, divisor = self.n_resamples, np.maximum(votes, 1)
        mean_n, mean_q = n / B, self.sum_q / B
        covariance = nq - n * mean_q
        # Resample b adds t_b = a loss_b + c (N_b - mean N) (q_b - mean q) to a sum that is divided by the votes.
        a, c = 1 + gain * room, gain * B / (B - 1)

        def about_mean(ones: Floats | float, q: Floats | float, qq: Floats | float) -> Floats | float:
            return qq - 2 * mean_q * q + mean_q**2 * ones

        squares = about_mean(nn, nnq, nnqq) - 2 * mean_n * about_mean(n, nq, nqq)
        squares_in = c**2 * (
            squares + mean_n**2 * about_mean(B - votes, self.sum_q - out_q, self.sum_qq - out_qq)
        )
        covariance_out = -mean_n * (out_q - votes * mean_q)
        sum_in, sum_out = c * (covariance - covariance_out), a * loss + c * covariance_out
        squares_out = (
            a**2 * loss_loss
            - 2 * a * c * mean_n * (loss_q - loss * mean_q)
            + (c * mean_n) ** 2 * about_mean(votes, out_q, out_qq)
        )
        ratio, fewer = (a * loss + gain * covariance) / divisor, np.maximum(votes - 1, 1)
        shifts = (votes * ratio - sum_out) / fewer - sum_in / divisor
        about_zero = (
            votes * ratio**2 - 2 * ratio * sum_out + squares_out
        ) / fewer**2 + squares_in / divisor**2
        return about_zero - shifts**2 / B


class ScoreSums:
    """Sums over resamples of a score, or a mean loss, where it is defined."""

    def __init__(self, size: float) -> None:
        """Scores are summed less the first, in units of their usual `size`."""
        self.n_defined, self.origin, self.scale = 0, 0.0, _scale_for(size)
        self.total, self.squares = 0.0, 0.0

    def add(self, scores: Floats) -> None:
        is_defined = np.isfinite(scores)
        if self.n_defined == 0 and is_defined.any():
            self.origin = float(scores[is_defined][0])
        offsets = (scores[is_defined] - self.origin) * self.scale
        self.n_defined += len(offsets)
        self.total = add_in_order(self.total, offsets)
        with np.errstate(over="ignore"):
            self.squares = add_in_order(self.squares, offsets**2)

    def mean(self) -> float:
        return self.origin + self.total / self.n_defined / self.scale if self.n_defined else math.nan

    def deviation(self, share: float = 0.5) -> float:
        """A score on a random `share` q of the rows varies (1 - q) / q times as much as one on as many as all.

        This undoes that factor, which is 1 by default.
        """
        if self.n_defined < 2 or share == 1:
            return math.nan
        variance = max(self.squares - self.total * self.total / self.n_defined, 0.0) / (self.n_defined - 1)
        return math.sqrt(variance * share / (1 - share)) / self.scale
