"""The buckets of a large node's histograms."""

from typing import NamedTuple

import numpy as np

from ..compiler import simd, subroutine
from ..compiler.machine import leading_zeros
from ..compiler.simd import Vector
from .lanes import MAX_BUCKETS, repeated

ENTRIES_PER_BUCKET, MIN_BUCKETS = 6, 32
ENTRIES_PER_CODE = 2  # With this many, each code of a column has its own bucket.


class Buckets(NamedTuple):
    """In each lane, ranges of codes of equal width. The one that holds the mode is cut in three.

    Its middle part then has one code, and so its many entries never need to be sorted.
    """

    lowest: Vector
    shifts: Vector  # A bucket has 2 ** shift codes.
    modes: Vector  # Above all the codes, if no bucket is cut.

    @subroutine
    def find(self, codes: Vector) -> Vector:
        plain = codes - self.lowest >> self.shifts
        plain = simd.where(codes >= self.modes, plain + 1, plain)
        return simd.where(codes > self.modes, plain + 1, plain)

    @subroutine
    def repeated(self) -> "Buckets":
        """For four rows of four lanes."""
        return Buckets(repeated(self.lowest), repeated(self.shifts), repeated(self.modes))

    @subroutine
    def last_codes(self, buckets: Vector) -> Vector:
        past_mode = buckets - self.find(self.modes)
        edges = self.lowest + (simd.where(past_mode > 0, buckets - 1, buckets + 1) << self.shifts) - 1
        return simd.where((past_mode == -1) | (past_mode == 0), self.modes + past_mode, edges)


@subroutine
def _shifts_to_fit(spans: Vector, n_buckets: int) -> Vector:
    """For each lane, the least shift that brings its span under `n_buckets`."""
    exponents = simd.reinterpret(simd.convert(spans | 1, np.float64), np.int64) >> 52
    shifts = simd.maximum(simd.convert(exponents, np.int32) - (1023 + 63 - leading_zeros(n_buckets)), 0)
    return shifts + simd.convert(spans >> shifts >= n_buckets, np.int32)


@subroutine
def buckets_for(n_entries: int, lowest: Vector, highest: Vector, modes: Vector) -> Buckets:
    """As many as suit a node of a fast builder."""
    most = max(n_entries // ENTRIES_PER_BUCKET, MIN_BUCKETS)
    return fit_buckets(lowest, highest, modes, most, n_entries // ENTRIES_PER_CODE)


@subroutine
def fit_buckets(lowest: Vector, highest: Vector, modes: Vector, most: int, most_exact: int) -> Buckets:
    """Up to `most` in each lane, or up to `most_exact` if that gives each code its own."""
    is_exact = highest - lowest < min(most_exact, MAX_BUCKETS)
    shifts = simd.where(is_exact, 0, _shifts_to_fit(highest - lowest, min(most, MAX_BUCKETS) - 2))
    has_mode = (shifts > 0) & (lowest <= modes) & (modes <= highest)
    return Buckets(lowest, shifts, simd.where(has_mode, modes, highest + 1))


@subroutine
def are_among(buckets: Vector, chosen: Vector) -> Vector:
    """Whether each of eight buckets has its bit set in `chosen`, which is eight int32."""
    return simd.permute(chosen, buckets >> 5) << 31 - (buckets & 31) < 0
