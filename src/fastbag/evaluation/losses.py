"""Every form that `loss` may take: a loss for each row, or a score of a whole sample."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.drivers.errors import LossesJob, write_losses
from fastbag_kernels.voting import losses as kinds

from ..inputs.parameters import check_choice
from ..inputs.rows import as_floats, check_finite, check_length, read_only
from ..launch import launch
from ..statistics.ranking import Auc, AveragePrecision
from . import no_information, scores
from .truth import Truth

LossArgument = str | Callable[..., Any] | None


@dataclass(frozen=True)
class Measure:
    name: str
    for_classes: bool | None  # None if it suits either task.
    is_soft: bool  # Whether it takes probabilities.

    is_maximised = False

    def predictions(self, truth: Truth, outputs: Floats) -> Array:
        """As `predict` or `predict_proba` gives them; but of two probabilities, only the second."""
        if truth.classes is None:
            return outputs[:, 0]
        if not self.is_soft:
            return truth.classes[outputs.argmax(axis=1)]
        return outputs[:, 1] if outputs.shape[1] == 2 else outputs

    def overall(self, truth: Truth, outputs: Floats) -> float:
        """One figure for one model's outputs."""
        raise NotImplementedError


class Loss(Measure):
    def of_members(self, truth: Truth, outputs: Floats, n_jobs: int | None) -> Floats:
        """From outputs by member, row and output, to losses by member and row."""
        raise NotImplementedError

    def no_information(self, truth: Truth, outputs: Floats) -> float:
        """The mean loss over all pairs of a target and a row of outputs."""
        raise NotImplementedError

    def of_rows(self, truth: Truth, outputs: Floats) -> Floats:
        return self.of_members(truth, outputs[None], 1)[0]

    def overall(self, truth: Truth, outputs: Floats) -> float:
        return truth.mean(self.of_rows(truth, outputs))


@dataclass(frozen=True)
class _BuiltInLoss(Loss):
    kind: int
    closed_form: Callable[[Truth, Floats], float]

    def of_members(self, truth: Truth, outputs: Floats, n_jobs: int | None) -> Floats:
        outputs, losses = np.ascontiguousarray(truth.widen(outputs)), np.empty((len(outputs), len(truth)))
        job = LossesJob(self.kind, read_only(outputs), truth.targets, losses)
        launch(write_losses, lambda: job, len(outputs), outputs[0].size, n_jobs=n_jobs)
        return losses

    def no_information(self, truth: Truth, outputs: Floats) -> float:
        return self.closed_form(truth, outputs)


@dataclass(frozen=True)
class _UsersLoss(Loss):
    function: Callable[..., Any]

    def _call(self, y: Array, predicted: Array) -> Floats:
        losses = as_floats("the result of loss", self.function(y, predicted))
        check_length("the result of loss", losses, len(y))
        check_finite("the result of loss", losses)
        return losses

    def of_members(self, truth: Truth, outputs: Floats, n_jobs: int | None) -> Floats:
        y = read_only(truth.y)
        return np.array([self._call(y, self.predictions(truth, own)) for own in truth.widen(outputs)])

    def no_information(self, truth: Truth, outputs: Floats) -> float:
        return no_information.by_pairs(self._call, truth, read_only(self.predictions(truth, outputs)))


class Score(Measure):
    def bind(self, truth: Truth, outputs: Floats) -> scores.AtCounts:
        """The score at any counts of the rows; NaN where it is undefined."""
        raise NotImplementedError

    def overall(self, truth: Truth, outputs: Floats) -> float:
        return self.bind(truth, outputs)(np.ones(len(truth), np.int32))


@dataclass(frozen=True)
class _BuiltInScore(Score):
    make: Callable[[Truth, Floats], scores.AtCounts]

    is_maximised = True

    def bind(self, truth: Truth, outputs: Floats) -> scores.AtCounts:
        return np.errstate(all="ignore")(self.make(truth, truth.widen(outputs)))


@dataclass(frozen=True)
class _UsersScore(Score):
    function: Callable[..., Any]

    def bind(self, truth: Truth, outputs: Floats) -> scores.AtCounts:
        y, predicted, weights = truth.y, self.predictions(truth, truth.widen(outputs)), truth.sample_weight

        def at_counts(counts: Array) -> float:
            rows = np.arange(len(y)).repeat(counts)
            keywords = {} if weights is None else {"sample_weight": weights[rows]}
            return float(self.function(y[rows], predicted[rows], **keywords))

        return at_counts


_MEASURES = {
    measure.name: measure
    for measure in (
        _BuiltInLoss("squared", False, False, kinds.SQUARED, no_information.squared),
        _BuiltInLoss("absolute", False, False, kinds.ABSOLUTE, no_information.absolute),
        _BuiltInLoss("zero_one", True, False, kinds.ZERO_ONE, no_information.zero_one),
        _BuiltInLoss("log", True, True, kinds.LOG, no_information.log),
        _BuiltInLoss("brier", True, True, kinds.BRIER, no_information.brier),
        _BuiltInScore("auc", True, True, partial(scores.ranking, Auc)),
        _BuiltInScore("average_precision", True, True, partial(scores.ranking, AveragePrecision)),
        _BuiltInScore("accuracy", True, False, scores.accuracy),
        _BuiltInScore("f1", True, False, scores.f1),
        _BuiltInScore("r2", False, False, scores.determination),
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


def named_measure(loss: LossArgument) -> Measure | None:
    if loss is None or callable(loss):
        return None
    return _MEASURES[
        check_choice("loss", _ALIASES.get(loss, loss) if isinstance(loss, str) else loss, _MEASURES)
    ]


def read_measure(loss: LossArgument, response: str, truth: Truth) -> Measure:
    """A function is tried on perfect predictions, to see whether it gives one number or one a row."""
    classifies = truth.classes is not None
    is_soft = check_choice("response", response, ("predict", "predict_proba")) == "predict_proba"
    if is_soft and not (classifies and callable(loss)):
        raise ValueError('response="predict_proba" needs a classifier, and a function as the loss')
    if callable(loss):
        name = getattr(loss, "__name__", type(loss).__name__)
        score = _UsersScore(name, None, is_soft, loss)
        with np.errstate(all="ignore"):
            is_one_number = (
                np.ndim(loss(truth.y.copy(), score.predictions(truth, truth.as_outputs().copy()))) == 0
            )
        return score if is_one_number else _UsersLoss(name, None, is_soft, loss)
    measure = named_measure(loss) or _MEASURES["zero_one" if classifies else "squared"]
    if measure.for_classes != classifies:
        task = "classifier" if classifies else "regressor"
        suited = ", ".join(repr(name) for name, each in _MEASURES.items() if each.for_classes == classifies)
        raise ValueError(f"loss={loss!r} does not suit a {task}: use {suited} or a function")
    return measure
