"""Reads the frames and series that a user's function returns."""

from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ...inputs.rows import as_floats
from ...tables import is_frame, library_of, series_names_of
from ..terms.term import as_outputs
from .pandas_blocks import has_row_numbers


def read_outputs(values: Any) -> Floats:
    return as_outputs(as_floats("statistic", values) if library_of(values) else values)


def simplify(values: Any) -> Any:
    """Frames give None or NA for an undefined value, and Polars gives a frame of one row for several values."""
    values = values.as_py() if hasattr(values, "as_py") else values
    if values is None or type(values).__name__ == "NAType":
        return np.nan
    if isinstance(values, dict):
        return {key: simplify(item) for key, item in values.items()}
    if type(values) in (list, tuple):
        return list(map(simplify, values))
    if is_frame(values) and values.shape[0] == 1:
        names, outputs = series_names_of(values) or (), read_outputs(values)[0]
        return dict(zip(names, outputs, strict=True)) if len(set(names)) == len(names) else outputs
    return values


def find_keys(values: Any) -> list[Any] | None:
    """The columns that label a frame's rows, or none if its index does. None if nothing does, or it is no frame.

    A frame whose rows are labelled as its columns are, such as one of correlations, is a plain matrix.
    """
    if not is_frame(values):
        return None
    if library_of(values) == "pandas" and not has_row_numbers(values):
        return None if values.index.equals(values.columns) else []
    import narwhals.stable.v2 as nw

    schema, keys, has_figures = nw.from_native(values).schema, [], values.shape[0] == 1
    for name, kind in schema.items():
        if kind.is_numeric() or kind in (nw.Unknown, nw.Object) or (kind == nw.Boolean and has_figures):
            has_figures = True
        else:  # Booleans are labels only ahead of the figures, in a frame of several rows.
            keys.append(name)
    return keys if 0 < len(keys) < len(schema) else None


def list_cells(frame: Any, keys: list[Any]) -> dict[Any, float]:
    """Each figure, by the labels of its row and of its column, unless there is only one column of figures."""
    if keys:
        import narwhals.stable.v2 as nw

        whole = nw.from_native(frame).sort(keys)  # Polars gives groups in any order.
        rows, frame = whole.select(keys).rows(), whole.drop(keys).to_native()
        names = [name for name in whole.columns if name not in keys]
    else:
        rows, names = [row if isinstance(row, tuple) else (row,) for row in frame.index], list(frame.columns)
    labels = [(*row, name) if len(names) > 1 else row for row in rows for name in names]
    if len(set(labels)) < len(labels):
        raise ValueError("statistic returned a frame in which two rows or two columns have the same label")
    cells = zip(labels, as_floats("statistic", frame).ravel().tolist(), strict=True)
    return {label[0] if len(label) == 1 else label: value for label, value in cells}
