"""A model as the dictionary that SHAP's `TreeExplainer` takes."""

from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..ensembles.state import ModelState
from ..inputs.features import Schema
from ..inspection.structure import TreeStructure, describe_trees


def to_shap(state: ModelState, hard: bool, rows: Floats | None) -> dict[str, Any]:
    """Several outputs' classes lie end to end."""
    trees, schema, classifies = describe_trees(state, "to_shap"), state.schema, state.classes is not None
    converted = [_convert(tree, schema, hard, len(trees)) for tree in trees]
    if rows is not None:
        _round_thresholds(converted, rows, schema)
    return {
        "trees": converted,
        "tree_output": "probability" if classifies else "raw_value",
        "objective": None if classifies else "squared_error",
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
        "base_offset": 0.0,
    }


def _convert(tree: TreeStructure, schema: Schema, hard: bool, n_trees: int) -> dict[str, Any]:
    left, right, thresholds = tree.children_left.copy(), tree.children_right.copy(), np.array(tree.threshold)
    default = np.where(tree.missing_go_to_left, left, right)
    for node, categories in tree.left_categories.items():
        feature = int(tree.feature[node])
        if (size := len(schema.columns[feature].categories or ())) > 2:
            raise ValueError(
                f"SHAP's trees split only at thresholds, but column {schema.name_of(feature)!r} is split into sets "
                f"of its {size} categories. Use model.shap_values or model.explain"
            )
        thresholds[node] = len(categories) - 0.5
        if categories.tolist() == [1]:
            left[node], right[node] = right[node], left[node]
    is_class = np.arange(tree.max_n_classes) < tree.n_classes[:, None]
    return {
        "children_left": left,
        "children_right": right,
        "children_default": default,
        "features": tree.feature.copy(),
        "thresholds": thresholds,
        "values": np.ascontiguousarray(_node_votes(tree, hard)[:, is_class] / n_trees),
        "node_sample_weight": tree.weighted_n_node_samples.copy(),
    }


def _node_votes(tree: TreeStructure, hard: bool) -> Floats:
    """With shape (nodes, outputs, classes). A hard vote goes wholly to the first class of the majority."""
    if not hard:
        return tree.value
    return 1.0 * (np.arange(tree.max_n_classes) == tree.value.argmax(axis=2, keepdims=True))


def _round_thresholds(trees: list[dict[str, Any]], rows: Floats, schema: Schema) -> None:
    """Move each to the single on one side of it or the other, whichever leaves all of `rows` on their sides."""
    features, exact = (np.concatenate([tree[name] for tree in trees]) for name in ("features", "thresholds"))
    with np.errstate(over="ignore"):
        rounded = exact.astype(np.float32)
    others = np.nextafter(rounded, np.where(rounded > exact, -np.inf, np.inf).astype(np.float32))
    order = features.argsort()
    bounds = features[order].searchsorted(np.arange(schema.n_encoded + 1))
    for feature, nodes in enumerate(np.split(order, bounds)[1:-1]):
        values = np.sort(rows[:, feature])
        n_left, by_nearest, by_other = (
            values.searchsorted(t[nodes], "right") for t in (exact, rounded, others)
        )
        if ((by_nearest != n_left) & (by_other != n_left)).any():
            raise ValueError(
                f"Column {schema.name_of(feature)!r} has values that single precision cannot tell apart. "
                "Use model.shap_values(X, background)"
            )
        rounded[nodes] = np.where(by_nearest == n_left, rounded[nodes], others[nodes])
    ends = np.cumsum([len(tree["features"]) for tree in trees])
    for tree, own in zip(trees, np.split(rounded.astype(np.float64), ends[:-1]), strict=True):
        tree["thresholds"] = own
