"""Predicted survival curves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..docstrings import documented
from ..estimators.survival import SurvivalModel
from ..inputs.rows import index_of
from .axes import AXES, axes_or_new, expect, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 10  # Matplotlib has this many colours.
MOST_TIMES = 1000


@documented(AXES)
def survival_curves(
    model: SurvivalModel, X: object, *, labels: Sequence[object] | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Plot the predicted survival function of each row of X, up to the last time of the fit.

    Up to ten curves each have a colour and an entry in the legend. More are drawn as faint lines.

    Parameters
    ----------
    model : RandomSurvivalForest or SurvivalTree
        The fitted model.
    X : array-like, data frame or dict of shape (n_rows, n_features)
        The rows.
    labels : sequence, optional
        A name for each row. By default, its label in a pandas index, or else its position.
    {ax}

    Returns
    -------
    {matplotlib}

    Raises
    ------
    TypeError
        If ``model`` is not a survival model of fastbag's.
    ValueError
        If X has other columns than the fit's, or ``labels`` has the wrong length.
    {ImportError}

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[age] for age in range(40, 80)], [(age % 3 > 0, 90 - age) for age in range(40, 80)]
    >>> forest = fb.RandomSurvivalForest(random_state=0).fit(X, y)
    >>> len(fb.plot.survival_curves(forest, [[45], [75]], labels=["aged 45", "aged 75"]).lines)
    2
    """
    expect(model, SurvivalModel, "fitting a survival forest or tree")
    times = np.union1d(0, model.unique_times_)
    if len(times) > MOST_TIMES:
        times = np.linspace(0, times[-1], MOST_TIMES)
    curves = model.predict_survival_function(X, times)
    if labels is None:
        labels = range(len(curves)) if index_of(X) is None else index_of(X)
    if len(labels) != len(curves):
        raise ValueError(f"labels must have a name for each of {len(curves)} rows, got {len(labels)}")
    ax = axes_or_new(ax)
    if len(curves) > MOST_NAMED:
        ax.step(times, curves.T, where="post", color="C0", alpha=0.2, linewidth=0.8)
    else:
        ax.legend(ax.step(times, curves.T, where="post"), list(map(literal, labels)))
    ax.set(xlabel="time", ylabel="chance of no event", ylim=(0, 1.02))
    ax.margins(x=0)
    return ax
