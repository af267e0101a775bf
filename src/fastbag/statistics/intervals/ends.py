"""The outputs' replicates in summary and in order, from which the kernels find the ends of intervals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics.intervals import NORMAL, SMALLEST_TAIL, write_ends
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

    def find_ends(levels: Floats) -> Floats:
        ends = np.empty((len(outputs), 2 * levels.shape[1]))
        write_ends(ends, levels, outputs, ordered, *method)
        return ends

    return find_ends
