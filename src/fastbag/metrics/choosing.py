"""From a `loss` argument to a metric, and its value on some of a fit's rows."""

import textwrap
from collections.abc import Hashable

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats, Ints

from ..docstrings import entries
from ..inputs.categories import plain_label
from ..inputs.parameters import check_choice, check_real
from ..inputs.rows import read_only
from ..inputs.targets import likeliest, list_classes, split_shares
from ..inputs.training import Training
from .custom import custom_metric
from .labels import are_flags
from .losses import PREDICTIONS, PROBABILITIES, RANKS, LossArgument, Metric
from .options import AVERAGES, MetricOptions
from .registry import BY_NAME, METRICS
from .scorers import read_scorer
from .targets import Targets


def list_names(for_classes: bool, for_survival: bool = False) -> str:
    """The built-in metrics for one task, each with its aliases, as text."""
    task = for_classes, for_survival
    names = [(each.name, *each.aliases) for each in METRICS if (each.for_classes, each.for_survival) == task]
    return ", ".join(" or ".join(f'"{name}"' for name in own) for own in names)


_NAMES = (
    f"For a regressor, the names are {list_names(False)}. For a classifier, they are {list_names(True)}. "
    f"For a survival model, the name is {list_names(False, True)}."
)

LOSS = entries(f"""
    loss : str, metric or callable, optional
        What to measure the predictions by.
{textwrap.indent(textwrap.fill(_NAMES, 100, break_on_hyphens=False), " " * 8)}
        Of two classes, the positive one is the greater number, or the higher level of an ordered type. For text,
        precision, recall, specificity and F1 need the ``pos_label`` that `metric` gives a name. A function of
        ``(y_true, y_pred)`` may return a loss for each row, or one score for them all. scikit-learn's metrics and
        scorers work too. They get the predictions that they ask for, and keep their own positive class.
    response : {{"predict", "predict_proba"}}, default="predict"
        What your own ``loss`` function gets as ``y_pred``. Of two classes' probabilities, it gets the second
        column, as in scikit-learn.
    """)


def metric(
    name: str,
    *,
    pos_label: Hashable = None,
    average: str | None = None,
    threshold: float | None = None,
    quantile: float | None = None,
) -> MetricOptions:
    """Give a built-in metric a positive class, an average over the classes, a threshold or a quantile.

    The result is a ``statistic`` for `bootstrap` and `compare`, and a ``loss`` for any call or model that takes one.

    Parameters
    ----------
    name : str
        The name of a metric, such as "recall", "f1" or "auc".
    pos_label : hashable, optional
        The positive class. All the others are negative, and a score is that of this class. By default, it is the
        greater of two labels, in their type's order if it has one. Metrics on labels need it for other text.
    average : {"macro", "weighted", "micro"}, optional
        How to combine the figures of all the classes, for "precision", "recall", "specificity", "f1", "auc" and
        "average_precision". "macro" is their plain mean, and "weighted" weighs each class by its rows. "micro"
        pools the classes' decisions, and takes one figure of them all.
    threshold : float, optional
        Makes a metric on labels take scores, and predict the positive class where the score is at least this.
        As a ``loss``, the score is the learner's probability.
    quantile : float, optional
        For "pinball", the level of the quantile that is predicted, from 0 to 1. The default is 0.5.

    Returns
    -------
    metric
        An object that holds only these arguments, so a model that has it as a parameter can be saved.

    Raises
    ------
    ValueError
        If there is no such metric or average, or if an option has no meaning for the metric.
    TypeError
        If ``threshold`` or ``quantile`` is not a number, or ``pos_label`` is not one label.

    Examples
    --------
    >>> import fastbag as fb
    >>> y_true, y_score = [0, 0, 0, 1, 1] * 20, [0.1, 0.2, 0.4, 0.3, 0.9] * 20
    >>> result = fb.bootstrap((y_true, y_score), fb.metric("precision", threshold=0.25), random_state=0)
    >>> round(float(result.estimate), 3)
    0.667
    """
    if not isinstance(pos_label, Hashable):
        raise TypeError(f"pos_label must be one label, got {pos_label!r}")
    options = MetricOptions(
        str(check_choice("name", name, BY_NAME)),
        plain_label(pos_label),
        None
        if check_choice("average", average, (*AVERAGES, "binary", None)) in ("binary", None)
        else str(average),
        None if threshold is None else check_real("threshold", threshold),
        None if quantile is None else check_real("quantile", quantile, low=0, high=1),
    )
    with_options(options)
    return options


def with_options(options: MetricOptions) -> Metric:
    return BY_NAME[check_choice("name", options.name, BY_NAME)].with_options(options)


def default_loss(classifies: bool, has_probabilities: bool = True, is_survival: bool = False) -> str:
    """The Brier score where it can be had, since the error rate is blind to a rare class."""
    if is_survival:
        return "c_index"
    return "squared" if not classifies else "brier" if has_probabilities else "zero_one"


