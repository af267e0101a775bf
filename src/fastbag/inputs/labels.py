"""Labels with one entry a row, such as classes, groups, strata and segments, as integer codes.

They follow the rules in `categories`, as the labels in X do. An array that was read from an ordered type has that
type's levels in its dtype's metadata, as h5py's enumerations do, so any selection of its rows is ordered too.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Int32s

from .categories import BLANK, locate_labels, normalised, sort_labels
from .factorising import Factorised, UnhashableError, factorise_in_slices, factorise_objects
from .frames import list_levels
from .rows import as_array, check_length, is_missing


def encode_labels(name: str, values: object, n_rows: int) -> tuple[Array, Int32s]:
    """The distinct labels, in their type's order or else sorted, and each row's position among them."""
    labels, codes = encode_classes(name, values, n_rows)
    if (ranks := rank_labels(labels)) is None:
        return labels, codes
    order = np.argsort(ranks)
    return labels[order], order.argsort().astype(np.int32)[codes]


def encode_classes(name: str, values: object, n_rows: int) -> tuple[Array, Int32s]:
    """As `encode_labels`, but always sorted, since scikit-learn takes columns of probabilities to be so."""
    array = as_labels(name, values)
    check_length(name, array, n_rows)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise _missing(name, np.ma.getmaskarray(values))
    kind = array.dtype.kind
    if kind in "fcmM" and (missing := array != array).any():
        raise _missing(name, missing)
    if kind in "biu" and n_rows and int(array.max()) - int(low := array.min()) < 4 * n_rows:
        labels, codes = _encode_dense_integers(array, np.array(low).astype(np.intp))
    elif kind in "OUST":
        labels, codes = _encode_by_hashing(name, array)
    else:
        labels, inverse = np.unique(array, return_inverse=True)
        codes = inverse.astype(np.int32)
    return with_levels(labels, levels_of(array)), codes


def levels_of(labels: Array) -> Sequence[Hashable] | None:
    """Those of the ordered type that the labels came from, from the lowest."""
    metadata = labels.dtype.metadata
    return None if metadata is None else metadata.get("levels")


def with_levels(labels: Array, levels: Sequence[Hashable] | None) -> Array:
    """The same labels, of an ordered type. Numbers in their usual order need no such mark."""
    if levels is None or (labels.dtype.kind in "biuf" and list(levels) == sort_labels(levels)):
        return labels
    return labels.astype(np.dtype(labels.dtype.str, metadata={"levels": tuple(levels)}))


def without_levels(labels: Array) -> Array:
    return labels.astype(labels.dtype.str)


def rank_labels(labels: Array) -> list[int] | None:
    """Each label's position among the levels of its ordered type. None if they have no such order."""
    if (levels := levels_of(labels)) is None:
        return None
    ranks = locate_labels(list_labels(labels), levels)
    return None if -1 in ranks else ranks


def as_ranks(values: Array) -> Array:
    """Values of an ordered type, such as a survey's answers, as their levels' positions. Others stay as they are."""
    if (levels := levels_of(values)) is None:
        return values
    distinct, codes = factorise_in_slices(_factorise_slice, values)
    ranks = np.array(locate_labels(distinct, levels), float)
    return np.where(ranks < 0, np.nan, ranks)[codes]


def find_positive(classes: Array) -> int:
    """The position of the positive one of two sorted classes. It is the greater, in their type's order if any."""
    ranks = rank_labels(classes)
    return 1 if ranks is None else int(ranks[1] > ranks[0])


def as_labels(name: str, values: object) -> Array:
    if not isinstance(values, list | tuple):
        return with_levels(as_array(name, values), list_levels(values))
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
    return ValueError(
        f"{name} contains a missing label (None, NaN or blank text), first in row {missing.argmax()}"
    )


def _encode_dense_integers(array: Array, low: Array) -> tuple[Array, Int32s]:
    # A difference that fits survives the cast's wrapping.
    offsets = array.astype(np.intp, copy=False) - low
    present = np.bincount(offsets) > 0
    codes = present.cumsum(dtype=np.int32) - 1
    return (present.nonzero()[0] + low).astype(array.dtype), codes[offsets]


def _encode_by_hashing(name: str, array: Array) -> tuple[Array, Int32s]:
    try:
        distinct, codes = factorise_in_slices(_factorise_slice, array)
    except UnhashableError as error:
        raise TypeError(f"{name} must hold one hashable label a row: {error}") from None
    keys = list(map(normalised, distinct))
    is_gap = [is_missing(key) or (isinstance(key, str) and key == BLANK) for key in keys]
    if any(is_gap):
        raise _missing(name, np.array(is_gap)[codes])
    spelled = _choose_spellings(distinct, keys)
    labels = sort_labels(dict.fromkeys(spelled))
    code_of = {label: code for code, label in enumerate(labels)}
    codes = np.fromiter(map(code_of.__getitem__, spelled), np.int32, len(spelled))[codes]
    if array.dtype.kind == "O":  # np.array would read tuples as rows.
        return np.fromiter(labels, object, len(labels)), codes
    return np.array(labels, array.dtype), codes


def _factorise_slice(array: Array) -> Factorised:
    return factorise_objects(list_labels(array))


def _choose_spellings(labels: list[Hashable], keys: list[Hashable]) -> list[Hashable]:
    """For each label, the shortest of those with its key. So a label that has one spelling keeps even its blanks."""
    if keys == labels:
        return labels
    texts = [
        (len(label), label, key) for label, key in zip(labels, keys, strict=True) if isinstance(label, str)
    ]
    shortest = {key: label for _, label, key in sorted(texts, reverse=True)}
    return [shortest.get(key, key) for key in keys]
