"""A `BootstrapResult` from before the format. Its objects are inert now, so only their attributes are read."""

import ast
import contextlib
import dataclasses
import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats, Ints

from ..inputs.labels import encode_labels, list_labels
from ..inputs.rows import find_missing
from ..metrics import registry
from ..sampling.schemes import Scheme, Wild
from ..statistics.builtin.statistic import Recipe
from ..statistics.data.layout import STATISTIC, UNLIMITED, Axis, OutputLayout, label_last_axis
from ..statistics.data.schemes import unit_length
from ..statistics.intervals.bands import list_points
from ..statistics.intervals.replicates import Replicates
from ..statistics.plan.plan import CONTRASTS, Plan, limit_contrast, make_plan
from ..statistics.plan.resampling import Resampling
from ..statistics.result import BootstrapResult
from ..statistics.wild.replicates import LinearOutputs, WildReplicates
from .calls import Call, CallColumn, read_call

MOST_GUESSES = 50  # Of a positive class, and of the bins that a calibration curve left empty.


def upgrade_bootstrap(old: dict[str, Any]) -> BootstrapResult:
    """The first release called `statistics` `names`, and `_replicates` `_evidence`."""
    stored = old.get("_replicates") or old["_evidence"]
    statistics = old.get("statistics") or old["names"]
    plan, distribution = stored.plan, old["bootstrap_distribution"]
    layout = _read_layout(plan, statistics, distribution.shape[:-1])
    order = _order_outputs(plan, distribution.shape[:-1])

    def reordered(values: Any) -> Any:
        return None if values is None else np.array(values, float)[order]

    resampling = _read_resampling(plan)
    estimate = np.ravel(old["estimate"])
    kind = WildReplicates if isinstance(resampling.scheme, Wild) else Replicates
    replicates = kind(
        layout,
        resampling,
        estimate,
        distribution.reshape(len(estimate), -1),
        centre=reordered(plan._centre) if resampling.keeps_proportions else np.full(len(estimate), np.nan),
        is_derived=bool(plan.is_derived),
        acceleration=reordered(stored.acceleration),
        corrections=reordered([each.items for each in stored.corrections or ()] or None),
        pivots=stored.pivots and (reordered(stored.pivots[0]), reordered(stored.pivots[1])),
        n_jobs=stored.n_jobs,
        progress=stored.progress,
    )
    if isinstance(replicates, WildReplicates):
        _restore_wild(replicates, stored, _read_call(plan, layout, resampling.scheme))
    elif plan.terms and all(sample.design.draw_weight is None for sample in plan.samples):
        _restore_statistics(replicates, plan, _read_call(plan, layout, resampling.scheme))
    figures = {
        field.name: old[field.name] for field in dataclasses.fields(BootstrapResult) if field.name in old
    }
    figures |= {"statistics": statistics, "_replicates": replicates}
    return BootstrapResult(**figures)


def _order_outputs(plan: Any, shape: tuple[int, ...]) -> Ints:
    """Where each of today's outputs was held. The segments were the last axis, and are now the first."""
    places = np.arange(math.prod(shape))
    return places.reshape(-1, shape[0]).T.ravel() if plan.has_segment_axis else places


def _read_layout(plan: Any, statistics: tuple[str, ...], shape: tuple[int, ...]) -> OutputLayout:
    if plan.axes is not None:
        axes = list(plan.axes)
    elif len(statistics) > 1:
        axes = [Axis(STATISTIC, statistics), *label_last_axis(shape[1:], None)]
    else:
        axes = label_last_axis(shape, None)
    contrast = next((name for name, (operation, _) in CONTRASTS.items() if operation is plan.contrast), None)
    limits = [UNLIMITED] * len(statistics) if plan.is_derived or not plan.limits else plan.limits
    limits = tuple(limit_contrast(each, contrast) for each in limits)
    return OutputLayout(
        tuple(axes), statistics, limits, contrast, bool(plan.has_segment_axis), False, plan.library
    )


def _read_resampling(plan: Any) -> Resampling:
    design = plan.samples[0].design
    scheme = design.scheme
    if not isinstance(scheme, Scheme):  # `Wild` was pickled as a private subclass.
        scheme = Wild(scheme.weights, jackknife=scheme.jackknife)
    degrees = 0.0
    for sample in plan.samples:
        units = vars(sample.units)
        degrees += units.get("n_copies", units["n_units"]) / unit_length(scheme) - len(units["stratum_sizes"])
    return Resampling(
        scheme,
        unit="row" if design.groups is None else "group",
        degrees=degrees,
        is_by_segment=bool(plan.is_by_segment),
        is_corrected=bool(plan.is_corrected),
        is_full_size=plan.is_full_size,
        shrinkage=plan.shrinkage,
        keeps_proportions=bool(plan.keeps_proportions or plan.is_centred),
    )


