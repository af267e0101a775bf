"""In how many trees rows share a leaf with some others, found from lists of the others in each leaf."""

from typing import NamedTuple

import numpy as np

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from ..compiler.machine import prefetch
from ..ordered_set import OrderedSet

TREE_LANES = 8  # A table of leaves is by row and tree, and zeros pad its rows to a multiple of this.
LAST_ROW = 2**31 - 1


class LeafLists(NamedTuple):
    """The other rows in each leaf, in increasing order. Nodes are numbered through all the trees."""

    roots: Ints  # The number of each tree's root, and then the number of nodes.
    ends: Int32s  # For each node, where its list ends in its tree's row of `others`. It starts where the last ends.
    others: Int32s  # By tree.


class GroupingJob(NamedTuple):
    lists: LeafLists  # `ends` is all zeros, and `others` holds each row's leaf until it is sorted.
    leaves: Int32s  # Scratch, for each row.


@kernel
def list_rows_in_leaves(job: GroupingJob, start: int, stop: int) -> None:
    roots, leaves = job.lists.roots, job.leaves
    for member in range(start, stop):
        ends, others, place = job.lists.ends[roots[member] : roots[member + 1]], job.lists.others[member], 0
        for row in range(len(others)):
            leaves[row] = others[row]
            ends[uint64(others[row])] += 1
        for node in range(len(ends)):
            ends[node], place = place, place + ends[node]
        for row in range(len(others)):
            others[uint64(ends[uint64(leaves[row])])] = row
            ends[uint64(leaves[row])] += 1


class Pairs(NamedTuple):
    """The rows and the others."""

    leaves: Int32s
    other_leaves: Int32s
    lists: LeafLists

    @subroutine
    def find_spans(self, row: int, spans: Ints) -> int:
        """Write where the list of the row's leaf starts and ends, for each tree. Returns their total length."""
        (roots, ends, others), total = self.lists, 0
        for member in range(len(spans)):
            node = roots[member] + self.leaves[row, member]
            first, end = ends[node - 1] if node > roots[member] else 0, ends[node]
            spans[member, 0], spans[member, 1] = first, end
            prefetch(others, member * others.shape[1] + first)
            total += end - first
        return total

    @subroutine
    def compare(self, row: int, other: int) -> int:
        """The number of trees in which the two share a leaf."""
        width, n_equal = self.leaves.shape[1], simd.splat(np.int32(0), TREE_LANES)
        for member in range(0, width, TREE_LANES):
            own = simd.load(self.leaves, row * width + member, TREE_LANES)
            theirs = simd.load(self.other_leaves, other * width + member, TREE_LANES)
            n_equal += simd.where(own == theirs, np.int32(1), np.int32(0))
        return simd.total(n_equal) - (width - len(self.lists.others))


class ProximityJob(NamedTuple):
    pairs: Pairs
    # A sparse matrix. If the last two are empty, `starts[row + 1]` is given the size of each row instead.
    starts: Ints
    columns: Int32s
    shares: Floats
    # Scratch.
    spans: Ints
    counts: Int32s  # Zeros, for each other row.
    met: Int32s  # For each other row, and one more.
    ordered: OrderedSet

    @subroutine
    def count_shared(self, row: int) -> int:
        """Fill `counts`, and list the others that have any in `met`. Returns how many do."""
        others, n_met = self.pairs.lists.others, 0
        n_trees, n_others = others.shape
        if self.pairs.find_spans(row, self.spans) > n_others * (
            2 + n_trees // 32
        ):  # Comparing all is quicker.
            for other in range(n_others):
                self.met[uint64(n_met)], self.counts[other] = other, self.pairs.compare(row, other)
                n_met += self.counts[other] != 0
            return n_met
        for member in range(len(self.spans)):
            for place in range(self.spans[member, 0], self.spans[member, 1]):
                self.met[uint64(n_met)] = other = others[member, uint64(place)]
                n_met += self.counts[uint64(other)] == 0
                self.counts[uint64(other)] += 1
        return n_met

    @subroutine
    def write_in_order(self, n_met: int, place: int) -> None:
        for other in self.met[:n_met]:
            self.ordered.add(other)
        for i in range(self.ordered.pop_all()):
            self.columns[uint64(place + i)] = other = self.ordered.listed[uint64(i)]
            self.shares[uint64(place + i)] = self.counts[uint64(other)] / len(self.spans)


@kernel
def find_proximities(job: ProximityJob, start: int, stop: int) -> None:
    for row in range(start, stop):
        n_met = job.count_shared(row)
        if len(job.columns):
            job.write_in_order(n_met, job.starts[row])
        else:
            job.starts[row + 1] = n_met
        for other in job.met[:n_met]:
            job.counts[uint64(other)] = 0


@subroutine
def _rank(count: int, other: int) -> int:
    """Higher for a nearer row, and in a tie for an earlier one."""
    return int64(count) << 32 | LAST_ROW - other


def unpack_ranks(ranks: Ints) -> tuple[Ints, Ints]:
    """The counts and the other rows. A rank of 0 has a count of 0."""
    return ranks >> 32, LAST_ROW - (ranks & LAST_ROW)


@subroutine
def _replace_lowest(heap: Ints, rank: int) -> None:
    """Trusts that `rank` is higher than the lowest, which is the first."""
    place = 0
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        child += heap[uint64(min(child + 1, len(heap) - 1))] < heap[uint64(child)]
        if heap[uint64(child)] >= rank:
            break
        heap[uint64(place)], place = heap[uint64(child)], child
    heap[uint64(place)] = rank


class NeighboursJob(NamedTuple):
    pairs: Pairs
    are_same: bool  # Whether the others are the rows themselves. Each is then its own nearest.
    nearest: Ints  # Zeros, by row and neighbour. Each row becomes a heap of ranks.
    # Scratch.
    spans: Ints
    last_seen: Int32s  # For each other row, 1 more than the last row that it was compared with.

    @subroutine
    def search_leaf(self, row: int, others: Array, most_shared: int) -> None:
        """Trusts that no row that is still unseen shares more leaves than `most_shared`."""
        heap = self.nearest[row]
        for other in others:
            if _rank(most_shared, other) < heap[0]:
                return
            if self.last_seen[uint64(other)] != row + 1:
                self.last_seen[uint64(other)] = row + 1
                rank = _rank(self.pairs.compare(row, other), other)
                if rank > heap[0]:
                    _replace_lowest(heap, rank)


@kernel
def find_neighbours(job: NeighboursJob, start: int, stop: int) -> None:
    """Search a row's smaller leaves first. A row in none of k leaves is k short, which often rules out the rest."""
    spans = job.spans
    for row in range(start, stop):
        job.pairs.find_spans(row, spans)
        n_unsearched, smallest, largest = len(spans), 0, 3
        if job.are_same:
            job.last_seen[row] = row + 1
            _replace_lowest(job.nearest[row], _rank(len(spans) + 1, row))
        while n_unsearched and _rank(n_unsearched, 0) > job.nearest[row, 0]:
            for member in range(len(spans)):
                first, end = spans[member, 0], spans[member, 1]
                if smallest <= end - first <= largest:
                    job.search_leaf(row, job.pairs.lists.others[member][first:end], n_unsearched)
                    n_unsearched -= 1
            smallest, largest = largest + 1, 2 * largest + 1
