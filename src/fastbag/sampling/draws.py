"""Resamples as arrays: counts, row numbers, and batches of counts."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastbag_kernels.compiler.dtypes import Array

from ..docstrings import documented, entries
from ..inputs.parameters import RandomState, check_integer
from ..parallel.launch import rounds
from .design import Design
from .frequencies import FrequencyDesign
from .schemes import Scheme
from .units import Labels

BATCH_BYTES = 2**23
LISTED_AT_ONCE = 2**18  # Row numbers. Their counts stay in the cache until they are listed.
_LARGEST_WHOLE = {"f": 2**24, "d": 2**53}

DRAWING = entries("""
    n : int
        The number of rows in the data.
    n_resamples : int
        The number of resamples to draw.
    start : int, default 0
        The replicate number of the first resample.
    dtype : data-type, optional
        The type of the counts: an integer type, float32 or float64. A type that a count could overflow is
        refused. The default is int32, or int64 where `frequency` needs it. ``Bayesian()`` always gives float64.
    TypeError
        If an argument is of the wrong type.
    ValueError
        If an argument is out of range or of the wrong shape, or the keywords cannot be combined.
    """)


@documented(DRAWING)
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
    """Draw resamples, and count how many times each one holds each row.

    Row b of the result is replicate number ``start + b``. It depends only on that number, the seed and the
    design, so separate calls can draw separate ranges of the same resamples.

    Parameters
    ----------
    {n, n_resamples, start, dtype}
    out : ndarray of shape (n_resamples, n), optional
        A writable, C-contiguous array to fill and return. Its type is used in place of `dtype`.
    {scheme, groups, strata, draw_weight, frequency, random_state, n_jobs, progress}

    Returns
    -------
    ndarray of shape (n_resamples, n)
        The counts, with one row for each resample. Under `frequency`, a row's count is the total over the
        observations that it stands for.

    Raises
    ------
    {TypeError, ValueError}

    See Also
    --------
    iter_counts : The same counts in batches.
    indices : The same draws as row numbers.

    Examples
    --------
    >>> import fastbag as fb
    >>> drawn = fb.counts(5, 2, random_state=0)
    >>> drawn.shape
    (2, 5)
    >>> drawn.sum(axis=1)
    array([5, 5])

    Two rows can stand for any number of observations.

    >>> fb.counts(2, 1, frequency=[10**9, 10**12], random_state=0).sum(axis=1)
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


@documented(DRAWING)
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
    """Draw the rows of `counts` a batch at a time, so that any number of resamples fits in memory.

    The arguments are checked when you call it, and each batch is drawn when you ask for it.

    Parameters
    ----------
    {n, n_resamples}
    batch_size : int, optional
        The number of resamples in a batch. By default, a batch takes about 8 MB. It never changes the draws.
    {start, dtype, scheme, groups, strata, draw_weight, frequency, random_state, n_jobs, progress}

    Returns
    -------
    iterator of ndarray of shape (batch_size, n)
        The batches, in order. Each is a new array, and the last may be shorter than the others.

    Raises
    ------
    {TypeError, ValueError}

    Examples
    --------
    >>> import fastbag as fb
    >>> [batch.shape for batch in fb.iter_counts(100, 5, batch_size=2)]
    [(2, 100), (2, 100), (1, 100)]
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


@documented(DRAWING)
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
    """Draw resamples as row numbers, with which you can index your data.

    They are the same draws that `counts` gives. Their order is random, except that blocks and groups keep
    their own. In a resample of full size and fixed length, each stratum's draws take the places of its rows.

    Parameters
    ----------
    {n, n_resamples, start, scheme, groups, strata, draw_weight, random_state, n_jobs, progress}

    Returns
    -------
    ndarray of shape (n_resamples, n_draws), or list of ndarray
        The row numbers of each resample, as int64. The result is a list if resamples can differ in length,
        as they do under ``Poisson()`` or with groups of unequal size.

    Raises
    ------
    {TypeError}
    ValueError
        If an argument is out of range or of the wrong length, or the keywords cannot be combined.
        ``Bayesian()`` is refused, because weights have no row numbers.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> rows = fb.indices(5, 1, random_state=0)[0]
    >>> np.array_equal(np.bincount(rows, minlength=5), fb.counts(5, 1, random_state=0)[0])
    True
    """
    design = _make_design(n, scheme, groups, strata, draw_weight, None, random_state)
    start = check_integer("start", start)
    n_resamples = check_integer("n_resamples", n_resamples)
    if design.is_fractional:
        raise ValueError("Bayesian() gives weights, which have no row numbers: use fastbag.counts")
    length = design.n_rows_drawn
    out: Any = [None] * n_resamples if length is None else np.empty((n_resamples, length), np.int64)
    width = design.size * design.n_rows // design.units.n_units if design.has_few_draws else design.n_rows
    step = max(LISTED_AT_ONCE // max(width, design.size), 8)
    for first, last in rounds(0, n_resamples, step, progress, "resample"):
        if length is None:
            out[first:last] = design.list_rows(start + first, start + last, n_jobs)
        else:
            design.fill_rows(out[first:last], start + first, n_jobs)
    return out


def oob_probability(n: int) -> float:
    """Compute the chance that an ordinary bootstrap resample leaves out a given row.

    Parameters
    ----------
    n : int
        The number of rows.

    Returns
    -------
    float
        ``(1 - 1/n) ** n``, which approaches 0.368 as `n` grows.

    Raises
    ------
    TypeError
        If `n` is not an integer.
    ValueError
        If `n` is less than 1.

    Examples
    --------
    >>> import fastbag as fb
    >>> round(fb.oob_probability(10), 6)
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
