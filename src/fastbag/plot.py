"""Pictures of results. Each function draws on a Matplotlib `ax`, by default a new one, and returns it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .diagnostics.baselines import BaselineComparison
from .diagnostics.curves import error_curves
from .diagnostics.seeds import SeedStability
from .diagnostics.tuning import Tuning
from .diagnostics.variance import BiasVariance, variance_of_average
from .docstrings import documented, entries
from .estimators.ensemble import Ensemble
from .evaluation.folds import CrossValidation
from .evaluation.result import FEWEST_VOTES, TITLES, PredictionError
from .inputs.parameters import check_integer, check_real
from .inspection.permutation import PermutationImportance
from .metrics.choosing import default_loss
from .metrics.registry import title_of
from .statistics.result import BootstrapResult

__all__ = [
    "baselines",
    "bootstrap_distribution",
    "error_estimates",
    "oob_curve",
    "permutation_importance",
    "seed_stability",
    "tuning",
    "variance_law",
    "votes",
]

MOST_CANDIDATES = 25

_AXES = entries("""
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure is made.
    matplotlib.axes.Axes
        The axes that were drawn on.
    ImportError
        If ``ax`` is not given and Matplotlib is not installed.
    """)


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("fastbag.plot needs Matplotlib: pip install 'fastbag[plot]'") from error
    return pyplot.subplots(layout="constrained")[1]


def _literal(text: object) -> str:
    """Users' text, which Matplotlib would read as mathematics between dollar signs."""
    return str(text).replace("$", r"\$")


def _expect(value: Any, kind: type, source: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"this plot takes the result of {source}, got {type(value).__name__}")


def _out_of_bag(model: Any, name: str) -> Any:
    if not hasattr(model, name):
        raise ValueError(f"this plot needs an ensemble fitted with oob_score=True, got {model!r}")
    return getattr(model, name)


def _edges(values: Any, step: float | None = None) -> Any:
    """About 50 bins. Values on a lattice get a whole number of its steps in each, or some bins would spike."""
    low, span = values.min(), np.ptp(values)
    if step is None:
        if span <= 1e-12 * abs(low):
            return low + max(abs(low), 1) * np.array([-0.01, 0.01])
        step = span * min(np.median(np.diff(np.unique(((values - low) / span).round(9)))), 0.1)
    width = step * max(math.ceil(span / step / 50), 1)
    return low - step / 2 + width * np.arange(math.ceil((span + step) / width) + 1)


def _dots(ax: Any, labels: Sequence[object], values: Any, reaches: Any, highlighted: Sequence[bool]) -> None:
    """One row for each label, from the top. `reaches` are the bars' lengths to the left and right, or NaN."""
    places = np.arange(len(labels))
    ax.errorbar(values, places, xerr=reaches, fmt="none", ecolor="0.4", capsize=3)
    ax.scatter(values, places, c=["C1" if flag else "C0" for flag in highlighted], zorder=3)
    ax.set_yticks(places, [_literal(label) for label in labels])
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.grid(axis="y", color="0.92")


@documented(_AXES)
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
        _expect(model, Ensemble, "fitting a forest or bagging")
        curves["test"], level = error_curves(model, X_test, y_test, single)
    ax = _axes(ax)
    for label, curve in curves.items():
        ax.plot(np.arange(1, len(curve) + 1), curve, label=label)
    if X_test is not None:
        label = "one member, test" if single is None else "single model, test"
        ax.axhline(level, color="0.4", linestyle="--", label=label)
    loss = default_loss(model._classifies, has_probabilities=False)
    ax.set(xscale="log", xlabel="members", ylabel=title_of(loss))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_ylim(bottom=0)
    ax.legend()
    return ax


@documented(_AXES)
def variance_law(
    rho: float | BiasVariance, variance: float = 1.0, n_estimators: int = 400, *, ax: Any = None
) -> Any:
    """Plot the variance of an average against its number of members, with the floor that it tends to.

    Parameters
    ----------
    rho : float or BiasVariance
        The correlation between two members. The result of `fastbag.bias_variance` gives the variance as well.
    variance : float, default=1.0
        The variance of one member.
    n_estimators : int, default=400
        The largest number of members to show.
    {ax}

    Returns
    -------
    {matplotlib}

    Raises
    ------
    ValueError
        If an argument is out of range.
    TypeError
        If an argument is not a number.
    {ImportError}

    Examples
    --------
    >>> import fastbag as fb
    >>> fb.plot.variance_law(0.45).get_legend_handles_labels()[1]
    ['ρ = 0.45', 'floor 0.45']
    """
    if isinstance(rho, BiasVariance):
        variance, rho = rho.member_variance, rho.rho
    rho, variance = check_real("rho", rho), check_real("variance", variance)
    variance_of_average(
        rho, variance, largest := check_real("n_estimators", n_estimators)
    )  # Checks their ranges.
    sizes, ax = np.geomspace(1, largest, 200), _axes(ax)
    (line,) = ax.plot(sizes, variance_of_average(rho, variance, sizes), label=f"ρ = {rho:.2g}")
    ax.axhline(rho * variance, color=line.get_color(), linestyle=":", label=f"floor {rho * variance:.4g}")
    ax.set(xscale="log", xlabel="members", ylabel="variance of the average")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_ylim(bottom=0, auto=None)
    ax.legend()
    return ax


