"""Fitting a range of members, which needs no other range, and gathering the ranges in order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.voting.accumulator import VoteAccumulator

from ..sampling.design import Design

REDRAW_STRIDE = 2**48  # Beyond the number of any member.
MOST_REDRAWS = 1000


class Members(Protocol):
    """Fitted members: a `FittedTrees` of trees, or a `FittedEstimators` of foreign learners."""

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


class Learner(Protocol):
    batch_size: int

    def fit(self, start: int, counts: Array, features: Ints | None = None) -> Members: ...


class MemberBatch(NamedTuple):
    members: Members
    out_of_bag: Array | None  # One row a member.


def draw_counts(design: Design, start: int, stop: int, n_jobs: int | None) -> Array:
    counts = np.empty((stop - start, design.n_rows), design.dtype)
    design.fill(counts, start, n_jobs)
    if design.given is None and (design.needed is not None or not design.keeps_size):
        # No tree can be fitted on Poisson counts that are all zero, or on rows that all have no weight.
        rows = slice(None) if design.needed is None else np.flatnonzero(design.needed)
        for bag in np.flatnonzero(~counts[:, rows].any(axis=1)).tolist():
            for attempt in range(1, MOST_REDRAWS):
                design.fill(counts[bag : bag + 1], start + bag + attempt * REDRAW_STRIDE, 1)
                if counts[bag, rows].any():
                    break
    return counts


def draw_features(columns: Design, start: int, stop: int) -> Ints:
    """The features of each member, in rising order, from a design whose rows are the columns of X."""
    counts = draw_counts(columns, start, stop, 1)
    return np.indices(counts.shape)[1].repeat(counts.ravel()).reshape(len(counts), -1)


@dataclass(frozen=True)
class Bagger:
    """Member b depends on b alone, so any process can fit any range."""

    learner: Learner
    design: Design
    columns: Design | None  # How features are drawn, if members do not get them all.
    is_out_of_bag_wanted: bool
    n_jobs: int | None

    @property
    def batch_size(self) -> int:
        return self.learner.batch_size

    def batches(self, start: int, stop: int) -> Iterator[MemberBatch]:
        for first in range(start, stop, self.batch_size):
            last = min(first + self.batch_size, stop)
            counts = draw_counts(self.design, first, last, self.n_jobs)
            features = None if self.columns is None else draw_features(self.columns, first, last)
            out_of_bag = self.design.out_of_bag(counts) if self.is_out_of_bag_wanted else None
            yield MemberBatch(self.learner.fit(first, counts, features), out_of_bag)
