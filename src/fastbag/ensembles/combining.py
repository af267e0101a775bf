"""The state of some of an ensemble's members, and that of several ensembles together. The members are shared."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Ints
from fastbag_kernels.uncertainty.quantiles import LeafRows

from ..foreign.conventions import is_pairwise
from ..trees.fitted import FittedTrees
from .alignment import align_members, unite_classes, unite_schemas
from .bags import change_design
from .origins import Origins, list_runs
from .quantile_shifts import QuantileShifts, average_shifts
from .record import list_changes, resize_record
from .state import EnsembleState


def select_members(state: EnsembleState, positions: Ints) -> EnsembleState:
    """`positions` are not negative, and there is at least one."""
    members, design = state.kept_members(), state.design
    if np.array_equal(positions, np.arange(len(members))):
        return state
    runs = [(int(positions[first]), int(positions[end - 1]) + 1) for first, end in list_runs(positions)]
    first, *others = (members[start:stop] for start, stop in runs)
    if design is not None and design.given is not None:
        design = change_design(design, counts=design.given[positions])
    leaf_rows = state.leaf_rows and _join_leaf_rows([_slice_leaf_rows(state.leaf_rows, *run) for run in runs])
    selected = replace(state, members=first.joined(others), design=design, leaf_rows=leaf_rows)
    return _with_origins(selected, state.list_origins().take(positions))


def merge_states(states: Sequence[EnsembleState]) -> EnsembleState:
    """The states are all those of regressors, or all those of classifiers."""
    first, *others = states
    if not others:
        return select_members(first, np.arange(first.n_members))
    _require_like_members(states)
    schema, classes = unite_schemas(states), unite_classes(states)
    members = align_members(states, schema, classes)
    has_same_rows = all(_differs_only_in_seed(first, other) for other in others)
    origins = _join_origins([state.list_origins() for state in states], has_same_rows)

    targets, leaf_rows = None, None
    if len(listed := [state.leaf_rows for state in states if state.leaf_rows is not None]) == len(states):
        tables: list[Any] = [state.targets for state in (states[:1] if has_same_rows else states)]
        if not has_same_rows:
            offsets = np.cumsum([0, *map(len, tables)]).tolist()
            listed = [
                own._replace(rows=own.rows + offset) for own, offset in zip(listed, offsets, strict=False)
            ]
        targets, leaf_rows = np.concatenate(tables), _join_leaf_rows(listed)
    merged = replace(
        first,
        schema=schema,
        classes=classes,
        members=members[0].joined(members[1:]),
        is_weighted=any(state.is_weighted for state in states),
        targets=targets,
        leaf_rows=leaf_rows,
        calibration=_average_calibrations(states),
    )
    return _with_origins(merged if has_same_rows else _without_bags(merged), origins)


def _with_origins(state: EnsembleState, origins: Origins) -> EnsembleState:
    """The first members of one fit are what a smaller fit gives, and so need no origins."""
    n_members = len(origins.fits)
    if origins.has_repeats():  # Whatever uses the bags takes them to be independent.
        state = _without_bags(state)
    is_one_fit = (
        state.design is not None
        and (origins.seeds() == state.seed).all()
        and (origins.replicates == np.arange(n_members)).all()
    )
    record = resize_record(state.record, n_members, state.design)
    return replace(
        state, n_members=n_members, record=record, out_of_bag=None, origins=None if is_one_fit else origins
    )


def _without_bags(state: EnsembleState) -> EnsembleState:
    return replace(state, design=None, feature_design=None, sample_weight=None)


def _require_like_members(states: Sequence[EnsembleState]) -> None:
    members = [state.kept_members() for state in states]
    criteria = list(
        dict.fromkeys(each.criterion if isinstance(each, FittedTrees) else None for each in members)
    )
    if len(criteria) > 1:
        if None in criteria:
            raise ValueError("merge cannot mix fastbag's own trees with another library's learners")
        raise ValueError(
            f"merge needs trees with the same criterion, got {criteria[0]!r} and {criteria[1]!r}"
        )
    has_pairs = any(is_pairwise(each) for state in states for each in state.list_origins().estimators)
    if has_pairs and len({state.record["data"]["X"] for state in states}) > 1:
        raise ValueError(
            "merge needs the same X for learners on a matrix of pairs, whose columns are its rows"
        )


def _differs_only_in_seed(first: EnsembleState, other: EnsembleState) -> bool:
    """Given counts do not follow from a seed."""
    return (
        all(state.design is not None and state.design.given is None for state in (first, other))
        and (first.schema, first.record["model"]) == (other.schema, other.record["model"])
        and first.members.n_outputs == other.members.n_outputs
        and not list_changes(first.record, other.record)
    )


def _join_origins(parts: Sequence[Origins], has_same_rows: bool) -> Origins:
    """On the same rows, fits with the same seed are one fit."""
    records = [record for part in parts for record in part.records]
    estimators = [estimator for part in parts for estimator in part.estimators]
    offsets = np.cumsum([0, *(len(part.records) for part in parts)])
    fits = np.concatenate([part.fits + offset for part, offset in zip(parts, offsets, strict=False)])
    if has_same_rows:
        _, firsts, codes = np.unique(
            [each["seed"] for each in records], return_index=True, return_inverse=True
        )
        fits = firsts[codes[fits]]
    joined = Origins(records, estimators, fits, np.concatenate([part.replicates for part in parts]))
    return joined.take(np.arange(len(fits)))


def _average_calibrations(states: Sequence[EnsembleState]) -> QuantileShifts | None:
    parts = [state.calibration for state in states if state.calibration is not None]
    return average_shifts(parts, [state.n_members for state in states]) if len(parts) == len(states) else None


def _slice_leaf_rows(leaf_rows: LeafRows, start: int, stop: int) -> LeafRows:
    roots = leaf_rows.roots[start : stop + 1]
    starts = leaf_rows.starts[roots[0] : roots[-1] + 1]
    entries = slice(starts[0], starts[-1])
    if start:
        roots, starts = roots - roots[0], starts - starts[0]
    return LeafRows(roots, starts, leaf_rows.rows[entries], leaf_rows.shares[entries])


def _join_leaf_rows(parts: Sequence[LeafRows]) -> LeafRows:
    if len(parts) == 1:
        return parts[0]
    roots, starts, rows, shares = zip(*parts, strict=True)
    return LeafRows(_join_bounds(roots), _join_bounds(starts), np.concatenate(rows), np.concatenate(shares))


def _join_bounds(parts: Sequence[Ints]) -> Ints:
    """Each part runs from 0 to the length of what it divides."""
    return np.concatenate([[0], *map(np.diff, parts)]).cumsum()
