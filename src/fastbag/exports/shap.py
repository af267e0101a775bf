"""A model as the dictionary that SHAP's `TreeExplainer` takes."""

from typing import Any

import numpy as np

from ..inputs.features import Schema
from ..inspection.structure import TreeStructure
from .leaves import ballots


def to_shap(trees: list[TreeStructure], schema: Schema, classifies: bool, hard: bool) -> dict[str, Any]:
    """Several outputs' classes lie end to end."""
    return {
        "trees": [_convert(tree, schema, hard, len(trees)) for tree in trees],
        "tree_output": "probability" if classifies else "raw_value",
        "objective": None if classifies else "squared_error",
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
        "base_offset": 0.0,
    }


def _convert(tree: TreeStructure, schema: Schema, hard: bool, n_trees: int) -> dict[str, Any]:
    left, right, thresholds = tree.children_left.copy(), tree.children_right.copy(), tree.threshold.copy()
    default = np.where(tree.missing_go_to_left, left, right)
    for node, categories in tree.left_categories.items():
        feature = int(tree.feature[node])
        if (size := len(schema.columns[feature].categories or ())) > 2:
            name = feature if schema.names is None else schema.names[feature]
            raise ValueError(
                f"SHAP's trees split only at thresholds, but column {name!r} is split into sets of its {size} "
                "categories. Fit on ordinal or one-hot codes, or give predict to shap.PermutationExplainer"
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
        "values": np.ascontiguousarray(ballots(tree, hard)[:, is_class] / n_trees),
        "node_sample_weight": tree.weighted_n_node_samples.copy(),
    }
