"""X in the form that it came in: an array, or a data frame of any library that narwhals knows."""

from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from .cells import Cells, read_array, read_series
from .parameters import MAX_ROWS
from .rows import as_array, as_floats
from .sparse import is_sparse, sparse_table_of

MAX_FEATURES = 2**30


class Source:
    shape: tuple[int, ...]
    names: tuple[str, ...] | None = None

    def numbers(self) -> Array | None:
        """All of X as a contiguous matrix of floats, if every column has a numeric type."""
        raise NotImplementedError

    def cells(self, feature: int, is_categorical: bool) -> Cells:
        raise NotImplementedError


class ArraySource(Source):
    def __init__(self, X: Any) -> None:
        self.array = X if isinstance(X, np.ma.MaskedArray) else as_array("X", X)
        if self.array.dtype.kind in "US" and not isinstance(X, np.ndarray):
            self.array = np.array(X, object)  # Numbers beside text stay numbers.
        self.shape = self.array.shape

    def numbers(self) -> Array | None:
        return _as_matrix(self.array) if self.array.dtype.kind in "biufc" else None

    def cells(self, feature: int, is_categorical: bool) -> Cells:
        return read_array(self.array[:, feature])


class FrameSource(Source):
    def __init__(self, frame: Any) -> None:
        self.frame, self.shape, self.names = frame, frame.shape, names_of(frame)
        self.labels = frame.columns

    def numbers(self) -> Array | None:
        dtypes = set(self.frame.schema.dtypes())
        if all(dtype.is_float() or dtype.is_integer() for dtype in dtypes):
            return _as_matrix(self.frame.to_numpy())
        return None

    def cells(self, feature: int, is_categorical: bool) -> Cells:
        return read_series(self.frame.get_column(self.labels[feature]), is_categorical)


class SparseSource(Source):
    def __init__(self, matrix: Any, names: tuple[str, ...] | None = None) -> None:
        self.matrix, self.shape, self.names = matrix, matrix.shape, names

    def table(self) -> Any:
        """A `SparseTable`, which can stand wherever a `Table` is asked for."""
        return sparse_table_of(self.matrix)


def open_source(X: Any) -> Source:
    source = _choose_source(X)
    if len(shape := source.shape) != 2:
        raise ValueError(
            f"X must be 2-d, rows by features, got shape {shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row"
        )
    for size, what, limit in zip(shape, ("row", "feature"), (MAX_ROWS, MAX_FEATURES), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
        if size > limit:
            raise ValueError(f"X has {size:,} {what}s, and the limit is {limit:,}")
    return source


def _choose_source(X: Any) -> Source:
    if is_sparse(X):
        return SparseSource(X)
    if (frame := as_frame("X", X)) is None:
        return ArraySource(X)
    # pandas' own sparse frames, such as `get_dummies` can give.
    if frame.implementation.is_pandas() and {getattr(each, "fill_value", None) for each in X.dtypes} == {0}:
        dtype = frame.implementation.to_native_namespace().SparseDtype(float, 0.0)
        return SparseSource(X.astype(dtype).sparse.to_coo(), names_of(frame))
    return FrameSource(frame)


def as_frame(name: str, data: Any) -> Any:
    """A narwhals frame, or None if `data` is no frame."""
    if isinstance(data, np.ndarray | list | tuple):
        return None
    import narwhals.stable.v2 as nw  # Not at the top, since arrays never need it.

    if type(data).__name__ == "RecordBatch":
        return nw.from_arrow(data, backend="pyarrow")
    try:
        frame = nw.from_native(data, pass_through=True)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame: collect it first")
    return frame if isinstance(frame, nw.DataFrame) else None


def names_of(frame: Any) -> tuple[str, ...] | None:
    """As in scikit-learn, columns have names only if all are text."""
    names = tuple(frame.columns)
    return tuple(map(str, names)) if names and all(isinstance(name, str) for name in names) else None


def _as_matrix(array: Array) -> Array:
    """Contiguous float32 and float64 arrays are used where they lie."""
    is_usable = type(array) is np.ndarray and array.flags.forc and array.flags.aligned
    return array if is_usable and array.dtype in (np.float32, np.float64) else as_floats("X", array)
