"""Names for the types that kernels use. Arrays are C-contiguous unless a docstring says otherwise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Int32s = NDArray[np.int32]
Words = NDArray[np.uint64]

# Casts whose results a type checker lets pass as `int`. An unsigned index skips Numba's test for negative
# ones; but cast only the finished index, since signed plus unsigned is a float.
int64: Any = np.int64
uint64: Any = np.uint64
