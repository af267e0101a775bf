"""A short list of categories for each split: the fewer of those that can reach it and go one way or the other.

Whole sets would take the categories times the splits. These take at most the categories times the depth for a
tree on one column, since each split divides the categories that earlier ones let through.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints
from ..trees.nodes import Tree, Trees, is_leaf, left_child
from .sides import goes_right

_NO_NODE = -1


class CategorySets(NamedTuple):
    n_categories: Int32s  # For each feature.
    categories: Ints  # Those of one feature after another, each in any order.
    ranges: Ints  # For each feature, where those that reach the current node start and stop.
    stack: Ints  # A node to visit or _NO_NODE, after giving a feature a range: node, feature, start and stop.

    @classmethod
    def allocate(cls, n_categories: Int32s, depth: int) -> "CategorySets":
        ends = n_categories.cumsum(dtype=np.int64)
        starts = ends - n_categories
        categories = np.arange(ends[-1]) - starts.repeat(n_categories)
        return cls(n_categories, categories, np.c_[starts, ends], np.empty((2 * depth + 1, 4), np.int64))

    @subroutine
    def push(self, top: int, position: int, feature: int, start: int, stop: int) -> int:
        step = self.stack[top]
        step[0], step[1], step[2], step[3] = position, feature, start, stop
        return top + 1

    @subroutine
    def divide(self, tree: Tree, position: int, start: int, stop: int) -> int:
        """Put the categories that go left first in their range. Returns where the others start."""
        n_categories, middle = self.n_categories[tree.nodes[position]["feature"]], start
        for i in range(start, stop):
            category = self.categories[i]
            self.categories[i], self.categories[middle] = self.categories[middle], category
            middle += not goes_right(tree, position, n_categories, 1.0 * category)
        return middle


@kernel
def list_sets(
    trees: Trees, member: int, sets: CategorySets, go_right: Array, places: Ints, out: Floats
) -> None:
    """Write each split's list from `out[places[node]]` on, and whether those `go_right`.

    Each of `places` moves on by the length of its list. If `out` is empty nothing is written to it, which lets the
    caller measure the lists first.
    """
    tree, top = trees.get(member), sets.push(0, 0, 0, sets.ranges[0, 0], sets.ranges[0, 1])
    while top:
        top -= 1
        position, feature = sets.stack[top, 0], sets.stack[top, 1]
        sets.ranges[feature, 0], sets.ranges[feature, 1] = sets.stack[top, 2], sets.stack[top, 3]
        if position == _NO_NODE or is_leaf(tree.nodes[position]):
            continue
        feature, left = tree.nodes[position]["feature"], left_child(tree.nodes[position])
        start, stop = sets.ranges[feature, 0], sets.ranges[feature, 1]
        middle = sets.divide(tree, position, start, stop)
        go_right[position] = stop - middle < middle - start
        for i in range(middle, stop) if go_right[position] else range(start, middle):
            if len(out):
                out[places[position]] = sets.categories[i]
            places[position] += 1
        top = sets.push(top, _NO_NODE, feature, start, stop)
        top = sets.push(top, left + 1, feature, middle, stop)
        top = sets.push(top, left, feature, start, middle)
