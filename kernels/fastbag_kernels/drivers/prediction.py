"""The tasks that send rows down trees. Each takes a range of blocks of rows.

Trees are the outer loop, so that each stays in cache while a range of blocks goes through it.
"""

from typing import Any, NamedTuple

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, uint64
from ..compiler.machine import local, trailing_zeros
from ..trees.nodes import MEAN, SECOND_CLASS, Trees
from ..trees.traversal import BLOCK, N_INTERLEAVED, Traversal, descend
from ..voting.accumulator import VoteAccumulator
from ..voting.votes import Totals, add_shares, add_vote

_PADDED_BLOCK = BLOCK + N_INTERLEAVED


class LeavesJob(NamedTuple):
    trees: Trees
    traversal: Traversal
    n_blocks: int  # How many blocks the traversal loads at once.
    leaves: Ints  # One row for each tree.

    @subroutine
    def use_leaves(self, member: int, first: int, n_rows: int, leaves: Ints) -> None:
        for i in range(n_rows):
            self.leaves[uint64(member), uint64(first + i)] = leaves[i]


class VotesJob(NamedTuple):
    trees: Trees
    traversal: Traversal
    n_blocks: int  # How many blocks the traversal loads at once.
    hard: bool
    totals: Totals
    member_step: int  # The rows of `totals` between one tree's and the next's. 0 adds all trees together.

    @subroutine
    def use_leaves(self, member: int, first: int, n_rows: int, leaves: Ints) -> None:
        tree, place = self.trees.get(member), member * self.member_step + first
        if self.trees.leaf_kind == MEAN:  # A separate loop is faster, which matters for shallow trees.
            for i in range(n_rows):
                add_vote(tree, leaves[i], MEAN, False, self.totals, place + i)
        elif self.trees.leaf_kind == SECOND_CLASS and not self.hard:
            for i in range(n_rows):
                add_shares(tree, leaves[i], self.totals, place + i)
        else:
            for i in range(n_rows):
                add_vote(tree, leaves[i], self.trees.leaf_kind, self.hard, self.totals, place + i)


class OutOfBagJob(NamedTuple):
    trees: Trees
    traversal: Traversal
    n_blocks: int  # How many blocks the traversal loads at once.
    hard: bool
    out_of_bag: Array  # For each tree and row, a byte that is not zero if the row is out of bag.
    accumulator: VoteAccumulator
    losses: Floats  # For each tree and block, the loss after the tree's votes.
    newly_covered: Floats  # For each tree and block, the weight of the rows that had no vote before.


@subroutine
def _load_blocks(job: Any, first_block: int, stop: int) -> int:
    """Load the next range of rows into the traversal. Returns where that range ends."""
    end = min(min(first_block + job.n_blocks, stop) * BLOCK, job.traversal.table.n_rows)
    job.traversal.load_rows(first_block * BLOCK, end)
    return end


@kernel
def traverse_by_tree(job: Any, start: int, stop: int) -> None:
    """Pass the leaf of each row in each tree to a `LeavesJob` or a `VotesJob`."""
    leaves = local(BLOCK)
    for first_block in range(start, stop, job.n_blocks):
        end = _load_blocks(job, first_block, stop)
        for member in range(len(job.trees.entries)):
            tree = job.trees.get(member)
            job.traversal.load_tree(tree)
            for first in range(first_block * BLOCK, end, BLOCK):
                n_rows = min(BLOCK, end - first)
                job.traversal.find_leaves(tree, first, None, n_rows, leaves)
                job.use_leaves(member, first, n_rows, leaves)


@kernel
def traverse_by_row(job: Any, start: int, stop: int) -> None:
    """The same as `traverse_by_tree` for very few rows. It interleaves trees in place of rows."""
    members, rows, leaves = local(N_INTERLEAVED), local(N_INTERLEAVED), local(N_INTERLEAVED)
    n_members = len(job.trees.entries)
    for row in range(start * BLOCK, min(stop * BLOCK, job.traversal.table.n_rows)):
        for first in range(0, n_members, N_INTERLEAVED):
            for i in range(N_INTERLEAVED):
                members[i], rows[i] = min(first + i, n_members - 1), row
            descend(job.trees, members, job.traversal.table, rows, leaves)
            for i in range(min(N_INTERLEAVED, n_members - first)):
                job.use_leaves(first + i, row, 1, leaves[i:])


@subroutine
def _list_rows(flags: Array, rows: Ints) -> int:
    """List the rows whose flag is set, and pad the list with zeros."""
    n_rows = 0
    for first in range(0, len(flags) - 63, 64):
        mask = simd.bits(simd.load(flags, first, 64) != 0)
        while mask:
            rows[uint64(n_rows)] = first + trailing_zeros(mask)
            n_rows, mask = n_rows + 1, mask & mask - 1
    for row in range(len(flags) & -64, len(flags)):
        rows[uint64(n_rows)] = row
        n_rows += flags[uint64(row)] != 0
    simd.store(rows, n_rows, simd.splat(0, N_INTERLEAVED))
    return n_rows


@subroutine
def _vote_on_block(job: OutOfBagJob, member: int, first: int, last: int) -> None:
    tree, rows, leaves = job.trees.get(member), local(_PADDED_BLOCK), local(BLOCK)
    n_rows, newly_covered = _list_rows(job.out_of_bag[member][first:last], rows), 0.0
    job.traversal.find_leaves(tree, first, rows, n_rows, leaves)
    for i in range(n_rows):
        add_vote(tree, leaves[i], job.trees.leaf_kind, job.hard, job.accumulator, first + rows[i])
        newly_covered += job.accumulator.finish_vote(first + rows[i])
    job.losses[member, first // BLOCK] = job.accumulator.total_loss(first, last)
    job.newly_covered[member, first // BLOCK] = newly_covered


@kernel
def add_votes_out_of_bag(job: OutOfBagJob, start: int, stop: int) -> None:
    for first_block in range(start, stop, job.n_blocks):
        end = _load_blocks(job, first_block, stop)
        for member in range(len(job.trees.entries)):
            job.traversal.load_tree(job.trees.get(member))
            for first in range(first_block * BLOCK, end, BLOCK):
                _vote_on_block(job, member, first, min(first + BLOCK, end))
