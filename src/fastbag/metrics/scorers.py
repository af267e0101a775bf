"""What scikit-learn's metric functions and scorers say of themselves, without importing scikit-learn."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fastbag_kernels.compiler.dtypes import Array

from ..inputs.categories import plain_label
from ..inputs.labels import list_labels
from ..inputs.signatures import read_parameters
from .confusion import ClassScore
from .labels import choose_positive
from .losses import PREDICTIONS, PROBABILITIES, RANKS, Metric
from .options import AVERAGES, MetricOptions
from .registry import BY_SKLEARN_NAME

# By the name of a metric's second argument.
_RESPONSES = {
    "y_prob": PROBABILITIES,
    "y_proba": PROBABILITIES,
    "y_score": RANKS,
    "pred_decision": ("decision_function",),
}


class Scorer(NamedTuple):
    """A function of `(y_true, y_pred)`, with its keywords."""

    function: Callable[..., Any]
    keywords: dict[str, Any]
    responses: tuple[str, ...]  # The learner's methods that can give `y_pred`, the best first.

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def is_scikit_learns(self) -> bool:
        return is_scikit_learns(self.function)

    def find_own_positive(self, classes: Array) -> Hashable:
        """The one of two sorted classes that one of scikit-learn's functions takes. None if it would ask."""
        if "pos_label" in self.keywords:
            return self.keywords["pos_label"]
        labels, parameter = list_labels(classes), read_parameters(self.function).get("pos_label")
        if parameter is None or self.averages_labels:
            return plain_label(labels[1])
        return plain_label(labels[labels.index(1)]) if parameter.default == 1 and 1 in labels else None

    @property
    def averages_labels(self) -> bool:
        return self.responses == PREDICTIONS and self.keywords.get("average", "binary") != "binary"

    @property
    def built_in(self) -> Metric | None:
        """The entry of the registry that computes the same, with the options that the keywords give it."""
        if not self.is_scikit_learns or (metric := BY_SKLEARN_NAME.get(self.name)) is None:
            return None
        keywords = dict(self.keywords)
        if isinstance(metric, ClassScore) and (value := keywords.pop("zero_division", "warn")) != "warn":
            if value not in (0, 1):  # scikit-learn leaves a NaN out of an average.
                return None
            metric = replace(metric, zero_division=value)
        if metric.name == "auc":
            is_averaged = keywords.pop("multi_class", None) == "ovr"
            if not is_averaged and self.keywords:
                return None
            keywords.setdefault("average", "macro" if is_averaged else "binary")
        average, pos_label = keywords.pop("average", "binary"), keywords.pop("pos_label", None)
        if keywords or average not in ("binary", *AVERAGES):
            return None
        if average == "binary":
            return metric.with_options(MetricOptions(metric.name, plain_label(pos_label)))
        if pos_label is not None and metric.is_soft:
            return None
        return metric.with_options(MetricOptions(metric.name, average=average))

    def for_classes(self, classes: Array | None) -> "Scorer":
        """scikit-learn's metrics are told the classes, which a resample may lack, and which is positive."""
        if classes is None or not self.is_scikit_learns:
            return self
        arguments = _arguments(self.function)
        defaults: dict[str, object] = {}
        if "labels" in arguments and self.responses != PREDICTIONS:
            defaults["labels"] = classes
        if "pos_label" in arguments and len(classes) == 2 and not self.averages_labels:
            if (positive := self.find_own_positive(classes)) is None:
                positive = choose_positive(self.name, classes, needs_order=self.responses == PREDICTIONS)
            defaults["pos_label"] = positive
        return self._replace(keywords=defaults | self.keywords)


def read_scorer(loss: Any) -> Scorer:
    """From a function or a scorer. A scorer's sign is dropped, so a negated loss is the loss itself."""
    function, keywords, responses = getattr(loss, "_score_func", loss), {}, None
    if function is not loss:
        methods = loss._response_method
        keywords = dict(loss._kwargs)
        responses = (methods,) if isinstance(methods, str) else tuple(sorted(methods, reverse=True))
    if isinstance(function, partial) and not function.args and is_scikit_learns(function.func):
        keywords, function = function.keywords | keywords, function.func
    arguments = _arguments(function)
    if arguments[:1] == ["estimator"]:
        raise TypeError(
            f"loss must be a function of (y_true, y_pred), or come from make_scorer, got {loss!r}"
        )
    if responses is None and is_scikit_learns(function):
        takes_shares = getattr(function, "__name__", "").endswith(("log_loss", "log_loss_score"))
        responses = PROBABILITIES if takes_shares else _RESPONSES.get(arguments[1])
    return Scorer(function, keywords, responses or PREDICTIONS)


def is_scikit_learns(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith("sklearn.metrics")


def _arguments(function: Callable[..., object]) -> list[str]:
    try:
        return list(read_parameters(function))
    except (TypeError, ValueError):  # Many functions written in C have no signature.
        return []
