"""Memory for kernels to work in."""

import numpy as np
from numpy.typing import DTypeLike

from .dtypes import Array

CACHE_LINE = 64


def require_memory(n_bytes: int) -> None:
    """Raise `MemoryError` now, ahead of native code that would end the process instead. No page is touched."""
    np.empty(n_bytes, np.uint8)


def scratch(size: int, dtype: DTypeLike = np.float64, *, zeros: bool = True) -> Array:
    """An array in cache lines of its own, so that no vector straddles two and no two threads share one."""
    itemsize = np.dtype(dtype).itemsize
    block = (np.zeros if zeros else np.empty)(size + 2 * CACHE_LINE // itemsize, dtype)
    first = -block.ctypes.data % CACHE_LINE // itemsize
    return block[first : first + size]
