"""Labels of any hashable type, such as classes, groups and strata, as integer codes."""

import contextlib
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Int32s

from .rows import SLICE_ROWS, as_array, check_length, is_missing


def encode_labels(name: str, values: Any, n_rows: int) -> tuple[Array, Int32s]:
    """The distinct labels, sorted if they can be, and each row's position among them."""
    array = as_labels(name, values)
    check_length(name, array, n_rows)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise _missing(name, np.ma.getmaskarray(values))
    kind = array.dtype.kind
    if kind in "fcmM" and (missing := array != array).any():
        raise _missing(name, missing)
    if kind in "biu" and n_rows and int(array.max()) - int(array.min()) < 4 * n_rows:
        return _encode_dense_integers(array)
    if kind in "OUST":
        return _encode_by_hashing(name, array)
    labels, codes = np.unique(array, return_inverse=True)
    return labels, codes.astype(np.int32)


def as_labels(name: str, values: Any) -> Array:
    if not isinstance(values, list | tuple):
        return as_array(name, values)
    # NumPy would read tuples as rows, and turn [1, "1"] into two equal strings.
    kinds = set(map(type, values))
    for plain in str, bytes, np.datetime64:
        if all(issubclass(kind, plain) for kind in kinds):
            return np.asarray(values)
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        array = np.asarray(values)
        if array.dtype.kind != "f" or array.tolist() == list(values):  # Or large integers were rounded.
            return array
    return np.fromiter(values, object, len(values))


def list_labels(labels: Array) -> list[Any]:
    """As objects that equal the user's own. `tolist` would turn times with nanoseconds into integers."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def _missing(name: str, missing: Array) -> ValueError:
    return ValueError(f"{name} contains a missing label (None or NaN), first in row {missing.argmax()}")


def _encode_dense_integers(array: Array) -> tuple[Array, Int32s]:
    # A difference that fits survives the cast's wrapping.
    low = array.min(keepdims=True).astype(np.intp)
    offsets = array.astype(np.intp, copy=False) - low
    present = np.bincount(offsets) > 0
    codes = np.cumsum(present, dtype=np.int32) - 1
    return (np.flatnonzero(present) + low).astype(array.dtype), codes[offsets]


def _encode_by_hashing(name: str, array: Array) -> tuple[Array, Int32s]:
    slices = [array[first : first + SLICE_ROWS].tolist() for first in range(0, len(array) or 1, SLICE_ROWS)]
    seen: dict[Any, None] = {}
    try:
        for values in slices:
            seen.update(dict.fromkeys(values))
    except TypeError as error:
        raise TypeError(f"{name} must hold one hashable label a row: {error}") from error
    if any(map(is_missing, distinct := list(seen))):
        raise _missing(name, np.fromiter(map(is_missing, array.tolist()), bool))
    with contextlib.suppress(TypeError):  # Labels of mixed types stay in order of appearance.
        distinct = sorted(distinct)
    code_of = {label: code for code, label in enumerate(distinct)}
    codes = np.concatenate(
        [np.fromiter(map(code_of.__getitem__, each), np.int32, len(each)) for each in slices]
    )
    if array.dtype.kind == "O":  # np.array would read tuples as rows.
        return np.fromiter(distinct, object, len(distinct)), codes
    return np.array(distinct, array.dtype), codes
