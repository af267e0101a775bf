"""The outputs' replicates in summary and in order, from which the kernels find the ends of intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics.intervals import NORMAL, SMALLEST_TAIL, write_ends
from fastbag_kernels.statistics.summaries import LANES, SUMMARY, summarise

from .corrections import Correction

End = tuple[float, float]  # With its Monte Carlo error.

MOST_TO_SORT = 2**18
VALUES_IN_CACHE = 2**16


def clip_level(level: float) -> float:
    return min(max(level, SMALLEST_TAIL), 1 - SMALLEST_TAIL)


def list_batches(values: Floats) -> list[slice]:
    """Ranges of outputs whose replicates stay in the cache, or single ones."""
    n_outputs, n_resamples = values.shape
    step = (VALUES_IN_CACHE // n_resamples // LANES + 1) * LANES if n_resamples <= MOST_TO_SORT else 1
    return [slice(first, first + step) for first in range(0, n_outputs, step)]


def summarise_outputs(
    values: Floats,
    estimate: Floats,
    centre: Floats,
    shrinkage: float,
    corrections: Sequence[Correction] | None,
) -> Array:
    """A `SUMMARY` for each row of `values`. Where `centre` is NaN, their own mean stands for it."""
    outputs = np.zeros(len(values), SUMMARY)
    outputs["estimate"], outputs["centre"], outputs["shrinkage"] = estimate, centre, shrinkage
    if corrections is not None:
        outputs["is_corrected"] = True
        set_corrections(outputs, corrections)
    is_unknown = None if centre is estimate else ~np.isfinite(centre)
    if is_unknown is not None and is_unknown.any():
        outputs["centre"] = estimate
        _summarise(outputs, values)
        outputs["centre"] = np.where(is_unknown, outputs["finite_mean"], centre)
    _summarise(outputs, values)
    if is_unknown is not None:
        outputs["bias"][is_unknown] = np.nan
    return outputs


def _summarise(outputs: Array, values: Floats) -> None:
    for batch in list_batches(values):
        summarise(outputs[batch], values[batch])


def set_corrections(outputs: Array, corrections: Sequence[Correction]) -> None:
    outputs["variance_ratio"], outputs["degrees"] = zip(*corrections, strict=True)


class Method(NamedTuple):
    """How `write_ends` is to find the ends."""

    kind: int
    is_widened: bool  # By the corrections for few units.
    is_band: bool


class RankedOutputs:
    """A batch of outputs, with the values of which they take quantiles. It never copies all of very many."""

    def __init__(self, outputs: Array, values: Floats, method: Method) -> None:
        self.outputs, self.values, self.method = outputs, values, method
        self.stride = -(-values.shape[1] // MOST_TO_SORT)
        is_needed = method.kind != NORMAL or outputs["is_constant"].any()
        self.sorted = values[:, :: self.stride if is_needed else values.shape[1]].copy()
        self.sorted.sort()

    def find_ends(self, levels: Floats) -> Floats:
        """For each output, the ends at its row of `levels`, each followed by its error. One row may serve all."""
        ends, asked = np.empty((len(self.outputs), 2 * levels.shape[1])), np.array([self.values.shape[1], -1])
        if self.stride > 1 and levels.shape[1] > 1:
            return np.hstack([self.find_ends(own.copy()) for own in np.hsplit(levels, levels.shape[1])])
        write_ends(ends, levels, self.outputs, self.sorted, 0, asked, *self.method)
        if self.stride > 1 and asked[1] >= 0:  # That has only shown which ranks it needs.
            offset, kept = self._sort_ranks(*asked.tolist())
            write_ends(ends, levels, self.outputs, kept[None], offset, asked, *self.method)
        return ends

    def _sort_ranks(self, first: int, last: int) -> tuple[int, Floats]:
        """Sorted values of a lone output that include those ranks, and the rank of the first."""
        few = self.sorted[0, : self.sorted[0].searchsorted(math.inf, "right")]
        margin, chunks = 4 * math.isqrt(len(few)) + 1, np.array_split(self.values[0], self.stride)
        while True:
            below, above = min(first // self.stride, len(few)) - margin, last // self.stride + margin
            low = few[below] if below > 0 else -math.inf
            high = few[above] if above < len(few) else math.inf
            offset = sum(int(np.count_nonzero(chunk < low)) for chunk in chunks)
            kept = np.concatenate([chunk[(low <= chunk) & (chunk <= high)] for chunk in chunks])
            if offset <= first and last < offset + len(kept):
                kept.sort()
                return offset, kept
            margin *= 4
