"""Grows one tree, depth first, for any criterion."""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import subroutine
from ...compiler.dtypes import Array, Ints, int64, uint64
from ...sampling.streams import GOLDEN, Word, mix
from ..bag import Bag, TreeSample
from ..coding.codes import Columns
from ..criteria import Criterion, NodeSummary
from ..lanes import NO_GAIN
from ..monotonic import Constraints, clip, divide_range, enter_node
from ..nodes import Tree, pack_pair, send_missing_left_if, set_children, write_leaf, write_placeholder
from ..rules import Rules
from ..search.splits import Split

# `TreeBuilder.grow` returns one of these in place of the number of nodes when it fails.
EMPTY_BAG, OUT_OF_ITEMS, CANCELLED = 0, -1, -2

OVER_HALF = 0.5 + 2.0**-40  # A share above this exceeds one half by more than rounding error.


class TreePart(NamedTuple):
    """One thread's part of a tree. The thread visits only the nodes that overlap its own range of the bag."""

    number: int
    n_parts: int

    @subroutine
    def share_of(self, n_rows: int) -> tuple[int, int]:
        """The part's range of rows. The ends are rounded up, so that the first part has the root."""
        return -(-self.number * n_rows // self.n_parts), -(-(self.number + 1) * n_rows // self.n_parts)


class TreeBuilder(NamedTuple):
    """Grows trees, using scratch arrays that belong to one thread."""

    criterion: Criterion
    bag: Bag
    search: Any  # A `DenseSearch`, `RandomSearch` or `SparseSearch`. Each takes columns of its own kind.
    constraints: Constraints | None
    pending: Ints  # A stack of the right children that are yet to be grown.
    impurity_unit: float  # Turns the criterion's impurities into the usual ones.
    items_per_node: int  # The most items that one node can add.
    is_cancelled: Array  # One flag, which another thread may set.

    @subroutine
    def grow(
        self,
        columns: Columns,
        sample: TreeSample,
        rules: Rules,
        key: Word,
        part: TreePart,
        tree: Tree,
        records: Array,
    ) -> tuple[int, int, int]:
        """Fill `tree`, and also `records` for pruning unless that is empty. The tree then needs `finish`.

        Returns the tree's numbers of nodes and items, and its depth.
        """
        start, stop = self.bag.fill(sample)
        if start == stop:
            return EMPTY_BAG, 0, 0
        self.search.reset(columns, sample.ranks)
        enter_node(self.constraints, -1)
        lowest, highest = part.share_of(stop - start)
        depth, position, n_nodes, n_items, n_pending, deepest = 0, 0, 1, 0, 0, 0
        root_weight, parent, half_of_parent = 0.0, 0, np.inf
        while n_items + self.items_per_node <= len(tree.items):
            if self.is_cancelled[0]:
                return CANCELLED, 0, 0
            rows_before, is_split = start - self.bag.half_of(start), False
            if rows_before >= highest or rows_before + stop - start <= lowest:
                write_placeholder(tree.nodes[uint64(position)])
            else:
                node = self.criterion.summarise(self.bag, start, stop)
                root_weight = max(root_weight, node.weight)
                # A split that saw no missing value sends them to its heavier child. That is decided here, since
                # a left child is visited straight after its parent.
                send_missing_left_if(tree.nodes[uint64(parent)], node.weight > half_of_parent)
                split = Split(NO_GAIN, 0, 0)
                if depth < rules.max_depth:
                    split = self._choose_split(node, columns, sample, rules, root_weight, key)
                is_split = split.gain > NO_GAIN
                if len(records) or not is_split:
                    n_items = self._write_as_leaf(
                        node, split.gain / root_weight, tree, records, position, n_items
                    )
                if is_split:
                    column = self.search.sampler.column(split.lane)
                    divide_range(
                        self.constraints, self.criterion, node, self.bag, column, split.cut, n_pending
                    )
                    first, middle, n_items, is_decided = self._split(
                        node, columns, column, split.cut, tree, position, n_nodes, n_items
                    )
                    parent, half_of_parent = position, np.inf if is_decided else node.weight * OVER_HALF
                    depth += 1
                    right = self.pending[uint64(n_pending)]
                    right[0], right[1], right[2], right[3] = middle, first + stop - start, depth, n_nodes + 1
                    right[4] = mix(key - GOLDEN)
                    start, stop, position, key = first, middle, n_nodes, mix(key + GOLDEN)
                    n_nodes, n_pending, deepest = n_nodes + 2, n_pending + 1, max(deepest, depth)
                n_items *= rows_before >= lowest  # An earlier part has this node's items.

            if not is_split:
                if n_pending == 0:
                    return n_nodes, n_items, deepest
                n_pending, half_of_parent = n_pending - 1, np.inf
                enter_node(self.constraints, n_pending)
                right = self.pending[uint64(n_pending)]
                start, stop, depth, position, key = right[0], right[1], right[2], right[3], uint64(right[4])
        return OUT_OF_ITEMS, 0, 0

    @subroutine
    def _choose_split(
        self,
        node: NodeSummary,
        columns: Columns,
        sample: TreeSample,
        rules: Rules,
        root_weight: float,
        key: Word,
    ) -> Split:
        """The best split that the rules allow, or one with NO_GAIN if there is none."""
        if not node.is_pure and self._is_large_enough(node, sample, rules):
            min_weight = rules.min_weight_fraction_leaf * root_weight
            if not len(sample.weights):  # A child's weight is then its number of samples.
                min_weight = max(min_weight, rules.min_samples_leaf)
            elif min_weight == 0:
                min_weight = -np.inf  # Rounding can take a light child's weight below zero.
            split = self.search.best_split(
                self.criterion, node, self.bag, columns, sample, rules, min_weight, self.constraints, key
            )
            if (
                rules.min_impurity_decrease == 0
                or split.gain + node.tolerance >= rules.min_impurity_decrease * root_weight
            ):
                return split
        return Split(NO_GAIN, 0, 0)

    @subroutine
    def _write_as_leaf(
        self, node: NodeSummary, gain: float, tree: Tree, records: Array, position: int, n_items: int
    ) -> int:
        """Write the node as a leaf: in the tree, or in `records` if it will be split. Returns the items in use."""
        value, n_items = self.criterion.leaf_value(node, tree.items, n_items)
        value, impurity = clip(self.constraints, value), node.impurity / node.weight * self.impurity_unit
        if gain > NO_GAIN:
            write_leaf(records, position, value, node.weight, impurity)
            records[position]["gain"] = max(gain, 0.0)
        else:
            write_leaf(tree.nodes, position, value, node.weight, impurity)
        return n_items

    @subroutine
    def _is_large_enough(self, node: NodeSummary, sample: TreeSample, rules: Rules) -> bool:
        if node.stop - node.start >= rules.min_samples_split:
            return True
        if len(sample.weights):
            return self.bag.count_samples(sample, node.start, node.stop) >= rules.min_samples_split
        return node.weight >= rules.min_samples_split

    @subroutine
    def _split(
        self,
        node: NodeSummary,
        columns: Columns,
        column: int,
        cut: int,
        tree: Tree,
        position: int,
        left: int,
        n_items: int,
    ) -> tuple[int, int, int, bool]:
        """Partition the node's rows, and write it as a split whose left child is at position `left`.

        Returns where each child's rows start, the number of items in use, and whether the side for missing
        values has been decided.
        """
        rule, n_items = self.search.rule(columns, node, self.bag, column, cut, tree.items, n_items)
        first, middle, left_row, right_row = self.bag.partition(node.start, node.stop, cut)
        written = tree.nodes[uint64(position)]
        written["value"] = rule.value if rule.has_value else pack_pair(left_row, right_row)
        written["feature"] = columns.features[uint64(column)]
        set_children(written, left, int64(rule.missing_go_left))
        return first, middle, n_items, rule.has_missing_side
