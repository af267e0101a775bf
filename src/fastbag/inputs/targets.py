"""The target y: values or classes, in one column or several."""

from decimal import Decimal
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from .categories import locate_labels
from .frames import open_frame
from .labels import as_labels, encode_classes, find_positive, list_labels
from .rows import as_floats, check_finite, check_length
from .sparse import is_sparse

Classes = Array | list[Array]  # A list, with an array an output, only if there are several.

MAX_CLASSES = 2**20


def read_values(y: object, n_rows: int) -> Floats:
    """With shape (rows,) for one output, even if it came as a column, and (rows, outputs) for several."""
    columns = [_as_values(column) for column in split_outputs(y, classify=False)]
    for column in columns:
        check_length("y", column, n_rows)
        check_finite("y", column)
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _as_values(column: object) -> Floats:
    """Text is read alike from every library, and an error names the cell."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "UT":
        column = column.astype(object)
    return as_floats("y", column)


def read_classes(y: object, n_rows: int) -> tuple[Classes, Floats]:
    """The classes, and each row's position among them, shaped as in `read_values`."""
    columns = split_outputs(y, classify=True)
    classes, codes = zip(*(encode_classes("y", column, n_rows) for column in columns), strict=True)
    for labels in classes:
        _refuse_measurements(labels)
        if len(labels) > MAX_CLASSES:
            raise ValueError(f"y has {len(labels):,} classes, and the limit is {MAX_CLASSES:,}")
    if len(classes) == 1:
        return classes[0], codes[0].astype(np.float64)
    return list(classes), np.column_stack(codes).astype(np.float64)


def split_outputs(y: Any, *, classify: bool) -> list[Any]:
    """The columns of y. Each of a frame keeps its own type. A tuple is one class, but a list is a row."""
    if is_sparse(y):
        raise ValueError("y must be dense, and not a sparse matrix: use y.toarray()")
    if (frame := open_frame("y", y)) is not None:
        columns = list(map(frame.series, range(frame.shape[1])))
    elif isinstance(y, list | tuple):
        if not y or (classify and isinstance(y[0], tuple)) or not _is_row(y[0]):
            return [y]
        try:
            columns = [list(column) for column in zip(*y, strict=True)]
        except (TypeError, ValueError):
            raise ValueError("y must be rectangular, with as many outputs in each row") from None
    else:
        array = y if np.ma.isMaskedArray(y) else as_labels("y", y)
        if array.ndim != 2:
            return [array]
        columns = list(array.T)
    if not columns:
        raise ValueError("y must have at least one column")
    return columns


def _is_row(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _refuse_measurements(classes: Array) -> None:
    """Each distinct value of a measurement would become a class, also where it is one part of a label."""
    if classes.dtype.names is not None:
        raise ValueError(
            f"y is a structured array, with the fields {', '.join(classes.dtype.names)}, but a classifier takes one "
            f"label a row. Pass one field, such as y[{classes.dtype.names[0]!r}]"
        )
    if classes.dtype.kind == "O":
        if any(isinstance(label, str) for label in classes):
            return
        parts = [part for label in classes for part in (label if isinstance(label, tuple) else [label])]
        classes = np.array([part for part in parts if isinstance(part, float | np.floating | Decimal)], float)
    if classes.dtype.kind == "f":
        if np.isinf(classes).any():
            raise ValueError("y contains infinity")
        if (classes != np.floor(classes)).any():
            raise ValueError("Unknown label type: y is continuous. Use a regressor, or pass classes as text")


def match_classes(labels: Array, classes: Array) -> Ints:
    """The position of each of a test set's labels among the `classes` of a fit, or -1.

    A test set may have new classes. But if it has only those, it is almost surely coded in another way.
    """
    given, fitted = list_labels(labels), list_labels(classes)
    positions = np.array(locate_labels(given, fitted))
    is_same_kind = isinstance(given[0], str) == isinstance(fitted[0], str)
    if positions.max() < 0 and not (is_same_kind and len(given) == 1):
        raise ValueError(
            f"y has labels such as {given[0]!r}, but none of the classes of the fit, such as {fitted[0]!r}"
        )
    return positions


def is_first_positive(classes: Classes | None) -> bool:
    """Whether there are two classes, of a type whose order is against the sorted one, as "low" < "high" is."""
    return isinstance(classes, np.ndarray) and len(classes) == 2 and find_positive(classes) == 0


def list_classes(classes: Classes) -> list[Array]:
    return classes if isinstance(classes, list) else [classes]


def split_shares(classes: Classes, outputs: Floats) -> list[Floats]:
    """Each output's probabilities, which lie end to end along the last axis."""
    return np.split(outputs, np.cumsum([len(labels) for labels in list_classes(classes)])[:-1], axis=-1)


def labels_at(classes: Classes, positions: Array) -> Array:
    """The labels at `positions`, whose last axis is the output if there are several."""
    positions = positions.astype(np.intp, copy=False)
    if not isinstance(classes, list):
        return classes[positions]
    kinds = {labels.dtype.kind for labels in classes}
    dtype = np.result_type(*classes) if len(kinds) == 1 or kinds <= set("biuf") else np.dtype(object)
    return np.stack([labels.astype(dtype)[positions[..., k]] for k, labels in enumerate(classes)], axis=-1)


def likeliest(classes: Classes, outputs: Floats) -> Array:
    """The position of each output's most probable class; in a tie, the first."""
    if not isinstance(classes, list):
        if outputs.shape[-1] == 2 and outputs.size > 1000:  # argmax is slow for each row, however short.
            return (outputs[..., 1] > outputs[..., 0]).astype(np.intp)
        return outputs.argmax(axis=-1)
    return np.stack([shares.argmax(axis=-1) for shares in split_shares(classes, outputs)], axis=-1)
