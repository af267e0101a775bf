"""Fitted trees, one or many, and the predictions that they make."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.drivers import prediction
from fastbag_kernels.trees.nodes import ENTRY_SIZE, Trees, majority_classes
from fastbag_kernels.trees.table import Table
from fastbag_kernels.trees.traversal.in_place import BLOCK, N_INTERLEAVED
from fastbag_kernels.voting.accumulator import VoteAccumulator
from fastbag_kernels.voting.votes import Totals

from ..parallel.launch import launch
from .traversal import Sizes, choose_traversal

NO_SPLITS = np.empty(0)
STEPS_FOR_SKIPPING = 6  # Down a tree. Fewer cost less than keeping track of the rows that are decided.
ALL_VOTE = np.empty(0, np.uint8)  # In place of the flags of undecided rows.


class FittedTree(NamedTuple):
    """`fastbag_kernels.trees.nodes` describes the nodes, items, ranks and splits."""

    nodes: Array
    items: Array
    ranks: Array
    impurities: Array  # Of each leaf, in the order of the nodes, as float32.
    depth: int
    splits: Floats = NO_SPLITS  # Their rows, end to end, in a tree whose leaves do not tell all about them.
    steps: Floats = (
        NO_SPLITS  # Of a survival tree's curves, end to end. See `fastbag_kernels.survival.curves`.
    )


@dataclass(frozen=True)
class FittedTrees:
    """Trees with the same kind of leaf. A member's outputs are its prediction, or a share for each class."""

    trees: tuple[FittedTree, ...]
    leaf_kind: int
    n_outputs: int
    criterion: str
    times: Floats | None = (
        None  # Only for survival trees: the distinct times of their training rows, in order.
    )

    def __len__(self) -> int:
        return len(self.trees)

    def __getitem__(self, members: slice) -> "FittedTrees":
        return replace(self, trees=self.trees[members])

    @property
    def n_leaves(self) -> int:
        return sum(len(tree.nodes) // 2 + 1 for tree in self.trees)

    @property
    def depth(self) -> int:
        """That of the deepest tree."""
        return max(tree.depth for tree in self.trees)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}

    def joined(self, others: Sequence["FittedTrees"]) -> "FittedTrees":
        trees = tuple(tree for forest in (self, *others) for tree in forest.trees)
        times = {id(forest.times): forest.times for forest in (self, *others) if forest.times is not None}
        return replace(
            self, trees=trees, times=np.unique(np.concatenate([*times.values()])) if times else None
        )

    @functools.cached_property
    def _compiled(self) -> Trees:
        entries = [
            (a.ctypes.data, len(a), b.ctypes.data, len(b), len(c) and c.ctypes.data, len(c), depth)
            for a, b, c, _, depth, *_ in self.trees
        ]
        return Trees(np.array(entries, np.int64).reshape(-1, ENTRY_SIZE), self.leaf_kind)

    @functools.cached_property
    def _sizes(self) -> Sizes:
        n_nodes = [len(tree.nodes) for tree in self.trees]
        return Sizes(sum(1 + tree.depth for tree in self.trees), sum(n_nodes), max(n_nodes))

    def leaves(self, table: Table, n_jobs: int | None) -> Ints:
        """The node at which each row ends, with one row a tree."""
        leaves = np.empty((len(self), table.n_rows), np.int64)
        self._traverse(_traversal_task(table), prediction.LeavesJob, table, n_jobs, leaves)
        return leaves

    def sum_outputs(
        self, table: Table, hard: bool, n_jobs: int | None, until_decided: bool = False
    ) -> Floats:
        """Each row's outputs, added over the trees in order.

        With `until_decided`, a row may skip the last trees if they could not change which class leads.
        """
        sums = np.zeros((table.n_rows, self.n_outputs))
        may_skip = until_decided and table.n_rows >= N_INTERLEAVED
        may_skip = may_skip and self._sizes.n_steps > STEPS_FOR_SKIPPING * len(self)
        votes = hard, Totals(sums), 0, np.ones(table.n_rows, np.uint8) if may_skip else ALL_VOTE
        self._traverse(_traversal_task(table), prediction.VotesJob, table, n_jobs, *votes)
        return sums

    def member_outputs(self, table: Table, n_jobs: int | None) -> Floats:
        """Each tree's own outputs, with shape (trees, rows, outputs)."""
        outputs = np.zeros((len(self), table.n_rows, self.n_outputs))
        votes = False, Totals(outputs.reshape(-1, self.n_outputs)), table.n_rows, ALL_VOTE
        self._traverse(_traversal_task(table), prediction.VotesJob, table, n_jobs, *votes)
        return outputs

    def majorities(self, table: Table, n_jobs: int | None) -> Ints:
        """For one output, the class that each tree gives each row, at the same cost for any number of classes."""
        classes = self.leaves(table, n_jobs)
        for own, tree in zip(classes, self.trees, strict=True):
            own[:] = majority_classes(tree.nodes, tree.items, own, self.leaf_kind)
        return classes

    def vote_out_of_bag(
        self, table: Table, hard: bool, out_of_bag: Array, accumulator: VoteAccumulator, n_jobs: int | None
    ) -> tuple[Floats, Floats]:
        """Add each tree's votes. Returns the total loss after each, and the weight that each first covers."""
        losses, newly_covered = np.empty((2, len(self), -(-table.n_rows // BLOCK)))
        results = hard, out_of_bag.view(np.uint8), accumulator, losses, newly_covered
        self._traverse(prediction.traverse_by_tree, prediction.OutOfBagJob, table, n_jobs, *results)
        return losses.sum(axis=1), newly_covered.sum(axis=1)

    def _traverse(
        self, task: Any, job: Callable[..., Any], table: Table, n_jobs: int | None, *rest: Any
    ) -> None:
        """Run a task over all blocks of rows, in ranges long enough to repay loading each tree."""
        trees, sizes = self._compiled, self._sizes
        make_traversal, grain = choose_traversal(table, sizes)
        n_blocks, block_ns = -(-table.n_rows // BLOCK), min(table.n_rows, BLOCK) * sizes.n_steps
        launch(
            task,
            lambda: job(trees, make_traversal(), grain, *rest),
            n_blocks,
            block_ns,
            n_jobs=n_jobs,
            grain=grain,
        )


def _traversal_task(table: Table) -> Any:
    return prediction.traverse_by_row if table.n_rows < N_INTERLEAVED else prediction.traverse_by_tree
