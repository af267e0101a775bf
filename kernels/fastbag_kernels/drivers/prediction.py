"""Tasks that send rows down trees. Their items are blocks of rows.

Trees are the outer loop, so that each stays in cache while a range of blocks goes through it.
"""

from typing import Any, NamedTuple

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, uint64
from ..compiler.machine import local, trailing_zeros
from ..trees.nodes import MEAN, Trees
from ..trees.traversal import ABREAST, BLOCK, Traversal, descend
from ..voting.accumulator import VoteAccumulator
from ..voting.votes import Totals, cast

_ROOM_FOR_BLOCK = BLOCK + ABREAST


class LeavesJob(NamedTuple):
    trees: Trees
    traversal: Traversal
    n_blocks: int  # That the walker takes at once.
    leaves: Ints  # One row a tree.

    @subroutine
    def arrive(self, member: int, first: int, n_rows: int, leaves: Ints) -> None:
        for i in range(n_rows):
            self.leaves[uint64(member), uint64(first + i)] = leaves[i]


class VotesJob(NamedTuple):
    trees: Trees
    traversal: Traversal
    n_blocks: int  # That the walker takes at once.
    hard: bool
    totals: Totals
    member_step: int  # Rows of totals from one tree's to the next: 0 adds all trees together.

    @subroutine
    def arrive(self, member: int, first: int, n_rows: int, leaves: Ints) -> None:
        tree, place = self.trees.get(member), member * self.member_step + first
        if self.trees.leaf_kind == MEAN:  # A loop of its own, for shallow trees.
            for i in range(n_rows):
                cast(tree, leaves[i], MEAN, False, self.totals, place + i)
        else:
            for i in range(n_rows):
                cast(tree, leaves[i], self.trees.leaf_kind, self.hard, self.totals, place + i)


class OutOfBagJob(NamedTuple):
    trees: Trees
    traversal: Traversal
    n_blocks: int  # That the walker takes at once.
    hard: bool
    out_of_bag: Array  # One row of bytes a tree.
    accumulator: VoteAccumulator
    losses: Floats  # By tree and block: the loss after the tree's votes,
    newly_covered: Floats  # and the weight of the rows that had none before.


@subroutine
def _enter_blocks(job: Any, first_block: int, stop: int) -> int:
    """Give the walker its next range of rows. Returns where that ends."""
    end = min(min(first_block + job.n_blocks, stop) * BLOCK, job.traversal.table.n_rows)
    job.traversal.enter_rows(first_block * BLOCK, end)
    return end


@kernel
def visit_by_tree(job: Any, start: int, stop: int) -> None:
    """Tell a `LeavesJob` or `VotesJob` where each row arrives."""
    leaves = local(BLOCK)
    for first_block in range(start, stop, job.n_blocks):
        end = _enter_blocks(job, first_block, stop)
        for member in range(len(job.trees.entries)):
            tree = job.trees.get(member)
            job.traversal.enter_tree(tree)
            for first in range(first_block * BLOCK, end, BLOCK):
                n_rows = min(BLOCK, end - first)
                job.traversal.find(tree, first, None, n_rows, leaves)
                job.arrive(member, first, n_rows, leaves)


@kernel
def visit_by_row(job: Any, start: int, stop: int) -> None:
    """The same for rows too few to go abreast, so that trees do."""
    members, rows, leaves = local(ABREAST), local(ABREAST), local(ABREAST)
    n_members = len(job.trees.entries)
    for row in range(start * BLOCK, min(stop * BLOCK, job.traversal.table.n_rows)):
        for first in range(0, n_members, ABREAST):
            for i in range(ABREAST):
                members[i], rows[i] = min(first + i, n_members - 1), row
            descend(job.trees, members, job.traversal.table, rows, leaves)
            for i in range(min(ABREAST, n_members - first)):
                job.arrive(first + i, row, 1, leaves[i:])


@subroutine
def _list_rows(flags: Array, rows: Ints) -> int:
    """List the rows whose flag is set, and pad the list with zeros."""
    n_rows = 0
    for first in range(0, len(flags) - 63, 64):
        marked = simd.bits(simd.load(flags, first, 64) != 0)
        while marked:
            rows[uint64(n_rows)] = first + trailing_zeros(marked)
            n_rows, marked = n_rows + 1, marked & marked - 1
    for row in range(len(flags) & -64, len(flags)):
        rows[uint64(n_rows)] = row
        n_rows += flags[uint64(row)] != 0
    simd.store(rows, n_rows, simd.splat(0, ABREAST))
    return n_rows


@subroutine
def _vote_on_block(job: OutOfBagJob, member: int, first: int, last: int) -> None:
    tree, rows, leaves = job.trees.get(member), local(_ROOM_FOR_BLOCK), local(BLOCK)
    n_rows, newly_covered = _list_rows(job.out_of_bag[member][first:last], rows), 0.0
    job.traversal.find(tree, first, rows, n_rows, leaves)
    for i in range(n_rows):
        cast(tree, leaves[i], job.trees.leaf_kind, job.hard, job.accumulator, first + rows[i])
        newly_covered += job.accumulator.close_vote(first + rows[i])
    job.losses[member, first // BLOCK] = job.accumulator.total_loss(first, last)
    job.newly_covered[member, first // BLOCK] = newly_covered


@kernel
def add_votes_out_of_bag(job: OutOfBagJob, start: int, stop: int) -> None:
    for first_block in range(start, stop, job.n_blocks):
        end = _enter_blocks(job, first_block, stop)
        for member in range(len(job.trees.entries)):
            job.traversal.enter_tree(job.trees.get(member))
            for first in range(first_block * BLOCK, end, BLOCK):
                _vote_on_block(job, member, first, min(first + BLOCK, end))
