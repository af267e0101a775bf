"""What every metric has, and the metrics that are the mean of a loss for each row.

A metric meets predictions in two forms. `bootstrap` gives it the user's `(y_true, y_pred)`. Calls that fit a
learner give it `Targets` and outputs, which have a column for each class or one for a value. `read_arrays` and
`read_outputs` turn either into the same two arguments of its formula.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.drivers.errors import LossesJob, write_losses

from ..inputs.categories import locate_labels
from ..inputs.labels import encode_classes, list_labels
from ..inputs.rows import read_only
from ..parallel.launch import launch
from . import formulas, no_information
from .labels import (
    POSITIVE,
    are_flags,
    check_labels,
    check_probabilities,
    choose_positive,
    flag_positive_class,
    join_labels,
)
from .options import MetricOptions
from .targets import Targets

LossArgument = str | MetricOptions | Callable[..., Any] | None
RowFormula = Callable[[Array, Array], Floats]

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
    for_survival: bool = False
    responses: tuple[str, ...] = PREDICTIONS
    is_binary: bool = False  # Whether it takes each class as positive or not, however many there are.
    is_symmetric: bool = (
        False  # Whether it stays the same if two classes trade places, along with their scores.
    )
    needs_order: bool = False  # Whether the alphabet may not choose its positive class.
    takes_average: bool = False
    is_custom: bool = False  # Whether its formula is the user's, and so takes the labels themselves.
    is_maximised: bool = False
    is_two_sided: bool = False  # Whether a value can miss the perfect one on either side.
    perfect: float = 0.0  # Its value where every prediction is right.
    worst: float = math.inf
    closed_form: Callable[[Targets, Floats], float] | None = None  # Of `no_information`.
    is_quadratic: bool = False  # Whether it is made of squares of differences from y.
    counts_mistakes: bool = False  # Whether its `error` is the share of rows that are wrong.
    ignores_prevalence: bool = False  # Whether it stays the same as the classes' shares change.
    undefined: str | None = None  # When it is NaN, as the end of a sentence.
    pos_label: Hashable = None
    average: str | None = None
    threshold: float | None = None
    quantile: float | None = None
    columns: tuple[Hashable, ...] | None = (
        None  # The class of each column of scores, if y_true may lack some.
    )

    @property
    def response(self) -> str:
        return self.responses[0]

    @property
    def is_soft(self) -> bool:
        """Whether it takes a number for each class, and not a label."""
        return self.response != "predict"

    @property
    def depends_on_positive(self) -> bool:
        """Whether a learner's figure changes if the other of two classes is the positive one."""
        return (self.is_binary or self.responses == RANKS) and not self.is_symmetric

    @property
    def sign(self) -> int:
        """What to multiply it by so that less is better."""
        return -1 if self.is_maximised else 1

    @property
    def suffix(self) -> str:
        return MetricOptions(self.name, self.pos_label, self.average, self.threshold, self.quantile).suffix

    @property
    def limits(self) -> tuple[float, float]:
        if self.is_two_sided:
            return -math.inf, math.inf
        return min(self.perfect, self.worst), max(self.perfect, self.worst)

    def error(self, value: float) -> float:
        """How far a value of this metric falls short of the perfect one."""
        if self.is_two_sided:
            return abs(value - self.perfect)
        return self.perfect - value if self.is_maximised else value - self.perfect

    def as_loss(self, values: Any) -> Any:
        """Values of this metric, on a scale on which less is better."""
        return self.error(values) if self.is_two_sided else self.sign * values

    def with_options(self, options: MetricOptions) -> "Metric":
        if not (given := options.given):
            return self
        if "quantile" in given:
            raise ValueError(f'"{options.name}" takes no quantile: only "pinball" does')
        if not self.for_classes:
            raise ValueError(
                f'"{options.name}" compares numbers and not classes, so it takes no {min(given)}'
            )
        if "average" in given and not self.takes_average:
            raise ValueError(f'"{options.name}" is not an average over the classes, so it takes no average')
        if "threshold" in given and self.is_soft:
            raise ValueError(f'"{options.name}" takes the scores themselves, so it takes no threshold')
        if given.keys() == {"pos_label", "average"}:
            raise ValueError("an average is over all the classes: pass pos_label or average, and not both")
        return replace(
            self,
            name=self.name + options.suffix,
            title=f"{self.title} {options.suffix}",
            aliases=tuple(alias + options.suffix for alias in self.aliases),
            responses=PROBABILITIES if "threshold" in given else self.responses,
            is_binary=given.keys() != {"average"},
            closed_form=None,
            ignores_prevalence=self.ignores_prevalence and options.average in (None, "macro"),
            **given,
        )

    def find_positive(self, classes: Array) -> Hashable:
        """The class that it takes as positive. None if it has no such class, or if `classes` cannot tell."""
        if self.pos_label is not None or len(classes) != 2:
            return self.pos_label
        if not (self.is_binary or self.is_soft):
            return None
        return choose_positive(self.name, classes, self.needs_order)

    def naming_positive(self, classes: Array) -> "Metric":
        """With the positive class in its name and title, if that bears on a learner's figure and is not 1."""
        if self.pos_label is not None or not self.depends_on_positive or are_flags(classes):
            return self
        return self.with_positive(self.find_positive(classes))

    def with_positive(self, label: Hashable) -> "Metric":
        """It still answers to the names that it had."""
        if label is None:
            return self
        named = replace(self, pos_label=label)
        return replace(
            named,
            name=self.name.removesuffix(self.suffix) + named.suffix,
            title=f"{self.title.removesuffix(self.suffix).rstrip()} {named.suffix}".rstrip(),
            aliases=(self.name, *self.aliases),
        )

    def read_arrays(self, y: Array, predicted: Array) -> tuple[Array, Array]:
        """The formula's arguments, from the user's `(y_true, y_pred)`. Scores may have a row for each class."""
        if not self.for_classes:
            return y, predicted
        if not self.is_soft:
            return self._read_labels(y, predicted)
        if self.responses == PROBABILITIES and self.threshold is None:
            check_probabilities(self.name, predicted)
        classes, codes = encode_classes("y_true", y, len(y))
        if predicted.ndim > 1 and len(predicted) > 2 and not self.is_binary:
            return self._locate_columns(classes, len(predicted))[codes], predicted.T
        remedy = (
            ". The data must be (y_true, y_score), in that order, with a column of y_score for each class"
        )
        if predicted.ndim > 1:
            predicted = predicted[self._find_positive_column(classes, len(predicted), remedy)]
        return self._flag_positive_class(classes, remedy)[codes], self._cut(predicted)

    def _locate_columns(self, classes: Array, n_columns: int) -> Ints:
        """The column of scores that each class has."""
        if self.columns is not None:
            return np.array(locate_labels(list_labels(classes), self.columns))
        if n_columns != len(classes):
            raise ValueError(
                f'"{self.name}" needs a column of y_score for each class, but y_true has {len(classes)} classes, and '
                f"y_score has {n_columns} columns. If y_true lacks some, pass a frame with the classes as its columns"
            )
        return np.arange(n_columns)

    def _find_positive_column(self, classes: Array, n_columns: int, remedy: str) -> int:
        if self.columns is None and self.pos_label is None and (len(classes), n_columns) == (1, 2):
            return POSITIVE
        columns = self._locate_columns(classes, n_columns)
        is_positive = self._flag_positive_class(classes, remedy)
        if is_positive.any():
            return int(columns[is_positive.argmax()])
        (column,) = locate_labels([1 if self.pos_label is None else self.pos_label], self.columns or ())
        if column < 0:
            raise ValueError(f'"{self.name}" needs two classes, got only {list_labels(classes)[0]!r}')
        return column

    def _read_labels(self, y: Array, predicted: Array) -> tuple[Array, Array]:
        check_labels(self.name, y, predicted)
        if self.counts_mistakes and not self.is_binary and y.dtype.kind not in "OUT":
            return y, predicted
        classes, codes = encode_classes("y_true", join_labels([y, predicted]), 2 * len(y))
        labels = self._flag_positive_class(classes)[codes] if self.is_binary else codes
        return labels[: len(y)], labels[len(y) :]

    def read_outputs(self, targets: Targets, outputs: Floats) -> tuple[Array, Array]:
        """The formula's arguments, from a learner's outputs. Of two probabilities, it gets the positive one."""
        if targets.classes is None:
            return targets.y, outputs[:, 0]
        labels, outputs = self._labels_for(targets.classes), targets.widen(outputs)
        y = labels.take(targets.codes)
        if not self.is_soft:
            return y, labels.take(
                outputs[:, 1] > outputs[:, 0] if len(labels) == 2 else outputs.argmax(axis=1)
            )
        if len(labels) != 2 and not self.is_binary:
            return y, outputs
        return y, self._cut(outputs[:, self._flag_positive_class(targets.classes).argmax()])

    def _cut(self, scores: Floats) -> Array:
        return scores if self.threshold is None else scores >= self.threshold

    def _flag_positive_class(self, classes: Array, remedy: str = "") -> Array:
        if self.is_binary:
            choice = "pos_label or average" if self.takes_average and self.threshold is None else "pos_label"
            owner = f"fastbag.{self.name}" if self.name.endswith("_curve") else "fastbag.metric"
            remedy += f". For more than two, give {owner} a {choice}"
        return flag_positive_class(self.name, classes, self.find_positive(classes), remedy)

    def _labels_for(self, classes: Array) -> Array:
        """What stands for each class in the formula's arguments."""
        if self.is_custom:
            return classes
        if not (self.is_binary or (self.is_soft and len(classes) <= 2)):
            return np.arange(len(classes))
        if len(classes) < 2:  # A learner that saw one class has no output for the other.
            raise ValueError(f'"{self.name}" needs two classes, got 1')
        return self._flag_positive_class(classes)

    def overall(self, targets: Targets, outputs: Floats) -> float:
        """One figure for one model's outputs."""
        raise NotImplementedError

    def no_information(self, targets: Targets, outputs: Floats) -> float:
        """The figure if targets and rows of outputs were paired at random."""
        return (self.closed_form or self._pair_at_random)(targets, outputs)

    def _pair_at_random(self, targets: Targets, outputs: Floats) -> float:
        return no_information.by_shuffling(self.overall, targets, outputs)

    def _mean_over_pairs(self, formula: RowFormula, targets: Targets, outputs: Floats) -> float:
        predicted = read_only(self.read_outputs(targets, outputs)[1])
        if targets.classes is not None:
            targets = replace(targets, classes=self._labels_for(targets.classes))
        return no_information.by_pairs(formula, targets, predicted)


