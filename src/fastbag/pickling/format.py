"""A result is pickled as the name of its class and its plain fields, so that its pickle names no module of ours.

docs/internals/format.md describes the format.
"""

import copyreg
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..diagnostics.baselines import BaselineComparison, Contrast
from ..diagnostics.seeds import SeedStability
from ..diagnostics.selection import FeatureSelection
from ..diagnostics.tuning import Tuning
from ..diagnostics.variance import BiasVariance
from ..estimators.distillation import Distillation
from ..evaluation.folds import CrossValidation
from ..evaluation.report import ValidationReport
from ..evaluation.result import Caveat, PredictionError
from ..inspection.partial_dependence import PartialDependence
from ..inspection.permutation import PermutationImportance
from ..inspection.pruning_path import PruningPath
from ..inspection.structure import TreeStructure, describe_tree
from ..metrics.options import MetricOptions
from ..sampling.schemes import Balanced, Bayesian, Blocks, Multinomial, Poisson, Subsample, Wild
from ..statistics.builtin.curve_terms import CurvePoint
from ..statistics.data.layout import Axis, OutputLayout
from ..statistics.intervals.means import MeanErrors
from ..statistics.intervals.nulls import Nulls
from ..statistics.intervals.rates import Rates
from ..statistics.intervals.replicates import Replicates
from ..statistics.intervals.tails import OrderEnds
from ..statistics.intervals.transforms import EndsByLevel
from ..statistics.permutation.result import PermutationTestResult
from ..statistics.plan.resampling import Resampling
from ..statistics.result import BootstrapResult, ConfidenceInterval
from ..statistics.wild.replicates import LinearOutputs, WildReplicates
from ..storage import models
from ..storage.file import ModelFileError
from .calls import Call, CallColumn, describe_call, read_call

FORMAT = 1

Fields = dict[str, Any]


class Kind(NamedTuple):
    type: type
    to_fields: Callable[[Any], Fields]
    from_fields: Callable[[Fields], object]


def _by_attributes(kind: Any) -> Kind:
    """For a dataclass or a named tuple. A field that a pickle lacks takes its default."""
    names = kind._fields if issubclass(kind, tuple) else [field.name for field in dataclasses.fields(kind)]
    attributes = {name.removeprefix("_"): name for name in names}

    def to_fields(result: object) -> Fields:
        return {field: getattr(result, name) for field, name in attributes.items()}

    def from_fields(fields: Fields) -> object:
        unknown = fields.keys() - attributes.keys()
        if unknown:
            raise ModelFileError(f"it has a field {min(unknown)!r} that this release lacks: upgrade fastbag")
        return kind(**{attributes[field]: value for field, value in fields.items()})

    return Kind(kind, to_fields, from_fields)


_TREE_ARRAYS = _by_attributes(TreeStructure)


def _tree_to_fields(tree: TreeStructure) -> Fields:
    """The arrays follow from the tree, which is stored as a model's state is."""
    if tree._own is None:
        return _TREE_ARRAYS.to_fields(tree)
    return {"tree": models.to_pickle(models.ModelParts("TreeStructure", {}, {}, tree._own))}


def _tree_from_fields(fields: Fields) -> object:
    if "tree" not in fields:
        return _TREE_ARRAYS.from_fields(fields)
    state = models.from_pickle(fields["tree"]).state
    assert state is not None
    return describe_tree(state, 0)


_FIGURES = _by_attributes(BootstrapResult)
_REPLICATES = (
    *("layout", "resampling", "centre", "points", "is_derived"),
    *("acceleration", "corrections", "pivots", "fit_errors", "n_jobs", "progress"),
    *(
        "defaults",
        "nulls",
        "mean_errors",
        "t_values",
        "rates",
        "order_ends",
        "trials_of_scores",
        "transformed",
    ),
)


def _bootstrap_to_fields(result: BootstrapResult) -> Fields:
    replicates = result._replicates
    described = {name: getattr(replicates, name) for name in _REPLICATES}
    if isinstance(replicates, WildReplicates):
        described["linear"] = replicates.linear
    inputs = replicates.inputs
    is_needed = "linear" in described or not replicates.is_derived  # A user's function is never stored.
    described["call"] = describe_call(inputs) if inputs and is_needed else None
    if described["call"] is not None:
        described["t_values"] = None  # They are as large as the replicates, and quick to draw again.
    return _FIGURES.to_fields(result) | {"replicates": described}


def _bootstrap_from_fields(fields: Fields) -> object:
    described, estimate = dict(fields["replicates"]), np.ravel(fields["estimate"])
    call = described.pop("call")
    kind = WildReplicates if "linear" in described else Replicates
    values = np.require(fields["bootstrap_distribution"], requirements="W")  # joblib may map it read-only.
    values = values.reshape(len(estimate), -1)
    replicates = kind(estimate=estimate, values=values, inputs=call and read_call(call), **described)
    return _FIGURES.from_fields(fields | {"replicates": replicates})


_RESULTS = (
    *(PermutationTestResult, PredictionError, ValidationReport, CrossValidation),
    *(Tuning, BaselineComparison, BiasVariance, SeedStability, FeatureSelection),
    *(PermutationImportance, PartialDependence, PruningPath, Distillation),
)
# What results hold beside plain values and models.
_PARTS = (
    *(ConfidenceInterval, Caveat, Contrast, MetricOptions),
    *(OutputLayout, Axis, Resampling, CurvePoint, LinearOutputs, Call, CallColumn),
    *(MeanErrors, Nulls, Rates, OrderEnds, EndsByLevel),
    *(Multinomial, Balanced, Subsample, Poisson, Bayesian, Blocks, Wild),
)
# The keys are part of the format. A class that is renamed keeps its key.
KINDS = {
    "BootstrapResult": Kind(BootstrapResult, _bootstrap_to_fields, _bootstrap_from_fields),
    "TreeStructure": Kind(TreeStructure, _tree_to_fields, _tree_from_fields),
    **{kind.__name__: _by_attributes(kind) for kind in (*_RESULTS, *_PARTS)},
}
_NAMES = {kind.type: name for name, kind in KINDS.items()}


def _reduce(result: object) -> tuple[Callable[..., object], tuple[int, str, Fields]]:
    name = _NAMES[type(result)]
    return _unpickle, (FORMAT, name, KINDS[name].to_fields(result))


def _unpickle(number: int, name: str, fields: Fields) -> object:
    with models.loading(f"the pickled {name}"):
        if number > FORMAT or name not in KINDS:
            raise ModelFileError("it comes from a newer release: upgrade fastbag")
        return KINDS[name].from_fields(fields)


_unpickle.__module__ = "fastbag"  # Pickles name it there, wherever this file may move.
for _type in _NAMES:
    copyreg.pickle(_type, _reduce)
