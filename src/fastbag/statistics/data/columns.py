"""From the data as the user passed it to arrays, each with its rows along the last axis."""

import sys
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ...inputs.arrow_types import without_views
from ...inputs.frames import open_frame
from ...inputs.labels import as_labels
from ...inputs.parameters import MAX_ROWS
from ...inputs.rows import as_array, as_floats, as_native, find_missing, index_of
from ...tables import is_frame, library_of, series_names_of

ANY_NUMBER = -1  # Of arrays that a statistic takes.


class DataColumn(NamedTuple):
    """One array of the data, with the rows along its last axis, and the name that errors call it by."""

    name: str
    values: Array
    labels: Any = None  # Of the rows, if it came from pandas.
    series_names: Sequence[Hashable] | None = None  # Those of a frame's columns, or a series' own.
    library: str | None = None  # Of the frame or series that it came from.
    source: Any = None  # That frame or series, if a function may get it.
    is_unread: bool = False  # Whether `values` has only the shape of that frame.
    frame: Any = None  # The frame that it is, or is a column of. Keywords may name its columns.

    @property
    def n_rows(self) -> int:
        return self.values.shape[-1]

    def detached(self) -> "DataColumn":
        """With a copy of its values, and nothing else of the user's."""
        return DataColumn(self.name, self.values.copy("K"), None, self.series_names, self.library)

    def find_missing(self) -> Array:
        if self.is_unread:
            return _find_missing_by_column(self.source)
        return find_missing(self.values)

    def take(self, rows: Array) -> "DataColumn":
        """`rows` holds their numbers, or a mask."""
        source = self.source
        if source is not None:
            source = take_rows(source, rows.nonzero()[0] if rows.dtype == bool else rows)
        return self._replace(values=self.values[..., rows], source=source, frame=None)


def _find_missing_by_column(frame: Any) -> Array:
    """A frame of mixed types still knows each column's."""
    if library_of(frame) == "pandas":
        return np.asarray(frame.isna()).T
    if library_of(frame) == "polars":
        columns = (column.fill_nan(None) if column.dtype.is_float() else column for column in frame)
        return np.array([column.is_null().to_numpy() for column in columns])
    return np.array([np.asarray(column.is_null(nan_is_null=True)) for column in frame.columns])


def take_rows(data: Any, rows: Array) -> Any:
    """Of an array, or of a frame or series of any library."""
    if library_of(data) == "polars":  # It would check and cast any other type of number.
        return data[sys.modules["polars"].Series(rows.astype(np.uint32))]
    return data[rows] if isinstance(data, np.ndarray) else data.take(rows)


def broadcast_series(columns: Sequence[DataColumn]) -> tuple[int, ...]:
    """The shape that the columns share apart from their rows."""
    shapes = {column.values.shape[:-1] for column in columns}
    try:
        return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError as error:
        listed = ", ".join(f"{column.name} has {column.values.shape[:-1]}" for column in columns)
        raise ValueError(f"the samples' shapes, apart from axis, do not broadcast: {listed}") from error


def _is_sequence_of_arrays(data: object) -> bool:
    if not (isinstance(data, list | tuple) and data):
        return False
    first = data[0]
    if isinstance(first, list | tuple | range) or len(getattr(first, "shape", ())) > 0:
        return True
    return hasattr(first, "null_count")  # Arrow's arrays have no shape.


def list_arrays(data: Any) -> Sequence[object]:
    """`data` is one array or frame, or a sequence of them."""
    return data if _is_sequence_of_arrays(data) else [data]


