"""What `prediction_error` returns, and how far it can be trusted."""

import math
import textwrap
from dataclasses import dataclass
from typing import NamedTuple

from fastbag_kernels.compiler.dtypes import Ints

from ..tables import format_table

FEWEST_VOTES = 20

TITLES = {
    "apparent": "apparent",
    "optimism_corrected": "optimism-corrected",
    "point632": ".632",
    "point632plus": ".632+",
    "loo_bootstrap": "leave-one-out bootstrap",
    "size_corrected": "size-corrected",
    "no_information": "no information",
}


class Caveat(NamedTuple):
    cause: str
    remedy: str
    penalty: float = 0.0  # What it takes from `reliability`.


@dataclass(frozen=True, repr=False, eq=False)
class PredictionError:
    """Estimates of a learner's loss on new rows.

    A score of a whole sample, such as AUC, has the same figures in its own direction.

    Attributes
    ----------
    estimate, recommended : the figure to report, and the name of its attribute
    apparent : the loss of the model fitted on all rows, on those rows
    loo_bootstrap : Err1: each row's mean loss in the resamples that leave it out, averaged over the rows.
        For a score, its mean over resamples on the rows left out
    size_corrected : for average precision, Err1 less what that score gains from few rows; otherwise None
    point632, point632plus : blends of the two. .632+ allows for overfitting
    no_information : the loss if predictions were paired with targets at random
    overfitting_rate : where Err1 lies from `apparent` (0) to `no_information` (1)
    optimism : the mean over resamples of the loss on all rows less that on the resample
    optimism_corrected : `apparent` plus `optimism`
    standard_error : of Err1
    votes, coverage : how many resamples left each row out, and the share of rows with any
    inclusion : the weight of Err1 in `point632`
    n_undefined : resamples on which a score of the rows drawn was NaN, which `optimism` leaves out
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
    findings: tuple[Caveat, ...] = ()
    size_corrected: float | None = None
    recommended: str = "point632plus"

    @property
    def optimism_corrected(self) -> float:
        return self.apparent + self.optimism

    @property
    def coverage(self) -> float:
        return float((self.votes > 0).mean())

    @property
    def reliability(self) -> float:
        """Of plain .632, from 0 to 1: it is sound from 0.8, and doubtful from 0.5. `estimate` does not depend on it."""
        return round(1 - math.fsum(finding.penalty for finding in self.findings), 10)

    @property
    def estimate(self) -> float:
        """The recommended figure."""
        return getattr(self, self.recommended)

    def _recommendation(self) -> str:
        rating = "sound" if self.reliability >= 0.8 else "doubtful" if self.reliability >= 0.5 else "unsound"
        advice = f"Use {TITLES[self.recommended]}: {self.estimate:.4g}."
        return f"{advice} Plain .632 is {rating} here (reliability {self.reliability:g})."

    def __repr__(self) -> str:
        notes = {"loo_bootstrap": f"± {self.standard_error:.2g} "}
        notes[self.recommended] = notes.get(self.recommended, "") + "<- use this"
        rows = [(title, getattr(self, name), notes.get(name, "").strip()) for name, title in TITLES.items()]
        return "\n".join(
            [
                f"PredictionError: {self.loss}, {self.n_resamples:,} resamples, seed {self.seed}",
                format_table(row for row in rows if row[1] is not None),
                self._recommendation(),
                *(
                    textwrap.fill(f"- {f.cause} {f.remedy}", 88, subsequent_indent="  ")
                    for f in self.findings
                ),
            ]
        )
