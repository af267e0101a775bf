"""Whole fits of any model, and what they say of rows that they did not see."""

from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..docstrings import entries
from ..estimators.ensemble import Ensemble
from ..evaluation.held_out import score_held_out
from ..foreign.conventions import clone, configure, seed_parameters, weight_keyword
from ..foreign.fitted import ALL_ROWS, Member
from ..foreign.table import ForeignTable
from ..metrics.losses import Metric
from ..metrics.targets import Targets

TEST_ROWS = entries("""
    X_test : array-like, data frame or sparse matrix of shape (n_test_rows, n_features)
        The features of rows that no fit sees.
    y_test : array-like of shape (n_test_rows,)
        The targets of those rows.
    """)


def seeded(estimator: Any, seed: int, *, overrides: bool = True) -> Any:
    """An unfitted copy with `seed` as each `random_state`, or as each that is None."""
    model = clone(estimator)
    if not isinstance(model, Ensemble):
        seed %= 2**31  # Other libraries take fewer bits.
    return configure(model, dict.fromkeys(seed_parameters(model, only_unset=not overrides), seed))


def fit_whole(model: Any, X: Any, targets: Targets, **design: Any) -> Any:
    return fit_rows(model, ForeignTable(X).take(), targets, **design)


def fit_rows(model: Any, X: Any, targets: Targets, **design: Any) -> Any:
    """X is a copy, which the model may write to. Only fastbag's ensembles resample, so only they get the design."""
    keywords = design if isinstance(model, Ensemble) else {}
    if targets.sample_weight is not None:
        keywords[weight_keyword(model)] = targets.sample_weight
    model.fit(X, targets.y.copy(), **keywords)
    return model


def outputs_of(model: Any, X: ForeignTable, classes: Array | None, response: str) -> Floats:
    member = Member(model, ALL_ROWS, None, classes, 1 if classes is None else len(classes))
    return member.outputs(X, None, response)


def outputs_out_of_bag(model: Any) -> Floats:
    return model.oob_decision_function_ if model._classifies else model.oob_prediction_[:, None]


def error_out_of_bag(model: Ensemble, targets: Targets, metric: Metric) -> float:
    rows = np.flatnonzero(model.oob_votes_)
    return score_held_out(metric, targets, rows, outputs_out_of_bag(model)[rows])
