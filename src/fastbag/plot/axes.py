"""What the plots share: their axes, labels and common marks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..docstrings import entries

MOST_DOTS = 25

AXES = entries("""
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure is made.
    matplotlib.axes.Axes
        The axes that were drawn on.
    ImportError
        If ``ax`` is not given and Matplotlib is not installed.
    """)


def axes_or_new(ax: Any) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("fastbag.plot needs Matplotlib: pip install 'fastbag[plot]'") from error
    return pyplot.subplots(layout="constrained")[1]


def literal(text: object) -> str:
    """Users' text, which Matplotlib would read as mathematics between dollar signs."""
    return str(text).replace("$", r"\$")


def name_positive(classes: Sequence[object]) -> str | None:
    """The title of a legend, from the positive classes that a result names."""
    return literal(f"positive class {' or '.join(map(repr, classes))}") if classes else None


def expect(value: Any, kind: type, source: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"this plot takes the result of {source}, got {type(value).__name__}")


def bin_edges(values: Any, step: float | None = None) -> Any:
    """About 50 bins. Values on a lattice get a whole number of its steps in each, or some bins would spike."""
    low, span = values.min(), np.ptp(values)
    if step is None:
        if span <= 1e-12 * abs(low):
            return low + max(abs(low), 1) * np.array([-0.01, 0.01])
        step = span * min(np.median(np.diff(np.unique(((values - low) / span).round(9)))), 0.1)
    width = step * max(math.ceil(span / step / 50), 1)
    return low - step / 2 + width * np.arange(math.ceil((span + step) / width) + 1)


def draw_dots(
    ax: Any, labels: Sequence[object], values: Any, reaches: Any, highlighted: Sequence[bool]
) -> None:
    """One row for each label, from the top. `reaches` are the bars' lengths to the left and right, or NaN."""
    places = np.arange(len(labels))
    ax.errorbar(values, places, xerr=reaches, fmt="none", ecolor="0.4", capsize=3)
    ax.scatter(values, places, c=["C1" if flag else "C0" for flag in highlighted], zorder=3)
    ax.set_yticks(places, [literal(label) for label in labels])
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.grid(axis="y", color="0.92")
