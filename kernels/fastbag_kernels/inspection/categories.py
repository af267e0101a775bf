"""The categories on one side of a split."""

from ..compiler import kernel
from ..compiler.dtypes import Ints
from ..trees.nodes import Trees, is_in_set


@kernel
def list_left_categories(trees: Trees, position: int, out: Ints) -> int:
    """Of a node in the first tree. `out` has room for all of its feature's. Returns how many go left."""
    tree, n_left = trees.get(0), 0
    for category in range(len(out)):
        out[n_left] = category
        n_left += is_in_set(tree, position, len(out), category) != tree.nodes[position]["child"] & 1
    return n_left
