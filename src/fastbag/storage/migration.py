"""From the older formats. Format 1 had no state: it saved every attribute of a model under the attribute's name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastbag_kernels.trees.nodes import RANK

from ..ensembles.quantile_shifts import no_shifts
from .states import members_to_fields

RENAMED = {
    "_schema_": "schema",
    "classes_": "classes",
    "_grove_": "members",
    "_members_": "members",
    "seed_": "seed",
    "_is_weighted_": "is_weighted",
    "n_estimators_": "n_members",
    "estimator_": "estimator",
    "_design_": "design",
    "_columns_": "feature_design",
    "_sample_weight_": "sample_weight",
    "record_": "record",
    "_tally_": "out_of_bag",
    "_residents_": "leaf_rows",
}
RENAMED_VOTES = {"votes": "n_votes", "leaders": "predicted_classes", "losses": "row_losses"}
# These follow from the rest.
DERIVED = {
    *("n_features_in_", "feature_names_in_", "n_outputs_", "n_classes_", "oob_prediction_"),
    *("oob_decision_function_", "oob_votes_", "oob_coverage_", "oob_error_", "oob_score_", "oob_curve_"),
}


def migrate(number: int, section: Callable[[str], dict[str, Any]]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A model's attributes and the fields of its state in today's format, from the sections of format `number`."""
    attributes = section("attributes")
    attributes, fields = _split_attributes(attributes) if number == 1 else (attributes, section("state"))
    if number < 3 and "design" in fields:  # No ensemble could be sliced or merged.
        fields["origins"] = None
    if number < 5 and "design" in fields:
        fields["calibration"] = None if fields["leaf_rows"] is None else _with_one_knot(fields)
    return attributes, fields


def _with_one_knot(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 4 shifted every row's quantiles alike, if at all. Earlier formats did not shift them."""
    calibration = no_shifts(fields["targets"].shape[1])._asdict()
    if fields.get("calibration") is not None:
        calibration["shifts"] = fields["calibration"][:, None]
    return calibration


def _split_attributes(saved: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The attributes that a user or a subclass had set, and the fields of the state."""
    fields = {RENAMED[name]: value for name, value in saved.items() if name in RENAMED}
    if "members" not in fields and "schema" not in fields:
        return saved, {}
    attributes = {name: value for name, value in saved.items() if name not in RENAMED and name not in DERIVED}
    fields = {"classes": None, "targets": None, "leaf_rows": None} | fields
    if isinstance(trees := fields["members"], dict):  # They had no orders of categories.
        fields["members"] = trees | {
            "n_ranks": np.zeros(len(trees["sizes"]), np.int64),
            "ranks": np.empty(0, RANK),
        }
    else:  # Another library's learners were pickled as objects.
        fields |= members_to_fields(fields["members"], fields["schema"])
    if (votes := fields.get("out_of_bag")) is not None:
        votes = {RENAMED_VOTES.get(name, name): value for name, value in votes.items()}
        fields["out_of_bag"] = votes | {"score": saved["oob_score_"]}
    if fields["leaf_rows"] is not None:
        fields["targets"] = fields["leaf_rows"]["targets"]
    return attributes, fields
