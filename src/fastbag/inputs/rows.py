"""Checks on arguments that have one entry a row."""

from decimal import Decimal
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s

from .arrow_types import decode_dictionaries
from .parameters import MAX_DRAWS

# The usual types of an object that is a number or a gap.
NUMBERS_AND_GAPS = {
    bool,
    int,
    float,
    Decimal,
    type(None),
    np.bool_,
    np.int32,
    np.int64,
    np.float32,
    np.float64,
}


def as_native(data: Any) -> Any:
    """The frame or series inside one of narwhals'."""
    return data.to_native() if type(data).__module__.startswith("narwhals.") else data


def is_too_wide(dtype: object) -> bool:
    """Polars panics if asked to hand NumPy its integers of 128 bits."""
    return type(dtype).__name__ in ("Int128", "UInt128")


def as_array(name: str, values: Any) -> Array:
    if type(values) is np.ndarray:
        return values
    values = decode_dictionaries(as_native(values))
    if is_too_wide(getattr(values, "dtype", None)):
        values = values.to_list()
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular: {error}") from error


def is_missing(value: object) -> bool:
    """Whether `value` is None or does not equal itself, as NaN, NaT and pandas' NA do not."""
    equal = value == value
    if isinstance(equal, (bool, np.bool_)):
        return value is None or not equal
    return equal is value  # As for NA, but not for an array in a cell.


def find_missing(array: Array) -> Array:
    if array.dtype.kind != "O":
        return np.zeros(array.shape, bool) if array.dtype.kind in "biuSU" else array != array
    values = array.ravel().tolist()
    if set(map(type, values)) <= {str, *NUMBERS_AND_GAPS}:  # Comparing others may give no truth value.
        return (array != array) | np.equal(array, np.array(None))
    return np.fromiter(map(is_missing, values), bool).reshape(array.shape)


def as_floats(name: str, values: object) -> Floats:
    """`values` as doubles that a kernel can take, with NaN for missing ones. May share their memory."""
    array = as_array(name, values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    if array.dtype.kind == "O":
        array = np.where(find_missing(array), np.nan, array)
    elif array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, got dtype {array.dtype}")
    try:
        array = np.asarray(array, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must hold numbers: {error}") from error
    if not array.flags.aligned:
        array = array.copy()
    return np.where(values.mask, np.nan, array) if isinstance(values, np.ma.MaskedArray) else array


def read_only(array: Array) -> Array:
    """A view that cannot be written to, so that a kernel is compiled once for writable input and not."""
    view = array.view()
    view.setflags(write=False)
    return view


def check_length(name: str, array: Array, n_rows: int) -> None:
    if array.shape != (n_rows,):
        raise ValueError(f"{name} must have one entry for each of {n_rows} rows, got shape {array.shape}")


def check_alignment(X: object, **others: object) -> None:
    """Rows are paired by position. So refuse pandas objects whose labels would pair them in another way."""
    if (index := index_of(X)) is not None:
        for name, values in others.items():
            # A pair may be the events and the times.
            for part in values if isinstance(values, tuple) and len(values) == 2 else [values]:
                check_index(name, index_of(part), "X", index)


def index_of(data: object) -> Any:
    """The row labels of a pandas object, and None for anything else."""
    index = None if data is None or type(data) is np.ndarray else getattr(as_native(data), "index", None)
    return index if hasattr(index, "equals") else None


def check_index(name: str, index: Any, first: str, wanted: Any) -> None:
    if index is None or len(index) != len(wanted) or index.equals(wanted):
        return
    if index.nlevels == wanted.nlevels and index.isin(wanted).all() and wanted.isin(index).all():
        raise ValueError(
            f"{name} has the index labels of {first} in another order, but rows are paired by position. Pass "
            f"{name}.loc[{first}.index] to pair them by label, or {name}.to_numpy() if the positions are right"
        )


def check_finite(name: str, array: Floats) -> None:
    if np.count_nonzero(finite := np.isfinite(array)) < array.size:
        where = np.unravel_index(finite.argmin(), array.shape)
        cause = "a missing value (NaN)" if np.isnan(array[where]) else "infinity"
        raise ValueError(f"{name} contains {cause}, first in row {where[0]}")


def refuse_infinity(row: int, feature: int) -> NoReturn:
    raise ValueError(f"X contains infinity, first in row {row}, column {feature}; use NaN for missing values")


def check_weights(name: str, weights: ArrayLike, n_rows: int) -> Floats:
    """Finite weights, none negative and not all zero."""
    array = as_floats(name, weights)
    check_length(name, array, n_rows)
    check_finite(name, array)
    if array.min() < 0:
        raise ValueError(f"{name} must not be negative, got {array.min():g} in row {array.argmin()}")
    if not array.any():
        raise ValueError(f"{name} is zero in every row: at least one weight must be positive")
    return array


def check_sample_weight(weights: ArrayLike | None, n_rows: int) -> Floats | None:
    """One number serves for all the rows."""
    if weights is None:
        return None
    each = np.full(n_rows, weights) if isinstance(weights, Real) else weights
    return check_weights("sample_weight", each, n_rows)


def check_counts(counts: ArrayLike, n_rows: int) -> Int32s:
    """Given counts, one bag a row: whole numbers, none negative, and no bag empty."""
    array = as_array("counts", counts)
    if array.ndim != 2 or array.shape[1] != n_rows or len(array) == 0:
        raise ValueError(f"counts must have shape (n_resamples, {n_rows}), got {array.shape}")
    if array.dtype.kind not in "biu":
        array = as_floats("counts", array)
        check_finite("counts", array)
        if (array != np.floor(array)).any():
            raise ValueError("counts must be whole numbers; use sample_weight for fractions")
    if array.min() < 0:
        raise ValueError(f"counts must not be negative, got {array.min():g}")
    sizes = array.sum(axis=1, dtype=np.float64)
    if sizes.min() == 0:
        raise ValueError(f"counts leave bag {sizes.argmin()} with no rows: its counts are all zero")
    if sizes.max() > MAX_DRAWS:
        raise ValueError(f"counts must total at most {MAX_DRAWS:,} in a bag, got {sizes.max():,.0f}")
    return np.array(array, np.int32, order="C")
