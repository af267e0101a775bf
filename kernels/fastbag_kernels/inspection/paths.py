"""Decision paths, which are traced from each leaf back to the root."""

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ..trees.nodes import Trees, child_pair


@subroutine
def _find_parents(nodes: Array, parents: Int32s) -> None:
    """Entry k is the parent of the siblings 2k - 1 and 2k. Leaves write to entry 0, which saves a branch."""
    for position in range(len(nodes)):
        parents[child_pair(nodes[position])] = position


@kernel
def trace_paths(trees: Trees, leaves: Ints, parents: Int32s, places: Ints, paths: Ints) -> None:
    """Write each row's nodes in all the trees, ending just before `paths[places[row]]`.

    Nodes are numbered through all the trees. Each of `places` moves back by the length of its row's paths. If
    `paths` is empty nothing else happens, which lets the caller measure the paths first.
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