class Reader(NamedTuple):
    axis: int
    n_wanted: int | None  # The arrays that the statistic takes, where known.
    keeps_frames: bool  # Whether some statistic may take frames as they are.
    is_for_frames: bool  # Whether all surely do.
    named: Collection[str]  # Columns that keywords name, which are no part of a frame's values.
    leaves_tables: bool = False  # Whether a frame is left for `encode_regressors` to read.

    def read(self, name: str, data: Any) -> list[DataColumn]:
        if _is_sequence_of_arrays(data):
            names = [name] if len(data) == 1 else [f"{name}[{k}]" for k in range(len(data))]
            return list(map(self._read_one, names, data))
        if self.is_for_frames and is_frame(data) and self.n_wanted in (None, 1, ANY_NUMBER):
            return [self._read_one(name, data)]
        table = self._drop_named(data)
        n_named = len(set(series_names_of(table) or ())) if is_frame(table) else 0
        if n_named > 1 and table.shape[0] != self.n_wanted == table.shape[1] == n_named:
            return self._read_series(name, table, as_native(data))
        values, series_names = self._read_values(name, table)
        # SciPy reads a bare matrix as one sample a row. Follow it where the statistic takes that many.
        if values.ndim > 1 and self.n_wanted in (len(values), ANY_NUMBER):
            return self.read(name, list(values))
        if values.ndim == 2 and values.shape[1] == self.n_wanted != 1:
            return self.read(name, list(values.T))
        return [self._as_column(name, values, series_names, data)]

    def _read_series(self, name: str, table: object, frame: object) -> list[DataColumn]:
        """Each column of a frame as an array of the data, which keeps its own type."""
        source, names, columns = open_frame(name, table), series_names_of(table) or (), []
        assert source is not None
        index, library = index_of(frame), library_of(frame)
        are_numbers = not self.keeps_frames and source.numbers() is not None  # These need no series made.
        for k, label in enumerate(names):
            series = source.cells(k, False).values if are_numbers else source.series(k)
            column = self._read_one(f"{name}[{k}]", series)
            columns.append(column._replace(labels=index, series_names=[label], library=library, frame=frame))
        return columns

    def _drop_named(self, data: Any) -> Any:
        if not (self.named and is_frame(data)):
            return data
        frame = as_native(data)
        dropped = [name for name in series_names_of(frame) or () if name in self.named]
        return frame.drop(columns=dropped) if library_of(frame) == "pandas" else frame.drop(dropped)

    def _read_one(self, name: str, data: Any) -> DataColumn:
        if (self.is_for_frames or self.leaves_tables) and is_frame(data):
            # One array of a frame of mixed types would need a Python object for each value.
            shape_alone = np.broadcast_to(False, data.shape)
            return self._as_column(name, shape_alone, series_names_of(data), data)._replace(is_unread=True)
        return self._as_column(name, *self._read_values(name, self._drop_named(data)), data)

    def _read_values(self, name: str, data: Any) -> tuple[Array, list[Hashable] | None]:
        if type(data) is np.ndarray:
            return data, None
        if isinstance(data, range):
            check_rows(name, len(data))
        if isinstance(data, np.ma.MaskedArray):
            return as_floats(name, data), None
        is_series = library_of(data) is not None and not is_frame(data)
        read = as_labels if is_series else as_array  # That keeps the order of its type.
        return read(name, data), series_names_of(data)

    def _as_column(self, name: str, array: Array, names: list[Hashable] | None, source: object) -> DataColumn:
        if array.ndim == 0:
            raise TypeError(f"{name} must be an array or a tuple of arrays, got {array.item()!r}")
        if array.size == 0:
            raise ValueError(f"{name} is empty: it has shape {array.shape}")
        if array.ndim > 1 and not -array.ndim <= self.axis < array.ndim:
            raise ValueError(f"axis {self.axis} is out of range for {name}, which has shape {array.shape}")
        values = array if array.ndim == 1 else np.moveaxis(array, self.axis, -1)
        if source is array:
            return DataColumn(name, values)
        library = library_of(source)
        if self.axis % array.ndim:
            return DataColumn(name, values, library=library)
        native = without_views(as_native(source)) if library else None
        frame = native if library and array.ndim == 2 else None
        kept = native if self.keeps_frames else None
        return DataColumn(name, values, index_of(source), names, library, kept, frame=frame)


def has_only_numbers(frame: Any) -> bool:
    """Booleans count as numbers."""
    if library_of(frame) == "pandas":
        return all(dtype.kind in "biuf" for dtype in as_native(frame).dtypes)
    import narwhals.stable.v2 as nw

    return all(kind.is_numeric() or kind == nw.Boolean for kind in nw.from_native(frame).schema.values())


def check_rows(name: str, n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"{name} has {n_rows:,} rows, and the limit is {MAX_ROWS:,}")