@documented(_AXES)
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
    ax = _axes(ax)
    ax.hist(counts, _edges(counts, 1))
    ax.axvline(counts.mean(), color="C1", label=f"mean {counts.mean():.1f}")
    if counts.min() < FEWEST_VOTES:
        ax.axvline(FEWEST_VOTES, color="0.4", linestyle="--", label=f"{FEWEST_VOTES} votes")
    ax.set(xlabel="votes a row", ylabel="rows")
    ax.locator_params(integer=True)
    ax.legend()
    return ax


@documented(_AXES)
def error_estimates(
    result: PredictionError, others: Mapping[str, CrossValidation | float] | None = None, *, ax: Any = None
) -> Any:
    """Plot the estimates of prediction error side by side, with the recommended one highlighted.

    Parameters
    ----------
    result : PredictionError
        The result of `fastbag.prediction_error`.
    others : dict, optional
        More figures to show, by title. Each is a number, or the result of `fastbag.cross_validate_error`.
    {ax}

    Returns
    -------
    {matplotlib}

    Raises
    ------
    TypeError
        If ``result`` or ``others`` is of another kind.
    {ImportError}

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x, x % 7] for x in range(60)], [x + x % 3 for x in range(60)]
    >>> e = fb.prediction_error(fb.StumpRegressor(), X, y, random_state=0)
    >>> cv = fb.cross_validate_error(fb.StumpRegressor(), X, y, random_state=0)
    >>> fb.plot.error_estimates(e, {"10 folds": cv}).get_xlabel()
    'mean squared error (bars: one standard error)'
    """
    _expect(result, PredictionError, "prediction_error")
    if not isinstance(others, Mapping | None):
        raise TypeError(f"others must be a dict of figures by title, got {others!r}")
    rows = [
        (title, getattr(result, name), result.standard_error if name == "loo_bootstrap" else math.nan)
        for name, title in TITLES.items()
        if name != "no_information" and getattr(result, name) is not None
    ]
    for title, other in (others or {}).items():
        if isinstance(other, CrossValidation):
            rows.append((title, other.error, other.standard_error))
        else:
            rows.append((title, check_real(f"others[{title!r}]", other), math.nan))
    labels, values, errors = zip(*rows, strict=True)
    ax = _axes(ax)
    _dots(ax, labels, values, errors, [label == TITLES[result.recommended] for label in labels])
    ax.set_xlabel(_literal(f"{title_of(result.loss)} (bars: one standard error)"))
    return ax


@documented(_AXES)
def bootstrap_distribution(result: BootstrapResult, index: Any = (), *, ax: Any = None) -> Any:
    """Plot a histogram of a bootstrap's replicates, with the estimate and its interval.

    Parameters
    ----------
    result : BootstrapResult
        The result of `fastbag.bootstrap` or `fastbag.compare`.
    index : int or tuple of int, optional
        Which output to show. It is needed if the result has several.
    {ax}

    Returns
    -------
    {matplotlib}

    Raises
    ------
    ValueError
        If ``index`` does not choose one of the outputs.
    TypeError
        If ``result`` is of another kind.
    {ImportError}

    Examples
    --------
    >>> import fastbag as fb
    >>> result = fb.bootstrap(range(100), ["mean", "median"], random_state=0)
    >>> fb.plot.bootstrap_distribution(result, 1).get_xlabel()
    'median'
    """
    _expect(result, BootstrapResult, "bootstrap or compare")
    shape, index = result.bootstrap_distribution.shape[:-1], tuple(np.ravel(index).tolist())
    if len(index) != len(shape):
        raise ValueError(f"index must choose one output, of shape {shape}")
    for position, size in zip(index, shape, strict=True):
        check_integer("index", position, low=-size, high=size - 1)
    values = result.bootstrap_distribution[index]
    values, ax = values[np.isfinite(values)], _axes(ax)
    estimate, low, high = (np.asarray(each)[index] for each in (result.estimate, *result.confidence_interval))
    ax.hist(values, _edges(values))
    ends = values.min() if low == -np.inf else low, values.max() if high == np.inf else high
    label = f"{100 * result.confidence_level:g}% {result.method} interval"
    ax.axvspan(*ends, color="C1", alpha=0.2, zorder=0, label=label)
    ax.axvline(estimate, color="black", label=f"estimate {estimate:.4g}")
    name = result.names[index[0] if len(result.names) > 1 else 0]
    ax.set(xlabel=_literal(name), ylabel="resamples")
    ax.legend()
    return ax


