"""A pandas frame as its arrays, from which a resample is built about twice as fast as by `take`."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Ints
from fastbag_kernels.statistics.columns import take_columns

from ...inputs.rows import read_only


class PandasBlocks:
    """The columns of one NumPy type are the rows of one matrix. Any other column is a block of its own."""

    def __init__(self, frame: Any) -> None:
        from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-untyped]

        self.create, self.columns = create_dataframe_from_blocks, frame.columns
        self.index = sys.modules["pandas"].RangeIndex(len(frame))
        places: dict[Any, list[int]] = {}
        for place, dtype in enumerate(frame.dtypes):
            places.setdefault(dtype if _is_plain(dtype) else str(place), []).append(place)
        self.places = list(map(np.array, places.values()))
        self.blocks = [_as_block(frame.take(own, axis=1)) for own in self.places]
        self.block_of = {
            frame.columns[place]: (block, line)
            for block, own in enumerate(places.values())
            for line, place in enumerate(own)
        }

    @staticmethod
    def can_hold(data: Any) -> bool:
        pandas = sys.modules["pandas"]
        is_plain = type(data) is pandas.DataFrame and has_row_numbers(data) and not data.attrs
        return is_plain and int(pandas.__version__.partition(".")[0]) >= 3

    def take(self, rows: Array, replaced: Mapping[Any, Any]) -> Any:
        """`replaced` has other values for some columns, by name."""
        rows = np.ascontiguousarray(rows, np.int64)
        taken, others = [_take_block(block, rows) for block in self.blocks], {}
        for name, values in replaced.items():
            block, line = self.block_of[name]
            if type(taken[block]) is type(values) is np.ndarray and taken[block].dtype == values.dtype:
                taken[block][line] = values
            else:
                others[name] = values
        index = self.index.view() if len(rows) == len(self.index) else type(self.index)(len(rows))
        frame = self.create(list(zip(taken, self.places, strict=True)), index, self.columns.view())
        for name, values in others.items():
            frame[name] = values
        return frame


def has_row_numbers(data: Any) -> bool:
    return data.index.names == [None] and data.index.dtype.kind in "iu"


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind not in "mM"


def _as_block(frame: Any) -> Any:
    first = frame.iloc[:, 0]
    if _is_plain(first.dtype):
        return np.array(frame.to_numpy().T, order="C")
    return first.array.copy()


def _take_block(block: Any, rows: Ints) -> Any:
    if type(block) is not np.ndarray:
        return block.take(rows)
    if block.dtype.kind not in "iuf" or block.itemsize != 8:
        return block.take(rows, axis=1)
    taken = np.empty((len(block), len(rows)), block.dtype)
    take_columns(taken.view(np.int64), read_only(block.view(np.int64)), rows)
    return taken
