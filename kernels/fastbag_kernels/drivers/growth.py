"""Tasks on a batch of trees, one for each row of counts: order categories, grow, join, prune and finish."""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import kernel
from ..compiler.dtypes import Array, Floats, Int32s, Ints
from ..compiler.machine import array_at
from ..sampling.streams import CATEGORIES, FEATURES, next_word, open_stream
from ..trees.bag import Sample
from ..trees.codes import Codes
from ..trees.finishing import finish
from ..trees.growth import Part, TreeBuilder
from ..trees.joining import join_part
from ..trees.lanes import LANES
from ..trees.nodes import DEPTH, ITEM, ITEMS_AT, N_ITEMS, N_NODES, N_RANKS, NODE, NODES_AT, Tree, Trees
from ..trees.orders import Orderer
from ..trees.pruning import NOTE, prune
from ..trees.rules import Rules
from ..trees.table import Table

# The columns of `Batch.inputs`. Weights and notes may be at 0, for none.
REPLICATE, COUNTS_AT, WEIGHTS_AT, FEATURES_AT, NOTES_AT, IMPURITIES_AT, PART, N_PARTS = range(8)

_COUNT, _WEIGHT, _FEATURE, _IMPURITY = map(np.dtype, (np.int32, np.float64, np.uint32, np.float32))


class Batch(NamedTuple):
    """One row a tree, and then any for the trees' later parts. Python refills these between launches."""

    inputs: Ints
    trees: Trees  # The room for each, and then the size that it came to.


class OrderingJob(NamedTuple):
    batch: Batch
    codes: Codes
    spans: Ints  # For each column to order: its number, and where its ranks start and stop.
    seed: int
    orderer: Orderer


class GrowthJob(NamedTuple):
    batch: Batch
    columns: Any  # `Columns`, or the sparse twin that goes with the grower's search.
    order: Array
    targets: Floats
    rules: Rules
    seed: int
    builder: TreeBuilder


class PruningJob(NamedTuple):
    batch: Batch
    rules: Rules
    n_categories: Int32s
    pruned: Trees


class FinishingJob(NamedTuple):
    batch: Batch
    table: Table
    starts: Int32s


@kernel
def order_categories(job: OrderingJob, start: int, stop: int) -> None:
    n_rows = job.codes.n_rows
    for member in range(start, stop):
        inputs, ranks = job.batch.inputs[member], job.batch.trees.get(member).ranks
        counts = array_at(inputs[COUNTS_AT], n_rows, _COUNT)
        weights = array_at(inputs[WEIGHTS_AT], n_rows if inputs[WEIGHTS_AT] else 0, _WEIGHT)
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
        counts = array_at(inputs[COUNTS_AT], n_rows, _COUNT)
        weights = array_at(inputs[WEIGHTS_AT], n_rows if inputs[WEIGHTS_AT] else 0, _WEIGHT)
        features = array_at(inputs[FEATURES_AT], job.rules.n_features, _FEATURE)
        notes = array_at(inputs[NOTES_AT], entry[N_NODES] if inputs[NOTES_AT] else 0, NOTE)
        sample = Sample(job.order, job.targets, counts, weights, features, trees.get(member).ranks)
        key, _ = next_word(open_stream(job.seed, inputs[REPLICATE], FEATURES))
        part = Part(inputs[PART], inputs[N_PARTS])
        sizes = job.builder.grow(job.columns, sample, job.rules, key, part, trees.get(member), notes)
        entry[N_NODES], entry[N_ITEMS], entry[DEPTH] = sizes


@kernel
def join_parts(batch: Batch, n_trees: int, room: tuple[int, int], n_categories: Int32s) -> None:
    """Join each tree's parts in the room of its first."""
    entries, inputs = batch.trees.entries, batch.inputs
    for row in range(n_trees, n_trees * inputs[0, N_PARTS]):
        entry, n_notes = entries[row % n_trees], room[0] * (inputs[row, NOTES_AT] != 0)
        nodes, items = array_at(entry[NODES_AT], room[0], NODE), array_at(entry[ITEMS_AT], room[1], ITEM)
        notes = (
            array_at(inputs[row % n_trees, NOTES_AT], n_notes, NOTE),
            array_at(inputs[row, NOTES_AT], n_notes, NOTE),
        )
        sizes = entry[N_NODES], entry[N_ITEMS]
        part = batch.trees.get(row)
        stock = Tree(nodes, items, part.ranks, 0)
        entry[N_NODES], entry[N_ITEMS] = join_part(
            stock, part, notes, sizes, batch.trees.leaf_kind, n_categories
        )
        entry[DEPTH] = max(entry[DEPTH], part.depth)


@kernel
def prune_trees(job: PruningJob, start: int, stop: int) -> None:
    for member in range(start, stop):
        grown, entry = job.batch.trees.get(member), job.pruned.entries[member]
        notes = array_at(job.batch.inputs[member, NOTES_AT], len(grown.nodes), NOTE)
        sizes = prune(grown, notes, job.rules, job.pruned.leaf_kind, job.n_categories, job.pruned.get(member))
        entry[N_NODES], entry[N_ITEMS], entry[DEPTH] = sizes


@kernel
def finish_trees(job: FinishingJob, start: int, stop: int) -> None:
    """Apart from growth, so that growth is compiled once for floats of any width."""
    for member in range(start, stop):
        tree = job.batch.trees.get(member)
        impurities = array_at(job.batch.inputs[member, IMPURITIES_AT], len(tree.nodes) // 2 + 1, _IMPURITY)
        job.batch.trees.entries[member, N_RANKS] *= finish(tree, job.table, job.starts, impurities)
