"""X as a foreign learner takes it: sliced, but not checked for numbers."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ..inputs.arrow_types import decode_dictionaries, without_views
from ..inputs.features import Loop, Schema, in_turn
from ..inputs.frames import open_frame
from ..inputs.headers import Header
from ..inputs.parameters import MAX_ROWS, check_integer
from ..inputs.rows import as_array, read_only
from ..inputs.sparse import is_sparse


class ForeignTable:
    """An array of any rank and type, a sparse matrix, or a data frame or series of any library."""

    def __init__(self, X: Any) -> None:
        import narwhals.stable.v2 as nw  # Not at the top, since arrays for the kernels never need it.

        self.is_sparse = is_sparse(X)
        self.data: Any = nw.from_native(
            without_views(X), eager_only=True, allow_series=True, pass_through=True
        )
        self.is_frame = isinstance(self.data, nw.DataFrame | nw.Series)
        if self.is_sparse:
            self.data, self.is_by_column = X.tocsr(), X.format == "csc"
        elif not self.is_frame:
            self.data = read_only(X if isinstance(X, np.ndarray) else _as_rows(X))
        self.shape: tuple[int, ...] = self.data.shape
        if not self.shape:
            raise TypeError(f"X must be a table or a sequence of rows, got {type(X).__name__}")
        self.n_rows = check_integer("the number of rows of X", self.shape[0], low=1, high=MAX_ROWS)
        self.n_features = self.shape[1] if len(self.shape) > 1 else 1
        has_labels = isinstance(self.data, nw.DataFrame)
        self.header = Header.of(self.data.columns) if has_labels else Header(self.n_features)

    def take(self, rows: Array | None = None, features: Array | None = None) -> Any:
        """Some rows and columns, or by default all. A learner may write to the result, so it is a copy."""
        data = self.data
        if features is not None:
            if len(self.shape) < 2:
                raise ValueError("max_features and bootstrap_features need an X with columns")
            if self.is_frame and (features[1:] == features[:-1]).any():  # Frames cannot repeat a name.
                return self._without_names.take(rows, features)
            data = data[:, features.tolist()]
        if self.is_frame:
            return data[np.arange(self.n_rows) if rows is None else rows].to_native()
        if self.is_sparse:
            data = data.copy() if rows is None else data[rows]
            return data.tocsc() if self.is_by_column else data
        return data.copy() if rows is None else data.take(rows, axis=0)

    def _decoded(self) -> Any:
        """The frame or series, ready to be made an array."""
        return ForeignTable(decode_dictionaries(self.data.to_native())).data

    @functools.cached_property
    def _without_names(self) -> "ForeignTable":
        """A frame as an array, of objects if its columns have no type in common."""
        try:
            return ForeignTable(self._decoded().to_numpy())
        except np.exceptions.DTypePromotionError:
            columns = [np.fromiter(column.to_list(), object) for column in self.data.iter_columns()]
            return ForeignTable(np.column_stack(columns))

    @functools.cached_property
    def numbers(self) -> Array | None:
        """X as a matrix that lies row by row, if it is a dense table of numbers."""
        if self.is_sparse or len(self.shape) != 2:
            return None
        source = open_frame("X", self.data.to_native()) if self.is_frame else None
        matrix = self.data if source is None else source.numbers()
        is_numeric = type(matrix) is np.ndarray and matrix.dtype.kind in "biuf"
        return np.ascontiguousarray(matrix) if is_numeric else None

    def take_array(self, rows: Array | None, features: Array | None) -> Any:
        """As `take`, for a learner that wants no frame and never writes to a read-only array."""
        if (matrix := self.numbers) is None:
            return (self._without_names if self.is_frame else self).take(rows, features)
        matrix = read_only(matrix) if rows is None else matrix.take(rows, axis=0)
        return matrix if features is None else matrix.take(features, axis=1)

    def parts(self) -> list[Array]:
        """Arrays that between them hold all the values."""
        if self.is_sparse:
            entries = self.data.sorted_indices()
            return [entries.data, entries.indices, entries.indptr]
        if self.is_frame and len(self.shape) > 1:
            return [column.to_numpy() for column in self._decoded().iter_columns()]
        return [self._decoded().to_numpy() if self.is_frame else self.data]


def _as_rows(X: Any) -> Array:
    if isinstance(X, list | tuple) and all(isinstance(row, str) for row in X):
        return np.array(X, object)  # Documents, which NumPy would pad to the longest.
    array = as_array("X", X)
    return np.array(X, object) if array.dtype.kind in "US" else array  # Numbers beside text stay numbers.


@dataclass(frozen=True)
class ForeignSchema(Schema):
    @classmethod
    def learn(cls, X: Any, categorical_features: Any = None, loop: Loop = in_turn) -> tuple[Schema, Any]:
        table = ForeignTable(X)
        return cls.with_header(table.header, {}), table

    def read(self, X: Any, model: str, loop: Loop = in_turn) -> Any:
        table = ForeignTable(X)
        self.require_match(table.header, model)
        return table
