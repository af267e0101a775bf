"""Whole fits of any model, and what they say of rows that they did not see."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..docstrings import entries
from ..ensembles.judging import Judge, weigh_classes
from ..estimators.ensemble import EnsembleRegressor
from ..estimators.resampled import ResampledModel
from ..evaluation.held_out import score_held_out
from ..evaluation.problem import read_problem
from ..foreign.conventions import (
    classifies,
    clone,
    configure,
    predicts_survival,
    seed_parameters,
    weight_keyword,
)
from ..foreign.fitted import ALL_ROWS, Member
from ..foreign.table import ForeignTable
from ..metrics.choosing import default_loss
from ..metrics.losses import LossArgument, Metric, QuantileLoss
from ..metrics.targets import Targets
from ..sampling.units import Labels

TEST_ROWS = entries("""
    X_test : array-like, data frame or sparse matrix of shape (n_test_rows, n_features)
        The features of rows that no fit sees.
    y_test : array-like of shape (n_test_rows,)
        The targets of those rows.
    """)


def read_judged(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: ArrayLike | None,
    loss: LossArgument,
    response: str,
    strata: Labels,
    groups: Labels,
) -> tuple[Targets, Judge]:
    """The targets to fit on, and what to judge the fits by."""
    default = default_loss(
        bool(classifies(estimator)), hasattr(estimator, "predict_proba"), predicts_survival(estimator)
    )
    training, targets, metric = read_problem(
        estimator, X, y, sample_weight, default if loss is None else loss, response
    )
    if loss is not None:
        return targets, Judge(metric, training)
    scheme = getattr(estimator, "scheme", None)
    return targets, Judge(metric, training, weigh_classes(estimator, training, scheme, strata, groups))


def seeded(estimator: Any, seed: int, *, overrides: bool = True) -> Any:
    """An unfitted copy with `seed` as each `random_state`, or as each that is None."""
    model = clone(estimator)
    if not isinstance(model, ResampledModel):
        seed %= 2**31  # Other libraries take fewer bits.
    return configure(model, dict.fromkeys(seed_parameters(model, only_unset=not overrides), seed))


def fit_whole(model: Any, X: Any, targets: Targets, **design: Any) -> Any:
    return fit_rows(model, ForeignTable(X).take(), targets, **design)


def fit_rows(model: Any, X: Any, targets: Targets, **design: Any) -> Any:
    """X is a copy, which the model may write to. Only fastbag's ensembles resample, so only they get the design."""
    keywords = design if isinstance(model, ResampledModel) else {}
    if targets.sample_weight is not None:
        keywords[weight_keyword(model)] = targets.sample_weight
    model.fit(X, targets.y.copy(), **keywords)
    return model


def outputs_of(model: Any, X: ForeignTable, classes: Array | None, response: str) -> Floats:
    member = Member(model, ALL_ROWS, None, classes, 1 if classes is None else len(classes))
    return member.outputs(X, None, response)


def outputs_out_of_bag(model: Any) -> Floats:
    return model.oob_decision_function_ if model._classifies else model.oob_prediction_[:, None]


def level_to_predict(model: object, metric: Metric) -> float | None:
    """The quantile that the pinball loss is for, if the model is one of fastbag's that predicts quantiles."""
    has_quantiles = isinstance(model, EnsembleRegressor) and model.quantiles
    return metric.level if has_quantiles and isinstance(metric, QuantileLoss) else None


def error_out_of_bag(model: ResampledModel, targets: Targets, metric: Metric) -> float:
    rows = np.flatnonzero(model.oob_votes_)
    return score_held_out(metric, targets, rows, outputs_out_of_bag(model)[rows])
