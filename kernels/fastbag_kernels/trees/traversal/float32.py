"""Finds the leaves of many rows, using single-precision copies of the rows and of the tree.

Values and thresholds are rounded down to float32 and turned into integer keys that have the same order. Rounding
never reverses an order, so a comparison can be wrong only where two keys are equal. The original values decide
those cases. A threshold's key is odd, and so is that of a value that was rounded, so whole numbers never tie.

The rows of a block take a few steps at a time, and those that have reached a leaf are then dropped. No branch
depends on a row's path, and no row waits long for a deeper one.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ...compiler.machine import array_at, leading_zeros, local, ones_in, prefetch, unlikely
from ...compiler.simd import Vector
from ...compiler.subroutines import unroll
from ..nodes import Tree, unpack_eight
from ..table import Table
from .category_keys import CategoryKeys, key_categories, key_ranks, key_splits, list_ranked, set_at
from .in_place import BLOCK, N_INTERLEAVED, next_node

# Testing this many nodes on all rows costs about as much as moving all rows down a level.
NODES_PER_STEP = 12
MOST_PREFETCHED = 64  # Features. A row reads few of the keys of a wider table.
CACHED_KEYS = 2**15  # So few need no fetching ahead.
LATER_STEPS = 4  # That rows take before those at leaves are dropped.

_LEAF = 2**32 - 1  # A leaf's key, which is above any row's.
_KEYS_IN_LINE = 16
_LANE_INDICES = np.arange(N_INTERLEAVED, dtype=np.int32)
# For each mask of lanes, first those whose bits are set.
_CHOSEN_FIRST = np.argsort(~np.arange(256)[:, None] >> _LANE_INDICES & 1, kind="stable").astype(np.int32)
_WORD = np.dtype(np.int64)


def _lay_out_columns(table: Table) -> tuple[int, int]:
    """How far a feature's second column of keys is from its first, and the number of columns.

    Missing values are highest in the first and lowest in the second. A table without any needs only one.
    """
    if n_ranked := len(list_ranked(table.n_categories)):
        return table.n_features, 2 * table.n_features + n_ranked + 1
    return table.n_features * table.has_missing, table.n_features * (1 + table.has_missing)


def count_columns(table: Table) -> int:
    return _lay_out_columns(table)[1]


@subroutine
def _keys(values: Vector) -> Vector:
    """Integers whose unsigned order is that of the floats. Adding zero drops the sign of -0."""
    singles = simd.convert(values, np.float32) + 0.0
    patterns = simd.reinterpret(singles, np.int32)
    keys, rounded = patterns ^ (patterns >> 31 | 2**31), simd.convert(singles, np.float64)
    return keys - simd.convert(rounded > values, np.int32) | simd.convert(rounded != values, np.int32)


class Float32Traversal(NamedTuple):
    """A `Traversal` for rows that are numerous enough to repay the copies."""

    table: Table
    keys: Array  # The rows' keys, by group of interleaved rows, then by column, then by row.
    nodes: Array  # For each node, its key and the offset of its column in a group of keys.
    lefts: Array  # For each node its left child, or for a leaf its own position.
    categories: CategoryKeys | None
    positions: Array  # The node that each row of a block has reached.
    moving: Array  # The rows of a block that have not reached a leaf, and then the key of each one's node.
    bounds: Ints  # Where the loaded range of rows starts and stops.
    to_second: int  # The columns between a feature's first and its second.
    seconds: Int32s  # The same for each feature whose two columns have differed so far, and otherwise 0.
    n_prefetched: int  # The keys of a group that are fetched ahead.
    group_size: int  # The keys in a group of rows.

    @classmethod
    def allocate(cls, table: Table, n_rows: int, n_nodes: int) -> "Float32Traversal":
        to_second, n_columns = _lay_out_columns(table)
        n_nodes += N_INTERLEAVED
        return cls(
            table,
            scratch((n_rows + N_INTERLEAVED) * n_columns, np.uint32, zeros=False),
            scratch(2 * n_nodes, np.uint32, zeros=False),
            scratch(n_nodes, np.uint32, zeros=False),
            None if table.n_categories is None else CategoryKeys.allocate(table.n_categories, n_nodes),
            scratch(BLOCK, np.uint32),
            scratch(3 * BLOCK, np.uint32),
            scratch(2, np.int64),
            to_second,
            scratch(table.n_features, np.int32),
            N_INTERLEAVED
            * table.n_features
            * (table.n_features <= MOST_PREFETCHED and n_rows * table.n_features > CACHED_KEYS),
            n_columns * N_INTERLEAVED,
        )

    @subroutine
    def load_rows(self, first: int, last: int) -> None:
        table, self.bounds[0], self.bounds[1] = self.table, first, last
        for group in range(first, last, N_INTERLEAVED):
            rows = simd.minimum(simd.load(_LANE_INDICES, 0, N_INTERLEAVED) + group, last - 1)
            starts, keys = (
                simd.convert(rows, np.uint64) * table.row_step,
                self.keys[uint64(self._offset(group - first)) :],
            )
            for feature in range(table.n_features):
                values = simd.gather(table.values[uint64(feature * table.feature_step) :], starts)
                values = simd.convert(values, np.float64)
                own, is_present = _keys(values), values == values
                high, low = simd.where(is_present, own, _LEAF - 1), simd.where(is_present, own, 0)
                high, low = key_categories(self.categories, feature, values, keys, high, low)
                if self.to_second:
                    simd.store(keys, N_INTERLEAVED * (feature + self.to_second), low)
                    self.seconds[feature] |= self.to_second * (simd.bits(high != low) != 0)
                simd.store(keys, N_INTERLEAVED * feature, high)

    @subroutine
    def load_tree(self, tree: Tree) -> None:
        n_nodes, last_words = len(tree.nodes), local(16)
        words = array_at(int64(tree.nodes.ctypes.data), 2 * n_nodes, _WORD)
        for first in range(0, n_nodes - 7, 8):
            prefetch(words, 2 * first + 256)
            prefetch(words, 2 * first + 264)
            self._load_nodes(simd.load(words, 2 * first, 16), first)
        for i in range(16):
            last_words[i] = words[min(2 * (n_nodes & -8) + i, 2 * n_nodes - 2 + i % 2)]
        self._load_nodes(simd.load(last_words, 0, 16), n_nodes & -8)

    @subroutine
    def _load_nodes(self, words: Vector, first: int) -> None:
        """Convert eight nodes, of two words each, starting at position `first`."""
        values, features, are_leaves, lefts, missing_go_left = unpack_eight(words)
        keys = _keys(simd.reinterpret(values, np.float64)) | 1
        columns = features
        if self.to_second:
            seconds = simd.gather(self.seconds, simd.reinterpret(features, np.uint32))
            columns = features + simd.where(missing_go_left != 0, seconds, 0)
        keys, columns = key_splits(self.categories, words, first, keys, columns)
        keys = simd.where(are_leaves, _LEAF, keys)
        lefts = simd.where(are_leaves, simd.load(_LANE_INDICES, 0, 8) + first, lefts)
        simd.store(self.lefts, first, lefts)
        offsets = columns * N_INTERLEAVED
        pairs = simd.shuffle(keys, offsets, (0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15))
        simd.store(self.nodes, 2 * first, pairs)

    @subroutine
    def _offset(self, row: int) -> int:
        """The offset of a row's first key. `row` counts from the start of any group."""
        return (row >> 3) * self.group_size + (row & 7)

    @subroutine
    def _node(self, position: int) -> tuple[int, int, int]:
        """A node's key, its column's offset and its left child."""
        offset = int64(self.nodes[uint64(2 * position + 1)])
        return self.nodes[uint64(2 * position)], offset, int64(self.lefts[uint64(position)])

    @subroutine
    def find_leaves(self, tree: Tree, first: int, rows: Ints, n_rows: int, leaves: Ints) -> None:
        keys = self.keys[uint64(self._offset(first - self.bounds[0])) :]
        n_in_block = min(self.bounds[1] - first, BLOCK)
        key_ranks(self.categories, tree, keys, n_in_block, self.group_size)
        is_small = len(tree.nodes) * n_in_block <= NODES_PER_STEP * tree.depth * n_rows
        if not (is_small and self._test_all_splits(tree, keys, n_in_block)):
            self._start_at_root(n_in_block)
            for i in range(n_rows):
                self.moving[uint64(i)] = rows[uint64(i)]
            # Few rows reach a leaf much sooner than they would in a balanced tree.
            n_moving, n_left, n_ahead = n_rows, tree.depth, self.n_prefetched
            n_steps = max(62 - leading_zeros(len(tree.nodes)), LATER_STEPS)
            while n_moving:
                n_steps = n_left if n_left < n_steps + LATER_STEPS else n_steps
                self._advance(tree, keys, first, n_moving, n_steps, n_ahead)
                n_left, n_steps, n_ahead = n_left - n_steps, LATER_STEPS, 0
                n_moving = self._drop_arrived(n_moving) if n_left else 0
        for row in range(n_in_block):
            leaves[row] = self.positions[row]

    @subroutine
    def _start_at_root(self, n_rows: int) -> None:
        for row in range(0, n_rows, N_INTERLEAVED):
            simd.store(self.positions, row, simd.splat(0, N_INTERLEAVED))

    @subroutine
    def _advance(
        self, tree: Tree, keys: Array, first: int, n_moving: int, n_steps: int, n_ahead: int
    ) -> None:
        """Move the rows in `moving` down.

        The first `n_ahead` keys of the groups that follow are fetched meanwhile.
        """
        moving, positions, offsets = self.moving, local(N_INTERLEAVED), local(N_INTERLEAVED)
        simd.store(moving, n_moving, simd.splat(moving[uint64(n_moving - 1)], N_INTERLEAVED))
        for group in range(0, n_moving, N_INTERLEAVED):
            for i in range(N_INTERLEAVED):
                row = int64(moving[uint64(group + i)])
                positions[i], offsets[i] = self.positions[uint64(row)], self._offset(row)
                unroll()
            for ahead in range(0, n_ahead, _KEYS_IN_LINE):
                prefetch(keys, (offsets[N_INTERLEAVED - 1] & -8) + 4 * self.group_size + ahead)
            for _ in range(n_steps):
                for i in range(N_INTERLEAVED):
                    key, offset, left = self._node(positions[i])
                    row_key = keys[uint64(offsets[i] + offset)]
                    if unlikely(row_key == key):
                        row = first + moving[uint64(group + i)]
                        positions[i] = next_node(tree, self.table, positions[i], row, False)
                    else:
                        positions[i] = (
                            left
                            + (row_key > key)
                            + (set_at(self.categories, positions[i]) >> (row_key & 63) & 1)
                        )
                    unroll()
            for i in range(N_INTERLEAVED):
                moving[uint64(2 * BLOCK + group + i)] = self._node(positions[i])[0]
                self.positions[moving[uint64(group + i)]] = positions[i]
                unroll()

    @subroutine
    def _drop_arrived(self, n_moving: int) -> int:
        """Keep in `moving` the rows that are not at a leaf. Returns their number."""
        moving, n_kept = self.moving, 0
        for group in range(0, n_moving, N_INTERLEAVED):
            is_listed = simd.load(_LANE_INDICES, 0, N_INTERLEAVED) < n_moving - group
            chosen = simd.bits(is_listed & (simd.load(moving, 2 * BLOCK + group, N_INTERLEAVED) != _LEAF))
            order = simd.load(_CHOSEN_FIRST, N_INTERLEAVED * chosen, N_INTERLEAVED)
            simd.store(moving, n_kept, simd.permute(simd.load(moving, group, N_INTERLEAVED), order))
            n_kept += ones_in(chosen)
        return n_kept

    @subroutine
    def _test_all_splits(self, tree: Tree, keys: Array, n_rows: int) -> bool:
        """Fill `positions` by testing each split of a small tree on all rows. Returns False if keys tie."""
        self._start_at_root(n_rows)
        for position in range(len(tree.nodes)):
            key, offset, left = self._node(position)
            if left != position:
                ties = simd.splat(np.int32(0), N_INTERLEAVED)
                going_right = simd.splat(set_at(self.categories, position), N_INTERLEAVED)
                for group in range((n_rows + 7) >> 3):
                    row_key = simd.load(keys, group * self.group_size + offset, N_INTERLEAVED)
                    positions = simd.load(self.positions, N_INTERLEAVED * group, N_INTERLEAVED)
                    goes_right = (row_key > key) | (going_right >> (row_key & 63) & 1 != 0)
                    is_here = positions == position
                    children = simd.where(is_here, simd.convert(goes_right, np.int32) + left, 0)
                    simd.store(self.positions, N_INTERLEAVED * group, simd.maximum(positions, children))
                    ties |= simd.where(row_key == key, children, 0)
                if simd.bits(ties != 0):
                    return False
        return True
