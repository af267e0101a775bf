"""A model in version 4 of Treelite's documented serial format.

Treelite's builder takes several calls a node, which is minutes for a large forest. The format takes arrays.
"""

import struct
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array

from ..ensembles.state import ModelState
from ..inputs.parameters import check_flag
from ..inspection.structure import TreeStructure, describe_trees
from ..parallel.launch import interruptibly
from .leaves import node_votes

VERSION = 4, 0, 0
FLOAT64 = 3
REGRESSOR, CLASSIFIER = 1, 2
LEAF, NUMERIC, CATEGORICAL = range(3)
BELOW, AT_MOST = 2, 3
LARGEST = np.finfo(np.float64).max
ALL = -1  # A tree's target or class, when its leaves have a value for each.


def to_treelite(state: ModelState, hard: bool, sparse: bool | None) -> Any:
    trees, schema = describe_trees(state, "to_treelite"), state.schema
    if sparse is None and schema.is_sparse_with_gaps:
        raise ValueError(
            "This model was fitted on a sparse matrix with NaN, which Treelite cannot tell from an absent "
            "entry. Pass sparse=False and predict from dense rows, or sparse=True to read NaN as 0"
        )
    missing_is_zero = schema.is_sparse if sparse is None else check_flag("sparse", sparse)
    if missing_is_zero and schema.n_categories is not None:
        raise ValueError("sparse=True needs a model without categories")
    try:
        from treelite import Model
    except ImportError as error:
        raise ImportError("to_treelite needs Treelite: pip install 'fastbag[treelite]'") from error
    with tempfile.TemporaryDirectory() as folder:  # Treelite would copy bytes in memory three times.
        with (path := Path(folder, "model")).open("wb") as file:
            file.writelines(_header(trees[0], len(trees)))
            for tree in trees:
                file.writelines(_tree(tree, hard, missing_is_zero))
        return interruptibly(partial(Model.deserialize, path), 2 * path.stat().st_size)


def _array(values: ArrayLike, dtype: str) -> bytes:
    array = np.asarray(values, f"<{dtype}", order="C")
    return struct.pack("<Q", array.size) + array.data


def _lists(values: Array, dtype: str, lengths: Array) -> Iterator[bytes]:
    """One list for each node, end to end, and then where each begins and ends."""
    ends = lengths.cumsum()
    yield from (_array(values, dtype), _array(ends - lengths, "i8"), _array(ends, "i8"))


def _header(first: TreeStructure, n_trees: int) -> Iterator[bytes]:
    shape = first.n_outputs, first.max_n_classes
    task = CLASSIFIER if shape[1] > 1 else REGRESSOR
    yield struct.pack("<3i2B", *VERSION, FLOAT64, FLOAT64)
    yield struct.pack("<QiB?i", n_trees, first.n_features, task, True, first.n_outputs)
    yield _array(first.n_classes, "i4")
    yield _array(shape, "i4")
    for size in shape:
        yield _array([ALL if size > 1 else 0] * n_trees, "i4")
    yield _array(list(b"identity_multiclass" if task == CLASSIFIER else b"identity"), "u1")
    yield struct.pack("<2f", 1, 1)  # Constants of other postprocessors.
    yield _array(np.zeros(shape), "f8")  # Base scores.
    yield _array(list(b"{}"), "u1")  # Attributes.
    yield struct.pack("<i", 0)  # Optional fields.


def _tree(tree: TreeStructure, hard: bool, missing_is_zero: bool) -> Iterator[bytes]:
    n_nodes, is_leaf, sets = tree.node_count, tree.feature < 0, dict(tree.left_categories)
    kinds, set_sizes = NUMERIC * ~is_leaf, np.zeros(n_nodes, np.int64)
    kinds[list(sets)], set_sizes[list(sets)] = CATEGORICAL, list(map(len, sets.values()))
    values = node_votes(tree, hard).reshape(n_nodes, -1)
    is_vector = values.shape[1] > 1

    yield struct.pack("<i?", n_nodes, bool(sets))
    yield _array(kinds, "i1")
    for links in tree.children_left, tree.children_right, tree.feature.clip(-1):
        yield _array(links, "i4")
    yield _array(tree.threshold >= 0 if missing_is_zero else tree.missing_go_to_left, "?")
    yield _array(values[:, 0] * (is_leaf & (not is_vector)), "f8")
    # Missing against present has an infinite threshold, which JSON cannot hold.
    yield _array(np.where(kinds == NUMERIC, tree.threshold, 0).clip(-LARGEST, LARGEST), "f8")
    yield _array(np.where(tree.threshold == -np.inf, BELOW, AT_MOST) * (kinds == NUMERIC), "i1")
    yield _array(np.zeros(n_nodes, bool), "?")  # Whether the listed categories go right.
    yield from _lists(values[is_leaf & is_vector], "f8", values.shape[1] * (is_leaf & is_vector))
    yield from _lists(np.concatenate([[], *sets.values()]), "u4", set_sizes)
    counts, gains = np.empty(0) if tree.is_weighted else tree.n_node_samples, np.empty(0)
    for statistic, dtype in (counts, "i8"), (tree.weighted_n_node_samples, "f8"), (gains, "f8"):
        yield _array(statistic, dtype)
        yield _array(np.ones(len(statistic), bool), "?")
    yield struct.pack("<2i", 0, 0)  # Optional fields.
