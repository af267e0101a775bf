"""Plots of an ensemble's out-of-bag results."""

from typing import Any

import numpy as np

from ..diagnostics.curves import error_curves
from ..docstrings import documented
from ..estimators.ensemble import Ensemble
from ..evaluation.result import FEWEST_VOTES, PredictionError
from ..foreign.conventions import predicts_survival
from ..metrics.choosing import default_loss
from ..metrics.registry import title_of
from .axes import AXES, axes_or_new, bin_edges, expect


def _out_of_bag(model: Any, name: str) -> Any:
    if not hasattr(model, name) and hasattr(model, "oob_score_"):
        raise TypeError(f"this plot needs {name}, which {type(model).__name__} does not have")
    if not hasattr(model, name):
        raise ValueError(f"this plot needs an ensemble fitted with oob_score=True, got {model!r}")
    return getattr(model, name)


@documented(AXES)
def oob_curve(
    model: Any, X_test: Any = None, y_test: Any = None, *, single: Any = None, ax: Any = None
) -> Any:
    """Plot an ensemble's error against its number of members.

    One curve is the out-of-bag error. With test rows, another is the test error, and a level line shows the test
    error of a single model.

    Parameters
    ----------
    model : forest or bagging ensemble
        A fitted ensemble. Without test rows, it must have been fitted with ``oob_score=True``.
    X_test : array-like of shape (n_test_rows, n_features), optional
        The features of rows that the model has not seen.
    y_test : array-like of shape (n_test_rows,), optional
        The targets of those rows.
    single : estimator, optional
        A fitted model for the level line. By default, the line is the mean of the members' own test errors.
    {ax}

    Returns
    -------
    {matplotlib}

    Raises
    ------
    ValueError
        If there is no curve to draw, or ``X_test``, ``y_test`` or ``single`` comes without what it needs.
    TypeError
        If there are test rows, but ``model`` is not one of fastbag's ensembles.
    {ImportError}

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x, x % 7] for x in range(60)], [x + x % 3 for x in range(60)]
    >>> forest = fb.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
    >>> fb.plot.oob_curve(forest).get_ylabel()
    'mean squared error'
    """
    if (X_test is None) != (y_test is None) or (single is not None and X_test is None):
        raise ValueError("pass X_test and y_test together; single needs them too")
    curves = {}
    if X_test is None or hasattr(model, "oob_curve_"):
        curves["out of bag"] = _out_of_bag(model, "oob_curve_")
    if X_test is not None:
        expect(model, Ensemble, "fitting a forest or bagging")
        curves["test"], level = error_curves(model, X_test, y_test, single)
    ax = axes_or_new(ax)
    for label, curve in curves.items():
        ax.plot(np.arange(1, len(curve) + 1), curve, label=label)
    if X_test is not None:
        label = "one member, test" if single is None else "single model, test"
        ax.axhline(level, color="0.4", linestyle="--", label=label)
    loss = default_loss(model._classifies, has_probabilities=False)
    title = f"1 - {title_of('c_index')}" if predicts_survival(model) else title_of(loss)
    ax.set(xscale="log", xlabel="members", ylabel=title)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_ylim(bottom=0)
    ax.legend()
    return ax


@documented(AXES)
def votes(result: Any, *, ax: Any = None) -> Any:
    """Plot a histogram of the rows' numbers of out-of-bag votes.

    A row gets a vote from each resample that leaves it out. Figures that rest on few votes vary from seed to seed.

    Parameters
    ----------
    result : PredictionError, forest or bagging ensemble
        The result of `fastbag.prediction_error`, or an ensemble that was fitted with ``oob_score=True``.
    {ax}

    Returns
    -------
    {matplotlib}

    Raises
    ------
    ValueError
        If ``result`` has no out-of-bag votes.
    {ImportError}

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x, x % 7] for x in range(60)], [x + x % 3 for x in range(60)]
    >>> fb.plot.votes(fb.prediction_error(fb.StumpRegressor(), X, y, random_state=0)).get_ylabel()
    'rows'
    """
    counts = result.votes if isinstance(result, PredictionError) else _out_of_bag(result, "oob_votes_")
    ax = axes_or_new(ax)
    ax.hist(counts, bin_edges(counts, 1))
    ax.axvline(counts.mean(), color="C1", label=f"mean {counts.mean():.1f}")
    if counts.min() < FEWEST_VOTES:
        ax.axvline(FEWEST_VOTES, color="0.4", linestyle="--", label=f"{FEWEST_VOTES} votes")
    ax.set(xlabel="votes a row", ylabel="rows")
    ax.locator_params(integer=True)
    ax.legend()
    return ax
