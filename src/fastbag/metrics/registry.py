"""Every built-in metric. An entry here is a `statistic` of `bootstrap` and a `loss` of every other call.

A new one needs a name, a title and a formula. Its class says what the formula gives: a `Loss` or a `MeanScore` has a
number for each row, and a `SumsScore` has several, whose sums it combines. A `ClassScore` or a `TableScore` reads the
confusion table. A kernel and a `closed_form` are optional.
"""

import math

from fastbag_kernels.voting import losses as kinds

from . import confusion, formulas, no_information
from .concordance import Concordance
from .confusion import ClassScore, TableScore
from .logistic import Calibration
from .losses import PROBABILITIES, CompiledLoss, Loss, Metric, QuantileLoss
from .scores import Determination, MeanScore, RankingScore, SumsScore

_ONE_CLASS = "a class has no rows"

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
    SumsScore(
        "rmse",
        "root mean squared error",
        formulas.squares_and_ones,
        formulas.root_of_ratio,
        sklearn_name="root_mean_squared_error",
        for_classes=False,
        is_maximised=False,
        perfect=0.0,
        worst=math.inf,
        closed_form=no_information.root_squared,
    ),
    Loss(
        "mape",
        "mean absolute percentage error",
        formulas.relative_error,
        sklearn_name="mean_absolute_percentage_error",
        for_classes=False,
        closed_form=no_information.relative,
    ),
    QuantileLoss(
        "pinball", "pinball loss", formulas.pinball_loss, sklearn_name="mean_pinball_loss", for_classes=False
    ),
    Loss(
        "poisson",
        "mean Poisson deviance",
        formulas.poisson_deviance,
        sklearn_name="mean_poisson_deviance",
        for_classes=False,
    ),
    Determination(
        "r2",
        "R²",
        sklearn_name="r2_score",
        for_classes=False,
        worst=-math.inf,
        closed_form=no_information.determination,
        is_quadratic=True,
        undefined="y_true is constant",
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
    ClassScore(
        "f1",
        "F1 score",
        confusion.f1,
        sklearn_name="f1_score",
        undefined="the positive class has no rows and is never predicted",
    ),
    ClassScore(
        "precision",
        "precision",
        confusion.precision,
        sklearn_name="precision_score",
        undefined="a class is never predicted",
    ),
    ClassScore(
        "recall",
        "recall",
        confusion.recall,
        aliases=("sensitivity",),
        sklearn_name="recall_score",
        ignores_prevalence=True,
        undefined=_ONE_CLASS,
    ),
    ClassScore(
        "specificity", "specificity", confusion.specificity, ignores_prevalence=True, undefined=_ONE_CLASS
    ),
    TableScore(
        "balanced_accuracy",
        "balanced accuracy",
        confusion.balanced_accuracy,
        sklearn_name="balanced_accuracy_score",
        ignores_prevalence=True,
        undefined=_ONE_CLASS,
    ),
    TableScore(
        "mcc",
        "Matthews correlation",
        confusion.matthews_correlation,
        sklearn_name="matthews_corrcoef",
        worst=-1.0,
        undefined="all rows have one class, or all classes but one are never predicted",
    ),
    TableScore(
        "kappa",
        "Cohen's kappa",
        confusion.cohens_kappa,
        sklearn_name="cohen_kappa_score",
        worst=-1.0,
        undefined="all rows have one class, and no other is ever predicted",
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
        worst=2.0,  # Of more than two classes.
        closed_form=no_information.brier,
    ),
    RankingScore(
        "auc",
        "AUC",
        aliases=("roc_auc",),
        sklearn_name="roc_auc_score",
        is_symmetric=True,
        ignores_prevalence=True,
        undefined=_ONE_CLASS,
    ),
    RankingScore(
        "average_precision",
        "average precision",
        sklearn_name="average_precision_score",
        is_precision=True,
        undefined=_ONE_CLASS,
    ),
    Calibration(
        "calibration_slope",
        "calibration slope",
        is_slope=True,
        is_symmetric=True,
        undefined="the probabilities are constant or split the classes perfectly (separation), or a class has no rows",
    ),
    Calibration(
        "calibration_intercept", "calibration intercept", is_slope=False, perfect=0.0, undefined=_ONE_CLASS
    ),
    Concordance("c_index", "Harrell's C", undefined="no row outlasts another's event"),
)

BY_NAME = {name: metric for metric in METRICS for name in (metric.name, *metric.aliases)}
BY_SKLEARN_NAME = {metric.sklearn_name: metric for metric in METRICS if metric.sklearn_name}


def title_of(name: str) -> str:
    """The title of the metric that a result names. That of a user's function is its name."""
    plain, bracket, options = name.partition("(")
    return f"{BY_NAME[plain].title} {bracket}{options}".rstrip() if plain in BY_NAME else name
