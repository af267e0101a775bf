"""The keys of categories in a `Float32Traversal`, with which a split by category takes no branch.

- With up to 64 categories, a row's key is its category, and each split has the set of those that go right.
- With more, a row's key is the rank of its category in the tree at hand, and a split is a threshold on that.
- A split that is stored in any other way gets a key that ties, so that the original node decides.

Where these functions take None, the table has no categories and they compile to nothing.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Int32s, Ints, uint64
from ...compiler.simd import Vector
from ..nodes import ABSENT, FIRST_RANK, SET_BITS, Tree, unpack_eight, unpack_pairs
from .in_place import N_INTERLEAVED

_NUMERIC, _IN_SETS = 0, 1  # Both are below FIRST_RANK.
_TIE = SET_BITS  # The key of a split that has a set, which is above that of any category in it.


def list_ranked(n_categories: Int32s | None) -> list[int]:
    """The features that have too many categories for a set of bits."""
    return [] if n_categories is None else np.flatnonzero(n_categories > SET_BITS).tolist()


class CategoryKeys(NamedTuple):
    """After the two columns of each feature come the categories of each ranked one, and then a column of ties."""

    n_categories: Int32s
    kinds: Int32s  # For each feature: _NUMERIC, _IN_SETS, or where a tree's ranks for it should start.
    columns: Int32s  # For each ranked feature, the column of its categories.
    ranked: Ints
    sets: Ints  # For each node, the bits of the categories that go right.

    @classmethod
    def allocate(cls, n_categories: Int32s, n_nodes: int) -> "CategoryKeys":
        kinds, columns = (
            np.where(n_categories, _IN_SETS, _NUMERIC).astype(np.int32),
            np.zeros_like(n_categories),
        )
        ranked, start = list_ranked(n_categories), FIRST_RANK
        for column, feature in enumerate(ranked, 2 * len(kinds)):
            kinds[feature], columns[feature] = start, column
            start += int(n_categories[feature]) + 1
        return cls(
            n_categories, kinds, columns, np.array(ranked, np.int64), scratch(n_nodes, np.int64, zeros=False)
        )

    @subroutine
    def column_of_ties(self) -> int:
        return 2 * len(self.kinds) + len(self.ranked)


@subroutine
def key_categories(
    categories: CategoryKeys | None, feature: int, values: Vector, keys: Array, high: Vector, low: Vector
) -> tuple[Vector, Vector]:
    """A feature's two columns for the group of rows at `keys`. `high` and `low` are those of a numeric one."""
    if categories is None:
        return high, low
    size = categories.n_categories[uint64(feature)]
    if size == 0:
        return high, low
    # A missing value takes the last bit of a set if no category has that, and otherwise ties.
    missing = ABSENT if size > SET_BITS else _TIE - (size < SET_BITS)
    own = simd.convert(simd.where(values == values, values, missing), np.int32)
    if size > SET_BITS:
        simd.store(keys, N_INTERLEAVED * categories.columns[uint64(feature)], own)
        simd.store(keys, N_INTERLEAVED * categories.column_of_ties(), simd.splat(_TIE, N_INTERLEAVED))
        return own, own + 1  # They differ, as they will once `key_ranks` has written them.
    return own, own


@subroutine
def key_ranks(categories: CategoryKeys | None, tree: Tree, keys: Array, n_rows: int, group_size: int) -> None:
    """Write the columns of the ranked features for one tree. A category with no rank counts as missing."""
    if categories is None:
        return
    for i in range(len(categories.ranked)):
        feature = categories.ranked[i]
        start, column = categories.kinds[feature], categories.columns[feature]
        if start + categories.n_categories[feature] <= len(tree.ranks):
            for group in range((n_rows + 7) >> 3):
                own = simd.reinterpret(
                    simd.load(keys, group * group_size + N_INTERLEAVED * column, N_INTERLEAVED), np.int32
                )
                ranks = simd.gather(tree.ranks, simd.reinterpret(own + start, np.uint32))
                high, offset = (
                    2 * simd.where(own == ABSENT, ABSENT, ranks),
                    group * group_size + N_INTERLEAVED * feature,
                )
                simd.store(keys, offset, high)
                simd.store(keys, offset + N_INTERLEAVED * len(categories.kinds), simd.maximum(high, 0))


@subroutine
def key_splits(
    categories: CategoryKeys | None, words: Vector, first: int, keys: Vector, columns: Vector
) -> tuple[Vector, Vector]:
    """The keys and columns of eight nodes from position `first`, given those that numeric splits would have."""
    if categories is None:
        return keys, columns
    values, features, are_leaves, _, missing_go_left = unpack_eight(words)
    kinds = simd.where(
        are_leaves, _NUMERIC, simd.gather(categories.kinds, simd.reinterpret(features, np.uint32))
    )
    going_right = values ^ simd.convert(missing_go_left - 1, np.int64)
    simd.store(categories.sets, first, simd.where(kinds == _IN_SETS, going_right, 0))
    starts, cuts = unpack_pairs(values)
    is_cut = (kinds > _IN_SETS) & (starts == kinds) & (cuts >> 30 == 0)
    keys = simd.where(is_cut, 2 * cuts + 1, simd.where(kinds == _NUMERIC, keys, _TIE))
    return keys, simd.where(is_cut | (kinds <= _IN_SETS), columns, categories.column_of_ties())


@subroutine
def set_at(categories: CategoryKeys | None, position: int) -> int:
    """The bits of the categories that go right at a node, which are none unless it has a set."""
    if categories is None:
        return 0
    return categories.sets[uint64(position)]
