"""Arrow's tables and columns, also where pandas holds them."""

import functools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from fastbag_kernels.compiler.dtypes import Array

from ..arrow_types import without_views
from ..factorising import Factorised, factorise_in_slices, factorise_objects
from .source import FrameSource, Native


class ArrowSource(FrameSource):
    def series(self, feature: int) -> Native:
        return self.frame.column(feature)

    def lists(self, timed: Sequence[int]) -> Sequence[list[Hashable] | None]:
        return list(map(list_cells, self.frame.columns))

    def _numbers_in(self, feature: int) -> Array | None:
        from pyarrow import types

        series = self.series(feature)
        return series.to_numpy() if types.is_floating(series.type) or types.is_integer(series.type) else None

    def _is_text(self, feature: int) -> bool:
        return is_text(self.series(feature))

    def _is_declared(self, feature: int) -> bool:
        return is_dictionary(self.series(feature))

    def _list_levels(self, feature: int) -> list[Hashable] | None:
        return list_levels(self.series(feature))

    def _factorise(self, feature: int) -> Factorised:
        return factorise(self.series(feature))


class _TypeIds(NamedTuple):
    text: set[int]
    exact: set[int]  # Of the types that Python's own hold exactly.
    hashed: set[int]  # Of those that Arrow can hash.


@functools.cache
def _type_ids() -> _TypeIds:
    import pyarrow as pa

    def ids_of(*names: str) -> set[int]:
        return {pa.type_for_alias(name).id for name in names}

    text = ids_of("string", "large_string") | {pa.string_view().id}
    whole = ids_of("bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
    hashed = text | whole | ids_of("date32", "date64", "binary", "large_binary")
    return _TypeIds(text, text | whole | ids_of("float32", "float64"), hashed)


def as_frame(column: Native) -> Native:
    import pyarrow as pa

    return pa.table({"": column})


def is_text(column: Native) -> bool:
    return column.type.id in _type_ids().text


def is_dictionary(column: Native) -> bool:
    return hasattr(column.type, "index_type")


def list_cells(column: Native) -> list[Hashable] | None:
    """As Python objects, or None where those could lose anything."""
    return column.to_pylist() if column.type.id in _type_ids().exact else None


def list_levels(column: Native) -> list[Hashable] | None:
    if not getattr(getattr(column, "type", None), "ordered", False):
        return None
    levels: list[Hashable] = _as_one_array(without_views(column)).dictionary.drop_null().to_pylist()
    return levels


def factorise(column: Native) -> Factorised:
    return factorise_in_slices(_factorise_slice, column)


def _factorise_slice(column: Native) -> Factorised:
    if not (is_dictionary(column) or column.type.id in _type_ids().hashed):
        return factorise_objects(column.to_pylist())
    array = _as_one_array(column if column.num_chunks == 1 else without_views(column)).dictionary_encode()
    codes = array.indices.cast("int64").fill_null(-1) if array.null_count else array.indices
    return Factorised(array.dictionary.to_pylist(), codes.to_numpy())


def _as_one_array(column: Native) -> Native:
    if not hasattr(column, "num_chunks"):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
