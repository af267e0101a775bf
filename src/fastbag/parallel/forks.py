"""Makes a fork safe while other threads use fastbag. The child would wait for ever for any lock that they held."""

import _imp
import functools
import inspect
import os
import sys
import threading
import time

from fastbag_kernels.compiler.kernels import compiler_lock

from .background import calling_packages

MOST_SECONDS_TO_WAIT = 30  # The import may itself be waiting for the thread that forks.


def _is_importing_elsewhere() -> bool:
    """Whether another thread is in an import that fastbag began, as it does at its first data frame."""
    others = set(sys._current_frames().values()) - {inspect.currentframe()}
    return any(
        "importlib" in stack and "fastbag" in stack[stack.index("importlib") :]
        for stack in map(calling_packages, others)
    )


def _acquire_locks() -> None:
    """Wait until nothing is being compiled or imported, and let neither begin."""
    deadline = time.monotonic() + MOST_SECONDS_TO_WAIT
    while True:
        compiler_lock.acquire()
        _imp.acquire_lock()
        if not _is_importing_elsewhere() or time.monotonic() > deadline:
            return
        _release_locks()
        time.sleep(0.01)


def _release_locks() -> None:
    _imp.release_lock()
    compiler_lock.release()


def _renew_property_locks() -> None:
    """Before Python 3.12, a `cached_property` holds one lock for all instances while it computes."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("fastbag.")]
    for owner in {each for module in modules for each in vars(module).values() if isinstance(each, type)}:
        for attribute in vars(owner).values():
            if isinstance(attribute, functools.cached_property):
                vars(attribute)["lock"] = threading.RLock()


def register_handlers() -> None:
    if os.name == "posix":
        os.register_at_fork(
            before=_acquire_locks, after_in_parent=_release_locks, after_in_child=_release_locks
        )
        if sys.version_info < (3, 12):
            os.register_at_fork(after_in_child=_renew_property_locks)
