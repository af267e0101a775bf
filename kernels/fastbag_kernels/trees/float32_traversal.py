"""Finds the leaves of many rows, on copies of the rows and the tree at half their size.

Values and thresholds are rounded to float32, and compared as integers. Rounding never reverses an order, so
only a tie can mislead, and there the originals decide.

A category's key is one bit, and the key of a split on categories has the bits that go right. Where there are
too many for that, all keys are zero, and so tie.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import scratch, simd, subroutine
from ..compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ..compiler.machine import array_at, local, prefetch, unlikely
from ..compiler.simd import Vector
from ..compiler.subroutines import unroll
from .nodes import Tree
from .table import Table, count_categories
from .traversal import ABREAST, BLOCK, next_node, nth_row

NODES_A_STEP = 12  # Trying this many on all rows costs about as much as one step down.

_LEAF = 2**32 - 1  # A key above any row's.
_MISSING_BIT = 31
_NUMBERED = np.arange(ABREAST, dtype=np.int32)
_WORD = np.dtype(np.int64)


def count_columns(table: Table) -> int:
    """Where values are missing, each feature has a second column, in which they are lowest and not highest."""
    return table.n_features * (1 + table.has_missing)


def count_place_bits(table: Table) -> int:
    """Those that a link spends on a column's place in a group. The rest of 32 number a node."""
    return (count_columns(table) * ABREAST - 1).bit_length()


@subroutine
def _keys(values: Vector) -> Vector:
    """Integers whose unsigned order is that of the floats. Adding zero drops the sign of -0."""
    patterns = simd.reinterpret(simd.convert(values, np.float32) + 0.0, np.int32)
    return patterns ^ (patterns >> 31 | 2**31)


