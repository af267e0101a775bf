"""The tasks that send rows down trees. Each takes a range of blocks of rows.

Trees are the outer loop, so that each stays in cache while a range of blocks goes through it. For each tree and block,
a job lists the rows that it needs, and is then given their leaves.
"""

from typing import NamedTuple

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, uint64
from ..compiler.machine import local, trailing_zeros
from ..trees.nodes import MEAN, SECOND_CLASS, Trees
from ..trees.traversal.in_place import BLOCK, N_INTERLEAVED, Traversal, descend
from ..voting.accumulator import VoteAccumulator
from ..voting.votes import Totals, add_vote


@subroutine
def _list_all(n_rows: int, rows: Ints) -> int:
    for i in range(n_rows):
        rows[i] = i
    return n_rows


@subroutine
def _list_flagged(flags: Array, rows: Ints) -> int:
    n_rows = 0
    for first in range(0, len(flags) - 63, 64):
        mask = simd.bits(simd.load(flags, first, 64) != 0)
        while mask:
            rows[uint64(n_rows)] = first + trailing_zeros(mask)
            n_rows, mask = n_rows + 1, mask & mask - 1
    for row in range(len(flags) & -64, len(flags)):
        rows[uint64(n_rows)] = row
        n_rows += flags[uint64(row)] != 0
    return n_rows


class LeavesJob(NamedTuple):
    trees: Trees
    traversal: Traversal
    n_blocks: int  # How many blocks the traversal loads at once.
    leaves: Ints  # One row for each tree.

    @subroutine
    def list_rows(self, member: int, first: int, last: int, rows: Ints) -> int:
        return _list_all(last - first, rows)

    @subroutine
    def use_leaves(self, member: int, first: int, rows: Ints, n_rows: int, leaves: Ints) -> None:
        for i in range(n_rows):
            self.leaves[uint64(member), uint64(first + i)] = leaves[i]


class VotesJob(NamedTuple):
    trees: Trees
    traversal: Traversal
    n_blocks: int  # How many blocks the traversal loads at once.
    hard: bool
    totals: Totals
    member_step: int  # The rows of `totals` between one tree's and the next's. 0 adds all trees together.
    # For each row, 1 until no later votes could change its leading class. Empty if the totals must be complete.
    undecided: Array

    @subroutine
    def list_rows(self, member: int, first: int, last: int, rows: Ints) -> int:
        if len(self.undecided) and 2 * member > len(self.trees.entries):
            return _list_flagged(self.undecided[first:last], rows)
        return _list_all(last - first, rows)

    @subroutine
    def use_leaves(self, member: int, first: int, rows: Ints, n_rows: int, leaves: Ints) -> None:
        tree, place = self.trees.get(member), member * self.member_step + first
        if self.trees.leaf_kind == MEAN:  # Separate loops are faster, which matters for shallow trees.
            for i in range(n_rows):
                add_vote(tree, leaves[i], MEAN, False, self.totals, place + i)
        elif self.trees.leaf_kind == SECOND_CLASS and not self.hard:
            for i in range(n_rows):
                row = rows[i] if len(self.undecided) else i
                self.totals.add_both(place + row, tree.nodes[uint64(leaves[uint64(row)])]["value"])
        else:
            for i in range(n_rows):
                leaf = leaves[uint64(rows[i])]
                add_vote(tree, leaf, self.trees.leaf_kind, self.hard, self.totals, place + rows[i])
        if len(self.undecided):
            self._find_decided(member, first, rows, n_rows)

    @subroutine
    def _find_decided(self, member: int, first: int, rows: Ints, n_rows: int) -> None:
        """A vote changes a lead by at most 1, and another half is far more than all rounding."""
        n_members = len(self.trees.entries)
        n_past_half, interval = member - n_members // 2, 3 + self.totals.sums.shape[1] // 4
        if n_past_half >= 0 and n_past_half % interval == 0:
            n_to_vote = n_members - 1 - member
            for i in range(n_rows):
                row = first + rows[i]
                self.undecided[uint64(row)] = self.totals.lead(row) <= n_to_vote + 0.5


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
    def list_rows(self, member: int, first: int, last: int, rows: Ints) -> int:
        return _list_flagged(self.out_of_bag[member][first:last], rows)

    @subroutine
    def use_leaves(self, member: int, first: int, rows: Ints, n_rows: int, leaves: Ints) -> None:
        tree, accumulator, newly_covered = self.trees.get(member), self.accumulator, 0.0
        for i in range(n_rows):
            leaf = leaves[uint64(rows[i])]
            add_vote(tree, leaf, self.trees.leaf_kind, self.hard, accumulator, first + rows[i])
            newly_covered += accumulator.finish_vote(first + rows[i])
        last = min(first + BLOCK, len(accumulator.votes))
        self.losses[member, first // BLOCK] = accumulator.total_loss(first, last)
        self.newly_covered[member, first // BLOCK] = newly_covered


@kernel
def traverse_by_tree(job: LeavesJob | VotesJob | OutOfBagJob, start: int, stop: int) -> None:
    traversal, rows, leaves = job.traversal, local(BLOCK), local(BLOCK)
    for first_block in range(start, stop, job.n_blocks):
        end = min(min(first_block + job.n_blocks, stop) * BLOCK, traversal.table.n_rows)
        traversal.load_rows(first_block * BLOCK, end)
        for member in range(len(job.trees.entries)):
            tree = job.trees.get(member)
            traversal.load_tree(tree)
            for first in range(first_block * BLOCK, end, BLOCK):
                n_rows = job.list_rows(member, first, min(first + BLOCK, end), rows)
                traversal.find_leaves(tree, first, rows, n_rows, leaves)
                job.use_leaves(member, first, rows, n_rows, leaves)


@kernel
def traverse_by_row(job: LeavesJob | VotesJob, start: int, stop: int) -> None:
    """The same as `traverse_by_tree` for very few rows. It interleaves trees in place of rows."""
    members, rows, leaves = local(N_INTERLEAVED), local(N_INTERLEAVED), local(N_INTERLEAVED)
    n_members = len(job.trees.entries)
    for row in range(start * BLOCK, min(stop * BLOCK, job.traversal.table.n_rows)):
        for first in range(0, n_members, N_INTERLEAVED):
            for i in range(N_INTERLEAVED):
                members[i], rows[i] = min(first + i, n_members - 1), row
            descend(job.trees, members, job.traversal.table, rows, leaves)
            rows[0] = 0
            for i in range(min(N_INTERLEAVED, n_members - first)):
                job.use_leaves(first + i, row, rows, 1, leaves[i:])
