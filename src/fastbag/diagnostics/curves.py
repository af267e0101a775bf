"""An ensemble's test error as its members are added."""

from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..estimators.ensemble import Ensemble
from ..foreign.table import ForeignTable
from ..inputs.training import require_one_target
from ..metrics.choosing import read_metric
from ..metrics.targets import Targets
from .fits import outputs_of


def error_curves(model: Ensemble, X: Any, y: Any, single: Any) -> tuple[Floats, float]:
    """The error after 1, 2, ... members; and that of `single`, or if it is None, the mean of the members' own."""
    state = model._fitted()
    require_one_target(state.n_targets, "The test error curve")
    members, table, classes = state.kept_members(), model._read(state, X), getattr(model, "classes_", None)
    targets = Targets.read("y_test", y, table.n_rows, classes, is_survival=state.is_survival)
    metric = read_metric(None, "predict", targets)
    sums, (curve, own) = np.zeros((table.n_rows, members.n_outputs)), np.empty((2, len(members)))
    for b in range(len(members)):
        outputs = members[b : b + 1].sum_outputs(table, model._votes_hard(), model.n_jobs)
        sums += outputs
        curve[b], own[b] = metric.overall(targets, sums / (b + 1)), metric.overall(targets, outputs)
    level = float(own.mean())
    if single is not None:
        level = metric.overall(targets, outputs_of(single, ForeignTable(X), classes, "predict"))
    return np.array(list(map(metric.error, curve))), metric.error(level)
