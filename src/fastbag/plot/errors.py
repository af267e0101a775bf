"""The plot of estimates of prediction error."""

import math
from collections.abc import Mapping
from typing import Any

from ..docstrings import documented
from ..evaluation.folds import CrossValidation
from ..evaluation.report import ValidationReport
from ..evaluation.result import TITLES, PredictionError
from ..inputs.parameters import check_real
from ..metrics.registry import title_of
from .axes import AXES, axes_or_new, draw_dots, expect, literal


@documented(AXES)
def error_estimates(
    result: PredictionError, others: Mapping[str, CrossValidation | float] | None = None, *, ax: Any = None
) -> Any:
    """Plot the estimates of prediction error side by side, with the recommended one highlighted.

    A band shows the interval for the true loss.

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
    if isinstance(result, ValidationReport):
        raise TypeError(
            f"this plot shows one loss: pass one of the results, such as result[{result.names[0]!r}]"
        )
    expect(result, PredictionError, "prediction_error")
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
    ax = axes_or_new(ax)
    draw_dots(ax, labels, values, errors, [label == TITLES[result.recommended] for label in labels])
    if math.isfinite(sum(result.confidence_interval)):
        label = f"{100 * result.confidence_level:g}% interval"
        band = ax.axvspan(*result.confidence_interval, color="C1", alpha=0.12, linewidth=0, label=label)
        ax.legend(handles=[band])
    ax.set_xlabel(literal(f"{title_of(result.loss)} (bars: one standard error)"))
    return ax
