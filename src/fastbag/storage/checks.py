"""Whether a loaded model's parts agree with one another, wherever a kernel relies on that."""

from typing import Any

import numpy as np

from fastbag_kernels.trees.nodes import MEAN, OUTPUTS, SECOND_CLASS

from ..inputs.features import Schema
from ..inputs.parameters import check_integer
from ..inputs.targets import list_classes
from ..sampling.design import Design
from ..trees.fitted import FittedTrees
from .trees import check_grove, require_array


def _require(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(f"its {part} do not agree with the rest")


def check_model(model: Any, *, may_be_foreign: bool) -> None:
    """Raises ValueError, TypeError or KeyError."""
    learned, is_ensemble = vars(model), hasattr(type(model), "inbag_counts")
    if "_schema_" not in learned:
        _require(may_be_foreign or not any(name.endswith("_") for name in learned), "fitted attributes")
        return
    schema, forest = learned["_schema_"], learned["_members_" if is_ensemble else "_grove_"]
    if may_be_foreign and not isinstance(forest, FittedTrees):
        return
    _require(type(schema) is Schema and schema.n_features == learned["n_features_in_"], "columns")
    _require(type(forest) is FittedTrees and (is_ensemble or len(forest) == 1), "trees")
    _require(type(learned["_is_weighted_"]) is bool, "weights")
    check_integer("seed_", learned["seed_"], high=2**63 - 1)
    _check_outputs(learned, forest, model._classifies)
    check_grove(forest, schema)
    if is_ensemble:
        _check_ensemble(learned, forest, model._classifies)
    if "_residents_" in learned:
        _check_residents(learned["_residents_"], forest, learned["_design_"].n_rows)


def _check_outputs(learned: dict[str, Any], forest: FittedTrees, classifies: bool) -> None:
    n_targets = learned["n_outputs_"]
    if not classifies:
        _require("classes_" not in learned and forest.n_outputs == n_targets, "outputs")
        _require(forest.leaf_kind == (MEAN if n_targets == 1 else OUTPUTS), "leaves")
        return
    classes = list_classes(learned["classes_"])
    for labels in classes:
        _require(isinstance(labels, np.ndarray) and labels.ndim == 1 and len(labels), "classes")
    _require(len(classes) == n_targets and sum(map(len, classes)) == forest.n_outputs, "classes")
    _require(
        forest.leaf_kind == OUTPUTS or (forest.leaf_kind, forest.n_outputs) == (SECOND_CLASS, 2), "leaves"
    )


def _check_ensemble(learned: dict[str, Any], forest: FittedTrees, classifies: bool) -> None:
    design, columns, accumulator = learned["_design_"], learned["_columns_"], learned["_tally_"]
    n_members = check_integer("n_estimators_", learned["n_estimators_"], low=1)
    _require(len(forest) in (0, n_members) and learned["record_"]["n_estimators"] == n_members, "members")
    _require(type(design) is Design and design.n_rows == learned["record_"]["data"]["n_rows"], "draws")
    _require(design.seed == learned["seed_"], "draws")
    _require(design.given is None or len(design.given) == n_members, "draws")
    if columns is not None:
        _require(type(columns) is Design and columns.n_rows == learned["n_features_in_"], "draws")
    member = learned["estimator_"]
    _require(hasattr(type(member), "tree_") and member._classifies == classifies, "members")
    _require(not member.__sklearn_is_fitted__(), "members")
    if learned["_sample_weight_"] is not None:
        require_array("sample_weight", learned["_sample_weight_"], np.float64, design.n_rows)
    if accumulator is not None:
        require_array(
            "the out-of-bag tally", accumulator["sums"], np.float64, design.n_rows, forest.n_outputs
        )
        leaders = accumulator["leaders"]
        _require(leaders.dtype == np.int32 and ((leaders >= 0) & (leaders < forest.n_outputs)).all(), "votes")


def _check_residents(leaf_rows: dict[str, Any], forest: FittedTrees, n_rows: int) -> None:
    lengths, part = [len(tree.nodes) for tree in forest.trees], "rows for quantiles"
    targets = require_array(part, leaf_rows["targets"], np.float64, n_rows, forest.n_outputs)
    roots = require_array(part, leaf_rows["roots"], np.int64, len(forest) + 1)
    starts = require_array(part, leaf_rows["starts"], np.int64, sum(lengths) + 1)
    rows = require_array(part, leaf_rows["rows"], np.int32, int(starts[-1]))
    shares = require_array(part, leaf_rows["shares"], np.float64, len(rows))
    _require(lengths and np.array_equal(roots, np.cumsum([0, *lengths])) and np.isfinite(targets).all(), part)
    is_leaf = np.concatenate([tree.nodes["child"] < 0 for tree in forest.trees])
    _require(starts[0] == 0 and (starts[1:] >= starts[:-1]).all(), part)
    _require(np.array_equal(starts[1:] > starts[:-1], is_leaf), part)
    _require(rows.min() >= 0 and rows.max() < n_rows and shares.min() >= 0 and shares.max() <= 1, part)
