"""Grows the subtrees below small nodes, one batch of nodes of about the same size at a time."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, subroutine
from ...compiler.dtypes import Array, Int32s, Ints, int64, uint64
from ...compiler.machine import choose, tail
from ..batching.entries import copy_padded
from ..batching.networks import BLOCK, WIDTH, BatchShape, shape_batch
from ..batching.queues import SIZES, NodeQueues
from ..lanes import NO_GAIN
from .features import largest_of
from .pending import PENDING, Division, GrowingTree, PendingNode, load_pending
from .sweeps import MAX_ENTRIES, LaneSweeps

MAX_NODES = 32  # In a batch.
MAX_KEYS = 2**11  # Likewise, unless one node needs more.

# A node of the batch. Its cut follows the key at `rank` in `lane`, or it has none if that is negative.
_SEARCHED = np.dtype(
    PENDING.descr
    + [(name, "f8") for name in ("weight", "count", "tolerance")]
    + [(name, "i8") for name in ("first_entry", "first_lane", "stop_lane", "lane", "rank")]
)


@subroutine
def _split_pair(tree: GrowingTree, node: PendingNode) -> bool:
    """Split a node of two entries, if that is plainly allowed. Every column that varies divides it in the same way."""
    one, other = int64(tree.entries[uint64(node.start)]), int64(tree.entries[uint64(node.start + 1)])
    samples, codes = tree.samples, tree.codes
    if not node.may_split(2.0, tree.rules) or samples.target_of(one) == samples.target_of(other):
        return False
    column = tree.sampler.first_differing(codes, tree.features, node.key, one, other)
    one_code, other_code = codes.at(one, column), codes.at(other, column)
    if one_code == other_code:
        return False
    rows = choose(one_code < other_code, one, other), choose(one_code < other_code, other, one)
    lowest, highest, weight = min(one_code, other_code), max(one_code, other_code), samples.weight_of(rows[0])
    left, right = tree.split(
        node, Division(column, 1, rows, lowest, highest, weight, weight + samples.weight_of(rows[1]))
    )
    samples.write_row(tree.draft.nodes, left.position, rows[0])
    samples.write_row(tree.draft.nodes, right.position, rows[1])
    return True


class BatchBuilder(NamedTuple):
    """Scratch for one thread."""

    queues: NodeQueues
    batch_sizes: Ints  # For each queue, the most nodes in a batch.
    sweeps: LaneSweeps
    # For each node of the batch:
    nodes: Array
    rows: Int32s  # A copy of its entries, filled up to the size of the queue with its first.
    selections: Int32s

    @classmethod
    def allocate(cls, n_rows: int, n_chunks: int, n_tried: int) -> "BatchBuilder":
        """`n_tried` is the most columns that one node tries."""
        batch_sizes = np.minimum(MAX_KEYS // (SIZES * n_tried), MAX_ENTRIES // SIZES).clip(1, MAX_NODES)
        n_lanes = batch_sizes * n_tried
        n_keys = ((SIZES + BLOCK) * (n_lanes + 3 * WIDTH)).max()
        return cls(
            NodeQueues.allocate(n_rows, PENDING),
            batch_sizes,
            LaneSweeps.allocate(int(n_lanes.max()), int(n_keys)),
            np.empty(MAX_NODES, _SEARCHED),
            scratch(MAX_ENTRIES + WIDTH, np.int32),
            scratch(MAX_NODES * n_chunks, np.int32),
        )

    @subroutine
    def push(self, tree: GrowingTree, node: PendingNode) -> None:
        """A node of one entry is a leaf. Any other is written as one too, since a branch would be mispredicted."""
        tree.samples.write_row(tree.draft.nodes, node.position, tree.entries[uint64(node.start)])
        node.store(self.queues.push(node.size(), node.size() > 1))

    @subroutine
    def grow(self, tree: GrowingTree) -> None:
        """Empty the queues. The largest nodes go first, since their children join the queues of smaller ones."""
        for queue in range(len(SIZES) - 1, -1, -1):
            while not self.queues.is_empty(queue):
                n_nodes = self._take_batch(tree, queue)
                n_lanes = self._list_lanes(tree, n_nodes, SIZES[queue])
                shape = shape_batch(SIZES[queue], n_lanes)
                for number in range(n_nodes):
                    self._write_keys(tree, number, shape)
                self.sweeps.score_cuts(n_lanes, tree.rules.min_samples_leaf, shape)
                for number in range(n_nodes):
                    self._choose_cut(tree, number, shape)
                for number in range(n_nodes):
                    self._split(tree, number, shape)

    @subroutine
    def _take_batch(self, tree: GrowingTree, queue: int) -> int:
        """Take nodes off a queue and write them as leaves. Returns the number that may split, which form the batch."""
        first, stop = self.queues.pop(queue, self.batch_sizes[queue])
        size, n_nodes = SIZES[queue], 0
        for place in range(first, stop):
            node, record = load_pending(self.queues.nodes[uint64(place)]), self.nodes[uint64(n_nodes)]
            if size == 2 and _split_pair(tree, node):
                continue
            record["first_entry"] = number = (place - first) * size
            rows = tail(self.rows, number)
            copy_padded(tail(tree.entries, node.start), node.size(), rows, size)
            summary = tree.samples.summarise(rows, node.size(), size)
            squares = self.sweeps.write_entries(tree.samples, rows, node.size(), size, summary, number)
            tree.samples.write_leaf(tree.draft.nodes, node.position, summary, squares)
            node.store(record)
            record["weight"], record["count"] = summary.weight, summary.n_samples
            record["tolerance"] = summary.tolerance(squares, summary.weight)
            n_nodes += node.may_split(summary.n_samples, tree.rules) & (not summary.is_pure())
        return n_nodes

    @subroutine
    def _list_lanes(self, tree: GrowingTree, n_nodes: int, size: int) -> int:
        """Give a lane to each column that a node tries, unless it is constant there. Returns the number of lanes."""
        codes, n_lanes = tree.codes, 0
        for number in range(n_nodes):
            for chunk in range(codes.n_chunks):
                lowest, highest = codes.find_ranges(
                    tail(self.rows, self.nodes[number]["first_entry"]), size, chunk
                )
                self.selections[uint64(number * codes.n_chunks + chunk)] = codes.worth_trying(
                    chunk, lowest, highest
                )
        for number in range(n_nodes):
            record, selection = self.nodes[number], tail(self.selections, number * codes.n_chunks)
            tree.sampler.keep_drawn(codes, tree.features, record["key"], tree.rules.max_features, selection)
            record["first_lane"] = n_lanes
            record["stop_lane"] = n_lanes = codes.give_lanes(selection, self.sweeps.columns, n_lanes)
        return n_lanes

    @subroutine
    def _write_keys(self, tree: GrowingTree, number: int, shape: BatchShape) -> None:
        record = self.nodes[uint64(number)]
        first = record["first_entry"]
        selection, n_entries = (
            tail(self.selections, number * tree.codes.n_chunks),
            load_pending(record).size(),
        )
        self.sweeps.write_keys(tree.codes, tail(self.rows, first), first, n_entries, selection, shape)
        self.sweeps.write_totals(record["first_lane"], record["stop_lane"], record["weight"], record["count"])

    @subroutine
    def _choose_cut(self, tree: GrowingTree, number: int, shape: BatchShape) -> None:
        """Among equal gains the first column drawn wins, and then the lowest cut. If none gains, the most even does."""
        record, gains = self.nodes[uint64(number)], self.sweeps.top_gains
        top = largest_of(gains, record["first_lane"], record["stop_lane"])
        if top == NO_GAIN:
            record["lane"] = -1
            return
        selection, enough = tail(self.selections, number * tree.codes.n_chunks), top - record["tolerance"]
        record["lane"] = lane = tree.sampler.first_drawn(
            tree.codes, tree.features, record["key"], selection, gains, record["stop_lane"], enough
        )
        if enough > 0:
            record["rank"] = self.sweeps.lowest_cut(lane, enough, shape)
        else:
            record["rank"] = self.sweeps.most_even_cut(lane, shape)

    @subroutine
    def _split(self, tree: GrowingTree, number: int, shape: BatchShape) -> None:
        """Split a node at its cut, if it has one, and queue its children."""
        record, sweeps = self.nodes[uint64(number)], self.sweeps
        node, lane, rank = load_pending(record), record["lane"], record["rank"]
        if lane < 0:
            return
        entries = tail(tree.entries, node.start)
        sweeps.copy_in_order(lane, self.rows, entries, node.size(), shape)
        division = Division(
            int64(sweeps.columns[uint64(lane)]),
            rank + 1,
            (int64(entries[uint64(rank)]), int64(entries[uint64(rank + 1)])),
            sweeps.code_at(lane, 0, shape),
            sweeps.code_at(lane, node.size() - 1, shape),
            sweeps.left_weights[uint64(rank * shape.step + lane)],
            record["weight"],
        )
        left, right = tree.split(node, division)
        self.push(tree, left)
        self.push(tree, right)
