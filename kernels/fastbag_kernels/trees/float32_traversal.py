"""Finds the leaves of many rows, using single-precision copies of the rows and of the tree.

Values and thresholds are rounded to float32 and turned into integer keys that have the same order. Rounding
never reverses an order, so a comparison can be wrong only where two keys are equal. The original values decide
those cases.

The key of a category is a single bit, and the key of a split on categories has the bits of those that go right.
If a feature has too many categories for that, all its keys are zero, so the original values always decide.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import scratch, simd, subroutine
from ..compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ..compiler.machine import array_at, local, prefetch, unlikely
from ..compiler.simd import Vector
from ..compiler.subroutines import unroll
from .nodes import Tree, unpack_eight
from .table import Table, count_categories
from .traversal import BLOCK, N_INTERLEAVED, next_node, nth_row

# Testing this many nodes on all rows costs about as much as moving all rows down a level.
NODES_PER_STEP = 12

_LEAF = 2**32 - 1  # A leaf's key, which is above any row's.
_MISSING_BIT = 31
_LANE_INDICES = np.arange(N_INTERLEAVED, dtype=np.int32)
_WORD = np.dtype(np.int64)


def count_columns(table: Table) -> int:
    """Where values are missing, each feature has a second column, in which they are lowest and not highest."""
    return table.n_features * (1 + table.has_missing)


def count_offset_bits(table: Table) -> int:
    """How many of a link's 32 bits hold a column's offset in a group of rows. The rest hold a node's position."""
    return (count_columns(table) * N_INTERLEAVED - 1).bit_length()


@subroutine
def _keys(values: Vector) -> Vector:
    """Integers whose unsigned order is that of the floats. Adding zero drops the sign of -0."""
    patterns = simd.reinterpret(simd.convert(values, np.float32) + 0.0, np.int32)
    return patterns ^ (patterns >> 31 | 2**31)


