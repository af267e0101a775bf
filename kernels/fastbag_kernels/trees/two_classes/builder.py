"""Grows one tree. Large nodes are split depth first, until enough small ones wait to make full batches."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Int32s, int64, uint64
from ...compiler.machine import tail
from ...sampling.streams import Word
from ..bag import TreeSample
from ..growth.builder import CANCELLED, EMPTY_BAG, TreePart
from ..lanes import LANES, NO_GAIN
from ..nodes import Tree, write_placeholder
from ..rules import Rules
from ..search.features import FeatureSampler
from .batches import BatchBuilder
from .codes import SET_WORDS, ByteCodes
from .draft import PENDING, Division, Draft, PendingNode, load_pending, store_pending
from .entries import PADDING, fill_entries
from .histograms import Cut
from .queues import SMALL_SIZE
from .search import HistogramSearch

QUEUED_ENTRIES = 4096  # Enough for full batches, and few enough for their rows to stay in the cache.


class TwoClassBuilder(NamedTuple):
    """Takes the place of a `TreeBuilder`, and holds the scratch of one thread."""

    entries: Int32s  # A node is a range of these.
    sampler: FeatureSampler
    draft: Draft
    stack: Array  # Of pending nodes.
    may_vary: Array  # For each of those, a set that has all its columns that vary, and perhaps others.
    search: HistogramSearch
    batches: BatchBuilder
    is_cancelled: Array  # One flag, which another thread may set.

    @classmethod
    def allocate(
        cls, n_rows: int, n_features: int, n_tried: int, max_nodes: int, is_cancelled: Array
    ) -> "TwoClassBuilder":
        """`n_tried` is the most columns that one node tries. Trusts that no count is above MAX_COUNT."""
        most_pending = max_nodes // 2 + 1
        return cls(
            scratch(n_rows + PADDING, np.int32),
            FeatureSampler.allocate(n_features),
            Draft.allocate(max_nodes),
            np.empty(most_pending, PENDING),
            np.empty(most_pending * SET_WORDS, np.uint32),
            HistogramSearch.allocate(n_rows, n_tried),
            BatchBuilder.allocate(min(QUEUED_ENTRIES + SMALL_SIZE, n_rows), n_tried),
            is_cancelled,
        )

    @subroutine
    def grow(
        self,
        codes: ByteCodes,
        sample: TreeSample,
        rules: Rules,
        key: Word,
        part: TreePart,
        tree: Tree,
        records: Array,
    ) -> tuple[int, int, int]:
        """As `TreeBuilder.grow`, for a tree that keeps no records."""
        n_entries, counts = fill_entries(sample, codes.width_bits, self.entries)
        if n_entries == 0:
            return EMPTY_BAG, 0, 0
        codes.apply_ranks(self.entries, n_entries, sample.ranks)
        self.draft.start(counts)
        store_pending(self.stack[0], PendingNode(0, n_entries, counts, 0, 0, key))
        for word in range(len(codes.used_set)):
            self.may_vary[word] = codes.used_set[word]
        share, n_pending = part.share_of(n_entries), 1
        while n_pending:
            n_queued = 0
            while n_pending and n_queued < QUEUED_ENTRIES:
                if self.is_cancelled[0]:
                    return CANCELLED, 0, 0
                n_pending -= 1
                node = load_pending(self.stack[uint64(n_pending)])
                if not _is_in_share(node, share):
                    write_placeholder(self.draft.nodes[uint64(node.position)])
                elif node.stop - node.start <= SMALL_SIZE:
                    self.batches.queues.push(node, rules)
                    n_queued += node.stop - node.start
                elif node.may_split(rules):
                    n_pending += self._split(codes, sample.features, rules, node, n_pending)
            self.batches.grow(self.draft, codes, self.entries, self.sampler, sample.features, rules)
        return self.draft.n_nodes[0], 0, self.draft.copy_depth_first(tree.nodes)

    @subroutine
    def _split(self, codes: ByteCodes, features: Array, rules: Rules, node: PendingNode, place: int) -> int:
        """Split a large node if any cut is allowed. Returns how many children take its `place` on the stack."""
        varying = tail(self.may_vary, place * SET_WORDS)
        cut = self._best_cut(codes, features, rules, node, varying)
        if cut.gain == NO_GAIN:
            return 0
        entries, n_entries = tail(self.entries, node.start), node.stop - node.start
        n_left, below, above = self.search.tile.partition(entries, n_entries, cut.lane % LANES, cut.cut)
        column = int64(self.search.columns[uint64(cut.lane)])
        left, right = self.draft.split(node, Division(column, cut.left, n_left, below, above), codes, varying)
        store_pending(self.stack[uint64(place)], right)
        store_pending(self.stack[uint64(place + 1)], left)
        simd.store(varying, SET_WORDS, simd.load(varying, 0, SET_WORDS))
        return 2

    @subroutine
    def _best_cut(
        self, codes: ByteCodes, features: Array, rules: Rules, node: PendingNode, varying: Array
    ) -> Cut:
        """If the columns that were drawn give no cut, they may all be constant, so it finds out and draws again."""
        entries, search = self.entries[node.start : node.stop], self.search
        for is_second_try in range(2):
            if is_second_try:
                codes.find_varying(entries, len(entries), varying)
            n_lanes = codes.draw_columns(
                self.sampler, features, node.key, rules.max_features, varying, search.columns, 0
            )
            cut = search.best_cut(codes, entries, node.counts, n_lanes, rules.min_samples_leaf, varying)
            if cut.gain > NO_GAIN:
                return cut
        return Cut(NO_GAIN, 0, 0, node.counts)


@subroutine
def _is_in_share(node: PendingNode, share: tuple[int, int]) -> bool:
    """All the parts that a large node overlaps split it. A small one belongs to the part in which it starts."""
    last = node.start if node.stop - node.start <= SMALL_SIZE else node.stop - 1
    return node.start < share[1] and last >= share[0]
