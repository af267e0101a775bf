"""Whether the parts of a loaded state agree with one another, wherever a kernel or a method relies on that."""

from typing import Any

import numpy as np

from fastbag_kernels.trees.nodes import MEAN, OUTPUTS, SECOND_CLASS, leaf_mask
from fastbag_kernels.uncertainty.quantiles import LeafRows

from ..ensembles.origins import Origins
from ..ensembles.out_of_bag import ROW_PADDING, OutOfBagVotes
from ..ensembles.quantile_shifts import CALIBRATED_LEVELS, QuantileShifts
from ..ensembles.settings import MAX_MEMBERS
from ..ensembles.state import EnsembleState, ModelState
from ..foreign.fitted import FittedEstimators
from ..inputs.features import Schema
from ..inputs.parameters import check_integer
from ..inputs.targets import list_classes
from ..sampling.design import Design
from ..trees.fitted import FittedTrees
from .trees import check_trees, require_array


def _require(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(f"its {part} do not agree with the rest")


def check_state(state: ModelState, *, is_pickled: bool) -> None:
    """Raises ValueError, TypeError or KeyError. A pickle's learners are trusted, since they can run code anyway."""
    members = state.members
    if is_pickled and isinstance(members, FittedEstimators):
        return
    _require(type(state.is_weighted) is bool, "weights")
    check_integer("seed", state.seed, high=2**63 - 1)
    if state.classes is not None:
        _check_classes(list_classes(state.classes), members.n_outputs)
    if isinstance(members, FittedTrees):
        _require(type(state.schema) is Schema, "columns")
        _check_leaf_kind(state, members)
        check_trees(members, state.schema)
    if isinstance(members, FittedEstimators):
        _require(all(member.n_outputs == members.n_outputs for member in members.members), "members")
    if isinstance(state, EnsembleState):
        _check_ensemble(state)
    else:
        _require(isinstance(members, FittedTrees) and len(members) == 1, "trees")


def _check_classes(classes: list[Any], n_outputs: int) -> None:
    for labels in classes:
        _require(isinstance(labels, np.ndarray) and labels.ndim == 1 and len(labels), "classes")
    _require(sum(map(len, classes)) == n_outputs, "classes")


def _check_leaf_kind(state: ModelState, trees: FittedTrees) -> None:
    if state.classes is None:
        return _require(trees.leaf_kind == (MEAN if trees.n_outputs == 1 else OUTPUTS), "leaves")
    _require(trees.leaf_kind == OUTPUTS or (trees.leaf_kind, trees.n_outputs) == (SECOND_CLASS, 2), "leaves")


def _check_ensemble(state: EnsembleState) -> None:
    members = state.members
    record, n_members = state.record, check_integer("n_members", state.n_members, low=1)
    _require(len(members) in (0, n_members) and record["n_estimators"] == n_members, "members")
    _require(
        {"X", "y"} <= record["data"].keys() and state.schema.n_features == record["data"]["n_features"],
        "records",
    )
    if state.origins is not None:
        _check_origins(state.origins, len(members))
    if (design := state.design) is None:
        _require(state.origins is not None and state.out_of_bag is None, "draws")
    else:
        _check_draws(state, design)
    if state.leaf_rows is not None:
        n_rows = None if design is None else design.n_rows
        targets = require_array("targets", state.targets, np.float64, n_rows, members.n_outputs)
        _require(np.isfinite(targets).all(), "targets")
        _check_leaf_rows(state.leaf_rows, state.trees("quantiles"), len(targets))
    if state.calibration is not None:
        _check_shifts(state.calibration, members.n_outputs)


def _check_shifts(calibration: QuantileShifts, n_outputs: int) -> None:
    part, least_tail = "shifts of quantiles", calibration.least_tail
    knots = require_array(part, calibration.knots, np.float64, n_outputs, None)
    shifts = require_array(part, calibration.shifts, np.float64, *knots.shape, len(CALIBRATED_LEVELS))
    _require(knots.size and np.isfinite(knots).all() and np.isfinite(shifts).all(), part)
    _require(type(calibration.is_monotone) is bool and type(least_tail) is float and least_tail <= 0.5, part)


def _check_draws(state: EnsembleState, design: Design) -> None:
    features, record = state.feature_design, state.record
    _require(type(design) is Design and design.n_rows == record["data"]["n_rows"], "draws")
    _require(design.seed == state.seed == record["seed"], "draws")
    _require(design.given is None or len(design.given) == state.n_members, "draws")
    _require(
        features is None or (type(features) is Design and features.n_rows == state.schema.n_features), "draws"
    )
    if state.sample_weight is not None:
        require_array("sample_weight", state.sample_weight, np.float64, design.n_rows)
    if state.out_of_bag is not None:
        _check_votes(state.out_of_bag, state, design.n_rows)


def _check_origins(origins: Origins, n_members: int) -> None:
    part, records = "origins", origins.records
    _require(
        type(records) is type(origins.estimators) is list and len(records) == len(origins.estimators), part
    )
    for record in records:
        check_integer("seed", record["seed"], high=2**63 - 1)
    for numbers, limit in (origins.fits, len(records)), (origins.replicates, MAX_MEMBERS):
        require_array(part, numbers, np.int64, n_members)
        _require(n_members and numbers.min() >= 0 and numbers.max() < limit, part)


def _check_votes(votes: OutOfBagVotes, state: EnsembleState, n_rows: int) -> None:
    part, n_outputs = "out-of-bag votes", state.members.n_outputs
    require_array(part, votes.sums, np.float64, n_rows, n_outputs)
    require_array(part, votes.n_votes, np.int64, n_rows)
    require_array(part, votes.row_losses, np.float64, n_rows + ROW_PADDING)
    for totals in votes.total_losses, votes.newly_covered:
        require_array(part, totals, np.float64, state.n_members)
    predicted = require_array(
        part, votes.predicted_classes, np.int32, n_rows * isinstance(state.classes, np.ndarray)
    )
    _require(((predicted >= 0) & (predicted < n_outputs)).all() and type(votes.score) is float, part)


def _check_leaf_rows(leaf_rows: LeafRows, trees: FittedTrees, n_rows: int) -> None:
    lengths, part = [len(tree.nodes) for tree in trees.trees], "rows for quantiles"
    roots = require_array(part, leaf_rows.roots, np.int64, len(trees) + 1)
    starts = require_array(part, leaf_rows.starts, np.int64, sum(lengths) + 1)
    rows = require_array(part, leaf_rows.rows, np.int32, int(starts[-1]))
    shares = require_array(part, leaf_rows.shares, np.float64, len(rows))
    _require(lengths and np.array_equal(roots, np.cumsum([0, *lengths])), part)
    is_leaf = np.concatenate([leaf_mask(tree.nodes) for tree in trees.trees])
    _require(starts[0] == 0 and (starts[1:] >= starts[:-1]).all(), part)
    _require(np.array_equal(starts[1:] > starts[:-1], is_leaf), part)
    _require(rows.min() >= 0 and rows.max() < n_rows and shares.min() >= 0 and shares.max() <= 1, part)
