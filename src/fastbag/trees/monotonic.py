"""Reads `monotonic_cst`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.targets import is_first_positive
from ..inputs.training import Training

MonotonicConstraints = ArrayLike | Mapping[str, int] | Mapping[int, int] | None


def read_directions(given: Any, training: Training) -> tuple[int, ...] | None:
    """1, -1 or 0 for each encoded column, or None if there is nothing to constrain.

    The user constrains the probability of the positive class, and the kernels that of the second.
    """
    if given is None:
        return None
    schema = training.schema
    if training.n_targets > 1:
        raise ValueError(f"monotonic_cst needs one output, but y has {training.n_targets}")
    if training.classes is not None and len(training.classes) > 2:
        raise ValueError(
            f"monotonic_cst needs a regression or two classes, but y has {len(training.classes)}"
        )
    if hasattr(given, "items"):  # A dict, or a pandas Series.
        directions = [0] * schema.n_features
        for key, direction in given.items():
            directions[schema.find_feature("monotonic_cst", key)] = direction
    elif np.ndim(given) != 1 or len(given) != schema.n_features:
        raise ValueError(
            f"monotonic_cst must be a dict, or have one entry for each of the {schema.n_features} features, "
            f"got {given!r}"
        )
    else:
        directions = np.asarray(given, object).tolist()
    for feature, direction in enumerate(directions):
        name = schema.name_of(feature)
        if direction not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst must be -1, 0 or 1, got {direction!r} for feature {name!r}")
        if direction and schema.n_categories is not None and schema.n_categories[feature]:
            raise ValueError(
                f"monotonic_cst cannot constrain feature {name!r}, whose categories have no order. Give it an "
                "ordered type"
            )
    if not any(directions) or (training.classes is not None and len(training.classes) == 1):
        return None
    sign = -1 if is_first_positive(training.classes) else 1
    return tuple(sign * int(direction) for direction in directions) + (0,) * len(schema.parts)
