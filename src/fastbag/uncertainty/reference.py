"""Made-up rows that lie where the training rows do, for a forest that has not kept those."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastbag_kernels.trees.table import Table
from fastbag_kernels.uncertainty.reference import Boxes, narrow_boxes

from ..ensembles.chunks import chunks, select_rows
from ..inputs.features import table_of
from ..inspection.structure import node_statistics
from ..trees.fitted import FittedTrees

N_TREES = 16  # That place each row.
CHUNK_CELLS = 2**19
N_CANDIDATES = 4


def screened_rows(forest: FittedTrees, like: Any, n_rows: int, n_jobs: int | None) -> Iterator[Any]:
    """Of every few reference rows with a similar prediction, the one on which the trees agree best.

    Splits show only part of the ties between features. Where those are close, many reference rows are unlike any
    real one, and the trees disagree there according to which of the tied features each of them chose.
    """
    for table in reference_rows(forest, like, n_rows * N_CANDIDATES):
        for _, part in chunks(table, len(forest) * forest.n_outputs):
            outputs = forest.member_outputs(part, n_jobs)[..., 0]
            means = outputs.mean(axis=0)
            batches = means.argsort(kind="stable").argsort() // N_CANDIDATES
            order = np.lexsort((np.abs(outputs - means).mean(axis=0), batches))
            yield select_rows(part, order[::N_CANDIDATES])


def reference_rows(forest: FittedTrees, like: Any, n_rows: int) -> Iterator[Table]:
    """Tables with the columns of `like`. A feature that no split has placed is missing."""
    rng = np.random.default_rng(0)
    sizes = np.zeros(like.n_features, np.int32) if like.n_categories is None else like.n_categories.copy()
    weights = [
        node_statistics(forest, member, False)[0].weights for member in range(min(len(forest), N_TREES))
    ]
    step, categorical = max(CHUNK_CELLS // like.n_features, 1), np.flatnonzero(sizes)
    for start in range(0, n_rows, step):
        levels = rng.random((min(step, n_rows - start), like.n_features))
        lows, highs = np.full(levels.shape, -np.inf), np.full(levels.shape, np.inf)
        highs[:, categorical] = rng.integers(sizes[categorical], size=(len(levels), len(categorical)))
        for member, own in enumerate(weights):
            boxes = Boxes(lows, highs, sizes)
            narrow_boxes(forest._compiled, member, own, levels.copy(), boxes)
        with np.errstate(invalid="ignore"):
            values = lows / 2 + highs / 2
        np.copyto(values, highs, where=values == -np.inf)
        np.nextafter(lows, np.inf, out=values, where=values == np.inf)
        values[np.isinf(values)] = np.nan
        values[:, categorical] = highs[:, categorical]
        yield table_of(values, like.n_categories)
