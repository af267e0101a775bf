"""How kernels are compiled, and the machine instructions that Numba does not expose."""

from .cache import kernel
from .memory import scratch
from .subroutines import subroutine

__all__ = ["kernel", "scratch", "subroutine"]
