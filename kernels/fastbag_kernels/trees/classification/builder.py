"""Grows one tree. Large nodes are split depth first, until enough small ones wait to make full batches."""

from typing import NamedTuple

import numpy as np

from ...compiler import scratch, simd, subroutine
from ...compiler.dtypes import Array, Int32s, int64, uint64
from ...compiler.machine import tail
from ...sampling.streams import Word
from ..bag import TreeSample
from ..batching.draft import Draft
from ..batching.entries import PADDING
from ..batching.queues import QUEUED_ENTRIES, SMALL_SIZE, is_in_share
from ..growth.builder import CANCELLED, EMPTY_BAG, TreePart
from ..lanes import LANES, NO_GAIN
from ..nodes import Tree, write_placeholder
from ..rules import Rules
from ..search.features import FeatureSampler
from .batches import BatchBuilder
from .codes import SET_WORDS, ByteCodes
from .entries import Cut, fill_entries
from .pending import PENDING, Division, GrowingTree, PendingNode, load_pending, store_pending
from .search import HistogramSearch
from .several import SeveralClasses
from .two import TwoClasses


def fit_in_entries(counts: Array, n_classes: int) -> bool:
    """Whether each row of `counts` takes at most half as many entries again as it has counts."""
    max_count = (TwoClasses if n_classes == 2 else SeveralClasses)._field_defaults["max_count"]
    return bool(counts.sum(axis=1, dtype=np.uint32).max() // max_count <= counts.shape[1] // 2)


class ClassificationBuilder(NamedTuple):
    """Takes the place of a `TreeBuilder`, and holds the scratch of one thread."""

    entries: Int32s  # A node is a range of these.
    criterion: TwoClasses | SeveralClasses
    sampler: FeatureSampler
    draft: Draft
    stack: Array  # Of pending nodes.
    may_vary: Array  # For each of those, a set that has all its columns that vary, and perhaps others.
    search: HistogramSearch
    batches: BatchBuilder
    is_cancelled: Array  # One flag, which another thread may set.

    @classmethod
    def allocate(
        cls,
        n_rows: int,
        n_classes: int,
        n_features: int,
        n_tried: int,
        is_weighted: bool,
        max_nodes: int,
        is_cancelled: Array,
    ) -> "ClassificationBuilder":
        """`n_tried` is the most columns that one node tries. Trusts that the counts `fit_in_entries`."""
        most_pending, capacity = max_nodes // 2 + 1, n_rows + n_rows // 2
        return cls(
            scratch(capacity + PADDING, np.int32),
            TwoClasses.allocate(is_weighted) if n_classes == 2 else SeveralClasses.allocate(capacity),
            FeatureSampler.allocate(n_features),
            Draft.allocate(max_nodes),
            np.empty(most_pending, PENDING),
            np.empty(most_pending * SET_WORDS, np.uint32),
            HistogramSearch.allocate(capacity, n_tried),
            BatchBuilder.allocate(capacity, n_tried, np.float32 if n_classes == 2 else np.float64),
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
        out: Tree,
        records: Array,
    ) -> tuple[int, int, int]:
        """As `TreeBuilder.grow`, for a tree that keeps no records."""
        n_entries = fill_entries(self.criterion, sample, codes.width_bits, self.entries)
        if n_entries == 0:
            return EMPTY_BAG, 0, 0
        codes.apply_ranks(self.entries, n_entries, sample.ranks)
        tree = GrowingTree(
            self.draft, self.entries, codes, self.criterion, self.sampler, sample.features, rules
        )
        root = PendingNode(
            0, n_entries, self.criterion.count_root(sample, self.entries, n_entries), 0, 0, key
        )
        self.draft.start()
        self.criterion.write_leaf(self.draft, root)
        store_pending(self.stack[0], root)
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
                if not is_in_share(node, share):
                    write_placeholder(self.draft.nodes[uint64(node.position)])
                elif node.stop - node.start <= SMALL_SIZE:
                    node.join(self.batches.queues, self.criterion, rules)
                    n_queued += node.stop - node.start
                elif node.may_split(self.criterion, rules):
                    n_pending += self._split(tree, node, n_pending)
            self.batches.grow(tree)
        n_items = self.criterion.write_lists(self.draft, self.entries, n_entries, share[0], out.items)
        return self.draft.n_nodes[0], n_items, self.draft.copy_depth_first(out.nodes)

    @subroutine
    def _split(self, tree: GrowingTree, node: PendingNode, place: int) -> int:
        """Split a large node if any cut is allowed. Returns how many children take its `place` on the stack."""
        varying = tail(self.may_vary, place * SET_WORDS)
        cut = self._best_cut(tree, node, varying)
        if cut.gain == NO_GAIN:
            return 0
        entries, n_entries = tail(self.entries, node.start), node.stop - node.start
        n_left, below, above = self.search.tile.partition(entries, n_entries, cut.lane % LANES, cut.cut)
        column = int64(self.search.columns[uint64(cut.lane)])
        left, right = tree.split(node, Division(column, cut.left, n_left, below, above), varying)
        store_pending(self.stack[uint64(place)], right)
        store_pending(self.stack[uint64(place + 1)], left)
        simd.store(varying, SET_WORDS, simd.load(varying, 0, SET_WORDS))
        return 2

    @subroutine
    def _best_cut(self, tree: GrowingTree, node: PendingNode, varying: Array) -> Cut:
        """If the columns that were drawn give no cut, they may all be constant, so it finds out and draws again."""
        entries, search = self.entries[node.start : node.stop], self.search
        for is_second_try in range(2):
            if is_second_try:
                tree.codes.find_varying(entries, len(entries), varying)
            n_lanes = tree.draw_columns(node.key, tree.rules.max_features, varying, search.columns, 0)
            cut = search.best_cut(tree, entries, node.counts, n_lanes, varying)
            if cut.gain > NO_GAIN:
                return cut
        return Cut(NO_GAIN, 0, 0, node.counts)
