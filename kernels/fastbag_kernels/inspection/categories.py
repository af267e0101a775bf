"""The categories on one side of a split."""

from ..compiler import kernel
from ..compiler.dtypes import Ints
from ..trees.nodes import Trees, is_in_set, missing_goes_left


@kernel
def list_left_categories(trees: Trees, position: int, out: Ints) -> int:
    """List the categories that a split of the first tree sends left, and return how many there are.

    `out` has one entry for each category of the split's feature.
    """
    tree, n_left = trees.get(0), 0
    for category in range(len(out)):
        out[n_left] = category
        n_left += is_in_set(tree, position, len(out), category) != missing_goes_left(tree.nodes[position])
    return n_left
