"""`shrinkage="auto"`: the first members choose the strength for all."""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np

from ..inputs.training import Training
from ..sampling.design import Design
from ..trees.fitted import FittedTrees
from ..trees.shrinkage import shrink
from .bags import require_out_of_bag
from .judging import Judge
from .members import MemberBatch
from .settings import EnsembleSettings
from .state import EnsembleState
from .trials import try_shrinkage

# They are grown even for a smaller ensemble, so that a warm start or a slice equals one fit of that size.
N_CHOOSING = 20


class AutoShrinkage:
    """Takes the place of `batches`, a function that gives the batches of a range of members, and shrinks those."""

    def __init__(
        self,
        batches: Callable[[int, int], Iterator[MemberBatch]],
        settings: EnsembleSettings,
        training: Training,
        design: Design,
        earlier: EnsembleState | None,
        n_jobs: int | None,
    ) -> None:
        self.batches, self.n_jobs = batches, n_jobs
        self.first: MemberBatch | None = None
        if earlier is not None:
            self.strength: float = earlier.record["shrinkage"]
            return
        require_out_of_bag(design, "shrinkage='auto'")
        judge = Judge.of_ensemble(settings.loss, "predict", training, settings.estimator, design)
        n_choosing = N_CHOOSING if design.given is None else min(len(design.given), N_CHOOSING)
        members, out_of_bag = zip(*batches(0, n_choosing), strict=True)
        forest = cast(FittedTrees, members[0].joined(members[1:]))
        self.first = MemberBatch(forest, None if out_of_bag[0] is None else np.concatenate(out_of_bag))
        metric = None if settings.loss is None else judge.metric
        self.strength = try_shrinkage(forest, design, judge, n_jobs, metric=metric).strength

    def __call__(self, start: int, stop: int) -> Iterator[MemberBatch]:
        for members, out_of_bag in self._unshrunk(start, stop):
            yield MemberBatch(shrink(cast(FittedTrees, members), self.strength, self.n_jobs), out_of_bag)

    def _unshrunk(self, start: int, stop: int) -> Iterator[MemberBatch]:
        if self.first is not None:  # The first range starts at 0, and any later one is beyond these.
            (members, out_of_bag), self.first = self.first, None
            yield MemberBatch(members[:stop], None if out_of_bag is None else out_of_bag[:stop])
            start = min(len(members), stop)
        yield from self.batches(start, stop)