@documented(_AXES)
def baselines(result: BaselineComparison, *, ax: Any = None) -> Any:
    """Plot a model's loss less each baseline's, with its interval.

    Differences whose intervals exclude zero are highlighted.

    Parameters
    ----------
    result : BaselineComparison
        The result of `fastbag.compare_baselines`.
    {ax}

    Returns
    -------
    {matplotlib}

    Raises
    ------
    TypeError
        If ``result`` is of another kind.
    {ImportError}

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x, x % 7] for x in range(60)], [x + x % 3 for x in range(60)]
    >>> result = fb.compare_baselines(fb.StumpRegressor(), X[::2], y[::2], X[1::2], y[1::2], random_state=0)
    >>> fb.plot.baselines(result).get_xlabel()
    'mean absolute error, model less baseline'
    """
    _expect(result, BaselineComparison, "compare_baselines")
    rows, ax = result.contrasts, _axes(ax)
    labels = [f"{'all' if row.slice is None else row.slice}: {row.baseline}" for row in rows]
    reaches = np.maximum([(row.difference - row.low, row.high - row.difference) for row in rows], 0).T
    is_clear = [row.verdict in ("better", "worse") for row in rows]
    _dots(ax, labels, [row.difference for row in rows], reaches, is_clear)
    ax.axvline(0, color="black", linewidth=1)
    ax.set_xlabel(_literal(f"{title_of(result.loss)}, model less baseline"))
    return ax


@documented(_AXES)
def tuning(result: Tuning, *, ax: Any = None) -> Any:
    """Plot the errors of the best candidates, up to 25 of them, with the best at the top.

    Parameters
    ----------
    result : Tuning
        The result of `fastbag.tune`.
    {ax}

    Returns
    -------
    {matplotlib}

    Raises
    ------
    TypeError
        If ``result`` is of another kind.
    {ImportError}

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x, x % 7] for x in range(60)], [x + x % 3 for x in range(60)]
    >>> result = fb.tune(fb.RandomForestRegressor(30), {"max_depth": [1, 8]}, X, y, random_state=0)
    >>> [label.get_text() for label in fb.plot.tuning(result).get_yticklabels()]
    ['max_depth=8', 'max_depth=1']
    """
    _expect(result, Tuning, "tune")
    shown, ax = list(result.ranking[:MOST_CANDIDATES]), _axes(ax)
    _dots(ax, [result.describe(k) for k in shown], result.errors[shown], None, [k == shown[0] for k in shown])
    ax.set_xlabel(_literal(f"{title_of(result.loss)}, out of bag"))
    return ax


@documented(_AXES)
def permutation_importance(
    result: PermutationImportance, max_features: int = MOST_CANDIDATES, *, ax: Any = None
) -> Any:
    """Plot the most important features, with the most important at the top.

    Those that are two standard errors above zero are highlighted.

    Parameters
    ----------
    result : PermutationImportance
        The result of an ensemble's ``oob_permutation_importance``.
    max_features : int, default=25
        The largest number of features to show.
    {ax}

    Returns
    -------
    {matplotlib}

    Raises
    ------
    ValueError
        If ``max_features`` is below 1.
    TypeError
        If ``result`` is of another kind.
    {ImportError}

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x, x % 7] for x in range(60)], [x + x % 3 for x in range(60)]
    >>> result = fb.RandomForestRegressor(30, random_state=0).fit(X, y).oob_permutation_importance(X, y)
    >>> [label.get_text() for label in fb.plot.permutation_importance(result).get_yticklabels()]
    ['x0', 'x1']
    """
    _expect(result, PermutationImportance, "oob_permutation_importance")
    shown, ax = result.ranking[: check_integer("max_features", max_features, low=1)], _axes(ax)
    means, reaches = result.importances_mean[shown], 2 * result.standard_error[shown]
    _dots(ax, [result.feature_names[k] for k in shown], means, reaches, (means > reaches).tolist())
    ax.axvline(0, color="black", linewidth=1)
    ax.set_xlabel(f"rise in out-of-bag {result.loss} (bars: two standard errors)")
    return ax


@documented(_AXES)
def seed_stability(result: SeedStability, *, ax: Any = None) -> Any:
    """Plot the error under each seed, with a line at their mean.

    Parameters
    ----------
    result : SeedStability
        The result of `fastbag.seed_stability`.
    {ax}

    Returns
    -------
    {matplotlib}

    Raises
    ------
    TypeError
        If ``result`` is of another kind.
    {ImportError}

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x, x % 7] for x in range(60)], [x + x % 3 for x in range(60)]
    >>> fb.plot.seed_stability(fb.seed_stability(fb.RandomForestRegressor(30), X, y, 3)).get_ylabel()
    'seed'
    """
    _expect(result, SeedStability, "seed_stability")
    ax = _axes(ax)
    _dots(ax, result.seeds, result.errors, None, [False] * len(result.seeds))
    ax.axvline(result.mean, color="0.4", linestyle="--")
    ax.set(xlabel=_literal(title_of(result.loss)), ylabel="seed")
    return ax
