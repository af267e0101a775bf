"""Grows one tree, depth first, for any criterion."""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import Array, Ints, int64, uint64
from ..sampling.streams import GOLDEN, Word, mix
from .bag import Bag, Sample
from .codes import NO_TWIN, Columns
from .criteria import Criterion, Summary
from .lanes import NO_GAIN
from .nodes import HOLE, Tree, write_leaf
from .rules import Rules
from .search.categories import split_categories
from .search.splits import Split

# In place of a number of nodes.
EMPTY_BAG, OUT_OF_ITEMS, CANCELLED = 0, -1, -2

_OVER_HALF = 0.5 + 2.0**-40  # By more than rounding.


class Part(NamedTuple):
    """Threads share a tree by each visiting only the nodes that overlap its own range of the bag."""

    number: int
    n_parts: int

    @subroutine
    def share_of(self, n_rows: int) -> tuple[int, int]:
        """Rounded up, so that the first part has the root."""
        return -(-self.number * n_rows // self.n_parts), -(-(self.number + 1) * n_rows // self.n_parts)


class TreeBuilder(NamedTuple):
    """One thread's scratch for growing trees."""

    criterion: Criterion
    bag: Bag
    search: Any  # A `Search`, or its sparse twin, which takes columns of its own kind.
    pending: Ints  # Right children that wait for their turn.
    impurity_unit: float  # Turns the criterion's impurities into the usual ones.
    items_a_node: int  # The most that one node can add.
    is_cancelled: Array  # One flag, which another thread may set.

    @subroutine
    def grow(
        self, columns: Columns, sample: Sample, rules: Rules, key: Word, part: Part, tree: Tree, notes: Array
    ) -> tuple[int, int, int]:
        """Fill `tree`, and `notes` for pruning unless it is empty. The tree then needs `finish`.

        Returns its numbers of nodes and items, and its depth.
        """
        start, stop = self.bag.fill(sample)
        if start == stop:
            return EMPTY_BAG, 0, 0
        self.search.draw.reset()
        lowest, highest = part.share_of(stop - start)
        depth, position, n_nodes, n_items, n_pending, deepest = 0, 0, 1, 0, 0, 0
        root_weight, parent, weight_to_beat = 0.0, 0, np.inf
        while n_items + self.items_a_node <= len(tree.items):
            if self.is_cancelled[0]:
                return CANCELLED, 0, 0
            rows_before, is_split = start - self.bag.half_of(start), False
            if rows_before >= highest or rows_before + stop - start <= lowest:
                tree.nodes[uint64(position)]["child"] = HOLE
            else:
                node = self.criterion.summarise(self.bag, start, stop)
                root_weight = max(root_weight, node.weight)
                # A split that saw no missing value sends them to its heavier child. Its left one comes next.
                tree.nodes[uint64(parent)]["child"] += node.weight > weight_to_beat
                split = Split(NO_GAIN, 0, 0)
                if depth < rules.max_depth:
                    split = self._choose_split(node, columns, sample, rules, root_weight, key)
                is_split = split.gain > NO_GAIN
                if len(notes) or not is_split:
                    n_items = self._note_leaf(node, split.gain / root_weight, tree, notes, position, n_items)
                if is_split:
                    first, middle, n_items, is_decided = self._split(
                        node, columns, split, tree, position, n_nodes, n_items
                    )
                    parent, weight_to_beat = position, np.inf if is_decided else node.weight * _OVER_HALF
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
                n_pending, weight_to_beat = n_pending - 1, np.inf
                right = self.pending[uint64(n_pending)]
                start, stop, depth, position, key = right[0], right[1], right[2], right[3], uint64(right[4])
        return OUT_OF_ITEMS, 0, 0

    @subroutine
    def _choose_split(
        self, node: Summary, columns: Columns, sample: Sample, rules: Rules, root_weight: float, key: Word
    ) -> Split:
        """The best that the rules allow, or one with NO_GAIN."""
        if not node.is_pure and self._is_large_enough(node, sample, rules):
            min_weight = rules.min_share_in_leaf * root_weight
            split = self.search.best_split(
                self.criterion, node, self.bag, columns, sample, rules, min_weight, key
            )
            if rules.min_gain == 0 or split.gain + node.tolerance >= rules.min_gain * root_weight:
                return split
        return Split(NO_GAIN, 0, 0)

    @subroutine
    def _note_leaf(
        self, node: Summary, gain: float, tree: Tree, notes: Array, position: int, n_items: int
    ) -> int:
        """Write the node as a leaf: in the tree, or in the notes if a split has a gain. Returns the items in use."""
        value, n_items = self.criterion.leaf_value(node, tree.items, n_items)
        impurity = node.impurity / node.weight * self.impurity_unit
        if gain > NO_GAIN:
            write_leaf(notes, position, value, node.weight, impurity)
            notes[position]["gain"] = max(gain, 0.0)
        else:
            write_leaf(tree.nodes, position, value, node.weight, impurity)
        return n_items

    @subroutine
    def _is_large_enough(self, node: Summary, sample: Sample, rules: Rules) -> bool:
        if node.stop - node.start >= rules.min_copies_to_split:
            return True
        if len(sample.weights):
            return self.bag.count_copies(sample, node.start, node.stop) >= rules.min_copies_to_split
        return node.weight >= rules.min_copies_to_split

    @subroutine
    def _split(
        self,
        node: Summary,
        columns: Columns,
        split: Split,
        tree: Tree,
        position: int,
        left: int,
        n_items: int,
    ) -> tuple[int, int, int, bool]:
        """Divide the node's rows, and write it as a split whose left child is node `left`.

        Returns where each child's rows start, the items in use, and whether missing values have their side.
        """
        bag, column = self.bag, self.search.draw.column(split.lane)
        feature = columns.features[uint64(column)]
        is_categorical, value, missing_go_left, n_items = split_categories(
            self.search.categories, columns, node, bag, column, split.cut, tree.items, n_items
        )
        is_decided = is_categorical
        if columns.twins[uint64(feature)] != NO_TWIN:
            for i in range(node.stop - node.start):
                if columns.is_missing(feature, bag.row(node.start + i), bag.codes[i]):
                    is_decided, missing_go_left = True, bag.codes[i] <= split.cut
                    break
        first, middle, neighbours = bag.divide(node.start, node.stop, split.cut)

        written = tree.nodes[uint64(position)]
        written["value"] = value if is_categorical else int64(neighbours).view(np.float64)
        written["feature"], written["child"] = feature, left - 1 + missing_go_left
        return first, middle, n_items, is_decided
