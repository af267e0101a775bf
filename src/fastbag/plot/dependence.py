"""The plot of partial dependence."""

import importlib
from dataclasses import replace
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..docstrings import documented
from ..inputs.decoding import write_values
from ..inputs.parameters import check_flag, check_integer, is_integer
from ..inputs.rows import find_missing
from ..inspection.partial_dependence import PartialDependence
from .axes import AXES, MOST_DOTS, axes_or_new, expect, literal

MOST_MARKED = 15  # A curve with no more points than this shows them.
MOST_UPRIGHT = 50  # The characters of all the labels that fit side by side.
SECONDS_IN = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
DATES_SHOWN = np.array(["0001-01-01", "9999-12-31T23:59:59"], "M8[us]")  # Matplotlib has no others.


@documented(AXES)
def partial_dependence(
    result: PartialDependence,
    output: int | str | None = None,
    *,
    max_curves: int = 100,
    centered: bool = False,
    ax: Any = None,
) -> Any:
    """Plot partial dependence: a curve for one feature, dots for its categories, or a heat map for two features.

    The ICE curves of one feature are drawn behind their average. Missing values on a grid of numbers or times
    are left out.

    Parameters
    ----------
    result : PartialDependence
        The result of a model's ``partial_dependence``.
    output : int or str, optional
        The position or name of the one among ``result.output_names`` to show, or the name of either of two
        classes. By default all are shown, without ICE curves if there are several. A heat map can show only one.
    max_curves : int, default=100
        The largest number of ICE curves to draw. Their rows are evenly spaced in X.
    centered : bool, default=False
        Whether to subtract from each curve its value at the first point, so that their shapes can be compared.
    {ax}

    Returns
    -------
    {matplotlib}

    Raises
    ------
    ValueError
        If there is no such ``output``, or a heat map needs one.
    TypeError
        If ``result`` is of another kind.
    {ImportError}

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x, x % 7] for x in range(60)], [x * (x % 7) for x in range(60)]
    >>> result = fb.RandomForestRegressor(30, random_state=0).fit(X, y).partial_dependence(X, 0, kind="both")
    >>> fb.plot.partial_dependence(result).get_xlabel()
    'x0'
    """
    expect(result, PartialDependence, "partial_dependence")
    if isinstance(output, str) and output == result.other_class:
        result = _of_other_class(result, output)
    shown, max_curves = _choose_outputs(result, output), check_integer("max_curves", max_curves)
    label = _describe(result, shown) + ", less that at the first point" * check_flag("centered", centered)
    kept = [_order_points(*axis) for axis in zip(result.grid_values, result.is_categorical, strict=True)]
    ax = axes_or_new(ax)
    places = [
        _lay_out(axis, name, values[points], is_categorical)
        for axis, name, values, points, is_categorical in zip(
            (ax.xaxis, ax.yaxis),
            result.feature_names,
            result.grid_values,
            kept,
            result.is_categorical,
            strict=False,
        )
    ]

    def select(predictions: Floats) -> Floats:
        chosen = predictions[np.ix_(np.arange(len(predictions)), *kept)]
        return chosen - chosen[(slice(None), *[slice(1)] * len(kept))] if centered else chosen

    averages = select(result.average[shown])
    if len(places) == 2:
        ax.figure.colorbar(ax.pcolormesh(*places, averages[0].T, shading="nearest"), ax=ax, label=label)
        return _keep_dates_in_range(ax)
    if result.individual is not None and len(shown) == 1 and max_curves:
        curves = result.individual[shown[0]]
        rows = np.linspace(0, len(curves) - 1, min(max_curves, len(curves))).astype(int)
        lines = ax.plot(places[0], select(curves[rows]).T, color="0.5", alpha=0.3, linewidth=0.6)
        lines[0].set_label("single rows")
    style = "o" if result.is_categorical[0] else "o-" if len(places[0]) <= MOST_MARKED else "-"
    lines = ax.plot(places[0], averages.T, style, linewidth=2)
    if len(shown) > 1:
        ax.legend(lines, [literal(result.output_names[k]) for k in shown])
    elif result.individual is not None and max_curves:
        lines[0].set_label("average")
        ax.legend(loc="upper left")
    if result.is_categorical[0]:
        ax.grid(axis="x", color="0.92")
    ax.set_ylabel(label)
    return _keep_dates_in_range(ax)


