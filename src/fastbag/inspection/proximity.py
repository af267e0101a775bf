"""The share of trees in which two rows end in the same leaf (Breiman's proximity)."""

from typing import TYPE_CHECKING

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Floats, Int32s, Ints
from fastbag_kernels.inspection import proximity as kernels
from fastbag_kernels.inspection.proximity import TREE_LANES, LeafLists, Pairs
from fastbag_kernels.ordered_set import OrderedSet
from fastbag_kernels.trees.table import Table

from ..ensembles.chunks import chunks
from ..inputs.parameters import check_integer
from ..parallel.launch import launch
from ..trees.fitted import FittedTrees
from .structure import number_nodes

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

MOST_ENTRIES = 2**30  # In a result: 12 GiB.
LEAF_NS, ENTRY_NS = 20, 2

Entries = tuple[Floats, Int32s, Ints]  # The shares, their columns, and where each row's start.


def proximity(
    forest: FittedTrees, table: Table, other: Table | None, n_neighbors: int | None, n_jobs: int | None
) -> "csr_matrix":
    """Without `other`, the rows are compared with themselves."""
    try:
        from scipy.sparse import csr_matrix
    except ImportError as error:
        raise ImportError("proximity returns a SciPy matrix: pip install 'fastbag[sparse]'") from error
    shape = table.n_rows, (table if other is None else other).n_rows
    if n_neighbors is not None:
        n_neighbors = min(check_integer("n_neighbors", n_neighbors, low=1), shape[1])
        _check_size(shape[0] * n_neighbors)
    leaves = _find_leaves(forest, table, n_jobs)
    other_leaves = leaves if other is None else _find_leaves(forest, other, n_jobs)
    pairs = Pairs(leaves, other_leaves, _list_rows(forest, other_leaves, n_jobs))
    if n_neighbors is None:
        return csr_matrix(_all_entries(pairs, n_jobs), shape)
    return csr_matrix(_nearest_entries(pairs, n_neighbors, n_jobs), shape)


def _check_size(n_entries: int) -> None:
    if n_entries > MOST_ENTRIES:
        raise ValueError(
            f"The proximities would have at least {n_entries:,} entries, and the limit is {MOST_ENTRIES:,}. "
            "Pass a small n_neighbors, or fewer rows at a time"
        )


def _find_leaves(forest: FittedTrees, table: Table, n_jobs: int | None) -> Int32s:
    leaves = np.zeros((table.n_rows, -(-len(forest) // TREE_LANES) * TREE_LANES), np.int32)
    for rows, part in chunks(table, len(forest)):
        leaves[rows, : len(forest)] = forest.leaves(part, n_jobs).T
    return leaves


def _list_rows(forest: FittedTrees, leaves: Int32s, n_jobs: int | None) -> LeafLists:
    roots = number_nodes(forest)
    lists = LeafLists(roots, np.zeros(roots[-1], np.int32), leaves.T[: len(forest)].copy())

    def make_job() -> kernels.GroupingJob:
        return kernels.GroupingJob(lists, scratch(len(leaves), np.int32))

    tree_ns = LEAF_NS * len(leaves) + forest._sizes.most_nodes
    launch(kernels.list_rows_in_leaves, make_job, len(forest), tree_ns, n_jobs=n_jobs)
    return lists


def _measure_leaves(pairs: Pairs) -> Ints:
    """For each row, how many others are in its leaf of the first tree, which stands for the rest."""
    return np.diff(pairs.lists.ends[: pairs.lists.roots[1]], prepend=0)[pairs.leaves[:, 0]]


def _time_row(pairs: Pairs) -> float:
    return len(pairs.lists.others) * (LEAF_NS + ENTRY_NS * float(_measure_leaves(pairs).mean()))


def _all_entries(pairs: Pairs, n_jobs: int | None) -> Entries:
    (n_trees, n_others), starts = pairs.lists.others.shape, np.zeros(len(pairs.leaves) + 1, np.int64)

    def find(columns: Int32s, shares: Floats) -> None:
        def make_job() -> kernels.ProximityJob:
            spans = scratch(2 * n_trees, np.int64).reshape(-1, 2)
            counts, met = (scratch(n_others + 1, np.int32) for _ in range(2))
            ordered = OrderedSet.allocate(n_others)
            return kernels.ProximityJob(pairs, starts, columns, shares, spans, counts, met, ordered)

        launch(kernels.find_proximities, make_job, len(pairs.leaves), _time_row(pairs), n_jobs=n_jobs)

    _check_size(int(_measure_leaves(pairs).sum()))  # Counting them all would take long.
    find(np.empty(0, np.int32), np.empty(0))
    _check_size(n_entries := int(starts.sum()))
    columns, shares = np.empty(n_entries, np.int32), np.empty(n_entries)
    np.cumsum(starts, out=starts)
    find(columns, shares)
    return shares, columns, starts


def _nearest_entries(pairs: Pairs, n_neighbors: int, n_jobs: int | None) -> Entries:
    n_trees, n_others = pairs.lists.others.shape
    nearest = np.zeros((len(pairs.leaves), n_neighbors), np.int64)

    def make_job() -> kernels.NeighboursJob:
        spans, last_seen = scratch(2 * n_trees, np.int64).reshape(-1, 2), scratch(n_others, np.int32)
        are_same = pairs.leaves is pairs.other_leaves
        return kernels.NeighboursJob(pairs, are_same, nearest, spans, last_seen)

    launch(kernels.find_neighbours, make_job, len(pairs.leaves), _time_row(pairs), n_jobs=n_jobs)
    counts, others = kernels.unpack_ranks(nearest)
    order = others.argsort(axis=1)
    counts, others = (np.take_along_axis(each, order, axis=1) for each in (counts, others))
    is_found = counts > 0
    starts = np.r_[0, is_found.sum(axis=1).cumsum()]
    return counts[is_found].clip(max=n_trees) / n_trees, others[is_found].astype(np.int32), starts
