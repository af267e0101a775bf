"""The user's matrix of features, read where it lies."""

from typing import NamedTuple

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import Array, uint64


class Table(NamedTuple):
    """Floats in C or Fortran order, none infinite. One flat array serves both, so kernels compile once."""

    values: Array
    n_rows: int
    n_features: int
    row_step: int
    feature_step: int
    has_missing: bool

    @subroutine
    def at(self, row: int, feature: int) -> float:
        return np.float64(self.values[uint64(row * self.row_step + feature * self.feature_step)])
