"""Exact interventional SHAP values of fastbag's trees, which are measured against background rows."""

from fastbag_kernels.compiler.dtypes import Floats
from fastbag_kernels.drivers.shap import BackgroundJob, explain_against_background
from fastbag_kernels.inspection.background_shap import (
    SLOT_LANES,
    BackgroundShap,
    shapley_weights,
)
from fastbag_kernels.trees.table import Table

from ..ensembles.state import ModelState
from ..inputs.decoding import dense_rows
from ..parallel.launch import count_workers, launch
from .shap import BLOCK_CELLS, allocate_values, describe_encoding, explained_outputs, finish_values

BLOCK = 512  # The most rows that pass over a tree together.
STEP_NS = 20  # For a row and a background row, for each level of a tree.


def background_shap_values(
    state: ModelState, table: Table, background: Table, hard: bool, n_jobs: int | None, progress: bool | None
) -> Floats:
    """In the shapes of `shap_values`."""
    forest, schema = state.trees("shap_values"), state.schema
    state.check_voting(hard)
    values = allocate_values(state, table.n_rows, 1)
    rows = dense_rows(table)
    partners = dense_rows(background)
    encoding, outputs, depth = describe_encoding(schema), explained_outputs(forest), forest.depth
    weights = shapley_weights(min(depth, schema.n_features))

    row_ns = STEP_NS * len(partners) * forest._sizes.n_steps
    row_cells = (len(weights) + SLOT_LANES) * (len(outputs) + 2) + 5 * depth + schema.n_encoded
    share = -(-len(rows) // count_workers(n_jobs, len(rows), row_ns))
    size = _even_size(share, max(min(BLOCK, BLOCK_CELLS // row_cells), 1))

    def make_job() -> BackgroundJob:
        walk = BackgroundShap.allocate(encoding, weights, outputs, depth, size)
        return BackgroundJob(forest._compiled, hard, rows, size, partners, values, walk)

    n_blocks = -(-len(rows) // size)
    task = explain_against_background
    launch(task, make_job, n_blocks, size * row_ns, n_jobs=n_jobs, progress=progress, unit="block")
    values /= len(forest) * len(partners)
    return finish_values(state, values)


def _even_size(total: int, largest: int) -> int:
    """The size of the fewest parts, of about the same size, into which `total` can be cut."""
    n_parts = -(-total // largest)
    return -(-total // n_parts)
