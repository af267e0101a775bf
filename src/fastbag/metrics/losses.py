"""Every form that `loss` may take: a loss for each row, or a score of a whole sample."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.drivers.errors import LossesJob, write_losses
from fastbag_kernels.voting import losses as kinds

from ..inputs.parameters import check_choice
from ..inputs.rows import as_floats, check_finite, check_length, read_only
from ..parallel.launch import launch
from ..statistics.ranking import Auc, AveragePrecision
from . import no_information, scores
from .scorers import LABELS, PROBABILITIES, RANKS, Scorer, read_scorer
from .targets import Targets

LossArgument = str | Callable[..., Any] | None


@dataclass(frozen=True)
class Metric:
    name: str
    for_classes: bool | None  # None if it suits either task.
    responses: tuple[str, ...]  # The learner's methods that can feed it. The first is used.
    _: KW_ONLY
    is_maximised: bool = False
    perfect: float = 0.0  # Its value where every prediction is right.
    is_quadratic: bool = False  # Whether it is made of squares of differences from y.
    positive: int = 1  # Of two classes, the one whose probability it takes.

    @property
    def response(self) -> str:
        return self.responses[0]

    @property
    def is_soft(self) -> bool:
        """Whether it takes a number for each class, and not a label."""
        return self.response != "predict"

    def error(self, value: float) -> float:
        """How far a value of this measure falls short of the perfect one."""
        return self.perfect - value if self.is_maximised else value - self.perfect

    def predictions(self, targets: Targets, outputs: Floats) -> Array:
        """As `predict` or `predict_proba` gives them; but of two probabilities, only the positive one."""
        if targets.classes is None:
            return outputs[:, 0]
        if not self.is_soft:
            return targets.classes[outputs.argmax(axis=1)]
        return outputs[:, self.positive] if outputs.shape[1] == 2 else outputs

    def overall(self, targets: Targets, outputs: Floats) -> float:
        """One figure for one model's outputs."""
        raise NotImplementedError

    def no_information(self, targets: Targets, outputs: Floats) -> float:
        """The figure if targets and rows of outputs were paired at random."""
        raise NotImplementedError


class Loss(Metric):
    def of_members(self, targets: Targets, outputs: Floats, n_jobs: int | None) -> Floats:
        """From outputs by member, row and output, to losses by member and row."""
        raise NotImplementedError

    def of_rows(self, targets: Targets, outputs: Floats) -> Floats:
        return self.of_members(targets, outputs[None], 1)[0]

    def overall(self, targets: Targets, outputs: Floats) -> float:
        return targets.mean(self.of_rows(targets, outputs))


@dataclass(frozen=True)
class _BuiltInLoss(Loss):
    kind: int
    closed_form: Callable[[Targets, Floats], float]

    def of_members(self, targets: Targets, outputs: Floats, n_jobs: int | None) -> Floats:
        outputs, losses = np.ascontiguousarray(targets.widen(outputs)), np.empty((len(outputs), len(targets)))
        job = LossesJob(self.kind, read_only(outputs), targets.values, losses)
        launch(write_losses, lambda: job, len(outputs), outputs[0].size, n_jobs=n_jobs)
        return losses

    def no_information(self, targets: Targets, outputs: Floats) -> float:
        return self.closed_form(targets, outputs)


@dataclass(frozen=True)
class _UsersLoss(Loss):
    function: Callable[..., Any]

    def _call(self, y: Array, predicted: Array) -> Floats:
        losses = as_floats("the result of loss", self.function(y, predicted))
        check_length("the result of loss", losses, len(y))
        check_finite("the result of loss", losses)
        return losses

    def of_members(self, targets: Targets, outputs: Floats, n_jobs: int | None) -> Floats:
        y = read_only(targets.y)
        return np.array([self._call(y, self.predictions(targets, own)) for own in targets.widen(outputs)])

    def no_information(self, targets: Targets, outputs: Floats) -> float:
        return no_information.by_pairs(self._call, targets, read_only(self.predictions(targets, outputs)))


class Score(Metric):
    def bind(self, targets: Targets, outputs: Floats) -> scores.AtCounts:
        """The score at any counts of the rows; NaN where it is undefined."""
        raise NotImplementedError

    def overall(self, targets: Targets, outputs: Floats) -> float:
        return self.bind(targets, outputs)(np.ones(len(targets), np.int32))

    def excess(self, targets: Targets, outputs: Floats, is_scored: Array) -> float:
        """How much more predictions unrelated to the targets score on these few rows than on many. NaN if nothing."""
        return math.nan


@dataclass(frozen=True)
class _BuiltInScore(Score):
    make: Callable[[Targets, Floats], scores.AtCounts]
    closed_form: Callable[[Targets, Floats], float]
    _: KW_ONLY
    is_maximised: bool = True
    perfect: float = 1.0

    def bind(self, targets: Targets, outputs: Floats) -> scores.AtCounts:
        with np.errstate(all="ignore"):
            at_counts = self.make(targets, targets.widen(outputs))
        return np.errstate(all="ignore")(at_counts)

    def no_information(self, targets: Targets, outputs: Floats) -> float:
        return self.closed_form(targets, outputs)


class _AveragePrecision(_BuiltInScore):
    def excess(self, targets: Targets, outputs: Floats, is_scored: Array) -> float:
        return no_information.excess_precision(targets.values[is_scored], outputs[is_scored, 1])


