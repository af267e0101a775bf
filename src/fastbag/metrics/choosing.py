"""The loss by which features, settings and numbers of members are chosen out of bag."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats, Ints

from ..inputs.rows import read_only
from ..inputs.targets import likeliest, list_classes, split_shares
from ..inputs.training import Training
from .losses import LossArgument, Metric, read_metric
from .targets import Targets


def default_loss(classifies: bool, has_probabilities: bool = True) -> str:
    """The Brier score where it can be had, since the error rate is blind to a rare class."""
    return "squared" if not classifies else "brier" if has_probabilities else "zero_one"


def _split_targets(training: Training, rows: Ints) -> list[Targets]:
    """One for each target."""
    columns = training.targets[rows].reshape(len(rows), -1).T
    classes = [None] * len(columns) if training.classes is None else list_classes(training.classes)
    weights = None if training.weights is None else training.weights[rows]
    return [Targets(read_only(y.copy()), own, weights) for y, own in zip(columns, classes, strict=True)]


def choose_metric(loss: LossArgument, response: str, training: Training) -> Metric:
    targets = _split_targets(training, np.arange(training.table.n_rows))[0]
    return read_metric(
        default_loss(training.classes is not None) if loss is None else loss, response, targets
    )


def score_rows(metric: Metric, training: Training, rows: Ints, outputs: Floats) -> float:
    """Of the outputs for some training rows. Several targets are averaged, but a row is wrong if any class is."""
    if not len(rows):
        return np.nan
    by_output, classes = _split_targets(training, rows), training.classes
    if isinstance(classes, list) and metric.name == "zero_one":
        return by_output[0].mean((likeliest(classes, outputs) != training.targets[rows]).any(axis=1))
    parts = np.hsplit(outputs, len(by_output)) if classes is None else split_shares(classes, outputs)
    return float(
        np.mean([metric.overall(targets, part) for targets, part in zip(by_output, parts, strict=True)])
    )
