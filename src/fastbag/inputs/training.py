"""X, y and weights together, as a fit takes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.trees.table import Table

from .features import Schema
from .labels import encode_labels
from .rows import as_floats, check_finite, check_length, check_weights


@dataclass(frozen=True)
class Training:
    schema: Schema
    table: Table
    targets: Floats  # Values, or positions in `classes`.
    classes: Array | None
    weights: Floats | None

    @classmethod
    def read(
        cls, X: Any, y: Any, sample_weight: ArrayLike | None, *, classify: bool, reader: type[Schema] = Schema
    ) -> "Training":
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        schema, table = reader.learn(X)
        classes, targets = read_classes(y, table.n_rows) if classify else (None, read_values(y, table.n_rows))
        weights = (
            None if sample_weight is None else check_weights("sample_weight", sample_weight, table.n_rows)
        )
        return cls(schema, table, targets, classes, weights)


def read_values(y: Any, n_rows: int) -> Floats:
    values = as_floats("y", y)
    check_length("y", values, n_rows)
    check_finite("y", values)
    return values


def read_classes(y: Any, n_rows: int) -> tuple[Array, Floats]:
    classes, codes = encode_labels("y", y, n_rows)
    if classes.dtype.kind == "f":
        if np.isinf(classes).any():
            raise ValueError("y contains infinity")
        if (classes != np.floor(classes)).any():
            raise ValueError(
                "Unknown label type: y is continuous. Use a regressor, or pass the classes as text"
            )
    return classes, codes.astype(np.float64)
