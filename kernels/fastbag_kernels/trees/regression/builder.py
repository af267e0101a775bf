"""Grows one tree. Large nodes are split depth first, until enough small ones wait to make full batches."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, subroutine
from ...compiler.dtypes import Array, Int32s, uint64
from ...compiler.machine import tail
from ...sampling.streams import Word
from ..bag import TreeSample
from ..batching.draft import Draft
from ..batching.entries import PADDING
from ..batching.queues import QUEUED_ENTRIES, SMALL_SIZE, is_in_share
from ..growth.builder import CANCELLED, EMPTY_BAG, TreePart
from ..lanes import zeros
from ..nodes import Tree, write_placeholder
from ..rules import Rules
from .batches import BatchBuilder
from .codes import RowCodes
from .features import ColumnSampler
from .pending import PENDING, GrowingTree, PendingNode, load_pending
from .samples import SQUARES, WEIGHT, Samples
from .search import NO_COLUMN, HistogramSearch, sum_up

# A descendant gets histograms of its own once it has less than this share of the entries, since the buckets no
# longer suit it. It does so too at this share of the weight or the squares, so that subtraction loses few bits.
LEAST_ENTRIES, LEAST_SUMS = 1 / 4, 1 / 16


class RegressionBuilder(NamedTuple):
    """Takes the place of a `TreeBuilder`, and holds the scratch of one thread."""

    entries: Int32s
    samples: Samples
    sampler: ColumnSampler
    draft: Draft
    stack: Array  # Of pending nodes.
    search: HistogramSearch
    batches: BatchBuilder
    is_cancelled: Array  # One flag, which another thread may set.

    @classmethod
    def allocate(
        cls,
        codes: RowCodes,
        samples: Samples,
        tries_all: bool,
        n_tried: int,
        max_nodes: int,
        is_cancelled: Array,
    ) -> "RegressionBuilder":
        """`n_tried` is the most columns that one node tries."""
        return cls(
            scratch(codes.n_rows + PADDING, np.int32),
            samples,
            ColumnSampler.allocate(codes, tries_all),
            Draft.allocate(max_nodes),
            np.empty(max_nodes // 2 + 1, PENDING),
            HistogramSearch.allocate(codes.n_rows, codes.n_chunks, n_tried),
            BatchBuilder.allocate(codes.n_rows, codes.n_chunks, n_tried),
            is_cancelled,
        )

    @subroutine
    def grow(
        self,
        codes: RowCodes,
        sample: TreeSample,
        rules: Rules,
        key: Word,
        part: TreePart,
        out: Tree,
        records: Array,
    ) -> tuple[int, int, int]:
        """As `TreeBuilder.grow`, for a tree that keeps no records."""
        n_entries = self.samples.fill(sample, self.entries)
        if n_entries == 0:
            return EMPTY_BAG, 0, 0
        self.entries[n_entries] = codes.n_rows  # The modes need ranks too.
        codes.apply_ranks(self.entries, n_entries + 1, sample.ranks)
        tree = GrowingTree(
            self.draft, self.entries, codes, self.samples, self.sampler, sample.features, sample.ranks, rules
        )
        self.entries[n_entries] = 0
        self.draft.start()
        PendingNode(0, n_entries, 0, 0, key).store(self.stack[0])
        share, n_pending = part.share_of(n_entries), 1
        while n_pending:
            n_queued = 0
            while n_pending and n_queued < QUEUED_ENTRIES:
                if self.is_cancelled[0]:
                    return CANCELLED, 0, 0
                n_pending -= 1
                node = load_pending(self.stack[uint64(n_pending)])
                if not is_in_share(node, share):
                    write_placeholder(self.draft.nodes[uint64(node.position)])
                elif node.size() <= SMALL_SIZE:
                    self.batches.push(tree, node)
                    n_queued += node.size()
                else:
                    n_pending = self._split_large(tree, node, share, n_pending)
            self.batches.grow(tree)
        return self.draft.n_nodes[0], 0, self.draft.copy_depth_first(out.nodes)

    @subroutine
    def _split_large(
        self, tree: GrowingTree, node: PendingNode, share: tuple[int, int], n_pending: int
    ) -> int:
        """Split a node, and then its larger child and so on, as long as its histograms serve them.

        The other descendants go on the stack, whose new size is returned.
        """
        rules, histograms, rows = tree.rules, self.search.histograms, tail(tree.entries, node.start)
        summary, n_lanes = tree.samples.summarise(rows, node.size(), node.size()), 0
        if node.may_split(summary.n_samples, rules) and not summary.is_pure():
            n_lanes = histograms.start(tree, rows, node.size(), node.key)
        first, added, moments, least = node, node, zeros(), zeros()
        while n_lanes:
            is_first = node.position == first.position
            sign = 1.0 if is_first else -1.0
            moments += histograms.add(
                tree, tail(tree.entries, added.start), added.size(), summary, sign, n_lanes
            )
            sums = sum_up(summary, moments, rules.min_samples_leaf)
            if is_first:
                least = moments * LEAST_SUMS
            elif not (
                sums.weight > least[WEIGHT]
                and sums.squares > least[SQUARES]
                and node.may_split(sums.n_samples, rules)
            ):
                break
            division = self.search.divide(tree, node, sums, n_lanes)
            if division.column == NO_COLUMN:
                break
            left, right = tree.split(node, division)
            added, node = (left, right) if left.size() < right.size() else (right, left)
            added.store(self.stack[uint64(n_pending)])
            n_pending += 1
            if (
                rules.max_features < rules.n_features
                or node.size() <= max(first.size() * LEAST_ENTRIES, SMALL_SIZE)
                or node.depth >= rules.max_depth
                or not is_in_share(node, share)
                or self.is_cancelled[0]
            ):
                break
        if node.position == first.position:
            squares = tree.samples.sum_squares(rows, node.size(), summary)
            tree.samples.write_leaf(tree.draft.nodes, node.position, summary, squares)
            return n_pending
        node.store(self.stack[uint64(n_pending)])
        return n_pending + 1
