"""The plot of a classifier's curve with its bands."""

from numbers import Real
from typing import Any

import numpy as np

from ..docstrings import documented
from ..inputs.parameters import check_flag
from ..statistics.builtin.curve_terms import CURVES, CalibrationCurve, CurvePoint, Roc
from ..statistics.data.layout import Axis, write_label
from ..statistics.result import BootstrapResult
from .axes import AXES, axes_or_new, expect, literal, name_positive

MOST_CURVES = 10


@documented(AXES)
def curve(
    result: BootstrapResult, *, simultaneous: bool = True, label: str | None = None, ax: Any = None
) -> Any:
    """Plot a ROC, precision-recall or calibration curve with its confidence bands.

    The darker band holds the truth at each point taken alone, and the lighter one at all points at once. A dashed
    line shows a model with no skill, perfect calibration, or no difference between the arms of `fastbag.compare`.

    Parameters
    ----------
    result : BootstrapResult
        The result for `fastbag.roc_curve`, `fastbag.precision_recall_curve` or `fastbag.calibration_curve`. It may
        hold up to 10 curves, of several models or segments.
    simultaneous : bool, default True
        Whether to draw the lighter band.
    label : str, optional
        The curve's name in the legend, for drawing several results on one ``ax``.
    {ax}

    Returns
    -------
    {matplotlib}

    Raises
    ------
    ValueError
        If the result is not of one kind of curve, or holds too many.
    TypeError
        If ``result`` is of another kind.
    {ImportError}

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> y_true = np.arange(200) % 2
    >>> y_score = np.random.default_rng(0).normal(y_true)
    >>> fb.plot.curve(fb.bootstrap((y_true, y_score), fb.roc_curve(), random_state=0)).get_xlabel()
    'false positive rate'
    """
    expect(result, BootstrapResult, "bootstrap or compare")
    layout, grids = result._replicates.layout, result.grid
    points = [point for point in result._replicates.points if point]
    if grids is None or len({point.curve for point in points}) > 1:
        raise ValueError(
            "this plot takes a result of one kind of curve, such as bootstrap(data, fastbag.roc_curve())"
        )
    n_points = grids.shape[-1]
    if (n_curves := grids.size // n_points) > MOST_CURVES:
        raise ValueError(f"this plot shows at most {MOST_CURVES} curves, got {n_curves}")
    bands = [("at each point", result.confidence_interval, 0.3)]
    if check_flag("simultaneous", simultaneous):
        bands.append(("at all points at once", result.interval(simultaneous=True), 0.13))
    ax, is_first = axes_or_new(ax), ax is None or not ax.lines
    for k, index in enumerate(np.ndindex(grids.shape[:-1])):
        parts = [_describe(own, place) for own, place in zip(layout.axes, index, strict=False)]
        name = ", ".join(map(literal, parts if label is None else [label, *parts])) or "estimate"
        marker = "o" if points[0].curve == CalibrationCurve.name or n_points == 1 else None
        (line,) = ax.plot(
            grids[index],
            result.estimate[index],
            marker=marker,
            markersize=4,
            label=" " * name.startswith("_") + name,
        )
        for scope, ends, alpha in bands:
            low, high = (np.clip(end[index], *layout.limits[0]) for end in ends)
            title = f"{100 * result.confidence_level:g}% {scope}" if is_first and not k else None
            style = {"color": line.get_color(), "alpha": alpha, "label": title}
            if marker:  # Nothing is known between the points.
                ax.vlines(grids[index], low, high, linewidth=5, **style)
            else:
                ax.fill_between(grids[index], low, high, linewidth=0, **style)
    _draw_reference(ax, result, points[0], n_curves)
    entries = sorted(
        zip(*ax.get_legend_handles_labels(), strict=True), key=lambda each: each[0] not in ax.lines
    )
    # The curves, and then the bands.
    ax.legend(*zip(*entries, strict=True), title=name_positive(layout.positive_classes))
    return ax


def _describe(axis: Axis, place: int) -> str:
    """A segment such as 1 or True says nothing without the name of its column."""
    label = axis.labels[place]
    needs_title = isinstance(label, Real) and not isinstance(axis.labels, range)
    return f"{axis.title} = " * needs_title + write_label(label)


def _draw_reference(ax: Any, result: BootstrapResult, point: CurvePoint, n_curves: int) -> None:
    layout, kind = result._replicates.layout, CURVES[point.curve]
    style = {"color": "0.5", "linestyle": "--", "linewidth": 1, "zorder": 1}
    ax.set(xlabel=kind.axes[0], ylabel=layout.statistics[0].replace(kind.name, kind.axes[1]))
    if layout.contrast is not None:
        ax.axhline(1 if layout.contrast == "ratio" else 0, **style)
    elif kind is CalibrationCurve:
        ax.axline((0, 0), slope=1, **style)
    else:
        ax.set(xlim=(0, 1), ylim=(0, 1.01))
        if kind is Roc:
            ax.axline((0, 0), slope=1, **style)
        elif n_curves == 1:
            ax.axhline(point.prevalence, **style)
