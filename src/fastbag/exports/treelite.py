"""A model in version 4 of Treelite's documented serial format.

Treelite's builder takes several calls a node, which is minutes for a large forest. The format takes arrays.
"""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array

from ..inspection.structure import TreeStructure
from .leaves import ballots

VERSION = 4, 0, 0
FLOAT64 = 3
REGRESSOR, CLASSIFIER = 1, 2
LEAF, NUMERIC, CATEGORICAL = range(3)
AT_MOST = 3
ALL = -1  # A tree's target or class, when its leaves have a value for each.


def to_treelite(trees: list[TreeStructure], hard: bool) -> Any:
    try:
        from treelite import Model
    except ImportError as error:
        raise ImportError("to_treelite needs Treelite: pip install 'fastbag[treelite]'") from error
    first, n_trees = trees[0], len(trees)
    shape = first.n_outputs, first.max_n_classes
    task = CLASSIFIER if shape[1] > 1 else REGRESSOR
    parts = [
        struct.pack(
            "<3i2BQiB?i", *VERSION, FLOAT64, FLOAT64, n_trees, first.n_features, task, True, shape[0]
        ),
        _array(first.n_classes, "i4"),
        _array(shape, "i4"),
        *(_array([ALL if size > 1 else 0] * n_trees, "i4") for size in shape),
        _array(list(b"identity_multiclass" if task == CLASSIFIER else b"identity"), "u1"),
        struct.pack("<2f", 1, 1),  # Constants of other postprocessors.
        _array(np.zeros(shape), "f8"),  # Base scores.
        _array(list(b"{}"), "u1"),  # Attributes.
        struct.pack("<i", 0),  # Optional fields.
    ]
    parts += (part for tree in trees for part in _tree(tree, hard))
    return Model.deserialize_bytes(b"".join(parts))


def _array(values: ArrayLike, dtype: str) -> bytes:
    array = np.asarray(values).astype(f"<{dtype}")
    return struct.pack("<Q", array.size) + array.tobytes()


def _lists(values: Array, dtype: str, lengths: Array) -> bytes:
    """One list for each node, end to end, and then where each begins and ends."""
    ends = lengths.cumsum()
    return _array(values, dtype) + _array(ends - lengths, "u8") + _array(ends, "u8")


def _tree(tree: TreeStructure, hard: bool) -> Iterator[bytes]:
    n_nodes, is_leaf, sets = tree.node_count, tree.feature < 0, tree.left_categories
    kinds, set_sizes = np.where(is_leaf, LEAF, NUMERIC), np.zeros(n_nodes, np.int64)
    kinds[list(sets)], set_sizes[list(sets)] = CATEGORICAL, list(map(len, sets.values()))
    values = ballots(tree, hard).reshape(n_nodes, -1)
    is_vector = values.shape[1] > 1

    yield struct.pack("<i?", n_nodes, bool(sets))
    yield _array(kinds, "i1")
    yield from (
        _array(each, "i4") for each in (tree.children_left, tree.children_right, tree.feature.clip(-1))
    )
    yield _array(tree.missing_go_to_left, "?")
    yield _array(np.where(is_leaf & (not is_vector), values[:, 0], 0), "f8")
    yield _array(np.where(kinds == NUMERIC, tree.threshold, 0), "f8")
    yield _array(AT_MOST * (kinds == NUMERIC), "i1")
    yield _array(np.zeros(n_nodes), "?")  # Whether the listed categories go right.
    yield _lists(values[is_leaf & is_vector], "f8", values.shape[1] * (is_leaf & is_vector))
    yield _lists(np.concatenate([[], *sets.values()]), "u4", set_sizes)
    counts = np.empty(0) if tree.is_weighted else tree.n_node_samples
    for statistic, dtype in (
        (counts, "u8"),
        (tree.weighted_n_node_samples, "f8"),
        (np.empty(0), "f8"),
    ):  # No gains.
        yield _array(statistic, dtype) + _array(np.ones(len(statistic)), "?")
    yield struct.pack("<2i", 0, 0)  # Optional fields.
