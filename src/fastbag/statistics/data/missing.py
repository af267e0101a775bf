"""Missing values: the rows that are dropped, and the cells that only one series leaves out."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

NAN_POLICIES = "raise", "omit", "propagate"


def find_gaps(columns: Sequence[tuple[str, Array]], nan_policy: str) -> list[Array]:
    """From each column's name and missing cells, with the rows along the last axis: those that hold any."""
    gaps = []
    for name, cells in columns:
        if np.count_nonzero(cells):
            if nan_policy == "raise":
                raise ValueError(
                    f"{name} contains a missing value (NaN), first in row {in_any_series(cells).argmax()}. "
                    'Pass nan_policy="omit" to leave such values out, or "propagate" to hand them to your function'
                )
            gaps.append(cells)
    return gaps


def in_any_series(cells: Array) -> Array:
    return np.asarray(cells.reshape(-1, cells.shape[-1]).any(axis=0))


def split_gaps(gaps: Sequence[Array], is_by_series: bool) -> tuple[Array, Array | None]:
    """The rows to keep, and the cells that are still missing in those, if any.

    A statistic of each series loses only that series' gaps. A statistic of whole rows needs complete ones.
    """
    if not is_by_series:
        return ~functools.reduce(operator.or_, map(in_any_series, gaps)), None
    cells = functools.reduce(operator.or_, gaps)
    kept = in_any_series(~cells)
    cells = cells[..., kept]
    return kept, cells if cells.any() else None


def fill_gaps(values: Array, missing: Array) -> Array:
    """One series, with a value of its own in each missing cell. Those cells must then get no weight."""
    return np.where(missing, values[missing.argmin()], values)