def named_metric(loss: LossArgument | Metric) -> Metric | None:
    """The built-in metric that `loss` is, or names, or is scikit-learn's function for."""
    if isinstance(loss, Metric):
        return loss
    if callable(loss):
        return read_scorer(loss).built_in
    if isinstance(loss, MetricOptions):
        return with_options(loss)
    return None if loss is None else BY_NAME[check_choice("loss", loss, BY_NAME)]


def name_of(loss: object) -> str | None:
    """What a result calls this loss, or None if it is no loss."""
    if isinstance(loss, str) and loss not in BY_NAME:
        return None
    if not (callable(loss) or isinstance(loss, str | MetricOptions)):
        return None
    return (named_metric(loss) or read_scorer(loss)).name


def name_as_given(loss: LossArgument) -> str | None:
    """A metric may have several names, and the user will look for the one that they wrote."""
    if isinstance(loss, MetricOptions):
        return loss.name + loss.suffix
    if not callable(loss):
        return loss
    scorer = read_scorer(loss)
    return scorer.name + (scorer.built_in.suffix if scorer.built_in else "")


def read_metric(loss: LossArgument, response: str, targets: Targets, argument: str = "loss") -> Metric:
    """By default, the squared error or the error rate."""
    metric = _read_metric(loss, response, targets, argument)
    return metric if targets.classes is None else metric.naming_positive(targets.classes)


def _read_metric(loss: LossArgument, response: str, targets: Targets, argument: str) -> Metric:
    classifies = targets.classes is not None
    is_soft = check_choice("response", response, ("predict", "predict_proba")) == "predict_proba"
    if is_soft and not (classifies and callable(loss)):
        raise ValueError('response="predict_proba" needs a classifier, and a function as the loss')
    if not callable(loss):
        metric = named_metric(loss) or BY_NAME[default_loss(classifies, False, targets.is_survival)]
        if (metric.for_classes, metric.for_survival) != (classifies, targets.is_survival):
            task = "classifier" if classifies else "survival model" if targets.is_survival else "regressor"
            names = list_names(classifies, targets.is_survival)
            raise ValueError(f"{argument}={loss!r} does not suit a {task}: use {names}, or a function")
        return metric
    scorer = read_scorer(loss)
    scorer = scorer._replace(responses=PROBABILITIES) if is_soft else scorer
    is_soft, same = scorer.responses != PREDICTIONS, scorer.built_in
    if is_soft and not classifies:
        raise ValueError(f"loss {scorer.name!r} takes a number for each class, so it needs a classifier")
    if same is not None and targets.is_survival:
        raise ValueError(
            f"{argument} {scorer.name!r} does not suit a survival model: use {list_names(False, True)}"
        )
    if same is None or same.for_classes != classifies or same.is_soft != is_soft:
        return custom_metric(scorer, targets)
    if (classes := targets.classes) is None:
        return same
    # What scikit-learn's scores of a ranking do with more classes depends on their defaults.
    if same.responses == RANKS and same.is_binary and len(classes) > 2:
        return custom_metric(scorer, targets)
    if len(classes) != 2 or same.pos_label is not None or not same.depends_on_positive or are_flags(classes):
        return same
    return same.with_positive(scorer.find_own_positive(classes))


def choose_metric(loss: LossArgument, response: str, training: Training, argument: str = "loss") -> Metric:
    """The metric by which features and numbers of members are chosen out of bag."""
    first, *others = _split_targets(training, np.arange(training.table.n_rows))
    loss = default_loss(training.classes is not None, True, training.is_survival) if loss is None else loss
    read = _read_metric if others else read_metric  # Each of several targets has its own positive class.
    return read(loss, response, first, argument)


def score_rows(metric: Metric, training: Training, rows: Ints, outputs: Floats) -> float:
    """Of the outputs for some training rows. Several targets are averaged, but a row is wrong if any class is."""
    if not len(rows):
        return np.nan
    targets, classes = _split_targets(training, rows), training.classes
    if isinstance(classes, list) and metric.counts_mistakes and not metric.is_binary:
        is_wrong = (likeliest(classes, outputs) != training.targets[rows]).any(axis=1)
        return metric.perfect + metric.sign * targets[0].mean(is_wrong)
    parts = np.hsplit(outputs, len(targets)) if classes is None else split_shares(classes, outputs)
    return float(np.mean([metric.overall(own, part) for own, part in zip(targets, parts, strict=True)]))


def _split_targets(training: Training, rows: Ints) -> list[Targets]:
    """One for each column of y."""
    columns = training.targets[rows].reshape(len(rows), -1).T
    classes = [None] * len(columns) if training.classes is None else list_classes(training.classes)
    weights = None if training.weights is None else training.weights[rows]
    return [
        Targets(read_only(y.copy()), own, weights, training.is_survival)
        for y, own in zip(columns, classes, strict=True)
    ]