def _read_call(plan: Any, layout: OutputLayout, scheme: Scheme) -> Call:
    """With no statistics yet."""
    samples = plan.samples
    columns = [[CallColumn(*c.items[:2], *c.items[3:5]) for c in sample.columns] for sample in samples]
    n_columns, segments = sum(map(len, columns)), samples[0].segments
    by_row = [
        {
            "groups": sample.design.groups,
            "strata": sample.design.strata,
            "counts": sample.design.given,
            "frequency": vars(sample.units).get("frequency"),
            "sample_weight": vars(sample).get("sample_weight", sample.weight),
            "by": sample.segments and sample.segments.segment_of_row,
        }
        for sample in samples
    ]
    return Call(
        statistics=[],
        is_list=any(axis.title == STATISTIC for axis in layout.axes),
        columns=columns,
        by_row=by_row,
        arm_sizes=[n_columns] if layout.contrast is None else [n_columns // 2] * 2,
        segments=segments and segments.axis,
        contrast=layout.contrast,
        scheme=scheme,
        seed=samples[0].design.seed,
        nan_policy="propagate" if all(sample.missing is None for sample in samples) else "omit",
    )


def _try_plan(call: Call) -> Plan | None:
    inputs = read_call(call)
    with contextlib.suppress(TypeError, ValueError), warnings.catch_warnings(action="ignore"):
        return inputs and make_plan(inputs)
    return None


def _restore_statistics(replicates: Replicates, plan: Any, call: Call) -> None:
    """Only their names were kept. What those leave out is found by which options give the stored estimate."""
    layout, recipes = replicates.layout, []
    for name, estimate in zip(layout.statistics, layout.by_statistic(replicates.estimate), strict=True):
        name = name.removeprefix("difference in ").removeprefix("ratio of ")
        for recipe in _guess_recipes(name, plan, call, layout.shape):
            if _gives(_try_plan(call._replace(statistics=[recipe])), estimate.ravel()):
                recipes.append(recipe)
                break
        else:
            return
    whole = _try_plan(call._replace(statistics=recipes))
    if whole is not None:
        replicates.inputs = whole.inputs
        replicates.layout = layout._replace(limits=whole.layout.limits, has_curves=whole.layout.has_curves)
        if any(statistic.is_curve for statistic in whole.inputs.statistics):
            replicates.points = list_points(whole)


def _gives(plan: Plan | None, estimate: Floats) -> bool:
    if plan is None or len(plan.estimate) != len(estimate):
        return False
    return np.allclose(plan.estimate, estimate, 1e-9, 1e-12, equal_nan=True)


def _guess_recipes(name: str, plan: Any, call: Call, shape: tuple[int, ...]) -> Iterator[Recipe]:
    """`name` is such as "mean", "quantile(0.9)", "roc_curve" or "f1_score(average='macro')"."""
    function, _, arguments = name.removesuffix(")").partition("(")
    metrics = registry.BY_NAME | {each.sklearn_name: each for each in registry.BY_NAME.values()}
    guesses: list[Recipe]
    if function in ("quantile", "trimmed_mean"):
        yield function, {"q" if function == "quantile" else "proportion": float(arguments)}
        return
    if function in metrics:
        guesses = [("metric", {"name": metrics[function].name, **_read_options(arguments)})]
    elif function == "calibration_curve":
        sizes = range(shape[-1], shape[-1] + MOST_GUESSES)
        guesses = [(function, {"n_bins": n, "strategy": s}) for n in sizes for s in ("quantile", "uniform")]
    elif function.endswith("_curve"):
        keyword = "fpr" if function == "roc_curve" else "recall"
        guesses = [(function, {keyword: grid}) for grid in _list_grids(plan.terms)]
    else:
        yield function, {}
        return
    yield from guesses
    y = call.columns[0][0].values.ravel()
    y = y[~find_missing(y)]
    classes = list_labels(encode_labels("y_true", y, len(y))[0])[::-1]  # The greater was the default.
    for label, (function, options) in itertools.product(classes[:MOST_GUESSES], guesses):
        yield function, options | {"pos_label": label}


def _read_options(arguments: str) -> dict[str, Any]:
    """Those that are literals. A positive class of another kind is guessed."""
    options = {}
    for keyword in "pos_label", "average", "threshold":
        with contextlib.suppress(IndexError, SyntaxError, ValueError):
            options[keyword] = ast.literal_eval(arguments.split(f"{keyword}=")[1].partition(", ")[0])
    return options


def _list_grids(terms: list[Any]) -> Iterator[Floats]:
    for term in terms:
        if term.parts:  # The terms of each segment.
            yield from _list_grids(next(iter(term.parts.values())).items[0])
        elif term.grid is not None:
            yield term.grid


def _restore_wild(replicates: WildReplicates, stored: Any, call: Call) -> None:
    source, exponential = stored.exponent or (stored, None)
    plan = _try_plan(call._replace(statistics=[("ols", {})]))
    if plan is None:
        return
    replicates.inputs = plan.inputs
    if not source.linear:
        return
    order = _order_outputs(source.plan, source.plan.shape)
    fits, factors = zip(*(source.linear[k] for k in order), strict=True)
    by_segment = np.nan_to_num(plan.estimate, nan=np.inf).reshape(plan.layout.n_segments, -1)
    segments = [abs(by_segment - fit.coefficients).max(axis=1).argmin() if fit else 0 for fit in fits]
    replicates.linear = LinearOutputs(
        np.array(segments),
        np.array(factors),
        source.plan.estimate[order],
        exponential and exponential.__name__,
    )
