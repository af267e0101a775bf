"""Which way a value goes at a split, for walks in which a branch on the kind of split is cheap."""

from typing import NamedTuple

from ..compiler import subroutine
from ..compiler.dtypes import Int32s, int64, uint64
from ..trees.nodes import Tree, is_in_set, missing_goes_left


class Encoding(NamedTuple):
    """Two numbers for each encoded column, which is what a node splits."""

    n_categories: Int32s  # 0 for a column that is split at thresholds.
    owners: Int32s  # The feature that it belongs to. A date and its parts are one feature.


@subroutine
def goes_right(tree: Tree, position: int, n_categories: int, x: float) -> bool:
    """`n_categories` is that of the split's feature, and 0 if it has a threshold."""
    node = tree.nodes[uint64(position)]
    if n_categories:
        in_set = is_in_set(tree, position, n_categories, int64(x if x == x else 0.0)) & (x == x)
        return in_set == missing_goes_left(node)
    return (x > node["value"]) | (x != x) & (missing_goes_left(node) == 0)
