"""Grows one tree, depth first, for any criterion."""

from typing import NamedTuple

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from ..sampling.streams import GOLDEN, Word, mix
from .bag import Bag, Sample
from .criteria import Criterion, Summary
from .lanes import NO_GAIN
from .nodes import Tree, write_leaf
from .ranks import NO_TWIN, Columns
from .search.choice import Rules, Search
from .sorting import LOW_HALF
from .table import Table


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
        start, stop, depth, position = 0, bag.fill(sample), 0, 0
        n_nodes, n_shares, n_pending, deepest = 1, 0, 0, 0
        if stop == 0:
            return 0, 0, 0
        while True:
            node = criterion.summarise(bag, start, stop)
            if not node.is_pure and depth < rules.max_depth and self._is_large_enough(node, sample, rules):
                split = self.search.best_split(criterion, node, bag, columns, sample, rules, key)
                if split.gain > NO_GAIN:
                    column = self.search.draw.column(split.lane)
                    feature = columns.features[uint64(column)]
                    first, middle, neighbours = bag.partition(start, stop, columns.codes, column, split.cut)
                    last = first + stop - start

                    parent = tree.nodes[uint64(position)]
                    parent["value"], parent["feature"] = int64(neighbours).view(np.float64), feature
                    parent["child"] = n_nodes - self._missing_go_right(columns, column, first, middle, last)
                    depth += 1
                    right = self.pending[uint64(n_pending)]
                    right[0], right[1], right[2], right[3] = middle, last, depth, n_nodes + 1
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
    def _missing_go_right(self, columns: Columns, column: int, first: int, middle: int, last: int) -> bool:
        """Missing values go where the column put them or, if the node had none, to the heavier child."""
        twin = columns.twins[uint64(columns.features[uint64(column)])]
        if twin != NO_TWIN:
            missing = columns.missing[twin - len(columns.twins)]
            for position in range(first, last):
                if missing[uint64(self.bag.row(position))]:
                    return position >= middle
        return self.bag.total_weight(first, middle) <= self.bag.total_weight(middle, last)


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
