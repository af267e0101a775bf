"""The tasks that build a batch of trees: order categories, grow, join, prune and finish."""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, Floats, Int32s, Ints
from ..compiler.machine import array_at
from ..sampling.streams import CATEGORIES, FEATURES, next_word, open_stream
from ..survival.orders import ResidualOrderer
from ..trees.bag import TreeSample
from ..trees.classification.builder import ClassificationBuilder
from ..trees.coding.codes import Codes
from ..trees.coding.duplicates import DistinctRows
from ..trees.coding.orders import CategoryOrderer
from ..trees.growth.builder import TreeBuilder, TreePart
from ..trees.growth.finishing import finish
from ..trees.growth.joining import join_part
from ..trees.growth.pruning import PRUNING_RECORD, describe_splits, prune
from ..trees.lanes import LANES
from ..trees.nodes import DEPTH, ITEM, ITEMS_AT, N_ITEMS, N_NODES, N_RANKS, NODE, NODES_AT, Tree, Trees
from ..trees.regression.builder import RegressionBuilder
from ..trees.rules import Rules
from ..trees.table import Table

# The columns of `TreeBatch.inputs`. The address of the weights or of the records is 0 if there are none.
REPLICATE, COUNTS_AT, WEIGHTS_AT, FEATURES_AT, RECORDS_AT, IMPURITIES_AT, PART, N_PARTS = range(8)

Builder = TreeBuilder | ClassificationBuilder | RegressionBuilder
_COUNT, _DOUBLE, _FEATURE, _IMPURITY = map(np.dtype, (np.int32, np.float64, np.uint32, np.float32))


class TreeBatch(NamedTuple):
    """One row for each tree, followed by rows for the trees' later parts. Python refills it between launches."""

    inputs: Ints
    trees: Trees  # The sizes are those of the buffers before growth, and those of the trees after it.

    @subroutine
    def counts_and_weights(self, member: int, n_rows: int) -> tuple[Int32s, Floats]:
        inputs = self.inputs[member]
        weights = array_at(inputs[WEIGHTS_AT], n_rows if inputs[WEIGHTS_AT] else 0, _DOUBLE)
        return array_at(inputs[COUNTS_AT], n_rows, _COUNT), weights


class OrderingJob(NamedTuple):
    batch: TreeBatch
    codes: Codes
    spans: Ints  # For each column to order: its number, and where its ranks start and stop.
    seed: int
    orderer: CategoryOrderer | ResidualOrderer


class GrowthJob(NamedTuple):
    batch: TreeBatch
    columns: Any  # The codes, laid out as the builder takes them.
    order: Array
    targets: Floats
    rules: Rules
    seed: int
    builder: Builder
    distinct: DistinctRows
    merged_counts: Int32s


class PruningJob(NamedTuple):
    batch: TreeBatch
    rules: Rules
    n_categories: Int32s
    pruned: Trees
    splits_at: Ints  # The address of each tree's rows for its splits.
    split_width: int  # 0 if the trees keep none.


class FinishingJob(NamedTuple):
    batch: TreeBatch
    table: Table
    starts: Int32s
    has_thresholds: bool  # Whether the search gave them already.


@kernel
def order_categories(job: OrderingJob, start: int, stop: int) -> None:
    n_rows = job.codes.n_rows
    for member in range(start, stop):
        inputs, ranks = job.batch.inputs[member], job.batch.trees.get(member).ranks
        counts, weights = job.batch.counts_and_weights(member, n_rows)
        n_in_bag = job.orderer.list_bag(counts, weights)
        stream = open_stream(job.seed, inputs[REPLICATE], CATEGORIES)
        for i in range(len(job.spans)):
            span = job.spans[i]
            stream = job.orderer.rank(job.codes, span[0], n_in_bag, stream, ranks[span[1] : span[2]])


@kernel
def grow_trees(job: GrowthJob, start: int, stop: int) -> None:
    n_rows, trees = len(job.order) - LANES, job.batch.trees
    for member in range(start, stop):
        inputs, entry = job.batch.inputs[member], trees.entries[member]
        counts, weights = job.batch.counts_and_weights(member, n_rows)
        order, targets = job.order, job.targets
        if len(job.distinct.firsts) and not len(weights):
            job.distinct.merge_counts(counts, job.merged_counts)
            order, targets, counts = job.distinct.order, job.distinct.targets, job.merged_counts
        features = array_at(inputs[FEATURES_AT], job.rules.n_features, _FEATURE)
        records = array_at(inputs[RECORDS_AT], entry[N_NODES] if inputs[RECORDS_AT] else 0, PRUNING_RECORD)
        sample = TreeSample(order, targets, counts, weights, features, trees.get(member).ranks)
        key, _ = next_word(open_stream(job.seed, inputs[REPLICATE], FEATURES))
        part = TreePart(inputs[PART], inputs[N_PARTS])
        sizes = job.builder.grow(job.columns, sample, job.rules, key, part, trees.get(member), records)
        entry[N_NODES], entry[N_ITEMS], entry[DEPTH] = sizes


@kernel
def join_parts(batch: TreeBatch, n_trees: int, capacity: tuple[int, int], n_categories: Int32s) -> None:
    """Join each tree's parts in the buffers of its first part, which hold `capacity` nodes and items."""
    entries, inputs = batch.trees.entries, batch.inputs
    for row in range(n_trees, n_trees * inputs[0, N_PARTS]):
        entry, n_records = entries[row % n_trees], capacity[0] * (inputs[row, RECORDS_AT] != 0)
        nodes, items = (
            array_at(entry[NODES_AT], capacity[0], NODE),
            array_at(entry[ITEMS_AT], capacity[1], ITEM),
        )
        records = (
            array_at(inputs[row % n_trees, RECORDS_AT], n_records, PRUNING_RECORD),
            array_at(inputs[row, RECORDS_AT], n_records, PRUNING_RECORD),
        )
        sizes = entry[N_NODES], entry[N_ITEMS]
        part = batch.trees.get(row)
        joined = Tree(nodes, items, part.ranks, 0)
        entry[N_NODES], entry[N_ITEMS] = join_part(
            joined, part, records, sizes, batch.trees.leaf_kind, n_categories
        )
        entry[DEPTH] = max(entry[DEPTH], part.depth)


@kernel
def prune_trees(job: PruningJob, start: int, stop: int) -> None:
    for member in range(start, stop):
        grown, entry = job.batch.trees.get(member), job.pruned.entries[member]
        records = array_at(job.batch.inputs[member, RECORDS_AT], len(grown.nodes), PRUNING_RECORD)
        sizes = prune(
            grown, records, job.rules, job.pruned.leaf_kind, job.n_categories, job.pruned.get(member)
        )
        if job.split_width:
            splits = array_at(job.splits_at[member], sizes[0] // 2 * job.split_width, _DOUBLE)
            describe_splits(grown, records, job.pruned.leaf_kind, splits, job.split_width)
        entry[N_NODES], entry[N_ITEMS], entry[DEPTH] = sizes


@kernel
def finish_trees(job: FinishingJob, start: int, stop: int) -> None:
    """This is separate from `grow_trees`, so that growth is compiled only once for float32 and float64."""
    for member in range(start, stop):
        tree = job.batch.trees.get(member)
        impurities = array_at(job.batch.inputs[member, IMPURITIES_AT], len(tree.nodes) // 2 + 1, _IMPURITY)
        job.batch.trees.entries[member, N_RANKS] *= finish(
            tree, job.table, job.starts, job.has_thresholds, impurities
        )
