"""Resamples as arrays: counts, row numbers, and batches of counts."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastbag_kernels.compiler.dtypes import Array

from ..inputs.parameters import RandomState, check_integer
from ..parallel.launch import rounds
from .design import Design
from .frequencies import FrequencyDesign
from .schemes import Scheme
from .units import Labels

BATCH_BYTES = 2**23
LISTED_AT_ONCE = 2**18  # Row numbers, which stay in cache until they are copied out.
_LARGEST_WHOLE = {"f": 2**24, "d": 2**53}


def counts(
    n: int,
    n_resamples: int,
    *,
    start: int = 0,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    scheme: Scheme | None = None,
    groups: Labels = None,
    strata: Labels = None,
    draw_weight: ArrayLike | None = None,
    frequency: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Array:
    """How many times each of `n` rows is drawn, in each of `n_resamples` resamples.

    Row b of the result is replicate `start + b`, whatever else is asked for. `out`, a C-contiguous array
    of shape `(n_resamples, n)`, is filled and returned, and its type replaces `dtype`. A type that a count
    could overflow is refused. The default is int32, or float64 for Bayesian weights.

    `frequency` says how many observations each row stands for. A row's count is then the total of theirs, and
    the default type is int64 where int32 is too narrow.

    >>> counts(5, 2, random_state=0).sum(axis=1)
    array([5, 5])
    >>> counts(2, 1, frequency=[10**9, 10**12], random_state=0).sum(axis=1)
    array([1001000000000])
    """
    design = _make_design(n, scheme, groups, strata, draw_weight, frequency, random_state)
    shape = check_integer("n_resamples", n_resamples), design.n_rows
    start = check_integer("start", start)
    if out is None:
        out = np.empty(shape, _check_dtype("dtype", dtype, design))
    elif not (isinstance(out, np.ndarray) and out.shape == shape and out.flags.carray):
        raise ValueError(f"out must be a writable, C-contiguous array of shape {shape}")
    else:
        _check_dtype("out's dtype", out.dtype, design)
    design.fill(np.asarray(out), start, n_jobs, progress)
    return out


def iter_counts(
    n: int,
    n_resamples: int,
    *,
    batch_size: int | None = None,
    start: int = 0,
    dtype: DTypeLike | None = None,
    scheme: Scheme | None = None,
    groups: Labels = None,
    strata: Labels = None,
    draw_weight: ArrayLike | None = None,
    frequency: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Iterator[Array]:
    """The rows of `counts`, in new arrays of `batch_size` rows: by default, about 8 MB.

    >>> [len(batch) for batch in iter_counts(100, 5, batch_size=2)]
    [2, 2, 1]
    """
    design = _make_design(n, scheme, groups, strata, draw_weight, frequency, random_state)
    dtype = _check_dtype("dtype", dtype, design)
    start = check_integer("start", start)
    stop = start + check_integer("n_resamples", n_resamples)
    if batch_size is None:
        batch_size = max(BATCH_BYTES // (design.n_rows * dtype.itemsize), 1)
    ranges = rounds(start, stop, check_integer("batch_size", batch_size, low=1), progress, "resample")

    def batches() -> Iterator[Array]:
        for first, last in ranges:
            batch = np.empty((last - first, design.n_rows), dtype)
            design.fill(batch, first, n_jobs)
            yield batch

    return batches()


def indices(
    n: int,
    n_resamples: int,
    *,
    start: int = 0,
    scheme: Scheme | None = None,
    groups: Labels = None,
    strata: Labels = None,
    draw_weight: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Array | list[Array]:
    """The draws of `counts` as row numbers: one resample a row.

    The order is random, except that blocks and groups keep their own, and each stratum's draws take the
    places of its rows. Where resamples differ in length (Poisson, unequal groups) the result is a list.

    >>> rows = indices(5, 1, random_state=0)[0]
    >>> np.array_equal(np.bincount(rows, minlength=5), counts(5, 1, random_state=0)[0])
    True
    """
    design = _make_design(n, scheme, groups, strata, draw_weight, None, random_state)
    start = check_integer("start", start)
    n_resamples = check_integer("n_resamples", n_resamples)
    if design.is_fractional:
        raise ValueError("Bayesian() gives weights, which have no row numbers: use fastbag.counts")
    length = design.n_rows_drawn
    out: Any = [None] * n_resamples if length is None else np.empty((n_resamples, length), np.int64)
    step = max(LISTED_AT_ONCE // max(design.n_rows, design.size), 8)
    for first, last in rounds(0, n_resamples, step, progress, "resample"):
        out[first:last] = design.list_rows(start + first, start + last, n_jobs)
    return out


def oob_probability(n: int) -> float:
    """The chance, (1 - 1/n) ** n, that a bootstrap sample of `n` rows leaves out a given row.

    >>> round(oob_probability(10), 6)
    0.348678
    """
    n = check_integer("n", n, low=1)
    return math.exp(n * math.log1p(-1 / n)) if n > 1 else 0.0


def _make_design(
    n: int,
    scheme: Scheme | None,
    groups: Labels,
    strata: Labels,
    draw_weight: ArrayLike | None,
    frequency: ArrayLike | None,
    random_state: RandomState,
) -> Design:
    by_row = {"groups": groups, "strata": strata, "draw_weight": draw_weight}
    if frequency is None:
        return Design(n, scheme=scheme, random_state=random_state, **by_row)
    return FrequencyDesign(n, frequency, by_row, scheme, random_state)


def _check_dtype(name: str, dtype: DTypeLike | None, design: Design) -> np.dtype[np.generic]:
    """A numeric type that every count fits, but for a chance below 1e-40 a row."""
    try:
        dtype = design.dtype if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a NumPy type, got {dtype!r}") from None
    if not (dtype.isnative and (dtype.kind in "iu" or dtype.char in "fd")):
        raise TypeError(f"{name} must be an integer type, float32 or float64, got {dtype}")
    largest = _LARGEST_WHOLE.get(dtype.char) or 2 ** (8 * dtype.itemsize - (dtype.kind == "i")) - 1
    if design.is_fractional and dtype != np.float64:
        raise TypeError(f"{name} must be float64 for Bayesian weights, got {dtype}")
    if not design.fits(largest):
        raise ValueError(f"{name} {dtype} is too narrow: a count could exceed {largest}")
    return dtype
