"""pandas, Polars and Arrow data. Each library has one module, which alone knows its types.

They read numbers and labels without narwhals, which takes longer over one column than a forest does over a row.
"""

from collections.abc import Hashable

import numpy as np

from ...tables import library_of
from ..rows import as_native
from . import arrow, pandas, polars
from .source import FrameSource

_ADAPTERS = {"pandas": pandas, "polars": polars, "pyarrow": arrow}


def open_frame(name: str, data: object) -> FrameSource | None:
    """None if `data` is no frame."""
    if isinstance(data, (np.ndarray, list, tuple, dict)):
        return None
    from narwhals import dependencies  # Not at the top, since arrays never need it.

    data = as_native(data)
    if dependencies.is_pandas_like_dataframe(data):
        return pandas.PandasSource(name, data)
    if dependencies.is_polars_dataframe(data):
        return polars.PolarsSource(name, data, data.columns)
    if type(data).__name__ == "RecordBatch":
        data = dependencies.get_pyarrow().table(data)
    if dependencies.is_pyarrow_table(data):
        return arrow.ArrowSource(name, data, data.schema.names)
    if dependencies.is_polars_lazyframe(data) or dependencies.is_dask_dataframe(data):
        raise TypeError(f"{name} is a lazy frame: collect it first")
    return None


def open_series(name: str, series: object) -> FrameSource | None:
    """A series or an array of one of the libraries, as a frame of one column. None for anything else."""
    adapter = _ADAPTERS.get(library_of(series) or "")
    return None if adapter is None else open_frame(name, adapter.as_frame(as_native(series)))


def list_levels(series: object) -> list[Hashable] | None:
    """All the values that a series' type allows, from the lowest. None unless that is an ordered type."""
    adapter = _ADAPTERS.get(library_of(series) or "")
    return None if adapter is None else adapter.list_levels(as_native(series))
