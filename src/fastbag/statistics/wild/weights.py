"""The random weights of the wild bootstrap. A replicate's stream gives one to each unit in turn."""

import math
from collections.abc import Sequence

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array
from fastbag_kernels.statistics.wild import (
    REPLICATES_AT_ONCE,
    UNITS_AT_ONCE,
    ChoicesJob,
    StoredWeights,
    Weights,
    write_choices,
)

from ...parallel.launch import launch

_ROOT_FIVE = math.sqrt(5)
# The values of the weights, and the chance of a lower one than each.
DISTRIBUTIONS = {
    "rademacher": ([-1.0, 1.0], [0, 0.5]),
    "webb": ([math.copysign(math.sqrt(abs(k) / 2), k) for k in (-3, -2, -1, 1, 2, 3)], np.arange(6) / 6),
    "mammen": ([(1 - _ROOT_FIVE) / 2, (1 + _ROOT_FIVE) / 2], [0, (_ROOT_FIVE + 1) / (2 * _ROOT_FIVE)]),
}
STORED_A_SEGMENT = 256  # Units' weights that may be held at once, a byte each for every replicate.


def open_weights(distribution: str, seed: int) -> Weights:
    values, chances = map(np.array, DISTRIBUTIONS[distribution])
    return Weights(
        seed, values, np.ldexp(chances, 64).astype(np.uint64), scratch(4 * REPLICATES_AT_ONCE, np.uint64)
    )


class SharedWeights:
    """Those of a range of replicates, for segments that share a stream and each need a few of its weights.

    A stream cannot skip ahead, so one pass over it serves many segments. `units` has those of each segment.
    """

    def __init__(self, distribution: str, seed: int, units: Sequence[Array], start: int, stop: int) -> None:
        self.distribution, self.seed, self.units = distribution, seed, units
        self.start, self.n_items = start, -(-(stop - start) // REPLICATES_AT_ONCE)
        self.passes = np.cumsum(list(map(len, units))) // (STORED_A_SEGMENT * len(units))  # Of each segment.
        self.last_pass: int | None = None

    def take(self, segment: int, n_jobs: int | None) -> StoredWeights | None:
        """None if the segment draws its own."""
        if not len(self.units[segment]):
            return None
        if self.last_pass != self.passes[segment]:
            self._draw(int(self.passes[segment]), n_jobs)
        places = self.drawn.searchsorted(self.units[segment])
        choices = self.choices.take(np.pad(places, (0, UNITS_AT_ONCE)), axis=1).reshape(self.n_items, -1)
        return StoredWeights(np.array(DISTRIBUTIONS[self.distribution][0]), choices, self.start)

    def _draw(self, number: int, n_jobs: int | None) -> None:
        listed = [self.units[segment] for segment in np.flatnonzero(self.passes == number).tolist()]
        self.last_pass, self.drawn = number, np.unique(np.concatenate(listed)).astype(np.int64)
        self.choices = np.empty((self.n_items, len(self.drawn), REPLICATES_AT_ONCE), np.uint8)

        def make_job() -> ChoicesJob:
            weights = open_weights(self.distribution, self.seed)
            weights = weights._replace(values=np.arange(len(weights.values), dtype=float))
            return ChoicesJob(weights, self.start, self.drawn, self.choices.reshape(self.n_items, -1))

        launch(write_choices, make_job, self.n_items, 5.0 * (self.drawn[-1] + len(self.drawn)), n_jobs=n_jobs)
