"""What each node predicts, as the ensemble counts it."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..inspection.structure import TreeStructure


def node_votes(tree: TreeStructure, hard: bool) -> Floats:
    """With shape (nodes, outputs, classes). A hard vote goes wholly to the first class of the majority."""
    if not hard:
        return tree.value
    return 1.0 * (np.arange(tree.max_n_classes) == tree.value.argmax(axis=2, keepdims=True))
