"""Draws for your own Numba code."""

from numpy.typing import ArrayLike

from fastbag_kernels.sampling.exported import RowSampler, draw_counts, fill_counts

from .docstrings import documented
from .inputs.parameters import RandomState
from .sampling.design import Design
from .sampling.draws import DRAWING
from .sampling.schemes import Scheme
from .sampling.units import Labels

__all__ = ["draw_counts", "fill_counts", "sampler"]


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
        The design and its seed. Threads may share it. It cannot be pickled.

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
    units, n_scratch = design.units, len(design.new_scratch())
    return RowSampler(design.sampler, units.numbers, units.n_units, n_scratch, design.is_fractional)