class Float32Traversal(NamedTuple):
    """A `Traversal` for rows that are numerous enough to repay the copies."""

    table: Table
    keys: Array  # The rows' keys, by group of interleaved rows, then by column, then by row.
    # Each node has a key and a link. The link's high bits hold the left child, or for a leaf its own position.
    # The low bits hold the offset of the node's column in a group of keys.
    nodes: Array
    masks: Array  # For each offset in a group: zero if the column is categorical, and otherwise all ones.
    positions: Int32s  # The node that each row of a block has reached.
    bounds: Ints  # Where the loaded range of rows starts and stops.
    n_offset_bits: int

    @classmethod
    def allocate(cls, table: Table, n_rows: int, n_nodes: int) -> "Float32Traversal":
        masks = np.full((count_columns(table), N_INTERLEAVED), _LEAF, np.uint32)
        if table.n_categories is not None:
            masks[np.flatnonzero(table.n_categories)] = 0
        keys = scratch((n_rows + N_INTERLEAVED) * len(masks), np.uint32, zeros=False)
        nodes = scratch(2 * (n_nodes + N_INTERLEAVED), np.uint32, zeros=False)
        positions, bounds = scratch(BLOCK, np.int32), scratch(2, np.int64)
        return cls(table, keys, nodes, masks.ravel(), positions, bounds, count_offset_bits(table))

    @subroutine
    def load_rows(self, first: int, last: int) -> None:
        table, self.bounds[0], self.bounds[1] = self.table, first, last
        for group in range(first, last, N_INTERLEAVED):
            rows = simd.minimum(simd.load(_LANE_INDICES, 0, N_INTERLEAVED) + group, last - 1)
            starts, offset = simd.convert(rows, np.uint64) * table.row_step, self._offset(group - first)
            for feature in range(table.n_features):
                values = simd.gather(table.values[uint64(feature * table.feature_step) :], starts)
                keys, is_present = _keys(values), values == values
                if table.has_missing:
                    simd.store(
                        self.keys, offset + N_INTERLEAVED * table.n_features, simd.where(is_present, keys, 0)
                    )
                    keys = simd.where(is_present, keys, _LEAF - 1)
                size = count_categories(table.n_categories, feature)
                if size:
                    bits = simd.convert(simd.where(is_present, values, _MISSING_BIT), np.int32) & 31
                    keys = simd.splat(np.int32(size < _MISSING_BIT), N_INTERLEAVED) << bits
                simd.store(self.keys, offset, keys)
                offset += N_INTERLEAVED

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
        keys = _keys(simd.reinterpret(values, np.float64))
        columns = features + missing_go_left * (self.table.n_features * self.table.has_missing)
        keys, columns = _load_sets(self.table.n_categories, values, features, missing_go_left, keys, columns)
        keys = simd.where(are_leaves, _LEAF, keys)
        lefts = simd.where(are_leaves, simd.load(_LANE_INDICES, 0, 8) + first, lefts)
        links = lefts << self.n_offset_bits | columns * N_INTERLEAVED
        pairs = simd.shuffle(keys, links, (0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15))
        simd.store(self.nodes, 2 * first, pairs)

    @subroutine
    def _offset(self, row: int) -> int:
        """The offset of a row's first key. `row` counts from the start of any group."""
        return (row >> 3) * len(self.masks) + (row & 7)

    @subroutine
    def _node(self, position: int) -> tuple[int, int, int]:
        """A node's key, its column's offset and its left child."""
        key, link = self.nodes[uint64(2 * position)], int64(self.nodes[uint64(2 * position + 1)])
        return key, link & (1 << self.n_offset_bits) - 1, link >> self.n_offset_bits

    @subroutine
    def find_leaves(self, tree: Tree, first: int, rows: Ints | None, n_rows: int, leaves: Ints) -> None:
        keys = self.keys[uint64(self._offset(first - self.bounds[0])) :]
        if (
            rows is None
            and len(tree.nodes) <= NODES_PER_STEP * tree.depth
            and self._test_all_splits(tree, keys, n_rows)
        ):
            for i in range(n_rows):
                leaves[i] = self.positions[i]
            return
        positions = local(N_INTERLEAVED)
        for group in range((n_rows + 7) >> 3):
            for i in range(N_INTERLEAVED):
                positions[i] = 0
            progress = 0
            for _ in range(tree.depth):
                before, progress = progress, 0
                for i in range(N_INTERLEAVED):
                    positions[i] = self._step(
                        tree, positions[i], keys, first, nth_row(rows, N_INTERLEAVED * group + i)
                    )
                    progress += positions[i]
                    unroll()
                if progress == before:
                    break
            for i in range(N_INTERLEAVED):
                leaves[uint64(N_INTERLEAVED * group + i)] = positions[i]

    @subroutine
    def _step(self, tree: Tree, position: int, keys: Array, first: int, row: int) -> int:
        key, offset, left = self._node(position)
        row_key = keys[uint64(self._offset(row) + offset)]
        if unlikely(row_key == key):
            return next_node(tree, self.table, position, min(first + row, self.bounds[1] - 1), False)
        return left + _goes_right(self.table.n_categories, self.masks, offset, row_key, key)

    @subroutine
    def _test_all_splits(self, tree: Tree, keys: Array, n_rows: int) -> bool:
        """Fill `positions` by testing each split of a small tree on all rows. Returns False if keys tie."""
        for row in range(0, n_rows, N_INTERLEAVED):
            simd.store(self.positions, row, simd.splat(0, N_INTERLEAVED))
        for position in range(len(tree.nodes)):
            key, offset, left = self._node(position)
            if left != position:
                ties = simd.splat(np.int32(0), N_INTERLEAVED)
                for group in range((n_rows + 7) >> 3):
                    row_key = simd.load(keys, group * len(self.masks) + offset, N_INTERLEAVED)
                    positions = simd.load(self.positions, N_INTERLEAVED * group, N_INTERLEAVED)
                    goes_right = _goes_right(self.table.n_categories, self.masks, offset, row_key, key)
                    is_here = positions == position
                    children = simd.where(is_here, simd.convert(goes_right, np.int32) + left, 0)
                    simd.store(self.positions, N_INTERLEAVED * group, simd.maximum(positions, children))
                    ties |= simd.where(row_key == key, children, 0)
                if simd.bits(ties != 0):
                    return False
        return True


@subroutine
def _load_sets(
    n_categories: Int32s | None,
    values: Vector,
    features: Vector,
    missing_go_left: Vector,
    keys: Vector,
    columns: Vector,
) -> tuple[Vector, Vector]:
    """Replace the keys and columns of the nodes that split on categories."""
    if n_categories is None:
        return keys, columns
    sizes = simd.gather(n_categories, simd.reinterpret(features, np.uint32))
    go_right = simd.where(sizes < _MISSING_BIT, simd.convert(values, np.int32) ^ missing_go_left - 1, 0)
    return simd.where(sizes > 0, go_right, keys), simd.where(sizes > 0, features, columns)


@subroutine
def _goes_right(n_categories: Int32s | None, masks: Array, offset: int, row_key: Vector, key: int) -> Vector:
    """Whether a row goes right at a node with this `key`. `row_key` is the row's key, or a vector of rows' keys."""
    if n_categories is None:
        return row_key > key
    mask = masks[uint64(offset)] | (key + 1 >> 32) * key  # A leaf is never a set.
    return row_key & (key | mask) > key & mask
