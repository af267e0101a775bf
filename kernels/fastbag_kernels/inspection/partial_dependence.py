"""Sends every combination of a row and a point of a grid down a tree at once.

The combinations that reach a node are always a product of three lists: rows, points on the grid's first axis,
and points on its second. A split divides one of the lists and leaves the other two whole. So a row is tested
once at each node that it can reach, whatever the size of the grid, and each point once for all the rows.

For an average, neighbouring leaves that share their rows weigh them once, and those that share their points add to
them once. Otherwise each of many leaves would go through the whole of a long list that no split had divided.
"""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import scratch, subroutine
from ..compiler.dtypes import Floats, Int32s, Ints, int64, uint64
from ..compiler.machine import local
from ..trees.nodes import Tree, is_leaf, left_child
from ..trees.table import Table
from ..voting.votes import add_vote
from .sides import goes_right

ROWS, FIRST_AXIS, SECOND_AXIS = 0, 2, 4  # Where each list's start is among the bounds. Its stop is next.
N_BOUNDS = 6
UNWEIGHED = -1.0
_WORD = 64


class Grid(NamedTuple):
    """For one feature, the second axis has one point and its feature is -1."""

    features: tuple[int, int]
    shape: tuple[int, int]
    points: (
        Table  # A row for each point of the first axis and then of the second, in that axis's own columns.
    )
    n_categories: Int32s  # For every column that trees split on,
    owners: Int32s  # and the feature that it comes from.
    is_sorted: bool = False  # Whether every split sends left a first part of the points of the first axis.


class Sums(NamedTuple):
    """Where leaves add their votes: for each row, or if there are weights, once for all the rows."""

    sums: Floats  # By output, by row or by tree, and by point of the grid.
    weights: Floats
    first_output: int  # Those before it are left out.


@subroutine
def _add_to_points(sums: Floats, amount: float, lists: Ints, bounds: Ints, grid: Grid) -> None:
    n_first, low, high = grid.shape[0], bounds[FIRST_AXIS], bounds[FIRST_AXIS + 1]
    for j in range(bounds[SECOND_AXIS], bounds[SECOND_AXIS + 1]):
        start = (lists[uint64(j)] - n_first) * n_first
        if grid.is_sorted:  # The list is never reordered, and this loop runs in vectors.
            for i in range(low, high):
                sums[uint64(start + i)] += amount
        else:
            for i in range(low, high):
                sums[uint64(start + lists[uint64(i)])] += amount


class _RowVotes(NamedTuple):
    """Takes the place of `Totals`, to add a leaf's vote to all the combinations that reach it."""

    out: Sums
    grid: Grid
    lists: Ints
    bounds: Ints

    @subroutine
    def add(self, member: int, output: int, amount: float) -> None:
        if output < self.out.first_output:
            return
        sums = self.out.sums[output - self.out.first_output]
        for i in range(self.bounds[ROWS], self.bounds[ROWS + 1]):
            _add_to_points(sums[uint64(self.lists[uint64(i)])], amount, self.lists, self.bounds, self.grid)


class _WeightedVotes(NamedTuple):
    """Takes the place of `Totals`, to add a leaf's vote times the weight of its rows."""

    amounts: Floats
    weight: float

    @subroutine
    def add(self, member: int, output: int, amount: float) -> None:
        self.amounts[uint64(output)] += self.weight * amount