@dataclass(frozen=True)
class Loss(Metric):
    """The weighted mean of `formula`, which gives a number for each row."""

    formula: RowFormula

    def of_members(self, targets: Targets, outputs: Floats, n_jobs: int | None) -> Floats:
        """From outputs by member, row and output, to losses by member and row."""
        return np.array([self.formula(*self.read_outputs(targets, own)) for own in outputs])

    def of_rows(self, targets: Targets, outputs: Floats) -> Floats:
        return self.of_members(targets, outputs[None], 1)[0]

    def overall(self, targets: Targets, outputs: Floats) -> float:
        return targets.mean(self.of_rows(targets, outputs))

    def _pair_at_random(self, targets: Targets, outputs: Floats) -> float:
        return self._mean_over_pairs(self.formula, targets, outputs)


@dataclass(frozen=True)
class QuantileLoss(Loss):
    """The pinball loss of predictions of one quantile: by default, the median."""

    @property
    def level(self) -> float:
        return 0.5 if self.quantile is None else self.quantile

    def with_options(self, options: MetricOptions) -> Metric:
        super().with_options(replace(options, quantile=None))  # It refuses the others.
        if options.quantile is None:
            return self
        return replace(
            self,
            name=self.name + options.suffix,
            title=f"{self.title} {options.suffix}",
            formula=partial(formulas.pinball_loss, quantile=options.quantile),
            quantile=options.quantile,
        )


@dataclass(frozen=True)
class CompiledLoss(Loss):
    """A loss that the kernels can also find from outputs, for any number of classes."""

    kind: int  # As `fastbag_kernels.voting.losses` numbers it.

    def with_options(self, options: MetricOptions) -> Metric:
        """The kernels take no options."""
        if not options.given:
            return self
        return Loss(**{each.name: getattr(self, each.name) for each in fields(Loss)}).with_options(options)

    def of_members(self, targets: Targets, outputs: Floats, n_jobs: int | None) -> Floats:
        outputs, losses = np.ascontiguousarray(targets.widen(outputs)), np.empty((len(outputs), len(targets)))
        job = LossesJob(self.kind, read_only(outputs), targets.values, losses)
        launch(write_losses, lambda: job, len(outputs), outputs[0].size, n_jobs=n_jobs)
        return losses
