"""Made-up rows that lie where the training rows do, for a forest that has not kept those."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastbag_kernels.trees.table import Table
from fastbag_kernels.uncertainty.reference import Boxes, narrow_boxes

from ..inputs.features import table_of
from ..inspection.structure import _measure
from ..trees.grove import Grove

N_TREES = 16  # That place each row.
CHUNK_CELLS = 2**19


def reference_rows(grove: Grove, like: Any, n_rows: int) -> Iterator[Table]:
    """Tables with the columns of `like`. A feature that no split has placed is missing, and categories are random."""
    rng, sizes = np.random.default_rng(0), like.n_categories
    is_numeric = np.ones(like.n_features, bool) if sizes is None else sizes == 0
    weights = [_measure(grove, member, False)[0].weights for member in range(min(len(grove), N_TREES))]
    step = max(CHUNK_CELLS // like.n_features, 1)
    for start in range(0, n_rows, step):
        shape = min(step, n_rows - start), like.n_features
        lows, highs, _ = boxes = Boxes(np.full(shape, -np.inf), np.full(shape, np.inf), is_numeric)
        for member, own in enumerate(weights):
            narrow_boxes(grove._compiled, member, own, rng.random(len(lows)), boxes)
        with np.errstate(all="ignore"):  # The bits of a set of categories can be any float.
            values = lows / 2 + highs / 2
            np.copyto(values, highs, where=values == -np.inf)
            np.nextafter(lows, np.inf, out=values, where=values == np.inf)
        values[np.isinf(values)] = np.nan
        if sizes is not None:
            values[:, ~is_numeric] = rng.integers(sizes[~is_numeric], size=(len(lows), (~is_numeric).sum()))
        yield table_of(values, sizes)
