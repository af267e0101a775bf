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
    """Overwrite the 1-d array `out` with one bootstrap replicate's counts over `len(out)` rows.

    The result is row `replicate` of `fastbag.counts(len(out), ..., random_state=seed)`. Call it from
    Python or from your own `@njit` and `prange` code; it allocates nothing.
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
    """Overwrite the 1-d array `out` with one replicate of the design from `fastbag.jit.sampler`.

    The result is row `replicate` of `fastbag.counts` with the same keywords. Call it from Python or from
    your own `@njit` and `prange` code.
    """
    if len(out) != len(sampler.unit_of_row):
        raise ValueError("out must have one entry for each of the sampler's rows")
    unit_counts = np.empty(sampler.n_units, out.dtype)
    unit_counts[0] = 0.5
    if sampler.is_fractional and unit_counts[0] != 0.5:
        raise TypeError("out must hold floats for Bayesian weights")
    sampler.sampler.fill_counts(unit_counts, np.empty(sampler.n_scratch, np.int64), replicate)
    spread_to_rows(out, unit_counts, sampler.unit_of_row)
