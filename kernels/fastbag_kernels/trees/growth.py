"""Grows one tree, depth first, for any criterion."""

from typing import NamedTuple

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from ..sampling.streams import GOLDEN, Word, mix
from .bag import Bag, Sample
from .codes import NO_TWIN, Columns
from .criteria import Criterion, Summary
from .lanes import NO_GAIN
from .nodes import Tree, write_leaf
from .search.choice import Rules, Search
from .sorting import LOW_HALF
from .table import Table

_LEFT, _RIGHT, _UNSEEN = range(3)
_OVER_HALF = 0.5 + 2.0**-40  # By more than rounding.


class Grower(NamedTuple):
    """One thread's scratch for growing trees."""

    criterion: Criterion
    bag: Bag
    search: Search
    pending: Ints  # Right children that wait for their turn.

    @classmethod
    def allocate(cls, criterion: Criterion, capacity: int, n_features: int) -> "Grower":
        pending = np.empty((capacity, 5), np.int64)
        return cls(criterion, Bag.allocate(capacity), Search.allocate(capacity, n_features), pending)

    @subroutine
    def grow(
        self, columns: Columns, sample: Sample, rules: Rules, key: Word, tree: Tree
    ) -> tuple[int, int, int]:
        """Fill `tree`. Returns its numbers of nodes and shares, and its depth.

        An empty bag gives no nodes. Splits hold the rows next to their cut until `set_thresholds`.
        """
        criterion, bag = self.criterion, self.bag
        start, stop = bag.fill(sample)
        if start == stop:
            return 0, 0, 0
        self.search.draw.reset()
        depth, position, n_nodes, n_shares, n_pending, deepest = 0, 0, 1, 0, 0, 0
        undecided, weight_to_beat = 0, np.inf
        while True:
            node = criterion.summarise(bag, start, stop)
            # A split that saw no missing value sends them to its heavier child. Its left one comes next.
            tree.nodes[uint64(undecided)]["child"] += node.weight > weight_to_beat
            weight_to_beat = np.inf
            if not node.is_pure and depth < rules.max_depth and self._is_large_enough(node, sample, rules):
                split = self.search.best_split(criterion, node, bag, columns, sample, rules, key)
                if split.gain > NO_GAIN:
                    column = self.search.draw.column(split.lane)
                    feature = columns.features[uint64(column)]
                    columns.codes.read(bag.rows[uint64(start) :], stop - start, column, bag.codes)
                    side = self._side_of_missing(node, columns, feature, split.cut)
                    if side == _UNSEEN:
                        undecided, weight_to_beat = position, node.weight * _OVER_HALF
                    first, middle, neighbours = bag.divide(start, stop, split.cut)

                    parent = tree.nodes[uint64(position)]
                    parent["value"], parent["feature"] = int64(neighbours).view(np.float64), feature
                    parent["child"] = n_nodes - (side != _LEFT)
                    depth += 1
                    right = self.pending[uint64(n_pending)]
                    right[0], right[1], right[2], right[3] = middle, first + stop - start, depth, n_nodes + 1
                    right[4] = mix(key - GOLDEN)
                    start, stop, position, key = first, middle, n_nodes, mix(key + GOLDEN)
                    n_nodes, n_pending = n_nodes + 2, n_pending + 1
                    continue

            value, n_shares = criterion.leaf_value(node, tree.shares, n_shares)
            write_leaf(tree.nodes, position, value, node.weight)
            deepest = max(deepest, depth)
            if n_pending == 0:
                return n_nodes, n_shares, deepest
            n_pending -= 1
            right = self.pending[uint64(n_pending)]
            start, stop, depth, position, key = right[0], right[1], right[2], right[3], uint64(right[4])

    @subroutine
    def _is_large_enough(self, node: Summary, sample: Sample, rules: Rules) -> bool:
        if node.stop - node.start >= rules.min_copies_to_split:
            return True
        if len(sample.weights):
            return self.bag.count_copies(sample, node.start, node.stop) >= rules.min_copies_to_split
        return node.weight >= rules.min_copies_to_split

    @subroutine
    def _side_of_missing(self, node: Summary, columns: Columns, feature: int, cut: int) -> int:
        twin = columns.twins[uint64(feature)]
        if twin != NO_TWIN:
            missing = columns.missing[twin - len(columns.twins)]
            for i in range(node.stop - node.start):
                if missing[uint64(self.bag.row(node.start + i))]:
                    return _LEFT if self.bag.codes[i] <= cut else _RIGHT
        return _UNSEEN


@subroutine
def set_thresholds(nodes: Array, table: Table) -> None:
    """Replace the two rows that each split holds by the midpoint of their values."""
    for position in range(len(nodes)):
        node = nodes[position]
        if node["child"] >= 0:
            neighbours, feature = int64(np.float64(node["value"]).view(np.int64)), int64(node["feature"])
            left, right = table.at(neighbours >> 32, feature), table.at(neighbours & LOW_HALF, feature)
            midpoint = left / 2 + right / 2  # Halved first, since the sum could overflow.
            if left <= midpoint < right:
                node["value"] = midpoint
            else:  # Adjacent doubles, or missing against present.
                node["value"] = -np.inf if left != left else np.inf if right != right else left
