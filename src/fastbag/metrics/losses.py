"""What every metric has, and the metrics that are the mean of a loss for each row.

A metric meets predictions in two forms. `bootstrap` gives it the user's `(y_true, y_pred)`. Calls that fit a
learner give it `Targets` and outputs, which have a column for each class or one for a value. `read_arrays` and
`read_outputs` turn either into the same two arguments of its formula.
"""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.drivers.errors import LossesJob, write_losses

from ..inputs.rows import read_only
from ..parallel.launch import launch
from . import no_information
from .labels import POSITIVE, check_labels, check_probabilities, flag_positive_class, flag_positive_rows
from .targets import Targets

LossArgument = str | Callable[..., Any] | None

# The learner's methods that can give a metric its predictions, the best first.
PREDICTIONS = ("predict",)
PROBABILITIES = ("predict_proba",)
RANKS = ("predict_proba", "decision_function")


@dataclass(frozen=True)
class Metric:
    name: str
    title: str  # As in a sentence.
    _: KW_ONLY
    aliases: tuple[str, ...] = ()
    sklearn_name: str | None = None  # Of the function in `sklearn.metrics` that computes the same.
    for_classes: bool = True
    responses: tuple[str, ...] = PREDICTIONS
    is_binary: bool = False  # Whether it takes predicted labels as positive or not. Soft metrics imply it.
    is_custom: bool = False  # Whether its formula is the user's, and so takes the labels themselves.
    positive: int = POSITIVE  # Of two classes, the one whose probability it takes.
    is_maximised: bool = False
    perfect: float = 0.0  # Its value where every prediction is right.
    worst: float = math.inf
    closed_form: Callable[[Targets, Floats], float] | None = None  # Of `no_information`.
    is_quadratic: bool = False  # Whether it is made of squares of differences from y.
    counts_mistakes: bool = False  # Whether its `error` is the share of rows that are wrong.
    ignores_prevalence: bool = False  # Whether it stays the same as the classes' shares change.

    @property
    def response(self) -> str:
        return self.responses[0]

    @property
    def is_soft(self) -> bool:
        """Whether it takes a number for each class, and not a label."""
        return self.response != "predict"

    @property
    def sign(self) -> int:
        """What to multiply it by so that less is better."""
        return -1 if self.is_maximised else 1

    def error(self, value: float) -> float:
        """How far a value of this metric falls short of the perfect one."""
        return self.perfect - value if self.is_maximised else value - self.perfect

    def read_arrays(self, y: Array, predicted: Array) -> tuple[Array, Array]:
        """The formula's arguments, from the user's `(y_true, y_pred)`."""
        if self.responses == PROBABILITIES:
            check_probabilities(self.name, predicted)
        if self.is_soft:
            return flag_positive_rows(self.name, y), predicted
        if self.for_classes:
            check_labels(self.name, y, predicted)
        if self.is_binary:
            y, predicted = flag_positive_rows(self.name, np.concatenate([y, predicted])).reshape(2, -1)
        return y, predicted

    def read_outputs(self, targets: Targets, outputs: Floats) -> tuple[Array, Array]:
        """The formula's arguments, from a learner's outputs. Of two probabilities, it gets the positive one."""
        if targets.classes is None:
            return targets.values, outputs[:, 0]
        labels, outputs = self._labels_for(targets.classes), targets.widen(outputs)
        y = labels[targets.codes]
        if not self.is_soft:
            return y, labels[outputs.argmax(axis=1)]
        return y, outputs[:, self.positive] if outputs.shape[1] == 2 else outputs

    def _labels_for(self, classes: Array) -> Array:
        """What stands for each class in the formula's arguments."""
        if self.is_custom:
            return classes
        if not (self.is_binary or self.is_soft):
            return np.arange(len(classes))
        if len(classes) < 2:  # A learner that saw one class has no output for the other.
            raise ValueError(f'"{self.name}" needs two classes, got 1')
        return flag_positive_class(self.name, classes)

    def overall(self, targets: Targets, outputs: Floats) -> float:
        """One figure for one model's outputs."""
        raise NotImplementedError

    def no_information(self, targets: Targets, outputs: Floats) -> float:
        """The figure if targets and rows of outputs were paired at random."""
        return (self.closed_form or self._pair_at_random)(targets, outputs)

    def _pair_at_random(self, targets: Targets, outputs: Floats) -> float:
        return no_information.by_shuffling(self.overall, targets, outputs)


@dataclass(frozen=True)
class Loss(Metric):
    """The weighted mean of `formula`, which gives a number for each row."""

    formula: Callable[[Array, Array], Floats]

    def of_members(self, targets: Targets, outputs: Floats, n_jobs: int | None) -> Floats:
        """From outputs by member, row and output, to losses by member and row."""
        return np.array([self.formula(*self.read_outputs(targets, own)) for own in outputs])

    def of_rows(self, targets: Targets, outputs: Floats) -> Floats:
        return self.of_members(targets, outputs[None], 1)[0]

    def overall(self, targets: Targets, outputs: Floats) -> float:
        return targets.mean(self.of_rows(targets, outputs))

    def _pair_at_random(self, targets: Targets, outputs: Floats) -> float:
        predicted = read_only(self.read_outputs(targets, outputs)[1])
        if targets.classes is not None:
            targets = replace(targets, classes=self._labels_for(targets.classes))
        return no_information.by_pairs(self.formula, targets, predicted)


@dataclass(frozen=True)
class CompiledLoss(Loss):
    """A loss that the kernels can also find from outputs, for any number of classes."""

    kind: int  # As `fastbag_kernels.voting.losses` numbers it.

    def of_members(self, targets: Targets, outputs: Floats, n_jobs: int | None) -> Floats:
        outputs, losses = np.ascontiguousarray(targets.widen(outputs)), np.empty((len(outputs), len(targets)))
        job = LossesJob(self.kind, read_only(outputs), targets.values, losses)
        launch(write_losses, lambda: job, len(outputs), outputs[0].size, n_jobs=n_jobs)
        return losses
