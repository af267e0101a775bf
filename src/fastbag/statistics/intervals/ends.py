"""The outputs' replicates in summary and in order, from which the kernels find the ends of intervals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics.intervals import (
    NORMAL,
    SMALLEST_TAIL,
    UNSCALED,
    write_ends,
    write_student_quantiles,
)
from fastbag_kernels.statistics.summaries import OUTPUTS_AT_ONCE, SUMMARY, summarise

# From a row of levels for each output, or one for all, to the ends that the truth lies below with those chances.
# Each end is followed by its Monte Carlo error.
Rule = Callable[[Floats], Floats]

VALUES_IN_CACHE = 2**16
MOST_IN_A_BATCH = 2**18  # Replicates of each output. Beyond it, only one output's are copied at a time.


def clip_level(level: float) -> float:
    return min(max(level, SMALLEST_TAIL), 1 - SMALLEST_TAIL)


def list_batches(values: Floats) -> list[slice]:
    """Ranges of outputs whose replicates stay in the cache, or single ones."""
    n_outputs, n_resamples = values.shape
    step = 1
    if n_resamples <= MOST_IN_A_BATCH:
        step = (VALUES_IN_CACHE // n_resamples // OUTPUTS_AT_ONCE + 1) * OUTPUTS_AT_ONCE
    return [slice(first, first + step) for first in range(0, n_outputs, step)]


def summarise_outputs(
    values: Floats, estimate: Floats, centre: Floats | None, shrinkage: float, corrections: Floats | None
) -> Array:
    """A `SUMMARY` for each row of `values`. Where `centre` is NaN, their own mean stands for it."""
    outputs = np.zeros(len(values), SUMMARY)
    outputs["estimate"], outputs["centre"], outputs["shrinkage"] = estimate, estimate, shrinkage
    if corrections is not None:
        outputs["is_corrected"] = True
        set_corrections(outputs, corrections)
    if centre is None:
        return _summarise(outputs, values)
    is_unknown = ~np.isfinite(centre)
    if is_unknown.any():
        centre = np.where(is_unknown, _summarise(outputs, values)["finite_mean"], centre)
    outputs["centre"] = centre
    _summarise(outputs, values)["bias"][is_unknown] = np.nan
    return outputs


def _summarise(outputs: Array, values: Floats) -> Array:
    for batch in list_batches(values):
        summarise(outputs[batch], values[batch])
    return outputs


def set_corrections(outputs: Array, corrections: Floats) -> None:
    outputs["variance_ratio"], outputs["degrees"] = corrections[:, 0], corrections[:, 1]


class Method(NamedTuple):
    """How `write_ends` is to find the ends."""

    kind: int
    is_widened: bool  # By the corrections for few units.
    is_band: bool


def make_rule(outputs: Array, values: Floats, method: Method) -> Rule:
    """For a batch of outputs, and the values of which they take quantiles."""
    needs_order = method.kind != NORMAL or outputs["is_constant"].any()
    ordered = values.copy() if needs_order else values[:, :1].copy()
    ordered.sort()
    return _read_ordered(outputs, ordered, method)


def make_quantiles(values: Floats) -> Rule:
    """The rule for plain quantiles of each row's values that are not NaN. It sorts them in place."""
    values.sort()
    outputs = np.zeros(len(values), SUMMARY)
    n_defined = (
        np.count_nonzero(values == values, axis=1) if np.isnan(values[:, -1]).any() else values.shape[1]
    )
    outputs["n"] = outputs["n_ranked"] = n_defined
    outputs["lowest"], outputs["highest"] = -np.inf, np.inf
    return _read_ordered(outputs, values, Method(UNSCALED, False, False))


def _read_ordered(outputs: Array, ordered: Floats, method: Method) -> Rule:
    def find_ends(levels: Floats) -> Floats:
        ends = np.empty((len(outputs), 2 * levels.shape[1]))
        write_ends(ends, levels, outputs, ordered, *method)
        return ends

    return find_ends


def find_student_quantiles(levels: Floats, degrees: Floats) -> Floats:
    """A row for each of the `degrees`, which may be infinite."""
    quantiles = np.empty((len(degrees), levels.shape[1]))
    write_student_quantiles(quantiles, np.array(levels, order="C"), np.array(degrees))
    return quantiles


def limit_rule(rule: Rule, outputs: Array) -> Rule:
    """The same rule, within the range of the summarised `outputs`. Those that have no replicates have no ends."""
    lowest, highest, is_void = outputs["lowest"][:, None], outputs["highest"][:, None], outputs["n"] == 0

    def find_ends(levels: Floats) -> Floats:
        ends = rule(levels)
        np.minimum(np.maximum(ends[:, ::2], lowest), highest, out=ends[:, ::2])
        ends[is_void] = np.nan
        return ends

    return find_ends
