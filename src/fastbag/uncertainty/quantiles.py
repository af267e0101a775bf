"""Quantiles of the response, from the training rows that share a row's leaves."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints
from fastbag_kernels.ordered_set import OrderedSet
from fastbag_kernels.uncertainty import quantiles as kernels
from fastbag_kernels.uncertainty.quantiles import LeafRows, WeightsByRank

from ..ensembles.bags import require_out_of_bag
from ..ensembles.chunks import chunks, select_rows
from ..ensembles.origins import Bags
from ..ensembles.quantile_shifts import CALIBRATED_LEVELS, no_shifts
from ..ensembles.record import require_same_rows
from ..ensembles.state import EnsembleState, once_per_state
from ..inputs.rows import as_floats, read_only
from ..parallel.launch import launch, rounds
from ..trees.objective import in_safe_range
from .calibration import learn_shifts, shift_quantiles
from .leaf_rows import BATCH_CELLS, ENTRY_NS

# The rows that calibration samples, and the entries of a tree's leaves that it may read for each training row.
FEWEST_ROWS, MOST_ROWS, ENTRIES_A_ROW = 1000, 5000, 50


def predict_quantiles(
    state: EnsembleState, table: Any, q: ArrayLike, calibrate: bool, n_jobs: int | None
) -> Floats:
    levels = _check_levels("predict_quantiles", state, q)
    return _shape(_quantiles(state, table, levels, calibrate, None, n_jobs), levels)


def oob_quantiles(
    state: EnsembleState, table: Any, q: ArrayLike, calibrate: bool, n_jobs: int | None
) -> Floats:
    levels, bags = _check_levels("oob_quantiles", state, q), state.bags("oob_quantiles")
    require_out_of_bag(bags.design, "oob_quantiles")
    require_same_rows(state.record, table, "oob_quantiles")
    in_bag = _mark_in_bag(bags, slice(None), n_jobs)
    return _shape(_quantiles(state, table, levels, calibrate, in_bag, n_jobs), levels)


def with_calibration(
    state: EnsembleState, table: Any, is_monotone: bool, n_jobs: int | None
) -> EnsembleState:
    """The state with the shifts that the training rows call for, or with none if no row is out of bag."""
    assert state.targets is not None
    bags, weights = state.bags("quantiles"), np.ones(table.n_rows)
    if bags.design.inclusion_probability() == 1:
        return state
    for factors in state.sample_weight, bags.design.draw_weight:
        weights = weights if factors is None else weights * in_safe_range(factors)
    rows = np.flatnonzero(weights)
    n_affordable = MOST_ROWS if is_monotone else _count_affordable(state, len(rows))
    if n_affordable < min(len(rows), FEWEST_ROWS):  # The leaves are so large that they need no correction.
        shifts = no_shifts(state.n_targets)._replace(least_tail=1 / (len(rows) + 1))
        return replace(state, calibration=shifts)
    rows = np.sort(
        np.random.default_rng(state.seed).choice(rows, min(len(rows), n_affordable), replace=False)
    )
    in_bag = _mark_in_bag(bags, rows, n_jobs)
    parts = _unshifted(state, select_rows(table, rows), CALIBRATED_LEVELS, is_monotone, in_bag, n_jobs)
    found = np.concatenate([part for _, part in parts])
    has_votes = ~np.isnan(found[:, 0, 0])
    if not len(rows := rows[has_votes]):
        return state
    shifts = learn_shifts(state.targets[rows], found[has_votes], weights[rows], is_monotone)
    return replace(state, calibration=shifts)


def _count_affordable(state: EnsembleState, n_rows: int) -> int:
    """The number of rows whose quantiles can be found without outlasting the fit."""
    assert state.leaf_rows is not None
    sizes = np.diff(state.leaf_rows.starts[: state.leaf_rows.roots[1] + 1])
    return int(min(ENTRIES_A_ROW * max(n_rows, MOST_ROWS) / np.average(sizes, weights=sizes), MOST_ROWS))


def _shape(found: Floats, levels: Floats) -> Floats:
    """Drop the axis of the outputs if there is one, and that of the levels if they are a single number."""
    found = found[:, 0] if found.shape[1] == 1 else found
    return found if levels.ndim else found[..., 0]


def _mark_in_bag(bags: Bags, rows: Ints | slice, n_jobs: int | None) -> Array:
    """A packed bit for each tree and each of `rows`."""
    batches = rounds(0, bags.n_members, max(BATCH_CELLS // bags.design.n_rows, 1), False, "member")
    return np.concatenate(
        [np.packbits(~bags.out_of_bag(*batch, n_jobs)[:, rows], axis=1) for batch in batches]
    )


def _check_levels(call: str, state: EnsembleState, q: ArrayLike) -> Floats:
    if state.leaf_rows is None:
        merged = ", as each part of a merged model must be" * (state.origins is not None)
        raise ValueError(f"{call} needs a model that was fitted with quantiles=True{merged}")
    levels = as_floats("q", q)
    if levels.ndim > 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"q must be a number from 0 to 1, or a sequence of them, got {q!r}")
    return levels


def _quantiles(
    state: EnsembleState,
    table: Any,
    levels: Floats,
    calibrate: bool,
    ignored: Array | None,
    n_jobs: int | None,
) -> Floats:
    """By row, output and level."""
    levels, found = levels.ravel(), np.empty((table.n_rows, state.n_targets, levels.size))
    if not calibrate:
        for rows, plain in _unshifted(state, table, levels, False, ignored, n_jobs):
            found[rows] = plain
        return found
    if (shifts := state.calibration) is None:
        raise ValueError(
            "Quantiles are calibrated on rows that are out of bag, and this fit left none out. Fit with "
            "bootstrap=True and scheme=None, or pass calibrate=False for the plain quantiles, whose intervals "
            "can be far too narrow"
        )
    for rows, plain in _unshifted(state, table, np.append(levels, 0.5), shifts.is_monotone, ignored, n_jobs):
        for output, targets in enumerate(_list_held_targets(state)):
            found[rows, output] = shift_quantiles(shifts, output, plain[:, output], levels, targets)
    return found


def _unshifted(
    state: EnsembleState,
    table: Any,
    levels: Floats,
    is_monotone: bool,
    ignored: Array | None,
    n_jobs: int | None,
) -> Iterator[tuple[slice, Floats]]:
    """For some rows at a time, the plain quantiles by row, output and level, or if `is_monotone` the predictions.

    `ignored` has a packed bit for each tree and row, which is set if the tree is not to count for the row.
    """
    assert state.leaf_rows is not None
    forest, leaf_rows = state.trees("quantiles"), LeafRows._make(read_only(each) for each in state.leaf_rows)
    for rows, part in chunks(table, len(forest)):
        is_ignored = np.zeros((len(forest), 1), np.int8)
        if ignored is not None:
            bits = np.unpackbits(ignored[:, rows.start // 8 : rows.stop // 8 + 1], axis=1)
            is_ignored = bits.view(np.int8)[:, rows.start % 8 :][:, : part.n_rows]
        if is_monotone:
            means = _mean_outputs(forest.member_outputs(part, n_jobs), 1 - is_ignored[..., None])
            yield rows, means[..., None].repeat(len(levels), axis=2)
            continue
        leaves = forest.leaves(part, n_jobs)
        leaves |= -is_ignored
        by_output = [
            values[_find(leaf_rows, ranks, len(values), levels, leaves, n_jobs)]
            for ranks, values in _rank_targets(state)
        ]
        yield rows, np.stack(by_output, axis=1)


def _mean_outputs(outputs: Floats, counts: Array) -> Floats:
    """The trees are added in order, so that rounding is the same for a row in any company."""
    with np.errstate(invalid="ignore"):
        return sum(outputs * counts) / counts.sum(axis=0)


@once_per_state
def _rank_targets(state: EnsembleState) -> list[tuple[Int32s, Floats]]:
    """For each output, the rank of each training row's target, and the distinct targets followed by NaN."""
    distinct = (np.unique(column, return_inverse=True) for column in np.transpose(state.targets))  # type: ignore[arg-type]
    return [(ranks.astype(np.int32), np.append(values, np.nan)) for values, ranks in distinct]


