"""Merges the scores of all resamples into the estimates of prediction error."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..metrics.logistic import CLIPPED
from ..metrics.losses import Loss, Metric
from ..metrics.targets import Targets
from ..sampling.design import Design
from ..sampling.schemes import Blocks
from ..statistics.result import ConfidenceInterval, UndefinedReplicatesWarning
from . import formulas
from .intervals import Spreads, find_interval
from .loss_moments import LossMoments, ScoreSums, add_in_order, suits_delta_method
from .recommendation import find_caveats, recommend
from .result import TOO_NOISY, Caveat, PredictionError
from .scoring import ScoredResamples

DRAWN, LEFT_OUT = "on the rows drawn", "on the rows left out"
NO_SPREAD = Caveat(
    "Every resample has the same figure on the rows left out, so the interval has no width, and is too narrow.",
    "Only more rows can show how large a rare error is.",
)
NO_INTERVAL = Caveat(
    "Fewer than two resamples have a figure out of bag, so the interval rules nothing out.",
    "Raise n_resamples.",
)


class ErrorAccumulator:
    """Takes scored batches in the order of their resamples. `outputs` are those of the fit on all rows."""

    def __init__(
        self, targets: Targets, metric: Metric, design: Design, outputs: Floats, n_jobs: int | None
    ) -> None:
        self.targets, self.metric, self.design = targets, metric, design
        self.n_resamples = 0
        self.optimism = self.excess = 0.0  # Sums over the resamples.
        self.votes = np.zeros(len(targets), np.int64)
        self.n_clipped = 0
        with np.errstate(over="ignore", invalid="ignore"):
            self.apparent = metric.overall(targets, outputs)
            # A learner that memorises its rows separates them, and yet has a calibration slope on others.
            if not (math.isfinite(self.apparent) or metric.is_two_sided):
                cause = f", as it is when {metric.undefined}" if metric.undefined else ""
                raise ValueError(f"loss {metric.name!r} is {self.apparent} for the fit on all rows{cause}")
            self.no_information = metric.no_information(targets, outputs)
        self.loss_moments = LossMoments(design, targets.weights, n_jobs) if isinstance(metric, Loss) else None
        size = 1.0 if metric.is_two_sided else max(abs(self.no_information), abs(metric.perfect))
        self.on_bags, self.on_all, self.out_of_bag, self.gaps = (ScoreSums(size) for _ in range(4))

    def add(self, scored: ScoredResamples) -> None:
        with np.errstate(invalid="ignore"):
            optimisms, gaps = scored.on_all - scored.on_bags, scored.out_of_bag - scored.on_all
        is_defined = np.isfinite(optimisms)
        self.n_resamples += len(optimisms)
        self.optimism = add_in_order(self.optimism, optimisms[is_defined])
        self.excess = add_in_order(self.excess, scored.excesses[np.isfinite(scored.out_of_bag)])
        self.votes += scored.votes
        self.n_clipped += scored.n_clipped
        self.on_bags.add(scored.on_bags[is_defined])
        self.on_all.add(scored.on_all)
        self.out_of_bag.add(scored.out_of_bag)
        self.gaps.add(gaps)
        if self.loss_moments is not None and scored.losses is not None:
            self.loss_moments.add(scored.losses)

    def result(self, confidence_level: float, library: str | None) -> PredictionError:
        self._require_defined()
        spreads, n_defined = self._spreads(), self.on_bags.n_defined
        standard_error, is_too_noisy = self._standard_error(spreads)
        if math.isnan(standard_error):
            cause = f"loss {self.metric.name!r} is defined out of bag in only one resample, so standard_error is NaN"
            warnings.warn(f"{cause}. Raise n_resamples", UndefinedReplicatesWarning, stacklevel=3)
        scheme = self.design.scheme
        result = PredictionError(
            loss=self.metric.name,
            apparent=self.apparent,
            optimism=self.optimism / n_defined if n_defined else math.nan,
            votes=self.votes,
            n_resamples=self.n_resamples,
            n_undefined=self.n_resamples - n_defined,
            seed=self.design.seed,
            loo_bootstrap=self._loo_bootstrap(),
            no_information=self.no_information,
            standard_error=standard_error,
            inclusion=self._inclusion(),
            size_corrected=self._size_corrected(),
            block_length=cast(float, scheme.length) if isinstance(scheme, Blocks) else None,
            confidence_level=confidence_level,
            training=self.on_bags.mean(),
            _library=library,
        )
        if math.isfinite(result.apparent):
            result = self._blend(result)
        result = replace(result, recommended=recommend(result, self.metric, self.targets))
        interval = find_interval(result, self.metric, self.design, spreads)
        findings = *find_caveats(result, self.metric), *self._list_caveats(spreads, interval, is_too_noisy)
        return replace(result, findings=findings, confidence_interval=interval)

    def _spreads(self) -> Spreads:
        share_left_out = float(self.votes.mean()) / self.n_resamples
        return Spreads(
            out_of_bag=self.out_of_bag.deviation(share_left_out),
            of_rows=self.gaps.deviation(share_left_out),
            of_model=self.on_all.deviation(),
            n_resamples=self.gaps.n_defined,
        )

    def _loo_bootstrap(self) -> float:
        return self.out_of_bag.mean() if self.loss_moments is None else self.loss_moments.loo_bootstrap()

    def _standard_error(self, spreads: Spreads) -> tuple[float, bool]:
        """That of Err1, and whether Monte Carlo noise kept the delta method from finding it."""
        if self.loss_moments is None:
            return spreads.out_of_bag, False
        standard_error, is_by_delta_method = self.loss_moments.standard_error()
        if suits_delta_method(self.design):
            return standard_error, not is_by_delta_method
        return float(np.fmax(spreads.out_of_bag, standard_error)), False

    def _size_corrected(self) -> float | None:
        if self.loss_moments is not None or math.isnan(self.excess):
            return None
        excess = self.excess / self.out_of_bag.n_defined
        return formulas.size_corrected(self._loo_bootstrap(), self.no_information, excess)

    def _inclusion(self) -> float:
        design = self.design
        is_full_size = design.is_full_size
        if design.given is not None:  # Sizes vary a little under Poisson, and with groups.
            is_full_size = abs(design.given.mean() - 1) < 0.05
        return formulas.INCLUSION if is_full_size else design.inclusion_probability()

    def _blend(self, result: PredictionError) -> PredictionError:
        sign, inclusion = self.metric.sign, result.inclusion
        errors = sign * result.apparent, sign * result.loo_bootstrap, sign * result.no_information
        return replace(
            result,
            point632=formulas.point632(result.apparent, result.loo_bootstrap, inclusion=inclusion),
            point632plus=sign * formulas.point632plus(*errors, inclusion=inclusion),
            overfitting_rate=formulas.overfitting_rate(*errors),
        )

    def _require_defined(self) -> None:
        if not (self.on_bags.n_defined or self.metric.is_two_sided):
            where = DRAWN
        elif not self.out_of_bag.n_defined and self.loss_moments is None:
            where = LEFT_OUT
        else:
            return
        cause = "Look for a class of one row, a constant y, or too few rows"
        if self.metric.undefined:
            cause = f"That happens when {self.metric.undefined}"
        raise ValueError(f"loss {self.metric.name!r} is undefined {where} in every resample. {cause}")

    def _list_caveats(
        self, spreads: Spreads, interval: ConfidenceInterval, is_too_noisy: bool
    ) -> Iterator[Caveat]:
        """Those that only the resamples show."""
        if self.on_bags.n_defined < self.n_resamples:
            yield self._describe_undefined(self.on_bags.n_defined, DRAWN)
        if self.out_of_bag.n_defined < self.n_resamples and self.loss_moments is None:
            yield self._describe_undefined(self.out_of_bag.n_defined, LEFT_OUT)
        if is_too_noisy:
            yield TOO_NOISY
        if spreads.out_of_bag == 0 and interval.low == interval.high:
            yield NO_SPREAD
        elif spreads.n_resamples < 2:
            yield NO_INTERVAL
        if self.n_clipped:
            remedy = "Use a learner that is never certain, such as a forest with larger leaves."
            yield Caveat(f"In {self.n_clipped:,} resamples, some rows {CLIPPED}", remedy)

    def _describe_undefined(self, n_defined: int, where: str) -> Caveat:
        cause = f"The loss is undefined {where} in {self.n_resamples - n_defined:,} resamples, which do not count."
        if self.metric.undefined:
            cause += f" That happens when {self.metric.undefined}."
        may_stratify = self.metric.ignores_prevalence and self.design.strata is None
        if may_stratify and n_defined == self.on_bags.n_defined:
            return Caveat(cause, "Pass strata=y, which keeps both classes in every resample.")
        return Caveat(cause, "If many, raise n_resamples.")
