"""Missing values: the rows that are dropped, and the gaps that only one series leaves out."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from .columns import DataColumn

NAN_POLICIES = "raise", "omit", "propagate"


def find_gaps(columns: Sequence[DataColumn], nan_policy: str) -> list[Array]:
    """A mask of the missing values for each column that has any, unless they are left to the statistic."""
    gaps = []
    for column in columns if nan_policy != "propagate" else ():
        is_missing = column.find_missing()
        if not np.count_nonzero(is_missing):
            continue
        if nan_policy == "raise":
            raise ValueError(
                f"{column.name} contains a missing value (NaN), first in row {in_any_series(is_missing).argmax()}. "
                'Pass nan_policy="omit" to leave such values out, or "propagate" to hand them to your function'
            )
        gaps.append(is_missing)
    return gaps


def in_any_series(mask: Array) -> Array:
    return np.asarray(mask.reshape(-1, mask.shape[-1]).any(axis=0))


def split_gaps(gaps: Sequence[Array], is_by_series: bool) -> tuple[Array, Array | None]:
    """The rows to keep, and the values that are still missing in those, if any.

    A statistic of each series loses only that series' gaps. A statistic of whole rows needs complete ones.
    """
    if not is_by_series:
        return ~functools.reduce(operator.or_, map(in_any_series, gaps)), None
    is_missing = functools.reduce(operator.or_, gaps)
    kept = in_any_series(~is_missing)
    is_missing = is_missing[..., kept]
    return kept, is_missing if is_missing.any() else None


def fill_gaps(values: Array, missing: Array) -> Array:
    """One series, with a value of its own in each gap. Those rows must then get no weight."""
    return values[np.where(missing, missing.argmin(), np.arange(len(values)))]
