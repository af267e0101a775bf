"""Draws for your own Numba code."""

import functools

from numpy.typing import ArrayLike

from fastbag_kernels.sampling.exported import (
    RowSampler,
    choose,
    draw_counts,
    fill_counts,
    fill_indices,
    resample,
    shuffle,
)

from .docstrings import documented
from .inputs.parameters import RandomState
from .sampling.design import Design
from .sampling.draws import DRAWING
from .sampling.schemes import Scheme
from .sampling.units import Labels

__all__ = ["choose", "draw_counts", "fill_counts", "fill_indices", "resample", "sampler", "shuffle"]

# Of bool, int8, uint8, int16, uint16, float32, int32 and float64.
_LARGEST_OF_TYPES = [2**bits - 1 for bits in (1, 7, 8, 15, 16, 24, 31, 53)]


@documented(DRAWING)
def sampler(
    n: int,
    *,
    scheme: Scheme | None = None,
    groups: Labels = None,
    strata: Labels = None,
    draw_weight: ArrayLike | None = None,
    random_state: RandomState = None,
) -> RowSampler:
    """Prepare a design, so that your own compiled function can draw from it with `draw_counts`.

    Call this from Python, and pass the result to your function as an argument.

    Parameters
    ----------
    {n, scheme, groups, strata, draw_weight, random_state}

    Returns
    -------
    RowSampler
        The design and its seed. Threads may share it, and it can be pickled. Its attribute ``n`` is the
        number of rows, in Python and in compiled code.

    Raises
    ------
    {TypeError, ValueError}

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> design = {"groups": [0, 0, 1, 1, 2, 2], "random_state": 0}
    >>> out = np.empty(6, np.int32)
    >>> fb.jit.draw_counts(out, fb.jit.sampler(6, **design), 3)
    >>> np.array_equal(out, fb.counts(6, 4, **design)[3])
    True
    """
    design = Design(
        n, scheme=scheme, groups=groups, strata=strata, draw_weight=draw_weight, random_state=random_state
    )
    mapping = design.units.mapping
    n_units = design.units.n_units if len(mapping) else 0
    largest_count = next(filter(design.fits, _LARGEST_OF_TYPES))
    n_scratch = len(design.new_scratch())
    made = RowSampler(
        design.n_rows, design.sampler, mapping, n_units, n_scratch, largest_count, design.is_fractional
    )
    keywords = {name: getattr(design, name) for name in ("scheme", "groups", "strata", "draw_weight")}
    made.n = design.n_rows
    made.remake = functools.partial(sampler, design.n_rows, random_state=design.seed, **keywords)
    return made
