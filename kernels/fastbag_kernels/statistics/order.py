"""Quantiles and trimmed means, from rows that were sorted once.

Lay the resample's copies along a line, in order, each as long as its weight. Both statistics are then the
mean value over a window of that line. Vector sums give the weight below a fixed anchor near each end of
the window, and only the short way from the anchor to that end is walked row by row.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import subroutine
from ..compiler.dtypes import Array, Floats, Int32s, uint64

NO_UNIT = -1


class SortedRows(NamedTuple):
    """Methods read unit u's count from `counts[u]`, less one for the unit `skipped`."""

    values: Floats
    units: Int32s
    weights: Floats  # None is much below 1, the length of one copy.

    @subroutine
    def _weight(self, position: int, counts: Array, skipped: int) -> float:
        unit = self.units[uint64(position)]
        return (counts[uint64(unit)] - (1.0 if unit == skipped else 0.0)) * self.weights[uint64(position)]

    @subroutine
    def _walk(
        self, counts: Array, skipped: int, position: int, below: float, point: float
    ) -> tuple[int, float, float]:
        """Go to the row that covers `point`. Returns it, the weight below it, and the area passed."""
        area = 0.0
        while below > point and position > 0:
            position -= 1
            weight = self._weight(position, counts, skipped)
            below -= weight
            area -= weight * self.values[uint64(position)]
        while position < len(self.values) - 1:
            weight = self._weight(position, counts, skipped)
            if below + weight > point:
                break
            below += weight
            area += weight * self.values[uint64(position)]
            position += 1
        return position, below, area + (point - below) * self.values[uint64(position)]

    @subroutine
    def quantile(
        self, counts: Array, skipped: int, q: float, total: float, anchor: int, below: float
    ) -> float:
        """The mean over a window of one copy, which is NumPy's linear interpolation."""
        width = min(total, 1.0)
        start = q * (total - width)
        position, below, _ = self._walk(counts, skipped, anchor, below, start)
        first, rise = self.values[position], 0.0
        n_left = width - (below + self._weight(position, counts, skipped) - start)
        while n_left > 0 and position < len(self.values) - 1:
            position += 1
            part = min(self._weight(position, counts, skipped), n_left)
            rise += part * (self.values[uint64(position)] - first)
            n_left -= part
        return first + rise / width

    @subroutine
    def area_to(self, counts: Array, skipped: int, anchor: int, below: float, point: float) -> float:
        """The signed area under the values, from the start of the row `anchor` to `point`."""
        return self._walk(counts, skipped, anchor, below, point)[2]


@subroutine
def copies_to_cut(proportion: float, total: float) -> float:
    """Whole copies, as SciPy cuts. Rounding in a sum of weights must not cost one."""
    whole = np.rint(total)
    return np.floor(proportion * (whole if abs(total - whole) < 1e-12 * total else total))
