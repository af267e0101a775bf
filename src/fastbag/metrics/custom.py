"""The user's own functions, and those of scikit-learn that the registry lacks, as metrics."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..inputs.rows import as_floats, check_finite, check_length, read_only
from .losses import Loss, Metric
from .no_information import shuffled
from .scorers import Scorer
from .scores import AtCounts, Score
from .targets import Targets


@dataclass(frozen=True)
class _CustomScore(Score):
    function: Callable[..., Any]

    def bind(self, targets: Targets, outputs: Floats) -> AtCounts:
        (y, predicted), weights = self.read_outputs(targets, outputs), targets.sample_weight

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


def _checked_losses(function: Callable[..., Any], y: Array, predicted: Array) -> Floats:
    losses = as_floats("the result of loss", function(read_only(y), predicted))
    check_length("the result of loss", losses, len(y))
    check_finite("the result of loss", losses)
    return losses


def custom_metric(scorer: Scorer, targets: Targets) -> Metric:
    """Perfect predictions show whether it gives one number or one a row, and shuffled ones which way is better."""
    scorer = scorer.for_classes(classes := targets.classes)
    name, function = scorer.name, partial(scorer.function, **scorer.keywords)
    shared: dict[str, Any] = {"for_classes": classes is not None, "responses": scorer.responses}
    if classes is not None and len(classes) == 2:  # It cannot see the order of y's type, so that has no say.
        shared["pos_label"] = scorer.keywords.get("pos_label", classes[1])
    metric: Metric = _CustomScore(name, name, function, is_custom=True, **shared)
    y, right = metric.read_outputs(targets, targets.as_outputs())
    try:
        with np.errstate(all="ignore"):
            tried = [function(y.copy(), each) for each in (right.copy(), shuffled(right))]
    except ValueError:
        if not scorer.is_scikit_learns:
            raise
        # A deviance refuses to predict a count of 0. scikit-learn's names say which way is better.
        is_score = name.endswith("_score")
        return replace(metric, is_maximised=is_score, perfect=float(is_score))
    best, worse = (as_floats("the result of loss", each) for each in tried)
    with np.errstate(all="ignore"):
        is_maximised = bool(best.sum() > worse.sum())
    if best.ndim:
        metric = Loss(name, name, partial(_checked_losses, function), is_custom=True, **shared)
    perfect = float(best.mean()) if is_maximised or not best.ndim else 0.0
    return replace(metric, is_maximised=is_maximised, perfect=perfect)
