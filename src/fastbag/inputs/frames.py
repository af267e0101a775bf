"""pandas, Polars and Arrow tables as sources.

narwhals takes longer over one column than a forest does over a row, so numbers are read without it.
"""

import functools
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from .cells import (
    DATES,
    DURATIONS,
    FEW_ROWS,
    INSTANTS,
    NUMBERS,
    TICKS_A_SECOND,
    TIMES,
    Cells,
    Ticks,
    factorise_objects,
    plain_numbers,
    read_labels,
    read_series,
)
from .native import blocks_of, factorise_array, factorise_arrow, list_array, list_arrow, list_index
from .rows import as_native, is_too_wide
from .sources import Source, SparseSource, as_matrix

LISTED_ROWS = 3000  # Python looks up this many labels before Polars has got ready to.


class FrameSource(Source):
    def __init__(self, name: str, frame: Any, labels: list[Any]) -> None:
        if len(set(labels)) < len(labels):
            raise ValueError(f"{name} has several columns named {Counter(labels).most_common(1)[0][0]!r}")
        self.frame, self.keys, self.shape, self.names = frame, labels, frame.shape, names_of(labels)

    def series(self, feature: int) -> Any:
        return self.frame[self.keys[feature]]

    def _numbers_in(self, feature: int) -> Array | None:
        """Its values, with NaN for gaps, if they are plain numbers."""
        raise NotImplementedError

    @functools.cached_property
    def _in_narwhals(self) -> Any:
        import narwhals.stable.v2 as nw

        return nw.from_native(self.frame)

    def cells(self, feature: int, is_categorical: bool) -> Cells:
        if is_categorical or (numbers := self._numbers_in(feature)) is None:
            return self._other_cells(feature)
        return Cells(NUMBERS, numbers)

    def _other_cells(self, feature: int) -> Cells:
        return read_series(self._in_narwhals.get_column(self.keys[feature]))


class PandasSource(FrameSource):
    def __init__(self, name: str, frame: Any) -> None:
        super().__init__(name, frame, list_index(frame.columns))
        self.blocks, self.places = blocks_of(frame)

    def simplified(self) -> Source:
        """As a sparse matrix if all the columns are sparse, as `get_dummies` can give."""
        if not self._is_sparse():
            return self
        dtype = type(self.blocks[0].dtype)(float, 0.0)
        return SparseSource(self.frame.astype(dtype).sparse.to_coo(), self.names)

    def _is_sparse(self) -> bool:
        return all(getattr(block.dtype, "fill_value", None) in {0} for block in self.blocks)

    def _array(self, feature: int) -> Any:
        number, position = self.places[feature]
        return block if (block := self.blocks[number]).ndim == 1 else block[position]

    def numbers(self) -> Array | None:
        dtypes = {block.dtype for block in self.blocks}
        if self._is_sparse() or not all(dtype.kind in "biuf" for dtype in dtypes):
            return None
        if self.shape[0] > FEW_ROWS or len(self.blocks) < 2 or {block.ndim for block in self.blocks} != {2}:
            return as_matrix(_floats_in(self.frame, dtypes))
        # pandas would take a microsecond over each block.
        starts = list(accumulate(map(len, self.blocks), initial=0))
        columns = np.concatenate(self.blocks, dtype=np.float64 if len(dtypes) > 1 else None)
        return as_matrix(
            columns.take([starts[number] + position for number, position in self.places], axis=0).T
        )

    def _numbers_in(self, feature: int) -> Array | None:
        if not isinstance(array := self._array(feature), np.ndarray):
            return array.to_numpy(np.float64, na_value=np.nan) if array.dtype.kind in "biuf" else None
        return (
            array if array.dtype.kind in "biuf" else plain_numbers(array) if array.dtype == object else None
        )

    def lists(self, timed: Sequence[int]) -> Sequence[Any]:
        lists = [block.tolist() if block.ndim == 2 else [list_array(block)] for block in self.blocks]
        return [lists[number][position] for number, position in self.places]

    def labels(self, feature: int) -> tuple[list[Any], Array] | None:
        return factorise_array(self._array(feature))

    def _other_cells(self, feature: int) -> Cells:
        labels = None if hasattr(self._array(feature), "categories") else self.labels(feature)
        return super()._other_cells(feature) if labels is None else read_labels(*labels)


def _floats_in(data: Any, dtypes: set[Any]) -> Array:
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return data.to_numpy(np.float64, na_value=np.nan)
    return data.to_numpy() if len(dtypes) == 1 else data.to_numpy(np.float64)


class PolarsSource(FrameSource):
    def numbers(self) -> Array | None:
        dtypes = {type(dtype): dtype for dtype in self.frame.dtypes}.values()
        return as_matrix(self.frame.to_numpy()) if all(map(_fits_numpy, dtypes)) else None

    def series(self, feature: int) -> Any:
        return self.frame.to_series(feature)

    def _numbers_in(self, feature: int) -> Array | None:
        series = self.series(feature)
        return series.to_numpy() if _fits_numpy(series.dtype) else None

    def lists(self, timed: Sequence[int]) -> Sequence[Any]:
        frame, clocks = self.frame.clone() if timed else self.frame, {}
        for feature in timed:
            if clock := _clock_of((series := frame.to_series(feature)).dtype):
                frame.replace_column(feature, series.to_physical())
                clocks[feature] = clock
        lists: list[Any] = list(zip(*frame.rows(), strict=True))
        for feature, (kind, unit) in clocks.items():
            lists[feature] = [
                n if n is None else Ticks(kind, n, TICKS_A_SECOND[unit]) for n in lists[feature]
            ]
        return lists

    def labels(self, feature: int) -> tuple[list[Any], Array] | None:
        series = self.series(feature)
        is_text = type(series.dtype).__name__ in ("String", "Categorical", "Enum")
        return factorise_objects(series.to_list()) if is_text and len(series) <= LISTED_ROWS else None


def _clock_of(dtype: Any) -> tuple[str, str] | None:
    """The kind of time that a Polars type holds as a number of ticks, and their unit."""
    match type(dtype).__name__:
        case "Datetime":
            return DATES if dtype.time_zone is None else INSTANTS, dtype.time_unit
        case "Duration":
            return DURATIONS, dtype.time_unit
        case "Time":
            return TIMES, "ns"
    return None


def _fits_numpy(dtype: Any) -> bool:
    return dtype.is_float() or (dtype.is_integer() and not is_too_wide(dtype))


class ArrowSource(FrameSource):
    def series(self, feature: int) -> Any:
        return self.frame.column(feature)

    def _numbers_in(self, feature: int) -> Array | None:
        from pyarrow import types

        series = self.series(feature)
        return series.to_numpy() if types.is_floating(series.type) or types.is_integer(series.type) else None

    def lists(self, timed: Sequence[int]) -> Sequence[Any]:
        return list(map(list_arrow, self.frame.columns))

    def labels(self, feature: int) -> tuple[list[Any], Array] | None:
        return factorise_arrow(self.series(feature))


def open_frame(name: str, data: Any) -> FrameSource | None:
    """None if `data` is no frame."""
    if isinstance(data, (np.ndarray, list, tuple, dict)):
        return None
    from narwhals import dependencies  # Not at the top, since arrays never need it.

    data = as_native(data)
    if dependencies.is_pandas_like_dataframe(data):
        return PandasSource(name, data)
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
    if (types := set(map(type, labels))) == {str}:
        return tuple(labels)
    is_text = labels and all(issubclass(kind, str) for kind in types)
    return tuple(map(str, labels)) if is_text else None
