"""The user's matrix of features, which is read without being copied."""

from typing import NamedTuple

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import Array, Int32s, int64, uint64
from ..compiler.machine import prefetch


class Table(NamedTuple):
    """Floats in C or Fortran order, none infinite. One flat array serves both, so kernels compile once."""

    values: Array
    n_rows: int
    n_features: int
    row_step: int
    feature_step: int
    has_missing: bool
    # For each feature, k if its values are the categories 0 to k - 1, or 0 if it is numeric. None if all are.
    n_categories: Int32s | None

    @subroutine
    def at(self, row: int, feature: int) -> float:
        return np.float64(self.values[uint64(row * self.row_step + feature * self.feature_step)])

    @subroutine
    def prefetch(self, row: int, feature: int) -> None:
        prefetch(self.values, row * self.row_step + feature * self.feature_step)

    @subroutine
    def is_plain(self) -> bool:
        """Whether the table is in C order and has no missing values."""
        return self.feature_step == 1 and not self.has_missing

    @subroutine
    def read(self, row: int, feature: int, is_plain: bool) -> float:
        """The same as `at`, but in fewer instructions where `is_plain` is known at compile time."""
        return self.values[uint64(row * self.row_step + feature * (1 if is_plain else self.feature_step))]


@subroutine
def count_categories(n_categories: Int32s | None, feature: int) -> int:
    """This is not a method, since Numba drops the code for None only where None is an argument."""
    if n_categories is None:
        return 0
    return int64(n_categories[uint64(feature)])
