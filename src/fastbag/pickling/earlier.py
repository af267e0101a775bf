"""Results that were pickled before they had a format, as the attributes of their objects."""

import math
from collections.abc import Callable
from typing import Any

from ..evaluation.result import PredictionError
from ..inspection.structure import TreeStructure, describe_tree
from ..statistics.result import BootstrapResult
from .earlier_bootstrap import upgrade_bootstrap
from .former_names import NAMES, restore_names

Attributes = dict[str, Any]


def _upgrade_error(old: Attributes) -> PredictionError:
    """0.1.0 did not store which figure it recommended."""
    error = PredictionError(**old)
    if "recommended" in old:
        return error
    if math.isnan(error.loo_bootstrap):
        return PredictionError(**old, recommended="optimism_corrected")
    return PredictionError(**old, recommended="point632" if error.reliability >= 0.8 else "point632plus")


def _upgrade_tree(old: Attributes) -> TreeStructure:
    return describe_tree(old["_own"], 0) if "_own" in old else TreeStructure(**old, _own=None)


def _on_unpickling(kind: Any, upgrade: Callable[[Attributes], object]) -> None:
    kind.__setstate__ = lambda result, old: result.__dict__.update(vars(upgrade(old)))


# The other results have only gained fields, which have defaults.
_on_unpickling(BootstrapResult, upgrade_bootstrap)
_on_unpickling(PredictionError, _upgrade_error)
_on_unpickling(TreeStructure, _upgrade_tree)
restore_names(NAMES)
