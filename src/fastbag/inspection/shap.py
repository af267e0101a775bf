"""Exact path-dependent SHAP values of fastbag's trees, and their interactions."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints
from fastbag_kernels.drivers.shap import Rules, ShapJob, SingleRowJob, explain_blocks, explain_single_rows
from fastbag_kernels.inspection.covers import BRANCH, CoversJob, measure_covers
from fastbag_kernels.inspection.shap import LANES, MOST_OUTPUTS, TreeShap
from fastbag_kernels.inspection.sides import Encoding
from fastbag_kernels.inspection.single_row_shap import SingleRowShap
from fastbag_kernels.trees.nodes import OUTPUTS, SECOND_CLASS
from fastbag_kernels.trees.table import Table

from ..ensembles.state import ModelState, once_per_state
from ..inputs.decoding import count_categories, dense_rows
from ..inputs.features import Schema
from ..parallel.launch import count_workers, launch, rounds
from ..trees.fitted import FittedTrees

BLOCK = 64  # The most rows that pass over a tree together.
BLOCK_CELLS = 2**20  # There are fewer if they would need more scratch than this.
FEW_ROWS = 3  # These are quicker one by one,
SINGLE_ROW_CELLS = 2**23  # unless a tree has more nodes times points than this.
NODE_NS = 15
NONE_HIDDEN = -1
MOST_VALUES = 2**31  # In a result: 16 GiB.


class _Covers(NamedTuple):
    """What follows from the trees alone. It takes about half as much memory as they do."""

    starts: Ints
    branches: Array
    orders: Int32s
    rules: Rules
    means: Floats  # Of soft votes, and of hard ones.
    depth: int


def shap_values(
    state: ModelState, table: Table, hard: bool, n_jobs: int | None, progress: bool | None
) -> Floats:
    """By row and feature, and by output unless the model predicts one number."""
    forest = state.trees("shap_values")
    state.check_voting(hard)
    values, rows = allocate_values(state, table.n_rows, 1), dense_rows(table)
    covers, encoding = _measure(state, n_jobs), describe_encoding(state.schema)
    is_small = covers.rules.points.shape[1] * forest._sizes.most_nodes <= SINGLE_ROW_CELLS
    if len(rows) <= FEW_ROWS and is_small and forest.leaf_kind != OUTPUTS and not hard:
        values[..., -1] = _explain_single_rows(forest, covers, encoding, rows, values.shape[1], n_jobs)
    else:
        hidden = np.full(len(rows), NONE_HIDDEN)
        _explain_blocks(forest, covers, encoding, rows, hidden, hard, values, n_jobs, progress)
    return finish_values(state, values)


def shap_interaction_values(
    state: ModelState, table: Table, hard: bool, n_jobs: int | None, progress: bool | None
) -> Floats:
    """By row and pair of features, and by output unless the model predicts one number.

    With each feature known by chance t, a pair's entry is half the integral of the derivative by both. The
    expected prediction is linear in each chance, so its derivative by one is what hiding that feature takes
    away, divided by t. Each row is therefore explained once for each feature, with that one hidden.
    """
    forest, n_features = state.trees("shap_interaction_values"), state.schema.n_features
    state.check_voting(hard)
    values, rows = allocate_values(state, table.n_rows, 2), dense_rows(table)
    covers, encoding = _measure(state, n_jobs), describe_encoding(state.schema)
    rules, features = covers.rules, np.arange(n_features)
    over_t = covers._replace(rules=rules._replace(weights=rules.weights / rules.points))

    def explain(covers: _Covers, rows: Floats, hidden: Ints) -> Floats:
        """By row, hidden feature, feature and output."""
        own, copies = allocate_values(state, len(rows) * len(hidden), 1), rows.repeat(len(hidden), axis=0)
        _explain_blocks(
            forest, covers, encoding, copies, np.tile(hidden, len(rows)), hard, own, n_jobs, False
        )
        return own.reshape(len(rows), len(hidden), n_features, -1)

    step = max(min(BLOCK_CELLS // values[0].size, 4 * BLOCK), 1)
    for start, stop in rounds(0, len(rows), step, progress, "row"):
        partly_hidden = explain(over_t, rows[start:stop], np.r_[features, NONE_HIDDEN])
        pairs = (partly_hidden[:, -1:] - partly_hidden[:, :-1]) / 2
        pairs[:, features, features] = 0.0
        pairs = (pairs + pairs.swapaxes(1, 2)) / 2  # They differ only by rounding.
        totals = explain(covers, rows[start:stop], np.array([NONE_HIDDEN]))[:, 0]
        pairs[:, features, features] = totals - pairs.sum(axis=2)
        values[start:stop] = pairs
    return finish_values(state, values)


def describe_encoding(schema: Schema) -> Encoding:
    return Encoding(count_categories(schema), schema.owners)


def allocate_values(state: ModelState, n_rows: int, n_feature_axes: int) -> Floats:
    """Zeros, with a last axis for the outputs."""
    shape = n_rows, *n_feature_axes * [state.schema.n_features], state.members.n_outputs
    if math.prod(shape) > MOST_VALUES:
        raise ValueError(
            f"The result would have {' x '.join(f'{size:,}' for size in shape)} values, and the limit is "
            f"{MOST_VALUES:,}. Explain fewer rows at a time"
        )
    return np.zeros(shape)


def explained_outputs(forest: FittedTrees) -> range:
    """Of two classes only the second, since the first loses what the second gains."""
    return range(int(forest.leaf_kind == SECOND_CLASS), forest.n_outputs)


def finish_values(state: ModelState, values: Floats) -> Floats:
    """The result in SHAP's shape, from the values of the `explained_outputs`."""
    if state.trees("shap_values").leaf_kind == SECOND_CLASS:
        values[..., 0] -= values[..., 1]
    return values[..., 0] if _is_one_number(state) else values


