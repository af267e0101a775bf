"""A model in version 4 of Treelite's documented serial format.

Treelite's builder takes several calls a node, which is minutes for a large forest. Its C interface also takes the
format as a list of frames, each the address of one field, and then uses the arrays where they lie.
"""

import ctypes
from functools import partial
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Ints
from fastbag_kernels.inspection.treelite import (
    CATEGORICAL,
    LeafValues,
    TreeliteNodes,
    TreeliteWriter,
    write_trees,
)
from fastbag_kernels.trees.nodes import leaf_mask

from ..ensembles.state import ModelState
from ..inputs.decoding import count_categories
from ..inputs.parameters import check_flag
from ..inputs.targets import list_classes
from ..inspection.structure import number_nodes
from ..parallel.launch import interruptibly
from ..trees.fitted import FittedTrees

VERSION = 4, 0, 0
FLOAT64 = 3
REGRESSOR, CLASSIFIER = 1, 2
ALL = -1  # A tree's target or class, when its leaves have a value for each.
NODE_NS, CATEGORY_NS = 20, 2
NODE_TYPES = "i1", "i4", "i4", "i4", "?", "f8", "i1", "i8", "i8", "i8", "i8", "f8"  # Of `TreeliteNodes`.
FRAME = np.dtype(
    [("address", np.uintp), ("format", np.uintp), ("item_size", np.uintp), ("n_items", np.uintp)]
)
NO_FORMAT = np.zeros(1, np.uint8)  # Treelite goes by the size of an item.

# An array, and where each tree's part of it starts, followed by where the last ends.
Field = tuple[Array, Ints]


def to_treelite(state: ModelState, hard: bool, sparse: bool | None) -> Any:
    forest, schema = state.trees("to_treelite"), state.schema
    state.check_voting(hard)
    if sparse is None and schema.is_sparse_with_gaps:
        raise ValueError(
            "This model was fitted on a sparse matrix with NaN, which Treelite cannot tell from an absent "
            "entry. Pass sparse=False and predict from dense rows, or sparse=True to read NaN as 0"
        )
    missing_is_zero = schema.is_sparse if sparse is None else check_flag("sparse", sparse)
    if missing_is_zero and schema.n_categories is not None:
        raise ValueError("sparse=True needs a model without categories")
    try:
        import treelite
    except ImportError as error:
        raise ImportError("to_treelite needs Treelite: pip install 'fastbag[treelite]'") from error
    sizes = [1] * forest.n_outputs if state.classes is None else list(map(len, list_classes(state.classes)))
    writer = _allocate(forest, sizes, count_categories(schema), hard, missing_is_zero)
    ns = NODE_NS * len(writer.nodes.cleft) + CATEGORY_NS * len(writer.categories)
    interruptibly(partial(write_trees, forest._compiled, writer), ns)
    header, fields = _header(len(forest), schema.n_encoded, sizes), _tree_fields(writer, state.is_weighted)
    frames = np.concatenate(
        [_frames([(array, np.array([0, array.size])) for array in header]), _frames(fields)]
    )

    library, handle = treelite.core._LIB, ctypes.c_void_p()
    arguments = ctypes.c_void_p(frames.ctypes.data), ctypes.c_size_t(len(frames)), ctypes.byref(handle)
    if library.TreeliteDeserializeModelFromPyBuffer(*arguments):
        raise treelite.TreeliteError(library.TreeliteGetLastError().decode())
    handle.arrays = header, fields  # type: ignore[attr-defined]  # They must live as long as the model.
    return treelite.Model(handle=handle)


