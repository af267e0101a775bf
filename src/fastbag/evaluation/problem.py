"""Reads the estimator, the data and the losses that every estimate of error starts from."""

from dataclasses import replace

from numpy.typing import ArrayLike

from ..docstrings import entries
from ..estimators.bagging import read_training
from ..foreign.conventions import check_learner, classifies, predicts_survival
from ..inputs.training import Training
from ..metrics.choosing import named_metric, read_metric
from ..metrics.losses import LossArgument, Metric
from ..metrics.targets import Targets
from .learners import Predictor, is_own_ensemble

LEARNER = entries("""
    estimator : estimator
        Any object with ``fit`` and ``predict`` methods. Copies of it are fitted, and it is not changed.
    X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        The features of the training rows.
    y : array-like of shape (n_rows,)
        The target of each training row.
    """)


def read_problem(
    estimator: Predictor,
    X: object,
    y: object,
    sample_weight: ArrayLike | None,
    loss: LossArgument,
    response: str = "predict",
) -> tuple[Training, Targets, Metric]:
    training, targets, (metric,) = read_losses(estimator, X, y, sample_weight, [loss], response)
    return training, targets, metric


def read_losses(
    estimator: Predictor,
    X: object,
    y: object,
    sample_weight: ArrayLike | None,
    losses: list[LossArgument],
    response: str,
) -> tuple[Training, Targets, list[Metric]]:
    """The estimator says what the task is. If it does not, a named loss does; the targets never do."""
    check_learner(estimator)
    named = [named_metric(loss) for loss in losses]
    classify, is_survival = classifies(estimator), predicts_survival(estimator)
    if classify is None and (is_survival or any(each.for_survival for each in named if each)):
        classify, is_survival = False, True
    elif classify is None:
        classify = any(each.for_classes for each in named if each)
    if is_own_ensemble(estimator):
        training = estimator._read_training(X, y, sample_weight)
    else:
        training = read_training(estimator, X, y, sample_weight, classify, is_survival=is_survival)
    targets = Targets.of(training)
    metrics = []
    for loss, built_in in zip(losses, named, strict=True):
        # Beside the user's own functions, `response` is meant for those alone.
        metric = read_metric(loss, "predict" if built_in and not all(named) else response, targets)
        metrics.append(_with_responses_of(estimator, metric))
    return training, targets, metrics


def _with_responses_of(estimator: Predictor, metric: Metric) -> Metric:
    responses = tuple(name for name in metric.responses if hasattr(estimator, name))
    if not responses:
        wanted = " or ".join(metric.responses)
        raise TypeError(
            f"loss {metric.name!r} needs a number for each class, but {estimator!r} has no {wanted}"
        )
    return replace(metric, responses=responses)
