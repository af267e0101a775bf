"""Merges the marks of all resamples into the estimates of prediction error."""

import math
from dataclasses import replace

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..sampling.design import Design
from ..sampling.schemes import Blocks
from . import formulas
from .examiner import Marked
from .ledger import Ledger, add_in_order
from .losses import Loss, Measure
from .report import NEAR_ZERO, Finding, PredictionError, examine
from .truth import Truth


class Verdict:
    """Takes marked runs in the order of their resamples. `outputs` are those of the fit on all rows."""

    def __init__(
        self, truth: Truth, measure: Measure, design: Design, outputs: Floats, n_jobs: int | None
    ) -> None:
        self.truth, self.measure, self.design = truth, measure, design
        self.n_resamples, self.n_defined, self.optimism = 0, 0, 0.0
        self.votes = np.zeros(len(truth), np.int64)
        self.ledger: Ledger | None = None
        with np.errstate(over="ignore", invalid="ignore"):
            self.apparent = measure.overall(truth, outputs)
            if isinstance(measure, Loss):
                self.no_information = measure.no_information(truth, outputs)
                self.ledger = Ledger(design, truth.weights, n_jobs)
        if not math.isfinite(self.apparent):
            raise ValueError(f"loss {measure.name!r} is {self.apparent} for the fit on all rows")

    def add(self, marked: Marked) -> None:
        defined = marked.optimisms[np.isfinite(marked.optimisms)]
        self.n_resamples += len(marked.optimisms)
        self.n_defined += len(defined)
        self.optimism = add_in_order(self.optimism, defined)
        self.votes += marked.votes
        if self.ledger is not None and marked.marks is not None:
            self.ledger.add(marked.marks)

    def result(self) -> PredictionError:
        remedy = "If a rare class is missing from them, pass strata=y."
        if not self.n_defined:
            raise ValueError(f"loss {self.measure.name!r} is undefined on every resample. {remedy}")
        n_undefined, findings = self.n_resamples - self.n_defined, []
        if n_undefined:
            findings.append(
                Finding(f"The score is undefined on {n_undefined:,} resamples, left out.", remedy)
            )
        e = PredictionError(
            self.measure.name,
            self.apparent,
            self.optimism / self.n_defined,
            self.votes,
            self.n_resamples,
            n_undefined,
            self.design.seed,
        )
        if self.ledger is None:
            if self.measure.is_maximised and self.apparent > 1 - NEAR_ZERO:
                cause = "The apparent score is near perfect, and the correction is too small if the learner memorises."
                findings.append(Finding(cause, "Check it against cross_validate_error."))
            return replace(e, findings=tuple(findings))
        errors, inclusion = (self.apparent, self.ledger.loo_bootstrap()), self._inclusion()
        standard_error, is_delta = self.ledger.standard_error()
        e = replace(
            e,
            loo_bootstrap=errors[1],
            point632=formulas.point632(*errors, inclusion=inclusion),
            point632plus=formulas.point632plus(*errors, self.no_information, inclusion=inclusion),
            no_information=self.no_information,
            overfitting_rate=formulas.overfitting_rate(*errors, self.no_information),
            standard_error=standard_error,
            inclusion=inclusion,
        )
        return replace(
            e, findings=(*examine(e), *findings, *([] if is_delta else [self._on_standard_error()]))
        )

    def _inclusion(self) -> float:
        design = self.design
        is_full_size = design.is_full_size
        if design.given is not None:  # Sizes vary a little under Poisson, and with groups.
            is_full_size = abs(design.given.mean() - 1) < 0.05
        return formulas.INCLUSION if is_full_size else design.inclusion_probability()

    def _on_standard_error(self) -> Finding:
        cause = "The standard error covers the rows left out, but not the change in the model with its rows"
        if isinstance(self.design.scheme, Blocks) or self.design.units.shares is not None:
            return Finding(f"{cause}: the delta method is not for this design.", "Take it as a lower bound.")
        return Finding(f"{cause}, which Monte Carlo noise hides.", "Raise n_resamples to measure that too.")
