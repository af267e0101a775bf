"""The decorator for kernels that Python calls."""

import functools
import gc
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core.compiler_lock import global_compiler_lock as compiler_lock

from .background import call_in_background, calling_packages
from .cache import KERNELS, KernelCache
from .pipeline import KernelCompiler

__all__ = ["Function", "compiler_lock", "kernel"]

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile_without_collections(compile_now: Callable[[Any], Any], signature: Any) -> Any:
    """The compiler makes millions of objects, and scanning them for cycles would take a seventh of its time."""
    with compiler_lock:  # No fork, and no other compilation, sees the collector paused.
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return compile_now(signature)
        finally:
            if was_enabled:
                gc.enable()


def _compile_in_background(compile_now: Callable[[Any], Any], signature: Any) -> Any:
    """A `KeyboardInterrupt` inside Numba can leave its registries half filled, for the life of the process."""
    if compiler_lock.is_locked() or "importlib" in calling_packages(inspect.currentframe()):
        return compile_now(signature)  # Another thread could need a lock that this one holds.
    # Not a daemon, since LLVM must not be running while the process exits.
    return call_in_background(functools.partial(compile_now, signature), daemon=False)


def _refuse(*arguments: Any) -> None:
    raise RuntimeError("fastbag cannot run without Numba's compiler: unset NUMBA_DISABLE_JIT")


def kernel(function: Function, *, parallel: bool = False, allocates: bool = False) -> Function:
    """Compile `function` on first use, without the GIL, and keep the result on disk.

    Arrays are not reference counted, so a kernel cannot create or return one unless it `allocates`.
    """
    compiled: Any = _refuse
    if not numba.config.DISABLE_JIT:
        compiled = numba.njit(
            function,
            nogil=True,
            parallel=parallel,
            error_model="numpy",
            no_cfunc_wrapper=True,
            pipeline_class=KernelCompiler,
            _nrt=allocates or parallel,
        )
        compiled._cache = KernelCache(function)
        compile_now = functools.partial(_compile_without_collections, compiled.compile)
        compiled.compile = functools.partial(_compile_in_background, compile_now)
        KERNELS.append(compiled)
    return compiled
