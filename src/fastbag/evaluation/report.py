"""What `prediction_error` returns, and how far it can be trusted."""

import math
import textwrap
from dataclasses import dataclass
from typing import NamedTuple

from fastbag_kernels.compiler.dtypes import Ints

from ..ensembles.out_of_bag import GOOD_COVERAGE
from ..tables import format_table

NEAR_ZERO = 0.01
FEWEST_VOTES = 20

TITLES = {
    "apparent": "apparent",
    "optimism_corrected": "optimism-corrected",
    "point632": ".632",
    "point632plus": ".632+",
    "loo_bootstrap": "leave-one-out bootstrap",
    "no_information": "no information",
}


class Finding(NamedTuple):
    cause: str
    remedy: str
    penalty: float = 0.0  # What it takes from `reliability`.


@dataclass(frozen=True, repr=False, eq=False)
class PredictionError:
    """Estimates of a learner's loss on new rows.

    A score of a whole sample, such as AUC, has only `apparent`, `optimism` and `optimism_corrected`: the other
    figures need a loss for each row, and are NaN.

    Attributes
    ----------
    apparent : the loss of the model fitted on all rows, on those rows
    loo_bootstrap : Err1: each row's mean loss in the resamples that leave it out, averaged over the rows
    point632, point632plus : blends of the two. .632+ allows for overfitting
    no_information : the loss if predictions were paired with targets at random
    overfitting_rate : where Err1 lies from `apparent` (0) to `no_information` (1)
    optimism : the mean over resamples of the loss on all rows less that on the resample
    optimism_corrected : `apparent` plus `optimism`
    standard_error : of Err1
    votes, coverage : how many resamples left each row out, and the share of rows with any
    inclusion : the weight of Err1 in `point632`
    n_undefined : resamples on which a score was NaN, which `optimism` leaves out
    findings : what weakens the estimates, each with its cause and remedy
    seed : the `random_state` that repeats the result
    """

    loss: str
    apparent: float
    optimism: float
    votes: Ints
    n_resamples: int
    n_undefined: int
    seed: int
    loo_bootstrap: float = math.nan
    point632: float = math.nan
    point632plus: float = math.nan
    no_information: float = math.nan
    overfitting_rate: float = math.nan
    standard_error: float = math.nan
    inclusion: float = math.nan
    findings: tuple[Finding, ...] = ()

    @property
    def optimism_corrected(self) -> float:
        return self.apparent + self.optimism

    @property
    def coverage(self) -> float:
        return float((self.votes > 0).mean())

    @property
    def reliability(self) -> float:
        """Of .632, from 0 to 1: trust it from 0.8, and with caution from 0.5."""
        if math.isnan(self.loo_bootstrap):
            return math.nan
        return round(1 - math.fsum(finding.penalty for finding in self.findings), 10)

    @property
    def recommended(self) -> str:
        """The name of the attribute to use."""
        if math.isnan(self.loo_bootstrap):
            return "optimism_corrected"
        return "point632" if self.reliability >= 0.8 else "point632plus"

    @property
    def estimate(self) -> float:
        """The recommended figure."""
        return getattr(self, self.recommended)

    def _verdict(self) -> str:
        if math.isnan(self.reliability):
            return "Use the optimism-corrected figure: the others need a loss for each row."
        if self.reliability >= 0.8:
            advice = "Use .632."
        elif self.reliability >= 0.5:
            advice = "Use .632+; take .632 with caution."
        else:
            advice = "Use .632+ or cross-validation, and not .632."
        return f"Reliability {self.reliability:g}. {advice}"

    def __repr__(self) -> str:
        notes = {"loo_bootstrap": f"± {self.standard_error:.2g}", self.recommended: "<- use this"}
        rows = [(title, getattr(self, name), notes.get(name, "")) for name, title in TITLES.items()]
        return "\n".join(
            [
                f"PredictionError: {self.loss}, {self.n_resamples:,} resamples, seed {self.seed}",
                format_table(row for row in rows if not math.isnan(row[1])),
                self._verdict(),
                *(
                    textwrap.fill(f"- {f.cause} {f.remedy}", 88, subsequent_indent="  ")
                    for f in self.findings
                ),
            ]
        )


def examine(e: PredictionError) -> list[Finding]:
    """The findings on a loss for each row."""
    findings = []
    if e.apparent < NEAR_ZERO * (1 if e.loss == "zero_one" else e.no_information):
        cause = "The apparent error is near zero: the learner memorises its rows, so .632 is too low."
        findings.append(Finding(cause, "Use .632+, or constrain the learner.", 0.3))
    if e.loo_bootstrap - e.apparent > 0.5 * e.loo_bootstrap > 0:
        cause = "The error out of bag is more than twice the apparent error: the learner overfits."
        findings.append(Finding(cause, "Use .632+ or cross-validation.", 0.2))
    if e.coverage < GOOD_COVERAGE:
        cause = f"Only {e.coverage:.0%} of the rows were ever left out."
        findings.append(Finding(cause, "Raise n_resamples, or draw smaller resamples.", 0.3))
    if e.loo_bootstrap > 1.5 * e.point632 > 0:
        cause = "The leave-one-out bootstrap error is over 1.5 times .632, which rests on the apparent error."
        findings.append(Finding(cause, "Check it against cross_validate_error."))
    if (votes := e.votes.mean()) < FEWEST_VOTES:
        cause = f"A row has only {votes:.3g} votes on average, so the figures vary from seed to seed."
        findings.append(
            Finding(cause, f"Raise n_resamples to {math.ceil(1.1 * e.n_resamples * FEWEST_VOTES / votes):,}.")
        )
    return findings
