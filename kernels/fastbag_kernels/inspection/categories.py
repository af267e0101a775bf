"""The categories on one side of a split."""

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Ints, uint64
from ..trees.nodes import Tree, Trees, is_in_set, missing_goes_left


@subroutine
def write_left_categories(tree: Tree, position: int, out: Array) -> int:
    """List the categories that a split sends left, and return how many there are.

    `out` has one entry for each category of the split's feature.
    """
    n_left = 0
    for category in range(len(out)):
        out[uint64(n_left)] = category
        n_left += is_in_set(tree, position, len(out), category) != missing_goes_left(tree.nodes[position])
    return n_left


@kernel
def list_left_categories(trees: Trees, position: int, out: Ints) -> int:
    """`write_left_categories` for the first tree."""
    return write_left_categories(trees.get(0), position, out)
