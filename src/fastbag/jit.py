"""Draws for your own Numba code."""

from fastbag_kernels.drivers.counts import fill_counts

__all__ = ["fill_counts"]
