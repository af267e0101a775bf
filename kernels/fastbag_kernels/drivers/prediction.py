"""Tasks that send rows down trees. Their items are blocks of `traversal.BLOCK` rows.

Trees are the outer loop, so that each stays in cache while a range of blocks goes through it.
"""

from typing import NamedTuple

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Ints, uint64
from ..trees.nodes import Tree, Trees
from ..trees.table import Table
from ..trees.traversal import BLOCK, Walker
from ..voting.ballots import Totals, cast
from ..voting.tally import Tally


class LeavesJob(NamedTuple):
    trees: Trees
    table: Table
    walker: Walker
    leaves: Ints  # One row a tree.


class VotesJob(NamedTuple):
    trees: Trees
    table: Table
    walker: Walker
    hard: bool
    totals: Totals
    member_step: int  # Rows of totals from one tree's to the next: 0 adds all trees together.


class OutOfBagJob(NamedTuple):
    trees: Trees
    table: Table
    walker: Walker
    hard: bool
    out_of_bag: Array  # One row a tree.
    tally: Tally
    losses: Floats  # By tree and block: the loss after the tree's votes,
    newly_covered: Floats  # and the weight of the rows that had none before.


@subroutine
def _walk_block(walker: Walker, tree: Tree, table: Table, block: int) -> int:
    n_rows = min(BLOCK, table.n_rows - block * BLOCK)
    for i in range(n_rows):
        walker.rows[i] = block * BLOCK + i
    walker.walk(tree, table, n_rows)
    return n_rows


@kernel
def find_leaves(job: LeavesJob, start: int, stop: int) -> None:
    for member in range(len(job.trees.entries)):
        for block in range(start, stop):
            for i in range(_walk_block(job.walker, job.trees.get(member), job.table, block)):
                job.leaves[member, uint64(block * BLOCK + i)] = job.walker.leaves[i]


@kernel
def add_votes(job: VotesJob, start: int, stop: int) -> None:
    for member in range(len(job.trees.entries)):
        tree = job.trees.get(member)
        for block in range(start, stop):
            first = member * job.member_step + block * BLOCK
            for i in range(_walk_block(job.walker, tree, job.table, block)):
                cast(tree, job.walker.leaves[i], job.trees.leaf_kind, job.hard, job.totals, first + i)


@kernel
def add_votes_out_of_bag(job: OutOfBagJob, start: int, stop: int) -> None:
    walker = job.walker
    for member in range(len(job.trees.entries)):
        tree, out_of_bag = job.trees.get(member), job.out_of_bag[member]
        for block in range(start, stop):
            first, last = block * BLOCK, min((block + 1) * BLOCK, job.table.n_rows)
            n_rows, newly_covered = 0, 0.0
            for row in range(first, last):
                walker.rows[uint64(n_rows)] = row
                n_rows += out_of_bag[uint64(row)]
            walker.walk(tree, job.table, n_rows)
            for i in range(n_rows):
                cast(tree, walker.leaves[i], job.trees.leaf_kind, job.hard, job.tally, walker.rows[i])
                newly_covered += job.tally.close_vote(walker.rows[i])
            job.losses[member, block] = job.tally.total_loss(first, last)
            job.newly_covered[member, block] = newly_covered
