"""Quantile regression forests (Meinshausen 2006): each tree shares one unit among the rows of a leaf."""

from typing import NamedTuple

import numpy as np

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints, int64, uint64
from ..compiler.machine import prefetch
from ..ordered_set import OrderedSet

_ROUNDING = 2.0**-40  # A sum of shares that is this close to a level has reached it.


class LeafRows(NamedTuple):
    """The in-bag rows of each leaf. Nodes are numbered through all the trees."""

    roots: Ints  # The number of each tree's root, and then the number of nodes.
    starts: Ints  # Node k has the entries from `starts[k]` to `starts[k + 1]`.
    rows: Int32s
    shares: Floats  # Each row's share of its leaf's weight.


class LeafRowsJob(NamedTuple):
    leaf_rows: LeafRows  # `starts` is all zeros.
    firsts: Ints  # Each tree's first entry.
    leaves: Ints  # For each tree and row, the leaf.
    weights: Floats  # For each tree and row, the count times the weight.


@kernel
def group_rows_by_leaf(job: LeafRowsJob, start: int, stop: int) -> None:
    """Sort the rows that have any weight by leaf, for the trees from `start` to `stop`."""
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
def merge_ties(leaf_rows: LeafRows, first_tied: Int32s, places: Ints) -> None:
    """Merge the entries of each leaf that have equal targets.

    `first_tied` gives, for each row, the first row with the same targets. `places` is scratch with an entry
    for each row, filled with -1.
    """
    _, starts, rows, shares = leaf_rows
    n_read = n_kept = 0
    for node in range(len(starts) - 1):
        for entry in range(n_read, starts[node + 1]):
            row = first_tied[rows[entry]]
            if places[row] >= starts[node]:
                shares[places[row]] = min(shares[places[row]] + shares[entry], 1.0)
            else:
                rows[n_kept], shares[n_kept], places[row] = row, shares[entry], n_kept
                n_kept += 1
        n_read = starts[node + 1]
        starts[node + 1] = n_kept


class WeightsByRank(NamedTuple):
    """The weight at each rank of the target."""

    weights: Floats
    in_use: OrderedSet

    @subroutine
    def add(self, rank: int, weight: float) -> None:
        self.weights[uint64(rank)] += weight
        self.in_use.add(rank)

    @subroutine
    def pop_quantiles(self, total: float, levels: Floats, ranks: Array) -> None:
        """Find the first rank that reaches each of the increasing `levels`, and reset the weights to zero."""
        reached, level, rank = 0.0, 0, -1
        for i in range(self.in_use.pop_all()):
            rank = int64(self.in_use.listed[uint64(i)])
            reached, self.weights[uint64(rank)] = reached + self.weights[uint64(rank)], 0.0
            while level < len(levels) and reached >= levels[level] * total:
                ranks[level], level = rank, level + 1
        for rest in range(level, len(levels)):
            ranks[rest] = rank


class QuantilesJob(NamedTuple):
    leaf_rows: LeafRows
    ranks: Int32s  # The rank of each training row's target.
    levels: Floats
    leaves: Ints  # For each tree and row, the leaf, or -1 if the tree is not to count.
    weights: WeightsByRank
    spans: Ints  # Scratch, with a pair for each tree.
    found: Int32s  # By row and level, the rank of the quantile.


def adjust_levels(levels: Floats) -> Floats:
    """The levels as `find_quantiles` takes them. Only the last rank reaches 1, however small its share."""
    return np.where(levels == 1, np.inf, levels * (1 - _ROUNDING))


@kernel
def find_quantiles(job: QuantilesJob, start: int, stop: int) -> None:
    """Fill `found` for the rows from `start` to `stop`. A row that no tree has a leaf for gets the rank -1."""
    roots, starts, rows, shares = job.leaf_rows
    spans = job.spans
    for row in range(start, stop):
        n_trees = 0
        for member in range(len(job.leaves)):  # A separate loop lets the waits for memory overlap.
            if job.leaves[member, row] >= 0:
                node, k = roots[member] + job.leaves[member, row], uint64(n_trees)
                first, end = starts[uint64(node)], starts[uint64(node + 1)]
                spans[k, 0], spans[k, 1], n_trees = first, end, n_trees + 1
                prefetch(rows, first)
                prefetch(shares, first)
        for tree in range(n_trees):
            for entry in range(spans[tree, 0], spans[tree, 1]):
                job.weights.add(int64(job.ranks[uint64(rows[uint64(entry)])]), shares[uint64(entry)])
        job.weights.pop_quantiles(1.0 * n_trees, job.levels, job.found[row])
