"""Candidate cuts, one in each lane of a vector. A criterion scores them all in one pass over a node's rows."""

from typing import NamedTuple, Protocol

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.dtypes import Int32s, uint64
from ..compiler.simd import Vector


class Cuts(Protocol):
    def zeros(self) -> Vector:
        """A float for each cut."""

    def goes_left(self, row: int) -> Vector:
        """1.0 for each cut that sends the node's `row` left, and 0.0 for the others."""


class ChosenCut(NamedTuple):
    """The split that a search has chosen, and in a second lane its mirror image, whose left child is the right."""

    codes: Int32s
    cut: int

    @subroutine
    def zeros(self) -> Vector:
        return simd.splat(0.0, 2)

    @subroutine
    def goes_left(self, row: int) -> Vector:
        is_left = np.float64(self.codes[uint64(row)] <= self.cut)
        return simd.lanes((is_left, 1.0 - is_left))