@dataclass(frozen=True)
class _UsersScore(Score):
    function: Callable[..., Any]

    def bind(self, targets: Targets, outputs: Floats) -> scores.AtCounts:
        y, predicted, weights = (
            targets.y,
            self.predictions(targets, targets.widen(outputs)),
            targets.sample_weight,
        )

        def at_counts(counts: Array) -> float:
            rows = np.arange(len(y)).repeat(counts)
            keywords = {} if weights is None else {"sample_weight": weights[rows]}
            try:
                return float(self.function(y[rows], predicted[rows], **keywords))
            except (ValueError, ZeroDivisionError):  # How many metrics answer rows that lack a class.
                if counts.all():
                    raise
                return math.nan

        return at_counts

    def no_information(self, targets: Targets, outputs: Floats) -> float:
        return no_information.by_shuffling(partial(self.overall, targets), outputs)


_METRICS = {
    metric.name: metric
    for metric in (
        _BuiltInLoss("squared", False, LABELS, kinds.SQUARED, no_information.squared, is_quadratic=True),
        _BuiltInLoss("absolute", False, LABELS, kinds.ABSOLUTE, no_information.absolute),
        _BuiltInLoss("zero_one", True, LABELS, kinds.ZERO_ONE, no_information.zero_one),
        _BuiltInLoss("log", True, PROBABILITIES, kinds.LOG, no_information.log),
        _BuiltInLoss("brier", True, PROBABILITIES, kinds.BRIER, no_information.brier),
        _BuiltInScore("auc", True, RANKS, partial(scores.ranking, Auc), no_information.auc),
        _AveragePrecision(
            "average_precision",
            True,
            RANKS,
            partial(scores.ranking, AveragePrecision),
            no_information.precision,
        ),
        _BuiltInScore("accuracy", True, LABELS, scores.accuracy, no_information.accuracy),
        _BuiltInScore("f1", True, LABELS, scores.f1, no_information.f1),
        _BuiltInScore(
            "r2", False, LABELS, scores.determination, no_information.determination, is_quadratic=True
        ),
    )
}
_ALIASES = {
    "mse": "squared",
    "squared_error": "squared",
    "mae": "absolute",
    "absolute_error": "absolute",
    "0-1": "zero_one",
    "log_loss": "log",
    "roc_auc": "auc",
}


def named_metric(loss: LossArgument) -> Metric | None:
    """The built-in measure that `loss` names, or that it is scikit-learn's function for."""
    if (loss := read_scorer(loss).built_in if callable(loss) else loss) is None:
        return None
    return _METRICS[
        check_choice("loss", _ALIASES.get(loss, loss) if isinstance(loss, str) else loss, _METRICS)
    ]


def read_metric(loss: LossArgument, response: str, targets: Targets) -> Metric:
    classifies = targets.classes is not None
    is_soft = check_choice("response", response, ("predict", "predict_proba")) == "predict_proba"
    if is_soft and not (classifies and callable(loss)):
        raise ValueError('response="predict_proba" needs a classifier, and a function as the loss')
    if callable(loss):
        scorer, same = read_scorer(loss), named_metric(loss)
        scorer = scorer._replace(responses=PROBABILITIES) if is_soft else scorer
        if scorer.responses != LABELS and not classifies:
            raise ValueError(f"loss {scorer.name!r} takes a number for each class, so it needs a classifier")
        if same is None or same.for_classes != classifies or same.is_soft != (scorer.responses != LABELS):
            return _users_metric(scorer, targets)
        # The built-in scores of a ranking are for two classes.
        is_beyond = same.responses == RANKS and targets.as_outputs().shape[1] > 2
        return _users_metric(scorer, targets) if is_beyond else same
    metric = named_metric(loss) or _METRICS["zero_one" if classifies else "squared"]
    if metric.for_classes != classifies:
        task = "classifier" if classifies else "regressor"
        suited = ", ".join(repr(name) for name, each in _METRICS.items() if each.for_classes == classifies)
        raise ValueError(f"loss={loss!r} does not suit a {task}: use {suited} or a function")
    return metric


def _users_metric(scorer: Scorer, targets: Targets) -> Metric:
    """Perfect predictions show whether it gives one number or one a row, and shuffled ones which way is better."""
    scorer = scorer.for_classes(targets.classes)
    function = partial(scorer.function, **scorer.keywords)
    is_first = targets.classes is not None and scorer.keywords.get("pos_label") == targets.classes[0]
    metric: Metric = _UsersScore(scorer.name, None, scorer.responses, function, positive=int(not is_first))
    right = metric.predictions(targets, targets.as_outputs())
    try:
        with np.errstate(all="ignore"):
            tried = [
                function(targets.y.copy(), each) for each in (right.copy(), no_information.shuffled(right))
            ]
    except ValueError:
        if not scorer.is_scikit_learns:
            raise
        # A deviance refuses to predict a count of 0. scikit-learn's names say which way is better.
        is_score = scorer.name.endswith("_score")
        return replace(metric, is_maximised=is_score, perfect=float(is_score))
    best, worse = (as_floats("the result of loss", each) for each in tried)
    with np.errstate(all="ignore"):
        is_maximised = bool(best.sum() > worse.sum())
    if best.ndim:
        metric = _UsersLoss(scorer.name, None, scorer.responses, function)
    perfect = float(best.mean()) if is_maximised or not best.ndim else 0.0
    return replace(metric, is_maximised=is_maximised, perfect=perfect)
