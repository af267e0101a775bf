"""The small nodes that wait to be split, with a queue for each range of sizes."""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import scratch, subroutine
from ...compiler.dtypes import Array, Ints, int64, uint64

# The most entries of a node in each queue. A node is searched as if it had that many.
SIZES = np.array([2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128])
SMALL_SIZE = int(SIZES[-1])
QUEUED_ENTRIES = 2048  # Enough for full batches, and few enough for their rows to stay in the cache.
_QUEUES = np.searchsorted(SIZES, np.arange(SMALL_SIZE + 1))


class NodeQueues(NamedTuple):
    """The queues lie end to end in `nodes`. The order within one does not matter."""

    nodes: Array
    starts: Ints
    stops: Ints

    @classmethod
    def allocate(cls, n_entries: int, record: np.dtype) -> "NodeQueues":
        """For a tree of `n_entries`, which empties the queues whenever they have QUEUED_ENTRIES."""
        fewest_entries = np.append(1, SIZES[:-1]) + 1
        ends = np.cumsum(min(QUEUED_ENTRIES + SMALL_SIZE, n_entries) // fewest_entries + 1)
        starts, stops = scratch(len(SIZES), np.int64), scratch(len(SIZES), np.int64)
        starts[1:] = stops[1:] = ends[:-1]
        return cls(np.empty(ends[-1], record), starts, stops)

    @subroutine
    def push(self, size: int, is_wanted: bool) -> Any:
        """The record to write a node in. One that is not wanted gets one too, since a branch would be mispredicted."""
        queue = uint64(_QUEUES[uint64(size)])
        stop = self.stops[queue]
        self.stops[queue] = stop + int64(is_wanted)
        return self.nodes[uint64(stop)]

    @subroutine
    def pop(self, queue: int, most: int) -> tuple[int, int]:
        """Take up to `most` nodes off a queue. Returns their range in `nodes`, which the next push may reuse."""
        stop = self.stops[queue]
        self.stops[queue] = max(stop - most, self.starts[queue])
        return self.stops[queue], stop

    @subroutine
    def is_empty(self, queue: int) -> bool:
        return self.stops[queue] == self.starts[queue]


@subroutine
def is_in_share(node: Any, share: tuple[int, int]) -> bool:
    """All the parts that a large node overlaps split it. A small one belongs to the part in which it starts."""
    last = node.start if node.stop - node.start <= SMALL_SIZE else node.stop - 1
    return node.start < share[1] and last >= share[0]
