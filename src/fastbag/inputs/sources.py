"""X in the form that it came in: an array, a sparse matrix, or a pandas, Polars or Arrow table.

narwhals takes longer over one column than a forest does over a row, so numbers are read without it.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from .cells import FEW_ROWS, NUMBERS, Cells, plain_numbers, read_array, read_series
from .parameters import MAX_ROWS
from .rows import as_array, as_floats
from .sparse import is_sparse, sparse_table_of

MAX_FEATURES = 2**30


def open_source(X: Any, *, is_fitting: bool) -> "Source":
    source = open_frame("X", X) or (SparseSource(X) if is_sparse(X) else ArraySource(X))
    if len(shape := source.shape) != 2:
        raise ValueError(
            f"X must be 2-d, rows by features, got shape {shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row"
        )
    for size, what, limit in (shape[0], "row", MAX_ROWS), (shape[1], "feature", MAX_FEATURES):
        if size == 0:
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
        if size > limit:
            raise ValueError(f"X has {size:,} {what}s, and the limit is {limit:,}")
    return source.simplified(is_fitting) if isinstance(source, PandasSource) else source


def open_frame(name: str, data: Any) -> "FrameSource | None":
    """None if `data` is no frame."""
    if isinstance(data, (np.ndarray, list, tuple)):
        return None
    from narwhals import dependencies  # Not at the top, since arrays never need it.

    if dependencies.is_pandas_like_dataframe(data):
        return PandasSource(name, data, data.columns.tolist())
    if dependencies.is_polars_dataframe(data):
        return PolarsSource(name, data, data.columns)
    if dependencies.is_pyarrow_table(data) or type(data).__name__ == "RecordBatch":
        return ArrowSource(name, data, data.schema.names)
    if dependencies.is_polars_lazyframe(data) or dependencies.is_dask_dataframe(data):
        raise TypeError(f"{name} is a lazy frame: collect it first")
    return None


def names_of(labels: Sequence[Any]) -> tuple[str, ...] | None:
    """As in scikit-learn, columns have names only if all are text."""
    is_text = labels and all(issubclass(kind, str) for kind in set(map(type, labels)))
    return tuple(map(str, labels)) if is_text else None


class Source:
    shape: tuple[int, ...]
    names: tuple[str, ...] | None = None

    def numbers(self) -> Array | None:
        """All of X as a contiguous matrix of floats, or None if it must be read a column at a time."""
        return None

    def cells(self, feature: int, is_categorical: bool) -> Cells:
        raise NotImplementedError


def _as_matrix(array: Array) -> Array:
    """Contiguous float32 and float64 arrays are used where they lie."""
    flags, dtype = array.flags, array.dtype
    is_usable = type(array) is np.ndarray and flags.forc and flags.aligned and dtype.isnative
    return array if is_usable and dtype.char in "fd" else as_floats("X", array)


class ArraySource(Source):
    def __init__(self, X: Any) -> None:
        self.array = X if isinstance(X, np.ma.MaskedArray) else as_array("X", X)
        if self.array.dtype.kind in "US" and not isinstance(X, np.ndarray):
            self.array = np.array(X, object)  # Numbers beside text stay numbers.
        self.shape = self.array.shape

    def numbers(self) -> Array | None:
        return _as_matrix(self.array) if self.array.dtype.kind in "biufc" else None

    def cells(self, feature: int, is_categorical: bool) -> Cells:
        return read_array(self.array[:, feature], is_categorical)


class SparseSource(Source):
    def __init__(self, matrix: Any, names: tuple[str, ...] | None = None) -> None:
        self.matrix, self.shape, self.names = matrix, matrix.shape, names

    def table(self) -> Any:
        """A `SparseTable`, which can stand wherever a `Table` is asked for."""
        return sparse_table_of(self.matrix)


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

    def cells(self, feature: int, is_categorical: bool) -> Cells:
        series = self.series(feature)
        if is_categorical or (numbers := self._numbers_in(series)) is None:
            return read_series(series)
        return Cells(NUMBERS, numbers)


class PandasSource(FrameSource):
    def __init__(self, name: str, frame: Any, labels: list[Any]) -> None:
        super().__init__(name, frame, labels)
        self.dtypes = set(frame.dtypes.tolist())
        self.is_numeric = all(dtype.kind in "biuf" for dtype in self.dtypes)

    def simplified(self, is_fitting: bool) -> Source:
        if {getattr(dtype, "fill_value", None) for dtype in self.dtypes} == {0}:  # As `get_dummies` can give.
            dtype = type(next(iter(self.dtypes)))(float, 0.0)
            return SparseSource(self.frame.astype(dtype).sparse.to_coo(), self.names)
        if is_fitting or self.is_numeric or len(self.frame) > FEW_ROWS:
            return self
        # Only a fit needs the columns' types, and a few rows convert faster than pandas hands out its columns.
        source = ArraySource(self.frame.to_numpy(object))
        source.names = self.names
        return source

    def numbers(self) -> Array | None:
        return _as_matrix(_floats_in(self.frame, self.dtypes)) if self.is_numeric else None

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
        is_numeric = all(dtype.is_float() or dtype.is_integer() for dtype in self.frame.dtypes)
        return _as_matrix(self.frame.to_numpy()) if is_numeric else None

    def series(self, feature: int) -> Any:
        return self.frame.to_series(feature)

    def _numbers_in(self, series: Any) -> Array | None:
        return series.to_numpy() if (dtype := series.dtype).is_float() or dtype.is_integer() else None


class ArrowSource(FrameSource):
    def series(self, feature: int) -> Any:
        import pyarrow

        column = self.frame.column(feature)
        return column if isinstance(column, pyarrow.ChunkedArray) else pyarrow.chunked_array([column])

    def _numbers_in(self, series: Any) -> Array | None:
        from pyarrow import types

        return series.to_numpy() if types.is_floating(series.type) or types.is_integer(series.type) else None
