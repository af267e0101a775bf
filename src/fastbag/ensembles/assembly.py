"""An ensemble while it is being fitted: how many members it needs, and those that it has so far."""

import math
import warnings
from collections.abc import Iterator

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..sampling.design import Design
from .members import Batch, Members, draw_counts
from .out_of_bag import OutOfBag

# Where `n_estimators="auto"` looks at the curve. These are fixed, so that threads and batches have no say.
CHECKPOINTS = 50, 75, 100, 150, 200, 300, 400, 600, 800, 1200, 1600, 2400
FLAT = 0.01
REPLAYED_CELLS = 2**21


def is_flat(curve: Floats, n_rows: int, classifies: bool) -> bool:
    """Whether the second half of the curve moves by under 1%, or under a third of the error's sampling noise.

    It is judged by the means of three parts, since single rows make the curve jitter for ever.
    """
    means = [math.fsum(part) / len(part) for part in np.array_split(curve[len(curve) // 2 :], 3)]
    error = means[-1]
    if classifies:
        noise = max(math.sqrt(max(error * (1 - error), 0) / n_rows), 2 / n_rows)
    else:
        noise = error * math.sqrt(2 / n_rows)
    return bool(np.ptp(means) <= max(FLAT * error, noise / 3))


class Assembly:
    """Takes batches in the order of their replicates."""

    def __init__(self, out_of_bag: OutOfBag | None, keeps_members: bool, n_jobs: int | None) -> None:
        self.out_of_bag, self.keeps_members, self.n_jobs = out_of_bag, keeps_members, n_jobs
        self.parts: list[Members] = []
        self.size = 0

    def resume(self, members: Members, size: int, design: Design) -> None:
        """Start from an earlier fit's members. They vote now if they have not before."""
        self.parts, self.size = [members], size
        if self.out_of_bag is not None:
            step = max(REPLAYED_CELLS // design.n_rows, 1)
            for start in range(len(self.out_of_bag), size, step):
                counts = draw_counts(design, start, min(start + step, size), self.n_jobs)
                self.out_of_bag.add(members[start : start + step], design.out_of_bag(counts), self.n_jobs)

    def add(self, batch: Batch) -> None:
        if self.out_of_bag is not None and batch.out_of_bag is not None:
            self.out_of_bag.add(batch.members, batch.out_of_bag, self.n_jobs)
        if self.keeps_members:
            self.parts.append(batch.members)
        elif not self.parts:
            self.parts.append(batch.members[:0])
        self.size += len(batch.members)

    def ranges(self, n_members: int | None) -> Iterator[tuple[int, int]]:
        """What is still to fit. Without `n_members`, each range must be added before the next is asked for."""
        if n_members is not None:
            yield self.size, n_members
            return
        for stop in CHECKPOINTS:
            yield self.size, stop
            assert self.out_of_bag is not None
            training = self.out_of_bag.training
            if is_flat(self.out_of_bag.curve()[:stop], training.table.n_rows, training.classes is not None):
                return
        warnings.warn(
            f"The out-of-bag curve is not flat after {self.size} members, where n_estimators='auto' stops. "
            "To go on, give a larger n_estimators with warm_start=True.",
            stacklevel=3,
        )

    def members(self) -> Members:
        return self.parts[0].joined(self.parts[1:])
