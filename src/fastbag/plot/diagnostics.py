"""Plots of the results that take many fits."""

from typing import Any

import numpy as np

from ..diagnostics.baselines import BaselineComparison
from ..diagnostics.seeds import SeedStability
from ..diagnostics.tuning import Tuning
from ..diagnostics.variance import BiasVariance, variance_of_average
from ..docstrings import documented
from ..inputs.parameters import check_real
from ..metrics.registry import title_of
from .axes import AXES, MOST_DOTS, axes_or_new, draw_dots, expect, literal


@documented(AXES)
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
    largest = check_real("n_estimators", n_estimators)
    variance_of_average(rho, variance, largest)  # Checks their ranges.
    sizes, ax = np.geomspace(1, largest, 200), axes_or_new(ax)
    (line,) = ax.plot(sizes, variance_of_average(rho, variance, sizes), label=f"ρ = {rho:.2g}")
    ax.axhline(rho * variance, color=line.get_color(), linestyle=":", label=f"floor {rho * variance:.4g}")
    ax.set(xscale="log", xlabel="members", ylabel="variance of the average")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_ylim(bottom=0, auto=None)
    ax.legend()
    return ax


@documented(AXES)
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
    'mean squared error, model less baseline'
    """
    expect(result, BaselineComparison, "compare_baselines")
    rows, ax = result.contrasts, axes_or_new(ax)
    labels = [f"{'all' if row.slice is None else row.slice}: {row.baseline}" for row in rows]
    reaches = np.maximum([(row.difference - row.low, row.high - row.difference) for row in rows], 0).T
    is_clear = [row.verdict in ("better", "worse") for row in rows]
    draw_dots(ax, labels, [row.difference for row in rows], reaches, is_clear)
    ax.axvline(0, color="black", linewidth=1)
    ax.set_xlabel(literal(f"{title_of(result.loss)}, model less baseline"))
    return ax


@documented(AXES)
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
    expect(result, Tuning, "tune")
    shown, ax = list(result.ranking[:MOST_DOTS]), axes_or_new(ax)
    draw_dots(
        ax, [result.describe(k) for k in shown], result.errors[shown], None, [k == shown[0] for k in shown]
    )
    ax.set_xlabel(literal(f"{title_of(result.loss)}, {result._source}"))
    return ax


@documented(AXES)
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
    expect(result, SeedStability, "seed_stability")
    ax = axes_or_new(ax)
    draw_dots(ax, result.seeds, result.errors, None, [False] * len(result.seeds))
    ax.axvline(result.mean, color="0.4", linestyle="--")
    ax.set(xlabel=literal(title_of(result.loss)), ylabel="seed")
    return ax
