"""The saved fields of a state. The names in quotes are the format, so they never change with the code's own."""

from typing import Any

from fastbag_kernels.uncertainty.quantiles import LeafRows

from ..ensembles.origins import Origins
from ..ensembles.out_of_bag import OutOfBagVotes
from ..ensembles.quantile_shifts import QuantileShifts
from ..ensembles.state import EnsembleState, ModelState
from ..foreign.fitted import FittedEstimators, Member
from ..foreign.table import ForeignSchema
from ..trees.fitted import FittedTrees
from .trees import trees_from_fields, trees_to_fields

# Each lists a class's fields in their order. A new field goes last, and needs a default or a new format.
MODEL = "schema", "classes", "members", "seed", "is_weighted"
ENSEMBLE = (
    *MODEL,
    *("n_members", "estimator", "design", "feature_design", "sample_weight", "record"),
    *("out_of_bag", "targets", "leaf_rows", "origins", "calibration"),
)
OUT_OF_BAG = "sums", "n_votes", "predicted_classes", "row_losses", "total_losses", "newly_covered", "score"
LEAF_ROWS = "roots", "starts", "rows", "shares"
SHIFTS = "knots", "shifts", "is_monotone", "least_tail"
ORIGINS = "records", "estimators", "fits", "replicates"
FOREIGN_MEMBER = "model", "replicate", "features", "classes", "n_outputs", "takes_arrays", "coded", "abstains"


def _named(names: tuple[str, ...], value: Any) -> Any:
    if value is None:
        return None
    values = (
        value if isinstance(value, tuple) else (getattr(value, name) for name in value.__dataclass_fields__)
    )
    return dict(zip(names, values, strict=True))


def _made(kind: type, names: tuple[str, ...], fields: dict[str, Any] | None) -> Any:
    return None if fields is None else kind(*(fields[name] for name in names))


def state_to_fields(state: ModelState) -> dict[str, Any]:
    fields = _named(ENSEMBLE if isinstance(state, EnsembleState) else MODEL, state)
    if isinstance(state, EnsembleState):
        fields.update(
            out_of_bag=_named(OUT_OF_BAG, state.out_of_bag),
            leaf_rows=_named(LEAF_ROWS, state.leaf_rows),
            origins=_named(ORIGINS, state.origins),
            calibration=_named(SHIFTS, state.calibration),
        )
    return fields | members_to_fields(state.members, state.schema)


def members_to_fields(members: Any, schema: Any) -> dict[str, Any]:
    """With the schema, which for another library's learners is only a number of columns and their names."""
    if isinstance(members, FittedTrees):
        return {"members": trees_to_fields(members), "schema": schema}
    learners = [_named(FOREIGN_MEMBER, member) for member in members.members]
    return {
        "members": {"n_outputs": members.n_outputs, "learners": learners},
        "schema": {"n_features": schema.n_features, "names": schema.names, "labels": schema.labels},
    }


def state_from_fields(fields: dict[str, Any]) -> ModelState:
    """It is unsafe until `check_state` has passed it."""
    fields, members = dict(fields), fields["members"]
    if "learners" in members:
        learners = tuple(_made(Member, FOREIGN_MEMBER, each) for each in members["learners"])
        fields["members"] = FittedEstimators(learners, members["n_outputs"])
        header = fields["schema"]
        fields["schema"] = ForeignSchema(header["n_features"], header["names"], labels=header.get("labels"))
    else:
        fields["members"] = trees_from_fields(members)
    if "design" not in fields:
        return _made(ModelState, MODEL, fields)
    fields["out_of_bag"] = _made(OutOfBagVotes, OUT_OF_BAG, fields["out_of_bag"])
    fields["leaf_rows"] = _made(LeafRows, LEAF_ROWS, fields["leaf_rows"])
    fields["origins"] = _made(Origins, ORIGINS, fields["origins"])
    fields["calibration"] = _made(QuantileShifts, SHIFTS, fields["calibration"])
    return _made(EnsembleState, ENSEMBLE, fields)
