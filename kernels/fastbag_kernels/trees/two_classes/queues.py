"""The small nodes that wait to be split, with a queue for each range of sizes."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, subroutine
from ...compiler.dtypes import Array, Ints, int64, uint64
from ..rules import Rules
from .draft import PENDING, PendingNode, store_pending

# The most entries of a node in each queue. A node is searched as if it had that many.
SIZES = np.array([2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128])
SMALL_SIZE = int(SIZES[-1])
_QUEUES = np.searchsorted(SIZES, np.arange(SMALL_SIZE + 1))


class NodeQueues(NamedTuple):
    """The queues lie end to end in `nodes`. The order within one does not matter."""

    nodes: Array
    starts: Ints
    stops: Ints

    @classmethod
    def allocate(cls, n_entries: int) -> "NodeQueues":
        """For nodes that have `n_entries` between them."""
        fewest_entries = np.append(1, SIZES[:-1]) + 1
        ends = np.cumsum(n_entries // fewest_entries + 1)
        starts, stops = scratch(len(SIZES), np.int64), scratch(len(SIZES), np.int64)
        starts[1:] = stops[1:] = ends[:-1]
        return cls(np.empty(ends[-1], PENDING), starts, stops)

    @subroutine
    def push(self, node: PendingNode, rules: Rules) -> None:
        """A node that must stay a leaf is written too, but not counted, since a branch would be mispredicted."""
        queue = uint64(_QUEUES[uint64(node.stop - node.start)])
        stop = self.stops[queue]
        self.stops[queue] = stop + int64(node.may_split(rules))
        store_pending(self.nodes[uint64(stop)], node)

    @subroutine
    def pop(self, queue: int, most: int) -> tuple[int, int]:
        """Take up to `most` nodes off a queue. Returns their range in `nodes`, which the next push may reuse."""
        stop = self.stops[queue]
        self.stops[queue] = max(stop - most, self.starts[queue])
        return self.stops[queue], stop

    @subroutine
    def is_empty(self, queue: int) -> bool:
        return self.stops[queue] == self.starts[queue]
