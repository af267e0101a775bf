"""Grows the subtrees below small nodes, one batch of nodes at a time.

A small node has too little work to fill a vector or to repay a mispredicted branch. A batch of nodes of about the
same size has plenty, and runs most loops the same number of times for each of them.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, subroutine
from ...compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ...compiler.machine import tail
from ..batching.entries import copy_padded
from ..batching.networks import BLOCK, WIDTH, BatchShape, shape_batch
from ..batching.queues import SIZES, NodeQueues
from .codes import SET_WORDS, ByteCodes
from .pending import PENDING, Division, GrowingTree, load_pending, store_pending
from .sweeps import LaneSweeps

MAX_NODES = 32  # In a batch.
MAX_KEYS = 2**12  # Likewise, unless one node needs more.


class BatchBuilder(NamedTuple):
    """Scratch for one thread."""

    queues: NodeQueues
    batch_sizes: Ints  # For each queue, the most nodes in a batch.
    sweeps: LaneSweeps
    # For each node of the batch:
    nodes: Array
    entries: Int32s  # A copy of its entries, filled up to the size of the queue with its first.
    varying: Array  # The set of its columns that vary.
    first_lanes: Ints
    choices: Ints  # The lane and the rank of its best cut.

    @classmethod
    def allocate(cls, n_rows: int, n_tried: int, gain_type: type) -> "BatchBuilder":
        """`n_tried` is the most columns that one node tries."""
        batch_sizes = (MAX_KEYS // (SIZES * n_tried)).clip(1, MAX_NODES)
        n_lanes = batch_sizes * n_tried
        n_keys = ((SIZES + BLOCK) * (n_lanes + 3 * WIDTH)).max()
        return cls(
            NodeQueues.allocate(n_rows, PENDING),
            batch_sizes,
            LaneSweeps.allocate(int(n_lanes.max()), int(n_keys), gain_type),
            scratch(MAX_NODES, PENDING),
            scratch(int((batch_sizes * SIZES).max()) + WIDTH, np.int32),
            scratch(MAX_NODES * SET_WORDS, np.uint32),
            scratch(MAX_NODES + 1, np.int64),
            scratch(2 * MAX_NODES, np.int64),
        )

    @subroutine
    def grow(self, tree: GrowingTree) -> None:
        """Empty the queues. The largest nodes go first, since their children join the queues of smaller ones."""
        for queue in range(len(SIZES) - 1, -1, -1):
            while not self.queues.is_empty(queue):
                n_nodes = self._take_batch(tree.codes, tree.entries, queue)
                n_lanes = self._list_lanes(tree, n_nodes, SIZES[queue])
                shape = shape_batch(SIZES[queue], n_lanes)
                self._find_cuts(tree, n_nodes, n_lanes, shape)
                for number in range(n_nodes):
                    self._split(tree, number, shape)

    @subroutine
    def _take_batch(self, codes: ByteCodes, entries: Int32s, queue: int) -> int:
        """Take nodes off a queue, and find their columns that vary. Returns the number of nodes."""
        first, stop = self.queues.pop(queue, self.batch_sizes[queue])
        size, n_nodes = SIZES[queue], stop - first
        for number in range(n_nodes):
            node = load_pending(self.queues.nodes[uint64(first + number)])
            store_pending(self.nodes[number], node)
            own = tail(self.entries, number * size)
            copy_padded(tail(entries, node.start), node.stop - node.start, own, size)
        for number in range(n_nodes):
            codes.find_varying(
                tail(self.entries, number * size), size, tail(self.varying, number * SET_WORDS)
            )
        return n_nodes

    @subroutine
    def _list_lanes(self, tree: GrowingTree, n_nodes: int, size: int) -> int:
        """Give a lane to each column that a node tries, unless it is constant there. Returns the number of lanes."""
        n_wanted = (
            tree.rules.max_features if size > 2 else 1
        )  # Every column divides two entries in the same way.
        n_lanes = 0
        for number in range(n_nodes):
            varying, key = tail(self.varying, number * SET_WORDS), self.nodes[number]["key"]
            if not tree.codes.is_empty(varying):
                n_lanes = tree.draw_columns(key, n_wanted, varying, self.sweeps.columns, n_lanes)
            self.first_lanes[number + 1] = n_lanes
        return n_lanes

    @subroutine
    def _find_cuts(self, tree: GrowingTree, n_nodes: int, n_lanes: int, shape: BatchShape) -> None:
        for number in range(n_nodes):
            node, entries = load_pending(self.nodes[number]), tail(self.entries, number * shape.size)
            lanes = self.first_lanes[number], self.first_lanes[number + 1]
            self.sweeps.write_keys(tree.codes, entries, node.stop - node.start, node.counts, lanes, shape)
        self.sweeps.score_cuts(tree.criterion, n_lanes, tree.rules.min_samples_leaf, shape)
        for number in range(n_nodes):
            lanes = self.first_lanes[number], self.first_lanes[number + 1]
            counts = load_pending(self.nodes[number]).counts
            self.choices[2 * number], self.choices[2 * number + 1] = self.sweeps.best_cut(
                tree.criterion, lanes, counts, shape
            )

    @subroutine
    def _split(self, tree: GrowingTree, number: int, shape: BatchShape) -> None:
        """Split a node at its best cut, if it has one, and queue its children."""
        lane, rank = self.choices[uint64(2 * number)], self.choices[uint64(2 * number + 1)]
        if rank < 0:
            return
        node = load_pending(self.nodes[uint64(number)])
        source, target = tail(self.entries, number * shape.size), tail(tree.entries, node.start)
        self.sweeps.copy_in_order(lane, source, target, node.stop - node.start, shape)
        column, left = int64(self.sweeps.columns[uint64(lane)]), self.sweeps.left_of(lane, rank, shape)
        division = Division(column, left, rank + 1, target[uint64(rank)], target[uint64(rank + 1)])
        children = tree.split(node, division, tail(self.varying, number * SET_WORDS))
        children[0].join(self.queues, tree.criterion, tree.rules)
        children[1].join(self.queues, tree.criterion, tree.rules)