def _allocate(
    forest: FittedTrees, sizes: list[int], n_categories: Array, hard: bool, missing_is_zero: bool
) -> TreeliteWriter:
    roots, width = number_nodes(forest), len(sizes) * max(sizes)
    starts = np.column_stack([roots, (roots + np.arange(len(roots))) // 2, np.zeros_like(roots)])
    columns = np.flatnonzero(np.arange(max(sizes)) < np.array(sizes)[:, None])
    leaves = LeafValues(np.zeros((forest.n_leaves if width > 1 else roots[-1], width)), columns)
    n_listed = 0  # At most. Memory that is not written to costs nothing.
    for tree in forest.trees if n_categories.any() else ():
        n_listed += int((n_categories[tree.nodes["feature"]] * ~leaf_mask(tree.nodes)).sum(dtype=np.int64))
    nodes = TreeliteNodes(*_zeros(int(roots[-1]), NODE_TYPES))
    return TreeliteWriter(
        nodes, leaves, np.empty(n_listed, np.uint32), starts, n_categories, hard, missing_is_zero
    )


def _zeros(length: int, dtypes: tuple[str, ...]) -> list[Array]:
    """Arrays in one block of memory, which the system can supply in large pages."""
    ends = np.cumsum([-(-length * np.dtype(dtype).itemsize // 8) for dtype in dtypes])
    parts = np.split(np.zeros(ends[-1], np.int64), ends[:-1])
    return [part.view(dtype)[:length] for part, dtype in zip(parts, dtypes, strict=True)]


def _header(n_trees: int, n_features: int, sizes: list[int]) -> list[Array]:
    shape = len(sizes), max(sizes)
    task = CLASSIFIER if shape[1] > 1 else REGRESSOR
    fields = [
        *((number, "i4") for number in VERSION),
        *2 * [(FLOAT64, "u1")],  # Thresholds and leaves.
        (n_trees, "u8"),
        (n_features, "i4"),
        (task, "u1"),
        (True, "?"),  # Whether the trees are averaged.
        (len(sizes), "i4"),
        (sizes, "i4"),
        (shape, "i4"),
        *(([ALL if size > 1 else 0] * n_trees, "i4") for size in shape),
        (list(b"identity_multiclass" if task == CLASSIFIER else b"identity"), "u1"),
        *2 * [(1, "f4")],  # Constants of other postprocessors.
        (np.zeros(shape), "f8"),  # Base scores.
        (list(b"{}"), "u1"),  # Attributes.
        (0, "i4"),  # Optional fields.
    ]
    return [np.array(values, dtype) for values, dtype in fields]


def _tree_fields(writer: TreeliteWriter, is_weighted: bool) -> list[Field]:
    nodes, values, (by_node, by_leaf, by_category) = writer.nodes, writer.leaves.values, writer.starts.T
    n_nodes, width, by_tree, nowhere = by_node[-1], values.shape[1], np.arange(len(by_node)), 0 * by_node
    counted = nowhere if is_weighted else by_node
    return [
        (np.diff(by_node).astype(np.int32), by_tree),
        (np.logical_or.reduceat(nodes.node_type == CATEGORICAL, by_node[:-1]), by_tree),
        *((array, by_node) for array in nodes[:5]),
        (values if width == 1 else np.zeros(n_nodes), by_node),
        (nodes.threshold, by_node),
        (nodes.cmp, by_node),
        (np.zeros(n_nodes, bool), by_node),  # Whether the listed categories go right.
        (values, width * by_leaf if width > 1 else nowhere),
        (nodes.leaf_vector_begin, by_node),
        (nodes.leaf_vector_end, by_node),
        (writer.categories, by_category),
        (nodes.category_list_begin, by_node),
        (nodes.category_list_end, by_node),
        # Each statistic is followed by whether each node has it: the count, the weight and the gain.
        (nodes.sum_hess[: counted[-1]].astype(np.int64), counted),
        (np.ones(counted[-1], bool), counted),
        (nodes.sum_hess, by_node),
        (np.ones(n_nodes, bool), by_node),
        (np.empty(0), nowhere),
        (np.empty(0, bool), nowhere),
        *2 * [(np.zeros(len(by_tree), np.int32), by_tree)],  # Optional fields.
    ]


def _frames(fields: list[Field]) -> Array:
    """The frames of the first tree, then those of the next."""
    frames = np.empty((len(fields[0][1]) - 1, len(fields)), FRAME)
    for own, (array, starts) in zip(frames.T, fields, strict=True):
        own["address"], own["n_items"] = array.ctypes.data + array.itemsize * starts[:-1], np.diff(starts)
        own["format"], own["item_size"] = NO_FORMAT.ctypes.data, array.itemsize
    return frames.ravel()
