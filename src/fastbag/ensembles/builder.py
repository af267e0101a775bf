"""An ensemble while it is being fitted: the members that it has so far, and those that it still needs."""

import itertools
import warnings
from collections.abc import Iterator

from fastbag_kernels.compiler.dtypes import Array

from ..sampling.design import Design
from .members import MemberBatch, Members, draw_counts
from .out_of_bag import OutOfBag
from .stopping import CHECKPOINTS, Stopping

REPLAYED_CELLS = 2**21


class EnsembleBuilder:
    """Takes batches in the order of their replicates."""

    def __init__(
        self, out_of_bag: OutOfBag | None, stopping: Stopping | None, keeps_members: bool, n_jobs: int | None
    ) -> None:
        self.out_of_bag, self.stopping = out_of_bag, stopping
        self.keeps_members, self.n_jobs = keeps_members, n_jobs
        self.parts: list[Members] = []
        self.size = 0

    def resume(self, members: Members, size: int, design: Design) -> None:
        """Start from an earlier fit's members. They vote now if they have not before."""
        self.parts, self.size = [members], size
        if self.out_of_bag is not None:
            step = max(REPLAYED_CELLS // design.n_rows, 1)
            for start in range(len(self.out_of_bag), size, step):
                counts = draw_counts(design, start, min(start + step, size), self.n_jobs)
                self._vote(members[start : start + step], design.out_of_bag(counts))

    def add(self, batch: MemberBatch) -> None:
        if batch.out_of_bag is not None:
            self._vote(batch.members, batch.out_of_bag)
        if self.keeps_members:
            self.parts.append(batch.members)
        elif not self.parts:
            self.parts.append(batch.members[:0])
        self.size += len(batch.members)

    def _vote(self, members: Members, is_left_out: Array) -> None:
        """With a pause wherever `stopping` takes the loss."""
        assert self.out_of_bag is not None
        n_before, sizes = len(self.out_of_bag), [] if self.stopping is None else self.stopping.sizes
        pauses = [size - n_before for size in sizes if 0 < size - n_before < len(members)]
        for start, stop in itertools.pairwise([0, *pauses, len(members)]):
            self.out_of_bag.add(members[start:stop], is_left_out[start:stop], self.n_jobs)
            if self.stopping is not None:
                self.stopping.observe()

    def ranges(self, n_members: int | None) -> Iterator[tuple[int, int]]:
        """What is still to fit. Without `n_members`, each range must be added before the next is asked for."""
        if n_members is not None:
            yield self.size, n_members
            return
        for stop in CHECKPOINTS:
            yield self.size, stop
            assert self.stopping is not None
            if self.stopping.is_flat(stop):
                return
        warnings.warn(
            f"The out-of-bag loss is not flat after {self.size} members, where n_estimators='auto' stops. "
            "To go on, give a larger n_estimators with warm_start=True.",
            stacklevel=3,
        )

    def members(self) -> Members:
        return self.parts[0].joined(self.parts[1:])