def _of_other_class(result: PartialDependence, name: str) -> PartialDependence:
    individual = None if result.individual is None else 1 - result.individual
    return replace(result, average=1 - result.average, individual=individual, output_names=(name,))


def _keep_dates_in_range(ax: Any) -> Any:
    """The margin beside a date such as 9999-12-31 would be an error when the axes are drawn."""
    dates = importlib.import_module("matplotlib.dates")
    for axis, get_limits, set_limits in (
        (ax.xaxis, ax.get_xlim, ax.set_xlim),
        (ax.yaxis, ax.get_ylim, ax.set_ylim),
    ):
        limits = np.clip(get_limits(), *dates.date2num(DATES_SHOWN))
        if isinstance(axis.get_major_locator(), dates.DateLocator) and (limits != get_limits()).any():
            set_limits(*limits)
    return ax


def _choose_outputs(result: PartialDependence, output: Any) -> list[int]:
    names = result.output_names
    if is_integer(output):
        return [check_integer("output", output, high=len(names) - 1)]
    if isinstance(output, str) and output in names:
        return [names.index(output)]
    if output is not None or (len(names) > 1 and len(result.grid_values) > 1):
        known = names if result.other_class is None else (result.other_class, *names)
        raise ValueError(f"output must be a position or a name among {known}, got {output!r}")
    return list(range(len(names)))


def _describe(result: PartialDependence, shown: list[int]) -> str:
    name = f" of {literal(result.output_names[shown[0]])}" * (len(shown) == 1)
    return (
        "probability" + name
        if result.is_probability
        else "prediction" + name * (len(result.output_names) > 1)
    )


def _order_points(values: Array, is_categorical: bool) -> Array:
    if is_categorical:
        return np.arange(len(values))
    present = np.flatnonzero(~find_missing(values))
    if not len(present):
        raise ValueError("the grid has only missing values, which have no place on an axis")
    return present[values[present].argsort()]


def _lay_out(axis: Any, name: str, values: Array, is_categorical: bool) -> Array:
    """Label an axis. Returns the values' places along it."""
    axis.set_label_text(literal(name))
    if is_categorical:
        places, step = np.arange(len(values)), -(-len(values) // (2 * MOST_DOTS))
        labels = np.where(find_missing(values), "missing", write_values(values))[::step].tolist()
        is_crowded = axis.axis_name == "x" and len(labels) * max(map(len, labels)) > MOST_UPRIGHT
        size = {"fontsize": "x-small"} if len(labels) > MOST_DOTS else {}
        axis.set_ticks(places[::step], list(map(literal, labels)), rotation=90 * is_crowded, **size)
        return places
    if values.dtype.kind == "m":
        return _lay_out_durations(axis, name, values, "")
    if values.dtype.kind == "M":
        first, last = values[[0, -1]].astype("M8[s]")
        is_brief = values[0] < values[-1] < values[0] + np.timedelta64(1, "ms")
        if is_brief or first < DATES_SHOWN[0] or last > DATES_SHOWN[1]:  # No axis of dates can show these.
            return _lay_out_durations(axis, name, values - values[0], f" after {write_values(values[:1])[0]}")
        dates = importlib.import_module("matplotlib.dates")
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return dates.date2num(values)
    return values


def _lay_out_durations(axis: Any, name: str, values: Array, since: str) -> Floats:
    seconds = values / np.timedelta64(1, "s")
    unit = next((unit for unit in SECONDS_IN if np.abs(seconds).max() >= 2 * SECONDS_IN[unit]), "seconds")
    axis.set_label_text(f"{literal(name)} ({unit}{since})")
    return seconds / SECONDS_IN[unit]
