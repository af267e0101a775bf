"""How kernels are compiled, and the machine instructions that Numba does not expose.

This is the only folder that uses the private parts of Numba and llvmlite.
"""

from .kernels import kernel
from .memory import scratch
from .subroutines import subroutine

__all__ = ["kernel", "scratch", "subroutine"]
