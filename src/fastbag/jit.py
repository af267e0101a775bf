"""Draws for your own Numba code."""

from numpy.typing import ArrayLike

from fastbag_kernels.sampling.exported import RowSampler, draw_counts, fill_counts

from .inputs.parameters import RandomState
from .sampling.design import Design
from .sampling.schemes import Scheme
from .sampling.units import Labels

__all__ = ["draw_counts", "fill_counts", "sampler"]


def sampler(
    n: int,
    *,
    scheme: Scheme | None = None,
    groups: Labels = None,
    strata: Labels = None,
    draw_weight: ArrayLike | None = None,
    random_state: RandomState = None,
) -> RowSampler:
    """Any design of `n` rows, as an argument for your compiled function to pass to `draw_counts`."""
    design = Design(
        n, scheme=scheme, groups=groups, strata=strata, draw_weight=draw_weight, random_state=random_state
    )
    units, n_scratch = design.units, len(design.new_scratch())
    return RowSampler(design.sampler, units.numbers, units.n_units, n_scratch, design.is_fractional)
