"""The decorator for kernels that Python calls."""

import functools
import gc
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core.compiler_lock import global_compiler_lock as compiler_lock

from .cache import KERNELS, KernelCache
from .convention import check_calling_convention
from .pipeline import IS_TESTED, KernelCompiler
from .signals import deferring_signals

__all__ = ["Function", "compiler_lock", "kernel"]

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(compile_now: Callable[[Any], Any], signature: Any) -> Any:
    """The compiler makes millions of objects, and scanning them for cycles would take a seventh of its time."""
    with compiler_lock, deferring_signals():  # No fork, and no other compilation, sees the collector paused.
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            if not IS_TESTED:
                check_calling_convention(_make_dispatcher)
            return compile_now(signature)
        finally:
            if was_enabled:
                gc.enable()


def _refuse(*arguments: Any) -> None:
    raise RuntimeError("fastbag cannot run without Numba's compiler: unset NUMBA_DISABLE_JIT")


def _make_dispatcher(function: Callable[..., Any], parallel: bool = False, allocates: bool = False) -> Any:
    compiled = numba.njit(
        function,
        nogil=True,
        parallel=parallel,
        error_model="numpy",
        debug=False,  # Whatever NUMBA_DEBUGINFO says: our pipeline keeps no variables for a debugger.
        no_cfunc_wrapper=True,
        pipeline_class=KernelCompiler,
        _nrt=allocates or parallel,
    )
    compiled._cache = KernelCache(function)
    return compiled


def kernel(function: Function, *, parallel: bool = False, allocates: bool = False) -> Function:
    """Compile `function` on first use, without the GIL, and keep the result on disk.

    Arrays are not reference counted, so a kernel cannot create or return one unless it `allocates`.
    """
    compiled: Any = _refuse
    if not numba.config.DISABLE_JIT:
        compiled = _make_dispatcher(function, parallel, allocates)
        compiled.compile = functools.partial(_compile, compiled.compile)
        KERNELS.append(compiled)
    return compiled