class Float32Traversal(NamedTuple):
    """A `Traversal`."""

    table: Table
    keys: Array  # By group of rows abreast, column and row.
    nodes: Array  # A key and a link: the left child above the column's place. A leaf links to itself.
    masks: Array  # For each place in a group: zero for a category, and otherwise all ones.
    positions: Int32s  # Of a block of rows.
    bounds: Ints  # Of the range of rows.
    n_place_bits: int

    @classmethod
    def allocate(cls, table: Table, n_rows: int, n_nodes: int) -> "Float32Traversal":
        masks = np.full((count_columns(table), ABREAST), _LEAF, np.uint32)
        if table.n_categories is not None:
            masks[np.flatnonzero(table.n_categories)] = 0
        keys = scratch((n_rows + ABREAST) * len(masks), np.uint32, zeros=False)
        nodes = scratch(2 * (n_nodes + ABREAST), np.uint32, zeros=False)
        positions, bounds = scratch(BLOCK, np.int32), scratch(2, np.int64)
        return cls(table, keys, nodes, masks.ravel(), positions, bounds, count_place_bits(table))

    @subroutine
    def enter_rows(self, first: int, last: int) -> None:
        table, self.bounds[0], self.bounds[1] = self.table, first, last
        for group in range(first, last, ABREAST):
            rows = simd.minimum(simd.load(_NUMBERED, 0, ABREAST) + group, last - 1)
            starts, place = simd.convert(rows, np.uint64) * table.row_step, self._place(group - first)
            for feature in range(table.n_features):
                values = simd.gather(table.values[uint64(feature * table.feature_step) :], starts)
                keys, is_present = _keys(values), values == values
                if table.has_missing:
                    simd.store(self.keys, place + ABREAST * table.n_features, simd.where(is_present, keys, 0))
                    keys = simd.where(is_present, keys, _LEAF - 1)
                size = count_categories(table.n_categories, feature)
                if size:
                    bits = simd.convert(simd.where(is_present, values, _MISSING_BIT), np.int32) & 31
                    keys = simd.splat(np.int32(size < _MISSING_BIT), ABREAST) << bits
                simd.store(self.keys, place, keys)
                place += ABREAST

    @subroutine
    def enter_tree(self, tree: Tree) -> None:
        n_nodes, last_words = len(tree.nodes), local(16)
        words = array_at(int64(tree.nodes.ctypes.data), 2 * n_nodes, _WORD)
        for first in range(0, n_nodes - 7, 8):
            prefetch(words, 2 * first + 256)
            prefetch(words, 2 * first + 264)
            self._enter_nodes(simd.load(words, 2 * first, 16), first)
        for i in range(16):
            last_words[i] = words[min(2 * (n_nodes & -8) + i, 2 * n_nodes - 2 + i % 2)]
        self._enter_nodes(simd.load(last_words, 0, 16), n_nodes & -8)

    @subroutine
    def _enter_nodes(self, words: Vector, first: int) -> None:
        """Eight of them, of two words each."""
        fields = simd.reinterpret(words, np.int32)
        values = simd.shuffle(words, words, (0, 2, 4, 6, 8, 10, 12, 14))
        features = simd.shuffle(fields, fields, (2, 6, 10, 14, 18, 22, 26, 30))
        children = simd.shuffle(fields, fields, (3, 7, 11, 15, 19, 23, 27, 31))
        keys = _keys(simd.reinterpret(values, np.float64))
        columns = features + (children & 1) * (self.table.n_features * self.table.has_missing)
        keys, columns = _enter_sets(self.table.n_categories, values, features, children, keys, columns)
        keys = simd.where(children < 0, _LEAF, keys)
        lefts = simd.where(children < 0, simd.load(_NUMBERED, 0, 8) + first, children | 1)
        links = lefts << self.n_place_bits | columns * ABREAST
        pairs = simd.shuffle(keys, links, (0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15))
        simd.store(self.nodes, 2 * first, pairs)

    @subroutine
    def _place(self, row: int) -> int:
        """Of a row's first key, from that of a row which starts a group."""
        return (row >> 3) * len(self.masks) + (row & 7)

    @subroutine
    def _node(self, position: int) -> tuple[int, int, int]:
        """Its key, its column's place and its left child."""
        key, link = self.nodes[uint64(2 * position)], int64(self.nodes[uint64(2 * position + 1)])
        return key, link & (1 << self.n_place_bits) - 1, link >> self.n_place_bits

    @subroutine
    def find(self, tree: Tree, first: int, rows: Ints | None, n_rows: int, leaves: Ints) -> None:
        keys = self.keys[uint64(self._place(first - self.bounds[0])) :]
        if rows is None and len(tree.nodes) <= NODES_A_STEP * tree.depth and self._sweep(tree, keys, n_rows):
            for i in range(n_rows):
                leaves[i] = self.positions[i]
            return
        positions = local(ABREAST)
        for group in range((n_rows + 7) >> 3):
            for i in range(ABREAST):
                positions[i] = 0
            progress = 0
            for _ in range(tree.depth):
                before, progress = progress, 0
                for i in range(ABREAST):
                    positions[i] = self._step(
                        tree, positions[i], keys, first, nth_row(rows, ABREAST * group + i)
                    )
                    progress += positions[i]
                    unroll()
                if progress == before:
                    break
            for i in range(ABREAST):
                leaves[uint64(ABREAST * group + i)] = positions[i]

    @subroutine
    def _step(self, tree: Tree, position: int, keys: Array, first: int, row: int) -> int:
        key, place, left = self._node(position)
        own = keys[uint64(self._place(row) + place)]
        if unlikely(own == key):
            return next_node(tree, self.table, position, min(first + row, self.bounds[1] - 1), False)
        return left + _goes_right(self.table.n_categories, self.masks, place, own, key)

    @subroutine
    def _sweep(self, tree: Tree, keys: Array, n_rows: int) -> bool:
        """Find `positions` in a small tree by trying each split on all rows. Gives up if a row ties."""
        for row in range(0, n_rows, ABREAST):
            simd.store(self.positions, row, simd.splat(0, ABREAST))
        for position in range(len(tree.nodes)):
            key, place, left = self._node(position)
            if left != position:
                ties = simd.splat(np.int32(0), ABREAST)
                for group in range((n_rows + 7) >> 3):
                    own = simd.load(keys, group * len(self.masks) + place, ABREAST)
                    positions = simd.load(self.positions, ABREAST * group, ABREAST)
                    goes_right = _goes_right(self.table.n_categories, self.masks, place, own, key)
                    is_here = positions == position
                    children = simd.where(is_here, simd.convert(goes_right, np.int32) + left, 0)
                    simd.store(self.positions, ABREAST * group, simd.maximum(positions, children))
                    ties |= simd.where(own == key, children, 0)
                if simd.bits(ties != 0):
                    return False
        return True


@subroutine
def _enter_sets(
    n_categories: Int32s | None,
    values: Vector,
    features: Vector,
    children: Vector,
    keys: Vector,
    columns: Vector,
) -> tuple[Vector, Vector]:
    if n_categories is None:
        return keys, columns
    sizes = simd.gather(n_categories, simd.reinterpret(features, np.uint32))
    go_right = simd.where(sizes < _MISSING_BIT, simd.convert(values, np.int32) ^ (children & 1) - 1, 0)
    return simd.where(sizes > 0, go_right, keys), simd.where(sizes > 0, features, columns)


@subroutine
def _goes_right(n_categories: Int32s | None, masks: Array, place: int, own: Vector, key: int) -> Vector:
    """For one key or a vector of them."""
    if n_categories is None:
        return own > key
    mask = masks[uint64(place)] | (key + 1 >> 32) * key  # A leaf is never a set.
    return own & (key | mask) > key & mask
