"""From a `loss` argument to a metric, and its value on some of a fit's rows."""

import textwrap

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats, Ints

from ..docstrings import entries
from ..inputs.parameters import check_choice
from ..inputs.rows import read_only
from ..inputs.targets import likeliest, list_classes, split_shares
from ..inputs.training import Training
from .custom import custom_metric
from .losses import PREDICTIONS, PROBABILITIES, RANKS, LossArgument, Metric
from .registry import BY_NAME, METRICS
from .scorers import read_scorer
from .targets import Targets


def list_names(for_classes: bool) -> str:
    """The built-in metrics for one task, each with its aliases, as text."""
    names = [(metric.name, *metric.aliases) for metric in METRICS if metric.for_classes == for_classes]
    return ", ".join(" or ".join(f'"{name}"' for name in own) for own in names)


_NAMES = f"For a regressor, the names are {list_names(False)}. For a classifier, they are {list_names(True)}."

LOSS = entries(f"""
    loss : str or callable, optional
        What to measure the predictions by.
{textwrap.indent(textwrap.fill(_NAMES, 100, break_on_hyphens=False), " " * 8)}
        Of two classes, the greater label is the positive one. A function of ``(y_true, y_pred)`` may return
        a loss for each row, or one score for them all. scikit-learn's metrics and scorers work too, and get
        the predictions that they ask for.
    response : {{"predict", "predict_proba"}}, default="predict"
        What your own ``loss`` function gets as ``y_pred``. Of two classes' probabilities, it gets that of the
        positive class.
    """)


def default_loss(classifies: bool, has_probabilities: bool = True) -> str:
    """The Brier score where it can be had, since the error rate is blind to a rare class."""
    return "squared" if not classifies else "brier" if has_probabilities else "zero_one"


def named_metric(loss: LossArgument) -> Metric | None:
    """The built-in metric that `loss` names, or that it is scikit-learn's function for."""
    if callable(loss):
        return read_scorer(loss).built_in
    return None if loss is None else BY_NAME[check_choice("loss", loss, BY_NAME)]


def read_metric(loss: LossArgument, response: str, targets: Targets) -> Metric:
    """By default, the squared error or the error rate."""
    classifies = targets.classes is not None
    is_soft = check_choice("response", response, ("predict", "predict_proba")) == "predict_proba"
    if is_soft and not (classifies and callable(loss)):
        raise ValueError('response="predict_proba" needs a classifier, and a function as the loss')
    if not callable(loss):
        metric = named_metric(loss) or BY_NAME[default_loss(classifies, has_probabilities=False)]
        if metric.for_classes != classifies:
            task = "classifier" if classifies else "regressor"
            raise ValueError(
                f"loss={loss!r} does not suit a {task}: use {list_names(classifies)}, or a function"
            )
        return metric
    scorer = read_scorer(loss)
    scorer = scorer._replace(responses=PROBABILITIES) if is_soft else scorer
    is_soft, same = scorer.responses != PREDICTIONS, scorer.built_in
    if is_soft and not classifies:
        raise ValueError(f"loss {scorer.name!r} takes a number for each class, so it needs a classifier")
    if same is None or same.for_classes != classifies or same.is_soft != is_soft:
        return custom_metric(scorer, targets)
    # The built-in scores of a ranking are for two classes.
    is_multiclass = targets.classes is not None and len(targets.classes) > 2
    return custom_metric(scorer, targets) if same.responses == RANKS and is_multiclass else same


def choose_metric(loss: LossArgument, response: str, training: Training) -> Metric:
    """The metric by which features and numbers of members are chosen out of bag."""
    targets = _split_targets(training, np.arange(training.table.n_rows))[0]
    return read_metric(
        default_loss(training.classes is not None) if loss is None else loss, response, targets
    )


def score_rows(metric: Metric, training: Training, rows: Ints, outputs: Floats) -> float:
    """Of the outputs for some training rows. Several targets are averaged, but a row is wrong if any class is."""
    if not len(rows):
        return np.nan
    targets, classes = _split_targets(training, rows), training.classes
    if isinstance(classes, list) and metric.counts_mistakes:
        is_wrong = (likeliest(classes, outputs) != training.targets[rows]).any(axis=1)
        return metric.perfect + metric.sign * targets[0].mean(is_wrong)
    parts = np.hsplit(outputs, len(targets)) if classes is None else split_shares(classes, outputs)
    return float(np.mean([metric.overall(own, part) for own, part in zip(targets, parts, strict=True)]))


def _split_targets(training: Training, rows: Ints) -> list[Targets]:
    """One for each column of y."""
    columns = training.targets[rows].reshape(len(rows), -1).T
    classes = [None] * len(columns) if training.classes is None else list_classes(training.classes)
    weights = None if training.weights is None else training.weights[rows]
    return [Targets(read_only(y.copy()), own, weights) for y, own in zip(columns, classes, strict=True)]
