"""The buffers in which a batch of trees is grown, joined, pruned and finished."""

from collections.abc import Callable

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Int32s
from fastbag_kernels.drivers import growth
from fastbag_kernels.trees import nodes
from fastbag_kernels.trees.growth.builder import CANCELLED, EMPTY_BAG, OUT_OF_ITEMS
from fastbag_kernels.trees.growth.pruning import PRUNING_RECORD
from fastbag_kernels.trees.nodes import Trees
from fastbag_kernels.trees.table import Table

from ..parallel.launch import ThreadedTask
from .fitted import FittedTree
from .objective import Objective
from .orders import NO_RANKS, RankLayout
from .settings import TreeSettings

Step = Callable[[int, int], None]  # Runs a task on a range of the batch.
Buffer = tuple[Array, Array]  # For a tree's nodes and items.


def addresses_of_rows(matrix: Array) -> Array:
    return matrix.ctypes.data + matrix.strides[0] * np.arange(len(matrix))


class TreeBuffers:
    """`n_categories` has an entry for each column of codes, which is 0 unless each node orders its categories."""

    def __init__(
        self,
        table: Table,
        objective: Objective,
        settings: TreeSettings,
        n_categories: Int32s,
        layout: RankLayout,
        n_trees: int,
        n_workers: int,
    ) -> None:
        rules, n_values = settings.rules, objective.n_targets * settings.keeps_values
        self.split_width = (nodes.FIRST_OUTPUT + n_values) * (settings.keeps_values or settings.keeps_gains)
        self.rules, self.n_categories, self.n_workers = rules, n_categories, n_workers
        self.max_nodes = 2 * min(table.n_rows, 2 ** min(rules.max_depth, 31))
        largest = int(n_categories.max())
        self.items_per_node = objective.n_outputs * (objective.leaf_kind == nodes.OUTPUTS)
        self.items_per_node += -(-largest // nodes.SET_BITS) * (largest > nodes.SET_BITS)
        self.max_items = min(self.max_nodes * self.items_per_node, 4 * table.n_rows) + self.items_per_node

        n_entries = max(n_trees, n_workers)
        trees = Trees(np.zeros((n_entries, nodes.ENTRY_SIZE), np.int64), objective.leaf_kind)
        self.batch = batch = growth.TreeBatch(np.zeros((n_entries, 8), np.int64), trees)
        self.ranks, self.n_kept_ranks = np.tile(layout.blank, (n_trees, 1)), layout.n_kept
        job = growth.FinishingJob(batch, table, layout.starts, settings.is_random)
        self.finishers = ThreadedTask(growth.finish_trees, lambda: job, min(n_trees, n_workers))

    def build(self, order: Step | None, grow: Step, n_trees: int, n_parts: int) -> list[FittedTree]:
        """The trees whose inputs are first in the batch, each grown in `n_parts`."""
        inputs = self.batch.inputs[: n_parts * n_trees]
        inputs.reshape(n_parts, n_trees, -1)[1:] = inputs[:n_trees]
        inputs[:, growth.PART], inputs[:, growth.N_PARTS] = np.arange(len(inputs)) // n_trees, n_parts
        if self.ranks.size:
            entries = self.batch.trees.entries[: len(inputs)]
            entries[:, nodes.RANKS_AT] = np.tile(addresses_of_rows(self.ranks[:n_trees]), n_parts)
            entries[:, nodes.N_RANKS] = self.ranks.shape[1]
        if order is not None:
            order(0, n_trees)
        is_pruned = self.rules.max_leaf_nodes or self.rules.ccp_alpha or self.split_width
        records = np.empty((len(inputs), self.max_nodes if is_pruned else 0), PRUNING_RECORD)
        inputs[:, growth.RECORDS_AT] = addresses_of_rows(records) if is_pruned else 0
        buffers = self._grow(grow, n_trees, n_parts)
        return self._prune(buffers) if is_pruned else self._finish(buffers)

    def _allocate(self, trees: Trees, n_trees: int) -> list[Buffer]:
        """Pages that a tree does not reach are never touched, and shrinking an array does not copy it."""
        entries = trees.entries[:n_trees]
        entries[:, nodes.N_NODES], entries[:, nodes.N_ITEMS] = self.max_nodes, self.max_items
        all_nodes = [np.empty(self.max_nodes, nodes.NODE) for _ in range(n_trees)]
        entries[:, nodes.NODES_AT] = [buffer.ctypes.data for buffer in all_nodes]
        all_items = [np.empty(self.max_items, nodes.ITEM) for _ in range(n_trees)]
        if self.max_items:
            entries[:, nodes.ITEMS_AT] = [buffer.ctypes.data for buffer in all_items]
        return list(zip(all_nodes, all_items, strict=True))

    def _grow(self, grow: Step, n_trees: int, n_parts: int) -> list[Buffer]:
        entries = self.batch.trees.entries[: n_parts * n_trees]
        while True:
            buffers = self._allocate(self.batch.trees, len(entries))
            grow(0, len(entries))
            sizes = entries[:, nodes.N_NODES].tolist()
            if CANCELLED in sizes:
                raise KeyboardInterrupt
            if EMPTY_BAG in sizes:
                bag = self.batch.inputs[sizes.index(EMPTY_BAG), growth.REPLICATE]
                raise ValueError(f"bag {bag} has no rows with a positive count and sample_weight")
            n_items = entries[:, nodes.N_ITEMS].reshape(n_parts, n_trees).sum(axis=0)
            if OUT_OF_ITEMS not in sizes and n_items.max() <= self.max_items:
                break
            self.max_items *= 4
        if n_parts > 1:
            growth.join_parts(self.batch, n_trees, (self.max_nodes, self.max_items), self.n_categories)
        return buffers[:n_trees]

    def _prune(self, grown: list[Buffer]) -> list[FittedTree]:
        pruned = self.batch.trees._replace(entries=self.batch.trees.entries.copy())
        splits = [
            np.zeros(n // 2 * self.split_width) for n in pruned.entries[: len(grown), nodes.N_NODES].tolist()
        ]
        buffers, splits_at = self._allocate(pruned, len(grown)), np.array([own.ctypes.data for own in splits])
        job = growth.PruningJob(
            self.batch, self.rules, self.n_categories, pruned, splits_at, self.split_width
        )
        ThreadedTask(growth.prune_trees, lambda: job, min(len(grown), self.n_workers)).run(0, len(grown))
        self.batch.trees.entries[:] = pruned.entries
        trees = self._finish(buffers)
        for tree, own in zip(trees, splits, strict=True):
            own.resize(len(tree.nodes) // 2 * self.split_width, refcheck=False)
        return [tree._replace(splits=own) for tree, own in zip(trees, splits, strict=True)]

    def _finish(self, buffers: list[Buffer]) -> list[FittedTree]:
        entries = self.batch.trees.entries[: len(buffers)]
        bounds = np.concatenate([[0], np.cumsum(entries[:, nodes.N_NODES] // 2 + 1)])
        impurities = np.empty(bounds[-1], np.float32)
        self.batch.inputs[: len(buffers), growth.IMPURITIES_AT] = impurities.ctypes.data + 4 * bounds[:-1]
        self.finishers.run(0, len(buffers))

        trees = []
        for (buffer, items), (_, n_nodes, _, n_items, _, n_ranks, depth), ranks, first in zip(
            buffers, entries.tolist(), self.ranks, bounds.tolist(), strict=False
        ):
            buffer.resize(n_nodes, refcheck=False)
            items.resize(n_items, refcheck=False)
            kept = ranks[: self.n_kept_ranks].copy() if n_ranks else NO_RANKS
            trees.append(FittedTree(buffer, items, kept, impurities[first : first + n_nodes // 2 + 1], depth))
        return trees
