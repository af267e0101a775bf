"""The plot of permutation importances."""

from typing import Any

from ..docstrings import documented
from ..inputs.parameters import check_integer
from ..inspection.permutation import PermutationImportance
from .axes import AXES, MOST_DOTS, axes_or_new, draw_dots, expect, literal


@documented(AXES)
def permutation_importance(
    result: PermutationImportance, max_features: int = MOST_DOTS, *, ax: Any = None
) -> Any:
    """Plot the most important features or sets of them, with the most important at the top.

    Those that the result calls significant are highlighted.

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
    expect(result, PermutationImportance, "oob_permutation_importance")
    shown, ax = result.ranking[: check_integer("max_features", max_features, low=1)], axes_or_new(ax)
    title, errors, is_marked = result._describe_errors()
    means, reaches = result.importances_mean[shown], 2 * errors[shown]
    draw_dots(
        ax,
        [result.feature_names[k] for k in shown],
        means,
        reaches,
        is_marked[shown].tolist(),
    )
    ax.axvline(0, color="black", linewidth=1)
    ax.set_xlabel(literal(f"{result._change} in out-of-bag {result.loss} (bars: two {title}s)"))
    return ax
