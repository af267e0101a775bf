"""Quantile regression forests (Meinshausen 2006): each tree shares one unit among the rows of a leaf."""

from typing import NamedTuple

import numpy as np

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from ..compiler.machine import prefetch, trailing_zeros

_ROUNDING = 2.0**-40  # A sum of shares that is this close to a level has reached it.


class LeafRows(NamedTuple):
    """The in-bag rows of each leaf. Nodes are numbered through all the trees."""

    roots: Ints  # For each tree, and one past the last.
    starts: Ints  # Node k has the entries from `starts[k]` to `starts[k + 1]`.
    rows: Int32s
    shares: Floats  # Of the leaf's weight.


class SettlingJob(NamedTuple):
    leaf_rows: LeafRows  # `starts` is all zeros.
    firsts: Ints  # Each tree's first entry.
    leaves: Ints  # One row a tree,
    weights: Floats  # and here too.


@kernel
def settle_rows(job: SettlingJob, start: int, stop: int) -> None:
    """Sort the rows that have any weight by leaf. Items are trees."""
    roots, _, rows, shares = job.leaf_rows
    for member in range(start, stop):
        ends = job.leaf_rows.starts[roots[member] + 1 : roots[member + 1] + 1]
        leaves, weights, place = job.leaves[member], job.weights[member], job.firsts[member]
        for row in range(len(leaves)):
            ends[uint64(leaves[row])] += weights[row] > 0
        for node in range(len(ends)):
            ends[node], place = place, place + ends[node]
        for row in range(len(leaves)):
            if weights[row] > 0:
                place = ends[uint64(leaves[row])]
                rows[uint64(place)], shares[uint64(place)] = row, weights[row]
                ends[uint64(leaves[row])] = place + 1
        place = job.firsts[member]
        for end in ends:
            total = 0.0
            for entry in range(place, end):
                total += shares[uint64(entry)]
            for entry in range(place, end):
                shares[uint64(entry)] /= total
            place = end


@kernel
def merge_ties(leaf_rows: LeafRows, first_alike: Int32s, places: Ints) -> None:
    """Make one entry of a leaf's rows with equal targets, so that its size is that of its distinct targets.

    `first_alike` is the first row with each row's targets. `places`, one for each row, is scratch of -1s.
    """
    _, starts, rows, shares = leaf_rows
    n_read = n_kept = 0
    for node in range(len(starts) - 1):
        for entry in range(n_read, starts[node + 1]):
            row = first_alike[rows[entry]]
            if places[row] >= starts[node]:
                shares[places[row]] = min(shares[places[row]] + shares[entry], 1.0)
            else:
                rows[n_kept], shares[n_kept], places[row] = row, shares[entry], n_kept
                n_kept += 1
        n_read = starts[node + 1]
        starts[node + 1] = n_kept


class WeightsByRank(NamedTuple):
    """Weight by rank of the target. Two levels of bits find the ranks that have any, in order, with no sort."""

    masses: Floats
    marks: Ints  # A bit for each rank,
    busy: Ints  # and a bit for each word of those.

    @subroutine
    def add(self, rank: int, mass: float) -> None:
        self.masses[uint64(rank)] += mass
        self.marks[uint64(rank >> 6)] |= int64(1) << (rank & 63)
        self.busy[uint64(rank >> 12)] |= int64(1) << (rank >> 6 & 63)

    @subroutine
    def drain(self, total: float, levels: Floats, ranks: Array) -> None:
        """Find the first rank that reaches each of the rising `levels`, and leave all at zero."""
        reached, level, rank = 0.0, 0, 0
        for top in range(len(self.busy)):
            words, self.busy[top] = self.busy[top], 0
            while words:
                word, words = 64 * top + trailing_zeros(words), words & words - 1
                marked, self.marks[uint64(word)] = self.marks[uint64(word)], 0
                while marked:
                    rank, marked = 64 * word + trailing_zeros(marked), marked & marked - 1
                    reached, self.masses[uint64(rank)] = reached + self.masses[uint64(rank)], 0.0
                    while level < len(levels) and reached >= levels[level] * total:
                        ranks[level], level = rank, level + 1
        for rest in range(level, len(levels)):
            ranks[rest] = rank


class QuantilesJob(NamedTuple):
    leaf_rows: LeafRows
    ranks: Int32s  # Of each training row's target.
    levels: Floats
    leaves: Ints  # One row a tree.
    masses: WeightsByRank
    spans: Ints  # Scratch, with a pair for each tree.
    found: Int32s  # By row and level, the rank of the quantile.


def lowered(levels: Floats) -> Floats:
    """The levels as `find_quantiles` takes them. Only the last rank reaches 1, however small its share."""
    return np.where(levels == 1, np.inf, levels * (1 - _ROUNDING))


@kernel
def find_quantiles(job: QuantilesJob, start: int, stop: int) -> None:
    """Items are rows."""
    roots, starts, rows, shares = job.leaf_rows
    for row in range(start, stop):
        for member in range(len(job.leaves)):  # A pass of its own, so that the waits for memory overlap.
            node = roots[member] + job.leaves[member, row]
            job.spans[member, 0], job.spans[member, 1] = starts[uint64(node)], starts[uint64(node + 1)]
            prefetch(rows, job.spans[member, 0])
            prefetch(shares, job.spans[member, 0])
        for member in range(len(job.leaves)):
            for entry in range(job.spans[member, 0], job.spans[member, 1]):
                job.masses.add(int64(job.ranks[uint64(rows[uint64(entry)])]), shares[uint64(entry)])
        job.masses.drain(1.0 * len(job.leaves), job.levels, job.found[row])
