"""SHAP values as the `shap.Explanation` that SHAP's plots take."""

from typing import Any, Self

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.trees.table import Table

from ..ensembles.prediction import mean_outputs
from ..ensembles.state import ModelState
from ..inputs.decoding import decode, dense_rows, write_values
from ..inputs.features import Schema
from ..inspection.background_shap import background_shap_values
from ..inspection.outputs import name_outputs
from ..inspection.shap import expected_value, shap_values


class _Time(float):
    """A number that prints as its time. Plain text would give SHAP's scatter plot a tick for every row."""

    text: str

    @classmethod
    def of(cls, number: float, text: str) -> Self:
        time = cls(number)
        time.text = text
        return time

    def __repr__(self) -> str:
        return self.text


class _Category(str):
    """A name with an invisible last character, since SHAP's bar plot cuts final zeros even from text."""

    def __str__(self) -> str:
        return self[:-1]

    def __repr__(self) -> str:
        return repr(str(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and str(self) == str(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(str(self))


def explain(
    state: ModelState,
    table: Table,
    background: Table | None,
    hard: bool,
    n_jobs: int | None,
    progress: bool | None,
) -> Any:
    try:
        import shap
    except ImportError as error:
        raise ImportError(
            "explain needs SHAP: pip install 'fastbag[shap]'. shap_values works without it"
        ) from error
    if background is None:
        values, base = shap_values(state, table, hard, n_jobs, progress), expected_value(state, hard, n_jobs)
    else:
        values = background_shap_values(state, table, background, hard, n_jobs, progress)
        base = mean_outputs(state, background, hard, n_jobs).mean(axis=0)
    rows = dense_rows(table)[:, : state.schema.n_features]
    shown = _show_columns(state.schema, rows) if state.schema.columns else None
    return shap.Explanation(
        values,
        base_values=np.full((len(rows), *values.shape[2:]), base),
        data=rows,
        display_data=shown,
        feature_names=list(state.schema.list_names()),
        output_names=list(name_outputs(state)) if values.ndim == 3 else None,
    )


def _show_columns(schema: Schema, rows: Floats) -> Array:
    """The rows with names for categories and times. Dates in `rows` become years, and durations seconds."""
    shown = rows.astype(object)
    for feature, column in schema.columns.items():
        is_present = ~np.isnan(rows[:, feature])
        distinct, codes = np.unique(rows[is_present, feature], return_inverse=True)
        values = decode(column, distinct)
        labels: list[Any] = write_values(values)
        if column.categories is None:
            if values.dtype.kind in "Mm":
                distinct = _in_years(values) if values.dtype.kind == "M" else values / np.timedelta64(1, "s")
                rows[is_present, feature] = distinct[codes]
            labels = list(map(_Time.of, distinct, labels))
        else:
            labels = [
                _Category(f"{name}\N{ZERO WIDTH SPACE}") if name.endswith("0") else name for name in labels
            ]
            shown[~is_present, feature] = "missing"
        shown[is_present, feature] = np.array(labels, object)[codes]
    return shown


def _in_years(times: Array) -> Floats:
    """Such as 2022.5 for the middle of 2022."""
    times, years = times.astype("M8[us]"), times.astype("M8[Y]")
    starts, ends = years.astype(times.dtype), (years + 1).astype(times.dtype)
    return 1970 + years.astype(np.int64) + (times - starts) / (ends - starts)
