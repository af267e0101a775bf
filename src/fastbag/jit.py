"""Draws for your own Numba code."""

from fastbag_kernels.sampling.sampler import fill_counts

__all__ = ["fill_counts"]