def _explain_blocks(
    forest: FittedTrees,
    covers: _Covers,
    encoding: Encoding,
    rows: Floats,
    hidden: Ints,
    hard: bool,
    values: Floats,
    n_jobs: int | None,
    progress: bool | None,
) -> None:
    starts, branches, _, rules, _, depth = covers
    (n_rows, n_features), outputs = rows.shape, explained_outputs(forest)
    n_points, n_outputs = int(rules.sizes[-1]), min(len(outputs), MOST_OUTPUTS)
    row_ns = len(branches) * (1 + n_points // 8) * min(n_outputs, 4) + 2 * values[0].size
    n_vectors = -(-n_rows // LANES)
    share = -(-n_vectors // count_workers(n_jobs, n_vectors, LANES * row_ns))
    affordable = BLOCK_CELLS // (LANES * ((depth + 1) * n_points + n_features * n_outputs))
    size = LANES * max(min(BLOCK // LANES, share, affordable), 1)
    padded = np.pad(hidden.astype(np.float64), (0, LANES))

    def make_job() -> ShapJob:
        walk = TreeShap.allocate(encoding, depth, forest._sizes.most_nodes, size, n_points, n_outputs)
        block = (scratch(size * n_features * width, zeros=False) for width in (1, n_outputs))
        trees = forest._compiled, starts, branches, rules
        return ShapJob(*trees, hard, rows, padded, size, outputs.start, values, walk, *block)

    n_blocks, block_ns = -(-n_rows // size), size * row_ns + 4 * NODE_NS * len(branches)
    launch(explain_blocks, make_job, n_blocks, block_ns, n_jobs=n_jobs, progress=progress, unit="block")


def _explain_single_rows(
    forest: FittedTrees,
    covers: _Covers,
    encoding: Encoding,
    rows: Floats,
    n_features: int,
    n_jobs: int | None,
) -> Floats:
    starts, branches, orders, rules, _, depth = covers
    values, n_points = np.zeros((len(rows), n_features)), rules.points.shape[1]

    def make_job() -> SingleRowJob:
        passes = SingleRowShap.allocate(encoding, depth, forest._sizes.most_nodes, n_points)
        return SingleRowJob(forest._compiled, starts, branches, orders, rules, rows, values, passes)

    launch(explain_single_rows, make_job, len(rows), len(branches) * 2 * n_points, n_jobs=n_jobs)
    return values


def expected_value(state: ModelState, hard: bool, n_jobs: int | None) -> Any:
    state.trees("expected_value_")
    state.check_voting(hard)
    means = _measure(state, n_jobs).means[int(hard)]
    return float(means[0]) if _is_one_number(state) else means.copy()


def _is_one_number(state: ModelState) -> bool:
    return state.classes is None and state.n_targets == 1


@once_per_state
def _measure(state: ModelState, n_jobs: int | None) -> _Covers:
    forest = state.trees("shap_values")
    starts = np.cumsum([0, *(len(tree.nodes) // 2 + 1 for tree in forest.trees)])
    branches, means = np.zeros(starts[-1], BRANCH), np.zeros((len(forest), 2, forest.n_outputs))
    orders = np.zeros(starts[-1], np.int32)
    n_distinct, n_nodes = np.empty(len(forest), np.int64), forest._sizes.most_nodes

    def make_job() -> CoversJob:
        counters = (scratch(size, np.int64) for size in (n_nodes, n_nodes, state.schema.n_features))
        return CoversJob(
            forest._compiled,
            state.schema.owners,
            starts,
            branches,
            orders,
            means,
            n_distinct,
            scratch(n_nodes),
            *counters,
        )

    launch(measure_covers, make_job, len(forest), NODE_NS * n_nodes, n_jobs=n_jobs)
    depth = forest.depth
    return _Covers(starts, branches, orders, _choose_rules(n_distinct), means.mean(axis=0), depth)


def _choose_rules(n_distinct: Ints) -> Rules:
    """Paths on d features give polynomials of degree d - 1, which d / 2 points integrate exactly.

    Their Bernstein coefficients are differences of predictions, so the error of n points also falls as
    exp(-2 n² / d). From about 100 features on, fewer than d / 2 leave it far below that of rounding.
    """
    needed = np.ceil(np.minimum(n_distinct / 2, np.sqrt(24 * n_distinct))).astype(np.int64)
    sizes, chosen = np.unique(needed.clip(1), return_inverse=True)
    shape = len(sizes), -(-sizes[-1] // LANES) * LANES
    points, weights = np.ones(shape), np.zeros(shape)
    for rule, size in enumerate(sizes.tolist()):
        points[rule, :size], weights[rule, :size] = _gauss_legendre(size)
    return Rules(points, weights, sizes, chosen)


@functools.cache
def _gauss_legendre(size: int) -> tuple[Floats, Floats]:
    points, weights = np.polynomial.legendre.leggauss(size)
    return (points + 1) / 2, weights / 2
