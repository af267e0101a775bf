"""pandas, Polars and Arrow tables as sources.

narwhals takes longer over one column than a forest does over a row, so numbers are read without it.
"""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from .cells import FEW_ROWS, NUMBERS, Cells, plain_numbers, read_series
from .rows import as_native, is_too_wide
from .sources import ArraySource, Source, SparseSource, as_matrix


class FrameSource(Source):
    def __init__(self, name: str, frame: Any, labels: list[Any]) -> None:
        if len(set(labels)) < len(labels):
            raise ValueError(f"{name} has several columns named {Counter(labels).most_common(1)[0][0]!r}")
        self.frame, self.labels, self.shape, self.names = frame, labels, frame.shape, names_of(labels)

    def series(self, feature: int) -> Any:
        return self.frame[self.labels[feature]]

    def _numbers_in(self, series: Any) -> Array | None:
        """Its values, with NaN for gaps, if they are plain numbers."""
        raise NotImplementedError

    @functools.cached_property
    def _in_narwhals(self) -> Any:
        import narwhals.stable.v2 as nw

        return nw.from_native(self.frame)

    def cells(self, feature: int, is_categorical: bool) -> Cells:
        if is_categorical or (numbers := self._numbers_in(self.series(feature))) is None:
            return read_series(self._in_narwhals.get_column(self.labels[feature]))
        return Cells(NUMBERS, numbers)


class PandasSource(FrameSource):
    def __init__(self, name: str, frame: Any, labels: list[Any]) -> None:
        super().__init__(name, frame, labels)
        self.dtypes = set(frame.dtypes.tolist())
        self.is_sparse = {getattr(dtype, "fill_value", None) for dtype in self.dtypes} == {0}
        self.is_numeric = not self.is_sparse and all(dtype.kind in "biuf" for dtype in self.dtypes)

    def simplified(self, is_fitting: bool) -> Source:
        if self.is_sparse:  # As `get_dummies` can give.
            dtype = type(next(iter(self.dtypes)))(float, 0.0)
            return SparseSource(self.frame.astype(dtype).sparse.to_coo(), self.names)
        if is_fitting or self.is_numeric or len(self.frame) > FEW_ROWS:
            return self
        if any(
            str(dtype).startswith("extension<") for dtype in self.dtypes
        ):  # pandas would drop Arrow's type.
            return self
        # Only a fit needs the columns' types, and a few rows convert faster than pandas hands out its columns.
        source = ArraySource(self.frame.to_numpy(object))
        source.names = self.names
        return source

    def numbers(self) -> Array | None:
        return as_matrix(_floats_in(self.frame, self.dtypes)) if self.is_numeric else None

    def _numbers_in(self, series: Any) -> Array | None:
        if series.dtype == object:
            return plain_numbers(series)
        return _floats_in(series, {series.dtype}) if series.dtype.kind in "biuf" else None


def _floats_in(data: Any, dtypes: set[Any]) -> Array:
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return data.to_numpy(np.float64, na_value=np.nan)
    return data.to_numpy() if len(dtypes) == 1 else data.to_numpy(np.float64)


class PolarsSource(FrameSource):
    def numbers(self) -> Array | None:
        return as_matrix(self.frame.to_numpy()) if all(map(_fits_numpy, self.frame.dtypes)) else None

    def series(self, feature: int) -> Any:
        return self.frame.to_series(feature)

    def _numbers_in(self, series: Any) -> Array | None:
        return series.to_numpy() if _fits_numpy(series.dtype) else None


def _fits_numpy(dtype: Any) -> bool:
    return dtype.is_float() or (dtype.is_integer() and not is_too_wide(dtype))


class ArrowSource(FrameSource):
    def series(self, feature: int) -> Any:
        return self.frame.column(feature)

    def _numbers_in(self, series: Any) -> Array | None:
        from pyarrow import types

        return series.to_numpy() if types.is_floating(series.type) or types.is_integer(series.type) else None


def open_frame(name: str, data: Any) -> FrameSource | None:
    """None if `data` is no frame."""
    if isinstance(data, (np.ndarray, list, tuple)):
        return None
    from narwhals import dependencies  # Not at the top, since arrays never need it.

    data = as_native(data)
    if dependencies.is_pandas_like_dataframe(data):
        return PandasSource(name, data, data.columns.tolist())
    if dependencies.is_polars_dataframe(data):
        return PolarsSource(name, data, data.columns)
    if type(data).__name__ == "RecordBatch":
        data = dependencies.get_pyarrow().table(data)
    if dependencies.is_pyarrow_table(data):
        return ArrowSource(name, data, data.schema.names)
    if dependencies.is_polars_lazyframe(data) or dependencies.is_dask_dataframe(data):
        raise TypeError(f"{name} is a lazy frame: collect it first")
    return None


def names_of(labels: Sequence[Any]) -> tuple[str, ...] | None:
    """As in scikit-learn, columns have names only if all are text."""
    is_text = labels and all(issubclass(kind, str) for kind in set(map(type, labels)))
    return tuple(map(str, labels)) if is_text else None
