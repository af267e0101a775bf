"""`prediction_error`: marking a range of resamples, which needs no other range, and merging the marks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.drivers.errors import OF_BAG, ON_ALL, ON_BAG, Marks, MarksJob, write_marks

from ..ensembles.bagging import make_learner
from ..ensembles.ensemble import MAX_MEMBERS
from ..ensembles.members import Learner, draw_counts
from ..inputs.parameters import RandomState, check_integer
from ..inputs.training import Training
from ..launch import launch
from ..sampling.design import Design
from ..sampling.schemes import Blocks, Scheme
from ..venue import HERE, claim_venue
from . import formulas
from .ledger import Ledger, add_in_order
from .losses import Loss, LossArgument, Measure, Score
from .report import NEAR_ZERO, Finding, PredictionError, examine
from .trials import outputs_of_whole_fit, outputs_on_all_rows, read_problem
from .truth import Truth

MARK_NS = 3


class Marked(NamedTuple):
    """A run of resamples."""

    optimisms: Floats
    votes: Ints
    marks: Marks | None  # None for a score of a whole sample.


@dataclass(frozen=True)
class Examiner:
    """Resample b depends on b alone, so any process can mark any range."""

    learner: Learner
    table: Any
    truth: Truth
    measure: Measure
    design: Design
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        estimator: Any,
        training: Training,
        truth: Truth,
        measure: Measure,
        design: Design,
        n_resamples: int,
        n_jobs: int | None,
    ) -> "Examiner":
        learner = make_learner(estimator, training, design.seed, n_resamples, n_jobs)
        return cls(learner, training.table, truth, measure, design, n_jobs)

    @property
    def batch_size(self) -> int:
        return self.learner.batch_size

    def batches(self, start: int, stop: int) -> Iterator[Marked]:
        for first in range(start, stop, self.batch_size):
            counts = draw_counts(self.design, first, min(first + self.batch_size, stop), self.n_jobs)
            runs = outputs_on_all_rows(
                self.learner, first, counts, self.table, not self.measure.is_soft, self.n_jobs
            )
            for outputs in runs:
                bags, counts = counts[: len(outputs)], counts[len(outputs) :]
                optimisms, marks = self._judge(outputs, bags)
                yield Marked(optimisms, self.design.out_of_bag(bags).sum(axis=0), marks)

    def _judge(self, outputs: Floats, counts: Array) -> tuple[Floats, Marks | None]:
        if isinstance(self.measure, Score):
            scores, ones = (self.measure.bind(self.truth, own) for own in outputs), np.ones_like(counts[0])
            return np.array(
                [score(ones) - score(bag) for score, bag in zip(scores, counts, strict=True)]
            ), None
        assert isinstance(self.measure, Loss)
        units, weights, n_members = self.design.units, self.truth.weights, len(counts)
        shape = n_members, units.n_units
        marks = Marks(np.zeros(shape), np.zeros(shape, np.int32), np.zeros((n_members, 4)))
        job = MarksJob(
            self.measure.of_members(self.truth, outputs, self.n_jobs), counts, weights, units.numbers, marks
        )
        launch(write_marks, lambda: job, n_members, MARK_NS * len(weights), n_jobs=self.n_jobs)
        totals = marks.totals.T
        if not np.isfinite(totals[ON_ALL]).all():
            raise ValueError("the loss is too large for a float: rescale y")
        with np.errstate(invalid="ignore"):
            return totals[ON_ALL] / weights.sum() - totals[ON_BAG] / totals[OF_BAG], marks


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


def prediction_error(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    loss: LossArgument = None,
    response: str = "predict",
    n_resamples: int = 200,
    scheme: Scheme | None = None,
    groups: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    draw_weight: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> PredictionError:
    """How well `estimator`, fitted on X and y, will predict new rows: .632, .632+ and more, from one pass.

    Parameters
    ----------
    estimator : object with `fit` and `predict`
        It is not changed. fastbag's trees and stumps run in the kernels.
    loss : str or callable, optional
        "squared" (the default) or "absolute" for a regressor; "zero_one" (the default), "log" or "brier" for
        a classifier. "auc", "average_precision", "accuracy", "f1" and "r2" score a whole sample. A function
        of `(y_true, y_pred)` returns a loss for each row, or one score.
    response : "predict" or "predict_proba"
        What a function gets as `y_pred`. Of two probabilities, it gets the second.
    scheme, groups, strata, draw_weight, sample_weight, counts
        The design, and the rows' weights in fits and losses. `counts` replaces `n_resamples`.

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x] for x in range(20)], [0] * 10 + [1] * 10
    >>> e = prediction_error(fb.StumpClassifier(), X, y, random_state=0)
    >>> e.apparent, e.no_information, e.point632plus < 0.05
    (0.0, 0.5, True)
    """
    venue = claim_venue()
    training, truth, measure = read_problem(estimator, X, y, sample_weight, loss, response)
    design = Design(
        len(truth),
        scheme=scheme,
        groups=groups,
        strata=strata,
        draw_weight=draw_weight,
        counts=counts,
        random_state=random_state,
    )
    design.require_out_of_bag("prediction_error")
    n_resamples = check_integer("n_resamples", n_resamples, low=1, high=MAX_MEMBERS)
    n_resamples = n_resamples if design.given is None else len(design.given)
    make = partial(Examiner.of, estimator, training, truth, measure, design, n_resamples)
    examiner = make(n_jobs)
    outputs = outputs_of_whole_fit(estimator, examiner.learner, training, not measure.is_soft, n_jobs)
    verdict = Verdict(truth, measure, design, outputs, n_jobs)
    batches = venue.open((lambda _: examiner) if venue is HERE else make, n_jobs, progress, "resample")
    for marked in batches(0, n_resamples):
        verdict.add(marked)
    return verdict.result()
