"""The arrays inside pandas and Arrow tables, read without the cost of making a series for each."""

import functools
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from .cells import FEW_ROWS, factorise_objects
from .rows import SLICE_ROWS

SAMPLED = 64  # Cells, to judge whether a column's equal cells are the same object.


def blocks_of(frame: Any) -> tuple[list[Any], list[tuple[int, int]]]:
    """The arrays that hold a pandas frame, and for each column its array and, if that is 2-d, its row there.

    The public way to the columns takes longer than a prediction, so it serves only if the private one is gone.
    """
    try:
        manager = frame._mgr
        places = zip(manager.blknos.tolist(), manager.blklocs.tolist(), strict=True)
        return [block.values for block in manager.blocks], list(places)
    except AttributeError:
        columns = [frame.iloc[:, feature] for feature in range(frame.shape[1])]
        return list(map(_array_in, columns)), [(feature, 0) for feature in range(len(columns))]


def _array_in(series: Any) -> Any:
    is_plain = isinstance(series.dtype, np.dtype) and series.dtype.kind not in "mM"
    return series.to_numpy() if is_plain else series.array


def _is_arrow_text(array: Any) -> bool:
    return type(array).__name__ == "ArrowStringArray"


def _wraps_arrow(array: Any) -> bool:
    return _is_arrow_text(array) or hasattr(array.dtype, "pyarrow_dtype")


def list_index(index: Any) -> list[Any]:
    """The labels of a pandas index."""
    labels: list[Any] = (
        array.__arrow_array__().to_pylist() if _is_arrow_text(array := index.array) else index.tolist()
    )
    return labels


def list_array(array: Any) -> Any:
    """The cells of one of pandas' arrays as Python objects, or None where those could lose anything."""
    if _is_arrow_text(array):
        return array.__arrow_array__().to_pylist()
    if _wraps_arrow(array):
        return list_arrow(array.__arrow_array__())
    if hasattr(array, "categories"):
        categories = array.categories
        return [None if code < 0 else categories[code] for code in array.codes.tolist()]
    return array.tolist()


def list_arrow(column: Any) -> Any:
    """The same as `list_array`, for a column of an Arrow table."""
    return column.to_pylist() if column.type.id in _arrow_type_ids()[1] else None


@functools.cache
def _arrow_type_ids() -> tuple[set[int], set[int]]:
    """Those of text, and those of all the types that Python's own hold exactly."""
    import pyarrow as pa

    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    text = {pa.string().id, pa.large_string().id}
    return text, text | {pa.type_for_alias(name).id for name in ("bool", "float32", "float64", *integers)}


def factorise_array(array: Any) -> tuple[list[Any], Array] | None:
    """The labels in one of pandas' arrays and each row's position among them, or None if it holds no labels."""
    if _wraps_arrow(array):
        return factorise_arrow(array.__arrow_array__())
    if hasattr(array, "categories"):
        return (list_index(array.categories), array.codes) if len(array.categories) <= len(array) else None
    if array.dtype.type not in (np.object_, str) or len(array) > SLICE_ROWS:
        return None
    try:
        return _factorise_by_identity(np.asarray(array))
    except TypeError:  # A cell cannot be hashed.
        return None


def _factorise_by_identity(objects: Array) -> tuple[list[Any], Array]:
    """Parsers make one object of each label, and addresses are hashed several times faster than text."""
    from pandas import factorize  # type: ignore[import-untyped]

    addresses = np.frombuffer(objects.tobytes(), np.intp)
    if len(objects) <= SAMPLED or 2 * len(set(addresses[:SAMPLED].tolist())) > SAMPLED:
        return _factorise_by_value(objects)
    codes, distinct = factorize(addresses, size_hint=FEW_ROWS)
    rows = np.empty(len(distinct), np.intp)
    rows[codes] = np.arange(len(codes))
    labels, merged = _factorise_by_value(objects[rows])
    return labels, codes if len(labels) == len(rows) else merged[codes]


def _factorise_by_value(objects: Array) -> tuple[list[Any], Array]:
    from pandas import factorize

    if len(objects) <= SAMPLED:
        return factorise_objects(objects.tolist())
    codes, distinct = factorize(objects)
    return distinct.tolist(), codes


def factorise_arrow(column: Any) -> tuple[list[Any], Array] | None:
    """The same as `factorise_array`, for a column of an Arrow table."""
    if column.type.id not in _arrow_type_ids()[0] or len(column) > SLICE_ROWS:
        return None
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    encoded = array.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
