"""The way from a leaf back to the root."""

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ..trees.nodes import Trees


@subroutine
def _find_parents(nodes: Array, parents: Int32s) -> None:
    """Entry k is the parent of the siblings 2k - 1 and 2k. Leaves write to entry 0, which saves a branch."""
    for position in range(len(nodes)):
        parents[uint64(max(int64(nodes[position]["child"]) // 2 + 1, 0))] = position


@kernel
def trace_paths(trees: Trees, leaves: Ints, parents: Int32s, places: Ints, paths: Ints) -> None:
    """Write each row's nodes in all trees, numbered through them all, to end just before `paths[places[row]]`.

    Each place moves back by the length of the row's paths. If `paths` is empty, that is all that happens.
    """
    first = 0
    for member in range(len(leaves)):
        first += len(trees.get(member).nodes)
    for member in range(len(leaves) - 1, -1, -1):
        nodes = trees.get(member).nodes
        first -= len(nodes)
        _find_parents(nodes, parents)
        for row in range(leaves.shape[1]):
            position, place = leaves[member, row], places[row]
            while True:
                place -= 1
                if len(paths):
                    paths[place] = first + position
                if position == 0:
                    break
                position = int64(parents[uint64((position + 1) >> 1)])
            places[row] = place
