"""Fitting a range of members, which needs no other range."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.voting.accumulator import VoteAccumulator

from ..foreign.learner import ForeignLearner
from ..inputs.training import Training
from ..sampling.design import Design
from ..trees.learner import TreeLearner
from ..trees.settings import TreeSettings
from .bags import draw_counts, draw_features


class Members(Protocol):
    """Fitted members: `FittedTrees`, or the `FittedEstimators` of another library."""

    @property
    def n_outputs(self) -> int: ...
    def __len__(self) -> int: ...
    def __getitem__(self, members: slice) -> Self: ...
    def joined(self, others: Sequence[Any]) -> Self: ...
    def leaves(self, table: Any, n_jobs: int | None) -> Ints: ...
    def member_outputs(self, table: Any, n_jobs: int | None) -> Floats: ...
    def sum_outputs(self, table: Any, hard: bool, n_jobs: int | None) -> Floats: ...
    def vote_out_of_bag(
        self, table: Any, hard: bool, out_of_bag: Array, accumulator: VoteAccumulator, n_jobs: int | None
    ) -> tuple[Floats, Floats]: ...


class MemberBatch(NamedTuple):
    members: Members
    out_of_bag: Array | None  # One row a member.


def make_member_learner(
    member: TreeSettings | Any, training: Training, seed: int, n_members: int, n_jobs: int | None
) -> TreeLearner | ForeignLearner:
    """`member` is a tree's settings, or another library's unfitted learner."""
    kind = TreeLearner if isinstance(member, TreeSettings) else ForeignLearner
    return kind(member, training, seed, n_members, n_jobs)


class MemberFitter:
    """Member b depends on b alone, so any process can fit any range."""

    def __init__(
        self,
        member: TreeSettings | Any,
        training: Training,
        design: Design,
        feature_design: Design | None,
        n_members: int,
        is_voting: bool,
        n_jobs: int | None,
    ) -> None:
        self.learner = make_member_learner(member, training, design.seed, n_members, n_jobs)
        self.design, self.feature_design, self.is_voting, self.n_jobs = (
            design,
            feature_design,
            is_voting,
            n_jobs,
        )
        self.batch_size = self.learner.batch_size

    def batches(self, start: int, stop: int) -> Iterator[MemberBatch]:
        for first in range(start, stop, self.batch_size):
            last = min(first + self.batch_size, stop)
            counts = draw_counts(self.design, first, last, self.n_jobs)
            features = draw_features(self.feature_design, first, last)
            out_of_bag = self.design.out_of_bag(counts, self.n_jobs) if self.is_voting else None
            yield MemberBatch(self.learner.fit(first, counts, features), out_of_bag)
