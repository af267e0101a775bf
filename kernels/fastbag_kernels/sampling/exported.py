"""Draws that users call from their own compiled code."""

import functools
from typing import Any

import numpy as np

from ..compiler import kernel
from ..compiler.dtypes import Array, int64
from ..compiler.references import Reference, with_fields
from .multinomial import fill_multinomial
from .sampler import spread_to_rows
from .streams import COUNTS, open_stream


@kernel
def fill_counts(out: Array, seed: int, replicate: int) -> None:
    """Draw one ordinary bootstrap resample into an array, from Python or from your own Numba code.

    The counts equal row `replicate` of ``fastbag.counts(len(out), ..., random_state=seed)``. Nothing is
    allocated, and it is safe inside ``prange``.

    Parameters
    ----------
    out : ndarray of shape (n_rows,)
        The array to overwrite with each row's count. Its type must hold every count, as int32 always does.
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
        fill_multinomial(out, len(out), open_stream(int64(seed), replicate, COUNTS))


@with_fields("sampler", "unit_of_row", "n_units", "n_scratch", "is_fractional")
class RowSampler(Reference):
    """A design with its seed, for `draw_counts`. It is never written to, so threads can share it."""

    def __new__(cls, *fields: Any) -> "RowSampler":
        return _new_sampler(fields)  # Numba's own constructor would compile again in every process.


@functools.partial(kernel, allocates=True)
def _new_sampler(fields: tuple[Any, ...]) -> RowSampler:
    return RowSampler(*fields)


@functools.partial(kernel, allocates=True)
def draw_counts(out: Array, sampler: Any, replicate: int) -> None:
    """Draw one resample of any design into an array, from Python or from your own Numba code.

    The counts equal row `replicate` of `fastbag.counts` with the sampler's keywords. Numba may drop an
    exception inside ``prange``, so check `out` beforehand.

    Parameters
    ----------
    out : ndarray of shape (n_rows,)
        The array to overwrite with each row's count. Use int32, or float64 for ``Bayesian()``.
    sampler : RowSampler
        The design and its seed, from `fastbag.jit.sampler`.
    replicate : int
        The number of the resample, counting from 0.

    Raises
    ------
    ValueError
        If `out` does not have one entry for each of the sampler's rows.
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
    if len(out) != len(sampler.unit_of_row):
        raise ValueError("out must have one entry for each of the sampler's rows")
    unit_counts = np.empty(sampler.n_units, out.dtype)
    unit_counts[0] = 0.5
    if sampler.is_fractional and unit_counts[0] != 0.5:
        raise TypeError("out must hold floats for Bayesian weights")
    sampler.sampler.fill_counts(unit_counts, np.empty(sampler.n_scratch, np.int64), replicate)
    spread_to_rows(out, unit_counts, sampler.unit_of_row)
