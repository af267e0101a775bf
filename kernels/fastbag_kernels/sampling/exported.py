"""Draws that users call from their own compiled code. Unlike other kernels, these check their arguments."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler import kernel, subroutine
from ..compiler.dtypes import Array, int64
from ..compiler.machine import array_at, local
from ..compiler.references import Reference, borrow, with_fields
from ..compiler.refusals import require
from .multinomial import fill_multinomial
from .order import shuffle_values
from .sampler import spread_to_rows
from .sequences import fill_by_weight, fill_uniformly, fill_without_replacement
from .streams import CHOICE, COUNTS, INDICES, RESAMPLE, SHUFFLE, open_stream

LARGEST_ORDINARY_COUNT = 127  # A larger one has a chance below 1e-200.
WORDS_ON_STACK = 1024


@subroutine
def _holds(out: Array, largest: int) -> bool:
    """Whether `out`, which is not empty, has a type for every whole number up to `largest`. It is written to."""
    out[0] = largest | 1  # An odd number is the first that a float loses.
    return int64(out[0]) == largest | 1


@subroutine
def _check_rows(out: Array, n: int) -> None:
    require(n >= 1 and n == int64(n), ValueError, "n must be a whole number, and at least 1")
    require(_holds(out, int64(n) - 1), ValueError, "out's type is too narrow for the row numbers")


@kernel
def fill_counts(out: Array, seed: int, replicate: int) -> None:
    """Draw one ordinary bootstrap resample into an array, from Python or from your own Numba code.

    The counts equal row `replicate` of ``fastbag.counts(len(out), ..., random_state=seed)``. Nothing is
    allocated, and it is safe inside ``prange``.

    Parameters
    ----------
    out : ndarray of shape (n_rows,)
        The array to overwrite with each row's count. Any type of integer or float will do.
    seed : int
        The seed, from 0 to 2**63 - 1.
    replicate : int
        The number of the resample, counting from 0.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> out = np.empty(5, np.int32)
    >>> fb.jit.fill_counts(out, 0, 3)
    >>> np.array_equal(out, fb.counts(5, 4, random_state=0)[3])
    True
    """
    if len(out) > 0:
        require(_holds(out, LARGEST_ORDINARY_COUNT), ValueError, "out's type is too narrow for the counts")
        fill_multinomial(out, len(out), open_stream(int64(seed), replicate, COUNTS))


@kernel
def fill_indices(out: Array, n: int, seed: int, replicate: int) -> None:
    """Draw row numbers with replacement, from Python or from your own Numba code.

    Nothing is allocated. The draws are unrelated to those of `fastbag.indices` with the same seed.

    Parameters
    ----------
    out : ndarray of shape (n_draws,)
        The array to overwrite with independent, uniform draws from ``range(n)``.
    n : int
        The number of rows.
    seed : int
        The seed, from 0 to 2**63 - 1.
    replicate : int
        The number of the resample, counting from 0.

    Raises
    ------
    ValueError
        If there are no rows, or the type of `out` cannot hold ``n - 1``.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> out = np.empty(6, np.int64)
    >>> fb.jit.fill_indices(out, 10, 0, 3)
    >>> out
    array([6, 9, 8, 8, 4, 5])
    """
    if len(out) > 0:
        _check_rows(out, n)
        fill_uniformly(out, 0, int64(n), open_stream(int64(seed), replicate, INDICES))


@kernel
def choose(out: Array, n: int, seed: int, replicate: int) -> None:
    """Draw row numbers without replacement, from Python or from your own Numba code.

    Every sequence of different rows is as likely as any other. Nothing is allocated, and the time is in
    proportion to the number of draws, however large `n` is.

    Parameters
    ----------
    out : ndarray of shape (n_draws,)
        The array to overwrite with different numbers from ``range(n)``, in random order.
    n : int
        The number of rows.
    seed : int
        The seed, from 0 to 2**63 - 1.
    replicate : int
        The number of the resample, counting from 0.

    Raises
    ------
    ValueError
        If `out` is longer than `n`, or its type cannot hold ``n - 1``.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> out = np.empty(3, np.int64)
    >>> fb.jit.choose(out, 10**12, 0, 3)
    >>> out
    array([735718358077, 733639606634, 315162759541])
    """
    if len(out) > 0:
        require(len(out) <= n, ValueError, "out is longer than n, so its rows cannot all differ")
        _check_rows(out, n)
        fill_without_replacement(out, int64(n), open_stream(int64(seed), replicate, CHOICE))


@kernel
def shuffle(values: Array, seed: int, replicate: int) -> None:
    """Put an array in random order, from Python or from your own Numba code.

    Every order is as likely as any other. Nothing is allocated. Arrays of one length are moved alike by one
    seed and replicate, so two calls keep the rows of two columns together.

    Parameters
    ----------
    values : ndarray of shape (n_values,)
        The numbers or booleans to shuffle in place.
    seed : int
        The seed, from 0 to 2**63 - 1.
    replicate : int
        The number of the shuffle, counting from 0.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> values = np.arange(6)
    >>> fb.jit.shuffle(values, 0, 3)
    >>> values
    array([4, 1, 3, 0, 5, 2])
    """
    shuffle_values(values, open_stream(int64(seed), replicate, SHUFFLE))


@kernel
def resample(out: Array, weights: Array, seed: int, replicate: int) -> None:
    """Draw row numbers by weight and with replacement, from Python or from your own Numba code.

    It needs no tables and allocates nothing, so it suits weights that change at every step, as a particle
    filter's do. For weights that stay the same, `sampler` with `draw_weight` is faster.

    Parameters
    ----------
    out : ndarray of shape (n_draws,)
        The array to overwrite with independent draws from ``range(len(weights))``.
    weights : ndarray of shape (n_rows,)
        Each row's relative chance. They need not add up to 1, and a row of weight 0 is never drawn.
    seed : int
        The seed, from 0 to 2**63 - 1.
    replicate : int
        The number of the resample, counting from 0.

    Raises
    ------
    ValueError
        If a weight is negative or NaN, their sum is 0 or infinite, or the type of `out` cannot hold the last
        row's number.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> out = np.empty(8, np.int64)
    >>> fb.jit.resample(out, np.array([0.7, 0.0, 0.3]), 0, 3)
    >>> out
    array([2, 0, 0, 0, 0, 0, 0, 2])
    """
    if len(out) > 0:
        total, are_valid = 0.0, True
        for row in range(len(weights)):
            total += weights[row]
            are_valid &= weights[row] >= 0
        require(are_valid, ValueError, "weights must not be negative or NaN")
        require(0 < total < math.inf, ValueError, "the sum of weights must be positive and finite")
        _check_rows(out, len(weights))
        fill_by_weight(out, weights, total, open_stream(int64(seed), replicate, RESAMPLE))


@with_fields("n", "sampler", "unit_of_row", "n_units", "n_scratch", "largest_count", "is_fractional")
class RowSampler(Reference):
    """A design with its seed, for `draw_counts`. It is never written to, so threads can share it.

    `unit_of_row` is empty, and `n_units` is 0, if the units are the rows in order.
    """

    n: int
    remake: Callable[[], "RowSampler"]  # A pickle holds this call, and so none of the kernels' own types.

    def __new__(cls, *fields: Any) -> "RowSampler":
        return _new_sampler(fields)  # Numba's own constructor would compile again in every process.

    def __reduce__(self) -> tuple[Any, ...]:
        return self.remake, ()


@functools.partial(kernel, allocates=True)
def _new_sampler(fields: tuple[Any, ...]) -> RowSampler:
    return RowSampler(*fields)


@functools.partial(kernel, allocates=True)
def draw_counts(out: Array, sampler: Any, replicate: int) -> None:
    """Draw one resample of any design into an array, from Python or from your own Numba code.

    The counts equal row `replicate` of `fastbag.counts` with the sampler's keywords.

    Parameters
    ----------
    out : ndarray of shape (sampler.n,)
        The array to overwrite with each row's count. Use int32, or float64 for ``Bayesian()``.
    sampler : RowSampler
        The design and its seed, from `fastbag.jit.sampler`.
    replicate : int
        The number of the resample, counting from 0.

    Raises
    ------
    ValueError
        If `out` does not have one entry for each of the sampler's rows, or a count could overflow its type.
    TypeError
        If the scheme is ``Bayesian()`` and `out` does not hold floats.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> out = np.empty(5, np.int32)
    >>> fb.jit.draw_counts(out, fb.jit.sampler(5, scheme=fb.Subsample(2), random_state=0), 3)
    >>> int(out.sum())
    2
    """
    require(len(out) == sampler.n, ValueError, "out must have one entry for each of the sampler's rows")
    out[0] = 0.5
    require(
        out[0] == 0.5 or not sampler.is_fractional, TypeError, "out must hold floats for Bayesian weights"
    )
    require(_holds(out, sampler.largest_count), ValueError, "out's type is too narrow for the counts")
    n_words = sampler.n_scratch + sampler.n_units
    room = local(WORDS_ON_STACK) if n_words <= WORDS_ON_STACK else np.empty(n_words, np.int64)
    _draw_rows(out, sampler, room[:n_words], replicate)


@subroutine
def _draw_rows(out: Array, sampler: Any, room: Array, replicate: int) -> None:
    """`room` has a word for each unit's count, and then the sampler's scratch."""
    n_units = borrow(sampler, "n_units")
    unit_counts = array_at(room.ctypes.data, n_units, out.dtype) if n_units else out
    borrow(sampler, "sampler").fill_counts(unit_counts, room[n_units:], replicate)
    spread_to_rows(out, unit_counts, borrow(sampler, "unit_of_row"))
