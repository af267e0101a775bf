"""Partial dependence of other libraries' learners, which predict all the rows once for each point of the grid."""

import math
from itertools import product
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..ensembles.prediction import mean_outputs
from ..ensembles.state import ModelState
from ..foreign.table import ForeignTable
from ..inputs.cells import NUMBERS
from ..inputs.columns import held_out
from ..inputs.decoding import decode
from ..inputs.features import NUMERIC, Schema, column_of
from .grids import Axis, GridSettings


def predict_on_grid(
    state: ModelState,
    table: ForeignTable,
    settings: GridSettings,
    weights: Floats | None,
    hard: bool,
    n_jobs: int | None,
) -> tuple[list[Axis], Floats]:
    """The outputs at each point, and for each row unless there are weights to average them by."""
    if len(table.shape) != 2:
        raise ValueError(f"partial_dependence needs an X of rows and columns, got shape {table.shape}")
    axes, fillings = zip(*(_foreign_axis(table, settings, each) for each in settings.features), strict=True)
    shape = (table.n_rows,) * (weights is None)
    found = np.empty((state.members.n_outputs, *shape, math.prod(map(len, fillings))))
    for point, chosen in enumerate(product(*fillings)):
        changed = table
        for axis, filling in zip(axes, chosen, strict=True):
            changed = _filled(changed, axis.feature, filling)
        with held_out():
            outputs = mean_outputs(state, changed, hard, n_jobs)
        found[..., point] = outputs.T if weights is None else np.average(outputs, 0, weights)
    return list(axes), found


def _foreign_axis(table: ForeignTable, settings: GridSettings, feature: int) -> tuple[Axis, list[Any]]:
    """With what to fill the column for each point: a number, or one of its own cells, which keeps its type."""
    cells = table.take(None, np.array([feature]))
    schema, own = Schema.learn(cells)
    column, numbers = schema.columns.get(0, NUMERIC), column_of(own, 0)
    name = table.header.name_of(feature)
    axis = settings.make_axis(feature, name, column, numbers)
    distinct, rows = np.unique(numbers, return_index=True)
    places = distinct.searchsorted(axis.points).clip(max=len(distinct) - 1)
    if column.kind != NUMBERS and feature not in settings.custom_values:
        places = np.unique(places)
        axis = axis._replace(points=distinct[places], values=decode(column, distinct[places]))
    if np.array_equal(distinct[places], axis.points, equal_nan=True):
        place = [feature] if table.is_sparse else feature  # SciPy 1.13 has no sparse slices of one axis.
        return axis, [table.data[row : row + 1, place] for row in rows[places].tolist()]
    if column != NUMERIC:
        raise ValueError(f"For another library's learner, custom_values for column {name!r} must occur in X")
    return axis, axis.points.tolist()


def _filled(table: ForeignTable, feature: int, filling: Any) -> ForeignTable:
    is_number = isinstance(filling, float)
    if table.is_frame:
        import narwhals.stable.v2 as nw

        data, name = table.data, table.data.columns[feature]
        if is_number:
            return ForeignTable(data.with_columns(nw.lit(filling).alias(name)).to_native())
        return ForeignTable(data.with_columns(filling[np.zeros(table.n_rows, np.intp)]).to_native())
    dtype = np.float64 if is_number and table.data.dtype.kind in "biu" else table.data.dtype
    data = table.data.astype(dtype).tolil() if table.is_sparse else table.data.astype(dtype)
    data[:, feature] = filling if is_number else filling.sum() if table.is_sparse else filling[0]
    return ForeignTable(data)
