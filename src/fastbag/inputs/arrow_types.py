"""Casts away the Arrow types that Arrow's own functions mishandle."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from ..tables import library_of

if TYPE_CHECKING:
    import pyarrow as pa

Data = TypeVar("Data")


def without_views(data: Data) -> Data:
    """Arrow cannot take rows of text that is held as views, as Polars hands it over. Other data stays as it is."""
    return _recast(data, keeps_dictionaries=True) if library_of(data) == "pyarrow" else data


def decode_dictionaries(data: Data) -> Data:
    """From a chunked dictionary, Arrow would hand NumPy a value for each gap. Other data stays as it is."""
    return _recast(without_views(data), keeps_dictionaries=False) if library_of(data) == "pyarrow" else data


def _recast(data: pa.Table | pa.ChunkedArray, keeps_dictionaries: bool) -> pa.Table | pa.ChunkedArray:
    if hasattr(data, "column_names"):
        columns = [_recast(column, keeps_dictionaries) for column in data.columns]
        is_same = [column.type for column in columns] == data.schema.types
        return data if is_same else data.from_arrays(columns, names=data.column_names)
    if not hasattr(data, "null_count"):  # A scalar or a tensor.
        return data
    kind = data.type
    if not keeps_dictionaries and hasattr(kind, "index_type"):
        return data.cast(kind.value_type)
    return data.cast(_type_without_views(kind)) if "_view" in str(kind) else data


def _type_without_views(kind: pa.DataType) -> pa.DataType:
    import pyarrow as pa

    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _type_without_views(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_type_without_views(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(_type_without_views(kind.value_type))
    return {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind), kind)
