"""Numba's threading layer: which one it is, and how to start it without harm to the host program.

Numba's public functions for this start the threads as a side effect, on whichever layer comes first.
"""

import contextlib
import ctypes
import functools
import importlib
from importlib import metadata

from numba import config
from numba.np.ufunc import parallel

from .kernels import compiler_lock
from .memory import require_memory

BYTES_A_THREAD = 2**23  # Its stack. TBB ends the process if it cannot start a thread.

_MODULES = {"tbb": "tbbpool", "omp": "omppool", "workqueue": "workqueue"}
_GROUPS = {"safe": ["tbb"], "threadsafe": ["tbb", "omp"], "forksafe": ["tbb", "workqueue"]}


def current_layer() -> str | None:
    """None until Numba's threads have started."""
    return parallel._threading_layer


def get_num_threads() -> int:
    """`numba.get_num_threads`, without starting the threads or taking a lock."""
    return parallel._get_num_threads() if current_layer() else config.NUMBA_NUM_THREADS


def set_num_threads(n_threads: int) -> None:
    """`numba.set_num_threads`, without its lock. The threads must have started."""
    parallel._set_num_threads(n_threads)


def _load_tbb() -> None:
    """Numba asks for TBB by name, which finds the library of the `tbb` wheel only if it is loaded already."""
    with contextlib.suppress(metadata.PackageNotFoundError, OSError):
        for file in metadata.files("tbb") or []:
            if file.name in ("libtbb.so.12", "tbb12.dll"):
                ctypes.CDLL(str(file.locate()))
    parallel._check_tbb_version_compatible()


def _next_layer() -> str | None:
    """The layer that Numba would start, under the host's settings."""
    wanted = str(config.THREADING_LAYER).lower()
    for layer in config.THREADING_LAYER_PRIORITY if wanted == "default" else _GROUPS.get(wanted, [wanted]):
        with contextlib.suppress(ImportError, KeyError):
            if layer == "tbb":
                _load_tbb()
            importlib.import_module(f"numba.np.ufunc.{_MODULES[layer]}")
            return layer
    return None


@functools.cache
def start_threads() -> None:
    """Start Numba's threads, unless they would be OpenMP's. Call this from the main thread.

    Once GNU OpenMP has started, any forked child that enters a `prange` loop is killed. TBB prepares only
    for forks from the thread that started it.
    """
    with compiler_lock:  # Keeps forks away.
        require_memory(2 * BYTES_A_THREAD)  # Without room to load TBB, it would pass for absent.
        if current_layer() is None and _next_layer() in ("tbb", "workqueue"):
            require_memory(config.NUMBA_NUM_THREADS * BYTES_A_THREAD)
            # Numba would make a `multiprocessing` lock, which fixes the start method and needs /dev/shm.
            parallel._backend_init_process_lock = contextlib.nullcontext()
            parallel._launch_threads()
