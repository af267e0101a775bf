"""pandas' frames and series. A frame's arrays are read without the cost of making a series for each."""

from collections.abc import Hashable, Sequence
from itertools import accumulate

import numpy as np

from fastbag_kernels.compiler.dtypes import Array
from fastbag_kernels.factorising import factorise_words

from ..cells import FEW_ROWS, read_floats
from ..factorising import Factorised, UnhashableError, factorise_in_slices, factorise_objects
from ..sources import Source, SparseSource, as_matrix
from . import arrow
from .source import FrameSource, Native

FEW_OBJECTS = 64  # Python hashes this many before pandas has got ready to.


class PandasSource(FrameSource):
    def __init__(self, name: str, frame: Native) -> None:
        super().__init__(name, frame, _list_index(frame.columns))
        self.blocks, self.places = blocks_of(frame)

    def simplified(self) -> Source:
        """As a sparse matrix if all the columns are sparse, as `get_dummies` can give."""
        if not self._is_sparse():
            return self
        dtype = type(self.blocks[0].dtype)(float, 0.0)
        return SparseSource(self.frame.astype(dtype).sparse.to_coo(), self.header)

    def series(self, feature: int) -> Native:
        return self.frame.iloc[:, feature]

    def numbers(self) -> Array | None:
        dtypes = {block.dtype for block in self.blocks}
        if self._is_sparse() or not all(dtype.kind in "biuf" for dtype in dtypes):
            return None
        if self.shape[0] > FEW_ROWS or len(self.blocks) < 2 or {block.ndim for block in self.blocks} != {2}:
            return as_matrix(_floats_in(self.frame, dtypes))
        # pandas would take a microsecond over each block.
        starts = list(accumulate(map(len, self.blocks), initial=0))
        columns = np.concatenate(self.blocks, dtype=np.float64 if len(dtypes) > 1 else None)
        order = [starts[number] + position for number, position in self.places]
        return as_matrix(columns.take(order, axis=0).T)

    def lists(self, timed: Sequence[int]) -> Sequence[list[Hashable] | None]:
        lists = [block.tolist() if block.ndim == 2 else [_list_cells(block)] for block in self.blocks]
        return [lists[number][position] for number, position in self.places]

    def _is_sparse(self) -> bool:
        return all(getattr(block.dtype, "fill_value", None) in {0} for block in self.blocks)

    def _array(self, feature: int) -> Native:
        number, position = self.places[feature]
        block = self.blocks[number]
        return block if block.ndim == 1 else block[position]

    def _numbers_in(self, feature: int) -> Array | None:
        array = self._array(feature)
        if not isinstance(array, np.ndarray):
            return array.to_numpy(np.float64, na_value=np.nan) if array.dtype.kind in "biuf" else None
        if array.dtype == object:
            return read_floats(array)
        return array if array.dtype.kind in "biuf" else None

    def _is_text(self, feature: int) -> bool:
        array = self._array(feature)
        return arrow.is_text(array.__arrow_array__()) if _wraps_arrow(array) else _holds_objects(array)

    def _is_declared(self, feature: int) -> bool:
        array = self._array(feature)
        if _wraps_arrow(array):
            return arrow.is_dictionary(array.__arrow_array__())
        return hasattr(array, "categories")

    def _list_levels(self, feature: int) -> list[Hashable] | None:
        return list_levels(self._array(feature))

    def _factorise(self, feature: int) -> Factorised:
        array = self._array(feature)
        if _wraps_arrow(array):
            return arrow.factorise(array.__arrow_array__())
        if hasattr(array, "categories") and len(array.categories) <= len(array):
            return Factorised(_list_index(array.categories), array.codes)
        if _holds_objects(array):
            return factorise_in_slices(_factorise_by_identity, np.asarray(array))
        return factorise_in_slices(_factorise_by_value, array)


def as_frame(series: Native) -> Native:
    import pandas as pd  # type: ignore[import-untyped]

    return pd.DataFrame({"": series})


def list_levels(series: Native) -> list[Hashable] | None:
    dtype: Native = getattr(series, "dtype", None)
    if hasattr(dtype, "pyarrow_dtype"):
        array: Native = getattr(series, "array", series)
        return arrow.list_levels(array.__arrow_array__())
    return _list_index(dtype.categories) if getattr(dtype, "ordered", False) else None


def blocks_of(frame: Native) -> tuple[list[Native], list[tuple[int, int]]]:
    """The arrays that hold a frame, and for each column its array and, if that is 2-d, its row there.

    The public way to the columns takes longer than a prediction, so it serves only if the private one is gone.
    """
    try:
        manager = frame._mgr
        places = zip(manager.blknos.tolist(), manager.blklocs.tolist(), strict=True)
        return [block.values for block in manager.blocks], list(places)
    except AttributeError:
        columns = [frame.iloc[:, feature] for feature in range(frame.shape[1])]
        return list(map(_array_in, columns)), [(feature, 0) for feature in range(len(columns))]


def _array_in(series: Native) -> Native:
    is_plain = isinstance(series.dtype, np.dtype) and series.dtype.kind not in "mM"
    return series.to_numpy() if is_plain else series.array


def _floats_in(frame: Native, dtypes: set[Native]) -> Array:
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(np.float64, na_value=np.nan)
    return frame.to_numpy() if len(dtypes) == 1 else frame.to_numpy(np.float64)


def _wraps_arrow(array: Native) -> bool:
    return type(array).__name__ == "ArrowStringArray" or hasattr(array.dtype, "pyarrow_dtype")


def _holds_objects(array: Native) -> bool:
    return array.dtype.type in (np.object_, str)


def _list_index(index: Native) -> list[Hashable]:
    is_arrow = index.nlevels == 1 and _wraps_arrow(index.array)
    labels: list[Hashable] = index.array.__arrow_array__().to_pylist() if is_arrow else index.tolist()
    return labels


def _list_cells(array: Native) -> list[Hashable] | None:
    """As Python objects, or None where those could lose anything."""
    if _wraps_arrow(array):
        return arrow.list_cells(array.__arrow_array__())
    if hasattr(array, "categories"):
        categories = array.categories
        return [None if code < 0 else categories[code] for code in array.codes.tolist()]
    cells: list[Hashable] = array.tolist()
    return cells


def _factorise_by_identity(objects: Array) -> Factorised:
    """Parsers make one object of each label, and addresses are hashed several times faster than text."""
    if len(objects) <= FEW_OBJECTS:
        return _factorise_by_value(objects)
    addresses = np.frombuffer(objects.tobytes(), np.intp)
    codes, rows = np.empty(len(objects), np.intp), np.empty(len(objects) // 4 + FEW_OBJECTS, np.intp)
    n_distinct = factorise_words(addresses, np.zeros(2 << len(rows).bit_length(), np.int32), rows, codes)
    if n_distinct < 0:
        return _factorise_by_value(objects)
    labels, merged = _factorise_by_value(objects[rows[:n_distinct]])
    return Factorised(labels, codes if len(labels) == n_distinct else merged[codes])


def _factorise_by_value(array: Native) -> Factorised:
    import pandas as pd

    if len(array) <= FEW_OBJECTS and isinstance(array, np.ndarray):
        return factorise_objects(array.tolist())
    try:
        codes, distinct = pd.factorize(array)
    except TypeError as error:
        raise UnhashableError(error) from None
    return Factorised(distinct.tolist(), codes)
