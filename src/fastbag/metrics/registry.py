"""Every built-in metric. An entry here is a `statistic` of `bootstrap` and a `loss` of every other call.

A new one needs a name, a title and a formula. Its class says what the formula gives: a `Loss` or a `MeanScore` has a
number for each row, and a `SumsScore` has several, whose sums it combines. A kernel and a `closed_form` are optional.
"""

import math
import operator

from fastbag_kernels.voting import losses as kinds

from . import formulas, no_information
from .losses import PROBABILITIES, CompiledLoss, Metric
from .scores import Determination, MeanScore, RankingScore, SumsScore

METRICS: tuple[Metric, ...] = (
    CompiledLoss(
        "squared",
        "mean squared error",
        formulas.squared_error,
        kinds.SQUARED,
        aliases=("mse", "squared_error"),
        sklearn_name="mean_squared_error",
        for_classes=False,
        closed_form=no_information.squared,
        is_quadratic=True,
    ),
    CompiledLoss(
        "absolute",
        "mean absolute error",
        formulas.absolute_error,
        kinds.ABSOLUTE,
        aliases=("mae", "absolute_error"),
        sklearn_name="mean_absolute_error",
        for_classes=False,
        closed_form=no_information.absolute,
    ),
    Determination(
        "r2",
        "R²",
        sklearn_name="r2_score",
        for_classes=False,
        worst=-math.inf,
        closed_form=no_information.determination,
        is_quadratic=True,
    ),
    CompiledLoss(
        "zero_one",
        "error rate",
        formulas.is_wrong,
        kinds.ZERO_ONE,
        aliases=("0-1",),
        sklearn_name="zero_one_loss",
        worst=1.0,
        closed_form=no_information.zero_one,
        counts_mistakes=True,
    ),
    MeanScore(
        "accuracy",
        "accuracy",
        formulas.is_right,
        sklearn_name="accuracy_score",
        closed_form=no_information.accuracy,
        counts_mistakes=True,
    ),
    SumsScore(
        "f1",
        "F1 score",
        formulas.f1_terms,
        operator.truediv,
        sklearn_name="f1_score",
        is_binary=True,
        closed_form=no_information.f1,
    ),
    CompiledLoss(
        "log",
        "log loss",
        formulas.log_loss,
        kinds.LOG,
        aliases=("log_loss",),
        sklearn_name="log_loss",
        responses=PROBABILITIES,
        closed_form=no_information.log,
    ),
    CompiledLoss(
        "brier",
        "Brier score",
        formulas.squared_error,
        kinds.BRIER,
        sklearn_name="brier_score_loss",
        responses=PROBABILITIES,
        worst=1.0,
        closed_form=no_information.brier,
    ),
    RankingScore(
        "auc",
        "AUC",
        aliases=("roc_auc",),
        sklearn_name="roc_auc_score",
        closed_form=no_information.auc,
        ignores_prevalence=True,
    ),
    RankingScore(
        "average_precision",
        "average precision",
        sklearn_name="average_precision_score",
        is_precision=True,
        closed_form=no_information.average_precision,
    ),
)

BY_NAME = {name: metric for metric in METRICS for name in (metric.name, *metric.aliases)}
BY_SKLEARN_NAME = {metric.sklearn_name: metric for metric in METRICS}


def title_of(name: str) -> str:
    """The title of the metric that a result names. That of a user's function is its name."""
    return BY_NAME[name].title if name in BY_NAME else name
