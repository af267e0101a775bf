"""Fits an ensemble: batches of members, in the order of their replicates, become a state."""

import itertools
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ..inputs.targets import is_first_positive
from ..inputs.training import Training, require_one_target
from ..parallel.executor import Executor
from ..sampling.design import Design
from .auto_shrinkage import AutoShrinkage
from .bags import design_features, require_out_of_bag
from .members import MemberBatch, MemberFitter, Members
from .out_of_bag import OutOfBag
from .record import Record, require_same_fit
from .settings import EnsembleSettings
from .state import EnsembleState
from .stopping import CHECKPOINTS, Stopping

REPLAYED_CELLS = 2**21
LARGEST_TARGET = 1e300


def fit_ensemble(
    settings: EnsembleSettings,
    training: Training,
    design: Design,
    record: Record,
    earlier: EnsembleState | None,
    executor: Executor,
    n_jobs: int | None,
    progress: bool | None,
) -> EnsembleState:
    """With `earlier`, a warm start."""
    require_safe_sums(training)
    if settings.hard:
        require_one_target(training.n_targets, "voting='hard'")
    n_members = settings.n_members if design.given is None else len(design.given)
    if earlier is not None:
        _require_continuation(earlier, training, design, record, n_members)
    builder = EnsembleBuilder(settings, training, design, n_members, earlier, n_jobs)
    feature_design, votes = (
        design_features(settings.feature_scheme, training, design.seed),
        builder.out_of_bag,
    )

    n_wanted = max((n_members or CHECKPOINTS[-1]) - builder.size, 1)
    member = settings.tree or settings.estimator
    make = partial(MemberFitter, member, training, design, feature_design, n_wanted, votes is not None)
    batches = executor.open(make, n_jobs, progress, "member")
    if settings.chooses_shrinkage:
        batches = AutoShrinkage(batches, settings, training, design, earlier, n_jobs)
        record = {**record, "shrinkage": batches.strength}
    for start, stop in builder.ranges():
        for batch in batches(start, stop):
            builder.add(batch)

    weights = None if training.weights is None else training.weights.copy()
    has_class_weight = getattr(settings.estimator, "class_weight", None) is not None
    return EnsembleState(
        schema=training.schema,
        classes=training.classes,
        members=builder.parts[0].joined(builder.parts[1:]),
        seed=design.seed,
        is_weighted=weights is not None or has_class_weight or design.is_fractional,
        n_members=builder.size,
        estimator=settings.estimator,
        design=design,
        feature_design=feature_design,
        sample_weight=weights,
        record={**record, "n_estimators": builder.size},
        out_of_bag=None if votes is None else votes.finish(settings.oob_score),
        origins=None if earlier is None else earlier.origins,
    )


def require_safe_sums(training: Training) -> None:
    if np.abs(training.targets).max() > LARGEST_TARGET:
        raise ValueError(f"y must be at most {LARGEST_TARGET:g} in size, or the members' sum could overflow")


def _require_continuation(
    earlier: EnsembleState, training: Training, design: Design, record: Record, n_members: int | None
) -> None:
    if n_members is not None and n_members < earlier.n_members:
        raise ValueError(
            f"n_estimators={n_members} must be at least the {earlier.n_members} already fitted, "
            "since warm_start=True only adds members"
        )
    if earlier.origins is not None and n_members != earlier.bags("warm_start").n_members:
        raise ValueError(
            "warm_start can add members only to those of one fit, in their order from the first, and this model "
            "was sliced or merged. Fit the new members with another seed, and pass both models to fastbag.merge"
        )
    require_same_fit(earlier.record, record, design)
    if training.schema != earlier.schema or training.n_outputs != earlier.members.n_outputs:
        raise ValueError(
            "warm_start adds members to the same fit, but the categories or classes have changed"
        )
    is_constrained = getattr(earlier.estimator, "monotonic_cst", None) is not None
    if is_constrained and is_first_positive(training.classes) != is_first_positive(earlier.classes):
        raise ValueError("warm_start adds members to the same fit, but the order of the classes has changed")


class EnsembleBuilder:
    """The members so far, their out-of-bag votes, and the ranges that are still to fit."""

    def __init__(
        self,
        settings: EnsembleSettings,
        training: Training,
        design: Design,
        n_members: int | None,
        earlier: EnsembleState | None,
        n_jobs: int | None,
    ) -> None:
        self.n_members, self.keeps_members, self.n_jobs = n_members, settings.keeps_members, n_jobs
        self.parts: list[Members] = [] if earlier is None else [earlier.members]
        self.size = 0 if earlier is None else earlier.n_members
        self.out_of_bag: OutOfBag | None = None
        self.stopping: Stopping | None = None
        reasons = {
            "oob_score": settings.oob_score is not False,
            "n_estimators='auto'": n_members is None,
            "keep_members=False": not settings.keeps_members,
        }
        if (reason := next(filter(reasons.get, reasons), None)) is None:
            return
        require_out_of_bag(design, reason)
        if n_members is None:
            self.stopping = Stopping(settings, training, design)
        # A loss without a curve was not taken as the earlier members voted, so they vote again if they can.
        starts_again = self.stopping is not None and self.keeps_members and not self.stopping.has_curve
        votes = None if earlier is None or starts_again else earlier.out_of_bag
        self.out_of_bag = OutOfBag(training, settings.hard, votes)
        if earlier is not None:
            bags, step = earlier.bags("warm_start"), max(REPLAYED_CELLS // design.n_rows, 1)
            for start in range(len(self.out_of_bag), self.size, step):
                stop = min(start + step, self.size)
                self._vote(earlier.members[start:stop], bags.out_of_bag(start, stop, n_jobs))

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
                self.stopping.observe(self.out_of_bag)

    def ranges(self) -> Iterator[tuple[int, int]]:
        """If the loss is to decide, each range must be added before the next is asked for."""
        if self.n_members is not None:
            yield self.size, self.n_members
            return
        assert self.stopping is not None
        assert self.out_of_bag is not None
        for stop in CHECKPOINTS:
            yield self.size, stop
            if self.stopping.is_flat(self.out_of_bag, stop):
                return
        warnings.warn(
            f"The out-of-bag loss is not flat after {self.size} members, where n_estimators='auto' stops. "
            "To go on, give a larger n_estimators with warm_start=True.",
            stacklevel=4,
        )
