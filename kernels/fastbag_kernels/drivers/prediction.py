"""Tasks that send rows down trees. Their items are blocks of rows.

Trees are the outer loop, so that each stays in cache while a range of blocks goes through it.
"""

from typing import Any, NamedTuple

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, uint64
from ..compiler.machine import local, prefetch, trailing_zeros
from ..sparse.traversal import descend_in_bands
from ..trees.nodes import Trees
from ..trees.table import Table
from ..trees.traversal import ABREAST, descend
from ..voting.ballots import Totals, cast
from ..voting.tally import Tally

BLOCK = 256
_ROOM_FOR_BLOCK = BLOCK + ABREAST


class LeavesJob(NamedTuple):
    trees: Trees
    table: Table
    leaves: Ints  # One row a tree.

    @subroutine
    def arrive(self, member: int, row: int, leaf: int) -> None:
        self.leaves[uint64(member), uint64(row)] = leaf


class VotesJob(NamedTuple):
    trees: Trees
    table: Table
    hard: bool
    totals: Totals
    member_step: int  # Rows of totals from one tree's to the next: 0 adds all trees together.

    @subroutine
    def arrive(self, member: int, row: int, leaf: int) -> None:
        place = member * self.member_step + row
        cast(self.trees.get(member), leaf, self.trees.leaf_kind, self.hard, self.totals, place)


class OutOfBagJob(NamedTuple):
    trees: Trees
    table: Table
    hard: bool
    out_of_bag: Array  # One row of bytes a tree.
    tally: Tally
    losses: Floats  # By tree and block: the loss after the tree's votes,
    newly_covered: Floats  # and the weight of the rows that had none before.


@subroutine
def _walk(trees: Trees, member: int, table: Table, rows: Ints, n_rows: int, leaves: Ints) -> None:
    """Find the leaves of the first `n_rows` of `rows` in one tree."""
    if descend_in_bands(table.bands, trees.get(member), table, rows, n_rows, leaves):
        return
    members = local(ABREAST)
    for i in range(ABREAST):
        members[i], rows[n_rows + i] = member, 0
    for first in range(0, n_rows, ABREAST):
        descend(trees, members, table, rows[first:], leaves[first:])


@kernel
def visit_leaves(job: Any, start: int, stop: int) -> None:
    """Tell a `LeavesJob` or `VotesJob` where each row arrives, tree by tree."""
    rows, leaves = local(_ROOM_FOR_BLOCK), local(_ROOM_FOR_BLOCK)
    n_members, end = len(job.trees.entries), min(stop * BLOCK, job.table.n_rows)
    if job.table.n_rows < ABREAST:  # Too few rows, so trees go abreast instead.
        members = local(ABREAST)
        for row in range(start * BLOCK, end):
            for first in range(0, n_members, ABREAST):
                for i in range(ABREAST):
                    members[i], rows[i] = min(first + i, n_members - 1), row
                descend(job.trees, members, job.table, rows, leaves)
                for i in range(min(ABREAST, n_members - first)):
                    job.arrive(first + i, row, leaves[i])
        return
    for member in range(n_members):
        nodes = job.trees.get(member).nodes
        if len(nodes) < 16 * (end - start * BLOCK):  # The rows will reach most lines, so stream them in.
            for position in range(0, len(nodes), 4):
                prefetch(nodes, position)
        for first in range(start * BLOCK, end, BLOCK):
            n_rows = min(BLOCK, end - first)
            for i in range(n_rows):
                rows[i] = first + i
            _walk(job.trees, member, job.table, rows, n_rows, leaves)
            for i in range(n_rows):
                job.arrive(member, first + i, leaves[i])


@subroutine
def _list_rows(flags: Array, first: int, last: int, rows: Ints) -> int:
    """List the rows from `first` to `last` whose flag is set."""
    n_rows = 0
    while first + 64 <= last:
        marked = simd.bits(simd.load(flags, first, 64) != 0)
        while marked:
            rows[uint64(n_rows)] = first + trailing_zeros(marked)
            n_rows, marked = n_rows + 1, marked & marked - 1
        first += 64
    for row in range(first, last):
        rows[uint64(n_rows)] = row
        n_rows += flags[uint64(row)] != 0
    return n_rows


@kernel
def add_votes_out_of_bag(job: OutOfBagJob, start: int, stop: int) -> None:
    rows, leaves = local(_ROOM_FOR_BLOCK), local(_ROOM_FOR_BLOCK)
    for member in range(len(job.trees.entries)):
        tree = job.trees.get(member)
        for block in range(start, stop):
            first, last = block * BLOCK, min((block + 1) * BLOCK, job.table.n_rows)
            n_rows, newly_covered = _list_rows(job.out_of_bag[member], first, last, rows), 0.0
            _walk(job.trees, member, job.table, rows, n_rows, leaves)
            for i in range(n_rows):
                cast(tree, leaves[i], job.trees.leaf_kind, job.hard, job.tally, rows[i])
                newly_covered += job.tally.close_vote(rows[i])
            job.losses[member, block] = job.tally.total_loss(first, last)
            job.newly_covered[member, block] = newly_covered