@once_per_state
def _list_held_targets(state: EnsembleState) -> list[Floats]:
    """For each output, the distinct targets that some leaf holds. Those of rows without weight are not among them."""
    assert state.leaf_rows is not None
    assert state.targets is not None
    is_held = np.zeros(len(state.targets), bool)
    is_held[state.leaf_rows.rows] = True
    return [values[np.flatnonzero(np.bincount(ranks[is_held]))] for ranks, values in _rank_targets(state)]


def _find(
    leaf_rows: LeafRows, ranks: Int32s, n_ranks: int, levels: Floats, leaves: Ints, n_jobs: int | None
) -> Int32s:
    n_trees, n_rows = leaves.shape
    rising, places = np.unique(levels, return_inverse=True)
    found, lowered = np.empty((n_rows, len(rising)), np.int32), kernels.adjust_levels(rising)

    def make_job() -> kernels.QuantilesJob:
        weights = WeightsByRank(scratch(n_ranks), OrderedSet.allocate(n_ranks))
        spans = np.empty((n_trees, 2), np.int64)
        return kernels.QuantilesJob(leaf_rows, ranks, lowered, leaves, weights, spans, found)

    row_ns = ENTRY_NS * n_trees * (1 + 2 * len(leaf_rows.rows) / len(leaf_rows.starts))
    launch(kernels.find_quantiles, make_job, n_rows, row_ns, n_jobs=n_jobs)
    return found[:, places]