class GridWalk(NamedTuple):
    lists: Ints  # The points of both axes, and then the rows. Splits reorder each list in place.
    pending: Ints  # For each right child that is still to be visited, its bounds and then its position.
    amounts: Floats  # By output, the votes of the latest leaves, which their points have yet to be given.

    @classmethod
    def allocate(cls, grid: Grid, n_rows: int, depth: int, n_outputs: int) -> "GridWalk":
        pending = scratch((depth + 1) * (N_BOUNDS + 1), np.int64)
        lists = scratch(sum(grid.shape) + n_rows, np.int64)
        return cls(lists, pending.reshape(depth + 1, -1), scratch(n_outputs))

    @subroutine
    def _weigh_rows(self, weights: Floats, bounds: Ints) -> float:
        total = 0.0
        for i in range(bounds[ROWS], bounds[ROWS + 1]):
            total += weights[uint64(self.lists[uint64(i)])]
        return total

    @subroutine
    def _give_amounts(self, job: Any, member: int, bounds: Ints) -> None:
        for output in range(job.out.first_output, len(self.amounts)):
            if self.amounts[output]:
                sums = job.out.sums[output - job.out.first_output, member]
                _add_to_points(sums, self.amounts[output], self.lists, bounds, job.grid)
                self.amounts[output] = 0.0

    @subroutine
    def add_tree(self, job: Any, member: int, first_row: int, n_rows: int) -> None:
        """Add one tree's votes on some rows to `job.out`. The points of the first axis lie side by side there."""
        tree, grid, bounds = job.trees.get(member), job.grid, local(N_BOUNDS)
        n_points = grid.shape[0] + grid.shape[1]
        for point in range(n_points):
            self.lists[point] = point
        for i in range(n_rows):
            self.lists[uint64(n_points + i)] = first_row + i
        bounds[FIRST_AXIS], bounds[FIRST_AXIS + 1] = 0, grid.shape[0]
        bounds[SECOND_AXIS], bounds[SECOND_AXIS + 1] = grid.shape[0], n_points
        bounds[ROWS], bounds[ROWS + 1] = n_points, n_points + n_rows
        position, n_pending, weight = 0, 0, UNWEIGHED
        while True:
            node = tree.nodes[uint64(position)]
            if is_leaf(node):
                if len(job.out.weights):
                    weight = self._weigh_rows(job.out.weights, bounds) if weight == UNWEIGHED else weight
                    weighted = _WeightedVotes(self.amounts, weight)
                    add_vote(tree, position, job.trees.leaf_kind, job.hard, weighted, member)
                else:
                    by_row = _RowVotes(job.out, grid, self.lists, bounds)
                    add_vote(tree, position, job.trees.leaf_kind, job.hard, by_row, member)
                following = self.pending[uint64(max(n_pending - 1, 0))]
                if (
                    n_pending == 0
                    or _differ(bounds, following, FIRST_AXIS)
                    or _differ(bounds, following, SECOND_AXIS)
                ):
                    self._give_amounts(job, member, bounds)
                if n_pending == 0:
                    return
                weight = UNWEIGHED if _differ(bounds, following, ROWS) else weight
                for k in range(N_BOUNDS):
                    bounds[k] = following[k]
                position, n_pending = following[N_BOUNDS], n_pending - 1
                continue

            feature = int64(node["feature"])
            owner = grid.owners[uint64(feature)]
            divided = FIRST_AXIS * (owner == grid.features[0]) + SECOND_AXIS * (owner == grid.features[1])
            start, stop = bounds[uint64(divided)], bounds[uint64(divided + 1)]
            n_categories = grid.n_categories[uint64(feature)]
            if divided == ROWS:
                middle = _partition(self.lists, start, stop, job.table, tree, position, n_categories)
                weight = UNWEIGHED
            else:
                self._give_amounts(job, member, bounds)
                if grid.is_sorted and divided == FIRST_AXIS:
                    middle = _bisect(start, stop, grid.points, tree, position, n_categories)
                else:
                    middle = _partition(self.lists, start, stop, grid.points, tree, position, n_categories)
            right = self.pending[uint64(n_pending)]
            for k in range(N_BOUNDS):
                right[k] = bounds[k]
            right[uint64(divided)], right[N_BOUNDS] = middle, left_child(node) + 1
            n_pending += (start < middle) & (middle < stop)
            bounds[uint64(divided + 1)] = middle if start < middle else stop
            position = left_child(node) + (start == middle)


@subroutine
def _differ(bounds: Ints, others: Ints, which: int) -> bool:
    """Whether they have different parts of one list."""
    return (bounds[which] != others[which]) | (bounds[which + 1] != others[which + 1])


@subroutine
def _bisect(start: int, stop: int, points: Table, tree: Tree, position: int, n_categories: int) -> int:
    """The first of some sorted points that goes right."""
    while start < stop:
        middle = (start + stop) // 2
        if goes_right(tree, position, n_categories, points.at(middle, 0)):
            stop = middle
        else:
            start = middle + 1
    return start


@subroutine
def _partition(
    items: Ints, start: int, stop: int, table: Any, tree: Tree, position: int, n_categories: int
) -> int:
    """Put first the items, which are rows of `table`, that go left. Returns where the others start."""
    feature, middle = int64(tree.nodes[uint64(position)]["feature"]), start
    while start < stop:
        size, lefts = min(stop - start, _WORD), 0
        for i in range(size):
            x = table.at(items[uint64(start + i)], feature)
            lefts |= int64(not goes_right(tree, position, n_categories, x)) << i
        for i in range(start, start + size):
            items[uint64(i)], items[uint64(middle)] = items[uint64(middle)], items[uint64(i)]
            middle, lefts = middle + (lefts & 1), lefts >> 1
        start += size
    return middle
