"""Survival curves from a state: the mean, over the trees, of the curve of the leaf that each row reaches."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.survival.curves import NO_LEAF, CurvesJob, write_curves
from fastbag_kernels.trees.table import Table

from ..inputs.rows import as_floats
from ..parallel.launch import launch
from .bags import require_out_of_bag
from .chunks import chunks
from .record import require_same_rows
from .state import EnsembleState, ModelState

MOST_VALUES = 2**29
LEAF_NS = 100


def predict_curves(
    state: ModelState,
    table: Table,
    times: ArrayLike | None,
    is_survival: bool,
    n_jobs: int | None,
    may_vote: Array | None = None,
) -> Floats:
    """Survival functions or cumulative hazards, by row and time. `may_vote` is by tree and row."""
    state.kept_members()
    forest = state.trees("A survival curve")
    asked = _read_times(forest.times if times is None else times, table.n_rows)
    rising, columns = np.unique(asked, return_inverse=True)
    is_in_order = np.array_equal(rising, asked.ravel())
    steps = np.array([(tree.steps.ctypes.data, len(tree.steps)) for tree in forest.trees], np.int64)
    row_ns = LEAF_NS * len(forest) + 3 * len(rising) + steps[:, 1].sum() / forest.n_leaves * len(forest)
    curves = np.zeros((table.n_rows, asked.size))
    for rows, part in chunks(table, len(forest) + len(rising)):
        leaves = forest.leaves(part, n_jobs)
        if may_vote is not None:
            leaves[~may_vote[:, rows]] = NO_LEAF
        found = curves[rows] if is_in_order else np.zeros((part.n_rows, len(rising)))
        make_job = partial(CurvesJob, steps, leaves, rising, is_survival, found)
        launch(write_curves, make_job, part.n_rows, row_ns, n_jobs=n_jobs)
        if not is_in_order:
            curves[rows] = found[:, columns]
    return curves if asked.ndim else curves[:, 0]


def predict_curves_out_of_bag(
    state: EnsembleState, table: Table, times: ArrayLike | None, n_jobs: int | None
) -> Floats:
    call = "oob_survival_function"
    bags = state.bags(call)
    require_out_of_bag(bags.design, call)
    require_same_rows(state.record, table, call)
    return predict_curves(state, table, times, True, n_jobs, bags.out_of_bag(0, state.n_members, n_jobs))


def _read_times(times: object, n_rows: int) -> Floats:
    asked = as_floats("times", times)
    if asked.ndim > 1 or not asked.size:
        raise ValueError(f"times must be one time or a list of at least one, got shape {asked.shape}")
    if not (asked >= 0).all():
        raise ValueError(f"times must not be negative or missing, got {asked[~(asked >= 0)].flat[0]:g}")
    if n_rows * asked.size > MOST_VALUES:
        raise ValueError(
            f"{n_rows:,} rows at {asked.size:,} times are past the limit of {MOST_VALUES:,} values. Pass the times "
            "that you need as times=, or fewer rows at once"
        )
    return asked
