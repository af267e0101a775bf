"""The decorator for kernels that Python calls, and their cache on disk."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock

Function = TypeVar("Function", bound=Callable[..., Any])

# A child forked while another thread compiles would wait for that thread for ever.
if os.name == "posix":
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@functools.cache
def _digest_of_sources() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


class _Cache(FunctionCache):
    """Numba's cache, with one index a signature, stale once any kernel source changes.

    Numba's own looks at the kernel's file alone, and its shared index lets two processes give the same
    data file to different signatures.
    """

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # Numba asks for the key, under its compiler lock, just before each use of the index.
        key = super()._index_key(signature, codegen)
        # The digest is in the name because an index from other sources may not even unpickle.
        variant = repr((key, numba.config.BOUNDSCHECK, _digest_of_sources()))
        name = f"{self._impl.filename_base}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, _digest_of_sources())
        return key

    def save_overload(self, signature: Any, result: Any) -> None:
        # Another package's function in the signature is code that the digest does not cover.
        if "Dispatcher" not in repr(signature):
            with contextlib.suppress(OSError):
                super().save_overload(signature, result)


def kernel(function: Function, *, parallel: bool = False, allocates: bool = False) -> Function:
    """Compile `function` on first use, without the GIL, and keep the result on disk.

    Arrays are not reference counted, so a kernel cannot create or return one unless it `allocates`.
    """
    compiled = numba.njit(
        function,
        nogil=True,
        parallel=parallel,
        error_model="numpy",
        no_cfunc_wrapper=True,
        _nrt=allocates or parallel,
    )
    with contextlib.suppress(RuntimeError):  # Numba found no folder that it can write to.
        compiled._cache = _Cache(function)
    return compiled
